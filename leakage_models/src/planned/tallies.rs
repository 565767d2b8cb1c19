//! Adds the words of a stretch up to samples.

use emulation::lanes::{Lanes, Mask, WIDE};
use emulation::lockstep::stretches::{Builder, Id, Kind, Sketch, Values};
use emulation::simd;

use super::vectors::{self, Bytes, Job, Vectors, weigh};
use super::{Distinct, Word, feeds};
use crate::Samples;

/// Stands for the count of a word that differs between lanes. No sum of true counts reaches it.
const VARIES: u32 = 1 << 16;

/// The words that some components count in one instruction.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Tally {
    /// Filled up with word 0, which has no bits.
    first: [u16; 3],
    rest: Box<[u16]>,
}

impl Tally {
    fn words(&self) -> impl Iterator<Item = usize> {
        let all = self.first.iter().chain(&self.rest);
        all.map(|&word| usize::from(word)).filter(|&word| word != 0)
    }
}

pub struct TallyPlan {
    /// Of each instruction.
    pub addresses: Vec<u32>,
    /// The tally of each instruction and set of components.
    pub order: Vec<u16>,
    words: Vec<Word>,
    tallies: Vec<Tally>,
}

#[derive(Default)]
pub struct TallyPlanner {
    addresses: Vec<u32>,
    order: Vec<u16>,
    words: Distinct<Word>,
    tallies: Distinct<Tally>,
}

impl TallyPlanner {
    /// Adds one tally for each of `sets` of components.
    pub fn add<'a>(
        &mut self,
        sets: impl Iterator<Item = &'a [usize]>,
        reads_ports: bool,
        sketch: &Sketch,
        builder: &mut Builder,
    ) {
        self.words.number([Id::ZERO; 2]);
        self.addresses.push(sketch.instruction.address);
        for components in sets {
            let mut words = Vec::new();
            for &component in components {
                for (mut word, condition) in feeds::walk(component, sketch, builder) {
                    if condition != Id::ONES && word != [Id::ZERO; 2] {
                        word = [
                            builder.compute(Kind::DifferWhere, [word[0], word[1], condition], 0),
                            Id::ZERO,
                        ];
                    }
                    words.push(self.words.number(word));
                }
            }
            words.retain(|&word| word != 0);
            words.resize(words.len().max(3), 0);
            let tally = Tally { first: [words[0], words[1], words[2]], rest: words[3..].into() };
            self.order.push(self.tallies.number(tally));
        }
        if reads_ports {
            feeds::follow_ports(sketch, builder);
        }
    }

    pub fn finish(&mut self) -> TallyPlan {
        let Self { addresses, order, words, tallies } = std::mem::take(self);
        TallyPlan { addresses, order, words: words.items, tallies: tallies.items }
    }
}

/// The counts of one stretch's words.
#[derive(Default)]
pub struct Counted {
    bytes: Vec<Bytes>,
    /// The count that all lanes share, or `VARIES`.
    shared: Vec<u32>,
    sums: Vec<[i64; 2]>,
    observed: Mask,
    /// `observed`, as a byte of ones for each lane.
    chosen: Bytes,
}

struct Counting<'a> {
    counted: &'a mut Counted,
    plan: &'a TallyPlan,
    values: &'a Values,
    sums: Option<&'a mut Vec<[i64; 2]>>,
}

