//! Finds the values behind each sample, so that only samples which could reveal a secret together
//! need be tested together. It follows one full batch of traces with random secrets.

mod exposure;
mod graph;
mod state;

use emulation::lanes::{Lanes, Mask, first};
use emulation::spec::Spec;
use emulation::{Cause, Copied, Probe, Step, Trace, Visit};
use rustc_hash::FxHashMap;

use crate::feeds::Place;
use crate::values::{Bits, Walker};
use crate::{Channel, Model, Source};
pub use exposure::{Explorer, Exposure};
pub use graph::{CONSTANT, Graph, Id, Share, UNKNOWN};
pub use state::Input;
use state::{State, varying};

/// With fewer lanes than this, two different words may well look equal.
const TELLING_LANES: u32 = 64;

/// `note` is given each observed visit, and then for each of its instructions the address and the
/// value of each channel.
pub trait Notes {
    fn enter(&mut self, visit: &Visit);
    fn note(&mut self, address: u32, channel: usize, value: Id);
}

pub struct Dataflow<'a, const N: usize, T> {
    notes: T,
    state: State<'a, N>,
    /// Empty for ELMO.
    channels: &'a [Channel],
    walker: Walker<N>,
    observed: bool,
    /// By component and latch.
    latches: FxHashMap<(usize, usize), Id>,
    /// What the last result overwrote, which a read port still sees.
    stale: (Lanes<N>, Id),
    /// For ELMO: all that the last instruction touched, and the last words loaded and stored.
    lingering: [Vec<Id>; 3],
}

impl<'a, const N: usize, T> Dataflow<'a, N, T> {
    /// `inputs` describes each byte of a trace's input, and `born` the bytes that a stub gives.
    pub fn new(
        spec: &'a Spec,
        model: &'a Model,
        inputs: &'a [Input],
        born: Input,
        notes: T,
    ) -> Box<Self> {
        let channels = match &model.source {
            Source::Components(channels) => &channels[..],
            Source::Elmo(_) => &[],
        };
        let walker = Walker::new(channels.iter().flat_map(Channel::components));
        let (latches, stale, lingering) = Default::default();
        let state = State::new(spec, inputs, born);
        Box::new(Self {
            notes,
            state,
            channels,
            walker,
            observed: false,
            latches,
            stale,
            lingering,
        })
    }

    pub fn finish(self) -> (Graph, T) {
        (self.state.graph, self.notes)
    }
}

/// The value that a component's word is: one of the `known`, or else a function of the `own`.
fn identify<const N: usize>(
    graph: &mut Graph,
    (word, lanes): (&Lanes<N>, Mask),
    known: &[(&Lanes<N>, Id)],
    own: &[Id],
) -> Id {
    if lanes == first(N) && varying(word) == 0 {
        return CONSTANT;
    }
    let is_equal = |other: &Lanes<N>| emulation::lanes::each(lanes).all(|i| other[i] == word[i]);
    let mut equal = known.iter().filter(|(other, _)| is_equal(other)).map(|&(_, id)| id);
    if lanes.count_ones() < TELLING_LANES {
        return graph.function(equal.chain(own.iter().copied()));
    }
    equal.next().unwrap_or_else(|| graph.function(own.iter().copied()))
}

impl<const N: usize, T: Notes> Probe<N> for Dataflow<'_, N, T> {
    fn start(&mut self, _: &[Trace]) {
        self.state.start();
    }

    fn call(&mut self) {
        self.state.call();
        self.walker.clear();
        self.latches.clear();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        (self.walker.visiting, self.observed) = (visit.lanes, visit.observed != 0);
        if self.observed {
            self.notes.enter(visit);
        }
        Ok(())
    }

    fn stubbed(&mut self, _: usize, address: Option<u32>, size: u32) {
        self.state.stubbed(address, size);
    }

    fn copied(&mut self, _: usize, copied: Copied) {
        self.state.copied(copied);
    }

    fn step(&mut self, step: &Step<N>) {
        let Self { notes, state, channels, walker, observed, latches, stale, lingering } = self;
        let (read, results, touched) = state.execute(step);
        let mut known: Vec<_> =
            step.writes.iter().map(|w| &w.value).zip(results.iter().copied()).collect();
        let mut own = vec![read];
        for (access, touched) in step.accesses.iter().zip(&touched) {
            known.extend([(&access.value, touched.value), (&access.address, touched.address)]);
            known.push((&access.after[0], touched.words[1]));
            own.extend([touched.value, touched.words[1]]);
        }
        known.push((&stale.0, stale.1));
        known.extend(step.registers.iter().zip(state.registers));
        for (channel, components) in channels.iter().enumerate() {
            let mut values = Vec::new();
            for component in components.components() {
                walker.walk(component, step, |value| match (value.bits, value.place) {
                    (Bits::Counted(_), _) => values.push(UNKNOWN),
                    (_, Some(Place::Cell(_))) => {
                        values.extend(touched.iter().flat_map(|t| [t.old, t.value, t.address]));
                    }
                    (Bits::Set(word) | Bits::Neighbouring(word, _), _) => {
                        values.push(identify(&mut state.graph, (word, value.lanes), &known, &own));
                    }
                    (Bits::Differing(_, word), place) => {
                        let new = identify(&mut state.graph, (word, value.lanes), &known, &own);
                        values.push(new);
                        if let Some(Place::Register(register)) = place {
                            values.push(state.registers[usize::from(register)]);
                        } else if let Some(Place::Latch(latch)) = place {
                            let held = latches.entry((component, latch)).or_default();
                            values.push(*held);
                            *held = state.replaced(*held, new, value.lanes);
                        }
                    }
                });
            }
            if *observed {
                notes.note(step.instruction.address, channel, state.graph.function(values));
            }
        }
        walker.finish(step);
        let overwritten = step.writes.iter().map(|w| state.registers[usize::from(w.register)]);
        if channels.is_empty() {
            own.extend(overwritten.clone().chain(touched.iter().map(|touched| touched.words[0])));
            if *observed {
                let values = own.iter().chain(lingering.iter().flatten()).copied();
                notes.note(step.instruction.address, 0, state.graph.function(values));
            }
            for (access, touched) in step.accesses.iter().zip(&touched) {
                lingering[1 + usize::from(access.store)] = touched.words.to_vec();
            }
            lingering[0] = own;
        }
        if let ([write], Some(old)) = (step.writes, overwritten.clone().next()) {
            *stale = (step.registers[usize::from(write.register)], old);
        }
        state.commit(step, read, &results);
    }
}
