//! Any access, one lane at a time: the rule that the vector paths shorten.

use super::{Memory, byte_mask};
use crate::devices::bit_band_target;
use crate::engine::Access;
use crate::fault::Cause;

impl<const N: usize> Memory<N> {
    /// The aligned word of flash or RAM that holds `address`.
    pub fn word(&self, lane: usize, address: u32) -> Option<u32> {
        self.bank(address).map(|bank| bank.word(lane, bank.index(address)))
    }

    pub fn byte(&self, lane: usize, address: u32) -> Option<u8> {
        self.word(lane, address).map(|word| word.to_le_bytes()[address as usize % 4])
    }

    pub fn bytes(&self, lane: usize, start: u32, size: u32) -> Result<Vec<u8>, Cause> {
        let byte =
            |address| self.byte(lane, address).ok_or(Cause::Unmapped { address, store: false });
        (0..size).map(|offset| byte(start.wrapping_add(offset))).collect()
    }

    pub fn set_bytes(&mut self, lane: usize, start: u32, bytes: &[u8]) -> Result<(), Cause> {
        (0..).zip(bytes).try_for_each(|(offset, &byte)| {
            let address = start.wrapping_add(offset);
            let shift = address % 4 * 8;
            self.merge(lane, address, 0xFF << shift, u32::from(byte) << shift)
        })
    }

    /// Replaces the `bits` of the aligned word that holds `address`.
    pub fn merge(&mut self, lane: usize, address: u32, bits: u32, value: u32) -> Result<(), Cause> {
        let bank = self.bank_mut(address).ok_or(Cause::Unmapped { address, store: true })?;
        if !bank.is_ram() {
            return Err(Cause::ReadOnly(address));
        }
        let index = bank.index(address);
        let word = &mut bank.rows(index, index)[index][lane];
        *word = *word & !bits | value & bits;
        Ok(())
    }

    /// Performs one lane of `access` if it goes to flash or RAM, and says whether it does.
    pub fn access_lane(&mut self, lane: usize, access: &mut Access<N>) -> Result<bool, Cause> {
        let address = access.address[lane];
        let (first, last, shift, field) = match bit_band_target(self.spec.core, address) {
            Some((byte, bit)) => (byte, byte, byte % 4 * 8 + bit, 1),
            None => {
                let last = address.wrapping_add(u32::from(access.size) - 1);
                (address, last, address % 4 * 8, byte_mask(access.size))
            }
        };
        let Some(low) = self.word(lane, first) else { return Ok(false) };
        let unmapped = Cause::Unmapped { address: last & !3, store: access.store };
        let high = self.word(lane, last).ok_or(unmapped)?;
        let straddles = first / 4 != last / 4;
        let before = u64::from(high) << 32 | u64::from(low);
        let mut after = before;
        if access.store {
            let bits = u64::from(field) << shift;
            after = before & !bits | (u64::from(access.value[lane]) << shift) & bits;
            self.merge(lane, first, !0, after as u32)?;
            if straddles {
                self.merge(lane, last, !0, (after >> 32) as u32)?;
            }
        } else {
            access.value[lane] = (before >> shift) as u32 & field;
        }
        access.straddles |= straddles;
        access.after[0][lane] = after as u32;
        access.after[1][lane] = (if straddles { after >> 32 } else { after }) as u32;
        access.flipped[0][lane] = (before ^ after) as u32;
        access.flipped[1][lane] = ((before ^ after) >> 32) as u32;
        Ok(true)
    }

    /// Reads a device register, or writes `stored` to it. Returns the bytes moved.
    pub fn access_device(
        &mut self,
        lane: usize,
        (address, size): (u32, u8),
        stored: Option<u32>,
        cycles: u64,
    ) -> Result<u32, Cause> {
        let shift = address % 4 * 8;
        if let Some((accelerator, offset)) = self.accelerator(lane, address) {
            stored.inspect(|value| accelerator.write(offset, value << shift));
            let moved = stored.unwrap_or_else(|| accelerator.read(offset) >> shift);
            return Ok(moved & byte_mask(size));
        }
        match stored {
            Some(value) if self.spec.serial.tx == Some(address) => {
                return self.send(lane, value as u8).map(|()| value & byte_mask(size));
            }
            None if self.spec.serial.rx == Some(address) => {
                let received = self.receive(lane);
                self.lines[lane].is_starved = received.is_none();
                return Ok(received.map_or(0, |(byte, _)| byte.into()));
            }
            _ => {}
        }
        let rng = self.spec.rngs.iter().find(|rng| rng.start + 8 == address & !3);
        if let Some(feed) = rng.and_then(|rng| rng.feed).filter(|_| stored.is_none()) {
            return Ok(self.random(lane, Some(feed), false, 4)? >> shift & byte_mask(size));
        }
        let devices = &mut self.devices[lane];
        let moved = match stored {
            Some(value) => {
                devices.write(&self.spec, address & !3, value << shift, cycles).then_some(value)
            }
            None => devices.read(&self.spec, address & !3, cycles).map(|word| word >> shift),
        };
        let moved = moved.ok_or(Cause::Unmapped { address, store: stored.is_some() })?;
        Ok(moved & byte_mask(size))
    }
}

impl<const N: usize> Access<N> {
    /// Completes a lane whose `value` went to or came from a device, which has no cell to flip.
    pub fn describe_device(&mut self, lane: usize) {
        let word = self.value[lane] << (self.address[lane] % 4 * 8);
        for half in 0..2 {
            self.after[half][lane] = word;
            self.flipped[half][lane] = 0;
        }
    }
}
