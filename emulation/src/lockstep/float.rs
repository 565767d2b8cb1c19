//! Floating-point instructions, one lane at a time since each lane has its own FPSCR.

use super::cpu::Cpu;
use super::softfloat::{SIGN, Unit};
use crate::isa::*;
use crate::lanes::each;

/// The bits of the FPSCR that exist.
const FPSCR_BITS: u32 = 0xF7C0_009F;

impl<const N: usize> Cpu<N> {
    #[inline(never)]
    pub fn float(&mut self, kind: Float, sd: Reg, sn: Reg, sm: Reg) {
        let selected = match kind {
            Float::Select { condition } => self.passes(condition),
            _ => 0,
        };
        let out = self.pending.slot(sd);
        for lane in each(self.executed) {
            let [d, n, m] = [sd, sn, sm].map(|register| self.registers.get(register)[lane]);
            let mut unit = Unit(&mut self.system.fpscr[lane]);
            let negated = |value: u32, negate: bool| if negate { value ^ SIGN } else { value };
            out[lane] = match kind {
                Float::Add => unit.add(n, m, false),
                Float::Subtract => unit.add(n, m, true),
                Float::Multiply { negate } => negated(unit.multiply(n, m), negate),
                Float::Divide => unit.divide(n, m),
                Float::Accumulate { negate_product, negate_addend, fused: true } => {
                    unit.multiply_add(negated(d, negate_addend), negated(n, negate_product), m)
                }
                Float::Accumulate { negate_product, negate_addend, fused: false } => {
                    let product = negated(unit.multiply(n, m), negate_product);
                    unit.add(negated(d, negate_addend), product, false)
                }
                Float::Select { .. } if selected >> lane & 1 != 0 => n,
                Float::Select { .. } => m,
                Float::Extreme { least } => unit.extreme(n, m, least),
                Float::Integral { rounding, exact } => unit.integral(m, rounding, exact),
                Float::Absolute => m & !SIGN,
                Float::Negate => m ^ SIGN,
                Float::SquareRoot => unit.square_root(m),
                Float::ToFixed { signed, bits, fraction, rounding } => {
                    unit.fix(m, signed, bits, fraction, rounding)
                }
                Float::FromFixed { signed, bits, fraction, nearest } => {
                    unit.float(m, signed, bits, fraction, nearest)
                }
                Float::ToHalf { top: true } => unit.narrow(m) << 16 | d & 0xFFFF,
                Float::ToHalf { top: false } => unit.narrow(m) | d & !0xFFFF,
                Float::FromHalf { top } => unit.widen(if top { m >> 16 } else { m & 0xFFFF }),
            };
        }
    }

    #[inline(never)]
    pub fn float_compare(&mut self, sd: Reg, sm: Option<Reg>, signal: bool) {
        let (a, b) = (self.registers.get(sd), sm.map_or(&self.zero, |sm| self.registers.get(sm)));
        for lane in each(self.executed) {
            Unit(&mut self.system.fpscr[lane]).compare(a[lane], b[lane], signal);
        }
    }

    #[inline(never)]
    pub fn read_float_status(&mut self, rd: Option<Reg>) {
        self.system.used_fpu |= self.executed;
        match rd {
            Some(rd) => *self.pending.slot(rd) = self.system.fpscr,
            None => self.flags.set_nzcv(&self.system.fpscr, self.executed),
        }
    }

    #[inline(never)]
    pub fn write_float_status(&mut self, rn: Reg) {
        self.system.used_fpu |= self.executed;
        let value = self.registers.get(rn);
        self.system.fpscr.update_where(self.executed, |i, _| value[i] & FPSCR_BITS);
    }
}
