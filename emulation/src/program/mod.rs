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

use crate::isa::{ALWAYS, Instruction, Op};
use crate::spec::{Spec, Stub};

pub use cursor::{Cursor, Level};
pub use window::Window;

#[derive(Clone)]
pub struct Slot {
    pub instruction: Instruction,
    /// Its cost when executed, less what depends on data.
    pub cycles: u8,
    /// The flags it sets that something may go on to read.
    pub live_flags: u8,
}

/// Instructions that always run one after another.
#[derive(Clone)]
pub struct Block {
    /// Tells it from the other blocks of its `Routines`, which count from 0.
    pub number: usize,
    pub address: u32,
    /// Empty where there is no code.
    pub slots: Vec<Slot>,
    pub stub: Option<Stub>,
    /// Whether it lies where firmware could have overwritten it.
    pub in_ram: bool,
    /// Where it can go to leave its innermost loop.
    pub loop_exit: Option<u32>,
    /// Whether its last instruction calls a function.
    calls: bool,
    /// Whether a call can return to it.
    is_return_point: bool,
    /// The blocks known to follow, by address and rank; a call is followed by its return point.
    successors: Vec<(u32, u32)>,
    /// The rank of each enclosing loop's head, outermost first.
    loops: Vec<u32>,
}

impl Block {
    /// If it ends in an IT block that jumps, the first instruction whose condition is that jump's.
    pub fn guarded_from(&self) -> Option<u32> {
        let last = self.slots.last().map(|slot| &slot.instruction)?;
        if !(last.in_it_block && last.jumps()) {
            return None;
        }
        let before = self.slots.iter().rev().map(|slot| &slot.instruction);
        let guarded = before.take_while(|each| {
            each.condition >> 1 == last.condition >> 1 && each.op.flags_written() == 0
        });
        guarded.last().map(|first| first.address)
    }

    /// A copy in which the decision at `address` goes the other way, as do those that repeat it.
    pub fn inverted_at(&self, address: u32) -> Self {
        let mut copy = self.clone();
        let address = self.guarded_from().map_or(address, |first| first.min(address));
        let mut rest = copy
            .slots
            .iter_mut()
            .map(|slot| &mut slot.instruction)
            .skip_while(|each| each.address != address)
            .peekable();
        let test = rest.peek().map(|first| first.condition >> 1);
        for instruction in rest {
            match &mut instruction.op {
                Op::CompareBranch { if_zero, .. } if instruction.address == address => {
                    *if_zero = !*if_zero
                }
                _ if instruction.condition == ALWAYS => {}
                _ => instruction.condition ^= u8::from(Some(instruction.condition >> 1) == test),
            }
            if instruction.op.flags_written() != 0 {
                break;
            }
        }
        copy
    }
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
