//! What each value was computed from.
//!
//! Random variables are numbered as they are first read. A value is *masked* if its youngest
//! variable makes it uniform whatever the older ones are.

use std::ops::Range;

use rustc_hash::FxHashMap;

pub type Id = u32;
/// Stands for every value that is the same in all traces.
pub const CONSTANT: Id = 0;
/// A value of unknown origin, which might reveal anything.
pub const UNKNOWN: Id = 1;

/// Bounds on the sources that one function lists, and that all do. Past them a function keeps its
/// own parents, which the search finds as exactly, but more slowly.
const MOST_SOURCES: usize = 2048;
const MOST_LISTED: usize = 1 << 23;

/// One share of one element of a secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Share {
    pub element: u32,
    pub index: u8,
    pub count: u8,
}

#[derive(Clone, Default)]
pub(super) struct Node {
    parents: Range<u32>,
    /// The youngest random variable behind it, or `CONSTANT`.
    pub youngest: Id,
    pub share: Option<Share>,
    /// How many variables were read up to the youngest.
    age: u32,
    /// Those of the last 128 of them that it depends on, from the youngest in bit 0.
    recent: u128,
    /// Those of these that each make it uniform, whatever all the others are.
    pub masks: u128,
}

impl Node {
    pub fn is_masked(&self) -> bool {
        self.masks & 1 != 0
    }

    /// `recent`, as it would lie in a node that is no older.
    pub fn recent_at(&self, other: &Node) -> u128 {
        self.recent.unbounded_shl(other.age - self.age)
    }
}

pub struct Graph {
    pub(super) nodes: Vec<Node>,
    parents: Vec<Id>,
    /// The search looks through any function that masks nothing, so one node serves for all that
    /// have the same sources: the nearest shares, variables and masked values behind them.
    functions: FxHashMap<Vec<Id>, Id>,
    shares: FxHashMap<Share, Id>,
    variables: u32,
}

impl Default for Graph {
    fn default() -> Self {
        let (parents, functions, shares) = Default::default();
        Self { nodes: vec![Node::default(); 2], parents, functions, shares, variables: 0 }
    }
}

impl Graph {
    fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() as Id - 1
    }

    fn child(&mut self, parents: &[Id]) -> Id {
        let start = self.parents.len() as u32;
        self.parents.extend(parents);
        let behind = parents.iter().map(|&id| &self.nodes[id as usize]);
        let last = behind.clone().max_by_key(|node| node.age).expect("a parent");
        let recent = behind.fold(0, |all, node| all | node.recent_at(last));
        let (parents, youngest, age) = (start..self.parents.len() as u32, last.youngest, last.age);
        self.add(Node { parents, youngest, age, recent, ..Node::default() })
    }

    pub fn variable(&mut self, is_uniform: bool) -> Id {
        self.variables += 1;
        let (youngest, age) = (self.nodes.len() as Id, self.variables);
        self.add(Node { youngest, age, recent: 1, masks: is_uniform.into(), ..Node::default() })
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
            [only] if !self.nodes[only as usize].is_masked() => only,
            _ => self.functions.get(&parents).copied().unwrap_or_else(|| {
                let sources = self.sources(&parents);
                let known = self.functions.get(&sources).copied();
                let id = known.unwrap_or_else(|| self.child(&sources));
                self.functions.extend([(sources, id), (parents, id)]);
                id
            }),
        }
    }

    pub(super) fn parents_of(&self, node: &Node) -> &[Id] {
        &self.parents[node.parents.start as usize..node.parents.end as usize]
    }

    fn sources(&self, values: &[Id]) -> Vec<Id> {
        let behind = values.iter().map(|id| match &self.nodes[*id as usize] {
            node if node.is_masked() || node.parents.is_empty() => std::slice::from_ref(id),
            node => self.parents_of(node),
        });
        let count: usize = behind.clone().map(<[Id]>::len).sum();
        if count > MOST_SOURCES || self.parents.len() > MOST_LISTED {
            return values.to_vec();
        }
        distinct(behind.flatten().copied())
    }

    /// A value that is, for each value of `other`, a permutation of the bits of `mask`. If that
    /// `is_mutual`, the masks of `other` hide it too.
    pub fn hidden(&mut self, mask: Id, other: Id, is_mutual: bool) -> Option<Id> {
        let (own, theirs) = (&self.nodes[mask as usize], &self.nodes[other as usize]);
        match other {
            CONSTANT => Some(mask),
            _ if own.is_masked() && own.age > theirs.age => {
                let more =
                    if is_mutual { theirs.masks.unbounded_shl(own.age - theirs.age) } else { 0 };
                let masks = own.masks & !theirs.recent_at(own) | more & !own.recent;
                let id = self.child(&[mask, other]);
                self.nodes[id as usize].masks = masks;
                Some(id)
            }
            _ => None,
        }
    }
}

/// Ascending, without repeats or constants.
fn distinct(values: impl IntoIterator<Item = Id>) -> Vec<Id> {
    let mut values: Vec<_> = values.into_iter().filter(|&id| id != CONSTANT).collect();
    values.sort_unstable();
    values.dedup();
    values
}
