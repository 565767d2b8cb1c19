//! QEMU as a remote emulator: its log shows the registers, and its GDB stub, on pipes, controls it.
//!
//! QEMU takes no devices of ours. Watchpoints stop it just before it would touch one, or memory that
//! its machine lacks, and the lab then carries out that one load or store.

mod boards;
mod link;

use std::sync::Arc;

use super::addressing::{float_writers, places};
use super::external::{Registers, Remote, Report, stops};
use super::observer::{IT_BITS, Observer, THUMB_BIT};
use super::process::{Process, Program};
use crate::devices;
use crate::fault::Cause;
use crate::isa::{Instruction, LR, Op, PC, Reg, S0};
use crate::memory::byte_mask;
use crate::spec::{Extent, Feature, Spec};
use boards::Board;
use link::{Link, Message};

/// QEMU searches its breakpoints at every instruction, so with more the log is the cheaper.
const MOST_BREAKPOINTS: usize = 64;
/// The stub's number for d0.
const FIRST_DOUBLE: u8 = 26;
const CPACR: u32 = 0xE000_ED88;
const FPU_ON: u32 = 0x00F0_0000;
/// `str r1, [r0]` and `bx lr`.
const STORE_AND_RETURN: [u8; 4] = [0x01, 0x60, 0x70, 0x47];

pub struct Qemu {
    link: Link,
    /// The memory that the machine lacks.
    gaps: Vec<Extent>,
    /// Ascending. The FPU's registers make the log four times as long, so it has them only from
    /// the first time that one of these runs.
    float_writers: Vec<u32>,
    runs_alone: bool,
}

impl Qemu {
    pub fn start(
        spec: &Arc<Spec>,
        program: &Program,
        version: [u32; 2],
        alone: bool,
    ) -> Result<Self, Cause> {
        let board = Board::choose(spec, version[0])?;
        let gaps = board.gaps(spec);
        let runs_alone = alone && gaps.is_empty();
        let mut command = program.command();
        // No serial line, network, monitor or semihosting: firmware has no way out.
        command.args(["-M", board.name, "-nodefaults", "-no-user-config", "-nic", "none"]);
        command.args(["-display", "none", "-S", "-gdb", "stdio"]);
        command.args(board.settings.iter().flat_map(|setting| ["-global", setting]));
        match (runs_alone, version >= [8, 1]) {
            (true, _) => command.args(["-accel", "tcg,tb-size=64"]),
            (_, true) => command.args(["-accel", "tcg,one-insn-per-tb=on,tb-size=64"]),
            (_, false) => command.args(["-accel", "tcg,tb-size=64", "-singlestep"]),
        };
        if !runs_alone {
            command.args(["-d", "cpu,nochain", "-D", "/dev/stdout"]);
        }
        let link = Link::new(Process::start("QEMU", program, command, [0, 1], spec.clone())?);
        let mut float_writers: Vec<_> = float_writers(spec).iter().map(|&(at, _)| at).collect();
        float_writers.sort_unstable();
        let mut qemu = Self { link, gaps, float_writers, runs_alone };
        // Asking for this selects the short list of registers, without those of the old FPA.
        qemu.link.ask("qXfer:features:read:target.xml:0,ffb")?;
        stops(spec).try_for_each(|address| qemu.link.order(&format!("Z0,{address:x},2")))?;
        if spec.core.has(Feature::Fpu) {
            qemu.switch_fpu_on(spec)?;
        }
        if runs_alone {
            return Ok(qemu);
        }
        for Extent { start, size } in devices::extents(spec).iter().chain(&qemu.gaps) {
            qemu.link.order(&format!("Z4,{start:x},{size:x}"))?;
        }
        match qemu.float_writers.len() {
            ..=MOST_BREAKPOINTS => qemu.break_at_float_writers('Z')?,
            _ => qemu.log_floats()?,
        }
        Ok(qemu)
    }

    /// The stub cannot write to a device's register, so the processor has to.
    fn switch_fpu_on(&mut self, spec: &Spec) -> Result<(), Cause> {
        let mut state = Registers { xpsr: THUMB_BIT, ..Registers::default() };
        state.core[..2].copy_from_slice(&[CPACR, FPU_ON]);
        state.core[usize::from(LR)..].copy_from_slice(&[spec.return_address | 1, spec.stack.start]);
        self.write(spec.stack.start, &STORE_AND_RETURN)?;
        self.resume(&state)?;
        while let Message::Record = self.link.next(&mut state)? {}
        self.write(spec.stack.start, &[0; STORE_AND_RETURN.len()])
    }

    /// `Z` sets the breakpoints, and `z` clears them.
    fn break_at_float_writers(&mut self, letter: char) -> Result<(), Cause> {
        self.float_writers.iter().try_for_each(|at| self.link.order(&format!("{letter}0,{at:x},2")))
    }

    fn log_floats(&mut self) -> Result<(), Cause> {
        self.link.logs_floats = true;
        self.link.order(&format!("qRcmd,{}", hex::encode("log cpu,fpu,nochain")))
    }

