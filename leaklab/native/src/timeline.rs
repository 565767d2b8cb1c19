//! Keeps a stretch of each trace in time order: each instruction's cycles, and its counts.

use std::ops::Range;
use std::sync::Arc;

use emulation::lanes::{Mask, each};
use emulation::spec::Spec;
use emulation::{Cause, Engine, Exit, Fault, Outcome, Probe, Step, Trace, Visit, cycles};
use leakage_models::{Model, Samples, Sink};

#[derive(Clone, Default)]
pub struct Timeline {
    /// Address, estimated cycles, and words moved.
    pub steps: Vec<[u32; 3]>,
    /// By step and then channel.
    pub counts: Vec<u16>,
}

/// Keeps the steps inside the window whose numbers are `wanted`. Every weight MUST be 1.
pub fn follow<const N: usize>(
    engine: &mut dyn Engine<N>,
    traces: &[Trace],
    spec: &Arc<Spec>,
    model: &Model,
    wanted: &Range<usize>,
) -> Result<Vec<(Outcome, Timeline)>, Fault> {
    let channels = model.channels();
    let mut counts = Stretch::new(traces, wanted.start * channels..wanted.end * channels);
    let mut steps = Stretch::new(traces, wanted.clone());
    let outcomes = model.watch(spec, &mut counts, |model| {
        let (least, is_done) = Default::default();
        engine.run(traces, &mut Clock { core: spec.core, model, steps: &mut steps, least, is_done })
    })?;
    let timelines = steps.kept.into_iter().zip(counts.kept);
    Ok(outcomes
        .into_iter()
        .zip(timelines.map(|(steps, counts)| Timeline { steps, counts }))
        .collect())
}

/// Some consecutive items of each lane.
struct Stretch<T> {
    wanted: Range<usize>,
    observed: Mask,
    seen: Vec<usize>,
    kept: Vec<Vec<T>>,
}

impl<T: Clone> Stretch<T> {
    fn new(traces: &[Trace], wanted: Range<usize>) -> Self {
        let (seen, kept) = (vec![0; traces.len()], vec![Vec::new(); traces.len()]);
        Self { wanted, observed: 0, seen, kept }
    }

    fn push(&mut self, item: impl Fn(usize) -> T) {
        for lane in each(self.observed) {
            if self.wanted.contains(&self.seen[lane]) {
                self.kept[lane].push(item(lane));
            }
            self.seen[lane] += 1;
        }
    }
}

impl<const N: usize> Sink<N> for Stretch<u16> {
    fn start(&mut self, _: &[Trace]) {}

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.observed = visit.observed;
        Ok(())
    }

    fn sample(&mut self, _: u32, samples: Samples<N>) {
        self.push(|lane| samples.get(lane) as u16);
    }

    fn leave(&mut self, _: &[(u32, Mask)]) {}
}

/// Times each step and passes it on to the model, until every trace has all that is wanted.
struct Clock<'a, const N: usize> {
    core: emulation::spec::Core,
    model: &'a mut dyn Probe<N>,
    steps: &'a mut Stretch<[u32; 3]>,
    /// The least cycles of each step left in this visit, last first.
    least: Vec<u8>,
    is_done: bool,
}

impl<const N: usize> Probe<N> for Clock<'_, N> {
    fn needs_addresses(&self) -> bool {
        self.model.needs_addresses()
    }

    fn call(&mut self) {
        self.model.call();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.is_done = self.steps.seen.iter().all(|&seen| seen >= self.steps.wanted.end);
        if self.is_done {
            return Ok(());
        }
        self.steps.observed = visit.observed;
        self.least.clear();
        self.least.extend(visit.block.slots.iter().rev().map(|slot| slot.cycles));
        self.model.enter(visit)
    }

    fn step(&mut self, step: &Step<N>) {
        if self.is_done {
            return;
        }
        let least = self.least.pop().expect("each step has a slot");
        self.steps.push(|lane| {
            let read = |register| step.registers[usize::from(register)][lane];
            let cycles = match step.executed >> lane & 1 {
                0 => cycles::SKIPPED,
                _ => u64::from(least) + cycles::extra(self.core, &step.instruction.op, read),
            };
            let words = step.accesses.iter().filter(|access| access.lanes >> lane & 1 != 0);
            [step.instruction.address, cycles as u32, words.count() as u32]
        });
        self.model.step(step);
    }

    fn leave(&mut self, exit: &Exit<N>) {
        if !self.is_done {
            self.model.leave(exit);
        }
    }
}
