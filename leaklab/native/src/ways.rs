//! Which traces take each way out of a decision: a jump's target, or a condition's outcome.

use std::collections::BTreeMap;

use emulation::lanes::{Mask, each, first};
use emulation::{Cause, Exit, Probe, Step, Trace, Visit};
use rustc_hash::FxHashMap;

/// Bounds the memory of one batch. Further ways are not seen.
const MOST_WAYS: usize = 1 << 16;

/// Watches one batch.
#[derive(Default)]
pub struct Ways {
    /// The only way to note, if any is.
    wanted: Option<u64>,
    traces: usize,
    callers: u64,
    lanes: Mask,
    address: u32,
    /// By a digest of the call path, the decision and the outcome: the decision, and who went so.
    taken: FxHashMap<u64, (u32, Mask)>,
}

fn mixed(digest: u64, word: u32) -> u64 {
    (digest.rotate_left(29) ^ u64::from(word)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Ways {
    pub fn new(wanted: Option<u64>) -> Self {
        Self { wanted, ..Self::default() }
    }

    fn note(&mut self, outcome: u32, lanes: Mask) {
        let key = mixed(mixed(self.callers, self.address), outcome);
        let lanes = lanes & first(self.traces);
        let has_room = self.taken.len() < MOST_WAYS || self.taken.contains_key(&key);
        if lanes != 0 && self.wanted.map_or(has_room, |wanted| wanted == key) {
            self.taken.entry(key).or_insert((self.address, 0)).1 |= lanes;
        }
    }
}

impl<const N: usize> Probe<N> for Ways {
    fn needs_addresses(&self) -> bool {
        false
    }

    fn start(&mut self, traces: &[Trace]) {
        self.traces = traces.len();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.callers = visit.callers.iter().copied().fold(0, mixed);
        self.lanes = visit.lanes;
        Ok(())
    }

    fn step(&mut self, step: &Step<N>) {
        self.address = step.instruction.address;
        if step.instruction.in_it_block {
            // No target is odd.
            self.note(1, step.executed);
            self.note(3, self.lanes & !step.executed);
        }
    }

    fn leave(&mut self, exit: &Exit<N>) {
        for &(target, lanes) in exit.targets {
            self.note(target & !1, lanes);
        }
    }
}

/// The ways in ascending order, their decisions, and for each a row that says which traces took it.
pub fn tabulate(batches: &[Ways]) -> (Vec<u64>, Vec<u32>, Vec<bool>) {
    let all = batches.iter().flat_map(|batch| &batch.taken);
    let decisions: BTreeMap<u64, u32> = all.map(|(&key, &(address, _))| (key, address)).collect();
    let (keys, addresses): (Vec<_>, Vec<_>) = decisions.into_iter().unzip();
    let traces: usize = batches.iter().map(|batch| batch.traces).sum();
    let (mut rows, mut start) = (vec![false; keys.len() * traces], 0);
    for batch in batches {
        for (key, &(_, lanes)) in &batch.taken {
            let row = keys.binary_search(key).expect("every way is listed");
            each(lanes).for_each(|lane| rows[row * traces + start + lane] = true);
        }
        start += batch.traces;
    }
    (keys, addresses, rows)
}
