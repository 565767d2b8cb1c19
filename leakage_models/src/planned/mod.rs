//! Follows the engine's stretches. The components' definitions are applied once to each, which
//! leaves a list of distinct words to count; `Walker` applies them at every step, and is the reference.

mod bins;
mod feeds;
mod tallies;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::hash::Hash;

use emulation::lockstep::stretches::Id;
use rustc_hash::FxHashMap;

pub use bins::{BINS, Bins, SinglePlan, SinglePlanner, bins_of};
pub use tallies::{Counted, TallyPlan, TallyPlanner};

/// The bits that count are those in which two values differ.
type Word = [Id; 2];

/// Numbers things in the order in which they first come.
struct Distinct<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, u16>,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { items: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    fn number(&mut self, item: T) -> u16 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            u16::try_from(self.items.len() - 1).expect("a stretch is short")
        })
    }
}
