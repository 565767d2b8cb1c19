//! Which value of the graph each register and byte holds, in a whole batch of traces.
//!
//! Where the lanes part, a place holds a function of all that any of them put there.

use emulation::isa::*;
use emulation::lanes::{Lanes, Mask, each, first, union};
use emulation::spec::Spec;
use emulation::{Access, Copied, Place, Step};
use rustc_hash::FxHashMap;

use super::graph::{CONSTANT, Graph, Id, Share, UNKNOWN};

/// What one byte of a trace's input is.
#[derive(Clone, Copy)]
pub enum Input {
    Public,
    Random { is_uniform: bool },
    Share(Share),
}

#[derive(Clone, Copy)]
enum Byte {
    /// Becomes a variable, with its neighbours, when it is first read.
    Unread { is_uniform: bool },
    /// A value, and which of its bytes.
    Of(Id, u8),
}

pub struct State<'a, const N: usize> {
    pub graph: Graph,
    spec: &'a Spec,
    inputs: &'a [Input],
    /// What a stub or the generator gives.
    born: Input,
    pub registers: [Id; REGISTERS],
    flags: [Id; 8],
    bytes: FxHashMap<u32, Byte>,
}

/// The values that one load or store touched.
#[derive(Clone, Copy)]
pub struct Touched {
    pub address: Id,
    pub value: Id,
    /// The aligned words around it, before and after.
    pub words: [Id; 2],
    /// What a store overwrote.
    pub old: Id,
}

/// The bits that differ between lanes.
pub fn varying<const N: usize>(word: &Lanes<N>) -> u32 {
    union::<N>(|i| word[i] ^ word[0])
}

impl<'a, const N: usize> State<'a, N> {
    pub fn new(spec: &'a Spec, inputs: &'a [Input], born: Input) -> Self {
        let (graph, flags, bytes) = Default::default();
        Self { graph, spec, inputs, born, registers: [CONSTANT; REGISTERS], flags, bytes }
    }

    pub fn start(&mut self) {
        let addresses = self.spec.inputs.iter().flat_map(|each| each.start..each.start + each.size);
        for (address, &input) in addresses.zip(self.inputs) {
            let byte = self.byte_of(input);
            self.bytes.insert(address, byte);
        }
    }

    pub fn call(&mut self) {
        (self.registers, self.flags) = ([CONSTANT; REGISTERS], Default::default());
    }

    fn byte_of(&mut self, input: Input) -> Byte {
        match input {
            Input::Public => Byte::Of(CONSTANT, 0),
            Input::Random { is_uniform } => Byte::Unread { is_uniform },
            Input::Share(share) => Byte::Of(self.graph.share(share), 0),
        }
    }

    fn newborn(&mut self) -> Id {
        match self.byte_of(self.born) {
            Byte::Unread { is_uniform } => self.graph.variable(is_uniform),
            Byte::Of(id, _) => id,
        }
    }

    /// The lab wrote `size` bytes in one lane, or r0 if there is no address.
    pub fn stubbed(&mut self, address: Option<u32>, size: u32) {
        let Some(start) = address else {
            return (0..1 + usize::from(size > 4)).for_each(|r| self.registers[r] = self.newborn());
        };
        let byte = self.byte_of(self.born);
        self.bytes.extend((0..size).map(|offset| (start.wrapping_add(offset), byte)));
    }

    /// The lab moved a value in one lane, as it does in all.
    pub fn copied(&mut self, Copied { from, to, size, filled, keeps_bits }: Copied) {
        let value = match from {
            Place::Register(register) => self.registers[usize::from(register)],
            Place::Memory(start) => self.read(start, size),
        };
        let value = if keeps_bits { value } else { self.graph.function([value]) };
        match to {
            Place::Register(register) => self.registers[usize::from(register)] = value,
            Place::Memory(start) => {
                self.bytes.extend((0..filled).map(|i| (start + u32::from(i), Byte::Of(value, i))));
            }
        }
    }

