//! What every engine offers, and the events that it reports.

use crate::fault::{Cause, Fault};
use crate::isa::{Instruction, REGISTERS, Reg};
use crate::lanes::{Lanes, Mask};
use crate::lockstep::stretches::{Follower, Key};
use crate::memory::Memory;
use crate::program::{Block, Level};

#[derive(Clone, Copy)]
pub struct Trace<'a> {
    /// Selects the trace's randomness.
    pub number: u32,
    /// The content of the spec's inputs, one after another.
    pub input: &'a [u8],
}

/// The state after a trace's last call, and what the calls after its set-up cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub output: Vec<u8>,
    pub returned: u32,
    pub instructions: u64,
    pub cycles: u64,
}

pub trait Engine<const N: usize>: Send {
    /// Runs 1 to `N` traces, the first in lane 0. Lanes past the last hold no trace of their own.
    fn run(&mut self, traces: &[Trace], probe: &mut dyn Probe<N>) -> Result<Vec<Outcome>, Fault>;
}

/// Watches a batch. Visits come in ascending order of position, each at most once.
#[allow(unused_variables)]
pub trait Probe<const N: usize> {
    /// If not, an access of a whole aligned word may have only its `after` and `flipped` filled in.
    fn needs_addresses(&self) -> bool {
        true
    }
    /// Lets the lockstep engine take its fast path. The answer MUST NOT change during a run.
    fn follower(&mut self) -> Option<&mut dyn Follower> {
        None
    }
    fn start(&mut self, traces: &[Trace]) {}
    /// A call begins, with fresh registers.
    fn call(&mut self) {}
    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        Ok(())
    }
    /// The lab itself wrote `size` bytes, or r0 if there is no address, in place of a function.
    fn stubbed(&mut self, lane: usize, address: Option<u32>, size: u32) {}
    /// The lab itself moved a value: an argument, a result, or a byte of the serial line.
    fn copied(&mut self, lane: usize, copied: Copied) {}
    fn step(&mut self, step: &Step<N>) {}
    fn leave(&mut self, exit: &Exit<N>) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Register(Reg),
    Memory(u32),
}

/// `size` bytes at `from` became `filled` bytes at `to`.
#[derive(Clone, Copy, Debug)]
pub struct Copied {
    pub from: Place,
    pub to: Place,
    pub size: u8,
    pub filled: u8,
    /// Whether each bit kept its place, with zeros above; if not, any may have reached any.
    pub keeps_bits: bool,
}

/// Watches nothing.
pub struct Silent;

impl<const N: usize> Probe<N> for Silent {
    fn needs_addresses(&self) -> bool {
        false
    }

    fn follower(&mut self) -> Option<&mut dyn Follower> {
        Some(self)
    }
}

impl Follower for Silent {
    fn key(&self) -> Key {
        Key::default()
    }
}

/// Some lanes are about to run a block at one program position.
pub struct Visit<'a> {
    pub path: &'a [Level],
    pub block: &'a Block,
    pub lanes: Mask,
    /// Those of `lanes` that hold a trace and are inside the window.
    pub observed: Mask,
    /// The address of each call on the way here, outermost first.
    pub callers: &'a [u32],
}

/// One instruction. Values are meaningful only in the lanes that executed it.
pub struct Step<'a, const N: usize> {
    pub instruction: &'a Instruction,
    /// The visit's lanes whose condition passed.
    pub executed: Mask,
    /// Before the instruction. The PC's entry is right if the instruction reads it.
    pub registers: &'a [Lanes<N>; REGISTERS],
    /// Never the PC.
    pub writes: &'a [Write<N>],
    pub accesses: &'a [Access<N>],
    /// After the instruction.
    pub memory: &'a Memory<N>,
}

/// The state at the end of a visit.
pub struct Exit<'a, const N: usize> {
    /// Where the visit's lanes go next.
    pub targets: &'a [(u32, Mask)],
    pub registers: &'a [Lanes<N>; REGISTERS],
    pub memory: &'a Memory<N>,
}

#[derive(Clone, Copy, Default)]
pub struct Write<const N: usize> {
    pub register: Reg,
    pub value: Lanes<N>,
}

/// A load or store of at most one word.
#[derive(Clone, Copy, Default)]
pub struct Access<const N: usize> {
    pub store: bool,
    pub size: u8,
    /// The executing lanes, less those whose exclusive store failed.
    pub lanes: Mask,
    /// Whether, in any lane, the access runs on into the next word.
    pub straddles: bool,
    pub address: Lanes<N>,
    /// The bytes moved, zero-extended.
    pub value: Lanes<N>,
    /// The aligned word that holds the first byte, afterwards, then the word that holds the last
    /// byte. The second is meaningful only if `straddles`.
    pub after: [Lanes<N>; 2],
    /// The bits of those words that a store flipped; none in the second if it is the same word.
    pub flipped: [Lanes<N>; 2],
}

impl<const N: usize> Access<N> {
    /// `value`, also for a probe that needs no addresses.
    pub fn moved(&self) -> &Lanes<N> {
        if self.size == 4 && !self.straddles { &self.after[0] } else { &self.value }
    }

    /// How many entries of `after` and `flipped` count.
    pub fn words(&self) -> usize {
        1 + usize::from(self.straddles)
    }
}
