//! Aligned loads and stores in RAM and flash. Each gives None, having changed nothing, for any
//! other.
//!
//! The inputs are the base, the condition, the size (with a part's sign) and what is stored. The
//! detail is the offset. The results are the aligned word before, and for a part then the value
//! loaded or the word after.

use super::super::Machine;
use super::operations::Operation;
use super::values::{Held, Id, Row, Value, Values, common};
use crate::cores::Feature;
use crate::lanes::{Lanes, Mask, WIDE, blend, each};
use crate::memory::Span;
use crate::simd;

/// Where the lanes go.
enum Reach {
    One(u32),
    Between(u32, u32),
}

/// A byte or halfword, as the third input describes it.
#[derive(Clone, Copy)]
struct Part {
    bits: u32,
    /// Zero unless it is signed.
    sign: u32,
}

/// The third input of an access.
pub(super) fn describe(size: u8, signed: bool) -> u32 {
    u32::from(size) | u32::from(signed) << 8
}

impl Part {
    #[inline(always)]
    fn of(description: u32) -> Self {
        let bits = if description & 1 != 0 { 0xFF } else { 0xFFFF };
        Self { bits, sign: (description >> 8) * (bits / 2 + 1) }
    }

    #[inline(always)]
    fn read(self, word: u32, address: u32) -> u32 {
        (word >> (address % 4 * 8) & self.bits ^ self.sign).wrapping_sub(self.sign)
    }

    #[inline(always)]
    fn write(self, word: u32, address: u32, value: u32) -> u32 {
        let shift = address % 4 * 8;
        word & !(self.bits << shift) | (value & self.bits) << shift
    }
}

/// The lanes that take part, and the low bits that an aligned address lacks.
#[inline(always)]
fn parts<const WORD: bool>(values: &Values, operation: &Operation, visiting: Mask) -> (Mask, u32) {
    let [_, condition, description, _] = operation.inputs;
    let lanes = if condition == Id::ONES { visiting } else { visiting & values.lanes(condition) };
    (lanes, if WORD { 3 } else { values.held(description).word() % 4 - 1 })
}

#[inline(always)]
fn reach(
    values: &mut Values,
    operation: &Operation,
    (lanes, low_bits): (Mask, u32),
    visiting: Mask,
) -> Option<Reach> {
    let base = match values.get(operation.inputs[0]) {
        Value::Same(base) => base,
        Value::Row(row) => {
            let Some(base) = common(row, lanes) else {
                return between(row, operation.detail, lanes, low_bits);
            };
            if lanes == visiting {
                values.set(operation.inputs[0], Held::same(base));
            }
            base
        }
    };
    let address = base.wrapping_add(operation.detail);
    (address & low_bits == 0).then_some(Reach::One(address))
}

#[inline(never)]
fn between(base: &Row, offset: u32, lanes: Mask, low_bits: u32) -> Option<Reach> {
    static ALL: Row = Lanes([!0; WIDE]);
    let some;
    let chosen = if lanes == !0 {
        &ALL
    } else {
        some = Row::of(lanes);
        &some
    };
    let (lowest, highest, any) = simd::run::<WIDE, _, _>(
        &mut (),
        #[inline(always)]
        move |()| {
            let (mut lowest, mut highest, mut any) = (u32::MAX, 0, 0);
            for i in 0..WIDE {
                let address = base[i].wrapping_add(offset);
                lowest = lowest.min(address | !chosen[i]);
                highest = highest.max(address & chosen[i]);
                any |= address & chosen[i];
            }
            (lowest, highest, any)
        },
    );
    (any & low_bits == 0).then_some(Reach::Between(lowest, highest))
}

/// Reads each lane's word into the first result. Gives its place in `span`.
#[inline(never)]
fn gather(
    values: &mut Values,
    operation: &Operation,
    span: &Span<WIDE>,
    lowest: u32,
    index: &mut Row,
) {
    let base = values.held(operation.inputs[0]);
    let (out, [base]) = values.fresh(operation.out, [base]);
    let offset = operation.detail.wrapping_sub(lowest & !3);
    // Lanes that take no part may point anywhere, so they are pulled into range.
    match span {
        Span::Ram(rows) => {
            let last = rows.len() - 1;
            index.set(move |i| (base[i].wrapping_add(offset) / 4).min(last as u32));
            // SAFETY: a span has a word, and no index is past its last.
            (0..WIDE).for_each(|i| out[i] = unsafe { rows.get_unchecked(index[i] as usize) }[i]);
        }
        Span::Flash(words) => {
            let last = words.len() - 1;
            index.set(move |i| (base[i].wrapping_add(offset) / 4).min(last as u32));
            // SAFETY: as above.
            (0..WIDE).for_each(|i| out[i] = unsafe { *words.get_unchecked(index[i] as usize) });
        }
    }
}

impl Machine<WIDE> {
    #[inline(always)]
    pub(super) fn load<const WORD: bool>(
        &mut self,
        values: &mut Values,
        operation: &Operation,
        visiting: Mask,
    ) -> Option<()> {
        let (word, second) = (operation.out, Id(operation.out.0 + 1));
        let taking_part = parts::<WORD>(values, operation, visiting);
        if taking_part.0 == 0 {
            return skip::<WORD>(values, operation);
        }
        let part = Part::of(values.held(operation.inputs[2]).word());
        let address = match reach(values, operation, taking_part, visiting)? {
            Reach::One(address) => address,
            Reach::Between(lowest, highest) => {
                let span = self.memory.span(lowest, highest)?;
                gather(values, operation, &span, lowest, &mut self.cpu.scratch);
                if !WORD {
                    let inputs = [word, operation.inputs[0]].map(|id| values.held(id));
                    let ((out, [word, base]), offset) =
                        (values.fresh(second, inputs), operation.detail);
                    out.set(move |i| part.read(word[i], base[i].wrapping_add(offset)));
                }
                return Some(());
            }
        };
        match self.memory.span(address, address)? {
            Span::Ram(rows) => values.read(word, &rows[0], visiting),
            Span::Flash(words) => values.set(word, Held::same(words[0])),
        }
        match values.held(word) {
            _ if WORD => {}
            held if held.is_same() => {
                values.set(second, Held::same(part.read(held.word(), address)))
            }
            held => {
                let (out, [word]) = values.fresh(second, [held]);
                out.set(move |i| part.read(word[i], address));
            }
        }
        Some(())
    }

