//! Searches for inputs that send a decision the other way.
//!
//! A comparison gives its magic value away: where one operand stands in the input, the other is put
//! in its place. This is the input-to-state correspondence of Aschermann et al., "REDQUEEN".

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::follower::Run;
use super::log::{Log, Site};
use super::{Explorer, Input, LONGEST_DETOUR, Limits};
use crate::engine::Step;
use crate::fault::Fault;
use crate::isa::{Alu, Op, Operand, Source};
use crate::spec::Extent;
use crate::taint::Taint;

/// In instructions, besides the longest given run.
const BUDGET: u64 = 4_000_000;
/// How long a candidate runs past its goal if it reaches nothing new.
const PATIENCE: u64 = 2000;
/// Every value of a byte is tried for a goal that is met this early.
const EARLY: u64 = 4000;
const COMPARISONS_KEPT: usize = 64;

#[derive(Clone, Copy, Default)]
struct Side {
    value: u32,
    origin: u32,
    is_secret: bool,
}

type Comparison = [Side; 2];
/// A place in the input, and the bytes to put there.
type Patch = (usize, Vec<u8>);

/// The last few subtractions and the like that an input took part in.
#[derive(Default)]
pub struct Comparisons(VecDeque<Comparison>);

impl Comparisons {
    pub fn note(&mut self, step: &Step<1>, taint: &Taint) {
        let op = &step.instruction.op;
        let negates = match op {
            Op::Alu { kind: Alu::Add, operand: Operand::Immediate { .. }, .. }
            | Op::Alu { kind: Alu::Add, set_flags: true, .. } => true,
            Op::Alu { kind: Alu::Sub | Alu::Sbc | Alu::Rsb | Alu::Eor, .. }
            | Op::CompareBranch { .. } => false,
            _ => return,
        };
        let mut sides = op.operands().map(|operand| match operand {
            Some(Source::Register(register)) => Side {
                value: step.registers[usize::from(register)][0],
                origin: taint.source(register).origin,
                is_secret: taint.secret_bits(register) != 0,
            },
            Some(Source::Constant(value)) => Side { value, ..Side::default() },
            None => Side::default(),
        });
        if sides[0].origin | sides[1].origin == 0 {
            return;
        }
        // The side to patch comes first, and is a public one if there is a choice.
        if sides[0].origin == 0 || sides[0].is_secret && !sides[1].is_secret && sides[1].origin != 0
        {
            sides.swap(0, 1);
        }
        if negates {
            sides[1] = Side { value: sides[1].value.wrapping_neg(), ..Side::default() };
        }
        if self.0.len() == COMPARISONS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(sides);
    }
}

/// How one run went at a decision.
#[derive(Default)]
pub struct Turn {
    /// On the first visit, while the other way is untaken: the clock, and what was compared.
    first: Option<(u64, Vec<Comparison>)>,
    /// On the last visit, as where a comparison of strings stopped: the clock, the visit's number,
    /// the way that it went, and the comparison.
    last: Option<(u64, u32, bool, Comparison)>,
    is_switch: bool,
}

impl Turn {
    pub fn note(
        &mut self,
        recent: &Comparisons,
        clock: u64,
        visit: u32,
        way: bool,
        is_untaken: bool,
    ) {
        if is_untaken && self.first.is_none() {
            self.first = Some((clock, recent.0.iter().rev().copied().collect()));
        }
        self.last = recent.0.back().filter(|_| visit < 63).map(|&last| (clock, visit, way, last));
    }

    /// A computed jump, whose targets are tried through the byte at `origin`.
    pub fn note_switch(&mut self, origin: u32, clock: u64) {
        self.is_switch = true;
        self.first.get_or_insert((clock, vec![[Side { origin, ..Side::default() }; 2]]));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Aim {
    Untaken,
    /// This way on this visit.
    Visit(u32, bool),
    Switch,
}

struct Goal {
    input: Rc<Input>,
    /// The latest first.
    comparisons: Vec<Comparison>,
}

#[derive(Default)]
pub struct Search {
    /// The cheapest first.
    goals: BTreeMap<(u64, Site, Aim), Goal>,
    known: FxHashSet<(Site, Aim)>,
}

impl Search {
    pub fn add_goals(&mut self, run: &Run, log: &Log) {
        for (&site, turn) in &run.notes.turns {
            let aim = if turn.is_switch { Aim::Switch } else { Aim::Untaken };
            let first = turn.first.iter().map(|(clock, all)| (*clock, aim, &all[..]));
            let last = turn.last.iter().map(|(clock, visit, way, last)| {
                (*clock, Aim::Visit(*visit, !way), std::slice::from_ref(last))
            });
            for (clock, aim, comparisons) in first.chain(last) {
                if !is_met(log, site, aim)
                    && !comparisons.is_empty()
                    && self.known.insert((site, aim))
                {
                    let goal = Goal { input: run.input.clone(), comparisons: comparisons.to_vec() };
                    self.goals.insert((clock, site, aim), goal);
                }
            }
        }
    }
}

fn is_met(log: &Log, site: Site, aim: Aim) -> bool {
    log.decisions.get(&site).is_some_and(|decision| match aim {
        Aim::Untaken => decision.untaken().is_none(),
        Aim::Visit(visit, way) => decision.visits[usize::from(way)] >> visit & 1 != 0,
        Aim::Switch => false,
    })
}

impl Explorer<'_> {
    pub(super) fn search(&mut self) -> Result<(), Fault> {
        let end = self.spent + BUDGET + self.longest;
        while let Some(((clock, site, aim), goal)) = self.search.goals.pop_first() {
            let editor = Editor { input: &goal.input.bytes, mutable: &self.plan.mutable };
            for patches in editor.candidates(&goal.comparisons, aim, clock) {
                if self.spent + clock > end || is_met(&self.log, site, aim) {
                    break;
                }
                let mut bytes = goal.input.bytes.clone();
                // An earlier comparison is nearer to the input, so its patch goes on top.
                patches
                    .iter()
                    .for_each(|(place, new)| bytes[*place..][..new.len()].copy_from_slice(new));
                if bytes != goal.input.bytes {
                    let input = Rc::new(Input { bytes, ..*goal.input });
                    if self.try_input(input.clone(), clock)?
                        || aim == Aim::Untaken && is_met(&self.log, site, aim)
                    {
                        self.log.opened.push(input);
                    }
                }
            }
        }
        Ok(())
    }

    /// Says whether it reached new code.
    fn try_input(&mut self, input: Rc<Input>, clock: u64) -> Result<bool, Fault> {
        let mut run = self.begin(&input)?;
        let mut limits = Limits { patience: (clock, PATIENCE), ..self.detour() };
        while self.advance(&mut run, None, limits)? {
            // New code may hand the secret to old code.
            limits.patience.1 = if run.novel_at > 0 { LONGEST_DETOUR } else { PATIENCE };
        }
        self.log.finish(&run);
        self.log.counts.searched += 1;
        self.search.add_goals(&run, &self.log);
        if run.novel_at > 0 {
            self.find_witnesses(&run)?;
        }
        Ok(run.novel_at > 0)
    }
}

struct Editor<'a> {
    input: &'a [u8],
    mutable: &'a [Extent],
}

