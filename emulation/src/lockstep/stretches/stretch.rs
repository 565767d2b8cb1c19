//! Divides a block into stretches, and instructions that are left to the general path.

use std::ops::Range;

use super::builder::Builder;
use super::follower::{Follower, Plan};
use super::lowering::{is_common, lower};
use super::operations::{Kind, Operation};
use super::values::{Id, Values};
use crate::cores::Core;
use crate::cycles;
use crate::isa::{Op, S0};
use crate::lanes::Mask;
use crate::program::Slot;

/// A stretch ends after the instruction that gives it this many results or instructions.
const ENOUGH: u32 = 32;

pub(super) enum Piece {
    Stretch(Box<Stretch>),
    /// The slot at this place.
    Step(usize),
}

pub(super) struct Stretch {
    pub slots: Range<usize>,
    pub operations: Vec<Operation>,
    /// For each slot, how many operations there are up to its end.
    pub ends: Vec<usize>,
    pub results: u32,
    pub moves: Vec<[Id; 2]>,
    /// Parts of the state.
    pub reads: Mask,
    pub writes: Mask,
    /// What every lane spends.
    pub cycles: u64,
    pub uses_fpu: bool,
    pub jump: Option<Jump>,
    pub plan: Plan,
}

pub(super) struct Jump {
    pub condition: Id,
    pub target: Id,
    pub needs_thumb_bit: bool,
    /// What the lanes that jump spend besides.
    pub cycles: u64,
}

pub(super) struct Divider<'a> {
    pub core: Core,
    pub slots: &'a [Slot],
    pub values: &'a mut Values,
    pub follower: &'a mut dyn Follower,
}

impl Divider<'_> {
    pub fn divide(&mut self, mut range: Range<usize>) -> Vec<Piece> {
        let mut pieces = Vec::new();
        while !range.is_empty() {
            let stretch = self.longest(range.clone());
            let end = stretch.as_ref().map_or(range.start + 1, |stretch| stretch.slots.end);
            pieces.push(stretch.map_or(Piece::Step(range.start), Piece::Stretch));
            range.start = end;
        }
        pieces
    }

    /// The stretch that `range` starts with. Its operations and their results are the first of
    /// those of any longer one.
    pub fn longest(&mut self, range: Range<usize>) -> Option<Box<Stretch>> {
        let mut builder = Builder::new(self.values);
        let (mut ends, mut cycles, mut uses_fpu, mut jump) = (Vec::new(), 0, false, None);
        for slot in self.slots[range.clone()].iter().take(ENOUGH as usize) {
            if builder.results >= ENOUGH || !is_common(self.core, slot) {
                break;
            }
            (cycles, jump) = add(&mut builder, self.follower, slot, cycles);
            uses_fpu |= (slot.instruction.reads | slot.instruction.writes) >> S0 != 0;
            if !builder.fits() {
                self.follower.planned();
                return self.longest(range.start..range.start + ends.len());
            }
            ends.push(builder.operations.len());
        }
        let (plan, (moves, writes)) = (self.follower.planned(), builder.moves());
        let (Builder { operations, results, reads, .. }, slots) =
            (builder, range.start..range.start + ends.len());
        let stretch = Stretch {
            slots,
            operations,
            ends,
            results,
            moves,
            reads,
            writes,
            cycles,
            uses_fpu,
            jump,
            plan,
        };
        (!stretch.slots.is_empty()).then(|| Box::new(stretch))
    }
}

/// Gives the cycles that every lane has spent after it, and its jump.
fn add(
    builder: &mut Builder,
    follower: &mut dyn Follower,
    slot: &Slot,
    elapsed: u64,
) -> (u64, Option<Jump>) {
    let (instruction, (sketch, target)) = (&slot.instruction, lower(builder, slot));
    let shared = if instruction.is_conditional() { cycles::SKIPPED } else { slot.cycles.into() };
    let besides = u64::from(slot.cycles) - shared;
    let jump = match instruction.op {
        Op::CompareBranch { rn, if_zero, .. } => {
            let (test, value) =
                (if if_zero { Kind::Equal } else { Kind::Unequal }, builder.register(rn));
            let condition = builder.with(test, value, 0);
            Some(Jump { condition, target, needs_thumb_bit: false, cycles: cycles::REFILL.into() })
        }
        op => instruction.jumps().then_some(Jump {
            condition: sketch.executed,
            target,
            needs_thumb_bit: matches!(op, Op::BranchRegister { .. } | Op::Transfer(_)),
            cycles: besides,
        }),
    };
    if jump.is_none() && besides > 0 {
        builder.push(Kind::Spend, [sketch.executed; 4], besides as u32, 0);
    }
    follower.plan(&sketch, builder);
    for &(register, value) in &sketch.writes {
        builder.set_part(register.into(), value, sketch.executed);
    }
    (elapsed + shared, jump)
}