    fn read(&mut self, start: u32, size: u8) -> Id {
        let mut variables = [None; 2];
        let mut parts = Vec::new();
        for offset in 0..size {
            let Some(byte) = self.bytes.get_mut(&start.wrapping_add(offset.into())) else {
                continue;
            };
            if let Byte::Unread { is_uniform } = *byte {
                let variable = &mut variables[usize::from(is_uniform)];
                *byte = Byte::Of(
                    *variable.get_or_insert_with(|| self.graph.variable(is_uniform)),
                    offset,
                );
            }
            if let Byte::Of(id @ 1.., part) = *byte {
                parts.push((id, part));
            }
        }
        // Different bytes of one value are as uniform as that value.
        match parts[..] {
            [(id, _), ..]
                if parts.windows(2).all(|two| two[0].0 == two[1].0 && two[0].1 < two[1].1) =>
            {
                id
            }
            _ => self.graph.function(parts.iter().map(|&(id, _)| id)),
        }
    }

    fn read_all(&mut self, starts: &[u32], size: u8) -> Id {
        if let [start] = *starts {
            return self.read(start, size);
        }
        let parts: Vec<_> = starts.iter().map(|&start| self.read(start, size)).collect();
        self.graph.function(parts)
    }

    /// Updates memory, and says what moved.
    fn access(&mut self, access: &Access<N>, address: Id, stored: Id) -> Touched {
        let mut starts: Vec<_> = each(access.lanes).map(|lane| access.address[lane]).collect();
        starts.sort_unstable();
        starts.dedup();
        let ends = starts.iter().map(|start| start.wrapping_add(u32::from(access.size) - 1));
        let mut words: Vec<_> =
            starts.iter().copied().chain(ends).map(|start| start & !3).collect();
        words.dedup();
        let is_whole = access.lanes == first(N);
        let mut old = self.read_all(&starts, access.size);
        if old == CONSTANT && address == CONSTANT && !access.store && !starts.is_empty() {
            let is_generator = self.spec.rngs.iter().any(|rng| rng.start + 8 == starts[0]);
            old = match is_whole && varying(&access.value) != 0 {
                _ if is_generator => self.newborn(),
                true => UNKNOWN,
                false => CONSTANT,
            };
        }
        let before = self.read_all(&words, 4);
        if !access.store {
            let value = if address == CONSTANT { old } else { self.graph.function([old, address]) };
            let word = self.graph.function([before, old, address]);
            return Touched { address, value, words: [word; 2], old };
        }
        for &start in &starts {
            let own = if is_whole && starts.len() == 1 && address == CONSTANT {
                stored
            } else {
                let kept = self.read(start, access.size);
                self.graph.function([kept, stored, address])
            };
            let bytes = (0..access.size).map(|i| (start.wrapping_add(i.into()), Byte::Of(own, i)));
            self.bytes.extend(bytes);
        }
        Touched { address, value: stored, words: [before, self.read_all(&words, 4)], old }
    }

    /// The result of an instruction that keeps a mask uniform, if it is one.
    fn permuted(&mut self, step: &Step<N>) -> Option<Id> {
        let register =
            |r: Reg| (self.registers[usize::from(r)], varying(&step.registers[usize::from(r)]));
        let [write] = step.writes else { return None };
        let (kind, rn, operand) = match step.instruction.op {
            Op::Alu { kind, rn, operand, .. } => (kind, rn, operand),
            Op::Extract { signed: false, rn: rm, .. }
            | Op::Extend { signed: false, rn: None, rm, .. } => {
                return Some(register(rm).0);
            }
            Op::Copy { first: (_, from), second: None } => return Some(register(from).0),
            _ => return None,
        };
        let first = rn.map_or((CONSTANT, 0), register);
        let second = match operand {
            Operand::Immediate { .. } => (CONSTANT, 0),
            Operand::Register(rm) => register(rm),
            Operand::Shifted { rm, shift, amount } => {
                let (id, bits) = register(rm);
                match shift {
                    Shift::Lsl => (id, bits.unbounded_shl(amount)),
                    Shift::Lsr => (id, bits.unbounded_shr(amount)),
                    Shift::Ror => (id, bits.rotate_right(amount)),
                    Shift::Asr => return None,
                }
            }
            Operand::ShiftedByRegister { rm, shift: Shift::Lsl | Shift::Lsr | Shift::Ror, rs }
                if kind == Alu::Mov && register(rs).0 == CONSTANT =>
            {
                return Some(register(rm).0);
            }
            _ => return None,
        };
        let changing = varying(&write.value);
        let permutes = |(mask, bits): (Id, u32), (other, _): (Id, u32)| match kind {
            _ if mask == CONSTANT => false,
            Alu::Eor | Alu::Mov | Alu::Mvn => changing & !bits == 0,
            Alu::Add | Alu::Sub | Alu::Rsb => bits == !0,
            Alu::And | Alu::Bic | Alu::Orr | Alu::Orn => other == CONSTANT,
            Alu::Adc | Alu::Sbc => false,
        };
        [(first, second), (second, first)]
            .into_iter()
            .filter(|&(mask, other)| permutes(mask, other))
            .find_map(|(mask, other)| self.graph.hidden(mask.0, other.0, permutes(other, mask)))
    }

