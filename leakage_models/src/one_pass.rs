//! Counts and sums a usual instruction in one pass over the lanes, for `value` and `transition`.

use emulation::lanes::Lanes;
use emulation::{Step, simd};

use crate::components::{COMPONENTS, Count};
use crate::feeds::Feed;
use crate::values::Walker;
use crate::{Channel, Samples};

/// A register's old and new value.
type Change<'a, const N: usize> = [&'a Lanes<N>; 2];

/// What most instructions come down to.
pub enum Shape<'a, const N: usize> {
    Nothing,
    Write(Change<'a, N>),
    TwoWrites(Change<'a, N>, Change<'a, N>),
    /// With the word on the bus.
    Load(Change<'a, N>, &'a Lanes<N>),
    Store {
        value: &'a Lanes<N>,
        flipped: &'a Lanes<N>,
        word: &'a Lanes<N>,
    },
}

impl<'a, const N: usize> Shape<'a, N> {
    #[inline(always)]
    pub fn of(step: &Step<'a, N>) -> Option<Self> {
        let change = |index: usize| {
            let write = &step.writes[index];
            [&step.registers[usize::from(write.register)], &write.value]
        };
        match (step.writes.len(), step.accesses) {
            _ if step.memory.draw().is_some() => None,
            (0, []) => Some(Self::Nothing),
            (1, []) => Some(Self::Write(change(0))),
            (2, []) => Some(Self::TwoWrites(change(0), change(1))),
            (_, [access]) if access.straddles || access.lanes != step.executed => None,
            (1, [access]) if !access.store => Some(Self::Load(change(0), &access.after[0])),
            (0, [access]) if access.store => {
                let (flipped, word) = (&access.flipped[0], &access.after[0]);
                Some(Self::Store { value: access.moved(), flipped, word })
            }
            _ => None,
        }
    }

    fn bus_word(&self) -> Option<&'a Lanes<N>> {
        match *self {
            Self::Load(_, word) | Self::Store { word, .. } => Some(word),
            _ => None,
        }
    }
}

/// One channel: all ones for each kind of count that it makes.
#[derive(Clone, Copy, Default)]
pub struct OnePass {
    written: u32,
    overwritten: u32,
    stored: u32,
    cells: u32,
    bus: u32,
    /// The component that has the bus's latch.
    latched: Option<usize>,
}

impl OnePass {
    /// None unless the channel makes only these counts, each at most once and at weight 1.
    pub fn of(channel: &Channel) -> Option<Self> {
        let mut pass = Self::default();
        for &(index, weight) in &channel.0 {
            for &feed in COMPONENTS[index].feeds {
                let mask = match (COMPONENTS[index].count, feed) {
                    // A step with accelerators has no `Shape`.
                    (_, Feed::Accelerators) => continue,
                    (Count::Weight, Feed::Written) => &mut pass.written,
                    (Count::Distance, Feed::Written) => &mut pass.overwritten,
                    (Count::Weight, Feed::Stored) => &mut pass.stored,
                    (Count::Distance, Feed::Cells) => &mut pass.cells,
                    (Count::Distance, Feed::BusWords) => {
                        pass.latched = Some(index);
                        &mut pass.bus
                    }
                    _ => return None,
                };
                if std::mem::replace(mask, !0) != 0 || weight != 1.0 {
                    return None;
                }
            }
        }
        Some(pass)
    }

    #[inline(always)]
    pub fn count<'a, const N: usize>(
        &self,
        shape: &Shape<N>,
        walker: &mut Walker<N>,
        out: &'a mut Lanes<N>,
    ) -> Samples<'a, N> {
        let Some(word) = shape.bus_word() else { return self.count_writes(shape, out) };
        let Self { stored, cells, bus, .. } = *self;
        let visiting = walker.visiting;
        let latch = self.latched.map(|component| &mut walker.latches(component)[0]);
        let old = latch.as_deref().unwrap_or(word);
        let carried = move |i: usize| (old[i] ^ word[i]).count_ones();
        let pass = *self;
        let counted = match *shape {
            Shape::Load(change, _) if pass.written | pass.overwritten | bus != 0 => {
                samples(out, move |i| pass.write(change, i) + carried(i))
            }
            Shape::Store { value, flipped, .. } if stored | cells | bus != 0 => {
                samples(out, move |i| {
                    (value[i] & stored).count_ones()
                        + (flipped[i] & cells).count_ones()
                        + carried(i)
                })
            }
            _ => Samples::Zero,
        };
        if let Some(latch) = latch {
            latch.assign(word, visiting);
        }
        counted
    }

    #[inline(always)]
    fn count_writes<'a, const N: usize>(
        self,
        shape: &Shape<N>,
        out: &'a mut Lanes<N>,
    ) -> Samples<'a, N> {
        match *shape {
            _ if self.written | self.overwritten == 0 => Samples::Zero,
            Shape::Write(change) => samples(out, move |i| self.write(change, i)),
            Shape::TwoWrites(a, b) => samples(out, move |i| self.write(a, i) + self.write(b, i)),
            _ => Samples::Zero,
        }
    }

    #[inline(always)]
    fn write<const N: usize>(self, [old, new]: Change<N>, i: usize) -> u32 {
        (new[i] & self.written).count_ones() + ((old[i] ^ new[i]) & self.overwritten).count_ones()
    }
}

#[inline(always)]
fn samples<const N: usize>(out: &mut Lanes<N>, count: impl Fn(usize) -> u32) -> Samples<'_, N> {
    let sums = summed(out, count);
    Samples::Summed(out, sums)
}

/// Fills `out` with counts of at most `MOST_BITS`. Returns their sum, and that of their squares.
#[inline(always)]
pub fn summed<const N: usize>(out: &mut Lanes<N>, count: impl Fn(usize) -> u32) -> [u32; 2] {
    simd::run::<N, _, _>(
        out,
        #[inline(always)]
        move |out| {
            let (mut sum, mut squares) = (0, 0);
            for i in 0..N {
                out[i] = count(i);
                (sum, squares) = (sum + out[i], squares + out[i] * out[i]);
            }
            [sum, squares]
        },
    )
}