    fn writes_floats(&self, address: u32) -> bool {
        self.float_writers.binary_search(&address).is_ok()
    }

    fn lacks(&self, address: u32) -> bool {
        self.gaps.iter().any(|gap| gap.contains(address))
    }

    /// No record is logged at a breakpoint, so the registers have to be asked for.
    fn fetch_registers(&mut self, state: &mut Registers) -> Result<(), Cause> {
        let word = |bytes: &[u8], index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        if self.writes_floats(state.get(PC)) {
            for (pair, number) in state.floats.chunks_mut(2).zip(FIRST_DOUBLE..) {
                let bytes = self.link.fetch(&format!("p{number:x}"), 8)?;
                pair.copy_from_slice(&[word(&bytes, 0), word(&bytes, 1)]);
            }
        }
        let bytes = self.link.fetch("g", 4 * 17)?;
        state.core = std::array::from_fn(|index| word(&bytes, index));
        state.xpsr = word(&bytes, 16);
        Ok(())
    }

    fn set(&mut self, state: &mut Registers, register: Reg, value: u32) -> Result<(), Cause> {
        let Some(index) = register.checked_sub(S0) else {
            state.core[usize::from(register)] = value;
            return Ok(());
        };
        state.floats[usize::from(index)] = value;
        let pair = [index & !1, index | 1].map(|i| state.floats[usize::from(i)].to_le_bytes());
        let digits = hex::encode(pair.as_flattened());
        self.link.order(&format!("P{:x}={digits}", FIRST_DOUBLE + index / 2))
    }

    /// Carries out the load or store at which a watchpoint stopped QEMU, and goes on after it.
    fn stand_in(&mut self, mut state: Registers, observer: &mut Observer) -> Result<(), Cause> {
        let Some(&instruction @ Instruction { op: Op::Transfer(transfer), .. }) =
            observer.executing()
        else {
            return Err(self.link.garbled());
        };
        let size = transfer.size;
        state.core[usize::from(PC)] = instruction.next();
        for (register, address) in places(&transfer, observer) {
            let stored = transfer.store.then(|| observer.register(register) & byte_mask(size));
            let byte = |offset| observer.memory().byte(0, address.wrapping_add(offset));
            let held: Option<Vec<u8>> = (0..size.into()).map(byte).collect();
            let value = match held {
                Some(bytes) => bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)),
                None => observer.device(address, size, stored)?,
            };
            match stored {
                // A transfer may reach from a gap into memory that QEMU does have.
                Some(stored) if observer.memory().word(0, address).is_some() => {
                    for (offset, byte) in (0..size.into()).zip(stored.to_le_bytes()) {
                        self.write(address + offset, &[byte])?;
                    }
                }
                Some(_) => {}
                None => {
                    let sign = if transfer.signed { byte_mask(size) / 2 + 1 } else { 0 };
                    self.set(&mut state, register, (value ^ sign).wrapping_sub(sign))?;
                }
            }
        }
        if let Some(step) = transfer.writeback {
            self.set(
                &mut state,
                transfer.base,
                observer.register(transfer.base).wrapping_add(step),
            )?;
        }
        transfer.status().map_or(Ok(()), |status| self.set(&mut state, status, 0))?;
        let it = u32::from(instruction.next_it);
        state.xpsr = state.xpsr & !IT_BITS | (it & 3) << 25 | (it >> 2) << 10;
        self.resume(&state)
    }
}

impl Remote for Qemu {
    const NAME: &str = "QEMU";
    const REPORTS_ACCESSES: bool = false;

    fn runs_alone(&self) -> bool {
        self.runs_alone
    }

    fn next(&mut self, state: &mut Registers, observer: &mut Observer) -> Result<Report, Cause> {
        loop {
            let Message::Packet(stop) = self.link.next(state)? else { return Ok(Report::Step) };
            if !stop.starts_with(b"T05") {
                return Err(self.link.garbled());
            } else if memchr::memmem::find(&stop, b"watch").is_some() {
                self.stand_in(*state, observer)?;
                continue;
            }
            self.fetch_registers(state)?;
            if !self.writes_floats(state.get(PC)) {
                return Ok(Report::Stopped);
            }
            self.break_at_float_writers('z')?;
            self.log_floats()?;
            self.link.send("c")?;
        }
    }

    fn resume(&mut self, state: &Registers) -> Result<(), Cause> {
        let words = state.core.iter().chain([&state.xpsr]);
        let bytes: Vec<u8> = words.flat_map(|word| word.to_le_bytes()).collect();
        self.link.order(&format!("G{}", hex::encode(bytes)))?;
        self.link.send("c")
    }

    fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Cause> {
        if self.lacks(address) {
            return Ok(());
        }
        self.link.order(&format!("M{address:x},{:x}:{}", bytes.len(), hex::encode(bytes)))
    }

    fn read(&mut self, Extent { start, size }: Extent) -> Result<Option<Vec<u8>>, Cause> {
        let packet = format!("m{start:x},{size:x}");
        (!self.lacks(start)).then(|| self.link.fetch(&packet, size as usize)).transpose()
    }
}
