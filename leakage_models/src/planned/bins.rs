//! The words of a stretch one by one, and how many lanes have each count.

use emulation::lanes::{Lanes, Mask, WIDE, each};
use emulation::lockstep::stretches::{Builder, Id, Sketch, Value, Values};

use super::vectors::{self, Bytes, Job, Vectors, weigh};
use super::{Distinct, Word, feeds};
use crate::singles::Taker;

pub const BINS: usize = 33;

/// How many lanes have each number of bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bins(pub [u8; BINS]);

impl Default for Bins {
    fn default() -> Self {
        Self([0; BINS])
    }
}

/// The slow way, for a word from the general path.
pub fn bins_of<const N: usize>(word: &Lanes<N>, lanes: Mask) -> Bins {
    let mut bins = Bins::default();
    each(lanes).for_each(|lane| bins.0[word[lane].count_ones() as usize] += 1);
    bins
}

struct Single {
    component: u8,
    index: u8,
    word: u16,
}

pub struct SinglePlan {
    /// Each with its condition.
    words: Vec<(Word, Id)>,
    /// By instruction.
    singles: Vec<Vec<Single>>,
}

#[derive(Default)]
pub struct SinglePlanner {
    words: Distinct<(Word, Id)>,
    singles: Vec<Vec<Single>>,
}

impl SinglePlanner {
    pub fn add(
        &mut self,
        components: &[usize],
        reads_ports: bool,
        sketch: &Sketch,
        builder: &mut Builder,
    ) {
        let mut singles = Vec::new();
        for &component in components {
            for (word, index) in feeds::walk(component, sketch, builder).into_iter().zip(0..) {
                singles.push(Single {
                    component: component as u8,
                    index,
                    word: self.words.number(word),
                });
            }
        }
        self.singles.push(singles);
        if reads_ports {
            feeds::follow_ports(sketch, builder);
        }
    }

    pub fn finish(&mut self) -> SinglePlan {
        let Self { words, singles } = std::mem::take(self);
        SinglePlan { words: words.items, singles }
    }
}

impl SinglePlan {
    /// Calls `Taker::take` for each wanted word. `N` MUST be `WIDE`.
    pub fn show_words<const N: usize>(
        &self,
        values: &Values,
        observed: Mask,
        taker: &mut impl Taker<N>,
        scratch: &mut Lanes<N>,
    ) {
        for singles in &self.singles {
            let wanted = taker.next();
            for single in singles.iter().filter(|single| wanted >> single.component & 1 != 0) {
                let (word, condition) = self.words[usize::from(single.word)];
                let (lanes, [a, b]) =
                    (observed & values.lanes(condition), word.map(|id| values.get(id)));
                match (a, b) {
                    _ if lanes == 0 => continue,
                    (Value::Row(a), Value::Row(b)) => scratch.set(|i| a[i % WIDE] ^ b[i % WIDE]),
                    (Value::Row(row), Value::Same(word)) | (Value::Same(word), Value::Row(row)) => {
                        scratch.set(|i| row[i % WIDE] ^ word)
                    }
                    (Value::Same(a), Value::Same(b)) => scratch.splat(a ^ b),
                }
                taker.take(single.component.into(), single.index.into(), scratch, lanes);
            }
        }
    }

    /// Calls `Taker::take_bins` for each wanted word. One that several components count is looked at once.
    pub fn show_bins<const N: usize>(
        &self,
        values: &Values,
        observed: Mask,
        taker: &mut impl Taker<N>,
        known: &mut Vec<Option<Bins>>,
    ) {
        known.clear();
        known.resize(self.words.len(), None);
        vectors::run(Binning { plan: self, values, observed, taker, known });
    }
}

struct Binning<'a, const N: usize, T> {
    plan: &'a SinglePlan,
    values: &'a Values,
    observed: Mask,
    taker: &'a mut T,
    known: &'a mut [Option<Bins>],
}

impl<const N: usize, T: Taker<N>> Job for Binning<'_, N, T> {
    type Output = ();

    #[inline(always)]
    fn run(self, vectors: impl Vectors) {
        let (Self { plan, values, observed, taker, known }, mut bytes) = (self, Bytes::default());
        for singles in &plan.singles {
            let wanted = taker.next();
            for single in singles {
                if wanted >> single.component & 1 == 0 {
                    continue;
                }
                let ([a, b], condition) = plan.words[usize::from(single.word)];
                let lanes = if condition == Id::ONES {
                    observed
                } else {
                    observed & values.lanes(condition)
                };
                if lanes == 0 {
                    continue;
                }
                let known = &mut known[usize::from(single.word)];
                let bins = match *known {
                    Some(ref bins) => bins,
                    None => known.insert(
                        match weigh(vectors, values.get(a), values.get(b), &mut bytes) {
                            None => vectors.bins(&bytes, lanes),
                            Some(count) => {
                                let mut bins = Bins::default();
                                for bin in 0..BINS {
                                    bins.0[bin] = if bin as u8 == count as u8 {
                                        lanes.count_ones() as u8
                                    } else {
                                        0
                                    };
                                }
                                bins
                            }
                        },
                    ),
                };
                taker.take_bins(single.component.into(), single.index.into(), bins);
            }
        }
    }
}