    /// Follows an instruction up to its results, which `commit` then puts in place. Returns a
    /// function of all that it read, the value of each write, and what each access touched.
    pub fn execute(&mut self, step: &Step<N>) -> (Id, Vec<Id>, Vec<Touched>) {
        let (instruction, is_whole) = (step.instruction, step.executed == first(N));
        for register in named(instruction.reads).map(usize::from).filter(|_| is_whole) {
            let word = &step.registers[register];
            if varying(word) == 0 {
                self.registers[register] = CONSTANT;
            } else if self.registers[register] == CONSTANT {
                // Nothing that varies went there, so a branch chose among constants.
                self.registers[register] = UNKNOWN;
            }
        }
        for (_, start, bytes) in step.memory.draw().into_iter().flat_map(|draw| &draw.stored) {
            let stored =
                (0..bytes.len() as u32).map(|i| (start.wrapping_add(i), Byte::Of(UNKNOWN, 0)));
            self.bytes.extend(stored);
        }
        let tested = instruction.op.flags_read() | flag::tested_by(instruction.condition);
        let flags = each(tested.into()).map(|flag| self.flags[flag]);
        let read = named(instruction.reads).map(|register| self.registers[usize::from(register)]);
        let read = self.graph.function(read.chain(flags));
        let (mut results, mut touched) = (vec![read; step.writes.len()], Vec::new());
        if let Op::Transfer(transfer) = &instruction.op {
            let pointers = [Some(transfer.base), transfer.index.map(|(rm, _)| rm)];
            let pointers = pointers.into_iter().flatten().map(|r| self.registers[usize::from(r)]);
            let address = self.graph.function(pointers);
            results.fill(address);
            for (access, &register) in step.accesses.iter().zip(transfer.registers.iter()) {
                let moved = self.access(access, address, self.registers[usize::from(register)]);
                let to = step.writes.iter().position(|write| write.register == register);
                if let Some(to) = to.filter(|_| !access.store) {
                    results[to] = if transfer.signed {
                        self.graph.function([moved.value])
                    } else {
                        moved.value
                    };
                }
                touched.push(moved);
            }
        } else if let Some(result) = self.permuted(step).filter(|_| is_whole) {
            results[0] = result;
        }
        (read, results, touched)
    }

    pub fn commit(&mut self, step: &Step<N>, read: Id, results: &[Id]) {
        for (write, &result) in step.writes.iter().zip(results) {
            let register = usize::from(write.register);
            self.registers[register] =
                self.replaced(self.registers[register], result, step.executed);
        }
        for flag in each(step.instruction.op.flags_written().into()) {
            self.flags[flag] = self.replaced(self.flags[flag], read, step.executed);
        }
    }

    /// What a place holds once these lanes have put `new` in it.
    pub fn replaced(&mut self, old: Id, new: Id, lanes: Mask) -> Id {
        match lanes {
            0 => old,
            _ if lanes == first(N) => new,
            _ => self.graph.function([old, new]),
        }
    }
}