    #[inline(always)]
    pub(super) fn store<const WORD: bool>(
        &mut self,
        values: &mut Values,
        operation: &Operation,
        visiting: Mask,
    ) -> Option<()> {
        let (before, [base, _, description, source]) = (operation.out, operation.inputs);
        let after = if WORD { source } else { Id(before.0 + 1) };
        let taking_part @ (lanes, _) = parts::<WORD>(values, operation, visiting);
        if lanes == 0 {
            return skip::<WORD>(values, operation);
        }
        let part = Part::of(values.held(description).word());
        let address = match reach(values, operation, taking_part, visiting)? {
            Reach::One(address) => address,
            Reach::Between(lowest, highest) => {
                let (span, index) = (self.memory.span(lowest, highest)?, &mut self.cpu.scratch);
                gather(values, operation, &span, lowest, index);
                let Span::Ram(rows) = span else { return None };
                if !WORD {
                    let inputs = [before, base, source].map(|id| values.held(id));
                    let ((out, [word, base, source]), offset) =
                        (values.fresh(after, inputs), operation.detail);
                    out.set(move |i| part.write(word[i], base[i].wrapping_add(offset), source[i]));
                }
                scatter(rows, index, values.get(after), lanes);
                return Some(());
            }
        };
        let Span::Ram([row]) = self.memory.span(address, address)? else { return None };
        values.read(before, row, visiting);
        match [before, source].map(|id| values.held(id)) {
            _ if WORD => {}
            [word, value] if word.is_same() && value.is_same() => {
                values.set(after, Held::same(part.write(word.word(), address, value.word())))
            }
            inputs => {
                let (out, [word, value]) = values.fresh(after, inputs);
                out.set(move |i| part.write(word[i], address, value[i]));
            }
        }
        write(row, values.get(after), lanes);
        Some(())
    }

    /// Whether all words of a multiple store will succeed. The third input counts them.
    #[inline(always)]
    pub(super) fn check_store(
        &mut self,
        values: &mut Values,
        operation: &Operation,
        visiting: Mask,
    ) -> Option<()> {
        let taking_part = parts::<true>(values, operation, visiting);
        if taking_part.0 == 0 {
            return Some(());
        }
        let (lowest, highest) = match reach(values, operation, taking_part, visiting)? {
            Reach::One(address) => (address, address),
            Reach::Between(lowest, highest) => (lowest, highest),
        };
        let highest = highest.checked_add(4 * values.held(operation.inputs[2]).word() - 4)?;
        matches!(self.memory.span(lowest, highest)?, Span::Ram(_)).then_some(())
    }

    /// The inputs are the new SP, the condition and the old SP. The detail is 1 for a relative step.
    #[inline(never)]
    pub(super) fn is_stack_sound(
        &self,
        values: &Values,
        operation: &Operation,
        visiting: Mask,
    ) -> bool {
        let ([new, condition, old, _], relative) = (operation.inputs, operation.detail != 0);
        let has_limit = relative && self.spec.core.has(Feature::V8);
        let is_sound = |old, new| self.spec.check_stack(old, new, relative).is_ok();
        let [new, old] = [new, old].map(|id| values.get(id));
        let lanes = visiting & values.lanes(condition);
        if let (Value::Same(old), Value::Same(new)) = (old, new) {
            let is_past_limit = has_limit && self.cpu.system.above(new) & lanes != 0;
            return lanes == 0 || is_sound(old, new) && !is_past_limit;
        }
        each(lanes).all(|lane| {
            let is_past_limit = has_limit && new.of(lane) < self.cpu.system.limit(lane);
            is_sound(old.of(lane), new.of(lane)) && !is_past_limit
        })
    }
}

#[inline(always)]
fn skip<const WORD: bool>(values: &mut Values, operation: &Operation) -> Option<()> {
    (0..2 - u16::from(WORD)).for_each(|k| values.set(Id(operation.out.0 + k), Held::same(0)));
    Some(())
}

#[inline(never)]
fn scatter(rows: &mut [[u32; WIDE]], index: &Row, value: Value, lanes: Mask) {
    let mut store = |i: usize| rows[index[i] as usize][i] = value.of(i);
    if lanes == !0 { (0..WIDE).for_each(&mut store) } else { each(lanes).for_each(store) }
}

/// Puts `value` in `lanes` of `row`.
#[inline(always)]
pub(super) fn write(row: &mut [u32; WIDE], value: Value, lanes: Mask) {
    match value {
        _ if lanes != !0 => write_some(row, value, lanes),
        Value::Same(word) => simd::run::<WIDE, _, _>(row, move |row| row.fill(word)),
        Value::Row(source) => {
            simd::run::<WIDE, _, _>(row, move |row| (0..WIDE).for_each(|i| row[i] = source[i]))
        }
    }
}

#[inline(never)]
fn write_some(row: &mut [u32; WIDE], value: Value, lanes: Mask) {
    match value {
        Value::Same(word) => blend(row, move |_| word, lanes),
        Value::Row(source) => blend(row, move |i| source[i], lanes),
    }
}
