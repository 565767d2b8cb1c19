//! Thumb instructions of ARMv6-M to ARMv8-M, decoded but not executed.
//!
//! Names follow the ARMv7-M Architecture Reference Manual. Encodings that it calls
//! UNPREDICTABLE are unsupported where engines would disagree on them.

mod coprocessor;
mod data;
mod decode;
mod features;
mod float;
mod narrow;
mod newer;
mod op;
mod operands;
mod transfer;

pub use decode::decode;
pub use float::{Float, Rounding};
pub use op::*;
pub use operands::{Source, flag};

/// r0 to r15, then s0 to s31.
pub type Reg = u8;
pub const REGISTERS: usize = 48;
pub const SP: Reg = 13;
pub const LR: Reg = 14;
pub const PC: Reg = 15;
pub const S0: Reg = 16;

/// The condition field that always passes.
pub const ALWAYS: u8 = 14;

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u32,
    /// 2 or 4 bytes.
    pub size: u8,
    /// The first halfword is the upper one, if there are two.
    pub encoding: u32,
    /// From the encoding or the enclosing IT block.
    pub condition: u8,
    pub in_it_block: bool,
    /// ITSTATE for the instruction that follows.
    pub next_it: u8,
    pub op: Op,
    /// The registers that it names, one bit each.
    pub reads: u64,
    pub writes: u64,
}

impl Instruction {
    pub fn next(&self) -> u32 {
        self.address.wrapping_add(self.size.into())
    }

    pub fn jumps(&self) -> bool {
        self.writes & 1 << PC != 0
    }

    pub fn is_conditional(&self) -> bool {
        self.condition != ALWAYS
    }
}

/// The registers of a set such as `Instruction::reads`, ascending.
pub fn named(set: u64) -> impl Iterator<Item = Reg> {
    crate::lanes::each(set.into()).map(|register| register as Reg)
}
