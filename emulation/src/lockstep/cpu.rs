//! Registers and flags of all lanes, and what the present instruction is about to write.

use super::system::System;
use crate::engine::{Access, Write};
use crate::fault::Cause;
use crate::isa::*;
use crate::lanes::{Lanes, Mask, each, such_that, union};
use crate::memory::Memory;
use crate::program::Slot;
use crate::spec::{Core, Feature, Spec};

/// Each flag in the form that is cheapest to produce.
#[derive(Clone, Default)]
pub struct Flags<const N: usize> {
    /// In the sign bit.
    pub n: Lanes<N>,
    /// Zero where Z is set.
    pub nonzero: Lanes<N>,
    /// 0 or 1.
    pub c: Lanes<N>,
    /// In the sign bit.
    pub v: Lanes<N>,
    /// Nonzero where set.
    pub q: Lanes<N>,
    /// A byte of ones for each GE flag that is set.
    pub ge: Lanes<N>,
}

/// Register writes wait here until the probe has seen the old values.
#[derive(Clone)]
pub struct Pending<const N: usize> {
    writes: Vec<Write<N>>,
    count: usize,
    /// What is written to the PC.
    pub target: Lanes<N>,
    /// Takes the result of a test or comparison.
    discarded: Lanes<N>,
}

impl<const N: usize> Pending<N> {
    /// Where to put the new value of `register`.
    pub fn slot(&mut self, register: impl Into<Option<Reg>>) -> &mut Lanes<N> {
        match register.into() {
            None => &mut self.discarded,
            Some(PC) => &mut self.target,
            Some(register) => {
                let write = &mut self.writes[self.count];
                self.count += 1;
                write.register = register;
                &mut write.value
            }
        }
    }
}

#[derive(Clone)]
pub struct Registers<const N: usize>([Lanes<N>; REGISTERS]);

impl<const N: usize> Registers<N> {
    pub fn get(&self, register: Reg) -> &Lanes<N> {
        &self.0[usize::from(register)]
    }
}

impl<const N: usize> std::ops::Deref for Registers<N> {
    type Target = [Lanes<N>; REGISTERS];
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<const N: usize> std::ops::DerefMut for Registers<N> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

#[derive(Clone)]
pub struct Cpu<const N: usize> {
    pub core: Core,
    pub registers: Registers<N>,
    pub flags: Flags<N>,
    pub system: System<N>,
    /// The lanes that execute the present instruction.
    pub executed: Mask,
    pub pending: Pending<N>,
    pub accesses: Vec<Access<N>>,
    pub accessed: usize,
    /// Holds a shifted or constant operand.
    pub scratch: Lanes<N>,
    /// Stands in for an operand that is absent.
    pub zero: Lanes<N>,
    pub reports_addresses: bool,
    /// Whether the present instruction made an unaligned access in any lane.
    pub was_unaligned: bool,
    /// A bit for each register that is known to hold one value in all lanes of `executed`.
    pub uniform: u64,
}

impl<const N: usize> Cpu<N> {
    pub fn new(core: Core) -> Self {
        let zero = Lanes::default();
        // The longest list is of all 32 FPU registers, and the base may be written back.
        let writes = vec![Write::default(); 33];
        Self {
            core,
            registers: Registers([zero; REGISTERS]),
            flags: Flags::default(),
            system: System::default(),
            executed: 0,
            pending: Pending { writes, count: 0, target: zero, discarded: zero },
            accesses: vec![Access::default(); 32],
            accessed: 0,
            scratch: zero,
            zero,
            reports_addresses: true,
            was_unaligned: false,
            uniform: 0,
        }
    }

    pub fn reset(&mut self) {
        self.system = System::default();
    }

    /// Starts a call with these registers, and all flags clear.
    pub fn enter(&mut self, values: [u32; REGISTERS]) {
        self.registers.iter_mut().zip(values).for_each(|(register, value)| register.splat(value));
        self.uniform = 0;
        self.flags = Flags::default();
        self.flags.nonzero.splat(1);
    }

