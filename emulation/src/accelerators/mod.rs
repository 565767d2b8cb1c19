//! Memory-mapped peripherals that keep time, reach memory and draw power.
//!
//! A new one implements [`Accelerator`], and gets a name in [`Model`] and in the manifest's schema.

mod hwcrypt;

use serde::Deserialize;

use crate::fault::Cause;
use crate::random::Stream;
use crate::spec::Extent;

/// The bytes of address space that each takes.
const SIZE: u32 = 0x100;

/// One trace's copy of a peripheral. Offsets are those of aligned words.
pub trait Accelerator: Send {
    fn read(&mut self, offset: u32) -> u32;
    fn write(&mut self, offset: u32, word: u32);
    /// Runs one cycle of the processor's clock; nothing if it is idle.
    fn clock(&mut self, bus: &mut dyn Bus) -> Result<Option<Activity>, Cause>;
    fn copy(&self) -> Box<dyn Accelerator>;
}

/// Direct access to the trace's flash and RAM.
pub trait Bus {
    fn load(&mut self, extent: Extent) -> Result<Vec<u8>, Cause>;
    fn store(&mut self, start: u32, bytes: Vec<u8>) -> Result<(), Cause>;
}

/// What a cycle did to the state registers.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub flipped: u32,
    /// Of the values written.
    pub weight: u32,
}

impl Activity {
    /// Replaces `register` by `next`.
    fn clock_in(&mut self, register: &mut [u8], next: &[u8]) {
        for (old, &new) in register.iter_mut().zip(next) {
            self.flipped += (*old ^ new).count_ones();
            self.weight += new.count_ones();
            *old = new;
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    Hwcrypt,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Attached {
    pub model: Model,
    pub start: u32,
    /// Its masks are zero, for the masks-off control.
    pub zeroed: bool,
}

impl Attached {
    pub fn extent(self) -> Extent {
        Extent { start: self.start, size: SIZE }
    }

    pub fn power_up(self, seed: u64, trace: u32) -> Box<dyn Accelerator> {
        let stream = Stream::new(seed, &format!("accelerator {:x}", self.start));
        match self.model {
            Model::Hwcrypt => Box::new(hwcrypt::Hwcrypt::new(stream, trace, self.zeroed)),
        }
    }
}
