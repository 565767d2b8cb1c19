//! Watches one run: follows its secrets, and writes what it meets into the log.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::bounds::{Bounds, Overrun};
use super::log::{Decision, Hit, Log, Moment, Site, entry};
use super::paths::Path;
use super::search::{Comparisons, Turn};
use super::witness::Behaviour;
use super::{Input, Plan};
use crate::cycles;
use crate::engine::{Copied, Exit, Probe, Step, Visit};
use crate::fault::Cause;
use crate::isa::{Instruction, Op};
use crate::spec::{Extent, Spec};
use crate::taint::{Effect, KINDS, Kind, Labels, Taint};

/// In instructions, of a loop that compares.
const LONGEST_TURN: u64 = 64;

/// A decision that went one way only, met in a forced run: the clock as its block began, its site,
/// and the other way.
pub type Fork = (u64, Site, bool);

#[derive(Clone)]
pub struct Run<'a> {
    pub taint: Taint<'a>,
    pub input: Rc<Input>,
    pub number: u32,
    pub is_given: bool,
    /// The last decision that was inverted, if any was.
    pub forced: Option<u32>,
    /// Instructions so far, over all calls.
    pub clock: u64,
    /// When it last was where no run had been.
    pub novel_at: u64,
    pub overrun: Option<Overrun>,
    pub notes: Notes,
    bounds: Bounds,
    calls: usize,
    path: Path,
    block_began: u64,
    is_observed: bool,
    loop_exit: Option<u32>,
    /// The path and the clock of the last exit from a loop that an input decided.
    open_exit: Option<(Path, u64)>,
    /// The test that the instructions just before made, which makes no new decision.
    tested: Option<u8>,
    /// A jump whose target is still to be seen, with the labels that decide it and are secret.
    jump: Option<(u32, Labels)>,
}

/// What a run keeps for those that are made from it. A copy starts without.
#[derive(Default)]
pub struct Notes {
    pub behaviour: FxHashMap<(Kind, Site), Behaviour>,
    pub turns: FxHashMap<Site, Turn>,
    pub forks: Vec<Fork>,
    comparisons: Comparisons,
}

impl Clone for Notes {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<'a> Run<'a> {
    pub fn new(taint: Taint<'a>, input: Rc<Input>, number: u32) -> Self {
        Self {
            taint,
            input,
            number,
            is_given: false,
            forced: None,
            clock: 0,
            novel_at: 0,
            overrun: None,
            notes: Notes::default(),
            bounds: Bounds::default(),
            calls: 0,
            path: 0,
            block_began: 0,
            is_observed: false,
            loop_exit: None,
            open_exit: None,
            tested: None,
            jump: None,
        }
    }
}

pub struct Follower<'r, 'a> {
    pub spec: &'a Spec,
    pub plan: &'a Plan,
    pub log: &'r mut Log,
    pub run: &'r mut Run<'a>,
}

impl Follower<'_, '_> {
    fn handle(&mut self, address: u32, labels: Labels) {
        let (log, run) = (&mut *self.log, &*self.run);
        if let Some(decision) = run.forced {
            if log.handled_if_forced.insert(address) {
                log.behind.push((address, decision));
            }
            return;
        }
        log.handled.insert(address);
        log.read |= labels;
        log.read_in_call |= if run.calls > self.spec.first_observed() { labels } else { 0 };
        log.read_in_window |= if run.is_observed { labels } else { 0 };
    }

    /// `did` is what an observer of time would learn: a target, a count of cycles or an address.
    fn hit(&mut self, kind: Kind, address: u32, labels: Labels, did: u32) {
        let (log, run) = (&mut *self.log, &mut *self.run);
        if !self.plan.kinds.contains(&kind) || !self.plan.thorough && !run.is_observed {
            return;
        }
        let key = (kind, (address, run.path));
        let new = || Hit { forced: run.forced, ..Hit::default() };
        let Some(hit) = entry(&mut log.hits, key, new, &mut log.overflowed) else { return };
        if run.forced.is_none() || hit.forced.is_some() {
            hit.labels |= labels;
        }
        if run.forced.is_none() && hit.witness.is_none() {
            hit.forced = None;
            run.notes.behaviour.entry(key).or_default().add(did);
        }
    }

    fn decide(&mut self, instruction: &Instruction, way: bool, labels: Labels) {
        let (log, run, secrets) = (&mut *self.log, &mut *self.run, &self.plan.secrets);
        let site = (instruction.address, run.path);
        let Some(decision) =
            entry(&mut log.decisions, site, Decision::default, &mut log.overflowed)
        else {
            return;
        };
        let (own, other) = (usize::from(way), usize::from(!way));
        let is_open = labels & (secrets.secret | secrets.free | secrets.published) != 0;
        // A comparison of strings stops at the first difference, so a count that it never reaches
        // is in the input's hands too.
        let exit = run.loop_exit.filter(|_| instruction.jumps());
        let stays = exit.is_some_and(|exit| (exit == instruction.next()) == way);
        let is_near = |(path, clock)| path == run.path && run.clock - clock < LONGEST_TURN;
        let may_force = is_open || stays && run.open_exit.is_some_and(is_near);
        if is_open && exit.is_some() {
            run.open_exit = Some((run.path, run.clock));
        }
        if run.forced.is_some() {
            let is_first = !std::mem::replace(&mut decision.forced[own], true);
            if is_first && may_force && decision.visits == [0; 2] && !decision.forced[other] {
                run.notes.forks.push((run.block_began, site, !way));
            }
            return;
        }
        let visit =
            if decision.counter.0 == run.number { decision.counter.1.saturating_add(1) } else { 0 };
        decision.counter = (run.number, visit);
        if decision.visits[own] == 0 {
            run.novel_at = run.clock;
        }
        decision.visits[own] |= 1 << visit.min(63);
        if may_force {
            decision
                .moment
                .get_or_insert_with(|| Moment { input: run.input.clone(), clock: run.block_began });
        }
        if is_open {
            let is_untaken = decision.visits[other] == 0;
            if visit < 63 || is_untaken {
                let Notes { turns, comparisons, .. } = &mut run.notes;
                turns.entry(site).or_default().note(comparisons, run.clock, visit, way, is_untaken);
            }
        }
    }

