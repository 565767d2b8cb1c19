//! What a set of values can reveal together.
//!
//! The search goes back from the youngest variable to the oldest. Where nothing else in the set
//! depends on a masked value's variable, that value says nothing of what lies behind it.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::graph::{CONSTANT, Graph, Id, Node, Share, UNKNOWN};

const MOST_REMEMBERED: usize = 1 << 21;

/// What a set of values depends on.
#[derive(Clone, Default)]
pub struct Exposure {
    /// Each random variable met, and whether the search stopped behind it.
    pub variables: Vec<(Id, bool)>,
    /// By ascending element: the shares that are still missing, one bit each.
    pub missing: Vec<(u32, u32)>,
    pub unknown: bool,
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

pub struct Explorer<'a> {
    graph: &'a Graph,
    /// By youngest variable and number.
    pending: BinaryHeap<u64>,
    /// Names the set of pending values.
    digest: u128,
    /// By value: the last search that met it.
    met: Vec<u64>,
    searches: u64,
    /// Whether the sets with these digests reveal anything. Searches from neighbouring values soon
    /// come to the same set, and then need not go on to the start of the call.
    outcomes: FxHashMap<u128, bool>,
    /// The values looked at so far, as a measure of the time taken.
    pub work: u64,
}

fn digest_of(id: Id) -> u128 {
    let mixed = (u128::from(id) + 1).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
    (mixed ^ mixed >> 64).wrapping_mul(0xda94_2042_e4dd_58b5_9e37_79b9_7f4a_7c15)
}

