//! The timing check: follows the secret through given inputs, and then through the code that they
//! leave out.
//!
//! It searches for inputs that open branches which went one way only. Where none does, it inverts
//! the branch in a copy of the machine, and labels what that finds as forced.

mod bounds;
mod follower;
mod force;
mod log;
mod paths;
mod report;
mod search;
mod survey;
mod witness;

use std::rc::Rc;
use std::sync::Arc;

use serde::Deserialize;

use crate::engine::Trace;
use crate::fault::{Cause, Fault};
use crate::lockstep::Walker;
use crate::program::Routines;
use crate::spec::{Extent, Spec};
use crate::taint::{Kind, Part, Secrets, Taint};
use follower::{Follower, Run};
use log::Log;

pub use report::Report;
pub use survey::{Reached, Survey};

/// In instructions. Inputs that reach new code are followed up to the first, and others, which
/// only bring other values, up to the second.
const FOR_NEW_CODE: u64 = 40_000_000;
const FOR_OTHER_VALUES: u64 = 2_000_000;
/// A run on inputs or decisions of the lab's own making may go on this much longer than a given one.
const LONGEST_DETOUR: u64 = 4_000_000;
/// What it costs to start a run.
const OVERHEAD: u64 = 500;

#[derive(Deserialize)]
pub struct Plan {
    pub secrets: Secrets,
    /// The kinds to report.
    pub kinds: Vec<Kind>,
    /// If not, only the given inputs run, and only what the window holds is reported.
    pub thorough: bool,
    /// Follow every input that reaches new code, however long that takes.
    pub exhaustive: bool,
    pub fences: Vec<bounds::Fence>,
    /// The stretches of an input that may take any value.
    pub mutable: Vec<Extent>,
    /// Those that a call leaves to the next, and how many calls in a row there are.
    pub carried: Vec<Extent>,
    pub chain: u32,
    /// How many inputs there are of each sort, in order: those that reach code which the ones before
    /// do not, then more of these that may well be invalid, then the same two for other inputs.
    pub counts: [usize; 4],
}

#[derive(PartialEq)]
struct Input {
    number: u32,
    bytes: Vec<u8>,
}

/// When a run is given up.
#[derive(Clone, Copy)]
struct Limits {
    /// The clock that it may not pass.
    end: u64,
    /// From this clock on, it may spend only so many instructions in a row on known ground.
    patience: (u64, u64),
    /// Whether it goes on after leaving a buffer's bounds.
    is_given: bool,
}

impl Limits {
    const NONE: Self = Self { end: u64::MAX, patience: (u64::MAX, 0), is_given: true };
}

struct Explorer<'a> {
    spec: &'a Spec,
    plan: &'a Plan,
    routines: Routines,
    walker: Walker,
    /// The marks with which every run starts.
    initial: Taint<'a>,
    /// The stretches of an input that are secret.
    secret: Vec<Part>,
    log: Log,
    /// The inputs as given, which lend their secrets to twins.
    inputs: Vec<Rc<Input>>,
    longest: u64,
    spent: u64,
    search: search::Search,
    spent_on_twins: u64,
}

pub fn examine(spec: &Arc<Spec>, plan: &Plan, traces: &[Trace]) -> Result<Report, Fault> {
    let mut initial = Taint::new(spec, &plan.secrets);
    plan.fences.iter().for_each(|fence| fence.mark_padding(&mut initial));
    let mut routines = Routines::default();
    let inputs =
        traces.iter().map(|trace| Input { number: trace.number, bytes: trace.input.to_vec() });
    let mut explorer = Explorer {
        spec,
        plan,
        walker: Walker::new(spec, &mut routines),
        routines,
        initial,
        secret: plan
            .secrets
            .inputs
            .iter()
            .filter(|part| part.labels & plan.secrets.secret != 0)
            .copied()
            .collect(),
        log: Log::default(),
        inputs: inputs.map(Rc::new).collect(),
        longest: 0,
        spent: 0,
        search: search::Search::default(),
        spent_on_twins: 0,
    };
    let later = explorer.follow_chains()?;
    explorer.follow_inputs(later)?;
    if plan.thorough {
        explorer.search()?;
        explorer.force()?;
    }
    Ok(explorer.log.report())
}

