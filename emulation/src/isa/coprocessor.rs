//! The encodings of the single-precision units, FPv4-SP and FPv5-SP.

use super::decode::{Bits, UNDEFINED};
use super::newer::DOUBLE;
use super::transfer::{block, signed_offset, words};
use super::*;

/// A single register from a four-bit field and one further bit, or the lower half of a double.
fn float_register(x: Bits, low: u32, extra: u32, double: bool) -> Reg {
    let (field, bit) = (x.register(low), u8::from(x.bit(extra)));
    S0 + if double { bit << 5 | field << 1 } else { field << 1 | bit }
}

fn exists(first: Reg, count: u32) -> bool {
    u32::from(first) + count <= REGISTERS as u32
}

pub(super) fn decode(x: Bits, pc: u32) -> Op {
    match x.field(25, 21) {
        _ if x.field(11, 9) != 5 => UNDEFINED,
        _ if x.bit(28) => directed_arithmetic(x),
        1 if x.0 & 0xFFE0_FFFF == 0xEC20_0A00 => super::decode::OTHER_STATE,
        2 => move_pair(x),
        0..=15 => load_or_store(x, pc),
        _ if x.bit(4) => move_one(x),
        _ if x.bit(8) => DOUBLE,
        _ => arithmetic(x),
    }
}

fn load_or_store(x: Bits, pc: u32) -> Op {
    let (store, double, base) = (!x.bit(20), x.bit(8), x.register(16));
    let (before, add, writeback) = (x.bit(24), x.bit(23), x.bit(21));
    let first = float_register(x, 12, 22, double);
    let is_single = before && !writeback;
    let count = if is_single { 1 + u32::from(double) } else { x.field(7, 0) };
    if !exists(first, count) || double && count % 2 == 1 {
        UNDEFINED
    } else if is_single && !(store && base == PC) {
        let offset = signed_offset(x.field(7, 0) * 4, add, base, pc);
        Op::Transfer(words(store, (first..first + count as u8).collect(), base, offset))
    } else if before != add {
        block(store, base, ((1 << count) - 1) << first, before, writeback)
    } else {
        UNDEFINED
    }
}

fn directed(x: Bits, core: Reg, float: Reg) -> (Reg, Reg) {
    if x.bit(20) { (core, float) } else { (float, core) }
}

fn move_pair(x: Bits) -> Op {
    let (rt, rt2, sm) = (x.register(12), x.register(16), float_register(x, 0, 5, x.bit(8)));
    if x.field(7, 6) != 0 || !x.bit(4) || !exists(sm, 2) || x.bit(20) && rt == rt2 {
        return UNDEFINED;
    }
    Op::Copy { first: directed(x, rt, sm), second: Some(directed(x, rt2, sm + 1)) }
}

fn move_one(x: Bits) -> Op {
    let rt = x.register(12);
    let sn = float_register(x, 16, 7, x.bit(8));
    match (x.field(23, 21), x.bit(8)) {
        _ if x.field(6, 0) != 0x10 => UNDEFINED,
        (0, false) | (0 | 1, true) if exists(sn, 1) => {
            Op::Copy { first: directed(x, rt, sn + u8::from(x.bit(21))), second: None }
        }
        (7, false) if x.field(19, 16) == 1 && !x.bit(7) => match x.bit(20) {
            true => Op::ReadFloatStatus { rd: (rt != PC).then_some(rt) },
            false => Op::WriteFloatStatus { rn: rt },
        },
        _ => UNDEFINED,
    }
}

