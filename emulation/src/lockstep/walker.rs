//! One trace on the lockstep engine, a block at a time, so that it can be paused and copied.

use std::sync::Arc;

use super::Machine;
use crate::engine::{Exit, Probe, Trace, Visit};
use crate::fault::{Cause, Fault};
use crate::program::{Cursor, Routines, Window};
use crate::spec::Spec;

#[derive(Clone)]
pub struct Walker {
    spec: Arc<Spec>,
    machine: Box<Machine<1>>,
    call: usize,
    cursor: Cursor,
    window: Window<1>,
    targets: Vec<(u32, crate::lanes::Mask)>,
}

impl Walker {
    pub fn new(spec: &Arc<Spec>, routines: &mut Routines) -> Self {
        Self {
            spec: spec.clone(),
            machine: Machine::new(spec.clone()),
            call: 0,
            cursor: Cursor::new(spec, routines, 0),
            window: Window::new(spec, 0, 1),
            targets: Vec::new(),
        }
    }

    pub fn start(
        &mut self,
        trace: Trace,
        routines: &mut Routines,
        probe: &mut dyn Probe<1>,
    ) -> Result<(), Fault> {
        self.machine.reset(&[trace], probe);
        self.enter(0, routines, probe)
    }

    fn enter(
        &mut self,
        call: usize,
        routines: &mut Routines,
        probe: &mut dyn Probe<1>,
    ) -> Result<(), Fault> {
        if call <= self.spec.first_observed() {
            self.machine.instructions = Default::default();
        }
        self.machine.enter(call, probe)?;
        self.call = call;
        self.cursor = Cursor::new(&self.spec, routines, call);
        self.window.begin(&self.spec, call, 1);
        Ok(())
    }

    /// Runs one block, in which the decision at `inverted` goes the other way. Says whether the
    /// trace goes on.
    pub fn advance(
        &mut self,
        routines: &mut Routines,
        inverted: Option<u32>,
        probe: &mut dyn Probe<1>,
    ) -> Result<bool, Fault> {
        let Self { spec, machine, cursor, window, targets, .. } = self;
        let changed = inverted.map(|address| cursor.block(routines).inverted_at(address));
        let block = changed.as_ref().unwrap_or_else(|| cursor.block(routines));
        let last = block.slots.last().ok_or(Cause::BadJump(block.address))?.instruction.address;
        let observed = window.enter(block, 1, &machine.cpu.registers);
        let visit =
            Visit { path: cursor.path(), block, lanes: 1, observed, callers: cursor.callers() };
        probe.enter(&visit).map_err(|cause| cause.at(block.address))?;
        machine.run(block, 1, probe, targets)?;
        spec.check_progress(machine.instructions.of(0)).map_err(|cause| cause.at(last))?;
        probe.leave(&Exit { targets, registers: &machine.cpu.registers, memory: &machine.memory });
        let (target, _) = targets[0];
        if target != spec.return_address {
            cursor.advance(spec, routines, target).map_err(|cause| cause.at(last))?;
            return Ok(true);
        }
        machine.memory.keep_results(&spec.calls[self.call], &machine.cpu.registers, probe)?;
        let goes_on = self.call + 1 < spec.calls.len();
        if goes_on {
            self.enter(self.call + 1, routines, probe)?;
        }
        Ok(goes_on)
    }

    pub fn byte(&self, address: u32) -> Option<u8> {
        self.machine.memory.byte(0, address)
    }

    /// The bytes of RAM that it has used.
    pub fn touched(&self) -> usize {
        self.machine.memory.touched()
    }
}
