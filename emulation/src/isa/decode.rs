//! From halfwords to an `Instruction`, and the 32-bit branch and system encodings.

use super::*;
use crate::spec::Core;

pub(super) const UNDEFINED: Op = Op::Unsupported("it is undefined or unpredictable on Cortex-M");
pub(super) const TRAP: Op = Op::Unsupported("the firmware trapped (udf)");
pub(super) const OTHER_STATE: Op =
    Op::Unsupported("it reaches the other security state, and the lab models one");
const SECURE_GATEWAY: u32 = 0xE97F_E97F;

/// An encoding's fields, numbered as in a 32-bit word.
#[derive(Clone, Copy)]
pub(super) struct Bits(pub u32);

impl Bits {
    pub fn field(self, high: u32, low: u32) -> u32 {
        (self.0 >> low) & ((2 << (high - low)) - 1)
    }

    pub fn bit(self, place: u32) -> bool {
        (self.0 >> place) & 1 != 0
    }

    pub fn register(self, low: u32) -> Reg {
        self.field(low + 3, low) as Reg
    }

    pub fn low_register(self, low: u32) -> Reg {
        self.field(low + 2, low) as Reg
    }
}

pub(super) fn sign_extend(value: u32, bits: u32) -> u32 {
    ((value << (32 - bits)) as i32 >> (32 - bits)) as u32
}

/// Decodes the instruction at `address` under ITSTATE `it`, or nothing if `fetch` finds no memory.
pub fn decode(
    core: Core,
    address: u32,
    it: u8,
    fetch: impl Fn(u32) -> Option<u16>,
) -> Option<Instruction> {
    let first = u32::from(fetch(address)?);
    let is_wide = first >= 0xE800;
    let encoding =
        if is_wide { first << 16 | u32::from(fetch(address.wrapping_add(2))?) } else { first };
    let in_it_block = it != 0;
    let pc = address.wrapping_add(4);
    let (op, own_condition) = if is_wide {
        wide(Bits(encoding), pc)
    } else {
        narrow::decode(Bits(encoding), pc, in_it_block)
    };
    let advanced = if it & 7 == 0 { 0 } else { it & 0xE0 | (it << 1) & 0x1F };
    let never_in_block = own_condition.is_some()
        || encoding >> 24 == 0xFE
        || matches!(op, Op::IfThen | Op::CompareBranch { .. });
    let jumps_from_mid_block = op.writes() & 1 << PC != 0 && advanced != 0;
    let op = match op {
        Op::Unsupported(_) => op,
        _ if in_it_block && never_in_block || jumps_from_mid_block => UNDEFINED,
        _ => match features::needed(&op, Bits(encoding)) {
            Some(feature) if !core.has(feature) => Op::Unsupported(features::lacking(feature)),
            _ => op,
        },
    };
    Some(Instruction {
        address,
        size: if is_wide { 4 } else { 2 },
        encoding,
        condition: if in_it_block { it >> 4 } else { own_condition.unwrap_or(ALWAYS) },
        in_it_block,
        next_it: if op == Op::IfThen { encoding as u8 } else { advanced },
        op,
        reads: op.reads(),
        writes: op.writes(),
    })
}

fn wide(x: Bits, pc: u32) -> (Op, Option<u8>) {
    if let Some(op) = newer::recognise(x) {
        return (op, None);
    }
    let op = match x.field(31, 24) {
        // From the secure state, in which firmware runs, the gateway does nothing.
        _ if x.0 == SECURE_GATEWAY => Op::Nop,
        0xE8 | 0xE9 if !x.bit(22) => transfer::multiple(x),
        0xE8 | 0xE9 => transfer::dual_or_exclusive(x, pc),
        0xEA | 0xEB => data::shifted_register(x),
        0xEC..=0xEE | 0xFE => coprocessor::decode(x, pc),
        0xF0..=0xF7 if x.bit(15) => return control(x, pc),
        0xF0..=0xF7 if x.bit(25) => data::plain_immediate(x, pc),
        0xF0..=0xF7 => data::modified_immediate(x),
        0xF8 | 0xF9 => transfer::single(x, pc),
        0xFA => data::register(x),
        0xFB if x.bit(23) => data::long_multiply(x),
        0xFB => data::multiply(x),
        _ => UNDEFINED,
    };
    // Of the 32-bit encodings only loads and branches may name the PC.
    let names_pc = (op.reads() | op.writes()) & 1 << PC != 0;
    let may = matches!(op, Op::Transfer(_) | Op::TableBranch { .. });
    (if names_pc && !may { UNDEFINED } else { op }, None)
}