impl Job for Counting<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, vectors: impl Vectors) {
        let Self {
            counted: Counted { bytes, shared, sums, observed, chosen }, plan, values, ..
        } = self;
        let (bytes, shared) = (&mut bytes[..plan.words.len()], &mut shared[..plan.words.len()]);
        for word in 1..plan.words.len() {
            let [a, b] = plan.words[word];
            shared[word] = match weigh(vectors, values.get(a), values.get(b), &mut bytes[word]) {
                Some(count) => {
                    bytes[word].0 = [count as u8; WIDE];
                    count
                }
                None => VARIES,
            };
        }
        let Some(out) = self.sums else { return };
        let traces = i64::from(observed.count_ones());
        for (tally, sums) in plan.tallies.iter().zip(&mut *sums) {
            let [a, b, c] = tally.first;
            let [a, b, c] = [a as usize, b as usize, c as usize];
            let mut count = i64::from(shared[a] + shared[b] + shared[c]);
            for &word in &tally.rest {
                count += i64::from(shared[usize::from(word)]);
            }
            *sums = if count < VARIES.into() {
                [traces * count, traces * count * count]
            } else if tally.rest.is_empty() {
                let [sum, squares] = vectors.sums([&bytes[a], &bytes[b], &bytes[c]], chosen);
                [sum.into(), squares.into()]
            } else {
                sums_of_many(tally, bytes, chosen)
            };
        }
        out.extend(plan.order.iter().map(|&tally| sums[usize::from(tally)]));
    }
}

#[inline(never)]
fn sums_of_many(tally: &Tally, bytes: &[Bytes], chosen: &Bytes) -> [i64; 2] {
    simd::run::<WIDE, _, _>(
        &mut (),
        #[inline(always)]
        |()| {
            let mut counts = [0i16; WIDE];
            for word in tally.first.iter().chain(&tally.rest) {
                let more = &bytes[usize::from(*word)];
                for i in 0..WIDE {
                    counts[i] += i16::from(more[i] & chosen[i]);
                }
            }
            // The squares of so few words still add up within 32 bits.
            let (mut sum, mut squares) = (0i32, 0u32);
            if tally.rest.len() < 128 {
                for i in 0..WIDE {
                    sum += i32::from(counts[i]);
                    squares += (i32::from(counts[i]) * i32::from(counts[i])) as u32;
                }
                return [sum.into(), squares.into()];
            }
            counts
                .map(i64::from)
                .iter()
                .fold([0; 2], |[sum, squares], x| [sum + x, squares + x * x])
        },
    )
}

impl Counted {
    /// With `sums`, appends for each of the plan's `order` the sum over the `observed` lanes of the
    /// tally and of its square.
    #[inline(always)]
    pub fn count(
        &mut self,
        plan: &TallyPlan,
        values: &Values,
        observed: Mask,
        sums: Option<&mut Vec<[i64; 2]>>,
    ) {
        if self.bytes.len() < plan.words.len() || self.sums.len() < plan.tallies.len() {
            self.grow(plan.words.len().max(plan.tallies.len()));
        }
        if observed != self.observed {
            self.observe(observed);
        }
        vectors::run(Counting { counted: self, plan, values, sums });
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        self.bytes.resize(size, Bytes::default());
        self.shared.resize(size, 0);
        self.sums.resize(size, [0; 2]);
    }

    #[inline(never)]
    fn observe(&mut self, observed: Mask) {
        let chosen = Lanes::<WIDE>::of(observed);
        self.chosen.set(|i| chosen[i] as u8);
        self.observed = observed;
    }

    /// One tally of the plan that was last counted. `N` MUST be `WIDE`.
    #[inline(always)]
    pub fn samples<'a, const N: usize>(
        &self,
        plan: &TallyPlan,
        tally: u16,
        out: &'a mut Lanes<N>,
    ) -> Samples<'a, N> {
        let tally = &plan.tallies[usize::from(tally)];
        let count: u32 = tally.words().map(|word| self.shared[word]).sum();
        if count < VARIES {
            return Samples::Same(count);
        }
        let [a, b, c] = tally.first.map(|word| &self.bytes[usize::from(word)]);
        out.set(move |i| (a[i % WIDE] + b[i % WIDE] + c[i % WIDE]).into());
        for &word in &tally.rest {
            let more = &self.bytes[usize::from(word)];
            out.update(move |i, count| count + u32::from(more[i % WIDE]));
        }
        Samples::Counts(out)
    }
}
