//! The operations that instructions come down to, on one word or on a row of them.

use super::super::Machine;
use super::super::alu::shifted_out;
use super::super::multiply::{dual, half, signed};
use super::values::{Held, Id, Values};
use crate::isa::Shift;
use crate::lanes::{Mask, WIDE};

#[derive(Clone, Copy, Debug)]
pub(super) struct Operation {
    pub kind: Kind,
    pub out: Id,
    pub inputs: [Id; 4],
    /// A shift, an offset, or the like.
    pub detail: u32,
}

pub(super) const SHIFTS: [Shift; 4] = [Shift::Lsl, Shift::Lsr, Shift::Asr, Shift::Ror];

impl Values {
    #[inline(always)]
    fn apply<const K: usize>(&mut self, operation: &Operation, of: impl Fn([u32; K]) -> u32) {
        let inputs: [Held; K] = std::array::from_fn(|k| self.held(operation.inputs[k]));
        if Held(inputs.iter().fold(0, |all, input| all | input.0)).is_same() {
            self.set(operation.out, Held::same(of(inputs.map(Held::word))));
        } else if K == 2 && inputs[K - 1].is_same() {
            let ((out, [first]), second) = (self.fresh(operation.out, [inputs[0]]), inputs[K - 1]);
            out.set(
                #[inline(always)]
                move |i| of(std::array::from_fn(|k| if k == 0 { first[i] } else { second.word() })),
            );
        } else {
            let (out, rows) = self.fresh(operation.out, inputs);
            out.set(
                #[inline(always)]
                move |i| of(std::array::from_fn(|k| rows[k][i])),
            );
        }
    }
}

