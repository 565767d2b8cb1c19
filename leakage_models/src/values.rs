//! Applies the components' definitions to each instruction, and keeps their latches.
//!
//! Samples, single counts and the search for a leak's partner all come from this one walk.

use emulation::Step;
use emulation::lanes::{Lanes, Mask};

use crate::components::{COMPONENTS, Count};
use crate::feeds::{Feed, LATCHES, Place, Unwritten};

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

pub struct Walker<const N: usize> {
    /// By component; empty for those that have none.
    latches: Vec<Vec<Lanes<N>>>,
    reads_ports: bool,
    unwritten: Unwritten<N>,
    scratch: Lanes<N>,
    pub visiting: Mask,
}

impl<const N: usize> Walker<N> {
    /// Only the components in `used` may be walked.
    pub fn new(used: impl Iterator<Item = usize>) -> Self {
        let (mut latches, mut reads_ports) = (vec![Vec::new(); COMPONENTS.len()], false);
        for index in used {
            let component = &COMPONENTS[index];
            if component.count == Count::Distance && component.feeds.iter().any(|f| f.is_latched())
            {
                latches[index].resize(LATCHES, Lanes::default());
            }
            reads_ports |= component.feeds.contains(&Feed::ReadPorts);
        }
        let (unwritten, scratch) = Default::default();
        Self { latches, reads_ports, unwritten, scratch, visiting: 0 }
    }

    /// A call begins with every latch at zero.
    pub fn clear(&mut self) {
        self.latches.iter_mut().flatten().for_each(|latch| latch.splat(0));
        self.unwritten = Unwritten::default();
    }

    pub fn latches(&mut self, component: usize) -> &mut [Lanes<N>] {
        &mut self.latches[component]
    }

    /// Shows `take` each value of one component. Call `finish` after the step's last component.
    #[inline(always)]
    pub fn walk(&mut self, component: usize, step: &Step<N>, mut take: impl FnMut(Value<N>)) {
        let Self { latches, unwritten, scratch, visiting, .. } = self;
        let (latches, count) = (&mut latches[component], COMPONENTS[component].count);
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
            self.unwritten.follow(step, self.visiting);
        }
    }
}
