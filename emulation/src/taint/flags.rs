//! Which conditions depend on which inputs.

use super::Labels;
use super::word::{Word, downwards};
use crate::isa::flag;

/// The labels of each test that a condition field makes, in its order, then of the other state.
#[derive(Clone, Copy, Default)]
pub struct Flags {
    tests: [Labels; 8],
    pub saturated: Labels,
    pub greater_or_equal: Labels,
    /// The FPSCR and the special registers.
    pub system: Labels,
    /// The part of the FPSCR that steers arithmetic.
    pub settings: Labels,
}

const Z: usize = 0;
const C: usize = 1;
const N: usize = 2;
const V: usize = 3;
const HIGHER: usize = 4;
const AT_LEAST: usize = 5;
const GREATER: usize = 6;

/// Whether each test is secret, in the same order.
pub type Secrecy = [bool; 7];

impl Flags {
    pub fn of_condition(&self, condition: u8) -> Labels {
        self.tests[usize::from(condition >> 1)]
    }

    pub fn carry(&self) -> Labels {
        self.tests[C]
    }

    /// Of the `flag` bits in `read`.
    pub fn of(&self, read: u8) -> Labels {
        let each = [
            (flag::NZ, self.tests[N] | self.tests[Z]),
            (flag::C, self.tests[C]),
            (flag::V, self.tests[V]),
            (flag::Q, self.saturated),
            (flag::GE, self.greater_or_equal),
        ];
        each.iter().fold(0, |all, &(bit, labels)| if read & bit != 0 { all | labels } else { all })
    }

    /// Changes the labels of the `flag` bits in `written` by `next(test, present labels)`.
    pub fn update(&mut self, written: u8, next: impl Fn(usize, Labels) -> Labels) {
        for (bit, test) in [(flag::NZ, N), (flag::NZ, Z), (flag::C, C), (flag::V, V)] {
            if written & bit != 0 {
                self.tests[test] = next(test, self.tests[test]);
            }
        }
        if written & flag::NZCV != 0 {
            let tests = &mut self.tests;
            tests[HIGHER] = tests[C] | tests[Z];
            tests[AT_LEAST] = tests[N] | tests[V];
            tests[GREATER] = tests[AT_LEAST] | tests[Z];
        }
        for (bit, labels) in
            [(flag::Q, &mut self.saturated), (flag::GE, &mut self.greater_or_equal)]
        {
            if written & bit != 0 {
                *labels = next(Z, *labels);
            }
        }
    }

    /// Each test takes `all` the labels if it is secret, and else the `public` ones.
    pub fn set(&mut self, written: u8, secrecy: Secrecy, all: Labels, public: Labels) {
        let labels = |test: usize| if secrecy[test] { all } else { public };
        self.update(written, |test, _| labels(test));
        if written & flag::NZCV == flag::NZCV {
            (HIGHER..=GREATER).for_each(|test| self.tests[test] &= labels(test));
        }
    }
}

/// After an operation that sets N and Z from `result`.
///
/// Bounds hold for this run's public inputs alone. Where one of those takes part, they are not
/// `trusted` to settle an equality, which another public input could open.
pub fn of_result(result: Word, secret_carry: bool, trusted: bool) -> Secrecy {
    let (least, most) = result.signed_bounds();
    let is_nonzero = result.bounds().0 > 0 || least > 0 || most < 0;
    let mut secrecy = [true; 7];
    secrecy[Z] = result.is_secret() && !(trusted && is_nonzero);
    secrecy[N] = (least < 0) != (most < 0);
    secrecy[C] = secret_carry;
    secrecy
}

/// After `a + b + carry`; a subtraction comes with `b` inverted and a carry of 1. A constant
/// `b` is the same under any public input.
pub fn of_sum(
    [a, b, carry]: [Word; 3],
    result: Word,
    trusted: bool,
    is_b_constant: bool,
) -> Secrecy {
    let subtracts = !carry.is_secret() && carry.value == 1;
    // For a public difference d, a - b borrows and overflows just where a - d does.
    let is_offset = subtracts && !result.is_secret() && b.is_secret();
    let b = if is_offset { result.inverted() } else { b };
    let [unsigned, signed] = [
        [a, b, carry].map(Word::bounds).map(|(least, most)| (i64::from(least), i64::from(most))),
        [a, b, carry].map(Word::signed_bounds).map(|(least, most)| (least.into(), most.into())),
    ]
    .map(|terms| terms.iter().fold((0, 0), |sum, term| (sum.0 + term.0, sum.1 + term.1)));
    let crosses = |(least, most): (i64, i64), edge: i64| least < edge && edge <= most;
    let mut secrecy = of_result(result, crosses(unsigned, 1 << 32), trusted);
    secrecy[V] = crosses(signed, 1 << 31) || crosses(signed, -(1 << 31));
    // To exceed 0x7FF is to reach 0x800, in which the low bits have no say.
    let is_round = is_b_constant && b.value & downwards(a.doubt.bits) == 0;
    if (trusted || is_round) && subtracts && !is_offset {
        secrecy[HIGHER] = crosses(unsigned, (1 << 32) + 1);
        secrecy[AT_LEAST] = crosses(signed, 0);
        secrecy[GREATER] = crosses(signed, 1);
    }
    secrecy
}
