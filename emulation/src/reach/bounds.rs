//! Accesses just outside a buffer, which mean that the manifest has its size wrong.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::spec::Extent;
use crate::taint::{Labels, Taint};

/// A buffer, and the stretch around it that belongs to nothing else.
#[derive(Deserialize)]
pub struct Fence {
    buffer: Extent,
    around: Extent,
    /// Whether that stretch is the rest of a global, which firmware may read once it has written it.
    is_global: bool,
    /// Those of its last byte, if that is secret.
    secret: Labels,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Overrun {
    pub fence: usize,
    pub instruction: u32,
    pub store: bool,
    /// Of the first byte outside, from the buffer's start.
    pub offset: i64,
}

impl Fence {
    /// Whole words may be read, so the rest of a secret's last word counts as secret too.
    pub fn mark_padding(&self, taint: &mut Taint) {
        let end = self.buffer.start + self.buffer.size;
        if self.secret != 0 && !self.is_global {
            taint.fill(Extent { start: end, size: end.wrapping_neg() % 4 }, self.secret, 0);
        }
    }

    /// Library routines read the whole word that holds a string's end, or two words at once.
    fn allows(&self, address: u32, size: u32, is_pair: bool) -> bool {
        let unit = if is_pair && self.secret == 0 { 8 } else { 4 };
        let first = address & !(unit - 1);
        size == 4
            && address.is_multiple_of(4)
            && (first..first + unit).any(|byte| self.buffer.contains(byte))
    }
}

#[derive(Clone, Default)]
pub struct Bounds {
    written: FxHashSet<u32>,
}

impl Bounds {
    /// `is_pair` if the instruction moves several words.
    pub fn check(
        &mut self,
        fences: &[Fence],
        instruction: u32,
        bytes: Extent,
        store: bool,
        is_pair: bool,
    ) -> Option<Overrun> {
        let last = bytes.start.wrapping_add(bytes.size.checked_sub(1)?);
        let index = fences
            .iter()
            .position(|fence| fence.around.contains(bytes.start) || fence.around.contains(last))?;
        let fence = &fences[index];
        if fence.buffer.contains(bytes.start) && fence.buffer.contains(last) {
            return None;
        }
        let is_outside = |byte: &u32| !fences.iter().any(|fence| fence.buffer.contains(*byte));
        let mut outside = (bytes.start..=last).filter(is_outside);
        if fence.is_global && store {
            self.written.extend(outside);
            return None;
        } else if !store && fence.allows(bytes.start, bytes.size, is_pair) {
            return None;
        }
        let byte = outside.find(|byte| !self.written.contains(byte))?;
        Some(Overrun {
            fence: index,
            instruction,
            store,
            offset: i64::from(byte) - i64::from(fence.buffer.start),
        })
    }
}