impl<'a> Explorer<'a> {
    fn begin(&mut self, input: &Rc<Input>) -> Result<Run<'a>, Fault> {
        let mut run = Run::new(self.initial.clone(), input.clone(), self.log.next_run());
        let trace = Trace { number: input.number, input: &input.bytes };
        let mut follower =
            Follower { spec: self.spec, plan: self.plan, log: &mut self.log, run: &mut run };
        self.walker.start(trace, &mut self.routines, &mut follower)?;
        self.spent += OVERHEAD + input.bytes.len() as u64 / 4;
        Ok(run)
    }

    /// Runs one block, with the decision at `inverted` going the other way. Says whether to go on.
    fn advance(
        &mut self,
        run: &mut Run<'a>,
        inverted: Option<u32>,
        limits: Limits,
    ) -> Result<bool, Fault> {
        let before = run.clock;
        let mut follower = Follower { spec: self.spec, plan: self.plan, log: &mut self.log, run };
        let goes_on = self.walker.advance(&mut self.routines, inverted, &mut follower);
        self.spent += run.clock - before;
        let (from, patience) = limits.patience;
        let is_stale = run.clock.saturating_sub(run.novel_at.max(from)) > patience;
        let has_strayed = run.overrun.is_some() && !limits.is_given;
        match goes_on {
            Err(fault) if fault.cause == Cause::Interrupted => Err(fault),
            Err(fault) if limits.is_given && run.overrun.is_none() => Err(fault),
            Err(_) => Ok(false),
            Ok(goes_on) => Ok(goes_on && run.clock < limits.end && !is_stale && !has_strayed),
        }
    }

    fn run(&mut self, input: &Rc<Input>, limits: Limits) -> Result<Run<'a>, Fault> {
        let mut run = self.begin(input)?;
        run.is_given = limits.is_given;
        while self.advance(&mut run, None, limits)? {}
        self.log.finish(&run);
        if limits.is_given {
            self.longest = self.longest.max(run.clock);
        }
        Ok(run)
    }

    fn detour(&self) -> Limits {
        Limits { end: 2 * self.longest + LONGEST_DETOUR, is_given: false, ..Limits::NONE }
    }

    /// Marks what any call of a chain leaves secret in the carried buffers, and returns the inputs
    /// of the later calls.
    fn follow_chains(&mut self) -> Result<Vec<Rc<Input>>, Fault> {
        let (mut later, mut places) = (Vec::new(), Vec::new());
        for extent in &self.plan.carried {
            places.extend(
                (extent.start..extent.start + extent.size)
                    .zip(self.spec.input_addresses(extent.start)),
            );
        }
        for first in 0..self.plan.counts[0].min(2) {
            let mut input = self.inputs[first].clone();
            for _ in 1..self.plan.chain {
                let run = self.run(&input, Limits::NONE)?;
                let (mut bytes, known) = (input.bytes.clone(), self.secret.len());
                for &(offset, address) in &places {
                    bytes[offset as usize] = self.walker.byte(address).unwrap_or(0);
                    let [old, new] =
                        [&self.initial, &run.taint].map(|taint| taint.secret_labels_at(address));
                    if new & !old != 0 {
                        let part = Part { offset, size: 1, labels: old | new };
                        self.initial.label_input(&part);
                        self.secret.push(part);
                    }
                }
                input = Rc::new(Input { number: input.number, bytes });
                later.push(input.clone());
                if self.secret.len() == known && self.spent > FOR_OTHER_VALUES {
                    break;
                }
            }
        }
        // Those runs had fewer marks, so they could not be repeated.
        (self.log, self.spent) = (Log::default(), 0);
        Ok(later)
    }

    fn follow_inputs(&mut self, later: Vec<Rc<Input>>) -> Result<(), Fault> {
        let inputs = self.inputs.clone();
        let mut rest = &inputs[..];
        let [needed, foreign, others, other_foreign] =
            self.plan.counts.map(|count| rest.split_off(..count).unwrap_or_default());
        self.inputs.extend(later.iter().cloned());
        let for_new_code = if self.plan.exhaustive { u64::MAX } else { FOR_NEW_CODE };
        let groups = [
            (needed, for_new_code, true),
            (foreign, for_new_code / 4, false),
            (&later[..], FOR_OTHER_VALUES, true),
            (others, FOR_OTHER_VALUES, true),
            (other_foreign, FOR_OTHER_VALUES, false),
        ];
        for (inputs, budget, is_given) in groups {
            let mut left = budget;
            for (index, input) in inputs.iter().enumerate() {
                // A very long call is followed only where it may meet something new.
                let is_first =
                    index == 0 && (budget > FOR_OTHER_VALUES || self.longest < 4 * budget);
                if left <= self.longest && !is_first {
                    self.log.counts.unfollowed += u32::from(budget > FOR_OTHER_VALUES);
                    continue;
                }
                let limits = if is_given { Limits::NONE } else { self.detour() };
                let run = self.run(input, limits)?;
                self.log.counts.given += 1;
                left = left.saturating_sub(run.clock + OVERHEAD);
                self.learn_from(run)?;
            }
        }
        Ok(())
    }

    /// Takes goals for the search from a real run, and looks for witnesses of what it found.
    fn learn_from(&mut self, run: Run<'a>) -> Result<(), Fault> {
        self.search.add_goals(&run, &self.log);
        self.find_witnesses(&run)
    }
}
