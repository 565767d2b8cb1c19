//! The 16-bit encodings.

use super::data::{SHIFTS, immediate, shifted};
use super::decode::{Bits, TRAP, UNDEFINED, hint, sign_extend};
use super::transfer::{block, one};
use super::*;

/// The operation, and its own condition if it has one. `pc` is its address plus 4.
pub(super) fn decode(x: Bits, pc: u32, in_it_block: bool) -> (Op, Option<u8>) {
    let set_flags = !in_it_block;
    let (r0, r3, r6, r8) =
        (x.low_register(0), x.low_register(3), x.low_register(6), x.low_register(8));
    let (imm5, imm8) = (x.field(10, 6), x.field(7, 0));
    let store = !x.bit(11);
    let op = match x.field(15, 11) {
        0 if imm5 == 0 && in_it_block => UNDEFINED,
        kind @ 0..=2 => alu(Alu::Mov, Some(r0), None, shifted(r3, kind, imm5), set_flags),
        3 => {
            let kind = if x.bit(9) { Alu::Sub } else { Alu::Add };
            let operand = if x.bit(10) { immediate(r6.into()) } else { Operand::Register(r6) };
            alu(kind, Some(r0), Some(r3), operand, set_flags)
        }
        4 => alu(Alu::Mov, Some(r8), None, immediate(imm8), set_flags),
        5 => alu(Alu::Sub, None, Some(r8), immediate(imm8), true),
        6 => alu(Alu::Add, Some(r8), Some(r8), immediate(imm8), set_flags),
        7 => alu(Alu::Sub, Some(r8), Some(r8), immediate(imm8), set_flags),
        8 if x.bit(10) => high_registers(x),
        8 => low_registers(x, set_flags),
        9 => Op::Transfer(one(false, 4, r8, PC, (imm8 * 4).wrapping_sub(pc & 2))),
        10 | 11 => {
            let kind = x.field(11, 9) as usize;
            let plain = one(kind < 3, [4, 2, 1, 1, 4, 2, 1, 2][kind], r0, r3, 0);
            Op::Transfer(Transfer { signed: kind & 3 == 3, index: Some((r6, 0)), ..plain })
        }
        12 | 13 => Op::Transfer(one(store, 4, r0, r3, imm5 * 4)),
        14 | 15 => Op::Transfer(one(store, 1, r0, r3, imm5)),
        16 | 17 => Op::Transfer(one(store, 2, r0, r3, imm5 * 2)),
        18 | 19 => Op::Transfer(one(store, 4, r8, SP, imm8 * 4)),
        20 => alu(Alu::Mov, Some(r8), None, immediate((pc & !3).wrapping_add(imm8 * 4)), false),
        21 => alu(Alu::Add, Some(r8), Some(SP), immediate(imm8 * 4), false),
        22 | 23 => miscellaneous(x, pc),
        24 | 25 => block(store, r8, imm8.into(), false, store || !x.bit(r8.into())),
        26 | 27 => match x.field(11, 8) {
            14 => TRAP,
            15 => {
                Op::Unsupported("the lab takes no exceptions (svc); list the caller under `stubs`")
            }
            condition => {
                let target = pc.wrapping_add(sign_extend(imm8 << 1, 9));
                return (Op::Branch { target, link: false }, Some(condition as u8));
            }
        },
        _ => Op::Branch { target: pc.wrapping_add(sign_extend(x.0 << 1, 12)), link: false },
    };
    (op, None)
}

fn alu(kind: Alu, rd: Option<Reg>, rn: Option<Reg>, operand: Operand, set_flags: bool) -> Op {
    Op::Alu { kind, rd, rn, operand, set_flags }
}

