//! Makes an engine of an emulator in another process.
//!
//! The emulator runs ahead and streams its reports. It waits for the lab only where a call returns,
//! at a stub that has work to do, and at a device.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::addressing::{bad_access, check_jump, places, table_entry};
use super::observer::{Observer, State, THUMB_BIT};
use super::prologue::Prologue;
use super::uncounted;
use crate::devices::bit_band_target;
use crate::engine::{Engine, Outcome, Probe, Silent, Trace};
use crate::fault::{Cause, Fault};
use crate::isa::{Form, LR, Op, PC, Reg, S0, SP};
use crate::lockstep::Lockstep;
use crate::spec::{Extent, Spec, StubAction};

/// Memory is compared and restored in aligned pieces of this many bytes.
const PIECE: u32 = 1024;
/// A call this long is tried on the fast engine, where an endless loop shows far sooner.
const SUSPICIOUSLY_LONG: u64 = 500_000;
/// An emulator that is interrupted reports an instruction again; only `b .` does so this often.
const MOST_ECHOES: u32 = 64;
const EXCEPTION_NUMBER: u32 = 0x1FF;

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub core: [u32; 16],
    pub xpsr: u32,
    pub floats: [u32; 32],
}

impl Registers {
    pub fn get(&self, register: Reg) -> u32 {
        match register.checked_sub(S0) {
            Some(index) => self.float(index),
            None => self.core[usize::from(register)],
        }
    }
}

impl State for Registers {
    fn core(&self) -> &[u32; 16] {
        &self.core
    }

    fn xpsr(&self) -> u32 {
        self.xpsr
    }

    fn float(&self, index: u8) -> u32 {
        self.floats[usize::from(index)]
    }
}

pub enum Report {
    /// An instruction is about to run.
    Step,
    /// The same at one of the `stops`, where it waits for `resume`.
    Stopped,
    Access {
        store: bool,
        address: u32,
        size: u8,
        value: u32,
    },
}

pub trait Remote: Send {
    const NAME: &str;
    /// If not, accesses are worked out from the registers before and after.
    const REPORTS_ACCESSES: bool;

    /// If so, it reports nothing but stops.
    fn runs_alone(&self) -> bool;
    /// The next report. Devices are answered through `observer` on the way.
    fn next(&mut self, state: &mut Registers, observer: &mut Observer) -> Result<Report, Cause>;
    /// Goes on from a stop with these core registers, the PC among them.
    fn resume(&mut self, state: &Registers) -> Result<(), Cause>;
    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Cause>;
    /// Nothing if the emulator leaves this memory to the lab.
    fn read(&mut self, piece: Extent) -> Result<Option<Vec<u8>>, Cause>;
}

/// Where an emulator MUST stop. Each place holds `bx lr`.
pub fn stops(spec: &Spec) -> impl Iterator<Item = u32> {
    let busy = spec.stubs.iter().filter(|s| s.action != StubAction::Nothing || s.returns.is_some());
    busy.map(|stub| stub.address).chain([spec.return_address])
}

fn pieces(start: u32, size: usize) -> impl Iterator<Item = u32> {
    start / PIECE..(u64::from(start) + size as u64).div_ceil(PIECE.into()) as u32
}

/// What `extent` has of a piece.
fn within(piece: u32, extent: Extent) -> Option<Extent> {
    let start = extent.start.max(piece * PIECE);
    let last = (extent.start + (extent.size - 1)).min(piece * PIECE + (PIECE - 1));
    (start <= last).then(|| Extent { start, size: last - start + 1 })
}

pub struct External<R> {
    spec: Arc<Spec>,
    remote: R,
    observer: Observer,
    prologue: Prologue,
    state: Registers,
    /// The pieces of RAM that may differ from the initial image.
    dirty: BTreeSet<u32>,
}

impl<R: Remote> External<R> {
    /// `remote` MUST be at a stop, with memory all zero.
    pub fn new(spec: Arc<Spec>, mut remote: R) -> Result<Self, Cause> {
        for region in &spec.regions {
            let touched = pieces(region.extent.start, region.image.len());
            for Extent { start, size } in touched.filter_map(|piece| within(piece, region.extent)) {
                let bytes =
                    &region.image[(start - region.extent.start) as usize..][..size as usize];
                if bytes.iter().any(|&byte| byte != 0) {
                    remote.write(start, bytes)?;
                }
            }
        }
        let (observer, prologue) = (Observer::new(spec.clone()), Prologue::new(&spec));
        let state = Registers { xpsr: THUMB_BIT, ..Registers::default() };
        Ok(Self { spec, remote, observer, prologue, state, dirty: BTreeSet::new() })
    }

