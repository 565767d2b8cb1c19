//! How the lab enters a function, and takes what it returns.

use serde::Deserialize;

use crate::engine::{Copied, Place, Probe};
use crate::fault::Cause;
use crate::isa::{LR, PC, REGISTERS, Reg, S0, SP};
use crate::lanes::Lanes;
use crate::memory::{Memory, byte_mask};
use crate::spec::Spec;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Call {
    pub address: u32,
    /// r0 to r3, then the stack.
    pub args: Vec<u32>,
    /// s0 to s15.
    pub floats: Vec<u32>,
    /// The words of `args` and `floats` that come from memory instead.
    pub loads: Vec<Passed>,
    /// The registers that are stored once it has returned.
    pub results: Vec<Passed>,
    /// Every register, if the call goes on from a saved state instead of starting afresh.
    pub resumed: Vec<u32>,
}

/// A word of the arguments or the result, and its place in memory.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Passed {
    pub index: u32,
    pub float: bool,
    pub address: u32,
    pub size: u8,
    pub signed: bool,
}

impl Passed {
    fn place(self, sp: u32) -> Place {
        match self.index.checked_sub(4) {
            _ if self.float => Place::Register(S0 + self.index as Reg),
            Some(stacked) => Place::Memory(sp + 4 * stacked),
            None => Place::Register(self.index as Reg),
        }
    }
}

impl Call {
    pub fn on_stack(&self) -> &[u32] {
        self.args.get(4..).unwrap_or_default()
    }
}

impl Spec {
    /// The number of the first call that is not set-up.
    pub fn first_observed(&self) -> usize {
        self.calls.len() - 1 - self.further_calls
    }

    /// The registers on entry to `call`, but for its `loads`.
    pub fn entry(&self, call: &Call) -> [u32; REGISTERS] {
        let mut registers = [0; REGISTERS];
        let mut set = |first: Reg, words: &[u32]| {
            registers[first.into()..][..words.len()].copy_from_slice(words);
        };
        set(0, &call.args[..call.args.len().min(4)]);
        set(S0, &call.floats);
        set(SP, &[(self.stack.start + self.stack.size - 4 * call.on_stack().len() as u32) & !7]);
        set(LR, &[self.return_address | 1]);
        set(0, &call.resumed);
        set(PC, &[call.address]);
        registers
    }
}

impl<const N: usize> Memory<N> {
    /// Completes `registers`, which hold `Spec::entry`, and the stack with the call's arguments.
    pub fn pass_arguments(
        &mut self,
        call: &Call,
        registers: &mut [Lanes<N>; REGISTERS],
        probe: &mut dyn Probe<N>,
    ) -> Result<(), Cause> {
        let sp = registers[usize::from(SP)][0];
        for (&word, address) in call.on_stack().iter().zip((sp..).step_by(4)) {
            (0..N).try_for_each(|lane| self.merge(lane, address, !0, word))?;
        }
        for &passed @ Passed { address, size, signed, .. } in &call.loads {
            let sign = if signed { byte_mask(size) / 2 + 1 } else { 0 };
            let (from, to) = (Place::Memory(address), passed.place(sp));
            for lane in 0..N {
                let bytes = self.bytes(lane, address, size.into())?;
                let number = bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
                let word = (number ^ sign).wrapping_sub(sign);
                match to {
                    Place::Register(register) => registers[usize::from(register)][lane] = word,
                    Place::Memory(address) => self.merge(lane, address, !0, word)?,
                }
                probe.copied(lane, Copied { from, to, size, filled: 4, keeps_bits: !signed });
            }
        }
        Ok(())
    }

    /// Stores what the call has left in `registers`.
    pub fn keep_results(
        &mut self,
        call: &Call,
        registers: &[Lanes<N>; REGISTERS],
        probe: &mut dyn Probe<N>,
    ) -> Result<(), Cause> {
        for &Passed { index, float, address, size, .. } in &call.results {
            let register = index as Reg + if float { S0 } else { 0 };
            let (from, to) = (Place::Register(register), Place::Memory(address));
            for lane in 0..N {
                let bytes = registers[usize::from(register)][lane].to_le_bytes();
                self.set_bytes(lane, address, &bytes[..size.into()])?;
                probe.copied(lane, Copied { from, to, size, filled: size, keeps_bits: true });
            }
        }
        Ok(())
    }
}
