//! Collects the operations of a stretch, and knows which value each register and latch has.

use rustc_hash::FxHashMap;

use super::operations::{Kind, Operation};
use super::values::{FIRST_LATCH, Id, MOST_RESULTS, STATE, Values};
use crate::isa::{PC, Reg};
use crate::lanes::Mask;

pub struct Builder<'a> {
    values: &'a mut Values,
    state: [Id; STATE],
    known: FxHashMap<(Kind, [Id; 4], u32), Id>,
    lacks_names: bool,
    pub(super) operations: Vec<Operation>,
    pub(super) results: u32,
    /// The parts of the state that it needs as they were at its start.
    pub(super) reads: Mask,
    /// Of the present instruction.
    pub(super) address: u32,
}

impl<'a> Builder<'a> {
    pub(super) fn new(values: &'a mut Values) -> Self {
        let state = std::array::from_fn(|part| Id(part as u16));
        let (known, lacks_names, operations, results, reads, address) = Default::default();
        Self { values, state, known, lacks_names, operations, results, reads, address }
    }

    /// As it is before the present instruction.
    pub fn register(&mut self, register: Reg) -> Id {
        match register {
            PC => self.constant(self.address.wrapping_add(4)),
            _ => self.part(register.into()),
        }
    }

    pub fn latch(&mut self, latch: usize) -> Id {
        self.part(FIRST_LATCH + latch)
    }

    pub fn set_latch(&mut self, latch: usize, value: Id, condition: Id) {
        self.set_part(FIRST_LATCH + latch, value, condition);
    }

    pub fn constant(&mut self, word: u32) -> Id {
        let id = self.values.constant(word);
        self.lacks_names |= id.is_none();
        id.unwrap_or(Id::ZERO)
    }

    /// The result of an operation that does not touch memory.
    pub fn compute<const K: usize>(&mut self, kind: Kind, inputs: [Id; K], detail: u32) -> Id {
        let inputs = std::array::from_fn(|k| inputs.get(k).copied().unwrap_or(Id::ZERO));
        let [a, b, c, _] = inputs;
        match (kind, self.values.as_constant(a), self.values.as_constant(b)) {
            (Kind::Add | Kind::Sub | Kind::Orr | Kind::Eor | Kind::Bic, _, Some(0)) => return a,
            (Kind::And, _, Some(u32::MAX)) => return a,
            (Kind::Choose, Some(condition), _) => return if condition != 0 { b } else { c },
            (Kind::Equal, Some(a), Some(b)) => return if a == b { Id::ONES } else { Id::ZERO },
            (Kind::Eor, Some(a), Some(b)) => return self.constant(a ^ b),
            (Kind::And, Some(a), Some(b)) => return self.constant(a & b),
            _ => {}
        }
        if let Some(&id) = self.known.get(&(kind, inputs, detail)) {
            return id;
        }
        let id = self.push(kind, inputs, detail, 1);
        self.known.insert((kind, inputs, detail), id);
        id
    }

    /// An operation whose second input is a constant.
    pub fn with(&mut self, kind: Kind, first: Id, second: u32) -> Id {
        let second = self.constant(second);
        self.compute(kind, [first, second], 0)
    }

    pub(super) fn part(&mut self, part: usize) -> Id {
        let id = self.state[part];
        self.reads |= Mask::from(usize::from(id.0) == part) << part;
        id
    }

    pub(super) fn set_part(&mut self, part: usize, value: Id, condition: Id) {
        self.state[part] = if condition == Id::ONES {
            value
        } else {
            let old = self.part(part);
            self.compute(Kind::Choose, [condition, value, old], 0)
        };
    }

    /// Gives the first of its `results`.
    pub(super) fn push(&mut self, kind: Kind, inputs: [Id; 4], detail: u32, results: u32) -> Id {
        let out = Id(STATE as u16 + self.results.min(MOST_RESULTS) as u16);
        self.results += results;
        self.operations.push(Operation { kind, out, inputs, detail });
        out
    }

    pub(super) fn fits(&self) -> bool {
        self.results <= MOST_RESULTS && !self.lacks_names
    }

    /// The copies, as (to, from), that bring the state up to date, and the parts that they change.
    pub(super) fn moves(&self) -> (Vec<[Id; 2]>, Mask) {
        let changed = (0..STATE).filter(|&part| usize::from(self.state[part].0) != part);
        let writes = changed.clone().fold(0, |writes: Mask, part| writes | 1 << part);
        let (mut saving, mut moves) = (Vec::new(), Vec::new());
        for part in changed {
            let mut from = self.state[part];
            // An earlier copy would overwrite it.
            if usize::from(from.0) < part && writes >> from.0 & 1 != 0 {
                let saved = Id((STATE + MOST_RESULTS as usize + saving.len()) as u16);
                saving.push([saved, std::mem::replace(&mut from, saved)]);
            }
            moves.push([Id(part as u16), from]);
        }
        ([saving, moves].concat(), writes)
    }
}
