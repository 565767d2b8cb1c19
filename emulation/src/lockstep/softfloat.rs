//! Single-precision arithmetic as the FPSCR directs it: rounding modes, flush-to-zero, default NaN
//! and the cumulative exception flags.
//!
//! Each result is computed in double precision together with the sign of what that lost, which is
//! enough to round it once and correctly.

use std::cmp::Ordering;

use crate::isa::Rounding;

pub const SIGN: u32 = 1 << 31;
const QUIET: u32 = 1 << 22;
const DEFAULT_NAN: u32 = 0x7FC0_0000;

const INVALID: u32 = 1;
const DIVIDED_BY_ZERO: u32 = 1 << 1;
const OVERFLOW: u32 = 1 << 2;
const UNDERFLOW: u32 = 1 << 3;
const INEXACT: u32 = 1 << 4;
const DENORMAL_INPUT: u32 = 1 << 7;
const FLUSH_TO_ZERO: u32 = 1 << 24;
const USE_DEFAULT_NAN: u32 = 1 << 25;
const ALTERNATIVE_HALF: u32 = 1 << 26;

impl Rounding {
    fn apply(self, value: f64) -> f64 {
        match self {
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Up => value.ceil(),
            Rounding::Down => value.floor(),
            Rounding::ToZero => value.trunc(),
            Rounding::Away => value.round(),
        }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn is_nan(bits: u32) -> bool {
    f32::from_bits(bits).is_nan()
}

fn signals(bits: u32) -> bool {
    is_nan(bits) && bits & QUIET == 0
}

/// `value` with its last bit made odd on the side of a nonzero `error`.
fn sticky(value: f64, error: f64) -> f64 {
    match error.partial_cmp(&0.0) {
        Some(Ordering::Greater) if value.to_bits() & 1 == 0 => value.next_up(),
        Some(Ordering::Less) if value.to_bits() & 1 == 0 => value.next_down(),
        _ => value,
    }
}

/// Arithmetic under one FPSCR.
pub struct Unit<'a>(pub &'a mut u32);

impl Unit<'_> {
    fn has(&self, bit: u32) -> bool {
        *self.0 & bit != 0
    }

    fn raise(&mut self, flags: u32, when: bool) {
        *self.0 |= if when { flags } else { 0 };
    }

    fn rounding(&self) -> Rounding {
        let modes = [Rounding::Nearest, Rounding::Up, Rounding::Down, Rounding::ToZero];
        modes[(*self.0 >> 22 & 3) as usize]
    }

    fn unpack(&mut self, bits: u32) -> f64 {
        let flush = f32::from_bits(bits).is_subnormal() && self.has(FLUSH_TO_ZERO);
        self.raise(DENORMAL_INPUT, flush);
        f32::from_bits(if flush { bits & SIGN } else { bits }).into()
    }

    /// Rounds to `fraction` bits with no bound on the exponent but the `least` normal one.
    fn round(&mut self, value: f64, fraction: i32, least: i32, mode: Rounding) -> f64 {
        let exponent = (value.to_bits() >> 52 & 0x7FF) as i32 - 1023;
        let unit = power_of_two(exponent.max(least) - fraction);
        let rounded = mode.apply(value / unit) * unit;
        self.raise(INEXACT | (u32::from(exponent < least) * UNDERFLOW), rounded != value);
        rounded
    }

    /// Replaces a finite value beyond `most` as the rounding mode says.
    fn limit(&mut self, value: f64, most: f64, mode: Rounding) -> f64 {
        let overflows = value.is_finite() && value.abs() > most;
        self.raise(OVERFLOW | INEXACT, overflows);
        let outwards = if value > 0.0 { Rounding::Up } else { Rounding::Down };
        match overflows {
            true if mode == Rounding::Nearest || mode == outwards => f64::INFINITY.copysign(value),
            true => most.copysign(value),
            false => value,
        }
    }

    fn pack(&mut self, value: f64, mode: Rounding) -> u32 {
        if value.is_nan() {
            self.raise(INVALID, true);
            return DEFAULT_NAN;
        }
        let tiny = value != 0.0 && value.abs() < f32::MIN_POSITIVE.into();
        if tiny && self.has(FLUSH_TO_ZERO) {
            self.raise(UNDERFLOW, true);
            return (value as f32).to_bits() & SIGN;
        }
        let rounded = self.round(value, 23, -126, mode);
        (self.limit(rounded, f32::MAX.into(), mode) as f32).to_bits()
    }

    /// The first signalling NaN among `operands`, else the first quiet one, else `compute`d.
    fn operate<const K: usize>(
        &mut self,
        operands: [u32; K],
        compute: impl Fn([f64; K]) -> f64,
    ) -> u32 {
        let values = operands.map(|bits| self.unpack(bits));
        let signalling = operands.into_iter().find(|&bits| signals(bits));
        self.raise(INVALID, signalling.is_some());
        match signalling.or(operands.into_iter().find(|&bits| is_nan(bits))) {
            Some(_) if self.has(USE_DEFAULT_NAN) => DEFAULT_NAN,
            Some(nan) => nan | QUIET,
            None => self.pack(compute(values), self.rounding()),
        }
    }

    fn sum(a: f64, b: f64, mode: Rounding) -> f64 {
        let sum = a + b;
        if sum == 0.0 && mode == Rounding::Down {
            return -(-a - b);
        }
        let b_part = sum - a;
        sticky(sum, (a - (sum - b_part)) + (b - b_part))
    }