fn low_registers(x: Bits, set_flags: bool) -> Op {
    let (rdn, rm) = (x.low_register(0), x.low_register(3));
    let binary = |kind| alu(kind, Some(rdn), Some(rdn), Operand::Register(rm), set_flags);
    let test = |kind| alu(kind, None, Some(rdn), Operand::Register(rm), true);
    let shift = |kind: usize| {
        let operand = Operand::ShiftedByRegister { rm: rdn, shift: SHIFTS[kind], rs: rm };
        alu(Alu::Mov, Some(rdn), None, operand, set_flags)
    };
    match x.field(9, 6) {
        0 => binary(Alu::And),
        1 => binary(Alu::Eor),
        2 => shift(0),
        3 => shift(1),
        4 => shift(2),
        5 => binary(Alu::Adc),
        6 => binary(Alu::Sbc),
        7 => shift(3),
        8 => test(Alu::And),
        9 => alu(Alu::Rsb, Some(rdn), Some(rm), immediate(0), set_flags),
        10 => test(Alu::Sub),
        11 => test(Alu::Add),
        12 => binary(Alu::Orr),
        13 => Op::Multiply { kind: Product::Low, rd: rdn, rn: rdn, rm, ra: None, set_flags },
        14 => binary(Alu::Bic),
        _ => alu(Alu::Mvn, Some(rdn), None, Operand::Register(rm), set_flags),
    }
}

fn high_registers(x: Bits) -> Op {
    let (rdn, rm) = (x.low_register(0) | u8::from(x.bit(7)) << 3, x.register(3));
    let operand = Operand::Register(rm);
    match x.field(9, 8) {
        0 if rdn != PC || rm != PC => alu(Alu::Add, Some(rdn), Some(rdn), operand, false),
        1 if rdn != PC && rm != PC => alu(Alu::Sub, None, Some(rdn), operand, true),
        2 => alu(Alu::Mov, Some(rdn), None, operand, false),
        // Bit 2 makes BXNS and BLXNS, which go to an odd address just as the plain forms do.
        3 if x.field(1, 0) == 0 && rm != PC => Op::BranchRegister { rm, link: x.bit(7) },
        _ => UNDEFINED,
    }
}

fn miscellaneous(x: Bits, pc: u32) -> Op {
    let (rd, rm) = (x.low_register(0), x.low_register(3));
    let list = |extra: Reg| u64::from(x.field(7, 0)) | u64::from(x.bit(8)) << extra;
    match x.field(11, 8) {
        0 => {
            let kind = if x.bit(7) { Alu::Sub } else { Alu::Add };
            alu(kind, Some(SP), Some(SP), immediate(x.field(6, 0) * 4), false)
        }
        1 | 3 | 9 | 11 => {
            let target = pc.wrapping_add(x.field(9, 9) << 6 | x.field(7, 3) << 1);
            Op::CompareBranch { rn: rd, if_zero: !x.bit(11), target }
        }
        2 => {
            let field = if x.bit(6) { Field::Byte } else { Field::Half };
            Op::Extend { field, signed: !x.bit(7), rd, rn: None, rm, rotation: 0 }
        }
        4 | 5 => block(true, SP, list(LR), true, true),
        6 if x.field(7, 5) == 3 && matches!(x.field(3, 0), 1..=3) => {
            Op::MaskInterrupts { disable: x.bit(4), primask: x.bit(1), faultmask: x.bit(0) }
        }
        10 => match x.field(7, 6) {
            0 => Op::Unary { kind: Unary::Rev, rd, rm },
            1 => Op::Unary { kind: Unary::Rev16, rd, rm },
            3 => Op::Unary { kind: Unary::Revsh, rd, rm },
            _ => UNDEFINED,
        },
        12 | 13 => block(false, SP, list(PC), false, true),
        14 => Op::Unsupported("the lab has no debugger or semihosting (bkpt)"),
        15 => match (x.field(7, 4), x.field(3, 0)) {
            (number, 0) => hint(number),
            (15, _) => UNDEFINED,
            (14, mask) if mask.count_ones() != 1 => UNDEFINED,
            _ => Op::IfThen,
        },
        _ => UNDEFINED,
    }
}
