//! What all the runs of one check have seen.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Input;
use super::bounds::Overrun;
use super::follower::Run;
use super::paths::{Path, Paths};
use crate::taint::{Kind, Labels};

/// An instruction on a call path.
pub type Site = (u32, Path);

/// Bounds the memory that blocks, decisions and hits take, each.
pub const MOST_SITES: usize = 1 << 19;

#[derive(Default)]
pub struct Hit {
    pub labels: Labels,
    /// The decision that had to be inverted to get here, if no real run did.
    pub forced: Option<u32>,
    /// Two inputs, and what the instruction did under each.
    pub witness: Option<[(Rc<Input>, u32); 2]>,
}

/// Where to find a decision again: the input, and the clock as its block began.
#[derive(Clone)]
pub struct Moment {
    pub input: Rc<Input>,
    pub clock: u64,
}

/// A conditional instruction.
#[derive(Default)]
pub struct Decision {
    /// For each way that it went in real runs, on which of its visits; the last bit is for the rest.
    pub visits: [u64; 2],
    /// The ways that it went in forced runs.
    pub forced: [bool; 2],
    /// The first real visit at which an input decided it.
    pub moment: Option<Moment>,
    /// The run that last came here, and how often it had.
    pub counter: (u32, u32),
}

impl Decision {
    /// The way that no real run took, if they took the other.
    pub fn untaken(&self) -> Option<bool> {
        ((self.visits[0] == 0) != (self.visits[1] == 0)).then_some(self.visits[1] == 0)
    }
}

/// A set of instructions that is quick to add to in the order of execution.
#[derive(Default)]
pub struct Addresses {
    rows: FxHashMap<u32, u64>,
    last: (u32, u64),
}

impl Addresses {
    /// Says whether it is new.
    pub fn insert(&mut self, address: u32) -> bool {
        let (row, bit) = (address >> 7, 1 << (address >> 1 & 63));
        if self.last.0 == row && self.last.1 & bit != 0 {
            return false;
        }
        let bits = self.rows.entry(row).or_default();
        let is_new = *bits & bit == 0;
        *bits |= bit;
        self.last = (row, *bits);
        is_new
    }

    pub fn contains(&self, address: u32) -> bool {
        self.rows.get(&(address >> 7)).is_some_and(|bits| bits >> (address >> 1 & 63) & 1 != 0)
    }

    pub fn sorted(&self) -> Vec<u32> {
        let all = self.rows.keys().flat_map(|row| (0..64).map(move |bit| row << 7 | bit << 1));
        all.filter(|&address| self.contains(address)).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub given: u32,
    /// Inputs that reach new code, and were left out for want of time.
    pub unfollowed: u32,
    pub searched: u32,
    pub forced: u32,
    /// Decisions that were left unforced for want of time.
    pub skipped: u32,
}

#[derive(Default)]
pub struct Log {
    pub paths: Paths,
    pub hits: FxHashMap<(Kind, Site), Hit>,
    pub decisions: FxHashMap<Site, Decision>,
    /// Each block that ran, with the forced run that first reached it, or 0 once a real one has.
    pub ground: FxHashMap<Site, u32>,
    /// The instructions that handled a secret in real runs, and in forced ones.
    pub handled: Addresses,
    pub handled_if_forced: Addresses,
    /// For the latter, the decision that was inverted.
    pub behind: Vec<(u32, u32)>,
    /// The labels that real runs handled: at all, in the last call, and in the window.
    pub read: Labels,
    pub read_in_call: Labels,
    pub read_in_window: Labels,
    /// The marks that made memory public, and the releases that were applied.
    pub marks: BTreeSet<u32>,
    pub released: BTreeSet<usize>,
    /// The first of each buffer, by whether the input was given.
    pub overruns: BTreeMap<(bool, usize), Overrun>,
    /// The inputs with which the search sent a decision a new way.
    pub opened: Vec<Rc<Input>>,
    pub overflowed: bool,
    pub counts: Counts,
    runs: u32,
}

impl Log {
    pub fn next_run(&mut self) -> u32 {
        self.runs += 1;
        self.runs
    }

    pub fn finish(&mut self, run: &Run) {
        let released = run.taint.released.iter().enumerate().filter(|(_, applied)| **applied);
        self.released.extend(released.map(|(index, _)| index));
        if let Some(overrun) = run.overrun.filter(|_| run.forced.is_none()) {
            self.overruns.entry((run.is_given, overrun.fence)).or_insert(overrun);
        }
    }
}

/// The entry for `key`, unless the table is full.
pub fn entry<'a, K: std::hash::Hash + Eq, V>(
    table: &'a mut FxHashMap<K, V>,
    key: K,
    new: impl FnOnce() -> V,
    overflowed: &mut bool,
) -> Option<&'a mut V> {
    if table.len() >= MOST_SITES {
        *overflowed = true;
        return table.get_mut(&key);
    }
    Some(table.entry(key).or_insert_with(new))
}