    /// The lanes in which a condition holds.
    #[inline(never)]
    pub fn passes(&self, condition: u8) -> Mask {
        let Flags { n, nonzero, c, v, .. } = &self.flags;
        let negative = |word: u32| (word as i32) < 0;
        let even = match condition >> 1 {
            0 => nonzero.equal_to(0),
            1 => c.equal_to(1),
            2 => such_that::<N>(|i| negative(n[i])),
            3 => such_that::<N>(|i| negative(v[i])),
            4 => c.equal_to(1) & !nonzero.equal_to(0),
            5 => such_that::<N>(|i| !negative(n[i] ^ v[i])),
            6 => such_that::<N>(|i| !negative(n[i] ^ v[i])) & !nonzero.equal_to(0),
            _ => return !0,
        };
        if condition & 1 == 0 { even } else { !even }
    }

    pub fn begin(&mut self, executed: Mask) {
        if executed != self.executed {
            (self.executed, self.uniform) = (executed, 0);
        }
        self.pending.count = 0;
        self.accessed = 0;
    }

    pub fn events(&self) -> (&[Write<N>], &[Access<N>]) {
        (&self.pending.writes[..self.pending.count], &self.accesses[..self.accessed])
    }

    pub fn commit(&mut self) {
        for write in &self.pending.writes[..self.pending.count] {
            self.registers[usize::from(write.register)].assign(&write.value, self.executed);
            self.uniform &= !(1 << write.register);
        }
    }

    pub fn execute(
        &mut self,
        slot: &Slot,
        memory: &mut Memory<N>,
        cycles: impl Fn(usize) -> u64,
    ) -> Result<(), Cause> {
        let instruction = &slot.instruction;
        if (instruction.reads | instruction.writes) >> S0 != 0 {
            self.system.used_fpu |= self.executed;
        }
        match instruction.op {
            Op::Alu { kind, rd, rn, operand, .. } => {
                self.alu(kind, rd, rn, operand, slot.live_flags)
            }
            Op::MoveTop { rd, value } => {
                let old = self.registers.get(rd);
                self.pending.slot(rd).set(|i| old[i] & 0xFFFF | value);
            }
            Op::Multiply { kind, rd, rn, rm, ra, .. } => {
                self.multiply(kind, rd, [rn, rm], ra, slot.live_flags != 0);
            }
            Op::LongMultiply { kind, low, high, rn, rm, accumulate } => {
                self.long_multiply(kind, [low, high], [rn, rm], accumulate);
            }
            Op::Divide { signed, rd, rn, rm } => self.divide(signed, rd, rn, rm),
            Op::Extend { field, signed, rd, rn, rm, rotation } => {
                self.extend(field, signed, rd, rn, rm, rotation);
            }
            Op::Unary { kind, rd, rm } => self.unary(kind, rd, rm),
            Op::Extract { signed, rd, rn, lsb, width } => self.extract(signed, rd, rn, lsb, width),
            Op::Insert { rd, rn, mask } => self.insert(rd, rn, mask),
            Op::Saturate { signed, halves, bits, rd, operand } => {
                self.saturate(signed, halves, bits, rd, operand);
            }
            Op::SaturatingAdd { subtract, double, rd, rn, rm } => {
                self.saturating_add(subtract, double, rd, rn, rm);
            }
            Op::Parallel { kind, signed, overflow, rd, rn, rm } => {
                self.parallel(kind, signed, overflow, rd, [rn, rm], slot.live_flags != 0);
            }
            Op::Select { rd, rn, rm } => self.select(rd, rn, rm),
            Op::Pack { keep, rd, rn, operand } => self.pack(keep, rd, rn, operand),
            Op::Transfer(ref transfer) if self.transfer_alike(transfer, memory).is_some() => {}
            Op::Transfer(ref transfer) => self.transfer(transfer, memory, cycles)?,
            Op::TableBranch { rn, rm, size } => {
                self.table_branch([rn, rm], size, instruction.next(), memory, cycles)?;
            }
            Op::Branch { link: true, .. } | Op::BranchRegister { link: true, .. } => {
                self.pending.slot(LR).splat(instruction.next() | 1);
                self.aim(&instruction.op);
            }
            Op::BranchRegister { .. } => self.aim(&instruction.op),
            Op::Copy { first, second } => {
                for (to, from) in [first].into_iter().chain(second) {
                    let from = self.registers.get(from);
                    self.pending.slot(to).set(|i| from[i]);
                }
            }
            Op::ClearExclusive => self.system.reserved &= !self.executed,
            Op::ReadSpecial { rd, register } => self.read_special(rd, register),
            Op::WriteSpecial { rn, register } => self.write_special(rn, register, instruction)?,
            Op::MaskInterrupts { disable, primask, faultmask } => {
                self.mask_interrupts(disable, primask, faultmask);
            }
            Op::FloatImmediate { sd, bits } => self.pending.slot(sd).splat(bits),
            Op::Float { kind, sd, sn, sm } => self.float(kind, sd, sn, sm),
            Op::FloatCompare { sd, sm, signal } => self.float_compare(sd, sm, signal),
            Op::ReadFloatStatus { rd } => self.read_float_status(rd),
            Op::WriteFloatStatus { rn } => self.write_float_status(rn),
            Op::Branch { .. } | Op::CompareBranch { .. } => {}
            Op::IfThen | Op::Nop | Op::Barrier { .. } => {}
            Op::Unsupported(reason) => {
                return Err(Cause::Unsupported { encoding: instruction.encoding, reason });
            }
        }
        Ok(())
    }

