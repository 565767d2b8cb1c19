//! The values that stretches work on. One that is equal in all lanes takes no row.

use rustc_hash::FxHashMap;

use crate::isa::REGISTERS;
use crate::lanes::{Lanes, Mask, WIDE, each, such_that, union};

pub type Row = Lanes<WIDE>;

/// Names a value: first the state, then the results of the present stretch, then constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(super) u16);

/// The state has the registers, then these flags, then the follower's latches.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    N = REGISTERS as isize,
    Nonzero,
    C,
    V,
    Q,
}

pub(super) const FIRST_LATCH: usize = Flag::Q as usize + 1;
pub const MOST_LATCHES: usize = 20;
pub(super) const STATE: usize = FIRST_LATCH + MOST_LATCHES;
const FIRST_CONSTANT: u16 = 256;

/// Row 0 stands for no row, and the next hold operands that have been spread over the lanes.
const RESERVED_ROWS: u32 = 5;
/// The most rows that are taken between two sweeps, which keeps them in the first-level cache.
pub(super) const MOST_RESULTS: u32 = 48;
const _: () = assert!(RESERVED_ROWS + STATE as u32 + MOST_RESULTS <= Mask::BITS);

impl Id {
    pub const ZERO: Self = Self(FIRST_CONSTANT);
    /// As a condition, it holds in every lane.
    pub const ONES: Self = Self(FIRST_CONSTANT + 1);
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Same(u32),
    Row(&'a Row),
}

impl Value<'_> {
    #[inline(always)]
    pub fn of(self, lane: usize) -> u32 {
        match self {
            Value::Same(word) => word,
            Value::Row(row) => row[lane],
        }
    }
}

/// A row's number above 32 bits, or else the word that all lanes share.
#[derive(Clone, Copy)]
pub(super) struct Held(pub u64);

impl Held {
    #[inline(always)]
    pub fn same(word: u32) -> Self {
        Self(word.into())
    }

    #[inline(always)]
    pub fn word(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub fn is_same(self) -> bool {
        self.0 >> 32 == 0
    }

    #[inline(always)]
    fn row(self) -> usize {
        (self.0 >> 32) as usize % Mask::BITS as usize
    }
}

/// A row is written once, when it is taken, so any number of values may refer to it.
pub struct Values {
    held: Box<[u64; 1 << u16::BITS]>,
    rows: Box<[Row; Mask::BITS as usize]>,
    constants: FxHashMap<u32, Id>,
    free: Mask,
    taken: u32,
}

impl Values {
    pub(super) fn new() -> Self {
        let mut values = Self {
            held: vec![0; 1 << u16::BITS].try_into().expect("of that length"),
            rows: vec![Row::default(); Mask::BITS as usize].try_into().expect("of that length"),
            constants: FxHashMap::default(),
            free: !0 << RESERVED_ROWS,
            taken: 0,
        };
        assert_eq!([0, !0].map(|word| values.constant(word)), [Some(Id::ZERO), Some(Id::ONES)]);
        values
    }

    /// Only the visit's lanes mean anything.
    #[inline(always)]
    pub fn get(&self, id: Id) -> Value<'_> {
        let held = self.held(id);
        if held.is_same() { Value::Same(held.word()) } else { Value::Row(&self.rows[held.row()]) }
    }

    /// The lanes in which a condition holds.
    #[inline(always)]
    pub fn lanes(&self, condition: Id) -> Mask {
        match self.get(condition) {
            Value::Same(word) => Mask::from(word != 0).wrapping_neg(),
            Value::Row(row) => !row.equal_to(0),
        }
    }

    #[inline(always)]
    pub(super) fn held(&self, id: Id) -> Held {
        Held(self.held[usize::from(id.0)])
    }

    #[inline(always)]
    pub(super) fn set(&mut self, id: Id, held: Held) {
        self.held[usize::from(id.0)] = held.0;
    }

    /// None once there are no names left.
    pub(super) fn constant(&mut self, word: u32) -> Option<Id> {
        if let Some(&id) = self.constants.get(&word) {
            return Some(id);
        }
        let id = Id(u16::try_from(usize::from(FIRST_CONSTANT) + self.constants.len()).ok()?);
        self.constants.insert(word, id);
        self.set(id, Held::same(word));
        Some(id)
    }

    pub(super) fn as_constant(&self, id: Id) -> Option<u32> {
        (id.0 >= FIRST_CONSTANT).then(|| self.held(id).word())
    }

    #[inline(always)]
    pub(super) fn has_room_for(&self, results: u32) -> bool {
        self.taken + results <= MOST_RESULTS
    }

    /// Frees every row but those of these parts of the state.
    pub(super) fn sweep(&mut self, kept: Mask) {
        let mut used = [0u64; 2];
        for half in 0..2 {
            for part in each(Mask::from((kept >> (64 * half)) as u64)) {
                let row = self.held(Id((64 * half + part) as u16)).row();
                used = [
                    used[0] | 1u64.unbounded_shl(row as u32),
                    used[1] | (row as u64 / 64) << (row % 64),
                ];
            }
        }
        let used = Mask::from(used[1]) << 64 | Mask::from(used[0]);
        (self.free, self.taken) = (!used & !0 << RESERVED_ROWS, 0);
    }

    /// Gives `id` a fresh row to fill, and lends `inputs` as rows meanwhile.
    #[inline(always)]
    pub(super) fn fresh<const K: usize>(
        &mut self,
        id: Id,
        inputs: [Held; K],
    ) -> (&mut Row, [&Row; K]) {
        const { assert!(K < RESERVED_ROWS as usize) };
        let row = self.free.trailing_zeros() as usize;
        (self.free, self.taken) = (self.free & self.free.wrapping_sub(1), self.taken + 1);
        self.set(id, Held((row as u64) << 32));
        let mut sources = [0; K];
        for k in 0..K {
            sources[k] = if inputs[k].is_same() {
                self.rows[k + 1].splat(inputs[k].word());
                k + 1
            } else {
                inputs[k].row()
            };
        }
        assert!(row < self.rows.len() && sources.iter().all(|&source| source != row));
        let rows = self.rows.as_mut_ptr();
        // SAFETY: all lie in `rows`, and the one that is written is none of those that are read.
        unsafe { (&mut *rows.add(row), sources.map(|source| &*rows.add(source))) }
    }

    /// Makes `id` what `lanes` of `source` hold.
    #[inline(always)]
    pub(super) fn read(&mut self, id: Id, source: &[u32; WIDE], lanes: Mask) {
        match common(source, lanes) {
            Some(word) => self.set(id, Held::same(word)),
            None => self.fresh(id, []).0.set(|i| source[i]),
        }
    }
}

/// The word that `lanes` share, if they do. Most rows that vary show it at once.
#[inline(always)]
pub(super) fn common(row: &[u32; WIDE], lanes: Mask) -> Option<u32> {
    if lanes == !0 {
        let word = row[0];
        let may_agree = (word ^ row[1]) | (word ^ row[2]) | (word ^ row[3]) == 0;
        return (may_agree && union::<WIDE>(move |i| row[i] ^ word) == 0).then_some(word);
    }
    let [word, last] = [lanes.trailing_zeros(), lanes.ilog2()].map(|lane| row[lane as usize]);
    (word == last && such_that::<WIDE>(move |i| row[i] != word) & lanes == 0).then_some(word)
}
