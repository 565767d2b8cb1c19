//! The shape of the code, and where in it a trace is.
//!
//! A *position* is the call path, the iteration of each enclosing loop, and the block. It depends
//! on one trace's own path alone, and only grows as that trace runs. So running the least position
//! first makes lanes rejoin, and traces line up by position on any engine.

mod cursor;
mod discovery;
mod loops;
mod window;

use rustc_hash::FxHashMap;

use crate::isa::Instruction;
use crate::spec::{Spec, Stub};

pub use cursor::{Cursor, Level};
pub use window::Window;

pub struct Slot {
    pub instruction: Instruction,
    /// Its cost when executed, less what depends on data.
    pub cycles: u8,
    /// The flags it sets that something may go on to read.
    pub live_flags: u8,
}

/// Instructions that always run one after another.
pub struct Block {
    /// Tells it from the other blocks of its `Routines`, which count from 0.
    pub number: usize,
    pub address: u32,
    /// Empty where there is no code.
    pub slots: Vec<Slot>,
    pub stub: Option<Stub>,
    /// Whether it lies where firmware could have overwritten it.
    pub in_ram: bool,
    /// Whether its last instruction calls a function.
    calls: bool,
    /// Whether a call can return to it.
    is_return_point: bool,
    /// The blocks known to follow, by address and rank; a call is followed by its return point.
    successors: Vec<(u32, u32)>,
    /// The rank of each enclosing loop's head, outermost first.
    loops: Vec<u32>,
}

/// The blocks reachable from one address without a call, by rank: every edge goes to a higher rank
/// or back to the head of an enclosing loop. The entry has rank 0.
type Routine = Vec<Block>;

/// Analyses each routine when it is first entered.
#[derive(Default)]
pub struct Routines {
    routines: Vec<Routine>,
    by_entry: FxHashMap<u32, usize>,
    blocks: usize,
}

impl Routines {
    fn find(&mut self, spec: &Spec, entry: u32) -> usize {
        *self.by_entry.entry(entry).or_insert_with(|| {
            let mut routine = loops::rank(discovery::blocks(spec, entry));
            routine.iter_mut().zip(self.blocks..).for_each(|(block, number)| block.number = number);
            self.blocks += routine.len();
            self.routines.push(routine);
            self.routines.len() - 1
        })
    }
}
