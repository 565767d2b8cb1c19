//! Follows a trace from block to block and keeps its position.

use serde::{Deserialize, Serialize};

use super::discovery::is_tail_call;
use super::{Block, Routines};
use crate::fault::Cause;
use crate::isa::{LR, Op, SP, Transfer};
use crate::spec::Spec;

const DEEPEST_CALL: usize = 4096;

/// One step of a position. Positions compare as lists of these. After (call number, 0), each frame
/// adds (computed jumps so far, routine's entry), then (head's rank, iteration) for each enclosing
/// loop, then (block's rank, 0).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Level(pub u32, pub u32);

#[derive(Clone, Copy)]
struct Frame {
    routine: usize,
    rank: usize,
    /// Where the frame's first level is in the path.
    base: usize,
    returns_to: u32,
    /// Whether it returns in place of the frame before it.
    is_tail: bool,
}

#[derive(Clone)]
pub struct Cursor {
    path: Vec<Level>,
    frames: Vec<Frame>,
    callers: Vec<u32>,
}

impl Cursor {
    /// At the entry of the spec's call number `call`.
    pub fn new(spec: &Spec, routines: &mut Routines, call: usize) -> Self {
        let path = vec![Level(call as u32, 0)];
        let mut cursor = Self { path, frames: Vec::new(), callers: Vec::new() };
        cursor.push(spec, routines, Level(0, spec.calls[call].address), spec.return_address, false);
        cursor
    }

    pub fn path(&self) -> &[Level] {
        &self.path
    }

    pub fn callers(&self) -> &[u32] {
        &self.callers
    }

    pub fn block<'a>(&self, routines: &'a Routines) -> &'a Block {
        let frame = self.top();
        &routines.routines[frame.routine][frame.rank]
    }

    fn top(&self) -> Frame {
        self.frames[self.frames.len() - 1]
    }

    /// Moves on from the end of the present block to `target`.
    pub fn advance(
        &mut self,
        spec: &Spec,
        routines: &mut Routines,
        target: u32,
    ) -> Result<(), Cause> {
        let block = self.block(routines);
        let last = block.slots[block.slots.len() - 1].instruction;
        if let Some(&(_, rank)) = block.successors.iter().find(|&&(address, _)| address == target) {
            self.follow_edge(routines, rank);
        } else if spec.fetch(target).is_none() {
            return Err(Cause::BadJump(target));
        } else if block.calls {
            self.call(spec, routines, last.address, target, Some(last.next()))?;
        } else if let Some(depth) =
            self.frames[1..].iter().rposition(|f| f.returns_to == target && !f.is_tail)
        {
            self.unwind(depth + 1);
            self.follow_edge(routines, self.block(routines).successors[0].1);
        } else {
            // A switch helper returns past its table; that is a computed jump of its caller's.
            let returns = matches!(
                last.op,
                Op::BranchRegister { rm: LR, .. } | Op::Transfer(Transfer { base: SP, .. })
            );
            let called = self.frames.iter().rposition(|frame| !frame.is_tail).unwrap_or(0);
            if returns && called > 0 {
                self.unwind(called);
            } else if is_tail_call(spec, last.address, target) {
                // Functions that hand over to each other in a circle take no more frames.
                let routine = routines.find(spec, target);
                match self.frames[called..].iter().position(|frame| frame.routine == routine) {
                    Some(place) if called + place + 1 < self.frames.len() => {
                        self.unwind(called + place + 1)
                    }
                    Some(_) => {}
                    None => return self.call(spec, routines, last.address, target, None),
                }
            }
            // No edge was known, so the frame starts afresh at the target, later than before.
            let frame = self.top();
            let jumps = self.path[frame.base].0 + 1;
            self.path.truncate(frame.base);
            self.frames.pop();
            self.push(spec, routines, Level(jumps, target), frame.returns_to, frame.is_tail);
        }
        Ok(())
    }

    /// A tail call has no place of its own to return to.
    fn call(
        &mut self,
        spec: &Spec,
        routines: &mut Routines,
        from: u32,
        target: u32,
        returns_to: Option<u32>,
    ) -> Result<(), Cause> {
        if self.frames.len() > DEEPEST_CALL {
            return Err(Cause::TooDeep(DEEPEST_CALL));
        }
        self.callers.push(from);
        let inherited = self.top().returns_to;
        self.push(
            spec,
            routines,
            Level(0, target),
            returns_to.unwrap_or(inherited),
            returns_to.is_none(),
        );
        Ok(())
    }

    fn push(
        &mut self,
        spec: &Spec,
        routines: &mut Routines,
        level: Level,
        returns_to: u32,
        is_tail: bool,
    ) {
        let routine = routines.find(spec, level.1);
        self.frames.push(Frame { routine, rank: 0, base: self.path.len(), returns_to, is_tail });
        self.path.push(level);
        self.descend(&routines.routines[routine][0].loops, 0);
    }

    fn unwind(&mut self, frames: usize) {
        self.path.truncate(self.frames[frames].base);
        self.frames.truncate(frames);
        self.callers.truncate(frames - 1);
    }

    fn follow_edge(&mut self, routines: &Routines, rank: u32) {
        let frame = self.top();
        let routine = &routines.routines[frame.routine];
        let (from, to) = (&routine[frame.rank].loops, &routine[rank as usize].loops);
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        self.path.truncate(frame.base + 1 + shared);
        if to[..shared].last() == Some(&rank) {
            self.path[frame.base + shared].1 += 1;
        }
        self.descend(&to[shared..], rank);
    }

    fn descend(&mut self, entered: &[u32], rank: u32) {
        self.path.extend(entered.iter().chain([&rank]).map(|&rank| Level(rank, 0)));
        let top = self.frames.len() - 1;
        self.frames[top].rank = rank as usize;
    }
}
