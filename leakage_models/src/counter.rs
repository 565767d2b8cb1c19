//! Weighs and adds up the components' counts, into one sample for each instruction and channel.

use emulation::lanes::{Lanes, Mask};
use emulation::{Cause, Exit, Probe, Step, Trace, Visit};

use crate::components::COMPONENTS;
use crate::one_pass::{OnePass, Shape, summed};
use crate::values::{Value, Walker, with_count};
use crate::{Channel, Samples, Sink};

/// A running count in each lane.
#[derive(Default)]
struct Tally<const N: usize> {
    /// Stale while `words` is zero.
    counts: Lanes<N>,
    /// Of the first word's counts and their squares, over all lanes.
    sums: [u32; 2],
    words: u32,
}

impl<const N: usize> Tally<N> {
    /// Most components count one word in an instruction, so the first is summed on the way.
    #[inline(always)]
    fn add_each(&mut self, count: impl Fn(usize) -> u32) {
        if self.words == 0 {
            self.sums = summed(&mut self.counts, count);
        } else {
            self.counts.update(move |i, before| before + count(i));
        }
    }

    /// Visiting lanes that the value leaves out gain nothing.
    #[inline(always)]
    fn add(&mut self, value: &Value<N>, visiting: Mask) {
        if value.lanes == visiting {
            with_count!(value.bits, |count| self.add_each(count));
        } else {
            self.add_some(value);
        }
        self.words += 1;
    }

    #[inline(never)]
    fn add_some(&mut self, value: &Value<N>) {
        let chosen = Lanes::<N>::of(value.lanes);
        with_count!(value.bits, |count| self.add_each(|i| count(i) & chosen[i]));
    }

    fn samples(&self) -> Samples<'_, N> {
        match self.words {
            0 => Samples::Zero,
            1 => Samples::Summed(&self.counts, self.sums),
            _ => Samples::Counts(&self.counts),
        }
    }
}

/// The components of a channel that share a weight.
struct Term {
    weight: f64,
    components: Vec<usize>,
}

fn terms(channel: &Channel) -> Vec<Term> {
    let mut terms = Vec::<Term>::new();
    for &(component, weight) in &channel.0 {
        match terms.iter_mut().find(|term| term.weight == weight) {
            Some(term) => term.components.push(component),
            None => terms.push(Term { weight, components: vec![component] }),
        }
    }
    terms
}

pub struct Counter<'a, const N: usize> {
    sink: &'a mut dyn Sink<N>,
    channels: Vec<Vec<Term>>,
    /// Empty unless every channel can be counted in one pass.
    one_pass: Vec<OnePass>,
    walker: Walker<N>,
    /// Outside the window only the latches are followed.
    counting: bool,
    tally: Tally<N>,
    weighted: Lanes<N, f64>,
}

impl<'a, const N: usize> Counter<'a, N> {
    pub fn new(channels: &[Channel], sink: &'a mut dyn Sink<N>) -> Self {
        // One lane gains nothing, and so stays an independent check of the single pass.
        let one_pass = |channel| OnePass::of(channel).filter(|_| N > 1);
        let (tally, weighted) = Default::default();
        Self {
            sink,
            channels: channels.iter().map(terms).collect(),
            one_pass: channels.iter().map(one_pass).collect::<Option<_>>().unwrap_or_default(),
            walker: Walker::new(channels.iter().flat_map(Channel::components)),
            counting: false,
            tally,
            weighted,
        }
    }

    /// Returns false, having done nothing, unless this is a usual step.
    #[inline(always)]
    fn count_in_one_pass(&mut self, step: &Step<N>) -> bool {
        let is_whole = self.counting && step.executed == self.walker.visiting;
        let Some(shape) = Shape::of(step).filter(|_| is_whole && !self.one_pass.is_empty()) else {
            return false;
        };
        for channel in &self.one_pass {
            let samples = channel.count(&shape, &mut self.walker, &mut self.tally.counts);
            self.sink.sample(step.instruction.address, samples);
        }
        true
    }

    #[inline(never)]
    fn follow_latches(&mut self, step: &Step<N>) {
        for &component in self.channels.iter().flatten().flat_map(|term| &term.components) {
            if !self.walker.latches(component).is_empty() {
                self.walker.walk(component, step, |_| {});
            }
        }
        self.walker.finish(step);
    }

    #[inline(never)]
    fn count_generally(&mut self, step: &Step<N>) {
        let Self { sink, channels, walker, tally, weighted, .. } = self;
        let (address, visiting) = (step.instruction.address, walker.visiting);
        for terms in &*channels {
            let is_plain = matches!(terms[..], [Term { weight: 1.0, .. }]);
            if !is_plain {
                weighted.splat(0.0);
            }
            for &Term { weight, ref components } in terms {
                tally.words = 0;
                for &component in components {
                    walker.walk(component, step, |value| tally.add(&value, visiting));
                }
                if !is_plain && tally.words != 0 {
                    let counts = &tally.counts;
                    weighted.update(|i, sum| sum + weight * f64::from(counts[i] as i32));
                }
            }
            sink.sample(address, if is_plain { tally.samples() } else { Samples::Real(weighted) });
        }
        walker.finish(step);
    }
}

impl<const N: usize> Probe<N> for Counter<'_, N> {
    fn needs_addresses(&self) -> bool {
        let components = self.channels.iter().flatten().flat_map(|term| &term.components);
        components.flat_map(|&c| COMPONENTS[c].feeds).any(|feed| feed.needs_addresses())
    }

    fn start(&mut self, traces: &[Trace]) {
        self.sink.start(traces);
    }

    fn call(&mut self) {
        self.walker.clear();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.walker.visiting = visit.lanes;
        self.counting = visit.observed != 0;
        if self.counting { self.sink.enter(visit) } else { Ok(()) }
    }

    fn step(&mut self, step: &Step<N>) {
        if self.count_in_one_pass(step) {
            return;
        }
        if self.counting { self.count_generally(step) } else { self.follow_latches(step) }
    }

    fn leave(&mut self, exit: &Exit<N>) {
        if self.counting {
            self.sink.leave(exit.targets);
        }
    }
}
