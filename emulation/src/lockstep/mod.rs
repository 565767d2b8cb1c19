//! The fast engine: each instruction is decoded once and executed for a whole batch of traces.

mod alu;
mod cpu;
mod dsp;
mod float;
mod multiply;
mod polling;
mod softfloat;
pub mod stretches;
mod system;
mod transfer;
mod walker;

use std::any::Any;
use std::sync::Arc;

use crate::cycles;
use crate::engine::{Engine, Exit, Outcome, Probe, Step, Trace, Visit};
use crate::fault::{Cause, Fault};
use crate::isa::{PC, REGISTERS, SP};
use crate::lanes::{Lanes, Mask, WIDE, each, first};
use crate::memory::Memory;
use crate::program::{Block, Cursor, Routines, Slot, Window};
use crate::spec::{Spec, Stub};
use cpu::Cpu;
use polling::Stuck;
use stretches::{Follower, Progress, Stretches};

pub use walker::Walker;

/// A count per lane, cheap to raise for all lanes at once.
#[derive(Clone, Default)]
struct Tally<const N: usize> {
    shared: u64,
    /// Some lanes, and what they have besides.
    latest: (Mask, u64),
    own: Lanes<N, u64>,
}

impl<const N: usize> Tally<N> {
    #[inline(always)]
    fn add(&mut self, lanes: Mask, count: u64) {
        if lanes == first(N) {
            self.shared += count;
        } else if lanes == self.latest.0 {
            self.latest.1 += count;
        } else if lanes != 0 {
            self.turn_to(lanes, count);
        }
    }

    #[inline(never)]
    fn turn_to(&mut self, lanes: Mask, count: u64) {
        let (lanes, count) = std::mem::replace(&mut self.latest, (lanes, count));
        let chosen = Lanes::<N>::of(lanes);
        self.own.update(|i, own| if chosen[i] != 0 { own + count } else { own });
    }

    fn of(&self, lane: usize) -> u64 {
        self.shared + self.own[lane] + (self.latest.0 >> lane & 1) as u64 * self.latest.1
    }
}

/// Lanes that wait at one position.
struct Group {
    cursor: Cursor,
    lanes: Mask,
}

pub struct Lockstep<const N: usize> {
    routines: Routines,
    machine: Box<Machine<N>>,
    stretches: Option<Box<Stretches>>,
}

#[derive(Clone)]
struct Machine<const N: usize> {
    spec: Arc<Spec>,
    cpu: Cpu<N>,
    memory: Memory<N>,
    /// Of the present set-up call, or of all calls after those.
    instructions: Tally<N>,
    /// Of the whole trace, as the cycle counter shows them.
    cycles: Tally<N>,
}

impl<const N: usize> Lockstep<N> {
    pub fn new(spec: Arc<Spec>) -> Self {
        // Accelerators are clocked at every step.
        let stretches = (N == WIDE && spec.accelerators.is_empty()).then(Stretches::new);
        Self { stretches: stretches.map(Box::new), ..Self::stepwise(spec) }
    }

    /// Without the fast path.
    pub fn stepwise(spec: Arc<Spec>) -> Self {
        let machine = Machine::new(spec);
        Self { routines: Routines::default(), machine, stretches: None }
    }

    /// The machine as the last run left it, even one that failed.
    pub fn state(&self) -> (&[Lanes<N>; REGISTERS], &Memory<N>) {
        (&self.machine.cpu.registers, &self.machine.memory)
    }

    fn call(
        &mut self,
        call: usize,
        window: &mut Window<N>,
        probe: &mut dyn Probe<N>,
    ) -> Result<(), Fault> {
        let Self { routines, machine, stretches } = self;
        let mut stretches = stretches.as_deref_mut().filter(|_| probe.follower().is_some());
        let spec = &*machine.spec.clone();
        machine.enter(call, probe)?;
        // Kept in descending order of position, so the least is last.
        let mut waiting =
            vec![Group { cursor: Cursor::new(spec, routines, call), lanes: first(N) }];
        let mut targets = Vec::new();
        while let Some(Group { cursor, lanes }) = waiting.pop() {
            let block = cursor.block(routines);
            let last = block.slots.last().ok_or(Cause::BadJump(block.address))?.instruction.address;
            if let Some(stretches) =
                stretches.as_mut().filter(|_| window.reads_registers(block, lanes))
            {
                stretches.settle_sp_and_lr(&mut machine.wide().cpu, follower(probe));
            }
            let observed = window.enter(block, lanes, &machine.cpu.registers);
            let (path, callers) = (cursor.path(), cursor.callers());
            let visit = Visit { path, block, lanes, observed, callers };
            probe.enter(&visit).map_err(|cause| cause.at(block.address))?;
            match &mut stretches {
                Some(stretches) => {
                    machine.run_fast(stretches, block, lanes, probe, &mut targets)?
                }
                None => machine.run(block, lanes, probe, &mut targets)?,
            }
            // Watching one lane is enough: lanes that stay behind in a loop soon lead it.
            let lane = lanes.trailing_zeros() as usize;
            if let Err(cause) = spec.check_progress(machine.instructions.of(lane)) {
                machine.take_back(stretches, probe);
                let next = targets.iter().find(|&&(_, lanes)| lanes >> lane & 1 != 0);
                let next = next.filter(|_| matches!(cause, Cause::Endless(_)));
                let stuck =
                    next.map(|&(target, _)| Stuck { machine, routines, cursor, lane, target });
                return Err(stuck.and_then(Stuck::explain).unwrap_or(cause.at(last)));
            }
            let (registers, memory) = (&*machine.cpu.registers, &machine.memory);
            probe.leave(&Exit { targets: &targets, registers, memory });
            targets.retain(|&(target, _)| target != spec.return_address);
            let cursors = std::iter::repeat_n(cursor, targets.len());
            for (&(target, lanes), mut cursor) in targets.iter().zip(cursors) {
                cursor.advance(spec, routines, target).map_err(|cause| cause.at(last))?;
                match waiting.binary_search_by(|group| cursor.path().cmp(group.cursor.path())) {
                    Ok(index) => waiting[index].lanes |= lanes,
                    Err(index) => waiting.insert(index, Group { cursor, lanes }),
                }
            }
        }
        machine.take_back(stretches, probe);
        Ok(machine.memory.keep_results(&spec.calls[call], &machine.cpu.registers, probe)?)
    }
}

