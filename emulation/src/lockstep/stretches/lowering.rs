//! Turns each common instruction into operations.

use super::accesses::describe;
use super::builder::Builder;
use super::operations::{Kind, SHIFTS};
use super::values::{Flag, Id};
use super::{Move, Sketch};
use crate::cores::Core;
use crate::cycles;
use crate::isa::*;
use crate::program::Slot;

/// Whether `lower` takes it.
pub(super) fn is_common(core: Core, slot: &Slot) -> bool {
    let instruction = &slot.instruction;
    let names_fpu = (instruction.reads | instruction.writes) >> S0 != 0;
    if names_fpu && instruction.is_conditional()
        || cycles::has_variable_latency(core, &instruction.op)
    {
        return false;
    }
    match instruction.op {
        Op::Alu { operand, .. } | Op::Pack { operand, .. } => {
            !matches!(operand, Operand::RotatedWithCarry(_))
        }
        Op::Multiply { kind, .. } => {
            !matches!(kind, Product::High { .. } | Product::AbsoluteDifferences)
        }
        Op::LongMultiply { kind, .. } => {
            !matches!(kind, LongProduct::Halves { .. } | LongProduct::Dual { .. })
        }
        Op::Extend { field, .. } => field != Field::BytePair,
        Op::Parallel { kind, overflow, .. } => {
            let wraps = overflow == Overflow::Wrap && slot.live_flags == 0;
            wraps && matches!(kind, Parallel::Add16 | Parallel::Sub16)
        }
        Op::Transfer(Transfer { form, .. }) => !matches!(form, Form::Exclusive { .. }),
        Op::CompareBranch { .. } => !instruction.is_conditional(),
        Op::MoveTop { .. }
        | Op::Unary { .. }
        | Op::Extract { .. }
        | Op::Insert { .. }
        | Op::Branch { .. }
        | Op::BranchRegister { .. }
        | Op::Copy { .. }
        | Op::FloatImmediate { .. }
        | Op::IfThen
        | Op::Nop
        | Op::Barrier { .. } => true,
        _ => false,
    }
}

pub(super) struct Lowering<'a, 'b> {
    builder: &'a mut Builder<'b>,
    sketch: Sketch<'a>,
    /// What is written to the PC.
    target: Id,
}

/// Adds the instruction's operations, and sets its flags. Its registers are left for the caller to
/// write. Also gives what it writes to the PC.
pub(super) fn lower<'a>(builder: &mut Builder, slot: &'a Slot) -> (Sketch<'a>, Id) {
    let instruction = &slot.instruction;
    builder.address = instruction.address;
    let executed = condition(builder, instruction.condition);
    let (writes, accesses) = Default::default();
    let sketch = Sketch { instruction, executed, writes, accesses, compared: Id::ZERO };
    let mut lowering = Lowering { builder, sketch, target: Id::ZERO };
    lowering.lower(slot.live_flags);
    let Lowering { sketch: Sketch { writes, accesses, compared, .. }, target, .. } = lowering;
    (Sketch { instruction, executed, writes, accesses, compared }, target)
}

/// All ones where it holds, and zero elsewhere.
fn condition(builder: &mut Builder, condition: u8) -> Id {
    let flag = |builder: &mut Builder, flag: Flag| builder.part(flag as usize);
    let is_set = |builder: &mut Builder, name: Flag| {
        let word = flag(builder, name);
        match name {
            Flag::Nonzero | Flag::C => builder.with(Kind::Unequal, word, 0),
            _ => builder.with(Kind::Asr, word, 31),
        }
    };
    let is_less = |builder: &mut Builder| {
        let [n, v] = [Flag::N, Flag::V].map(|name| flag(builder, name));
        let differing = builder.compute(Kind::Eor, [n, v], 0);
        builder.with(Kind::Asr, differing, 31)
    };
    // Each pair of conditions, and which of the two that computes.
    let (holds, parity) = match condition >> 1 {
        0 => {
            let nonzero = flag(builder, Flag::Nonzero);
            return builder.with([Kind::Equal, Kind::Unequal][usize::from(condition)], nonzero, 0);
        }
        1 => (is_set(builder, Flag::C), 0),
        2 => (is_set(builder, Flag::N), 0),
        3 => (is_set(builder, Flag::V), 0),
        4 => {
            let both = [Flag::C, Flag::Nonzero].map(|name| is_set(builder, name));
            (builder.compute(Kind::And, both, 0), 0)
        }
        5 => (is_less(builder), 1),
        6 => {
            let inputs = [is_set(builder, Flag::Nonzero), is_less(builder)];
            (builder.compute(Kind::Bic, inputs, 0), 0)
        }
        _ => return Id::ONES,
    };
    if condition & 1 == parity { holds } else { builder.with(Kind::Eor, holds, !0) }
}

