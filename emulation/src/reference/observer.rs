//! Turns an emulator's reports of registers and accesses into events.
//!
//! The decoder says only which registers an instruction names. Any other register that changes, and
//! any load that contradicts the stores seen so far, is an error rather than a guess.

use std::sync::Arc;

use crate::cycles;
use crate::engine::{Access, Exit, Outcome, Probe, Step, Trace, Visit, Write};
use crate::fault::{Cause, Fault};
use crate::isa::{Instruction, Op, PC, REGISTERS, Reg, S0, SP, named};
use crate::lanes::Lanes;
use crate::memory::{Memory, StubEffect, byte_mask};
use crate::program::{Cursor, Routines, Window};
use crate::spec::{Feature, Spec};

pub const IT_BITS: u32 = 0x0600_FC00;
pub const THUMB_BIT: u32 = 1 << 24;

/// What an emulator shows just before an instruction runs.
pub trait State {
    /// r0 to r15, the last being the instruction's own address.
    fn core(&self) -> &[u32; 16];
    fn xpsr(&self) -> u32;
    /// One of s0 to s31. Asked for only if the instruction before wrote it.
    fn float(&self, index: u8) -> u32;
}

fn passes(condition: u8, xpsr: u32) -> bool {
    let [n, z, c, v] = [31, 30, 29, 28].map(|place| xpsr >> place & 1 != 0);
    let holds = [z, c, n, v, c && !z, n == v, n == v && !z, true][usize::from(condition >> 1)];
    holds != (condition & 1 != 0)
}

/// The instruction that has begun, and whose effects the next report will show.
#[derive(Clone, Copy)]
struct Running {
    instruction: Instruction,
    executed: bool,
    cycles: u8,
    /// Its place in its block, and whether that is the last.
    index: usize,
    ends_block: bool,
}

pub struct Observer {
    spec: Arc<Spec>,
    routines: Routines,
    cursor: Cursor,
    window: Window<1>,
    /// Follows the reported stores, for the old content of a cell and the rest of its word.
    shadow: Memory<1>,
    registers: Box<[Lanes<1>; REGISTERS]>,
    running: Option<Running>,
    accesses: Vec<Access<1>>,
    writes: Vec<Write<1>>,
    /// What accelerators have stored in the shadow memory, and the emulator MUST be given.
    pub delivered: Vec<(u32, Vec<u8>)>,
    /// The call is over for want of input, and the emulator MUST be stopped.
    pub is_starved: bool,
    instructions: u64,
    cycles: u64,
    cycles_of_set_up: u64,
}

impl Observer {
    pub fn new(spec: Arc<Spec>) -> Self {
        let mut routines = Routines::default();
        Self {
            cursor: Cursor::new(&spec, &mut routines, 0),
            window: Window::new(&spec, 0, 1),
            shadow: Memory::new(spec.clone()),
            registers: Box::new([Lanes::default(); REGISTERS]),
            running: None,
            accesses: Vec::new(),
            writes: Vec::new(),
            delivered: Vec::new(),
            is_starved: false,
            instructions: 0,
            cycles: 0,
            cycles_of_set_up: 0,
            routines,
            spec,
        }
    }

    pub fn start(&mut self, trace: Trace, probe: &mut dyn Probe<1>) {
        self.shadow.reset(&[trace]);
        self.cycles = 0;
        probe.start(&[trace]);
    }

    /// The spec's call number `call` begins, and `register` gives the state for the emulator.
    pub fn call(&mut self, call: usize, probe: &mut dyn Probe<1>) -> Result<(), Cause> {
        let spec = &*self.spec;
        *self.registers = spec.entry(&spec.calls[call]).map(|value| Lanes([value]));
        probe.call();
        self.shadow.pass_arguments(&spec.calls[call], &mut self.registers, probe)?;
        self.cursor = Cursor::new(spec, &mut self.routines, call);
        self.window.begin(spec, call, 1);
        if call <= spec.first_observed() {
            (self.instructions, self.cycles_of_set_up) = (0, self.cycles);
        }
        (self.running, self.is_starved) = (None, false);
        self.accesses.clear();
        Ok(())
    }

    /// The call has returned. What the lab stores of it is `delivered`.
    pub fn returned(&mut self, call: usize, probe: &mut dyn Probe<1>) -> Result<(), Cause> {
        let call = &self.spec.calls[call];
        self.shadow.keep_results(call, &self.registers, probe)?;
        let results = call.results.iter().map(|passed| (passed.address, passed.size.into()));
        let reply = self.spec.serial.output.iter().filter_map(|character| character.address());
        for (address, size) in results.chain(reply.map(|address| (address, 1))) {
            self.delivered.push((address, self.shadow.bytes(0, address, size)?));
        }
        Ok(())
    }

