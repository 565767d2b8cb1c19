//! What passes the ALU's output.

use emulation::Step;
use emulation::isa::{Alu, Form, Op, Operand, Reg, Shift, Transfer};
use emulation::lanes::Lanes;

use super::{computes, written};

/// Results, those of comparisons too; the address of a single load; and the data of a single store,
/// after its address if that has an index register.
#[inline(always)]
pub fn outputs<const N: usize>(
    step: &Step<N>,
    scratch: &mut Lanes<N>,
    mut take: impl FnMut(&Lanes<N>),
) {
    let register = |register: Reg| &step.registers[usize::from(register)];
    match step.instruction.op {
        Op::Alu { kind, rd: None, rn: Some(rn), operand, .. } => {
            compare(kind, register(rn), operand, register, scratch);
            take(scratch);
        }
        Op::Transfer(Transfer { form: Form::Multiple, .. }) => {}
        Op::Transfer(Transfer { store, base, offset, index, ref registers, .. }) => {
            if !store || index.is_some() {
                let base = register(base);
                match index.map(|(rm, shift)| (register(rm), shift)) {
                    Some((index, shift)) => {
                        scratch.set(|i| base[i].wrapping_add(index[i] << shift))
                    }
                    None => scratch.set(|i| base[i].wrapping_add(offset)),
                }
                take(scratch);
            }
            if store {
                take(register(registers[0]));
            }
        }
        ref op if computes(op) => written(step, |write| take(&write.value)),
        _ => {}
    }
}

/// The result that a test or comparison discards. No engine reports it, or the carry that RRX would
/// shift in, which counts as zero.
#[inline(never)]
fn compare<'a, const N: usize>(
    kind: Alu,
    first: &Lanes<N>,
    operand: Operand,
    register: impl Fn(Reg) -> &'a Lanes<N>,
    out: &mut Lanes<N>,
) {
    let mut shifted = |rm, shift, amount| {
        let value = register(rm);
        match shift {
            Shift::Lsl => out.set(|i| value[i].unbounded_shl(amount)),
            Shift::Lsr => out.set(|i| value[i].unbounded_shr(amount)),
            Shift::Asr => out.set(|i| (value[i] as i32).unbounded_shr(amount) as u32),
            Shift::Ror => out.set(|i| value[i].rotate_right(amount)),
        }
    };
    match operand {
        Operand::Register(rm) => shifted(rm, Shift::Lsl, 0),
        Operand::Shifted { rm, shift, amount } => shifted(rm, shift, amount),
        Operand::RotatedWithCarry(rm) => shifted(rm, Shift::Lsr, 1),
        Operand::Immediate { value, .. } => out.splat(value),
        Operand::ShiftedByRegister { .. } => unreachable!("only moves shift by a register"),
    }
    match kind {
        Alu::And => out.update(|i, second| first[i] & second),
        Alu::Eor => out.update(|i, second| first[i] ^ second),
        Alu::Add => out.update(|i, second| first[i].wrapping_add(second)),
        _ => out.update(|i, second| first[i].wrapping_sub(second)),
    }
}
