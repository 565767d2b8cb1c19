//! Multiplication and division.

use super::cpu::Cpu;
use crate::isa::*;

#[inline(always)]
pub fn half(word: u32, top: bool) -> i32 {
    (word << (16 * u32::from(!top))) as i32 >> 16
}

#[inline(always)]
pub fn signed(word: u32) -> i64 {
    (word as i32).into()
}

#[inline(always)]
pub fn dual(n: u32, m: u32, subtract: bool, swap: bool) -> i64 {
    let low = i64::from(half(n, false) * half(m, swap));
    let high = i64::from(half(n, true) * half(m, !swap));
    if subtract { low - high } else { low + high }
}

impl<const N: usize> Cpu<N> {
    #[inline(never)]
    pub fn multiply(
        &mut self,
        kind: Product,
        rd: Reg,
        [rn, rm]: [Reg; 2],
        ra: Option<Reg>,
        nz: bool,
    ) {
        let Self { registers, flags, pending, zero, executed, .. } = self;
        let (n, m) = (registers.get(rn), registers.get(rm));
        let (a, out) = (ra.map_or(&*zero, |ra| registers.get(ra)), pending.slot(rd));
        // For a sum that raises Q if it does not fit.
        macro_rules! accumulate {
            (|$i:ident| $product:expr) => {{
                out.set(|$i| ($product as u32).wrapping_add(a[$i]));
                let fits = |$i: usize| $product + signed(a[$i]) == signed(out[$i]);
                flags.q.update_where(*executed, |i, q| q | u32::from(!fits(i)));
            }};
        }
        match kind {
            Product::Low => out.set(|i| a[i].wrapping_add(n[i].wrapping_mul(m[i]))),
            Product::LowSubtracted => out.set(|i| a[i].wrapping_sub(n[i].wrapping_mul(m[i]))),
            Product::Halves { top_n, top_m } if ra.is_none() => {
                out.set(|i| (half(n[i], top_n) * half(m[i], top_m)) as u32);
            }
            Product::Halves { top_n, top_m } => {
                accumulate!(|i| i64::from(half(n[i], top_n) * half(m[i], top_m)));
            }
            Product::WordByHalf { top_m } => {
                accumulate!(|i| (signed(n[i]) * i64::from(half(m[i], top_m))) >> 16);
            }
            Product::Dual { subtract, swap } => accumulate!(|i| dual(n[i], m[i], subtract, swap)),
            Product::High { subtract, round } => out.set(|i| {
                let product = signed(n[i]) * signed(m[i]);
                let start = signed(a[i]) << 32 | i64::from(round) << 31;
                (start.wrapping_add(if subtract { -product } else { product }) >> 32) as u32
            }),
            Product::AbsoluteDifferences => out.set(|i| {
                let gap = |place: u32| (n[i] >> place & 0xFF).abs_diff(m[i] >> place & 0xFF);
                a[i].wrapping_add(gap(0) + gap(8) + gap(16) + gap(24))
            }),
        }
        if nz {
            flags.set_nz(out, *executed);
        }
    }

    #[inline(never)]
    pub fn long_multiply(&mut self, kind: LongProduct, to: [Reg; 2], from: [Reg; 2], adds: bool) {
        let [n, m] = from.map(|register| self.registers.get(register));
        let [low, high] =
            to.map(|register| if adds { self.registers.get(register) } else { &self.zero });
        let plus = |i: usize, product: i64| {
            (u64::from(high[i]) << 32 | u64::from(low[i])).wrapping_add_signed(product)
        };
        let unsigned = |i: usize| u64::from(n[i]) * u64::from(m[i]);
        // Multiplying twice is cheaper than keeping the wide products.
        macro_rules! halves {
            (|$i:ident| $sum:expr) => {{
                self.pending.slot(to[0]).set(|$i| $sum as u32);
                self.pending.slot(to[1]).set(|$i| ($sum >> 32) as u32);
            }};
        }
        match kind {
            LongProduct::Signed => halves!(|i| plus(i, signed(n[i]) * signed(m[i]))),
            LongProduct::Unsigned => halves!(|i| plus(i, unsigned(i) as i64)),
            LongProduct::UnsignedPlusBoth => {
                halves!(|i| unsigned(i) + u64::from(low[i]) + u64::from(high[i]));
            }
            LongProduct::Halves { top_n, top_m } => {
                halves!(|i| plus(i, (half(n[i], top_n) * half(m[i], top_m)).into()));
            }
            LongProduct::Dual { subtract, swap } => {
                halves!(|i| plus(i, dual(n[i], m[i], subtract, swap)));
            }
        }
    }

    /// Division by zero gives zero, as it does while CCR.DIV_0_TRP is clear.
    #[inline(never)]
    pub fn divide(&mut self, is_signed: bool, rd: Reg, rn: Reg, rm: Reg) {
        let (n, m) = (self.registers.get(rn), self.registers.get(rm));
        self.pending.slot(rd).set(|i| match m[i] {
            0 => 0,
            divisor if is_signed => (n[i] as i32).wrapping_div(divisor as i32) as u32,
            divisor => n[i] / divisor,
        });
    }
}