    fn aim(&mut self, branch: &Op) {
        if let Op::BranchRegister { rm, .. } = *branch {
            self.pending.target = *self.registers.get(rm);
        }
    }

    /// Adds where the instruction just executed sends its lanes, and returns those that jump.
    pub fn jumps(&self, last: &Instruction, targets: &mut Vec<(u32, Mask)>) -> Result<Mask, Cause> {
        let (target, taken) = match last.op {
            _ if !last.jumps() => return Ok(0),
            Op::Branch { target, .. } => (target, self.executed),
            Op::CompareBranch { rn, if_zero, target } => {
                let zero = self.registers.get(rn).equal_to(0);
                (target, self.executed & if if_zero { zero } else { !zero })
            }
            _ => {
                let needs_thumb_bit =
                    matches!(last.op, Op::BranchRegister { .. } | Op::Transfer(_));
                for (target, lanes) in self.pending.target.partition(self.executed) {
                    if needs_thumb_bit && target & 1 == 0 {
                        return Err(Cause::BadJump(target));
                    }
                    targets.push((target & !1, lanes));
                }
                return Ok(self.executed);
            }
        };
        targets.extend((taken != 0).then_some((target, taken)));
        Ok(taken)
    }

    pub fn check_stack(&self, spec: &Spec, relative: bool) -> Result<(), Cause> {
        let Some(write) = self.events().0.iter().find(|write| write.register == SP) else {
            return Ok(());
        };
        let (old, new) = (self.registers.get(SP), &write.value);
        if relative && self.core.has(Feature::V8) {
            let past_limit = such_that::<N>(|i| new[i] < self.system.limit(i)) & self.executed;
            if let Some(lane) = each(past_limit).next() {
                return Err(Cause::StackLimit(new[lane]));
            }
        }
        let floor = spec.stack.start;
        if union::<N>(|i| new[i] & 3 | u32::from(new[i] < floor)) == 0 {
            return Ok(());
        }
        each(self.executed).try_for_each(|lane| spec.check_stack(old[lane], new[lane], relative))
    }
}
