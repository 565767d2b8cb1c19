//! What each value was computed from, and what a set of values can reveal together.
//!
//! Random variables are numbered as they are first read. A value is *masked* if its youngest
//! variable makes it uniform whatever the older ones are. In a set where nothing else depends on
//! that variable, such a value says nothing of what lies behind it, so the search stops there.

use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;

pub type Id = u32;
/// Stands for every value that is the same in all traces.
pub const CONSTANT: Id = 0;
/// A value of unknown origin, which might reveal anything.
pub const UNKNOWN: Id = 1;

/// One share of one element of a secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Share {
    pub element: u32,
    pub index: u8,
    pub count: u8,
}

#[derive(Clone, Default)]
struct Node {
    parents: Range<u32>,
    /// The youngest random variable behind it, or `CONSTANT`.
    youngest: Id,
    masked: bool,
    share: Option<Share>,
}

pub struct Graph {
    nodes: Vec<Node>,
    parents: Vec<Id>,
    /// The search looks through any function that masks nothing, so one node serves for all of
    /// the same values.
    functions: FxHashMap<Vec<Id>, Id>,
    shares: FxHashMap<Share, Id>,
}

/// What a set of values depends on.
#[derive(Clone, Default)]
pub struct Exposure {
    /// Each random variable met, and whether the search stopped behind it.
    pub variables: Vec<(Id, bool)>,
    /// By ascending element: the shares that are still missing, one bit each.
    pub missing: Vec<(u32, u32)>,
    pub unknown: bool,
    /// The nodes looked at, as a measure of the time taken.
    pub work: u64,
}

impl Exposure {
    /// Whether it has every share of some element.
    pub fn reveals(&self) -> bool {
        self.unknown || self.missing.iter().any(|&(_, missing)| missing == 0)
    }

    /// The same for two together, of which neither meets a variable that the other stopped at.
    pub fn reveals_with(&self, other: &Exposure) -> bool {
        let completes = |&(element, missing): &(u32, u32)| {
            let found = other.missing.binary_search_by_key(&element, |&(element, _)| element);
            found.is_ok_and(|at| missing & other.missing[at].1 == 0)
        };
        self.reveals() || other.reveals() || self.missing.iter().any(completes)
    }
}

impl Default for Graph {
    fn default() -> Self {
        let (parents, functions, shares) = Default::default();
        Self { nodes: vec![Node::default(); 2], parents, functions, shares }
    }
}

impl Graph {
    fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() as Id - 1
    }

    fn child(&mut self, parents: &[Id], masked: bool) -> Id {
        let start = self.parents.len() as u32;
        self.parents.extend(parents);
        let youngest = parents.iter().map(|&id| self.nodes[id as usize].youngest).max();
        let parents = start..self.parents.len() as u32;
        self.add(Node { parents, youngest: youngest.unwrap_or(CONSTANT), masked, share: None })
    }

    pub fn variable(&mut self, is_uniform: bool) -> Id {
        let youngest = self.nodes.len() as Id;
        self.add(Node { youngest, masked: is_uniform, ..Node::default() })
    }

    pub fn share(&mut self, share: Share) -> Id {
        let fresh = self.nodes.len() as Id;
        if *self.shares.entry(share).or_insert(fresh) == fresh {
            self.add(Node { share: Some(share), ..Node::default() });
        }
        self.shares[&share]
    }

    /// Any function of these values.
    pub fn function(&mut self, parents: impl IntoIterator<Item = Id>) -> Id {
        let parents = distinct(parents);
        match parents[..] {
            [] => CONSTANT,
            [only] if !self.nodes[only as usize].masked => only,
            _ => self.functions.get(&parents).copied().unwrap_or_else(|| {
                let id = self.child(&parents, false);
                self.functions.insert(parents, id);
                id
            }),
        }
    }

    /// A value that is, for each value of `other`, a permutation of the bits of `mask`.
    pub fn hidden(&mut self, mask: Id, other: Id) -> Option<Id> {
        let (own, theirs) = (&self.nodes[mask as usize], &self.nodes[other as usize]);
        match other {
            CONSTANT => Some(mask),
            _ if own.masked && own.youngest > theirs.youngest => {
                Some(self.child(&[mask, other], true))
            }
            _ => None,
        }
    }

    pub fn exposure(&self, values: impl IntoIterator<Item = Id>) -> Exposure {
        let keyed = |id: Id| (self.nodes[id as usize].youngest, id);
        let mut pending: BinaryHeap<_> = values.into_iter().map(keyed).collect();
        let mut found = Exposure::default();
        while let Some((youngest, id)) = pending.pop() {
            while pending.peek() == Some(&(youngest, id)) {
                pending.pop();
            }
            found.work += 1;
            let node = &self.nodes[id as usize];
            let is_alone = pending.peek().is_none_or(|&(next, _)| next < youngest);
            if youngest != CONSTANT && (id == youngest || node.masked && is_alone) {
                found.variables.push((youngest, id != youngest));
                continue;
            }
            found.unknown |= id == UNKNOWN;
            if let Some(Share { element, index, count }) = node.share {
                found.missing.push((element, u32::MAX >> (32 - count) & !(1 << index)));
            }
            let parents = &self.parents[node.parents.start as usize..node.parents.end as usize];
            pending.extend(parents.iter().copied().map(keyed));
        }
        found.missing.sort_unstable();
        found.missing.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            kept.1 &= if is_same { later.1 } else { !0 };
            is_same
        });
        found
    }
}

/// Ascending, without repeats or constants.
pub fn distinct(values: impl IntoIterator<Item = Id>) -> Vec<Id> {
    let mut values: Vec<_> = values.into_iter().filter(|&id| id != CONSTANT).collect();
    values.sort_unstable();
    values.dedup();
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_hides_until_it_is_seen_too() {
        let mut graph = Graph::default();
        let [a, b] = [0, 1].map(|index| graph.share(Share { element: 7, index, count: 2 }));
        let mask = graph.variable(true);
        let hidden = graph.hidden(mask, a).unwrap();
        let squared = graph.function([hidden]);
        assert!(graph.exposure([a, b]).reveals());
        assert!(!graph.exposure([squared, hidden, b]).reveals());
        assert!(graph.exposure([squared, mask, b]).reveals());
        // The second use of a mask hides nothing from the first.
        assert_eq!(graph.hidden(mask, hidden), None);
        let again = graph.hidden(mask, b).unwrap();
        assert!(graph.exposure([hidden, again]).reveals());
    }
}
