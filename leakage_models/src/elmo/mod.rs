//! The ELMO model: McCann, Oswald and Whitnall, "Towards Practical Tools for Side Channel Aware
//! Software Engineering: 'Grey Box' Modelling for Instruction Leakages".
//!
//! Instructions become records. A record's value depends on the record before it and on the class
//! of the one after, so each is held back until that class is known.

mod coefficients;
mod history;
mod records;

use std::sync::Arc;

use emulation::isa::{Instruction, LR, SP, decode};
use emulation::lanes::{Lanes, Mask, each, first};
use emulation::spec::Spec;
use emulation::{Cause, Exit, Probe, Step, Trace, Visit};
use rustc_hash::FxHashMap;

use crate::{Samples, Sink};
pub use coefficients::Elmo;
pub use history::History;
pub use records::Class;
use records::{Plan, plan};

/// The record that awaits its successor.
struct Pending<'a, const N: usize> {
    elmo: &'a Elmo,
    sink: &'a mut dyn Sink<N>,
    observed: Mask,
    /// Its address and class.
    held: Option<(u32, Class)>,
    /// Its value so far, and the weights of its a, b, u and v.
    value: Lanes<N, f64>,
    weights: [Lanes<N>; 4],
    next_class: Lanes<N>,
    word: Lanes<N>,
}

/// Fills in `word` and its weight. Gives it if it is the same in every lane, as addresses, counters
/// and constants are.
#[inline(always)]
fn weigh<const N: usize>(
    weight: &mut Lanes<N>,
    word: &mut Lanes<N>,
    bits: impl Fn(usize) -> u32,
) -> Option<u32> {
    word.set(bits);
    let common = word.common(first(N));
    match common {
        Some(word) => weight.splat(word.count_ones()),
        None => weight.set(|i| word[i].count_ones()),
    }
    common
}

impl<const N: usize> Pending<'_, N> {
    /// Gives the held record its successor, and holds that.
    fn replace(&mut self, address: u32, class: Class, history: &History<N>) {
        self.next_class.splat(class as u32);
        self.release();
        self.evaluate(class, history);
        self.held = Some((address, class));
    }

    fn evaluate(&mut self, class: Class, history: &History<N>) {
        let column = self.elmo.column(class);
        let Self { value, weights, word, .. } = self;
        let (before, now) = (&history.previous, &history.current);
        if history.moves_buses && column.bus != 0.0 {
            let [read, written, ..] = weights;
            weigh(read, word, |i| now.read_bus[i] ^ before.read_bus[i]);
            weigh(written, word, |i| now.write_bus[i] ^ before.write_bus[i]);
            value.set(|i| column.intercept + column.bus * f64::from((read[i] + written[i]) as i32));
        } else {
            value.splat(column.intercept);
        }
        if class == Class::Other {
            return;
        }
        for (index, (weight, terms)) in weights.iter_mut().zip(&column.words).enumerate() {
            let (new, old) = if index % 2 == 0 { (&now.a, &before.a) } else { (&now.b, &before.b) };
            let of_old = if index < 2 { 0 } else { !0 };
            let common = weigh(weight, word, |i| new[i] ^ old[i] & of_old);
            terms.add_to(value, word, common);
        }
        column.previous.add_to(value, &before.class, weights, self.observed);
    }

    /// Finishes the held record, whose successors' classes are in `next_class`.
    fn release(&mut self) {
        let Some((address, class)) = self.held.take() else { return };
        if class != Class::Other {
            let next = &self.elmo.column(class).next;
            next.add_to(&mut self.value, &self.next_class, &self.weights, self.observed);
        }
        for _ in 0..if matches!(class, Class::Load | Class::Store) { 2 } else { 1 } {
            self.sink.sample(address, Samples::Real(&self.value));
        }
    }
}

pub struct Evaluator<'a, const N: usize> {
    spec: &'a Arc<Spec>,
    history: History<N>,
    pending: Pending<'a, N>,
    decoded: FxHashMap<u32, Option<Instruction>>,
}

impl<'a, const N: usize> Evaluator<'a, N> {
    pub fn new(elmo: &'a Elmo, spec: &'a Arc<Spec>, sink: &'a mut dyn Sink<N>) -> Self {
        let (history, value, weights, next_class, word, decoded) = Default::default();
        let pending =
            Pending { elmo, sink, observed: 0, held: None, value, weights, next_class, word };
        Self { spec, history, pending, decoded }
    }

    fn fetch(&mut self, address: u32) -> Option<Instruction> {
        let spec = self.spec;
        *self
            .decoded
            .entry(address)
            .or_insert_with(|| decode(spec.core, address, 0, |a| spec.fetch(a)))
    }

    /// The class of the first record that a lane will give from `address` on. `push {lr}` and
    /// `pop {pc}` give none, so they are followed through. After the call's end comes an ALU record.
    fn class_at(&mut self, mut address: u32, lane: usize, exit: &Exit<N>) -> Class {
        let [mut sp, lr] = [SP, LR].map(|register| exit.registers[usize::from(register)][lane]);
        let mut pushed = 0;
        for _ in 0..16 {
            let Some(instruction) = self.fetch(address) else { break };
            match plan(&instruction) {
                Plan::Other(0) if !instruction.jumps() => {
                    (pushed, address) = (pushed + 1, address + 2)
                }
                Plan::Other(0) if pushed > 0 => (pushed, address) = (pushed - 1, lr & !1),
                Plan::Other(0) => {
                    address = exit.memory.word(lane, sp).unwrap_or(0) & !1;
                    sp = sp.wrapping_add(4);
                }
                plan => return plan.class(),
            }
        }
        Class::Alu
    }
}

impl<const N: usize> Probe<N> for Evaluator<'_, N> {
    fn start(&mut self, traces: &[Trace]) {
        self.pending.sink.start(traces);
    }

    fn call(&mut self) {
        self.history.clear();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.history.enter(visit.lanes);
        self.pending.observed = visit.observed;
        if visit.observed != 0 { self.pending.sink.enter(visit) } else { Ok(()) }
    }

    fn step(&mut self, step: &Step<N>) {
        let Self { history, pending, .. } = self;
        history.step(step, |class, history, _| {
            if pending.observed != 0 {
                pending.replace(step.instruction.address, class, history);
            }
        });
    }

    fn leave(&mut self, exit: &Exit<N>) {
        if self.pending.observed == 0 {
            return;
        }
        if self.pending.held.is_some_and(|(_, class)| class != Class::Other) {
            for &(target, lanes) in exit.targets {
                match self.fetch(target).map(|instruction| plan(&instruction)) {
                    Some(Plan::Other(0)) | None => each(lanes).for_each(|lane| {
                        self.pending.next_class[lane] = self.class_at(target, lane, exit) as u32
                    }),
                    Some(plan) => {
                        self.pending.next_class.update_where(lanes, |_, _| plan.class() as u32)
                    }
                }
            }
        }
        self.pending.release();
        self.pending.sink.leave(exit.targets);
    }
}