fn control(x: Bits, pc: u32) -> (Op, Option<u8>) {
    let (sign, j1, j2) = (x.field(26, 26), x.field(13, 13), x.field(11, 11));
    let low = x.field(10, 0) << 1;
    if x.bit(12) {
        let (i1, i2) = (1 ^ j1 ^ sign, 1 ^ j2 ^ sign);
        let offset = sign << 24 | i1 << 23 | i2 << 22 | x.field(25, 16) << 12 | low;
        let target = pc.wrapping_add(sign_extend(offset, 25));
        return (Op::Branch { target, link: x.bit(14) }, None);
    }
    if !x.bit(14) && x.field(25, 23) != 7 {
        let offset = sign << 20 | j2 << 19 | j1 << 18 | x.field(21, 16) << 12 | low;
        let target = pc.wrapping_add(sign_extend(offset, 21));
        return (Op::Branch { target, link: false }, Some(x.field(25, 22) as u8));
    }
    (system(x), None)
}

fn system(x: Bits) -> Op {
    let general = |register: Reg| register != SP && register != PC;
    match (x.field(31, 16), x.field(15, 0)) {
        (0xF7F0..=0xF7FF, 0xA000..=0xAFFF) => TRAP,
        (0xF3AF, 0x8000..=0x80FF) => hint(x.field(7, 0)),
        (0xF3BF, 0x8F2F) => Op::ClearExclusive,
        (0xF3BF, 0x8F40..=0x8F6F) => Op::Barrier { flushes: x.field(7, 4) == 6 },
        (0xF3EF | 0xF380..=0xF38F, 0x8000..=0x8FFF) if matches!(x.field(7, 0), 0x88..=0x98) => {
            OTHER_STATE
        }
        (0xF3EF, 0x8000..=0x8FFF) if general(x.register(8)) => special(x.field(7, 0), true, true)
            .map_or(UNDEFINED, |register| Op::ReadSpecial { rd: x.register(8), register }),
        (0xF380..=0xF38F, 0x8400..=0x8CFF) if general(x.register(16)) && x.field(9, 8) == 0 => {
            match special(x.field(7, 0), x.bit(11), x.bit(10)) {
                Some(register) if x.field(11, 10) == 2 || x.field(7, 0) < 4 => {
                    Op::WriteSpecial { rn: x.register(16), register }
                }
                _ => UNDEFINED,
            }
        }
        _ => UNDEFINED,
    }
}

pub(super) fn hint(number: u32) -> Op {
    match number {
        2 | 3 => Op::Unsupported("it waits for an interrupt or event, and the lab raises none"),
        _ => Op::Nop,
    }
}

fn special(number: u32, nzcvq: bool, ge: bool) -> Option<Special> {
    Some(match number {
        0..=3 => Special::Status { nzcvq, ge },
        5..=7 => Special::Status { nzcvq: false, ge: false },
        8 => Special::MainStack,
        9 => Special::ProcessStack,
        10 | 11 => Special::StackLimit { process: number == 11 },
        16 => Special::Primask,
        17 | 18 => Special::Basepri { only_raise: number == 18 },
        19 => Special::Faultmask,
        20 => Special::Control,
        _ => return None,
    })
}
