//! What an operation puts in the first (0) and second (1) operand latch, under two rules.

use emulation::isa::{Alu, Form, Op, Operand, Reg, SP, Source, Transfer};

/// The registers that it stores.
pub fn stored(op: &Op) -> &[Reg] {
    match op {
        Op::Transfer(Transfer { store: true, registers, .. }) => registers,
        _ => &[],
    }
}

/// Every operand, and then a store's data.
#[inline(always)]
pub fn all(op: &Op, mut take: impl FnMut(usize, Source)) {
    for (latch, source) in op.operands().into_iter().enumerate() {
        source.inspect(|&source| take(latch, source));
    }
    stored(op).iter().for_each(|&register| take(1, Source::Register(register)));
}

/// The rule that Gao, Oswald and Page found on a Cortex-M3: an immediate leaves its latch alone, a
/// shift by an immediate uses the first, and `push` and `pop` use neither.
#[inline(always)]
pub fn registers(op: &Op, mut take: impl FnMut(usize, Reg)) {
    match *op {
        Op::Transfer(Transfer { form: Form::Multiple, base: SP, writeback: Some(_), .. }) => {}
        Op::Alu { kind: Alu::Mov, operand: Operand::Shifted { rm, .. }, .. }
        // MOVS between low registers is a shift by zero.
        | Op::Alu { kind: Alu::Mov, operand: Operand::Register(rm), set_flags: true, .. } => {
            take(0, rm)
        }
        _ => all(op, |latch, source| {
            if let Source::Register(register) = source {
                take(latch, register);
            }
        }),
    }
}
