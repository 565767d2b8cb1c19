//! Gives each program position that any trace reaches a place in flat arrays.

use std::hash::{DefaultHasher, Hash, Hasher};

use emulation::program::Level;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

const NONE: u32 = u32::MAX;

/// Positions share their beginnings, so they are kept as a tree of levels.
#[derive(Serialize, Deserialize)]
struct Node {
    parent: u32,
    level: Level,
    block: u32,
}

/// A block at one position.
#[derive(Serialize, Deserialize)]
pub struct Placed {
    /// Its first sample, in order of discovery, which depends on the threads.
    pub first: u32,
    /// The same in program order, which does not; right after `Positions::order`.
    pub ordered: u32,
    pub length: u32,
    /// The address of its last instruction.
    pub last: u32,
    /// An index into `Positions::call_paths`.
    pub call_path: u32,
}

/// Once deserialised, it serves only to be absorbed by another.
#[derive(Default, Serialize, Deserialize)]
pub struct Positions {
    nodes: Vec<Node>,
    #[serde(skip)]
    children: FxHashMap<(u32, Level), u32>,
    pub blocks: Vec<Placed>,
    /// The instruction behind each sample, in order of discovery.
    pub addresses: Vec<u32>,
    pub call_paths: FxHashMap<Vec<u32>, u32>,
    /// Indices into `blocks`; right after `order`.
    pub in_order: Vec<u32>,
}

/// Remembers the path before, from which the next differs only at the end.
#[derive(Default)]
pub struct Walker {
    trail: Vec<(Level, u32)>,
    latest: u32,
}

impl Walker {
    fn walk(
        &mut self,
        path: &[Level],
        mut child: impl FnMut(u32, Level, u32) -> Option<u32>,
    ) -> Option<usize> {
        let shared = self.trail.iter().zip(path).take_while(|((a, _), b)| a == *b).count();
        self.trail.truncate(shared);
        for &level in &path[shared..] {
            let parent = self.trail.last().map_or(NONE, |&(_, node)| node);
            self.latest = child(parent, level, self.latest + 1)?;
            self.trail.push((level, self.latest));
        }
        self.trail.last().map(|&(_, node)| node as usize)
    }
}

impl Positions {
    /// Nodes were made in the order of a run, so the `likely` one usually saves a look-up.
    fn child(&self, parent: u32, level: Level, likely: u32) -> Option<u32> {
        match self.nodes.get(likely as usize) {
            Some(node) if (node.parent, node.level) == (parent, level) => Some(likely),
            _ => self.children.get(&(parent, level)).copied(),
        }
    }

    pub fn index_of(&self, walker: &mut Walker, path: &[Level]) -> Option<usize> {
        let node = walker.walk(path, |parent, level, likely| self.child(parent, level, likely))?;
        Some(self.nodes[node].block).filter(|&block| block != NONE).map(|block| block as usize)
    }

    pub fn find(&self, walker: &mut Walker, path: &[Level]) -> Option<&Placed> {
        self.index_of(walker, path).map(|block| &self.blocks[block])
    }

    /// The index of the block at `path`, which is added if it is new.
    pub fn place(
        &mut self,
        walker: &mut Walker,
        path: &[Level],
        callers: &[u32],
        addresses: &[u32],
        last: u32,
    ) -> usize {
        let node = walker.walk(path, |parent, level, likely| {
            self.child(parent, level, likely).or_else(|| {
                self.children.insert((parent, level), self.nodes.len() as u32);
                self.nodes.push(Node { parent, level, block: NONE });
                Some(self.nodes.len() as u32 - 1)
            })
        });
        let node = &mut self.nodes[node.expect("a path has levels")];
        if node.block == NONE {
            node.block = self.blocks.len() as u32;
            let fresh = self.call_paths.len() as u32;
            let known = self.call_paths.get(callers).copied();
            let call_path =
                known.unwrap_or_else(|| *self.call_paths.entry(callers.to_vec()).or_insert(fresh));
            let (first, length) = (self.addresses.len() as u32, addresses.len() as u32);
            self.blocks.push(Placed { first, ordered: 0, length, last, call_path });
            self.addresses.extend(addresses);
        }
        node.block as usize
    }

    /// Adds the blocks of `other`, and gives the index here of each.
    pub fn absorb(&mut self, other: &Positions) -> Vec<usize> {
        let callers: FxHashMap<_, _> = other.call_paths.iter().map(|(k, &v)| (v, k)).collect();
        let (mut walker, mut path) = (Walker::default(), Vec::new());
        let mut indices = vec![0; other.blocks.len()];
        for node in other.nodes.iter().filter(|node| node.block != NONE) {
            let upwards = std::iter::successors(Some(node), |n| other.nodes.get(n.parent as usize));
            path.clear();
            path.extend(upwards.map(|node| node.level));
            path.reverse();
            let theirs = &other.blocks[node.block as usize];
            let addresses = &other.addresses[theirs.first as usize..][..theirs.length as usize];
            let index =
                self.place(&mut walker, &path, callers[&theirs.call_path], addresses, theirs.last);
            indices[node.block as usize] = index;
        }
        indices
    }

    /// By block.
    pub fn digests(&self) -> Vec<u64> {
        let (mut of_nodes, mut of_blocks) = (Vec::<u64>::new(), vec![0; self.blocks.len()]);
        for node in &self.nodes {
            let mut hasher = DefaultHasher::new();
            (of_nodes.get(node.parent as usize), node.level).hash(&mut hasher);
            of_nodes.push(hasher.finish());
            if let Some(digest) = of_blocks.get_mut(node.block as usize) {
                *digest = hasher.finish();
            }
        }
        of_blocks
    }

    pub fn bytes(&self) -> usize {
        let per_node = size_of::<Node>() + 2 * size_of::<((u32, Level), u32)>();
        self.nodes.len() * per_node
            + self.blocks.len() * size_of::<Placed>()
            + self.addresses.len() * 4
    }

    /// Puts the blocks in program order.
    pub fn order(&mut self) {
        if self.in_order.len() == self.blocks.len() {
            return;
        }
        let mut sorted: Vec<u32> = (0..self.nodes.len() as u32).collect();
        let key = |node: u32| (self.nodes[node as usize].parent, self.nodes[node as usize].level);
        sorted.sort_unstable_by_key(|&node| key(node));
        let children = |parent: u32| {
            let from = sorted.partition_point(|&node| key(node).0 < parent);
            sorted[from..].iter().copied().take_while(move |&node| key(node).0 == parent)
        };
        self.in_order.clear();
        let (mut pending, mut samples) = (vec![children(NONE)], 0);
        while let Some(siblings) = pending.last_mut() {
            let Some(node) = siblings.next() else {
                pending.pop();
                continue;
            };
            let index = self.nodes[node as usize].block;
            if let Some(block) = self.blocks.get_mut(index as usize) {
                block.ordered = samples;
                samples += block.length;
                self.in_order.push(index);
            }
            pending.push(children(node));
        }
    }
}