    /// The RAM in these pieces, as the shadow memory has it.
    fn expected(&self, pieces: impl IntoIterator<Item = u32>) -> Vec<(Extent, Vec<u8>)> {
        let ram = || self.spec.regions.iter().filter(|region| region.writable);
        let parts = pieces.into_iter().flat_map(|p| ram().filter_map(move |r| within(p, r.extent)));
        parts.map(|part| (part, self.shadowed(part))).collect()
    }

    fn shadowed(&self, Extent { start, size }: Extent) -> Vec<u8> {
        let word = |address| self.observer.memory().word(0, address).expect("mapped").to_le_bytes();
        (start..start + size).step_by(4).flat_map(word).collect()
    }

    fn upload(&mut self, pieces: impl IntoIterator<Item = u32>) -> Result<(), Cause> {
        let parts = self.expected(pieces);
        parts.iter().try_for_each(|(part, bytes)| self.remote.write(part.start, bytes))
    }

    /// Passes on bytes that the lab has put into the shadow memory.
    fn share(&mut self, start: u32, size: usize) -> Result<(), Cause> {
        self.dirty.extend(pieces(start, size));
        self.upload(pieces(start, size))
    }

    /// These alone, as the shadow memory knows nothing of what an emulator did on its own.
    fn upload_words(&mut self, start: u32, size: usize) -> Result<(), Cause> {
        self.dirty.extend(pieces(start, size));
        self.remote.write(start, &self.shadowed(Extent { start, size: size as u32 }))
    }

    fn confirm_memory(&mut self) -> Result<(), Cause> {
        for (part, expected) in self.expected(self.dirty.iter().copied()) {
            let Some(found) = self.remote.read(part)? else { continue };
            if let Some(offset) = (0..expected.len()).find(|&i| found.get(i) != expected.get(i)) {
                let (name, address) = (R::NAME, part.start + offset as u32);
                let message = format!("{name}'s memory at {address:#010x} differs from its stores");
                return Err(Cause::Emulator(message));
            }
        }
        Ok(())
    }

    fn enter(&mut self, call: usize) -> Result<(), Cause> {
        let core = std::array::from_fn(|register| self.observer.register(register as Reg));
        let floats = (S0..S0 + 32).flat_map(|float| self.observer.register(float).to_le_bytes());
        let Prologue { start, later, ref code } = self.prologue;
        let scratch: Vec<u8> = code.iter().copied().chain(floats).collect();
        self.state.core = core;
        self.state.core[..3].copy_from_slice(&[0, 0, start + code.len() as u32]);
        self.state.core[usize::from(LR)] = self.spec.return_address | 1;
        self.state.core[usize::from(PC)] = if call == 0 { start } else { later };
        self.remote.write(start, &scratch)?;
        self.remote.resume(&self.state)?;
        self.wait_for_stop()?;
        self.upload_words(start, scratch.len())?;
        if let stacked @ 1.. = self.spec.calls[call].on_stack().len() {
            self.upload_words(core[usize::from(SP)], 4 * stacked)?;
        }
        self.state.core = core;
        self.remote.resume(&self.state)
    }

    fn check_no_exception(&self) -> Result<(), Cause> {
        match self.state.xpsr & EXCEPTION_NUMBER {
            0 => Ok(()),
            number => Err(Cause::Emulator(format!("{} took exception {number}", R::NAME))),
        }
    }

    /// Follows a call until it returns.
    fn follow(&mut self, trace: Trace, probe: &mut dyn Probe<1>) -> Result<(), Fault> {
        let (mut previous, mut echoes) = (None, 0);
        loop {
            let report = self.remote.next(&mut self.state, &mut self.observer);
            let report = report.and_then(|report| self.check_no_exception().map(|()| report));
            let is_stopped =
                match report.map_err(|e| bad_access(&mut self.observer).unwrap_or(e))? {
                    Report::Access { store, address, size, value } => {
                        self.access(store, address, size, value)?;
                        continue;
                    }
                    report => matches!(report, Report::Stopped),
                };
            let present = Some((self.state.core, self.state.xpsr));
            echoes =
                if std::mem::replace(&mut previous, present) == present { echoes + 1 } else { 0 };
            if (1..MOST_ECHOES).contains(&echoes) && !is_stopped {
                continue;
            }
            if !R::REPORTS_ACCESSES {
                self.derive_accesses()?;
            }
            let effect = self.observer.report(&self.state, probe)?;
            if self.observer.running().is_none() {
                return Ok(());
            }
            if let Some(jump) = self.observer.executing().filter(|i| i.jumps()) {
                check_jump(&self.spec, jump, &self.observer)?;
            }
            if is_stopped {
                if let Some((address, bytes)) = effect.and_then(|effect| effect.filled) {
                    self.share(address, bytes.len())?;
                }
                for register in [0, 1, LR] {
                    self.state.core[usize::from(register)] = self.observer.register(register);
                }
                self.state.core[usize::from(PC)] = self.state.get(LR) & !1;
                self.remote.resume(&self.state)?;
            }
            if self.observer.instructions() == SUSPICIOUSLY_LONG
                && let Err(fault @ Fault { cause: Cause::Endless(_) | Cause::Polling { .. }, .. }) =
                    Lockstep::<1>::new(self.spec.clone()).run(&[trace], &mut Silent)
            {
                return Err(fault);
            }
        }
    }