fn shifting(shift: Shift) -> Kind {
    match shift {
        Shift::Lsl => Kind::Lsl,
        Shift::Lsr => Kind::Lsr,
        Shift::Asr => Kind::Asr,
        Shift::Ror => Kind::Ror,
    }
}

impl Lowering<'_, '_> {
    fn read(&mut self, register: impl Into<Option<Reg>>) -> Id {
        register.into().map_or(Id::ZERO, |register| self.builder.register(register))
    }

    fn write(&mut self, register: Reg, value: Id) {
        match register {
            PC => self.target = value,
            _ => self.sketch.writes.push((register, value)),
        }
    }

    fn compute<const K: usize>(&mut self, kind: Kind, inputs: [Id; K], detail: u32) -> Id {
        self.builder.compute(kind, inputs, detail)
    }

    fn flag(&mut self, flag: Flag) -> Id {
        self.builder.part(flag as usize)
    }

    fn set_flag(&mut self, flag: Flag, value: Id) {
        self.builder.set_part(flag as usize, value, self.sketch.executed);
    }

    fn set_nz(&mut self, result: Id) {
        self.set_flag(Flag::N, result);
        self.set_flag(Flag::Nonzero, result);
    }

    fn field(&mut self, word: Id, rotation: u32, width: u32, signed: bool) -> Id {
        let bits = self.builder.constant(!0 >> (32 - width));
        match (signed, rotation) {
            (true, _) => self.compute(Kind::SignedField, [word, bits], rotation),
            (false, 0) => self.compute(Kind::And, [word, bits], 0),
            (false, _) => self.compute(Kind::Field, [word, bits], rotation),
        }
    }

    fn operand(&mut self, operand: Operand) -> Id {
        match operand {
            Operand::Immediate { value, .. } => self.builder.constant(value),
            Operand::Register(rm) => self.read(rm),
            Operand::Shifted { rm, shift, amount } => {
                let value = self.read(rm);
                self.builder.with(shifting(shift), value, amount)
            }
            Operand::ShiftedByRegister { rm, shift, rs } => {
                let inputs = [rm, rs].map(|register| self.read(register));
                self.compute(shifting(shift), inputs, 0)
            }
            Operand::RotatedWithCarry(_) => unreachable!("not common"),
        }
    }

    fn lower(&mut self, live: u8) {
        let instruction = self.sketch.instruction;
        let (rd, value) = match instruction.op {
            Op::Alu { kind, rd, rn, operand, .. } => {
                let result = self.alu(kind, rn, operand, live);
                self.sketch.compared = result;
                (rd, result)
            }
            Op::MoveTop { rd, value } => {
                let inputs = [self.read(rd), self.builder.constant(value)];
                (Some(rd), self.compute(Kind::Merge, inputs, 0xFFFF))
            }
            Op::Multiply { kind, rd, rn, rm, ra, .. } => {
                let result = self.multiply(kind, [rn, rm], ra);
                if live != 0 {
                    self.set_nz(result);
                }
                (Some(rd), result)
            }
            Op::LongMultiply { kind, low, high, rn, rm, accumulate } => {
                let [lower, upper] = self.long_multiply(kind, [rn, rm, low, high], accumulate);
                self.write(low, lower);
                (Some(high), upper)
            }
            Op::Extend { field, signed, rd, rn, rm, rotation } => {
                let (word, width) = (self.read(rm), if field == Field::Half { 16 } else { 8 });
                let inputs = [self.field(word, rotation, width, signed), self.read(rn)];
                (Some(rd), self.compute(Kind::Add, inputs, 0))
            }
            Op::Unary { kind, rd, rm } => (Some(rd), self.unary(kind, rm)),
            Op::Extract { signed, rd, rn, lsb, width } => {
                let word = self.read(rn);
                (Some(rd), self.field(word, lsb, width, signed))
            }
            Op::Insert { rd, rn, mask } => {
                let new = self.read(rn);
                let inputs =
                    [self.builder.with(Kind::Lsl, new, mask.trailing_zeros()), self.read(rd)];
                (Some(rd), self.compute(Kind::Merge, inputs, mask))
            }
            Op::Pack { keep, rd, rn, operand } => {
                let inputs = [self.read(rn), self.operand(operand)];
                (Some(rd), self.compute(Kind::Merge, inputs, keep))
            }
            Op::Parallel { kind, rd, rn, rm, .. } => {
                let inputs = [rn, rm].map(|register| self.read(register));
                let invert = if kind == Parallel::Sub16 { !0 } else { 0 };
                (Some(rd), self.compute(Kind::AddHalves, inputs, invert))
            }
            Op::Transfer(ref transfer) => return self.transfer(transfer),
            Op::Branch { target, link } => {
                self.target = self.builder.constant(target);
                (link.then_some(LR), self.link(link))
            }
            Op::BranchRegister { rm, link } => {
                self.target = self.read(rm);
                (link.then_some(LR), self.link(link))
            }
            Op::CompareBranch { target, .. } => (Some(PC), self.builder.constant(target)),
            Op::Copy { first, second } => {
                for (to, from) in [first].into_iter().chain(second) {
                    let value = self.read(from);
                    self.write(to, value);
                }
                return self.check_stack();
            }
            Op::FloatImmediate { sd, bits } => (Some(sd), self.builder.constant(bits)),
            _ => return,
        };
        if let Some(rd) = rd {
            self.write(rd, value);
        }
        self.check_stack();
    }

