//! The fast path: runs of common instructions, decoded once into compact operations.
//!
//! A value that is equal in all lanes is one word, a move copies nothing, and a probe sees a whole
//! stretch at once. Registers, flags and the probe's latches go back to their own places only when
//! something needs them there. Rare instructions, devices, unaligned accesses and every fault are
//! left to the general path, which is also this one's reference.

mod accesses;
mod builder;
mod follower;
mod lowering;
mod operations;
mod stretch;
mod values;

use super::Machine;
use super::cpu::Cpu;
use crate::fault::{Cause, Fault};
use crate::isa::{LR, REGISTERS, SP};
use crate::lanes::{Mask, WIDE, each};
use crate::program::{Block, Slot};
use stretch::{Divider, Jump, Piece, Stretch};
use values::FIRST_LATCH;

pub use builder::Builder;
pub use follower::{Follower, Key, Move, Plan, Sketch};
pub use operations::Kind;
pub use values::{Id, MOST_LATCHES, Row, Value, Values};

/// As a set of parts of the state.
const EVERYTHING: Mask = !0;

/// How far a visit has come.
#[derive(Default)]
pub(super) struct Progress {
    piece: usize,
    /// The cycles that all its lanes have spent.
    pub elapsed: u64,
    /// The lanes that jump, if a stretch ended the block.
    pub taken: Option<Mask>,
}

pub(super) struct Stretches {
    /// For each kind of follower, the present one first: the pieces of each block, by its number.
    known: Vec<(Key, Vec<Vec<Piece>>)>,
    state: State,
}

/// The machine's state as `lanes` see it.
struct State {
    values: Values,
    lanes: Mask,
    /// The parts that `values` has, and those of them that are newer there.
    present: Mask,
    changed: Mask,
}

fn home<'a>(
    part: usize,
    cpu: &'a mut Cpu<WIDE>,
    follower: &'a mut dyn Follower,
) -> &'a mut [u32; WIDE] {
    let flags = &mut cpu.flags;
    match part {
        ..REGISTERS => &mut cpu.registers[part],
        REGISTERS..FIRST_LATCH => {
            let all = [&mut flags.n, &mut flags.nonzero, &mut flags.c, &mut flags.v, &mut flags.q];
            all.into_iter().nth(part - REGISTERS).expect("a flag")
        }
        _ => follower.latch(part - FIRST_LATCH).try_into().expect("a latch has every lane"),
    }
}

impl State {
    #[inline(never)]
    fn settle(&mut self, parts: Mask, cpu: &mut Cpu<WIDE>, follower: &mut dyn Follower) {
        for part in each(self.changed & parts) {
            accesses::write(
                home(part, cpu, follower),
                self.values.get(Id(part as u16)),
                self.lanes,
            );
        }
        (self.changed, cpu.uniform) = (self.changed & !parts, 0);
    }

    /// Fetches what the stretch reads, and frees rows for its results.
    #[inline(never)]
    fn prepare(&mut self, stretch: &Stretch, cpu: &mut Cpu<WIDE>, follower: &mut dyn Follower) {
        let missing = stretch.reads & !self.present;
        if !self.values.has_room_for(stretch.results + missing.count_ones()) {
            self.values.sweep(self.present);
        }
        for part in each(missing) {
            self.values.read(Id(part as u16), home(part, cpu, follower), self.lanes);
        }
        self.present |= missing;
    }

    /// Shows the follower a stretch whose operations have run, and gives the lanes that jump.
    #[inline(always)]
    fn finish(
        &mut self,
        stretch: &Stretch,
        machine: &mut Machine<WIDE>,
        follower: &mut dyn Follower,
        targets: &mut Vec<(u32, Mask)>,
    ) -> Result<Mask, Cause> {
        follower.ran(&*stretch.plan, &self.values);
        let taken = stretch.jump.as_ref().map_or(Ok(0), |jump| self.jump(jump, machine, targets));
        for &[to, from] in &stretch.moves {
            self.values.set(to, self.values.held(from));
        }
        (self.present, self.changed) =
            (self.present | stretch.writes, self.changed | stretch.writes);
        if stretch.uses_fpu {
            machine.cpu.system.used_fpu |= self.lanes;
        }
        taken
    }

