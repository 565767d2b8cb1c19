//! Weighs and adds up the components' counts, into one sample for each instruction and channel.

use std::any::Any;

use emulation::lanes::{Lanes, Mask};
use emulation::lockstep::stretches::{Builder, Follower, Key, Plan, Sketch, Values};
use emulation::{Cause, Exit, Probe, Step, Trace, Visit};

use crate::components::COMPONENTS;
use crate::planned::{Counted, TallyPlan, TallyPlanner};
use crate::values::{Value, Walker, latches_of, with_count};
use crate::{Channel, Samples, Sink};

/// A running count in each lane.
#[derive(Default)]
struct Tally<const N: usize> {
    /// Stale until it has a word.
    counts: Lanes<N>,
    has_words: bool,
}

impl<const N: usize> Tally<N> {
    /// Visiting lanes that the value leaves out gain nothing.
    #[inline(always)]
    fn add(&mut self, value: &Value<N>, visiting: Mask) {
        let keep = if std::mem::replace(&mut self.has_words, true) { !0 } else { 0 };
        if value.lanes == visiting {
            with_count!(value.bits, |count| self
                .counts
                .update(move |i, sum| (sum & keep) + count(i)));
        } else {
            self.add_some(value, keep);
        }
    }

    #[inline(never)]
    fn add_some(&mut self, value: &Value<N>, keep: u32) {
        let chosen = Lanes::<N>::of(value.lanes);
        with_count!(value.bits, |count| self
            .counts
            .update(|i, sum| (sum & keep) + (count(i) & chosen[i])));
    }

    fn samples(&self) -> Samples<'_, N> {
        if self.has_words { Samples::Counts(&self.counts) } else { Samples::Same(0) }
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

/// Whether the channel's sample is its only term's count.
fn is_plain(terms: &[Term]) -> bool {
    matches!(terms, [Term { weight: 1.0, .. }])
}

fn add_weighted<const N: usize>(sums: &mut Lanes<N, f64>, weight: f64, counts: Samples<N>) {
    match counts {
        Samples::Same(0) => {}
        Samples::Same(count) => sums.update(|_, sum| sum + weight * f64::from(count)),
        Samples::Counts(counts) => sums.update(|i, sum| sum + weight * f64::from(counts[i] as i32)),
        Samples::Real(_) => unreachable!("a term counts"),
    }
}

pub struct Counter<'a, const N: usize> {
    sink: &'a mut dyn Sink<N>,
    channels: Vec<Vec<Term>>,
    are_plain: bool,
    walker: Walker<N>,
    /// Outside the window only the latches are followed.
    observed: Mask,
    is_entered: bool,
    tally: Tally<N>,
    weighted: Lanes<N, f64>,
    planner: TallyPlanner,
    counted: Counted,
}

impl<'a, const N: usize> Counter<'a, N> {
    pub fn new(channels: &[Channel], sink: &'a mut dyn Sink<N>) -> Self {
        let walker = Walker::new(channels.iter().flat_map(Channel::components));
        let channels: Vec<_> = channels.iter().map(terms).collect();
        let are_plain = channels.iter().all(|terms| is_plain(terms));
        let (observed, tally, weighted, planner, counted) = Default::default();
        Self {
            sink,
            channels,
            are_plain,
            walker,
            observed,
            is_entered: false,
            tally,
            weighted,
            planner,
            counted,
        }
    }

    fn follow_latches(&mut self, step: &Step<N>) {
        for &component in self.channels.iter().flatten().flat_map(|term| &term.components) {
            if !latches_of(component).is_empty() {
                self.walker.walk(component, step, |_| {});
            }
        }
    }

    fn count(&mut self, step: &Step<N>) {
        let Self { sink, channels, walker, tally, weighted, .. } = self;
        let (address, visiting) = (step.instruction.address, walker.visiting);
        for terms in &*channels {
            let is_plain = is_plain(terms);
            if !is_plain {
                weighted.splat(0.0);
            }
            for &Term { weight, ref components } in terms {
                tally.has_words = false;
                for &component in components {
                    walker.walk(component, step, |value| tally.add(&value, visiting));
                }
                if !is_plain {
                    add_weighted(weighted, weight, tally.samples());
                }
            }
            sink.sample(address, if is_plain { tally.samples() } else { Samples::Real(weighted) });
        }
    }

    /// Hands the sink each sample of a stretch that has been counted.
    #[inline(never)]
    fn show(&mut self, plan: &TallyPlan) {
        let Self { sink, channels, tally: Tally { counts, .. }, weighted, counted, .. } = self;
        let mut tallies = plan.order.iter();
        let mut next = || *tallies.next().expect("each term has a tally");
        for &address in &plan.addresses {
            for terms in &*channels {
                if is_plain(terms) {
                    sink.sample(address, counted.samples(plan, next(), counts));
                    continue;
                }
                weighted.splat(0.0);
                for term in terms {
                    add_weighted(weighted, term.weight, counted.samples(plan, next(), counts));
                }
                sink.sample(address, Samples::Real(weighted));
            }
        }
    }
}

impl<const N: usize> Probe<N> for Counter<'_, N> {
    fn needs_addresses(&self) -> bool {
        let components = self.channels.iter().flatten().flat_map(|term| &term.components);
        components.flat_map(|&c| COMPONENTS[c].feeds).any(|feed| feed.needs_addresses())
    }

    fn follower(&mut self) -> Option<&mut dyn Follower> {
        Some(self)
    }

    fn start(&mut self, traces: &[Trace]) {
        self.sink.start(traces);
    }

    fn call(&mut self) {
        self.walker.clear();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        (self.walker.visiting, self.observed) = (visit.lanes, visit.observed);
        self.is_entered = self.observed != 0;
        if self.is_entered {
            self.sink.enter(visit)?;
            self.observed *= Mask::from(self.sink.wants_samples());
        }
        Ok(())
    }

    fn step(&mut self, step: &Step<N>) {
        if self.observed != 0 {
            self.count(step)
        } else {
            self.follow_latches(step)
        }
        self.walker.finish(step);
    }

    fn leave(&mut self, exit: &Exit<N>) {
        if self.is_entered {
            self.sink.leave(exit.targets);
        }
    }
}

impl<const N: usize> Follower for Counter<'_, N> {
    fn key(&self) -> Key {
        ("tallies", self.channels.iter().flatten().map(|term| term.components.clone()).collect())
    }

    fn latch(&mut self, latch: usize) -> &mut [u32] {
        &mut self.walker.latches[latch][..]
    }

    fn plan(&mut self, sketch: &Sketch, builder: &mut Builder) {
        let sets = self.channels.iter().flatten().map(|term| &term.components[..]);
        self.planner.add(sets, self.walker.reads_ports, sketch, builder);
    }

    fn planned(&mut self) -> Plan {
        Box::new(self.planner.finish())
    }

    fn ran(&mut self, plan: &dyn Any, values: &Values) {
        if self.observed == 0 {
            return;
        }
        let plan: &TallyPlan = plan.downcast_ref().expect("made under this key");
        let sums = if self.are_plain { self.sink.sums(&plan.addresses) } else { None };
        let is_summed = sums.is_some();
        self.counted.count(plan, values, self.observed, sums);
        if !is_summed {
            self.show(plan);
        }
    }
}