fn follower<const N: usize>(probe: &mut dyn Probe<N>) -> &mut dyn Follower {
    probe.follower().expect("stretches run only for a follower")
}

impl<const N: usize> Engine<N> for Lockstep<N> {
    fn run(&mut self, traces: &[Trace], probe: &mut dyn Probe<N>) -> Result<Vec<Outcome>, Fault> {
        self.machine.reset(traces, probe);
        if let (Some(stretches), Some(follower)) = (&mut self.stretches, probe.follower()) {
            stretches.start(follower);
        }
        let mut set_up = [0; N];
        let spec = &*self.machine.spec.clone();
        let mut window = Window::new(spec, 0, 0);
        for call in 0..spec.calls.len() {
            if call <= spec.first_observed() {
                set_up = std::array::from_fn(|lane| self.machine.cycles.of(lane));
                self.machine.instructions = Tally::default();
            }
            window.begin(spec, call, first(traces.len()));
            self.call(call, &mut window, probe)?;
        }
        let machine = &self.machine;
        (0..traces.len()).try_for_each(|lane| machine.memory.check_reply(lane))?;
        let outcome = |lane| Outcome {
            output: machine.memory.output(lane),
            returned: machine.cpu.registers[0][lane],
            instructions: machine.instructions.of(lane),
            cycles: machine.cycles.of(lane) - set_up[lane],
        };
        Ok((0..traces.len()).map(outcome).collect())
    }
}

impl<const N: usize> Machine<N> {
    fn new(spec: Arc<Spec>) -> Box<Self> {
        let (cpu, memory) = (Cpu::new(spec.core), Memory::new(spec.clone()));
        let (instructions, cycles) = Default::default();
        Box::new(Self { spec, cpu, memory, instructions, cycles })
    }

    fn reset(&mut self, traces: &[Trace], probe: &mut dyn Probe<N>) {
        self.memory.reset(traces);
        self.cpu.reset();
        self.cpu.reports_addresses = probe.needs_addresses();
        self.cycles = Tally::default();
        probe.start(traces);
    }

    fn enter(&mut self, call: usize, probe: &mut dyn Probe<N>) -> Result<(), Cause> {
        let call = &self.spec.calls[call];
        self.cpu.enter(self.spec.entry(call));
        probe.call();
        self.memory.pass_arguments(call, &mut self.cpu.registers, probe)
    }

    /// Runs `block` for `lanes`, and says in `targets` where they go next.
    fn run(
        &mut self,
        block: &Block,
        lanes: Mask,
        probe: &mut dyn Probe<N>,
        targets: &mut Vec<(u32, Mask)>,
    ) -> Result<(), Fault> {
        self.begin(block, lanes, probe).map_err(|cause| cause.at(block.address))?;
        let mut elapsed = 0;
        for slot in &block.slots {
            let address = slot.instruction.address;
            self.step(slot, lanes, &mut elapsed, probe).map_err(|cause| cause.at(address))?;
        }
        targets.clear();
        self.end(block, lanes, (elapsed, None), targets)
    }

    /// Like `run`, by stretches where it can.
    #[inline(always)]
    fn run_fast(
        &mut self,
        stretches: &mut Stretches,
        block: &Block,
        lanes: Mask,
        probe: &mut dyn Probe<N>,
        targets: &mut Vec<(u32, Mask)>,
    ) -> Result<(), Fault> {
        if block.stub.is_some() {
            self.take_back(Some(stretches), probe);
        }
        self.begin(block, lanes, probe).map_err(|cause| cause.at(block.address))?;
        targets.clear();
        let mut progress = Progress::default();
        while let Some(slot) = stretches.advance(
            self.wide(),
            (block, lanes),
            follower(probe),
            &mut progress,
            targets,
        )? {
            let stepped = self.step(slot, lanes, &mut progress.elapsed, probe);
            stepped.map_err(|cause| cause.at(slot.instruction.address))?;
        }
        self.end(block, lanes, (progress.elapsed, progress.taken), targets)
    }

