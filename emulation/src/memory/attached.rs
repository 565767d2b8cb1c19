//! Keeps each lane's accelerators in step with its processor.

use super::Memory;
use crate::accelerators::{Accelerator, Bus};
use crate::fault::Cause;
use crate::lanes::{Lanes, Mask, each};
use crate::spec::Extent;

/// Models allow for no more than this in one instruction, which only a long one can reach.
const MOST_BITS: u32 = 1024;

/// What the accelerators did during one instruction.
#[derive(Clone, Default)]
pub struct Draw<const N: usize> {
    /// The bits of their state registers that flipped, and that were written as ones.
    pub flipped: Lanes<N>,
    pub weight: Lanes<N>,
    /// What they stored: the lane, the address and the bytes.
    pub stored: Vec<(usize, u32, Vec<u8>)>,
}

pub struct Clocked {
    pub accelerators: Vec<Box<dyn Accelerator>>,
    pub cycles: u64,
}

impl Clone for Clocked {
    fn clone(&self) -> Self {
        Self { accelerators: self.accelerators.iter().map(|each| each.copy()).collect(), ..*self }
    }
}

struct LaneBus<'a, const N: usize> {
    memory: &'a mut Memory<N>,
    lane: usize,
}

impl<const N: usize> Bus for LaneBus<'_, N> {
    fn load(&mut self, extent: Extent) -> Result<Vec<u8>, Cause> {
        self.memory.bytes(self.lane, extent.start, extent.size)
    }

    fn store(&mut self, start: u32, bytes: Vec<u8>) -> Result<(), Cause> {
        self.memory.set_bytes(self.lane, start, &bytes)?;
        self.memory.draw.stored.push((self.lane, start, bytes));
        Ok(())
    }
}

impl<const N: usize> Memory<N> {
    /// Nothing if there are no accelerators.
    #[inline]
    pub fn draw(&self) -> Option<&Draw<N>> {
        (!self.clocked.is_empty()).then_some(&self.draw)
    }

    /// An instruction has ended, and `cycles` gives each lane's count since its trace began.
    #[cold]
    pub fn clock(&mut self, lanes: Mask, cycles: impl Fn(usize) -> u64) -> Result<(), Cause> {
        *self.draw = Draw::default();
        for lane in each(lanes) {
            let passed =
                cycles(lane) - std::mem::replace(&mut self.clocked[lane].cycles, cycles(lane));
            let mut accelerators = std::mem::take(&mut self.clocked[lane].accelerators);
            for accelerator in &mut accelerators {
                for _ in 0..passed {
                    let Some(activity) = accelerator.clock(&mut LaneBus { memory: self, lane })?
                    else {
                        break;
                    };
                    let Draw { flipped, weight, .. } = &mut *self.draw;
                    flipped[lane] = MOST_BITS.min(flipped[lane] + activity.flipped);
                    weight[lane] = MOST_BITS.min(weight[lane] + activity.weight);
                }
            }
            self.clocked[lane].accelerators = accelerators;
        }
        Ok(())
    }

    /// The accelerator that answers at `address`, and the offset of that word in it.
    pub(super) fn accelerator(
        &mut self,
        lane: usize,
        address: u32,
    ) -> Option<(&mut dyn Accelerator, u32)> {
        let attached = &self.spec.accelerators;
        let index = attached.iter().position(|each| each.extent().contains(address))?;
        Some((&mut *self.clocked[lane].accelerators[index], (address - attached[index].start) & !3))
    }
}