    fn link(&mut self, link: bool) -> Id {
        self.builder.constant(if link { self.sketch.instruction.next() | 1 } else { 0 })
    }

    /// Comes before any store, so that the general path can still run the instruction and fail.
    fn check_stack(&mut self) {
        let relative = self.sketch.instruction.reads >> SP & 1;
        if let Some(&(_, new)) = self.sketch.writes.iter().find(|&&(register, _)| register == SP) {
            let inputs = [new, self.sketch.executed, self.read(SP), Id::ZERO];
            self.builder.push(Kind::CheckStack, inputs, relative as u32, 0);
        }
    }

    fn alu(&mut self, kind: Alu, rn: Option<Reg>, operand: Operand, live: u8) -> Id {
        let a = self.read(rn);
        if let (Operand::Shifted { rm, shift, amount: amount @ ..32 }, 0) = (operand, live) {
            let together = match (kind, shift) {
                (Alu::Add, Shift::Lsl) => Some(Kind::AddLsl),
                (Alu::Orr, Shift::Lsl) => Some(Kind::OrrLsl),
                (Alu::Eor, Shift::Ror) => Some(Kind::EorRor),
                (Alu::Bic, Shift::Ror) => Some(Kind::BicRor),
                _ => None,
            };
            if let Some(together) = together {
                let b = self.read(rm);
                return self.compute(together, [a, b], amount);
            }
        }
        let b = self.operand(operand);
        let (a, b) = if kind == Alu::Rsb { (b, a) } else { (a, b) };
        // The adder sees a subtraction's second operand inverted.
        let invert = if matches!(kind, Alu::Add | Alu::Adc) { 0 } else { !0 };
        let result = match kind {
            Alu::And => self.compute(Kind::And, [a, b], 0),
            Alu::Bic => self.compute(Kind::Bic, [a, b], 0),
            Alu::Orr | Alu::Mov if rn.is_none() => b,
            Alu::Orr | Alu::Mov => self.compute(Kind::Orr, [a, b], 0),
            Alu::Orn | Alu::Mvn => {
                let inverse = self.builder.with(Kind::Eor, b, !0);
                self.compute(Kind::Orr, [inverse, a], 0)
            }
            Alu::Eor => self.compute(Kind::Eor, [a, b], 0),
            Alu::Add => self.compute(Kind::Add, [a, b], 0),
            Alu::Sub | Alu::Rsb => self.compute(Kind::Sub, [a, b], 0),
            Alu::Adc | Alu::Sbc => {
                let carry = self.flag(Flag::C);
                self.compute(Kind::AddWithCarry, [a, b, carry], invert)
            }
        };
        if live & flag::NZ != 0 {
            self.set_nz(result);
        }
        if live & flag::V != 0 {
            let overflow = self.compute(Kind::Overflow, [a, b, result], invert);
            self.set_flag(Flag::V, overflow);
        }
        if live & flag::C != 0 {
            let carry = match kind.is_arithmetic() {
                true => self.compute(Kind::Carry, [a, b, result], invert),
                false => self.shifted_out(operand),
            };
            self.set_flag(Flag::C, carry);
        }
        result
    }

    fn shifted_out(&mut self, operand: Operand) -> Id {
        match operand {
            Operand::Immediate { carry: Some(carry), .. } => self.builder.constant(carry.into()),
            Operand::Shifted { rm, shift, amount } => {
                let word = self.read(rm);
                self.field(
                    word,
                    if shift == Shift::Lsl { 32 - amount } else { amount - 1 },
                    1,
                    false,
                )
            }
            Operand::ShiftedByRegister { rm, shift, rs } => {
                let inputs = [self.read(rm), self.read(rs), self.flag(Flag::C)];
                let shift = SHIFTS.iter().take_while(|&&other| other != shift).count();
                self.compute(Kind::ShiftedOut, inputs, shift as u32)
            }
            _ => self.flag(Flag::C),
        }
    }