impl<'a> Explorer<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let (pending, outcomes, met) =
            (BinaryHeap::new(), FxHashMap::default(), vec![0; graph.nodes.len()]);
        Self { graph, pending, digest: 0, met, searches: 0, outcomes, work: 0 }
    }

    fn start(&mut self, values: &[Id]) {
        self.pending.clear();
        (self.digest, self.searches) = (0, self.searches + 1);
        self.meet(values);
    }

    fn meet(&mut self, values: &[Id]) {
        for &id in values {
            if std::mem::replace(&mut self.met[id as usize], self.searches) != self.searches {
                let youngest = self.graph.nodes[id as usize].youngest;
                self.pending.push(u64::from(youngest) << 32 | u64::from(id));
                self.digest = self.digest.wrapping_add(digest_of(id));
            }
        }
    }

    fn next_variable(&self) -> Id {
        self.pending.peek().map_or(CONSTANT, |&key| (key >> 32) as Id)
    }

    fn pop(&mut self) -> Option<Id> {
        let id = self.pending.pop()? as Id;
        (self.digest, self.work) = (self.digest.wrapping_sub(digest_of(id)), self.work + 1);
        Some(id)
    }

    /// Goes past the youngest variable left. Returns it, and whether the search stopped behind it.
    /// With `any_mask`, it also stops at a value that an older variable hides, which is right only
    /// if nothing will be added to the set.
    fn pass_variable(&mut self, any_mask: bool) -> Option<(Id, bool)> {
        let variable = Some(self.next_variable()).filter(|&id| id != CONSTANT)?;
        loop {
            let id = self.pop()?;
            let node = &self.graph.nodes[id as usize];
            if id == variable || node.is_masked() && self.next_variable() != variable {
                return Some((variable, id != variable));
            }
            if !(any_mask && self.has_own_mask(node)) {
                self.meet(self.graph.parents_of(node));
            } else if self.next_variable() != variable {
                return Some((variable, true));
            }
        }
    }

    fn has_own_mask(&mut self, node: &Node) -> bool {
        if node.masks < 2 {
            return false;
        }
        self.work += self.pending.len() as u64 / 8;
        let others = self.pending.iter().map(|&key| &self.graph.nodes[key as Id as usize]);
        others.fold(node.masks, |left, other| left & !other.recent_at(node)) != 0
    }

    /// Once no variable is left.
    fn shares(&mut self) -> Exposure {
        let mut found = Exposure::default();
        while let Some(id) = self.pop() {
            let node = &self.graph.nodes[id as usize];
            found.unknown |= id == UNKNOWN;
            if let Some(Share { element, index, count }) = node.share {
                found.missing.push((element, u32::MAX >> (32 - count) & !(1 << index)));
            }
            self.meet(self.graph.parents_of(node));
        }
        found.missing.sort_unstable();
        found.missing.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            kept.1 &= if is_same { later.1 } else { !0 };
            is_same
        });
        found
    }

    pub fn exposure(&mut self, values: &[Id]) -> Exposure {
        self.start(values);
        let variables = std::iter::from_fn(|| self.pass_variable(false)).collect();
        Exposure { variables, ..self.shares() }
    }

    /// Never unless their exposure does, and less often.
    pub fn reveal(&mut self, values: &[Id]) -> bool {
        self.start(values);
        let mut passed = Vec::new();
        let outcome = loop {
            if self.pass_variable(true).is_none() {
                break self.shares().reveals();
            }
            match self.outcomes.get(&self.digest) {
                Some(&known) => break known,
                None => passed.push(self.digest),
            }
        };
        if self.outcomes.len() > MOST_REMEMBERED {
            self.outcomes.clear();
        }
        self.outcomes.extend(passed.into_iter().map(|digest| (digest, outcome)));
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_hides_until_it_is_seen_too() {
        let mut graph = Graph::default();
        let [a, b] = [0, 1].map(|index| graph.share(Share { element: 7, index, count: 2 }));
        let mask = graph.variable(true);
        let hidden = graph.hidden(mask, a, true).unwrap();
        let squared = graph.function([hidden]);
        // The second use of a mask hides nothing from the first.
        assert_eq!(graph.hidden(mask, hidden, true), None);
        let again = graph.hidden(mask, b, true).unwrap();
        let mut explorer = Explorer::new(&graph);
        assert!(explorer.reveal(&[a, b]));
        assert!(!explorer.reveal(&[squared, hidden, b]));
        assert!(explorer.reveal(&[squared, mask, b]));
        assert!(explorer.reveal(&[hidden, again]));
    }

    #[test]
    fn two_shares_of_a_product_are_hidden_by_the_masks_of_the_third() {
        let mut graph = Graph::default();
        let secret = graph.share(Share { element: 7, index: 0, count: 1 });
        let [first, second, common] = [(); 3].map(|()| graph.variable(true));
        let term = graph.hidden(common, secret, true).unwrap();
        let [a, b, c] = [first, second, first].map(|own| graph.hidden(term, own, true).unwrap());
        let mut explorer = Explorer::new(&graph);
        assert!(!explorer.reveal(&[a, b, common]));
        assert!(explorer.reveal(&[a, first, common]));
        assert!(explorer.reveal(&[a, c, common]));
    }

    /// Evaluates random circuits on single bits for every input. A pair whose distribution depends
    /// on the secret must be named, and remembering must change no answer.
    #[test]
    fn no_pair_that_depends_on_the_secret_is_passed_over() {
        let (mut leaking, mut passed_over) = (0, 0);
        for seed in 0..300 {
            let mut draws = (0..).map(|count| (digest_of(seed << 12 | count) >> 96) as usize);
            let mut draw = |below: usize| draws.next().unwrap() % below;
            let input = |bit: u32| (0..128).fold(0u128, |all, row| all | (row >> bit & 1) << row);
            let mut graph = Graph::default();
            let mut values: Vec<_> = (0..3)
                .map(|index| {
                    (graph.share(Share { element: 1, index, count: 3 }), input(index.into()))
                })
                .collect();
            values.extend((3..7).map(|bit| (graph.variable(true), input(bit))));
            let secret = input(0) ^ input(1) ^ input(2);
            for _ in 0..14 {
                let [(a, x), (b, y)] = [(); 2].map(|()| values[draw(values.len())]);
                let sum = graph.hidden(a, b, true).or_else(|| graph.hidden(b, a, true));
                values.push(match draw(3) {
                    0 => (graph.function([a, b]), x & y),
                    _ => (sum.unwrap_or_else(|| graph.function([a, b])), x ^ y),
                });
            }
            let mut explorer = Explorer::new(&graph);
            for (&(a, x), &(b, y)) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b)))
            {
                let differs =
                    |rows: u128| (rows & secret).count_ones() != (rows & !secret).count_ones();
                let (leaks, named) =
                    ([x, y, x & y].into_iter().any(differs), explorer.reveal(&[a, b]));
                assert_eq!(named, Explorer::new(&graph).reveal(&[a, b]));
                assert!(!named || explorer.exposure(&[a, b]).reveals());
                assert!(named || !leaks, "seed {seed}");
                (leaking, passed_over) =
                    (leaking + u32::from(leaks), passed_over + u32::from(!named));
            }
        }
        assert!(leaking > 500 && passed_over > 50_000, "{leaking}, {passed_over}");
    }
}
