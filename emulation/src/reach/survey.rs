//! Finds, among many traces, a few that between them take every jump that any takes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::Paths;
use crate::engine::{Exit, Probe, Trace, Visit};
use crate::fault::Cause;
use crate::lanes::{Mask, each, first};
use crate::lockstep::stretches::{Follower, Key};
use crate::taint::derive;

/// Bounds the memory, of one batch and of all. Further jumps choose no trace.
const MOST_IN_A_BATCH: usize = 1 << 17;
const MOST_JUMPS: usize = 1 << 21;

/// About how much longer an instruction takes for all lanes than for one.
const WIDE_COST: u64 = 4;

/// A digest of each jump, with its call path, that a chosen trace takes.
#[derive(Default)]
pub struct Reached(FxHashSet<u64>);

/// Watches one batch.
pub struct Survey<'a> {
    known: &'a Reached,
    paths: Paths,
    traces: Mask,
    from: u64,
    /// What the batch cost, in instructions of a single trace.
    pub work: u64,
    /// The lanes that took each jump which is not known yet.
    pub jumps: FxHashMap<u64, Mask>,
}

impl<'a> Survey<'a> {
    pub fn new(known: &'a Reached) -> Self {
        Self {
            known,
            paths: Paths::default(),
            traces: 0,
            from: 0,
            work: 0,
            jumps: FxHashMap::default(),
        }
    }
}

impl<const N: usize> Probe<N> for Survey<'_> {
    fn needs_addresses(&self) -> bool {
        false
    }

    fn follower(&mut self) -> Option<&mut dyn Follower> {
        Some(self)
    }

    fn start(&mut self, traces: &[Trace]) {
        self.traces = first(traces.len());
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.work += visit.block.slots.len() as u64 * if N == 1 { 1 } else { WIDE_COST };
        let path = self.paths.find(visit.callers);
        self.from = self.paths.digest(path).wrapping_add(u64::from(visit.block.address) << 32);
        Ok(())
    }

    fn leave(&mut self, exit: &Exit<N>) {
        for &(target, lanes) in exit.targets {
            let jump = derive(self.from, target.into());
            if !self.known.0.contains(&jump) && self.jumps.len() < MOST_IN_A_BATCH {
                *self.jumps.entry(jump).or_default() |= lanes & self.traces;
            }
        }
    }
}

impl Follower for Survey<'_> {
    fn key(&self) -> Key {
        Key::default()
    }
}

impl Reached {
    /// The lanes to follow for a batch's new jumps: each time the one that takes most of the rest.
    pub fn choose(&mut self, mut jumps: FxHashMap<u64, Mask>) -> Vec<usize> {
        jumps
            .retain(|&jump, lanes| *lanes != 0 && self.0.len() < MOST_JUMPS && self.0.insert(jump));
        let (mut open, mut chosen): (Vec<Mask>, _) = (jumps.into_values().collect(), Vec::new());
        while !open.is_empty() {
            let mut counts = [0; Mask::BITS as usize];
            open.iter().flat_map(|&lanes| each(lanes)).for_each(|lane| counts[lane] += 1);
            let best =
                (0..counts.len()).rev().max_by_key(|&lane| counts[lane]).expect("there are lanes");
            open.retain(|lanes| lanes >> best & 1 == 0);
            chosen.push(best);
        }
        chosen
    }
}
