//! Which registers and flags an operation names. This is all that reference engines take from the
//! decoder.

use super::*;

/// Bits for sets of APSR flags.
pub mod flag {
    /// N and Z, which are always set together.
    pub const NZ: u8 = 1;
    pub const C: u8 = 2;
    pub const V: u8 = 4;
    pub const Q: u8 = 8;
    pub const GE: u8 = 16;
    pub const NZCV: u8 = NZ | C | V;

    /// The flags that a condition field tests.
    pub fn tested_by(condition: u8) -> u8 {
        [NZ, C, NZ, V, NZ | C, NZ | V, NZ | V, 0][usize::from(condition >> 1)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(Reg),
    Constant(u32),
}

fn set(registers: impl IntoIterator<Item = Option<Reg>>) -> u64 {
    registers.into_iter().flatten().fold(0, |set, register| set | 1 << register)
}

impl Operand {
    /// The value before the shifter.
    pub fn source(self) -> Source {
        match self {
            Operand::Immediate { value, .. } => Source::Constant(value),
            Operand::Register(rm)
            | Operand::RotatedWithCarry(rm)
            | Operand::Shifted { rm, .. }
            | Operand::ShiftedByRegister { rm, .. } => Source::Register(rm),
        }
    }
}

impl Op {
    /// The first and second operand, where it has them.
    pub fn operands(&self) -> [Option<Source>; 2] {
        let register = |register| Some(Source::Register(register));
        match *self {
            Op::Alu { operand: Operand::ShiftedByRegister { rm, rs, .. }, .. } => {
                [register(rm), register(rs)]
            }
            Op::Alu { rn, operand, .. } => [rn.and_then(register), Some(operand.source())],
            Op::Pack { rn, operand, .. } => [register(rn), Some(operand.source())],
            Op::Saturate { operand, .. } => [None, Some(operand.source())],
            Op::MoveTop { rd, value } => [register(rd), Some(Source::Constant(value >> 16))],
            Op::Multiply { rn, rm, .. }
            | Op::LongMultiply { rn, rm, .. }
            | Op::Divide { rn, rm, .. }
            | Op::SaturatingAdd { rn, rm, .. }
            | Op::Parallel { rn, rm, .. }
            | Op::Select { rn, rm, .. }
            | Op::TableBranch { rn, rm, .. }
            | Op::Float { sn: rn, sm: rm, .. }
            | Op::Copy { first: (_, rn), second: Some((_, rm)) } => [register(rn), register(rm)],
            Op::Extend { rn, rm, .. } => [rn.and_then(register), register(rm)],
            Op::Insert { rd, rn, .. } => [register(rd), rn.and_then(register)],
            Op::FloatCompare { sd, sm, .. } => [register(sd), sm.and_then(register)],
            Op::Unary { rm, .. }
            | Op::Extract { rn: rm, .. }
            | Op::BranchRegister { rm, .. }
            | Op::Copy { first: (_, rm), second: None } => [None, register(rm)],
            Op::FloatImmediate { bits, .. } => [None, Some(Source::Constant(bits))],
            Op::CompareBranch { rn, .. }
            | Op::WriteSpecial { rn, .. }
            | Op::WriteFloatStatus { rn } => [register(rn), None],
            Op::Transfer(Transfer { base, index, .. }) => {
                [register(base), index.and_then(|(rm, _)| register(rm))]
            }
            _ => [None, None],
        }
    }

    pub(super) fn reads(&self) -> u64 {
        let operands = set(self.operands().map(|operand| match operand {
            Some(Source::Register(register)) => Some(register),
            _ => None,
        }));
        operands
            | match *self {
                Op::Multiply { ra, .. } => set([ra]),
                Op::LongMultiply { low, high, accumulate: true, .. } => 1 << low | 1 << high,
                Op::Float { kind: Float::Accumulate { .. } | Float::ToHalf { .. }, sd, .. } => {
                    1 << sd
                }
                Op::Transfer(transfer) if transfer.store => transfer.listed(),
                Op::ReadSpecial { register: Special::MainStack, .. } => 1 << SP,
                _ => 0,
            }
    }

    pub(super) fn writes(&self) -> u64 {
        match *self {
            Op::Alu { rd, .. } | Op::ReadFloatStatus { rd } => set([rd]),
            Op::MoveTop { rd, .. }
            | Op::Multiply { rd, .. }
            | Op::Divide { rd, .. }
            | Op::Extend { rd, .. }
            | Op::Unary { rd, .. }
            | Op::Extract { rd, .. }
            | Op::Insert { rd, .. }
            | Op::Saturate { rd, .. }
            | Op::SaturatingAdd { rd, .. }
            | Op::Parallel { rd, .. }
            | Op::Select { rd, .. }
            | Op::Pack { rd, .. }
            | Op::ReadSpecial { rd, .. }
            | Op::FloatImmediate { sd: rd, .. }
            | Op::Float { sd: rd, .. } => 1 << rd,
            Op::LongMultiply { low, high, .. } => 1 << low | 1 << high,
            Op::Copy { first, second } => set([Some(first.0), second.map(|(to, _)| to)]),
            Op::WriteSpecial { register: Special::MainStack, .. } => 1 << SP,
            _ if self.may_switch_stack() => 1 << SP,
            Op::Branch { link, .. } | Op::BranchRegister { link, .. } => {
                1 << PC | u64::from(link) << LR
            }
            Op::CompareBranch { .. } | Op::TableBranch { .. } => 1 << PC,
            Op::Transfer(transfer) => {
                let loaded = if transfer.store { 0 } else { transfer.listed() };
                loaded | set([transfer.status(), transfer.writeback.map(|_| transfer.base)])
            }
            _ => 0,
        }
    }

    /// Such an operation counts as writing SP, but reports a write only if SP changes.
    pub fn may_switch_stack(&self) -> bool {
        matches!(self, Op::WriteSpecial { register: Special::ProcessStack | Special::Control, .. })
    }

    pub fn uses_fpu(&self) -> bool {
        (self.reads() | self.writes()) >> S0 != 0
            || matches!(self, Op::ReadFloatStatus { .. } | Op::WriteFloatStatus { .. })
    }

    /// The flags whose old value can reach its result or the flags that it sets.
    pub fn flags_read(&self) -> u8 {
        match *self {
            Op::Alu { kind: Alu::Adc | Alu::Sbc, .. }
            | Op::Alu { operand: Operand::RotatedWithCarry(_), .. }
            | Op::Alu { operand: Operand::ShiftedByRegister { .. }, set_flags: true, .. } => {
                flag::C
            }
            Op::Select { .. } => flag::GE,
            Op::Float { kind: Float::Select { condition }, .. } => flag::tested_by(condition),
            Op::ReadSpecial { register: Special::Status { nzcvq: true, .. }, .. } => !0,
            _ => 0,
        }
    }

    /// The flags that it sets. Saturation only ever raises Q, which is not counted here.
    pub fn flags_written(&self) -> u8 {
        match *self {
            Op::Alu { set_flags: true, kind, operand, .. } => match operand {
                _ if kind.is_arithmetic() => flag::NZCV,
                Operand::Register(_) | Operand::Immediate { carry: None, .. } => flag::NZ,
                _ => flag::NZ | flag::C,
            },
            Op::Multiply { set_flags: true, .. } => flag::NZ,
            Op::Parallel { overflow: Overflow::Wrap, .. } => flag::GE,
            Op::ReadFloatStatus { rd: None } => flag::NZCV,
            Op::WriteSpecial { register: Special::Status { nzcvq, ge }, .. } => {
                u8::from(nzcvq) * (flag::NZCV | flag::Q) + u8::from(ge) * flag::GE
            }
            _ => 0,
        }
    }
}

impl Transfer {
    fn listed(&self) -> u64 {
        set(self.registers.iter().copied().map(Some))
    }

    pub fn status(&self) -> Option<Reg> {
        match self.form {
            Form::Exclusive { status } => status,
            _ => None,
        }
    }
}
