//! What to run, with every name already resolved to an address.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Deserialize;

use crate::accelerators::Attached;
pub use crate::calling::Call;
pub use crate::cores::{Core, Feature};
use crate::fault::Cause;
use crate::memory::Serial;

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Extent {
    pub start: u32,
    pub size: u32,
}

impl Extent {
    #[inline]
    pub fn contains(self, address: u32) -> bool {
        address.wrapping_sub(self.start) < self.size
    }
}

/// Flash or RAM. Regions are word-aligned and neither overlap nor touch one of their own kind.
#[derive(Clone, Debug, Deserialize)]
pub struct Region {
    #[serde(flatten)]
    pub extent: Extent,
    pub writable: bool,
    /// Flash on the chip, which is writable here only because it holds an input.
    #[serde(default)]
    pub is_flash: bool,
    /// The content at the start of every trace.
    #[serde(skip)]
    pub image: Vec<u8>,
}

/// Registers that ignore writes and always read the same word.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Peripheral {
    #[serde(flatten)]
    pub extent: Extent,
    pub reads: u32,
}

/// An STM32 random number generator: control, status and data registers.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Rng {
    pub start: u32,
    /// Gives only zeros, for the masks-off control.
    pub zeroed: bool,
    /// A buffer whose bytes it hands out in order, in place of random ones.
    pub feed: Option<Extent>,
}

/// A function that the lab replaces. Its first instruction becomes `bx lr`, and just before that
/// runs the lab does the function's work, which leaks nothing.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Stub {
    pub address: u32,
    pub action: StubAction,
    /// What it returns, unless the action sets that.
    pub returns: Option<u64>,
    /// Whether the result fills r1 as well as r0.
    #[serde(default)]
    pub wide: bool,
    pub zeroed: bool,
    /// As for `Rng`.
    pub feed: Option<Extent>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum StubAction {
    Nothing,
    /// Returns a random word.
    RandomWord,
    /// Fills memory; the fields are the registers that hold its address and length.
    RandomBytes {
        pointer: u8,
        length: u8,
    },
    /// Returns the next byte of the serial line. With none left it ends the call.
    ReceiveByte,
    /// Without a `length` it moves one byte.
    ReceiveBytes {
        pointer: u8,
        length: Option<u8>,
    },
    /// Sends what this register holds.
    SendByte {
        register: u8,
    },
    SendBytes {
        pointer: u8,
        length: Option<u8>,
    },
    /// Ends the call, however deep it is.
    Stop,
}

/// A stretch of execution.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Span {
    pub start: u32,
    /// The first address past it; without one it lasts until the function at `start` returns.
    pub end: Option<u32>,
    /// Which passage counts, from 1; without one they all do.
    pub nth: Option<u32>,
}

#[derive(Debug, Deserialize)]
pub struct Spec {
    pub core: Core,
    pub regions: Vec<Region>,
    pub peripherals: Vec<Peripheral>,
    pub rngs: Vec<Rng>,
    pub accelerators: Vec<Attached>,
    pub stubs: Vec<Stub>,
    /// Set-up functions, then the one under test and `further_calls` more.
    pub calls: Vec<Call>,
    #[serde(default)]
    pub further_calls: usize,
    #[serde(default)]
    pub serial: Serial,
    /// What booting wrote to the registers of `devices`, by address.
    #[serde(default)]
    pub device_settings: Vec<(u32, u32)>,
    /// The stack grows down from the end of this.
    pub stack: Extent,
    /// Where each call returns to: mapped, and never executed.
    pub return_address: u32,
    /// Where a trace's input goes, piece after piece. All lie in RAM.
    pub inputs: Vec<Extent>,
    /// What is read back afterwards.
    pub outputs: Vec<Extent>,
    /// What the ELF fills, and so where code can be.
    pub code: Vec<Extent>,
    pub window: Option<Span>,
    pub leave_out: Vec<Span>,
    /// The ELF's functions, ascending, to tell an ARMv6-M far jump from a call.
    pub functions: Vec<Extent>,
    pub max_instructions: u64,
    pub seed: u64,
    /// Set from another thread to end a run early.
    #[serde(skip)]
    pub cancelled: AtomicBool,
}

impl Spec {
    pub fn region(&self, address: u32) -> Option<&Region> {
        self.regions.iter().find(|region| region.extent.contains(address))
    }

    /// `size` bytes of the initial image, if one region holds them all.
    pub fn image(&self, address: u32, size: usize) -> Option<&[u8]> {
        let region = self.region(address)?;
        region.image[(address - region.extent.start) as usize..].get(..size)
    }

    pub fn fetch(&self, address: u32) -> Option<u16> {
        self.code.iter().find(|extent| extent.contains(address))?;
        self.image(address, 2).map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]]))
    }

    pub fn input_size(&self) -> usize {
        self.inputs.iter().map(|buffer| buffer.size as usize).sum()
    }

    /// Where each byte of a trace's input goes, from the one at `offset` on.
    pub fn input_addresses(&self, offset: u32) -> impl Iterator<Item = u32> {
        self.inputs
            .iter()
            .flat_map(|input| input.start..input.start + input.size)
            .skip(offset as usize)
    }

    pub fn is_flash(&self, address: u32) -> bool {
        self.region(address).is_some_and(|region| region.is_flash || !region.writable)
    }

    pub fn stub(&self, address: u32) -> Option<Stub> {
        self.stubs.iter().find(|stub| stub.address == address).copied()
    }

    /// Refuses to go on with a call that has run so many instructions.
    pub fn check_progress(&self, instructions: u64) -> Result<(), Cause> {
        if instructions > self.max_instructions {
            Err(Cause::Endless(self.max_instructions))
        } else if self.cancelled.load(Relaxed) {
            Err(Cause::Interrupted)
        } else {
            Ok(())
        }
    }

    /// Refuses an instruction's change of SP from `old` to `new`. Firmware may move to a stack of
    /// its own, so only a `relative` step off the lab's stack is an overflow.
    pub fn check_stack(&self, old: u32, new: u32, relative: bool) -> Result<(), Cause> {
        let was_on_stack = old.wrapping_sub(self.stack.start) <= self.stack.size;
        if !new.is_multiple_of(4) {
            Err(Cause::UnalignedStack(new))
        } else if relative && was_on_stack && new < self.stack.start {
            Err(Cause::StackOverflow(new))
        } else {
            Ok(())
        }
    }
}
