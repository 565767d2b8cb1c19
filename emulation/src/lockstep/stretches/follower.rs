//! How a probe follows stretches: it plans once what it needs of each, and is then shown the values.

use std::any::Any;

use super::builder::Builder;
use super::operations::Kind;
use super::values::{Id, Values};
use crate::isa::{Instruction, Reg};
use crate::memory::byte_mask;

/// Whatever a follower notes of a stretch.
pub type Plan = Box<dyn Any + Send>;

/// A kind of follower, and its settings.
pub type Key = (&'static str, Vec<Vec<usize>>);

/// Its probe still gets a `step` for each instruction that is in no stretch. It MUST NOT read the
/// registers of an `Exit`, which may be stale.
#[allow(unused_variables)]
pub trait Follower {
    /// Equal for followers that make the same plans, which the engine keeps between runs.
    fn key(&self) -> Key;
    /// One of at most `MOST_LATCHES`, as the probe's `step` keeps it.
    fn latch(&mut self, latch: usize) -> &mut [u32] {
        &mut []
    }
    /// Adds the next instruction to the plan under way.
    fn plan(&mut self, sketch: &Sketch, builder: &mut Builder) {}
    /// Ends that plan.
    fn planned(&mut self) -> Plan {
        Box::new(())
    }
    /// A stretch has run.
    fn ran(&mut self, plan: &dyn Any, values: &Values) {}
}

/// A `Step` whose values are not known yet.
pub struct Sketch<'a> {
    pub instruction: &'a Instruction,
    /// All ones in the lanes whose condition passes, and zero in the others.
    pub executed: Id,
    /// Never the PC.
    pub writes: Vec<(Reg, Id)>,
    pub accesses: Vec<Move>,
    /// The result that a test or comparison discards.
    pub compared: Id,
}

/// An aligned load or store of at most one word.
#[derive(Clone, Copy)]
pub struct Move {
    pub store: bool,
    pub size: u8,
    /// The aligned word that holds it.
    pub before: Id,
    pub after: Id,
    /// The whole register that is stored or loaded.
    pub register: Id,
    pub(super) base: Id,
    pub(super) offset: u32,
    /// Whether `register` has nothing but the bytes moved.
    pub(super) is_extended: bool,
}

impl Move {
    pub fn address(&self, builder: &mut Builder) -> Id {
        builder.with(Kind::Add, self.base, self.offset)
    }

    /// The bytes moved, zero-extended.
    pub fn value(&self, builder: &mut Builder) -> Id {
        let bits = if self.is_extended { !0 } else { byte_mask(self.size) };
        builder.with(Kind::And, self.register, bits)
    }
}
