//! Data processing of the base instruction set.

use super::cpu::{Cpu, Flags, Registers};
use crate::isa::*;
use crate::lanes::{Lanes, Mask};

impl<const N: usize> Flags<N> {
    pub fn set_nz(&mut self, result: &Lanes<N>, lanes: Mask) {
        self.n.assign(result, lanes);
        self.nonzero.assign(result, lanes);
    }
}

/// The shifter's result, for an amount up to 255.
#[inline(always)]
fn shift_by(shift: Shift, value: u32, amount: u32) -> u32 {
    match shift {
        Shift::Lsl => value.unbounded_shl(amount),
        Shift::Lsr => value.unbounded_shr(amount),
        Shift::Asr => (value as i32 >> amount.min(31)) as u32,
        Shift::Ror => value.rotate_right(amount),
    }
}

/// The last bit shifted out, for an amount of at least 1.
#[inline(always)]
pub fn shifted_out(shift: Shift, value: u32, amount: u32) -> u32 {
    let all_but_last = shift_by(shift, value, amount.wrapping_sub(1));
    if shift == Shift::Lsl { all_but_last >> 31 } else { all_but_last & 1 }
}

/// One loop for each kind of shift, so that none has a choice inside.
#[inline(always)]
fn shift_all<const N: usize>(
    out: &mut Lanes<N>,
    shift: Shift,
    value: &Lanes<N>,
    amount: impl Fn(usize) -> u32,
) {
    match shift {
        Shift::Lsl => out.set(|i| shift_by(Shift::Lsl, value[i], amount(i))),
        Shift::Lsr => out.set(|i| shift_by(Shift::Lsr, value[i], amount(i))),
        Shift::Asr => out.set(|i| shift_by(Shift::Asr, value[i], amount(i))),
        Shift::Ror => out.set(|i| shift_by(Shift::Ror, value[i], amount(i))),
    }
}

/// The operand's value, in `scratch` unless it is a plain register.
pub fn evaluate<'a, const N: usize>(
    operand: Operand,
    registers: &'a Registers<N>,
    carry: &Lanes<N>,
    scratch: &'a mut Lanes<N>,
) -> &'a Lanes<N> {
    match operand {
        Operand::Register(rm) => return registers.get(rm),
        Operand::Immediate { value, .. } => scratch.splat(value),
        Operand::Shifted { rm, shift, amount } => {
            shift_all(scratch, shift, registers.get(rm), |_| amount);
        }
        Operand::ShiftedByRegister { rm, shift, rs } => {
            let amount = registers.get(rs);
            shift_all(scratch, shift, registers.get(rm), |i| amount[i] & 0xFF);
        }
        Operand::RotatedWithCarry(rm) => {
            let value = registers.get(rm);
            scratch.set(|i| value[i] >> 1 | carry[i] << 31);
        }
    }
    scratch
}

#[inline(always)]
fn combine<const N: usize>(
    out: &mut Lanes<N>,
    kind: Alu,
    a: &Lanes<N>,
    b: impl Fn(usize) -> u32,
    c: &Lanes<N>,
) {
    match kind {
        Alu::And => out.set(|i| a[i] & b(i)),
        Alu::Bic => out.set(|i| a[i] & !b(i)),
        Alu::Orr | Alu::Mov => out.set(|i| a[i] | b(i)),
        Alu::Orn | Alu::Mvn => out.set(|i| a[i] | !b(i)),
        Alu::Eor => out.set(|i| a[i] ^ b(i)),
        Alu::Add => out.set(|i| a[i].wrapping_add(b(i))),
        Alu::Adc => out.set(|i| a[i].wrapping_add(b(i)).wrapping_add(c[i])),
        Alu::Sub => out.set(|i| a[i].wrapping_sub(b(i))),
        Alu::Sbc => out.set(|i| a[i].wrapping_add(!b(i)).wrapping_add(c[i])),
        Alu::Rsb => out.set(|i| b(i).wrapping_sub(a[i])),
    }
}

