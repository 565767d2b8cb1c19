//! The result of a check, as plain data.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Serialize;

use super::bounds::Overrun;
use super::log::{Counts, Log};
use crate::taint::{Kind, Labels};

#[derive(Serialize)]
struct Hit {
    kind: Kind,
    address: u32,
    /// Outermost first.
    callers: Vec<u32>,
    labels: Labels,
    forced: Option<u32>,
    /// For each of two runs, an index into `inputs` and what the instruction did.
    witness: Option<[(usize, u32); 2]>,
}

#[derive(Serialize)]
pub struct Report {
    hits: Vec<Hit>,
    /// Trace numbers, and the bytes in hex.
    inputs: Vec<(u32, String)>,
    /// Likewise, those with which the search sent a decision a new way.
    opened: Vec<(u32, String)>,
    /// The instructions that handled a secret in real runs.
    handled: Vec<u32>,
    /// Those that did only in forced runs, each with the decision that was inverted.
    unreached: Vec<(u32, u32)>,
    /// Decisions that went the same way on every call path.
    untaken: Vec<u32>,
    read: Labels,
    read_in_call: Labels,
    read_in_window: Labels,
    marks: Vec<u32>,
    released: Vec<usize>,
    /// Each with whether its input was a given one.
    overruns: Vec<(bool, Overrun)>,
    /// Whether there were more call paths than the tables hold.
    overflowed: bool,
    counts: Counts,
}

impl Log {
    pub fn report(self) -> Report {
        let mut hits: Vec<_> = self.hits.iter().collect();
        hits.sort_by_key(|(key, _)| **key);
        let (mut inputs, mut places) = (Vec::new(), BTreeMap::new());
        let hits = hits.into_iter().map(|(&(kind, (address, path)), hit)| {
            let witness = hit.witness.as_ref().map(|runs| {
                runs.each_ref().map(|(input, did)| {
                    let place = places.entry(Rc::as_ptr(input)).or_insert_with(|| {
                        inputs.push((input.number, hex::encode(&input.bytes)));
                        inputs.len() - 1
                    });
                    (*place, *did)
                })
            });
            Hit {
                kind,
                address,
                callers: self.paths.callers(path),
                labels: hit.labels,
                forced: hit.forced,
                witness,
            }
        });
        let mut ways = BTreeMap::<u32, [bool; 2]>::new();
        for (&(address, _), decision) in &self.decisions {
            let seen = ways.entry(address).or_default();
            *seen = [0, 1].map(|way| seen[way] || decision.visits[way] != 0);
        }
        Report {
            hits: hits.collect(),
            inputs,
            opened: self
                .opened
                .iter()
                .map(|each| (each.number, hex::encode(&each.bytes)))
                .collect(),
            handled: self.handled.sorted(),
            unreached: self
                .behind
                .iter()
                .copied()
                .filter(|&(address, _)| !self.handled.contains(address))
                .collect(),
            untaken: ways
                .into_iter()
                .filter(|(_, [a, b])| a != b)
                .map(|(address, _)| address)
                .collect(),
            read: self.read,
            read_in_call: self.read_in_call,
            read_in_window: self.read_in_window,
            marks: self.marks.into_iter().collect(),
            released: self.released.into_iter().collect(),
            overruns: self
                .overruns
                .into_iter()
                .map(|((is_given, _), overrun)| (is_given, overrun))
                .collect(),
            overflowed: self.overflowed || self.paths.overflowed,
            counts: self.counts,
        }
    }
}
