//! The three read ports of the register file, which the decoder drives a cycle ahead of execution.
//!
//! The rule for 16-bit encodings is the one that Gao, Oswald and Page found on a Cortex-M3.

use emulation::Step;
use emulation::isa::{Instruction, Op, PC, Reg, SP, Source, Transfer};
use emulation::lanes::{Lanes, Mask};

use super::computes;

/// Calls `take` with each port and the register that it reads.
#[inline(always)]
pub fn fields(instruction: &Instruction, mut take: impl FnMut(usize, Reg)) {
    let read = match instruction.size {
        2 => narrow(instruction.encoding),
        _ => wide(&instruction.op),
    };
    for (port, register) in read.into_iter().enumerate() {
        register.filter(|&register| register < PC).inspect(|&register| take(port, register));
    }
}

/// Every register field is read, also one that only names the destination.
fn narrow(encoding: u32) -> [Option<Reg>; 3] {
    let low = |place: u32| Some((encoding >> place & 7) as Reg);
    let high = Some((encoding >> 3 & 15) as Reg);
    match encoding >> 8 {
        // Addition and subtraction of two registers.
        0x18..=0x1B => [low(0), low(6), low(3)],
        // Shifts, three-bit immediates, data processing, immediate offsets, extends and reverses.
        0x00..=0x1F | 0x40..=0x43 | 0x60..=0x8F | 0xB2 | 0xBA => [low(0), low(3), None],
        // Eight-bit immediates, loads from the PC or SP, and addresses made from them.
        0x20..=0x3F | 0x48..=0x4F | 0x98..=0xAF => [low(8), None, None],
        // High registers.
        0x44..=0x46 => [Some((encoding & 7 | encoding >> 4 & 8) as Reg), high, None],
        0x47 => [high, None, None],
        // Register offsets.
        0x50..=0x5F => [low(0), low(3), low(6)],
        // Stores to the stack, STM and LDM.
        0x90..=0x97 | 0xC0..=0xCF => [None, None, low(8)],
        0xB0 => [Some(SP), None, None],
        // CBZ and CBNZ.
        0xB1 | 0xB3 | 0xB9 | 0xBB => [low(0), None, None],
        _ => [None; 3],
    }
}

/// Nothing measured covers 32-bit encodings, so these read just the registers that they use.
fn wide(op: &Op) -> [Option<Reg>; 3] {
    let [first, second] = op.operands().map(|operand| match operand {
        Some(Source::Register(register)) => Some(register),
        _ => None,
    });
    let third = match *op {
        Op::Multiply { ra, .. } => ra,
        Op::Transfer(Transfer { store: true, ref registers, .. }) if registers.len() == 1 => {
            Some(registers[0])
        }
        _ => None,
    };
    [first, second, third]
}

/// Takes note of an instruction, after its own reads. Results are forwarded past the ports, so the
/// next instruction still reads the old value there. `unwritten` has one more than the number of the
/// register that was computed into, or zero, and then what that register held.
#[inline(always)]
pub fn follow<const N: usize>(unwritten: &mut [Lanes<N>; 2], step: &Step<N>, visiting: Mask) {
    let [register, old] = unwritten;
    register.update_where(visiting, |_, _| 0);
    if let ([write], true) = (step.writes, computes(&step.instruction.op)) {
        old.assign(&step.registers[usize::from(write.register)], step.executed);
        register.update_where(step.executed, |_, _| u32::from(write.register) + 1);
    }
}

/// What a port sees of `register`, which now holds `present`.
#[inline(always)]
pub fn read<'a, const N: usize>(
    [unwritten, old]: &[Lanes<N>; 2],
    register: Reg,
    present: &Lanes<N>,
    scratch: &'a mut Lanes<N>,
) -> &'a Lanes<N> {
    let number = u32::from(register) + 1;
    scratch
        .set(move |i| std::hint::select_unpredictable(unwritten[i] == number, old[i], present[i]));
    scratch
}