impl<const N: usize> Cpu<N> {
    pub fn alu(&mut self, kind: Alu, rd: Option<Reg>, rn: Option<Reg>, operand: Operand, live: u8) {
        let Self { registers, flags, pending, scratch, zero, executed, .. } = self;
        let a = rn.map_or(&*zero, |rn| registers.get(rn));
        let (out, c) = (pending.slot(rd), &flags.c);
        // Without flags to set, the operand need not be stored on its way.
        match operand {
            Operand::Immediate { value, .. } if live == 0 => {
                return combine(out, kind, a, |_| value, c);
            }
            Operand::Shifted { rm, shift: Shift::Ror, amount } if live == 0 => {
                let value = registers.get(rm);
                return combine(out, kind, a, |i| value[i].rotate_right(amount), c);
            }
            _ => {}
        }
        let b = evaluate(operand, registers, c, scratch);
        combine(out, kind, a, |i| b[i], c);
        let (a, b) = if kind == Alu::Rsb { (b, a) } else { (a, b) };
        if live & flag::NZ != 0 {
            flags.set_nz(out, *executed);
        }
        // The adder sees a subtraction's second operand inverted.
        let invert = if matches!(kind, Alu::Add | Alu::Adc) { 0 } else { !0 };
        if live & flag::V != 0 {
            flags.v.update_where(*executed, |i, _| (a[i] ^ out[i]) & (b[i] ^ invert ^ out[i]));
        }
        if live & flag::C != 0 && kind.is_arithmetic() {
            flags.c.update_where(*executed, |i, _| {
                let b = b[i] ^ invert;
                (a[i] & b | (a[i] | b) & !out[i]) >> 31
            });
        } else if live & flag::C != 0 {
            self.carry_from_shifter(operand);
        }
    }

    fn carry_from_shifter(&mut self, operand: Operand) {
        let (registers, c, lanes) = (&self.registers, &mut self.flags.c, self.executed);
        match operand {
            Operand::Immediate { carry: Some(carry), .. } => {
                c.update_where(lanes, |_, _| carry.into())
            }
            Operand::Shifted { rm, shift, amount } => {
                let place = if shift == Shift::Lsl { 32 - amount } else { amount - 1 };
                let value = registers.get(rm);
                c.update_where(lanes, |i, _| value[i] >> place & 1);
            }
            Operand::ShiftedByRegister { rm, shift, rs } => {
                let (value, amount) = (registers.get(rm), registers.get(rs));
                c.update_where(lanes, |i, old| match amount[i] & 0xFF {
                    0 => old,
                    amount => shifted_out(shift, value[i], amount),
                });
            }
            Operand::RotatedWithCarry(rm) => {
                let value = registers.get(rm);
                c.update_where(lanes, |i, _| value[i] & 1);
            }
            Operand::Immediate { carry: None, .. } | Operand::Register(_) => {}
        }
    }

    pub fn extend(
        &mut self,
        field: Field,
        signed: bool,
        rd: Reg,
        rn: Option<Reg>,
        rm: Reg,
        by: u32,
    ) {
        let (a, b) = (rn.map_or(&self.zero, |rn| self.registers.get(rn)), self.registers.get(rm));
        let bits: u32 = if field == Field::Half { 0xFFFF } else { 0xFF };
        let sign = if signed { bits / 2 + 1 } else { 0 };
        let extended = |word: u32| ((word & bits) ^ sign).wrapping_sub(sign);
        let out = self.pending.slot(rd);
        if field == Field::BytePair {
            out.set(|i| {
                let b = b[i].rotate_right(by);
                let high = (a[i] >> 16).wrapping_add(extended(b >> 16));
                high << 16 | a[i].wrapping_add(extended(b)) & 0xFFFF
            });
        } else {
            out.set(|i| a[i].wrapping_add(extended(b[i].rotate_right(by))));
        }
    }

    pub fn unary(&mut self, kind: Unary, rd: Reg, rm: Reg) {
        let (a, out) = (self.registers.get(rm), self.pending.slot(rd));
        match kind {
            Unary::Rev => out.set(|i| a[i].swap_bytes()),
            Unary::Rev16 => out.set(|i| a[i].swap_bytes().rotate_left(16)),
            Unary::Revsh => out.set(|i| (a[i].swap_bytes() as i32 >> 16) as u32),
            Unary::Rbit => out.set(|i| a[i].reverse_bits()),
            Unary::Clz => out.set(|i| a[i].leading_zeros()),
        }
    }

    pub fn extract(&mut self, signed: bool, rd: Reg, rn: Reg, lsb: u32, width: u32) {
        let (bits, sign) = (!0 >> (32 - width), u32::from(signed) << (width - 1));
        let a = self.registers.get(rn);
        self.pending.slot(rd).set(|i| ((a[i] >> lsb & bits) ^ sign).wrapping_sub(sign));
    }

    pub fn insert(&mut self, rd: Reg, rn: Option<Reg>, mask: u32) {
        let (old, new) =
            (self.registers.get(rd), rn.map_or(&self.zero, |rn| self.registers.get(rn)));
        let lsb = mask.trailing_zeros();
        self.pending.slot(rd).set(|i| old[i] & !mask | new[i] << lsb & mask);
    }
}