    fn access(&mut self, store: bool, address: u32, size: u8, value: u32) -> Result<(), Cause> {
        if store {
            let byte = bit_band_target(self.spec.core, address).map_or(address, |(byte, _)| byte);
            self.dirty.extend(pieces(byte, size.into()));
        }
        self.observer.access(store, address, size, value)
    }

    /// Stored values are those of the registers before, and loaded ones those of the registers now.
    fn derive_accesses(&mut self) -> Result<(), Cause> {
        let Some(&instruction) = self.observer.executing() else { return Ok(()) };
        match instruction.op {
            Op::Transfer(transfer) => {
                if matches!(transfer.form, Form::Exclusive { status: Some(r) } if self.state.get(r) != 0)
                {
                    return Ok(());
                }
                for (register, address) in places(&transfer, &self.observer) {
                    let value = match transfer.store {
                        true => self.observer.register(register),
                        false => self.state.get(register) | u32::from(register == PC),
                    };
                    self.access(transfer.store, address, transfer.size, value)?;
                }
                Ok(())
            }
            Op::TableBranch { rn, rm, size } => {
                let entry = self.state.get(PC).wrapping_sub(instruction.next()) / 2;
                self.access(false, table_entry(rn, rm, size, &self.observer), size, entry)
            }
            _ => Ok(()),
        }
    }

    fn wait_for_stop(&mut self) -> Result<(), Cause> {
        while !matches!(self.remote.next(&mut self.state, &mut self.observer)?, Report::Stopped) {
            self.check_no_exception()?;
        }
        Ok(())
    }

    /// Reads the outputs from an emulator that ran alone.
    fn collect(&mut self) -> Result<Outcome, Cause> {
        let ram = self.spec.regions.iter().filter(|region| region.writable);
        self.dirty.extend(ram.flat_map(|region| pieces(region.extent.start, region.image.len())));
        let mut output = Vec::new();
        for &extent in &self.spec.outputs {
            let touched = pieces(extent.start, extent.size as usize);
            for part in touched.filter_map(|piece| within(piece, extent)) {
                output.extend(self.remote.read(part)?.expect("alone, it holds all memory"));
            }
        }
        Ok(uncounted(output, self.state.core[0]))
    }
}

impl<R: Remote> Engine<1> for External<R> {
    fn run(&mut self, traces: &[Trace], probe: &mut dyn Probe<1>) -> Result<Vec<Outcome>, Fault> {
        let spec = self.spec.clone();
        self.observer.start(traces[0], probe);
        let buffers = spec.inputs.iter().chain(&spec.outputs);
        let buffers: BTreeSet<_> = buffers.flat_map(|e| pieces(e.start, e.size as usize)).collect();
        self.upload(&self.dirty | &buffers)?;
        self.dirty = buffers;
        for call in 0..spec.calls.len() {
            self.observer.call(call, probe)?;
            self.enter(call)?;
            if self.remote.runs_alone() {
                self.wait_for_stop()?;
                continue;
            }
            self.follow(traces[0], probe).map_err(|fault| {
                let running = self.observer.running().map(|instruction| instruction.address);
                Fault { address: fault.address.or(running), ..fault }
            })?;
            self.observer.returned(call, probe)?;
            for (address, bytes) in std::mem::take(&mut self.observer.delivered) {
                self.dirty.extend(pieces(address, bytes.len()));
                self.remote.write(address, &bytes)?;
            }
            self.confirm_memory()?;
        }
        if self.remote.runs_alone() {
            return Ok(vec![self.collect()?]);
        }
        Ok(vec![self.observer.outcome(self.observer.memory().output(0))?])
    }
}
