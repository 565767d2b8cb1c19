//! Arithmetic on words of which a part is secret.
//!
//! A `Word` has its value in this run, and says how another run with another secret could differ:
//! in which bits, by how much, and by which sum of secret terms.

use crate::isa::Shift;

/// How a value could differ under another secret. All zero for a public value.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Doubt {
    pub bits: u32,
    /// It could be less by up to `below`, or more by up to `above`, modulo 2^32.
    pub below: u32,
    pub above: u32,
    /// Each secret that is no sum of others has a pseudo-random term, and a sum has the sum of
    /// theirs. So equal terms mean a public difference, but for a chance of 2^-32 at worst.
    pub term: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Word {
    pub value: u32,
    pub doubt: Doubt,
}

/// A term for whatever `part` makes of `term`.
pub fn derive(term: u64, part: u64) -> u64 {
    let mixed =
        (term.rotate_left(23) ^ part ^ 0x9E37_79B9_7F4A_7C15).wrapping_mul(0xD134_2543_DE82_EF95);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xAF25_1AF3_B0F0_25B5);
    mixed ^ mixed >> 29
}

/// Ones in the highest bit that is set and in all below it.
pub fn downwards(bits: u32) -> u32 {
    u32::MAX.unbounded_shr(bits.leading_zeros())
}

pub fn shift_bits(word: u32, shift: Shift, amount: u32) -> u32 {
    match shift {
        Shift::Lsl => word.unbounded_shl(amount),
        Shift::Lsr => word.unbounded_shr(amount),
        Shift::Asr => (word as i32 >> amount.min(31)) as u32,
        Shift::Ror => word.rotate_right(amount),
    }
}

/// Tells apart the terms of different operations on the same operands.
#[derive(Clone, Copy)]
pub enum Tag {
    And,
    Xor,
    Shift,
    Product,
    HighProduct,
    Moved,
}

impl Word {
    pub fn public(value: u32) -> Self {
        Self { value, doubt: Doubt::default() }
    }

    /// Nothing is known but that only `bits` are secret.
    pub fn opaque(value: u32, bits: u32, term: u64) -> Self {
        match bits {
            0 => Self::public(value),
            _ => Self {
                value,
                doubt: Doubt { bits, below: value & bits, above: !value & bits, term },
            },
        }
    }

    pub fn is_secret(self) -> bool {
        self.doubt.bits != 0
    }

    /// Equal for two words only if they are equal under every secret.
    pub fn identity(self) -> u64 {
        derive(self.doubt.term, self.value.into())
    }

    fn term_with(self, tag: Tag, other: u64) -> u64 {
        derive(self.identity().wrapping_add(tag as u64), other)
    }

    fn is_same(self, other: Self) -> bool {
        self.value == other.value && self.doubt.term == other.doubt.term
    }

    /// The least and the greatest value, unsigned.
    pub fn bounds(self) -> (u32, u32) {
        let Self { value, doubt: Doubt { bits, below, above, .. } } = self;
        match (value.checked_sub(below), value.checked_add(above)) {
            (Some(least), Some(most)) => (least.max(value & !bits), most.min(value | bits)),
            _ => (value & !bits, value | bits),
        }
    }

    pub fn signed_bounds(self) -> (i32, i32) {
        let (least, most) = Self { value: self.value ^ 1 << 31, ..self }.bounds();
        ((least ^ 1 << 31) as i32, (most ^ 1 << 31) as i32)
    }

    /// The same, known to lie from `least` to `most`, which may wrap round.
    fn within(self, least: u32, most: u32) -> Self {
        let (below, above) = (self.value.wrapping_sub(least), most.wrapping_sub(self.value));
        Self { doubt: Doubt { below, above, ..self.doubt }, ..self }.settled()
    }

    /// Makes public the high bits that the bounds share.
    fn settled(self) -> Self {
        let (least, most) = self.bounds();
        match self.doubt.bits & downwards(least ^ most) {
            bits if bits == 0 || self.doubt.term == 0 => Self::public(self.value),
            bits => Self { doubt: Doubt { bits, ..self.doubt }, ..self },
        }
    }

    pub fn inverted(self) -> Self {
        let Doubt { bits, below, above, term } = self.doubt;
        let doubt = Doubt { bits, below: above, above: below, term: term.wrapping_neg() };
        Self { value: !self.value, doubt }
    }

    /// For an operation that only moves, copies or clears bits; `name` tells it from others.
    pub fn moved(self, name: u32, move_bits: impl Fn(u32) -> u32) -> Self {
        let term = self.term_with(Tag::Moved, name.into());
        Self::opaque(move_bits(self.value), move_bits(self.doubt.bits), term)
    }

    /// A bit that is known to be zero on either side hides the other.
    pub fn and(self, other: Self) -> Self {
        let [a, b] = [self, other].map(|word| word.value | word.doubt.bits);
        let keeps = |mask: Self, all: u32| all & !(mask.value & !mask.doubt.bits) == 0;
        if keeps(other, a) || self.is_same(other) {
            return self;
        } else if keeps(self, b) {
            return other;
        }
        let bits = (self.doubt.bits | other.doubt.bits) & a & b;
        Self::opaque(self.value & other.value, bits, self.term_with(Tag::And, other.identity()))
    }