impl Editor<'_> {
    /// The likeliest first.
    fn candidates(&self, comparisons: &[Comparison], aim: Aim, clock: u64) -> Vec<Vec<Patch>> {
        let [have, want] = comparisons[0];
        let mut candidates: Vec<Vec<Patch>> = Vec::new();
        if aim != Aim::Switch {
            let changes: &[u32] = if aim == Aim::Untaken { &[0, 1, u32::MAX] } else { &[0] };
            let patches = changes.iter().filter_map(|&by| {
                self.replace(have, want.value.wrapping_add(by))
                    .or_else(|| self.replace(want, have.value.wrapping_add(by)))
            });
            candidates.extend(patches.map(|patch| vec![patch]));
        }
        if aim == Aim::Untaken {
            // Several comparisons may have been folded into one decision.
            let all: Vec<_> = comparisons
                .iter()
                .filter_map(|[have, want]| self.replace(*have, want.value))
                .collect();
            let counts = (1..=all.len())
                .filter(|&count| count <= 10 || count % 8 <= 1 || count == all.len());
            candidates.extend(counts.map(|count| all[..count].to_vec()));
            candidates.extend(self.adjust(have, want.value).map(|patch| vec![patch]));
        }
        if !matches!(aim, Aim::Visit(..)) && clock < EARLY {
            let place = self.places(have.origin, 1).next();
            candidates.extend(
                place
                    .into_iter()
                    .flat_map(|place| (0..=u8::MAX).map(move |byte| vec![(place, vec![byte])])),
            );
        }
        candidates.dedup();
        candidates
    }

    /// Where `width` mutable bytes could hold the byte at `origin`, or lie beside it.
    fn places(&self, origin: u32, width: u32) -> impl Iterator<Item = usize> {
        let near = [0, -1, -2, -3, 1, 2, 3]
            .into_iter()
            .filter_map(move |by| origin.checked_sub(1)?.checked_add_signed(by));
        let is_mutable = |place: u32| self.mutable.iter().any(|extent| extent.contains(place));
        near.filter(move |&place| (place..place + width).all(is_mutable))
            .map(|place| place as usize)
    }

    /// Puts `want` where the input holds the value of `have`, in either order of bytes.
    fn replace(&self, have: Side, want: u32) -> Option<Patch> {
        let encode = |value: u32, width: usize, is_big: bool| {
            let spare = 32 - 8 * width as u32;
            let fits = value << spare >> spare == value
                || ((value << spare) as i32 >> spare) as u32 == value;
            let mut bytes = value.to_le_bytes()[..width].to_vec();
            if is_big {
                bytes.reverse();
            }
            fits.then_some(bytes)
        };
        let forms =
            [(1, false), (2, false), (2, true), (3, false), (3, true), (4, false), (4, true)];
        forms.into_iter().find_map(|(width, is_big)| {
            let (old, new) = (encode(have.value, width, is_big)?, encode(want, width, is_big)?);
            let place = self
                .places(have.origin, width as u32)
                .find(|&place| self.input[place..][..width] == old)?;
            Some((place, new))
        })
    }

    /// For an operand that is the input with something added, flipped or shifted out.
    fn adjust(&self, have: Side, want: u32) -> impl Iterator<Item = Patch> {
        let (gap, flipped) = (want.wrapping_sub(have.value), want ^ have.value);
        [4, 2]
            .into_iter()
            .flat_map(move |width| {
                self.places(have.origin, width).take(1).map(move |place| (place, width as usize))
            })
            .flat_map(move |(place, width)| {
                let old = self.input[place..][..width]
                    .iter()
                    .rev()
                    .fold(0, |word, &byte| word << 8 | u32::from(byte));
                let shifted = (0..8 * width as u32).step_by(4).map(move |by| old ^ flipped << by);
                let news =
                    [old.wrapping_add(gap), old.wrapping_sub(gap)].into_iter().chain(shifted);
                news.map(move |new| (place, new.to_le_bytes()[..width].to_vec()))
            })
    }
}