    fn unary(&mut self, kind: Unary, rm: Reg) -> Id {
        let word = [self.read(rm)];
        let mut reversed_then = |shift| {
            let reversed = self.compute(Kind::Rev, word, 0);
            self.builder.with(shift, reversed, 16)
        };
        match kind {
            Unary::Rev16 => reversed_then(Kind::Ror),
            Unary::Revsh => reversed_then(Kind::Asr),
            Unary::Rev => self.compute(Kind::Rev, word, 0),
            Unary::Rbit => self.compute(Kind::Rbit, word, 0),
            Unary::Clz => self.compute(Kind::Clz, word, 0),
        }
    }

    fn multiply(&mut self, kind: Product, factors: [Reg; 2], ra: Option<Reg>) -> Id {
        let ([n, m], a) = (factors.map(|register| self.read(register)), self.read(ra));
        let form = |first: bool, second: bool| u32::from(first) | u32::from(second) << 1;
        let product = match kind {
            Product::Low if ra.is_none() => return self.compute(Kind::Mul, [n, m], 0),
            Product::Low => return self.compute(Kind::Mla, [n, m, a], 0),
            Product::LowSubtracted => return self.compute(Kind::Mls, [n, m, a], 0),
            Product::Halves { top_n, top_m } => {
                self.compute(Kind::Halves, [n, m], form(top_n, top_m))
            }
            Product::WordByHalf { top_m } => self.compute(Kind::WordByHalf, [n, m], top_m.into()),
            Product::Dual { subtract, swap } => {
                let (q, form) = (self.flag(Flag::Q), form(subtract, swap));
                let q = self.compute(Kind::RaiseQForDual, [n, m, a, q], form);
                self.set_flag(Flag::Q, q);
                return self.compute(Kind::Dual, [n, m, a], form);
            }
            Product::High { .. } | Product::AbsoluteDifferences => unreachable!("not common"),
        };
        if ra.is_some() {
            let q = self.flag(Flag::Q);
            let q = self.compute(Kind::RaiseQ, [product, a, q], 0);
            self.set_flag(Flag::Q, q);
        }
        self.compute(Kind::Add, [product, a], 0)
    }

    fn long_multiply(&mut self, kind: LongProduct, registers: [Reg; 4], adds: bool) -> [Id; 2] {
        let is_signed = kind == LongProduct::Signed;
        if !adds {
            let high = if is_signed { Kind::SignedProductHigh } else { Kind::UnsignedProductHigh };
            let factors = [self.read(registers[0]), self.read(registers[1])];
            return [Kind::Mul, high].map(|kind| self.compute(kind, factors, 0));
        }
        let inputs @ [n, m, low, _] = registers.map(|register| self.read(register));
        if kind == LongProduct::UnsignedPlusBoth {
            return [Kind::LowPlusBoth, Kind::HighPlusBoth]
                .map(|kind| self.compute(kind, inputs, 0));
        }
        let high = if is_signed { Kind::SignedHigh } else { Kind::UnsignedHigh };
        [self.compute(Kind::Mla, [n, m, low], 0), self.compute(high, inputs, 0)]
    }

    fn transfer(&mut self, transfer: &Transfer) {
        let &Transfer { store, size, signed, ref registers, .. } = transfer;
        let (executed, old_base) = (self.sketch.executed, self.read(transfer.base));
        let (base, offset) = match transfer.index {
            Some((rm, shift)) => {
                let inputs = [old_base, self.read(rm)];
                (self.compute(Kind::AddLsl, inputs, shift), 0)
            }
            None => (old_base, transfer.offset),
        };
        let written_back =
            transfer.writeback.map(|step| self.builder.with(Kind::Add, old_base, step));
        if store {
            written_back.inspect(|&value| self.write(transfer.base, value));
            self.check_stack();
            if registers.len() > 1 {
                let count = self.builder.constant(registers.len() as u32);
                self.builder.push(Kind::CheckStore, [base, executed, count, Id::ZERO], offset, 0);
            }
        }
        let description = self.builder.constant(describe(size, signed));
        let kinds = if store {
            [Kind::StoreWord, Kind::StorePart]
        } else {
            [Kind::LoadWord, Kind::LoadPart]
        };
        let is_part = size < 4;
        for (&register, step) in registers.iter().zip((0..).step_by(4)) {
            let (offset, source) =
                (offset.wrapping_add(step), self.read(store.then_some(register)));
            let inputs = [base, executed, description, source];
            let before = self.builder.push(
                kinds[usize::from(is_part)],
                inputs,
                offset,
                1 + u32::from(is_part),
            );
            let second = Id(before.0 + u16::from(is_part));
            let (after, register_value) = match store {
                true => (if is_part { second } else { source }, source),
                false => (before, second),
            };
            let is_extended = !store && !signed;
            let access = Move {
                store,
                size,
                base,
                offset,
                before,
                after,
                register: register_value,
                is_extended,
            };
            self.sketch.accesses.push(access);
            if !store {
                self.write(register, second);
            }
        }
        if !store {
            written_back.inspect(|&value| self.write(transfer.base, value));
            self.check_stack();
        }
    }
}