#[inline(always)]
fn all_ones_if(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

#[inline(always)]
fn halves(n: u32, m: u32, tops: u32) -> i32 {
    half(n, tops & 1 != 0) * half(m, tops & 2 != 0)
}

#[inline(always)]
fn word_by_half(n: u32, m: u32, top: u32) -> i32 {
    ((signed(n) * i64::from(half(m, top != 0))) >> 16) as i32
}

#[inline(always)]
fn two_products(n: u32, m: u32, form: u32) -> i64 {
    dual(n, m, form & 1 != 0, form & 2 != 0)
}

/// 1 if the sum does not fit.
#[inline(always)]
fn overflows(product: i32, a: u32) -> u32 {
    let sum = a.wrapping_add(product as u32);
    ((a ^ sum) & (product as u32 ^ sum)) >> 31
}

#[inline(always)]
fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Each halfword's sum, or its difference if `invert` is all ones.
#[inline(always)]
fn add_halves(a: u32, b: u32, invert: u32) -> u32 {
    let high = (a >> 16).wrapping_add((b >> 16 ^ invert).wrapping_sub(invert));
    high << 16 | a.wrapping_add((b ^ invert).wrapping_sub(invert)) & 0xFFFF
}

/// Defines `Kind`, with each pure operation's formula, and the loop that runs them.
macro_rules! operations {
    (|$detail:ident| $($(#[$doc:meta])* $name:ident($($input:ident),*) => $formula:expr,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Kind {
            $($(#[$doc])* $name,)*
            /// The second input where the first is all ones, and the third where it is zero.
            Choose,
            LoadWord,
            LoadPart,
            StoreWord,
            StorePart,
            CheckStore,
            CheckStack,
            /// Adds cycles in the lanes of a condition.
            Spend,
        }

        impl Machine<WIDE> {
            /// Stops at the first that needs the general path, and gives its place.
            pub(super) fn operate(
                &mut self,
                values: &mut Values,
                operations: &[Operation],
                lanes: Mask,
            ) -> Option<usize> {
                operations.iter().position(|operation| {
                    let $detail = operation.detail;
                    match operation.kind {
                        $(Kind::$name => values.apply(
                            operation,
                            #[inline(always)]
                            move |[$($input),*]| $formula,
                        ),)*
                        Kind::Choose => choose(values, operation),
                        Kind::LoadWord => return self.load::<true>(values, operation, lanes).is_none(),
                        Kind::LoadPart => return self.load::<false>(values, operation, lanes).is_none(),
                        Kind::StoreWord => return self.store::<true>(values, operation, lanes).is_none(),
                        Kind::StorePart => return self.store::<false>(values, operation, lanes).is_none(),
                        Kind::CheckStore => return self.check_store(values, operation, lanes).is_none(),
                        Kind::CheckStack => return !self.is_stack_sound(values, operation, lanes),
                        Kind::Spend => {
                            self.cycles.add(lanes & values.lanes(operation.inputs[0]), $detail.into())
                        }
                    }
                    false
                })
            }
        }
    };
}

#[inline(always)]
fn choose(values: &mut Values, operation: &Operation) {
    let [condition, yes, no, _] = operation.inputs;
    match values.held(condition) {
        held if held.is_same() => {
            values.set(operation.out, values.held(if held.word() != 0 { yes } else { no }))
        }
        _ => values.apply(operation, |[condition, yes, no]| yes & condition | no & !condition),
    }
}

operations! { |detail|
    And(a, b) => a & b,
    Bic(a, b) => a & !b,
    Orr(a, b) => a | b,
    Eor(a, b) => a ^ b,
    Add(a, b) => a.wrapping_add(b),
    Sub(a, b) => a.wrapping_sub(b),
    /// With the second input inverted if the detail is all ones.
    AddWithCarry(a, b, carry) => a.wrapping_add(b ^ detail).wrapping_add(carry),
    Lsl(a, by) => a.unbounded_shl(by & 0xFF),
    Lsr(a, by) => a.unbounded_shr(by & 0xFF),
    Asr(a, by) => (a as i32 >> (by & 0xFF).min(31)) as u32,
    Ror(a, by) => a.rotate_right(by),
    /// These shift their second input by the detail, which is under 32.
    AddLsl(a, b) => a.wrapping_add(b.wrapping_shl(detail)),
    OrrLsl(a, b) => a | b.wrapping_shl(detail),
    EorRor(a, b) => a ^ b.rotate_right(detail),
    BicRor(a, b) => a & !b.rotate_right(detail),
    /// These take an addition's operands and result; the detail is as for `AddWithCarry`.
    Carry(a, b, sum) => (a & (b ^ detail) | (a | (b ^ detail)) & !sum) >> 31,
    Overflow(a, b, sum) => (a ^ sum) & (b ^ detail ^ sum),
    ShiftedOut(a, by, carry) => match by & 0xFF {
        0 => carry,
        by => shifted_out(SHIFTS[detail as usize % 4], a, by),
    },
    Equal(a, b) => all_ones_if(a == b),
    Unequal(a, b) => all_ones_if(a != b),
    /// The bits of the second input, after a rotation by the detail.
    Field(a, bits) => a.rotate_right(detail) & bits,
    SignedField(a, bits) => {
        let sign = bits / 2 + 1;
        (a.rotate_right(detail) & bits ^ sign).wrapping_sub(sign)
    },
    /// The bits of the detail come from the first input.
    Merge(a, b) => a & detail | b & !detail,
    /// The bits that differ from the one so many places above.
    Neighbours(a) => (a ^ a.wrapping_shr(detail)).wrapping_shl(detail),
    DifferWhere(a, b, condition) => (a ^ b) & condition,
    Rev(a) => a.swap_bytes(),
    Rbit(a) => a.reverse_bits(),
    Clz(a) => a.leading_zeros(),
    Mul(n, m) => n.wrapping_mul(m),
    Mla(n, m, a) => a.wrapping_add(n.wrapping_mul(m)),
    Mls(n, m, a) => a.wrapping_sub(n.wrapping_mul(m)),
    Halves(n, m) => halves(n, m, detail) as u32,
    WordByHalf(n, m) => word_by_half(n, m, detail) as u32,
    Dual(n, m, a) => a.wrapping_add(two_products(n, m, detail) as u32),
    /// Q, raised if the sum does not fit.
    RaiseQ(product, a, q) => q | overflows(product as i32, a),
    RaiseQForDual(n, m, a, q) => {
        q | u32::from(i32::try_from(two_products(n, m, detail) + signed(a)).is_err())
    },
    /// These give the upper word of a long product, plus two words.
    SignedHigh(n, m, low, high) => {
        (wide(low, high).wrapping_add_signed(signed(n) * signed(m)) >> 32) as u32
    },
    UnsignedHigh(n, m, low, high) => {
        (wide(low, high).wrapping_add(u64::from(n) * u64::from(m)) >> 32) as u32
    },
    HighPlusBoth(n, m, a, b) => {
        ((u64::from(n) * u64::from(m) + u64::from(a) + u64::from(b)) >> 32) as u32
    },
    LowPlusBoth(n, m, a, b) => n.wrapping_mul(m).wrapping_add(a).wrapping_add(b),
    SignedProductHigh(n, m) => ((signed(n) * signed(m)) >> 32) as u32,
    UnsignedProductHigh(n, m) => ((u64::from(n) * u64::from(m)) >> 32) as u32,
    AddHalves(a, b) => add_halves(a, b, detail),
}
