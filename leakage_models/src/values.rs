//! Applies the components' definitions to each instruction, and keeps their latches.
//!
//! Samples, single counts and the search for a leak's partner all come from this one walk.

use std::ops::Range;

use emulation::Step;
use emulation::lanes::{Lanes, Mask};
use emulation::lockstep::stretches::MOST_LATCHES;

use crate::components::{COMPONENTS, Count};
use crate::feeds::{Feed, Place, ports};

/// Which bits count in each lane.
#[derive(Clone, Copy)]
pub enum Bits<'a, const N: usize> {
    Set(&'a Lanes<N>),
    Differing(&'a Lanes<N>, &'a Lanes<N>),
    /// Those that differ from the bit so many places above.
    Neighbouring(&'a Lanes<N>, u32),
    /// So many, as an accelerator has already counted.
    Counted(&'a Lanes<N>),
}

/// Evaluates `$body` with `$count` as a function from a lane to its count. The body is compiled for
/// each kind of bits, so that no loop has a choice inside.
macro_rules! with_count {
    ($bits:expr, |$count:ident| $body:expr) => {
        match $bits {
            $crate::values::Bits::Set(word) => {
                let $count = move |i: usize| word[i].count_ones();
                $body
            }
            $crate::values::Bits::Differing(old, new) => {
                let $count = move |i: usize| (old[i] ^ new[i]).count_ones();
                $body
            }
            $crate::values::Bits::Neighbouring(word, by) => {
                let $count = move |i: usize| ((word[i] ^ word[i] >> by) << by).count_ones();
                $body
            }
            $crate::values::Bits::Counted(counts) => {
                let $count = move |i: usize| counts[i];
                $body
            }
        }
    };
}
pub(crate) use with_count;

/// One word, or one pair of words, that a component counts.
pub struct Value<'a, const N: usize> {
    /// Its order among the instruction's values of this component.
    pub index: usize,
    /// None for an accelerator.
    pub place: Option<Place<'a, N>>,
    pub bits: Bits<'a, N>,
    pub lanes: Mask,
}

/// The first two latches are what `ports::follow` keeps.
pub const UNWRITTEN_REGISTER: usize = 0;
pub const UNWRITTEN_VALUE: usize = 1;

/// Where each component's latches start, and then where the last end.
const FIRST_LATCH: [usize; COMPONENTS.len() + 1] = {
    let (mut first, mut index) = ([UNWRITTEN_VALUE + 1; COMPONENTS.len() + 1], 0);
    while index < COMPONENTS.len() {
        let (component, mut most, mut feed) = (&COMPONENTS[index], 0, 0);
        while feed < component.feeds.len() && matches!(component.count, Count::Distance) {
            let own = component.feeds[feed].latches();
            (most, feed) = (if own > most { own } else { most }, feed + 1);
        }
        first[index + 1] = first[index] + most;
        index += 1;
    }
    first
};
const ALL_LATCHES: usize = FIRST_LATCH[COMPONENTS.len()];
const _: () = assert!(ALL_LATCHES <= MOST_LATCHES);

#[inline]
pub fn latches_of(component: usize) -> Range<usize> {
    FIRST_LATCH[component]..FIRST_LATCH[component + 1]
}

pub struct Walker<const N: usize> {
    pub latches: Vec<Lanes<N>>,
    pub reads_ports: bool,
    scratch: Lanes<N>,
    pub visiting: Mask,
}

impl<const N: usize> Walker<N> {
    /// Only the components in `used` may be walked.
    pub fn new(mut used: impl Iterator<Item = usize>) -> Self {
        let reads_ports = used.any(|index| COMPONENTS[index].feeds.contains(&Feed::ReadPorts));
        let scratch = Lanes::default();
        Self { latches: vec![scratch; ALL_LATCHES], reads_ports, scratch, visiting: 0 }
    }

    /// A call begins with every latch at zero.
    pub fn clear(&mut self) {
        self.latches.iter_mut().for_each(|latch| latch.splat(0));
    }

    /// Shows `take` each value of one component. Call `finish` after the step's last component.
    #[inline(always)]
    pub fn walk(&mut self, component: usize, step: &Step<N>, mut take: impl FnMut(Value<N>)) {
        let Self { latches, scratch, visiting, .. } = self;
        let (unwritten, latches) = latches.split_first_chunk_mut().expect("the ports' latches");
        let latches = &mut latches[FIRST_LATCH[component] - FIRST_LATCH[0]..];
        let count = COMPONENTS[component].count;
        let mut index = 0;
        for &feed in COMPONENTS[component].feeds {
            if let (Feed::Accelerators, Some(draw)) = (feed, step.memory.draw()) {
                let counts = if count == Count::Weight { &draw.weight } else { &draw.flipped };
                take(Value { index, place: None, bits: Bits::Counted(counts), lanes: *visiting });
                index += 1;
            }
            feed.each(step, (*visiting, unwritten), scratch, &mut |place, word, lanes| {
                let bits = match (count, place) {
                    (Count::Weight, _) | (Count::Distance, Place::Cell(_)) => Bits::Set(word),
                    (Count::Neighbours(by), _) => Bits::Neighbouring(word, by),
                    (Count::Distance, Place::Latch(latch)) => {
                        Bits::Differing(&latches[latch], word)
                    }
                    (Count::Distance, Place::Register(register)) => {
                        Bits::Differing(&step.registers[usize::from(register)], word)
                    }
                };
                take(Value { index, place: Some(place), bits, lanes });
                index += 1;
                if let (Count::Distance, Place::Latch(latch)) = (count, place) {
                    latches[latch].assign(word, lanes);
                }
            });
        }
    }

    #[inline(always)]
    pub fn finish(&mut self, step: &Step<N>) {
        if self.reads_ports {
            ports::follow(
                self.latches.first_chunk_mut().expect("the ports' latches"),
                step,
                self.visiting,
            );
        }
    }
}