    #[inline(always)]
    fn jump(
        &self,
        jump: &Jump,
        machine: &mut Machine<WIDE>,
        targets: &mut Vec<(u32, Mask)>,
    ) -> Result<Mask, Cause> {
        let taken = self.lanes & self.values.lanes(jump.condition);
        if jump.cycles > 0 {
            machine.cycles.add(taken, jump.cycles);
        }
        let mut aim = |(target, lanes): (u32, Mask)| {
            if jump.needs_thumb_bit && target & 1 == 0 {
                return Err(Cause::BadJump(target));
            }
            targets.push((target & !1, lanes));
            Ok(())
        };
        match self.values.get(jump.target) {
            _ if taken == 0 => {}
            Value::Same(target) => aim((target, taken))?,
            Value::Row(row) => row.partition(taken).try_for_each(aim)?,
        }
        Ok(taken)
    }
}

impl Stretches {
    pub fn new() -> Self {
        Self {
            known: Vec::new(),
            state: State { values: Values::new(), lanes: 0, present: 0, changed: 0 },
        }
    }

    /// A run begins.
    pub fn start(&mut self, follower: &dyn Follower) {
        let key = follower.key();
        let place = self.known.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
            self.known.push((key, Vec::new()));
            self.known.len() - 1
        });
        self.known.swap(0, place);
        (self.state.present, self.state.changed) = (0, 0);
    }

    /// Lets the general path read these two.
    pub fn settle_sp_and_lr(&mut self, cpu: &mut Cpu<WIDE>, follower: &mut dyn Follower) {
        self.state.settle(1 << SP | 1 << LR, cpu, follower);
    }

    /// Lets the general path read and change the whole state.
    pub fn release(&mut self, cpu: &mut Cpu<WIDE>, follower: &mut dyn Follower) {
        self.state.settle(EVERYTHING, cpu, follower);
        self.state.present = 0;
    }

    /// Runs on to the block's end, or to a slot that the caller must run.
    pub fn advance<'a>(
        &mut self,
        machine: &mut Machine<WIDE>,
        (block, lanes): (&'a Block, Mask),
        follower: &mut dyn Follower,
        progress: &mut Progress,
        targets: &mut Vec<(u32, Mask)>,
    ) -> Result<Option<&'a Slot>, Fault> {
        if lanes != self.state.lanes {
            self.release(&mut machine.cpu, follower);
            self.state.lanes = lanes;
        }
        let (state, blocks, slots) = (&mut self.state, &mut self.known[0].1, &block.slots[..]);
        if blocks.get(block.number).is_none_or(Vec::is_empty) {
            blocks.resize_with(blocks.len().max(block.number + 1), Vec::new);
            let (core, values) = (machine.spec.core, &mut state.values);
            blocks[block.number] = Divider { core, slots, values, follower }.divide(0..slots.len());
        }
        let pieces = &mut blocks[block.number];
        while let Some(piece) = pieces.get(progress.piece) {
            progress.piece += 1;
            let stretch = match *piece {
                Piece::Stretch(ref stretch) => stretch,
                Piece::Step(place) => {
                    state.settle(EVERYTHING, &mut machine.cpu, follower);
                    state.present &=
                        ((1 << REGISTERS) - 1) & !Mask::from(slots[place].instruction.writes);
                    progress.taken = None;
                    return Ok(Some(&slots[place]));
                }
            };
            if stretch.reads & !state.present != 0 || !state.values.has_room_for(stretch.results) {
                state.prepare(stretch, &mut machine.cpu, follower);
            }
            let stretch = match machine.operate(&mut state.values, &stretch.operations, lanes) {
                None => stretch,
                // That instruction goes the general way from now on. What came before it has run.
                Some(failed) => {
                    let (range, at) = (stretch.slots.clone(), progress.piece - 1);
                    let place = range.start + stretch.ends.partition_point(|&end| end <= failed);
                    let (core, values) = (machine.spec.core, &mut state.values);
                    let mut divider = Divider { core, slots, values, follower };
                    let before = divider.longest(range.start..place).map(Piece::Stretch);
                    let rest = [Piece::Step(place)]
                        .into_iter()
                        .chain(divider.divide(place + 1..range.end));
                    pieces.splice(at..=at, before.into_iter().chain(rest));
                    let Piece::Stretch(before) = &pieces[at] else {
                        progress.piece = at;
                        continue;
                    };
                    before
                }
            };
            progress.elapsed += stretch.cycles;
            let at_last = |cause: Cause| cause.at(slots[slots.len() - 1].instruction.address);
            progress.taken =
                Some(state.finish(stretch, machine, follower, targets).map_err(at_last)?);
        }
        Ok(None)
    }
}
