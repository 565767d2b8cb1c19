//! Cycle estimates at zero wait states, after the timing table in each core's Technical Reference
//! Manual. Where a table gives a range, the rule inside it is ours; `docs/engines.md` lists them.

use crate::cores::{Core, Feature, Pipeline};
use crate::engine::Step;
use crate::isa::*;

/// What an instruction costs when its condition fails.
pub const SKIPPED: u64 = 1;

/// The pipeline refill after a jump on ARMv7-M, for which the manuals allow 1 to 3.
pub const REFILL: u8 = 2;

/// The least that `instruction` takes when it executes. CBZ and CBNZ count as not taken.
pub fn base(core: Core, instruction: &Instruction, previous: Option<&Instruction>) -> u8 {
    let op = instruction.op;
    let jumps = instruction.jumps() && !matches!(op, Op::CompareBranch { .. });
    let pipeline = core.pipeline();
    if matches!(pipeline, Pipeline::M0 | Pipeline::M0Plus) {
        let refill = if pipeline == Pipeline::M0 { 2 } else { 1 };
        return match op {
            Op::Transfer(transfer) => {
                1 + transfer.registers.len() as u8 + u8::from(jumps) * (refill + 1)
            }
            Op::Divide { .. } => 2,
            Op::Branch { link: true, .. }
            | Op::ReadSpecial { .. }
            | Op::WriteSpecial { .. }
            | Op::Barrier { .. } => 2 + refill,
            _ => 1 + u8::from(jumps) * refill,
        };
    }
    let own = match op {
        Op::Transfer(transfer) if transfer.form == Form::Multiple => {
            1 + transfer.registers.len() as u8
        }
        Op::Transfer(Transfer { store: true, index: None, form: Form::Single, .. }) => 1,
        Op::Transfer(transfer) if !jumps && overlaps(previous, &transfer) => 1,
        Op::Multiply { ra: Some(_), .. } if pipeline == Pipeline::M3 => 2,
        Op::LongMultiply { accumulate, .. } if pipeline == Pipeline::M3 => 3 + u8::from(accumulate),
        Op::Transfer(_)
        | Op::TableBranch { .. }
        | Op::Divide { .. }
        | Op::ReadSpecial { .. }
        | Op::WriteSpecial { .. }
        | Op::Copy { second: Some(_), .. } => 2,
        Op::Barrier { flushes: true } => 1 + REFILL,
        Op::Float { kind: Float::Accumulate { .. }, .. } => 3,
        Op::Float { kind: Float::Divide | Float::SquareRoot, .. } => 14,
        _ => 1,
    };
    own + u8::from(jumps) * REFILL
}

/// A single transfer overlaps a load just before it, unless that load makes its address.
fn overlaps(previous: Option<&Instruction>, transfer: &Transfer) -> bool {
    let address = 1 << transfer.base | transfer.index.map_or(0, |(rm, _)| 1 << rm);
    previous.is_some_and(|previous| match previous.op {
        Op::Transfer(Transfer { store: false, form: Form::Single, registers, .. }) => {
            address & 1u64 << registers[0] == 0
        }
        _ => false,
    })
}

/// Whether the time depends on the operands of an instruction that is not a branch.
#[inline]
pub fn has_variable_latency(core: Core, op: &Op) -> bool {
    matches!(op, Op::Divide { .. })
        || core.pipeline() == Pipeline::M3 && matches!(op, Op::LongMultiply { .. })
}

#[inline]
pub fn depends_on_data(core: Core, op: &Op) -> bool {
    has_variable_latency(core, op) || matches!(op, Op::CompareBranch { .. })
}

/// The bits of its address on which the time of a transfer depends.
pub fn alignment_bits(core: Core, transfer: &Transfer) -> u32 {
    let may_be_unaligned = transfer.form == Form::Single && core.has(Feature::Mainline);
    if may_be_unaligned { u32::from(transfer.size) - 1 } else { 0 }
}

/// Whether its time can tell if its condition held.
pub fn costs_more_than_skipping(core: Core, instruction: &Instruction) -> bool {
    u64::from(base(core, instruction, None)) != SKIPPED || depends_on_data(core, &instruction.op)
}

/// What one lane's step costs, if no load overlaps it.
pub fn of_step(core: Core, step: &Step<1>) -> u64 {
    if step.executed == 0 {
        return SKIPPED;
    }
    let read = |register| step.registers[usize::from(register)][0];
    u64::from(base(core, step.instruction, None)) + extra(core, &step.instruction.op, read)
}

/// The cycles beyond `base`: none unless it `depends_on_data`, or has `alignment_bits`.
pub fn extra(core: Core, op: &Op, read: impl Fn(Reg) -> u32) -> u64 {
    let width = |register, signed| {
        let value = read(register);
        let magnitude = if signed { (value as i32).unsigned_abs() } else { value };
        u64::from(32 - magnitude.leading_zeros())
    };
    match *op {
        Op::Divide { signed, rn, rm, .. } => match (width(rn, signed), width(rm, signed)) {
            (0, _) | (_, 0) => 0,
            (dividend, divisor) if dividend < divisor => 1,
            (dividend, divisor) => 3 + (dividend - divisor) / 4,
        },
        Op::LongMultiply { kind, rn, rm, accumulate, .. } if has_variable_latency(core, op) => {
            let [n, m] = [rn, rm].map(|register| width(register, kind == LongProduct::Signed) > 16);
            u64::from(n) + u64::from(m) + u64::from(n && m && accumulate)
        }
        Op::CompareBranch { rn, if_zero, .. } if (read(rn) == 0) == if_zero => REFILL.into(),
        // The bus makes two aligned accesses of it, or three of a word at an odd address.
        Op::Transfer(ref transfer) => {
            let offset = transfer.index.map_or(transfer.offset, |(rm, shift)| read(rm) << shift);
            match read(transfer.base).wrapping_add(offset) & alignment_bits(core, transfer) {
                0 => 0,
                low => 1 + u64::from(transfer.size == 4 && low & 1 != 0),
            }
        }
        _ => 0,
    }
}
