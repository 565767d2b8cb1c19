//! The words of an instruction that can feed a component, and the place that each goes to.

mod alu;
pub mod operands;
pub mod ports;

use emulation::isa::{Op, Reg, Source, named};
use emulation::lanes::{Lanes, Mask};
use emulation::{Access, Step, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    /// The state registers of accelerators, also while an instruction's condition fails.
    Accelerators,
    /// Each value written to a register.
    Written,
    /// Those of them that no load, store or branch wrote.
    Computed,
    /// The bytes of each load.
    Loaded,
    /// The bytes of each store.
    Stored,
    /// The same, with a byte or halfword repeated to fill the bus.
    StoredInAllLanes,
    /// The whole register behind each store.
    StoredRegisters,
    /// The bytes of each load and store.
    Moved,
    /// The cells that a store overwrites.
    Cells,
    /// The aligned words of each load and store.
    BusWords,
    /// Those of loads alone.
    LoadedWords,
    Addresses,
    /// The two operands, immediates included.
    Operands,
    /// The two operands, where they are registers.
    RegisterOperands,
    /// The registers that the decoder reads, whether they are used or not.
    ReadPorts,
    AluOutput,
}

/// Where a word goes.
#[derive(Clone, Copy)]
pub enum Place<'a, const N: usize> {
    Register(Reg),
    /// The word holds the bits that this store flipped.
    Cell(&'a Access<N>),
    Latch(usize),
}

impl Feed {
    /// Whether it reads the parts of an access that an engine fills in only when asked.
    pub fn needs_addresses(self) -> bool {
        matches!(self, Feed::Loaded | Feed::Moved | Feed::Addresses)
    }

    /// Whether its words stay in latches, which must be followed outside the window too.
    pub const fn is_latched(self) -> bool {
        !matches!(self, Feed::Accelerators | Feed::Written | Feed::Computed | Feed::Cells)
    }

    /// How many latches it fills.
    pub const fn latches(self) -> usize {
        match self {
            Feed::ReadPorts => 3,
            Feed::Operands | Feed::RegisterOperands => 2,
            _ => self.is_latched() as usize,
        }
    }

    /// Calls `take` with each word's place, the word and its lanes, in the same order on every
    /// engine. `Accelerators` gives counts rather than words, and so nothing here.
    #[inline(always)]
    pub fn each<const N: usize>(
        self,
        step: &Step<N>,
        (visiting, unwritten): (Mask, &[Lanes<N>; 2]),
        scratch: &mut Lanes<N>,
        take: &mut impl FnMut(Place<N>, &Lanes<N>, Mask),
    ) {
        let (op, executed) = (&step.instruction.op, step.executed);
        let stores = step.accesses.iter().filter(|access| access.store);
        let register = |register: Reg| &step.registers[usize::from(register)];
        match self {
            Feed::ReadPorts => ports::fields(step.instruction, |port, read| {
                let word = ports::read(unwritten, read, register(read), scratch);
                take(Place::Latch(port), word, visiting);
            }),
            _ if executed == 0 => {}
            Feed::Accelerators => {}
            Feed::Computed if !computes(op) => {}
            Feed::Written | Feed::Computed => written(step, |write| {
                take(Place::Register(write.register), &write.value, executed);
            }),
            Feed::Loaded | Feed::Moved => {
                for access in step.accesses.iter().filter(|a| !a.store || self == Feed::Moved) {
                    take(Place::Latch(0), &access.value, access.lanes);
                }
            }
            Feed::Stored => stores.for_each(|a| take(Place::Latch(0), a.moved(), a.lanes)),
            Feed::StoredInAllLanes => stores.for_each(|access| {
                let repeat = [0x0101_0101, 0x0001_0001, 1][usize::from(access.size / 2)];
                let moved = access.moved();
                scratch.set(|i| moved[i].wrapping_mul(repeat));
                take(Place::Latch(0), scratch, access.lanes);
            }),
            Feed::StoredRegisters => {
                for (access, &source) in stores.zip(operands::stored(op)) {
                    take(Place::Latch(0), register(source), access.lanes);
                }
            }
            Feed::Cells => stores.for_each(|access| {
                for flipped in &access.flipped[..access.words()] {
                    take(Place::Cell(access), flipped, access.lanes);
                }
            }),
            Feed::BusWords | Feed::LoadedWords => {
                for access in step.accesses.iter().filter(|a| !a.store || self == Feed::BusWords) {
                    for word in &access.after[..access.words()] {
                        take(Place::Latch(0), word, access.lanes);
                    }
                }
            }
            Feed::Addresses => {
                step.accesses.iter().for_each(|a| take(Place::Latch(0), &a.address, a.lanes));
            }
            Feed::Operands => operands::all(op, |latch, source| {
                let word = match source {
                    Source::Register(source) => register(source),
                    Source::Constant(value) => {
                        scratch.splat(value);
                        &*scratch
                    }
                };
                take(Place::Latch(latch), word, executed);
            }),
            Feed::RegisterOperands => operands::registers(op, |latch, source| {
                take(Place::Latch(latch), register(source), executed);
            }),
            Feed::AluOutput => {
                alu::outputs(step, scratch, |word| take(Place::Latch(0), word, executed));
            }
        }
    }
}

/// Whether the registers that it writes get results of data processing.
pub fn computes(op: &Op) -> bool {
    !matches!(op, Op::Transfer(_) | Op::Branch { .. } | Op::BranchRegister { .. })
}

/// By ascending register, since engines list them in different orders.
#[inline(always)]
fn written<const N: usize>(step: &Step<N>, mut take: impl FnMut(&Write<N>)) {
    if let [write] = step.writes {
        return take(write);
    }
    for register in named(step.instruction.writes) {
        step.writes.iter().filter(|write| write.register == register).for_each(&mut take);
    }
}
