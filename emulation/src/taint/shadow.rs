//! What each byte of memory depends on.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::word::{Doubt, Word, derive};
use super::{Labels, Source};
use crate::memory::byte_mask;

const PAGE_WORDS: usize = 64;

/// A store at a secret address may have changed these bytes of a word.
#[derive(Clone, Copy, Default)]
struct Smear {
    labels: Labels,
    bytes: u8,
    /// Its address had no useful bounds, so all of a stack frame was marked.
    is_vague: bool,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    doubt: Doubt,
    labels: [Labels; 4],
    origin: u32,
    smear: Smear,
}

/// What a load is for, which decides the smears that it heeds.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Saved registers are in no array.
    Restore,
    /// A word at a fixed place in the frame is seldom in one.
    FrameSlot,
    Any,
}

/// Copies share their pages until one of them writes.
#[derive(Clone, Default)]
pub struct Shadow {
    pages: FxHashMap<u32, Rc<[Cell; PAGE_WORDS]>>,
    /// The last smear, while nothing has been written over it: first and last byte, step, labels.
    smeared: Option<[u32; 4]>,
}

fn place(address: u32) -> (u32, usize) {
    (address / 4 / PAGE_WORDS as u32, address as usize / 4 % PAGE_WORDS)
}

impl Shadow {
    fn cell(&self, address: u32) -> Option<&Cell> {
        let (page, index) = place(address);
        self.pages.get(&page).map(|cells| &cells[index])
    }

    fn cell_mut(&mut self, address: u32) -> &mut Cell {
        let (page, index) = place(address);
        let cells =
            self.pages.entry(page).or_insert_with(|| Rc::new([Cell::default(); PAGE_WORDS]));
        &mut Rc::make_mut(cells)[index]
    }

    /// The `size` bytes at `address`, in the aligned word `held` and maybe the next.
    /// `term` MUST be new.
    pub fn read(
        &self,
        address: u32,
        size: u8,
        held: [u32; 2],
        purpose: Purpose,
        term: u64,
    ) -> (Word, Source) {
        let skipped = address % 4;
        if skipped + u32::from(size) > 4 {
            let low = (4 - skipped) as u8;
            let (a, first) = self.read(address, low, held, purpose, term);
            let (b, second) = self.read(
                address.wrapping_add(low.into()),
                size - low,
                [held[1], 0],
                purpose,
                !term,
            );
            let [value, bits] =
                [[a.value, b.value], [a.doubt.bits, b.doubt.bits]].map(|[a, b]| a | b << (8 * low));
            return (
                Word::opaque(value, bits, derive(a.identity(), b.identity())),
                first.with(second),
            );
        }
        let value = held[0] >> (8 * skipped) & byte_mask(size);
        let Some(cell) = self.cell(address) else {
            return (Word::public(value), Source::default());
        };
        let own = &cell.labels[skipped as usize..][..size.into()];
        let origin = if cell.origin == 0 { 0 } else { cell.origin.wrapping_add(skipped) };
        let source = Source { labels: own.iter().fold(0, |all, labels| all | labels), origin };
        let heeded =
            purpose == Purpose::Any || purpose == Purpose::FrameSlot && !cell.smear.is_vague;
        if heeded && cell.smear.bytes >> skipped & ((1 << size) - 1) != 0 {
            return (Word::opaque(value, byte_mask(size), term), source.and(cell.smear.labels));
        }
        let whole = Word { value: held[0], doubt: cell.doubt };
        let part = match size {
            4 => whole,
            _ if !whole.is_secret() => Word::public(value),
            _ => whole.moved(skipped << 8 | u32::from(size) << 16, |word| {
                word >> (8 * skipped) & byte_mask(size)
            }),
        };
        (part, source)
    }

    /// `term` MUST be new.
    pub fn write(&mut self, address: u32, size: u8, doubt: Doubt, source: Source, term: u64) {
        let skipped = address % 4;
        if skipped + u32::from(size) > 4 {
            let low = (4 - skipped) as u8;
            self.write(address, low, doubt, source, term);
            let rest = Doubt { bits: doubt.bits >> (8 * low), ..doubt };
            return self.write(
                address.wrapping_add(low.into()),
                size - low,
                rest,
                source,
                derive(term, 1),
            );
        }
        let last = address + (u32::from(size) - 1);
        self.smeared.take_if(|&mut [from, to, ..]| address <= to && from <= last);
        if source.labels == 0 && self.cell(address).is_none() {
            return;
        }
        let cell = self.cell_mut(address);
        cell.labels[skipped as usize..][..size.into()].fill(source.labels);
        cell.smear.bytes &= !(((1 << size) - 1) << skipped);
        if source.origin != 0 || size == 4 {
            cell.origin = source.origin.saturating_sub(skipped);
        }
        cell.doubt = if size == 4 {
            doubt
        } else {
            let field = byte_mask(size) << (8 * skipped);
            match cell.doubt.bits & !field | doubt.bits << (8 * skipped) & field {
                0 => Doubt::default(),
                bits => Doubt { bits, below: !0, above: !0, term },
            }
        };
    }

    /// Stores of `size` bytes may have gone to every `step`-th address from `first` to `last`.
    pub fn smear(
        &mut self,
        [first, last, step]: [u32; 3],
        size: u8,
        labels: Labels,
        is_vague: bool,
    ) {
        let whole = [first, last + (u32::from(size) - 1), step, labels];
        if self.smeared.replace(whole) == Some(whole) {
            return;
        }
        for start in (first..=last).step_by(step as usize) {
            for address in start..=start + (u32::from(size) - 1) {
                let cell = self.cell_mut(address);
                let before = if cell.smear.bytes == 0 {
                    Smear { is_vague, ..Smear::default() }
                } else {
                    cell.smear
                };
                cell.smear = Smear {
                    labels: before.labels | labels,
                    bytes: before.bytes | 1 << (address % 4),
                    is_vague: before.is_vague && is_vague,
                };
            }
        }
    }
}