    #[inline(always)]
    fn wide(&mut self) -> &mut Machine<WIDE> {
        (self as &mut dyn Any).downcast_mut().expect("only a wide machine has stretches")
    }

    /// Brings the registers, the flags and the probe's latches up to date.
    fn take_back(&mut self, stretches: Option<&mut Stretches>, probe: &mut dyn Probe<N>) {
        if let Some(stretches) = stretches {
            stretches.release(&mut self.wide().cpu, follower(probe));
        }
    }

    #[inline(always)]
    fn begin(&mut self, block: &Block, lanes: Mask, probe: &mut dyn Probe<N>) -> Result<(), Cause> {
        self.instructions.add(lanes, block.slots.len() as u64);
        if block.in_ram {
            self.check_unmodified(block, lanes)?;
        }
        block.stub.map_or(Ok(()), |stub| self.run_stub(stub, lanes, probe))
    }

    /// If the lanes that jump are already known as `taken`, `targets` has theirs.
    #[inline(always)]
    fn end(
        &mut self,
        block: &Block,
        lanes: Mask,
        (elapsed, taken): (u64, Option<Mask>),
        targets: &mut Vec<(u32, Mask)>,
    ) -> Result<(), Fault> {
        self.cycles.add(lanes, elapsed);
        let last = &block.slots[block.slots.len() - 1].instruction;
        let taken = match taken {
            Some(taken) => taken,
            None => self.cpu.jumps(last, targets).map_err(|cause| cause.at(last.address))?,
        };
        if taken != lanes {
            targets.push((last.next(), lanes & !taken));
        }
        let starved = self.memory.starved() & lanes;
        if starved != 0 {
            targets.iter_mut().for_each(|(_, lanes)| *lanes &= !starved);
            targets.retain(|&(_, lanes)| lanes != 0);
            targets.push((self.spec.return_address, starved));
        }
        Ok(())
    }

    /// `elapsed` counts the cycles of this block that all its lanes have spent.
    fn step(
        &mut self,
        slot: &Slot,
        lanes: Mask,
        elapsed: &mut u64,
        probe: &mut dyn Probe<N>,
    ) -> Result<(), Cause> {
        let Self { spec, cpu, memory, cycles, .. } = self;
        let instruction = &slot.instruction;
        let executed = if instruction.is_conditional() {
            lanes & cpu.passes(instruction.condition)
        } else {
            lanes
        };
        cpu.begin(executed);
        if executed != 0 {
            if instruction.reads & 1 << PC != 0 {
                cpu.registers[usize::from(PC)].splat(instruction.address.wrapping_add(4));
            }
            cpu.execute(slot, memory, |lane| cycles.of(lane) + *elapsed)?;
            if instruction.writes & 1 << SP != 0 {
                cpu.check_stack(spec, instruction.reads & 1 << SP != 0)?;
            }
            if std::mem::take(&mut cpu.was_unaligned)
                || cycles::depends_on_data(spec.core, &instruction.op)
            {
                for lane in each(executed) {
                    let read = |register| cpu.registers[usize::from(register)][lane];
                    cycles.own[lane] += cycles::extra(spec.core, &instruction.op, read);
                }
            }
        }
        if executed == lanes {
            *elapsed += u64::from(slot.cycles);
        } else {
            *elapsed += cycles::SKIPPED;
            cycles.add(executed, u64::from(slot.cycles) - cycles::SKIPPED);
        }
        if memory.draw().is_some() {
            memory.clock(lanes, |lane| cycles.of(lane) + *elapsed)?;
        }
        let (writes, accesses) = cpu.events();
        let registers = &*cpu.registers;
        probe.step(&Step { instruction, executed, registers, writes, accesses, memory });
        cpu.commit();
        Ok(())
    }

    fn check_unmodified(&self, block: &Block, lanes: Mask) -> Result<(), Cause> {
        let end = block.slots[block.slots.len() - 1].instruction.next();
        let changed = (block.address..end).find(|&address| {
            let original = self.spec.image(address, 1).map(|bytes| bytes[0]);
            each(lanes).any(|lane| self.memory.byte(lane, address) != original)
        });
        changed.map_or(Ok(()), |address| Err(Cause::ModifiedCode(address)))
    }

    fn run_stub(&mut self, stub: Stub, lanes: Mask, probe: &mut dyn Probe<N>) -> Result<(), Cause> {
        for lane in each(lanes) {
            let args = std::array::from_fn(|register| self.cpu.registers[register][lane]);
            let effect = self.memory.run_stub(lane, stub, args)?;
            effect.report(lane, probe);
            for (register, value) in effect.registers {
                self.cpu.registers[usize::from(register)][lane] = value;
                self.cpu.uniform &= !(1 << register);
            }
        }
        Ok(())
    }
}
