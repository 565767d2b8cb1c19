//! Load and store encodings.

use super::decode::{Bits, UNDEFINED};
use super::*;

/// What TT says of any address, with no MPU and no attribution unit switched on.
const SECURE_AND_WRITABLE: u32 = 0x004C_0000;

pub(super) fn one(store: bool, size: u8, rt: Reg, base: Reg, offset: u32) -> Transfer {
    Transfer {
        store,
        form: Form::Single,
        size,
        signed: false,
        registers: [rt].into_iter().collect(),
        base,
        offset,
        index: None,
        writeback: None,
    }
}

pub(super) fn words(store: bool, registers: RegisterList, base: Reg, offset: u32) -> Transfer {
    Transfer { form: Form::Multiple, registers, ..one(store, 4, 0, base, offset) }
}

/// LDM, STM, PUSH and POP, of the core or the FPU.
pub(super) fn block(store: bool, base: Reg, set: u64, descending: bool, writeback: bool) -> Op {
    let bytes = 4 * set.count_ones();
    let step = if descending { bytes.wrapping_neg() } else { bytes };
    let base_is_listed = set & 1 << base != 0;
    let stores_base_first = store && set.trailing_zeros() == u32::from(base);
    if set == 0 || base == PC || writeback && base_is_listed && !stores_base_first {
        return UNDEFINED;
    }
    let plain = words(store, named(set).collect(), base, if descending { step } else { 0 });
    Op::Transfer(Transfer { writeback: writeback.then_some(step), ..plain })
}

/// The offset that the U bit signs. A literal's is from the aligned PC.
pub(super) fn signed_offset(magnitude: u32, add: bool, base: Reg, pc: u32) -> u32 {
    let offset = if add { magnitude } else { magnitude.wrapping_neg() };
    if base == PC { offset.wrapping_sub(pc & 2) } else { offset }
}

fn indexed(transfer: Transfer, before: bool, writeback: bool) -> Op {
    if writeback && (transfer.base == PC || transfer.registers.contains(&transfer.base)) {
        return UNDEFINED;
    }
    Op::Transfer(Transfer {
        offset: if before { transfer.offset } else { 0 },
        writeback: writeback.then_some(transfer.offset),
        ..transfer
    })
}

pub(super) fn multiple(x: Bits) -> Op {
    let store = !x.bit(20);
    let bad_list =
        x.bit(13) || x.bit(15) && (store || x.bit(14)) || x.field(15, 0).count_ones() < 2;
    let overwrites_base = x.bit(21) && x.bit(x.field(19, 16));
    if x.bit(24) == x.bit(23) || bad_list || overwrites_base {
        return UNDEFINED;
    }
    block(store, x.register(16), x.field(15, 0).into(), x.bit(24), x.bit(21))
}

pub(super) fn dual_or_exclusive(x: Bits, pc: u32) -> Op {
    let (store, base, rt, r8) = (!x.bit(20), x.register(16), x.register(12), x.register(8));
    if x.bit(24) || x.bit(21) {
        if rt == PC || r8 == PC || if store { base == PC } else { rt == r8 } {
            return UNDEFINED;
        }
        let offset = signed_offset(x.field(7, 0) * 4, x.bit(23), base, pc);
        let pair = words(store, [rt, r8].into_iter().collect(), base, offset);
        return indexed(pair, x.bit(24), x.bit(21));
    }
    if store && !x.bit(23) && rt == PC && x.field(5, 0) == 0 && r8 != SP && base != PC {
        let operand = super::data::immediate(SECURE_AND_WRITABLE);
        return Op::Alu { kind: Alu::Mov, rd: Some(r8), rn: None, operand, set_flags: false };
    }
    let (size, offset, status) = match x.field(7, 4) {
        _ if !x.bit(23) => (4, x.field(7, 0) * 4, r8),
        0 | 1 if !store && x.field(15, 8) == 0xF0 && x.register(0) != PC => {
            return Op::TableBranch { rn: base, rm: x.register(0), size: 1 << x.field(4, 4) };
        }
        4 | 5 | 12..=14 if r8 == PC => (1 << x.field(5, 4), 0, x.register(0)),
        8..=10 if r8 == PC && x.register(0) == PC && rt != PC && rt != SP && base != PC => {
            let plain = one(store, 1 << x.field(5, 4), rt, base, 0);
            return Op::Transfer(Transfer { form: Form::Ordered, ..plain });
        }
        _ => return UNDEFINED,
    };
    let bad_status = if store { [SP, PC, base, rt].contains(&status) } else { status != PC };
    if bad_status || rt == PC || rt == SP || base == PC {
        return UNDEFINED;
    }
    let form = Form::Exclusive { status: store.then_some(status) };
    Op::Transfer(Transfer { form, ..one(store, size, rt, base, offset) })
}

pub(super) fn single(x: Bits, pc: u32) -> Op {
    let (store, signed, base, rt) = (!x.bit(20), x.bit(24), x.register(16), x.register(12));
    let size = 1 << x.field(22, 21);
    if size == 8 || signed && (store || size == 4) || store && (base == PC || rt == PC) {
        return UNDEFINED;
    }
    let at = |offset| Transfer { signed, ..one(store, size, rt, base, offset) };
    let op = if base == PC || x.bit(23) {
        Op::Transfer(at(signed_offset(x.field(11, 0), x.bit(23), base, pc)))
    } else if x.field(11, 6) == 0 && x.register(0) != PC {
        Op::Transfer(Transfer { index: Some((x.register(0), x.field(5, 4))), ..at(0) })
    } else if x.bit(11) && (x.bit(10) || x.bit(8)) {
        indexed(at(signed_offset(x.field(7, 0), x.bit(9), base, pc)), x.bit(10), x.bit(8))
    } else {
        UNDEFINED
    };
    match op {
        // LDRT and its kin cannot load the PC; any other narrow load to it is a preload hint.
        _ if rt == PC && base != PC && !x.bit(23) && x.field(11, 8) == 14 => UNDEFINED,
        Op::Transfer(Transfer { writeback: None, .. }) if rt == PC && size < 4 => Op::Nop,
        _ if rt == PC && size < 4 => UNDEFINED,
        _ => op,
    }
}