    /// The instruction that has begun.
    pub fn running(&self) -> Option<&Instruction> {
        self.running.as_ref().map(|running| &running.instruction)
    }

    /// The same, unless its condition failed.
    pub fn executing(&self) -> Option<&Instruction> {
        self.running.as_ref().filter(|running| running.executed).map(|running| &running.instruction)
    }

    /// For an emulator that is slow to ask: which of r0 to r15 and xPSR the next report needs afresh.
    /// A change in any other is then noticed at the end of the block.
    pub fn worth_reading(&self) -> u32 {
        match &self.running {
            Some(running) if !running.ends_block => {
                running.instruction.writes as u32 & 0xFFFF | 3 << PC
            }
            _ => 0x1_FFFF,
        }
    }

    /// A register as that instruction reads it.
    pub fn register(&self, register: Reg) -> u32 {
        self.registers[usize::from(register)][0]
    }

    pub fn memory(&self) -> &Memory<1> {
        &self.shadow
    }

    /// Of the present call.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// Takes the state before an instruction, or at the return address once the call is over.
    /// Instructions whose condition fails may be reported or not. If the answer is a stub's effect,
    /// the caller MUST apply it to the emulator before the instruction runs.
    pub fn report(
        &mut self,
        state: &impl State,
        probe: &mut dyn Probe<1>,
    ) -> Result<Option<StubEffect>, Fault> {
        let pc = state.core()[usize::from(PC)];
        while !self.is_starved {
            let mut index = 0;
            if let Some(running) = &self.running.take() {
                let at = |cause: Cause| cause.at(running.instruction.address);
                if !self.finish(running, state, probe).map_err(at)? {
                    return Ok(None);
                }
                index = if running.ends_block { 0 } else { running.index + 1 };
            }
            let effect = self.begin(index, state, probe)?;
            let running = self.running.as_ref().expect("it has just begun");
            let address = running.instruction.address;
            if address == pc {
                return Ok(effect);
            }
            if running.executed {
                return Err(
                    Cause::Emulator(format!("the emulator skipped to {pc:#010x}")).at(address)
                );
            }
        }
        Ok(None)
    }

    fn begin(
        &mut self,
        index: usize,
        state: &impl State,
        probe: &mut dyn Probe<1>,
    ) -> Result<Option<StubEffect>, Fault> {
        let block = self.cursor.block(&self.routines);
        let slot = block.slots.get(index).ok_or(Cause::BadJump(block.address))?;
        let instruction = &slot.instruction;
        let at = |cause: Cause| cause.at(instruction.address);
        let mut effect = None;
        if index == 0 {
            let observed = self.window.enter(block, 1, &self.registers);
            let (path, callers) = (self.cursor.path(), self.cursor.callers());
            probe.enter(&Visit { path, block, lanes: 1, observed, callers }).map_err(at)?;
            if let Some(stub) = block.stub {
                let args = std::array::from_fn(|register| self.registers[register][0]);
                let done = self.shadow.run_stub(0, stub, args).map_err(at)?;
                done.report(0, probe);
                for &(register, value) in &done.registers {
                    self.registers[usize::from(register)][0] = value;
                }
                effect = Some(done);
            }
        }
        self.instructions += 1;
        self.spec.check_progress(self.instructions).map_err(at)?;
        let changed = |a| self.shadow.byte(0, a) != self.spec.image(a, 1).map(|bytes| bytes[0]);
        if block.in_ram && (instruction.address..instruction.next()).any(changed) {
            return Err(at(Cause::ModifiedCode(instruction.address)));
        }
        let executed = passes(instruction.condition, state.xpsr());
        if let (Op::Unsupported(reason), true) = (instruction.op, executed) {
            return Err(at(Cause::Unsupported { encoding: instruction.encoding, reason }));
        }
        self.registers[usize::from(PC)][0] = instruction.address.wrapping_add(4);
        let ends_block = index + 1 == block.slots.len();
        let (instruction, cycles) = (*instruction, slot.cycles);
        self.running = Some(Running { instruction, executed, cycles, index, ends_block });
        Ok(effect)
    }