fn arithmetic(x: Bits) -> Op {
    let (sd, sn, sm) = (
        float_register(x, 12, 22, false),
        float_register(x, 16, 7, false),
        float_register(x, 0, 5, false),
    );
    let variant = x.bit(6);
    let accumulate =
        |negate_addend, fused| Float::Accumulate { negate_product: variant, negate_addend, fused };
    let kind = match (x.bit(23), x.field(21, 20)) {
        (false, 0) => accumulate(false, false),
        (false, 1) => accumulate(true, false),
        (false, 2) => Float::Multiply { negate: variant },
        (false, _) if variant => Float::Subtract,
        (false, _) => Float::Add,
        (true, 0) if variant => return UNDEFINED,
        (true, 0) => Float::Divide,
        (true, 1) => accumulate(true, true),
        (true, 2) => accumulate(false, true),
        (true, _) if variant => return unary(x, sd, sm),
        (true, _) if x.field(7, 4) != 0 => return UNDEFINED,
        (true, _) => {
            // VFPExpandImm
            let exponent = if x.bit(18) { 0x3E00_0000 } else { 0x4000_0000 };
            let rest = x.field(17, 16) << 23 | x.field(3, 0) << 19;
            return Op::FloatImmediate { sd, bits: x.field(19, 19) << 31 | exponent | rest };
        }
    };
    Op::Float { kind, sd, sn, sm }
}

/// What FPv5 adds where the condition field would be.
fn directed_arithmetic(x: Bits) -> Op {
    let [sd, sn, sm] =
        [(12, 22), (16, 7), (0, 5)].map(|(low, extra)| float_register(x, low, extra, false));
    let modes = [Rounding::Away, Rounding::Nearest, Rounding::Up, Rounding::Down];
    let rounding = Some(modes[x.field(17, 16) as usize]);
    let (kind, sn) = match (x.field(25, 18), x.field(7, 6)) {
        _ if x.field(25, 24) != 2 || x.bit(4) => return UNDEFINED,
        _ if x.bit(8) => return DOUBLE,
        // EQ, VS, GE and GT.
        _ if !x.bit(23) && !x.bit(6) => {
            (Float::Select { condition: [0, 6, 10, 12][x.field(21, 20) as usize] }, sn)
        }
        _ if x.bit(23) && x.field(21, 20) == 0 => (Float::Extreme { least: x.bit(6) }, sn),
        (0xAE | 0xBE, 1) => (Float::Integral { rounding, exact: false }, sm),
        (0xAF | 0xBF, 1 | 3) => {
            (Float::ToFixed { signed: x.bit(7), bits: 32, fraction: 0, rounding }, sm)
        }
        _ => return UNDEFINED,
    };
    Op::Float { kind, sd, sn, sm }
}

fn unary(x: Bits, sd: Reg, sm: Reg) -> Op {
    let of = |kind, sm| Op::Float { kind, sd, sn: sm, sm };
    let variant = x.bit(7);
    let to_zero = Some(Rounding::ToZero);
    let rounding = to_zero.filter(|_| variant);
    match x.field(19, 16) {
        0 if variant => of(Float::Absolute, sm),
        0 => Op::Copy { first: (sd, sm), second: None },
        1 => of(if variant { Float::SquareRoot } else { Float::Negate }, sm),
        2 => of(Float::FromHalf { top: variant }, sm),
        3 => of(Float::ToHalf { top: variant }, sm),
        4 => Op::FloatCompare { sd, sm: Some(sm), signal: variant },
        5 if sm == S0 => Op::FloatCompare { sd, sm: None, signal: variant },
        6 => of(Float::Integral { rounding, exact: false }, sm),
        7 if variant => DOUBLE,
        7 => of(Float::Integral { rounding: None, exact: true }, sm),
        8 => of(Float::FromFixed { signed: variant, bits: 32, fraction: 0, nearest: false }, sm),
        12 | 13 => of(Float::ToFixed { signed: x.bit(16), bits: 32, fraction: 0, rounding }, sm),
        10 | 11 | 14 | 15 => {
            let (signed, bits) = (!x.bit(16), if variant { 32u32 } else { 16 });
            match bits.checked_sub((sm - S0).into()) {
                Some(fraction) if x.bit(18) => {
                    of(Float::ToFixed { signed, bits, fraction, rounding: to_zero }, sd)
                }
                Some(fraction) => {
                    of(Float::FromFixed { signed, bits, fraction, nearest: true }, sd)
                }
                None => UNDEFINED,
            }
        }
        _ => UNDEFINED,
    }
}
