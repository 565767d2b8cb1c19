//! The work that the lab does in place of a function.

use super::Memory;
use crate::engine::{Copied, Place, Probe};
use crate::fault::Cause;
use crate::isa::{LR, Reg};
use crate::spec::{Stub, StubAction};

#[derive(Default)]
pub struct StubEffect {
    /// The registers that it set, and their values.
    pub registers: Vec<(Reg, u32)>,
    /// An address, and the bytes now there.
    pub filled: Option<(u32, Vec<u8>)>,
    /// Which of all that came from a buffer.
    copies: Vec<Copied>,
}

impl StubEffect {
    pub fn report<const N: usize>(&self, lane: usize, probe: &mut dyn Probe<N>) {
        let results = self.registers.iter().filter(|&&(register, _)| register != LR).count();
        if results != 0 {
            probe.stubbed(lane, None, 4 * results as u32);
        }
        if let Some((address, bytes)) = &self.filled {
            probe.stubbed(lane, Some(*address), bytes.len() as u32);
        }
        self.copies.iter().for_each(|&copied| probe.copied(lane, copied));
    }
}

impl<const N: usize> Memory<N> {
    /// Does the work of a stubbed function whose first arguments are `args`.
    pub fn run_stub(
        &mut self,
        lane: usize,
        stub: Stub,
        args: [u32; 4],
    ) -> Result<StubEffect, Cause> {
        let arg = |register: u8| args[usize::from(register)];
        let (mut effect, mut result, mut ends) = (StubEffect::default(), stub.returns, false);
        match stub.action {
            StubAction::Nothing => {}
            StubAction::Stop => ends = true,
            StubAction::RandomWord => {
                let low = self.random(lane, stub.feed, stub.zeroed, 4)?;
                let high =
                    if stub.wide { self.random(lane, stub.feed, stub.zeroed, 4)? } else { 0 };
                result = Some(u64::from(high) << 32 | u64::from(low));
            }
            StubAction::RandomBytes { pointer, length } => {
                let (start, length, mut bytes) = (arg(pointer), arg(length), Vec::new());
                for offset in (0..length).step_by(4) {
                    let count = (length - offset).min(4);
                    let word = self.random(lane, stub.feed, stub.zeroed, count)?.to_le_bytes();
                    let part = &word[..count as usize];
                    let stored = self.set_bytes(lane, start.wrapping_add(offset), part);
                    stored.map_err(|_| Cause::StubOverrun { start, length })?;
                    bytes.extend(part);
                }
                effect.filled = Some((start, bytes));
            }
            StubAction::ReceiveByte => match self.receive(lane) {
                Some((byte, character)) => {
                    result = Some(byte.into());
                    effect.copies.extend(character.copied(Place::Register(0), 4));
                }
                None => ends = true,
            },
            StubAction::ReceiveBytes { pointer, length } => {
                let (start, length, mut bytes) = (arg(pointer), length.map_or(1, arg), Vec::new());
                for address in (0..length).map(|offset| start.wrapping_add(offset)) {
                    let Some((byte, character)) = self.receive(lane) else { break };
                    bytes.push(byte);
                    effect.copies.extend(character.copied(Place::Memory(address), 1));
                }
                self.set_bytes(lane, start, &bytes)?;
                ends = bytes.len() < length as usize;
                effect.filled = Some((start, bytes));
            }
            StubAction::SendByte { register } => self.send(lane, arg(register) as u8)?,
            StubAction::SendBytes { pointer, length } => {
                let bytes = self.bytes(lane, arg(pointer), length.map_or(1, arg))?;
                bytes.into_iter().try_for_each(|byte| self.send(lane, byte))?;
            }
        }
        if let Some(result) = result {
            effect.registers.push((0, result as u32));
            effect.registers.extend(stub.wide.then_some((1, (result >> 32) as u32)));
        }
        // The `bx lr` that stands here then leaves the whole call.
        effect.registers.extend(ends.then_some((LR, self.spec.return_address | 1)));
        Ok(effect)
    }
}
