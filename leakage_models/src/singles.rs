//! Shows each word that a component counts on its own, before any is added to another.

use std::any::Any;

use emulation::lanes::{Lanes, Mask};
use emulation::lockstep::stretches::{Builder, Follower, Key, Plan, Sketch, Values};
use emulation::{Cause, Probe, Step, Visit};

use crate::components::COMPONENTS;
pub use crate::planned::{BINS, Bins};
use crate::planned::{SinglePlan, SinglePlanner, bins_of};
use crate::values::{Bits, Walker};
use crate::{Channel, Model, Source};

/// A set of components, each a bit at its place in `COMPONENTS`.
pub type Components = u32;
const _: () = assert!(COMPONENTS.len() <= Components::BITS as usize);

#[allow(unused_variables)]
pub trait Taker<const N: usize> {
    /// Whether it needs only `take_bins`.
    const TAKES_BINS: bool = false;

    /// Called for the visits in which some lane is observed.
    fn enter(&mut self, visit: &Visit);
    /// Moves on to the visit's next instruction, and says what is wanted of it.
    fn next(&mut self) -> Components;
    /// `word` holds the bits that count, and `index` is its order among the component's words.
    fn take(&mut self, component: usize, index: usize, word: &Lanes<N>, lanes: Mask) {
        self.take_bins(component, index, &bins_of(word, lanes));
    }
    fn take_bins(&mut self, component: usize, index: usize, bins: &Bins) {}
}

pub struct Singles<const N: usize, T> {
    pub taker: T,
    used: Vec<usize>,
    walker: Walker<N>,
    observed: Mask,
    word: Lanes<N>,
    planner: SinglePlanner,
    bins: Vec<Option<Bins>>,
}

impl<const N: usize, T> Singles<N, T> {
    pub fn new(model: &Model, taker: T) -> Box<Self> {
        let used: Vec<_> = match &model.source {
            Source::Components(channels) => channels.iter().flat_map(Channel::components).collect(),
            Source::Elmo(_) => Vec::new(),
        };
        let walker = Walker::new(used.iter().copied());
        let (observed, word, planner, bins) = Default::default();
        Box::new(Self { taker, used, walker, observed, word, planner, bins })
    }
}

impl<const N: usize, T: Taker<N>> Probe<N> for Singles<N, T> {
    fn follower(&mut self) -> Option<&mut dyn Follower> {
        Some(self)
    }

    fn call(&mut self) {
        self.walker.clear();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        (self.walker.visiting, self.observed) = (visit.lanes, visit.observed);
        if visit.observed != 0 {
            self.taker.enter(visit);
        }
        Ok(())
    }

    fn step(&mut self, step: &Step<N>) {
        let Self { taker, used, walker, observed, word, .. } = self;
        let wanted = if *observed == 0 { 0 } else { taker.next() };
        for &component in &*used {
            walker.walk(component, step, |value| {
                let lanes = value.lanes & *observed;
                if wanted >> component & 1 == 0 || lanes == 0 {
                    return;
                }
                match value.bits {
                    Bits::Set(own) => return taker.take(component, value.index, own, lanes),
                    Bits::Differing(old, new) => word.set(|i| old[i] ^ new[i]),
                    Bits::Neighbouring(own, by) => word.set(|i| (own[i] ^ own[i] >> by) << by),
                    // An accelerator's state is no word.
                    Bits::Counted(_) => return,
                }
                taker.take(component, value.index, word, lanes);
            });
        }
        walker.finish(step);
    }
}

impl<const N: usize, T: Taker<N>> Follower for Singles<N, T> {
    fn key(&self) -> Key {
        ("singles", vec![self.used.clone()])
    }

    fn latch(&mut self, latch: usize) -> &mut [u32] {
        &mut self.walker.latches[latch][..]
    }

    fn plan(&mut self, sketch: &Sketch, builder: &mut Builder) {
        self.planner.add(&self.used, self.walker.reads_ports, sketch, builder);
    }

    fn planned(&mut self) -> Plan {
        Box::new(self.planner.finish())
    }

    fn ran(&mut self, plan: &dyn Any, values: &Values) {
        let plan: &SinglePlan = plan.downcast_ref().expect("made under this key");
        match self.observed {
            0 => {}
            lanes if T::TAKES_BINS => {
                plan.show_bins(values, lanes, &mut self.taker, &mut self.bins)
            }
            lanes => plan.show_words(values, lanes, &mut self.taker, &mut self.word),
        }
    }
}
