//! Tells a loop that waits on a constant register from other endless loops, and looks for a value
//! that would end it. A wrong value leaves the machine in the loop, so one machine tries them all.

use rustc_hash::FxHashSet;

use super::Machine;
use crate::engine::Silent;
use crate::fault::{Cause, Fault};
use crate::program::{Cursor, Routines};

/// Blocks run to learn the loop, which may count to a time-out and start again.
const WATCHED: usize = 50_000;
/// Blocks run under each value.
const TRIED: usize = 200;

pub(super) struct Stuck<'a, const N: usize> {
    pub machine: &'a mut Machine<N>,
    pub routines: &'a mut Routines,
    /// At the block that has just run.
    pub cursor: Cursor,
    pub lane: usize,
    pub target: u32,
}

impl<const N: usize> Stuck<'_, N> {
    /// Runs one more block, and gives its address unless the call has ended or failed.
    fn step(&mut self) -> Option<u32> {
        let spec = self.machine.spec.clone();
        if self.target == spec.return_address {
            return None;
        }
        self.cursor.advance(&spec, self.routines, self.target).ok()?;
        let (block, mut targets) = (self.cursor.block(self.routines), Vec::new());
        block.slots.last()?;
        self.machine.run(block, 1 << self.lane, &mut Silent, &mut targets).ok()?;
        self.target = targets.first()?.0;
        Some(block.address)
    }

    fn leaves(&mut self, blocks: &FxHashSet<u32>, steps: usize) -> bool {
        (0..steps).any(|_| self.step().is_none_or(|block| !blocks.contains(&block)))
    }

    /// The fault to report in place of an endless loop, if the loop polls.
    pub fn explain(mut self) -> Option<Fault> {
        let (mut blocks, mut polls) = (FxHashSet::default(), Vec::new());
        for _ in 0..WATCHED {
            self.machine.memory.devices(self.lane).polled = None;
            let block = self.step()?;
            blocks.insert(block);
            let polled = self.machine.memory.devices(self.lane).polled;
            polls.extend(polled.map(|(address, reads)| (address, reads, block)));
        }
        // The control: code that is merely long moves on without any help.
        if self.leaves(&blocks, WATCHED) {
            return None;
        }
        polls.sort_unstable();
        let mut registers: Vec<_> = polls.chunk_by(|a, b| a.0 == b.0).collect();
        registers.sort_by_key(|reads| std::cmp::Reverse(reads.len()));
        registers.iter().find_map(|reads| {
            let (address, reads, block) = reads[0];
            let fields = [1u32, 3, 7].into_iter().flat_map(|f| (0..32).map(move |bit| f << bit));
            let release = fields.map(|field| reads ^ field).chain([!0, 0]).find(|&value| {
                self.machine.memory.devices(self.lane).forced = Some((address, value));
                self.leaves(&blocks, TRIED)
            })?;
            Some(Cause::Polling { address, release }.at(block))
        })
    }
}