    /// Reports the instruction that led to `state`. Returns whether the call goes on.
    fn finish(
        &mut self,
        running: &Running,
        state: &impl State,
        probe: &mut dyn Probe<1>,
    ) -> Result<bool, Cause> {
        let Running { instruction, executed, .. } = running;
        let mut written = if *executed { instruction.writes } else { 0 };
        if instruction.op.may_switch_stack() && self.register(SP) == state.core()[usize::from(SP)] {
            written = 0;
        }
        self.collect_writes(written, state)?;
        if written & 1 << SP != 0 {
            let (old, new) = (self.registers[usize::from(SP)][0], state.core()[usize::from(SP)]);
            self.spec.check_stack(old, new, instruction.reads & 1 << SP != 0)?;
        }
        self.cycles += if *executed { running.cycles.into() } else { cycles::SKIPPED };
        if *executed {
            self.cycles += cycles::extra(self.spec.core, &instruction.op, |r| {
                self.registers[usize::from(r)][0]
            });
        }
        if self.shadow.draw().is_some() {
            self.shadow.clock(1, |_| self.cycles)?;
            let stored = self.shadow.draw().into_iter().flat_map(|draw| &draw.stored);
            self.delivered.extend(stored.map(|(_, address, bytes)| (*address, bytes.clone())));
        }
        probe.step(&Step {
            instruction,
            executed: (*executed).into(),
            registers: &self.registers,
            writes: &self.writes,
            accesses: &self.accesses,
            memory: &self.shadow,
        });
        self.accesses.clear();
        for write in &self.writes {
            self.registers[usize::from(write.register)] = write.value;
        }
        if !running.ends_block {
            return Ok(true);
        }
        self.is_starved = self.shadow.starved() != 0;
        let target = match written & 1 << PC {
            _ if self.is_starved => self.spec.return_address,
            0 => instruction.next(),
            _ => state.core()[usize::from(PC)],
        };
        let (registers, memory) = (&*self.registers, &self.shadow);
        probe.leave(&Exit { targets: &[(target, 1)], registers, memory });
        if target != self.spec.return_address {
            self.cursor.advance(&self.spec, &mut self.routines, target)?;
        }
        Ok(target != self.spec.return_address)
    }

    fn collect_writes(&mut self, written: u64, state: &impl State) -> Result<(), Cause> {
        let core = state.core();
        let changed =
            (0..15).fold(0, |set, i| set | u64::from(core[i] != self.registers[i][0]) << i);
        if let Some(index) = named(changed & !written).next() {
            return Err(Cause::Emulator(format!("r{index} changed, but is not a destination")));
        }
        self.writes.clear();
        self.writes.extend(named(written & !(1 << PC)).map(|register| {
            let value = register.checked_sub(S0).map(|index| state.float(index));
            Write { register, value: Lanes([value.unwrap_or_else(|| core[usize::from(register)])]) }
        }));
        Ok(())
    }

    /// The running instruction moved `size` bytes, at most a word, with this value.
    pub fn access(&mut self, store: bool, address: u32, size: u8, value: u32) -> Result<(), Cause> {
        // Emulators do an exclusive store as a compare-and-swap, whose load hardware does not make.
        let is_storing = |i: &Instruction| matches!(i.op, Op::Transfer(t) if t.status().is_some());
        if !store && self.running().is_some_and(is_storing) {
            return Ok(());
        }
        let is_single = |i: &Instruction| match i.op {
            Op::Transfer(transfer) => transfer.form == crate::isa::Form::Single,
            _ => true,
        };
        let may_be_unaligned =
            self.spec.core.has(Feature::Mainline) && self.running().is_some_and(is_single);
        if !may_be_unaligned && !address.is_multiple_of(size.into()) {
            return Err(Cause::Unaligned(address));
        }
        let value = Lanes([value & byte_mask(size)]);
        let mut access =
            Access { store, size, lanes: 1, address: Lanes([address]), value, ..Access::default() };
        if !self.shadow.access_lane(0, &mut access)? {
            if !crate::devices::extents(&self.spec).iter().any(|e| e.contains(address)) {
                return Err(Cause::Unmapped { address, store });
            }
            access.describe_device(0);
        } else if access.value != value {
            let (found, stored) = (value[0], access.value[0]);
            return Err(Cause::Emulator(format!(
                "the emulator loaded {found:#x} from {address:#010x}, which holds {stored:#x}"
            )));
        }
        self.accesses.push(access);
        Ok(())
    }

    /// Answers the running instruction's read of a device register, or takes its write. The access
    /// is still to be reported like any other.
    pub fn device(&mut self, address: u32, size: u8, stored: Option<u32>) -> Result<u32, Cause> {
        self.shadow.access_device(0, (address, size), stored, self.cycles)
    }

    /// `output` comes from the emulator's own memory.
    pub fn outcome(&self, output: Vec<u8>) -> Result<Outcome, Cause> {
        if output != self.shadow.output(0) {
            return Err(Cause::Emulator("the emulator's memory differs from its stores".into()));
        }
        self.shadow.check_reply(0)?;
        let cycles = self.cycles - self.cycles_of_set_up;
        Ok(Outcome {
            output,
            returned: self.registers[0][0],
            instructions: self.instructions,
            cycles,
        })
    }
}