    pub fn or(self, other: Self) -> Self {
        self.inverted().and(other.inverted()).inverted()
    }

    pub fn xor(self, other: Self) -> Self {
        let bits = if self.is_same(other) { 0 } else { self.doubt.bits | other.doubt.bits };
        Self::opaque(self.value ^ other.value, bits, self.term_with(Tag::Xor, other.identity()))
    }

    /// The secret bits of a sum are those that differ between its least and greatest value.
    pub fn sum(self, other: Self, carry: Self) -> Self {
        let total = |of: fn(Self) -> u32| of(self).wrapping_add(of(other)).wrapping_add(of(carry));
        let least = total(|word| word.value & !word.doubt.bits);
        let most = total(|word| word.value | word.doubt.bits);
        let [a, b, c] = [self.doubt, other.doubt, carry.doubt];
        let doubt = Doubt {
            bits: least ^ most | a.bits | b.bits | c.bits,
            below: a.below.saturating_add(b.below).saturating_add(c.below),
            above: a.above.saturating_add(b.above).saturating_add(c.above),
            term: a.term.wrapping_add(b.term).wrapping_add(c.term),
        };
        Self { value: total(|word| word.value), doubt }.settled()
    }

    pub fn plus(self, other: Self) -> Self {
        self.sum(other, Self::public(0))
    }

    pub fn minus(self, other: Self) -> Self {
        self.sum(other.inverted(), Self::public(1))
    }

    pub fn shifted(self, shift: Shift, amount: u32) -> Self {
        let each = |word| shift_bits(word, shift, amount);
        let term = self.term_with(Tag::Shift, u64::from(amount) << 2 | shift as u64);
        let plain = Self::opaque(each(self.value), each(self.doubt.bits), term);
        match shift {
            _ if amount == 0 => self,
            _ if !plain.is_secret() => plain,
            Shift::Lsl => self.scaled(1 << amount, plain.doubt.bits),
            Shift::Lsr => plain.within(each(self.bounds().0), each(self.bounds().1)),
            Shift::Asr => {
                let (least, most) = self.signed_bounds();
                plain.within(each(least as u32), each(most as u32))
            }
            Shift::Ror => plain,
        }
    }

    /// Times a public `factor`, where at most `bits` of the product are secret.
    fn scaled(self, factor: u32, bits: u32) -> Self {
        let Doubt { below, above, term, .. } = self.doubt;
        let (below, above) = if (factor as i32) < 0 { (above, below) } else { (below, above) };
        let [below, above] =
            [below, above].map(|by| by.saturating_mul((factor as i32).unsigned_abs()));
        let term = term.wrapping_mul(i64::from(factor as i32) as u64);
        Self { value: self.value.wrapping_mul(factor), doubt: Doubt { bits, below, above, term } }
            .settled()
    }

    pub fn times(self, other: Self) -> Self {
        let lowest = |a: Self, b: Self| {
            a.doubt.bits.trailing_zeros() + (b.value | b.doubt.bits).trailing_zeros()
        };
        let bits = u32::MAX.unbounded_shl(lowest(self, other).min(lowest(other, self)));
        if !other.is_secret() {
            return self.scaled(other.value, bits);
        } else if !self.is_secret() {
            return other.scaled(self.value, bits);
        }
        let term = self.term_with(Tag::Product, other.identity());
        let plain = Self::opaque(self.value.wrapping_mul(other.value), bits, term);
        let ((a, most_a), (b, most_b)) = (self.bounds(), other.bounds());
        most_a.checked_mul(most_b).map_or(plain, |most| plain.within(a * b, most))
    }

    /// The upper word of the unsigned product.
    pub fn times_high(self, other: Self) -> Self {
        let high = |a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32;
        let ((a, most_a), (b, most_b)) = (self.bounds(), other.bounds());
        let term = self.term_with(Tag::HighProduct, other.identity());
        Self::opaque(high(self.value, other.value), !0, term)
            .within(high(a, b), high(most_a, most_b))
    }

    pub fn field(self, lsb: u32, width: u32, signed: bool) -> Self {
        let down = if signed { Shift::Asr } else { Shift::Lsr };
        let field = self.shifted(Shift::Lsl, 32 - lsb - width).shifted(down, 32 - width);
        let most = u32::MAX >> (32 - width) >> u32::from(signed);
        if lsb == 0 && self.bounds().1 <= most { self } else { field }
    }

    /// This value in this run, and `other` under some other secret. `term` MUST be new.
    pub fn or_else(self, other: Self, term: u64) -> Self {
        let bits = self.doubt.bits | other.doubt.bits | self.value ^ other.value;
        let ((a, most_a), (b, most_b)) = (self.bounds(), other.bounds());
        Self::opaque(self.value, bits, term).within(a.min(b), most_a.max(most_b))
    }
}