    fn note_decision(&mut self, step: &Step<1>, effect: &Effect) {
        let instruction = step.instruction;
        let test = instruction.is_conditional().then_some(instruction.condition >> 1);
        let is_secret = effect.decision & self.plan.secrets.secret != 0;
        match instruction.op {
            Op::CompareBranch { rn, if_zero, .. } => {
                let is_zero = step.registers[usize::from(rn)][0] == 0;
                self.decide(instruction, is_zero == if_zero, effect.decision);
            }
            // Both outcomes of a secret selection are followed as it is.
            _ if is_secret && test.is_some() && !instruction.jumps() => return,
            _ if test.is_some() && test != self.run.tested => {
                self.decide(instruction, step.executed != 0, effect.decision)
            }
            _ if test.is_none()
                && instruction.jumps()
                && effect.decision & self.plan.secrets.free != 0 =>
            {
                let turn = self.run.notes.turns.entry((instruction.address, self.run.path));
                turn.or_default().note_switch(effect.origin, self.run.clock);
            }
            _ => {}
        }
        self.run.tested =
            test.filter(|_| instruction.op.flags_written() == 0 && !instruction.jumps());
    }

    fn check_bounds(&mut self, instruction: u32, bytes: Extent, store: bool, is_pair: bool) {
        if self.run.overrun.is_none() {
            self.run.overrun =
                self.run.bounds.check(&self.plan.fences, instruction, bytes, store, is_pair);
        }
    }

    /// What follows an overrun on an input of the lab's own making says nothing of the firmware.
    fn has_strayed(&self) -> bool {
        self.run.overrun.is_some() && !self.run.is_given
    }
}

impl Probe<1> for Follower<'_, '_> {
    fn call(&mut self) {
        self.run.taint.call(self.run.calls);
        self.run.calls += 1;
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        let (log, run) = (&mut *self.log, &mut *self.run);
        run.taint.enter(visit);
        (run.path, run.block_began) = (log.paths.find(visit.callers), run.clock);
        (run.is_observed, run.loop_exit) = (visit.observed != 0, visit.block.loop_exit);
        let own = if run.forced.is_some() { run.number } else { 0 };
        let site = (visit.block.address, run.path);
        if let Some(first) = entry(&mut log.ground, site, || u32::MAX, &mut log.overflowed) {
            let is_new = *first == u32::MAX || own == 0 && *first != 0;
            *first = if is_new { own } else { *first };
            if is_new || own != 0 && *first == own {
                run.novel_at = run.clock + visit.block.slots.len() as u64;
            }
        }
        Ok(())
    }

    fn stubbed(&mut self, _: usize, address: Option<u32>, size: u32) {
        self.run.taint.stubbed(address, size);
        if let Some((start, stub)) = address.zip(self.run.taint.stub()) {
            self.check_bounds(stub.address, Extent { start, size }, true, false);
        }
    }

    fn copied(&mut self, _: usize, copied: Copied) {
        self.run.taint.copied(copied);
    }

    fn step(&mut self, step: &Step<1>) {
        let instruction = step.instruction;
        self.run.clock += 1;
        for access in step.accesses {
            let bytes = Extent { start: access.address[0], size: access.size.into() };
            self.check_bounds(instruction.address, bytes, access.store, step.accesses.len() > 1);
        }
        if self.has_strayed() {
            return;
        }
        if self.plan.thorough && self.run.forced.is_none() {
            self.run.notes.comparisons.note(step, &self.run.taint);
        }
        let effect = self.run.taint.step(step);
        let secret = (effect.read | effect.decision) & self.plan.secrets.secret;
        if secret != 0 {
            self.handle(instruction.address, secret);
            for (kind, labels) in
                KINDS.into_iter().zip(effect.causes).filter(|&(_, labels)| labels != 0)
            {
                let did = match kind {
                    Kind::Branch if instruction.jumps() => {
                        self.run.jump = Some((instruction.address, labels));
                        continue;
                    }
                    Kind::Branch => step.executed as u32,
                    Kind::Latency => cycles::of_step(self.spec.core, step) as u32,
                    Kind::Address | Kind::Flash => {
                        step.accesses.first().map_or(0, |access| access.address[0])
                    }
                };
                self.hit(kind, instruction.address, labels, did);
            }
        }
        if effect.publishes {
            self.log.marks.insert(instruction.address);
        }
        if self.plan.thorough {
            self.note_decision(step, &effect);
        }
    }

    fn leave(&mut self, exit: &Exit<1>) {
        self.run.taint.leave(exit);
        if let Some(((address, labels), &(target, _))) =
            self.run.jump.take().zip(exit.targets.first())
        {
            self.hit(Kind::Branch, address, labels, target);
        }
    }
}