    pub fn add(&mut self, a: u32, b: u32, subtract: bool) -> u32 {
        let mode = self.rounding();
        self.operate([a, b], |[a, b]| Self::sum(a, if subtract { -b } else { b }, mode))
    }

    pub fn multiply(&mut self, a: u32, b: u32) -> u32 {
        self.operate([a, b], |[a, b]| a * b)
    }

    pub fn multiply_add(&mut self, addend: u32, a: u32, b: u32) -> u32 {
        let mode = self.rounding();
        let zero_times_infinity =
            (self.unpack(a) * self.unpack(b)).is_nan() && !is_nan(a) && !is_nan(b);
        if zero_times_infinity && is_nan(addend) && !signals(addend) {
            return self.pack(f64::NAN, mode);
        }
        self.operate([addend, a, b], |[addend, a, b]| Self::sum(addend, a * b, mode))
    }

    pub fn divide(&mut self, a: u32, b: u32) -> u32 {
        let by_zero = self.unpack(a).is_normal() && self.unpack(b) == 0.0;
        self.raise(DIVIDED_BY_ZERO, by_zero);
        self.operate([a, b], |[a, b]| sticky(a / b, (a / b).mul_add(-b, a) / b))
    }

    pub fn square_root(&mut self, a: u32) -> u32 {
        self.operate([a], |[a]| sticky(a.sqrt(), a.sqrt().mul_add(-a.sqrt(), a)))
    }

    pub fn compare(&mut self, a: u32, b: u32, signal: bool) {
        let order = self.unpack(a).partial_cmp(&self.unpack(b));
        self.raise(INVALID, order.is_none() && (signal || signals(a) || signals(b)));
        let nzcv = match order {
            Some(Ordering::Less) => 0b1000,
            Some(Ordering::Equal) => 0b0110,
            Some(Ordering::Greater) => 0b0010,
            None => 0b0011,
        };
        *self.0 = *self.0 & 0x0FFF_FFFF | nzcv << 28;
    }

    /// A number wins over a quiet NaN, and +0 is the greater zero.
    pub fn extreme(&mut self, a: u32, b: u32, least: bool) -> u32 {
        let loser = if least { f32::INFINITY } else { f32::NEG_INFINITY }.to_bits();
        let operands = match [a, b].map(|bits| is_nan(bits) && !signals(bits)) {
            [true, false] => [loser, b],
            [false, true] => [a, loser],
            _ => [a, b],
        };
        self.operate(operands, |[a, b]| if a.total_cmp(&b).is_lt() == least { a } else { b })
    }

    pub fn integral(&mut self, a: u32, rounding: Option<Rounding>, exact: bool) -> u32 {
        let (mode, value) = (rounding.unwrap_or(self.rounding()), self.unpack(a));
        self.raise(INEXACT, exact && !is_nan(a) && mode.apply(value) != value);
        self.operate([a], |[a]| mode.apply(a))
    }

    pub fn fix(
        &mut self,
        a: u32,
        signed: bool,
        bits: u32,
        fraction: u32,
        rounding: Option<Rounding>,
    ) -> u32 {
        let value = self.unpack(a) * power_of_two(fraction as i32);
        let rounded = rounding.unwrap_or(self.rounding()).apply(value);
        let past = power_of_two((bits - u32::from(signed)) as i32);
        let clamped = rounded.clamp(if signed { -past } else { 0.0 }, past - 1.0);
        self.raise(INVALID, clamped != rounded);
        self.raise(INEXACT, clamped == rounded && rounded != value);
        clamped as i64 as u32
    }

    pub fn float(&mut self, a: u32, signed: bool, bits: u32, fraction: u32, nearest: bool) -> u32 {
        let spare = 32 - bits;
        let number = match signed {
            true => f64::from((a << spare) as i32 >> spare),
            false => f64::from(a << spare >> spare),
        };
        let mode = if nearest { Rounding::Nearest } else { self.rounding() };
        self.pack(number / power_of_two(fraction as i32), mode)
    }

    /// To half precision, whose alternative form has no infinity or NaN.
    pub fn narrow(&mut self, a: u32) -> u32 {
        let (value, sign, mode) = (self.unpack(a), (a & SIGN) >> 16, self.rounding());
        let alternative = self.has(ALTERNATIVE_HALF);
        if value.is_nan() {
            self.raise(INVALID, alternative || signals(a));
            return match self.has(USE_DEFAULT_NAN) {
                _ if alternative => sign,
                true => 0x7E00,
                false => sign | 0x7E00 | a >> 13 & 0x1FF,
            };
        }
        let before = *self.0;
        let rounded = self.round(value, 10, -14, mode);
        if alternative && rounded.abs() > 131_008.0 {
            *self.0 = before | INVALID;
            return sign | 0x7FFF;
        }
        let size = if alternative { rounded } else { self.limit(rounded, 65_504.0, mode) }.abs();
        // Scaled so that the two formats have the same least normal number, the fields line up.
        let encoded = ((size * power_of_two(-112)) as f32).to_bits() >> 13;
        sign | if size.is_infinite() { 0x7C00 } else { encoded }
    }

    pub fn widen(&mut self, half: u32) -> u32 {
        let (sign, fields) = ((half & 0x8000) << 16, (half & 0x7FFF) << 13);
        if half & 0x7C00 == 0x7C00 && !self.has(ALTERNATIVE_HALF) {
            return self.operate([sign | 0x7F80_0000 | fields], |[infinity]| infinity);
        }
        sign | ((f64::from(f32::from_bits(fields)) * power_of_two(112)) as f32).to_bits()
    }
}
