//! Special registers. Firmware runs privileged, in thread mode.

use super::cpu::{Cpu, Flags};
use crate::cores::Feature;
use crate::fault::Cause;
use crate::isa::*;
use crate::lanes::{Lanes, Mask, such_that};

#[derive(Clone, Default)]
pub struct System<const N: usize> {
    /// CONTROL.SPSEL.
    on_process_stack: Mask,
    /// The stack pointer that SP is not.
    other_stack: Lanes<N>,
    /// MSPLIM and PSPLIM.
    limits: [Lanes<N>; 2],
    primask: Lanes<N>,
    basepri: Lanes<N>,
    faultmask: Lanes<N>,
    pub fpscr: Lanes<N>,
    /// CONTROL.FPCA.
    pub used_fpu: Mask,
    /// The lanes whose exclusive monitor is armed, and for which address.
    pub reserved: Mask,
    pub reservation: Lanes<N>,
}

impl<const N: usize> System<N> {
    /// The least that SP may be.
    pub fn limit(&self, lane: usize) -> u32 {
        self.limits[(self.on_process_stack >> lane & 1) as usize][lane]
    }

    /// The lanes whose limit lies above `sp`.
    pub fn above(&self, sp: u32) -> Mask {
        let [main, process] = self.limits.each_ref().map(|limit| such_that::<N>(|i| sp < limit[i]));
        main & !self.on_process_stack | process & self.on_process_stack
    }

    /// The lanes in which SP is the stack pointer that `register` names.
    fn uses(&self, register: Special) -> Mask {
        if register == Special::ProcessStack {
            self.on_process_stack
        } else {
            !self.on_process_stack
        }
    }
}

impl<const N: usize> Flags<N> {
    /// Takes N, Z, C and V from the top four bits of `word`.
    pub fn set_nzcv(&mut self, word: &Lanes<N>, lanes: Mask) {
        self.n.assign(word, lanes);
        self.nonzero.update_where(lanes, |i, _| !word[i] & 1 << 30);
        self.c.update_where(lanes, |i, _| word[i] >> 29 & 1);
        self.v.update_where(lanes, |i, _| word[i] << 3);
    }

    fn apsr(&self, i: usize) -> u32 {
        let ge = (0..4).map(|byte| (self.ge[i] >> (8 * byte) & 1) << (16 + byte)).sum::<u32>();
        let (z, q) = (u32::from(self.nonzero[i] == 0), u32::from(self.q[i] != 0));
        self.n[i] & 1 << 31 | z << 30 | self.c[i] << 29 | self.v[i] >> 31 << 28 | q << 27 | ge
    }
}

impl<const N: usize> Cpu<N> {
    #[inline(never)]
    pub fn read_special(&mut self, rd: Reg, register: Special) {
        let system = &self.system;
        *self.pending.slot(rd) = match register {
            Special::Status { nzcvq: true, .. } => {
                Lanes(std::array::from_fn(|i| self.flags.apsr(i)))
            }
            Special::Status { .. } => self.zero,
            Special::MainStack | Special::ProcessStack => {
                let mut pointer = system.other_stack;
                pointer.assign(self.registers.get(SP), system.uses(register));
                pointer
            }
            Special::StackLimit { process } => system.limits[usize::from(process)],
            Special::Primask => system.primask,
            Special::Basepri { .. } => system.basepri,
            Special::Faultmask => system.faultmask,
            Special::Control => {
                let [fpu, process] = [system.used_fpu, system.on_process_stack].map(Lanes::<N>::of);
                Lanes(std::array::from_fn(|i| fpu[i] & 4 | process[i] & 2))
            }
        };
    }

    #[inline(never)]
    pub fn write_special(
        &mut self,
        rn: Reg,
        register: Special,
        at: &Instruction,
    ) -> Result<(), Cause> {
        let Self { flags, system, executed: lanes, .. } = self;
        let (value, lanes) = (self.registers.get(rn), *lanes);
        let old_sp = self.registers.get(SP);
        let mut sp = *old_sp;
        match register {
            Special::Status { nzcvq, ge } => {
                if nzcvq {
                    flags.set_nzcv(value, lanes);
                    let q = u32::from(self.core.has(Feature::Mainline)) << 27;
                    flags.q.update_where(lanes, |i, _| value[i] & q);
                }
                if ge {
                    let byte = |i: usize, index: u32| {
                        (value[i] >> (16 + index) & 1) * (0xFF << (8 * index))
                    };
                    flags.ge.update_where(lanes, |i, _| (0..4).map(|index| byte(i, index)).sum());
                }
            }
            Special::MainStack | Special::ProcessStack => {
                let active = system.uses(register);
                sp.update_where(lanes & active, |i, _| value[i] & !3);
                system.other_stack.update_where(lanes & !active, |i, _| value[i] & !3);
            }
            Special::StackLimit { process } => {
                system.limits[usize::from(process)].update_where(lanes, |i, _| value[i] & !7);
            }
            Special::Primask => system.primask.update_where(lanes, |i, _| value[i] & 1),
            Special::Faultmask => system.faultmask.update_where(lanes, |i, _| value[i] & 1),
            Special::Basepri { only_raise } => system.basepri.update_where(lanes, |i, old| {
                let new = value[i] & 0xFF;
                let raises = new != 0 && (new < old || old == 0);
                if raises || !only_raise { new } else { old }
            }),
            Special::Control if such_that::<N>(|i| value[i] & 1 != 0) & lanes != 0 => {
                let reason = "unprivileged mode is not modelled";
                return Err(Cause::Unsupported { encoding: at.encoding, reason });
            }
            Special::Control => {
                let has_fpu = self.core.has(Feature::Fpu);
                let set = such_that::<N>(|i| has_fpu && value[i] & 4 != 0);
                system.used_fpu = system.used_fpu & !lanes | set & lanes;
                let switched =
                    (such_that::<N>(|i| value[i] & 2 != 0) ^ system.on_process_stack) & lanes;
                system.on_process_stack ^= switched;
                sp.assign(&system.other_stack, switched);
                system.other_stack.assign(old_sp, switched);
            }
        }
        if register == Special::MainStack || such_that::<N>(|i| sp[i] != old_sp[i]) != 0 {
            *self.pending.slot(SP) = sp;
        }
        Ok(())
    }

    #[inline(never)]
    pub fn mask_interrupts(&mut self, disable: bool, primask: bool, faultmask: bool) {
        let System { primask: first, faultmask: second, .. } = &mut self.system;
        for (register, named) in [(first, primask), (second, faultmask)] {
            register.update_where(if named { self.executed } else { 0 }, |_, _| disable.into());
        }
    }
}
