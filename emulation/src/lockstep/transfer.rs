//! Loads and stores.

use super::cpu::Cpu;
use crate::cores::Feature;
use crate::engine::Access;
use crate::fault::Cause;
use crate::isa::*;
use crate::lanes::{Lanes, blend, first, such_that, union};
use crate::memory::{Memory, byte_mask};
use crate::simd;

/// Zero unless the load is signed.
fn sign_bit(transfer: &Transfer) -> u32 {
    if transfer.signed { byte_mask(transfer.size) / 2 + 1 } else { 0 }
}

impl<const N: usize> Cpu<N> {
    /// The register's value, if all lanes that execute have the same.
    #[inline(always)]
    fn common(&mut self, register: Reg) -> Option<u32> {
        let values = self.registers.get(register);
        if self.uniform & 1 << register == 0 {
            values.common(self.executed)?;
            self.uniform |= 1 << register;
        }
        Some(values[self.executed.trailing_zeros() as usize])
    }

    /// The usual case in few passes: all that execute use one aligned address of RAM or flash. Does
    /// nothing in any other.
    #[inline(always)]
    pub fn transfer_alike(&mut self, transfer: &Transfer, memory: &mut Memory<N>) -> Option<()> {
        if self.reports_addresses || matches!(transfer.form, Form::Exclusive { .. }) {
            return None;
        }
        let base = self.common(transfer.base)?;
        let address = base.wrapping_add(match transfer.index {
            Some((rm, shift)) => self.common(rm)? << shift,
            None => transfer.offset,
        });
        if address & (u32::from(transfer.size) - 1) != 0 {
            return None;
        }
        match memory.words(address & !3, transfer.registers.len()) {
            Some(rows) if transfer.size == 4 => self.transfer_words(transfer, rows),
            Some(rows) => self.transfer_part(transfer, &mut rows[0], address % 4 * 8),
            None if transfer.store || transfer.registers.len() > 1 => return None,
            None => self.load_constant(transfer, memory.constant(address)?, address % 4 * 8),
        }
        if let Some(step) = transfer.writeback {
            self.pending.slot(transfer.base).splat(base.wrapping_add(step));
        }
        Some(())
    }

    #[inline(never)]
    fn transfer_words(&mut self, transfer: &Transfer, rows: &mut [[u32; N]]) {
        let (store, lanes) = (transfer.store, self.executed);
        self.accessed = rows.len();
        for ((&register, row), access) in
            transfer.registers.iter().zip(rows).zip(&mut self.accesses)
        {
            (access.store, access.size, access.lanes, access.straddles) = (store, 4, lanes, false);
            if store {
                let value = self.registers.get(register);
                access.flipped[0].set(|i| value[i] ^ row[i]);
                access.after[0].set(|i| value[i]);
                if lanes == first(N) {
                    simd::run::<N, _, _>(row, |row| (0..N).for_each(|i| row[i] = value[i]));
                } else {
                    blend(row, move |i| value[i], lanes);
                }
            } else {
                access.after[0].set(|i| row[i]);
                self.pending.slot(register).set(|i| row[i]);
            }
        }
    }

    /// A byte or a halfword, `shift` bits into its word.
    #[inline(never)]
    fn transfer_part(&mut self, transfer: &Transfer, row: &mut [u32; N], shift: u32) {
        let (&Transfer { store, size, .. }, register) = (transfer, transfer.registers[0]);
        let (access, lanes, field) = (&mut self.accesses[0], self.executed, byte_mask(size));
        self.accessed = 1;
        (access.store, access.size, access.lanes, access.straddles) = (store, size, lanes, false);
        let Access { value, after: [after, _], flipped: [flipped, _], .. } = access;
        if store {
            let source = self.registers.get(register);
            value.set(|i| source[i] & field);
            flipped.set(|i| (value[i] << shift ^ row[i]) & field << shift);
            after.set(|i| row[i] ^ flipped[i]);
            if lanes == first(N) {
                simd::run::<N, _, _>(row, |row| (0..N).for_each(|i| row[i] = after[i]));
            } else {
                blend(row, |i| after[i], lanes);
            }
        } else {
            let sign = sign_bit(transfer);
            after.set(|i| row[i]);
            self.pending
                .slot(register)
                .set(|i| (row[i] >> shift & field ^ sign).wrapping_sub(sign));
        }
    }

    #[inline(never)]
    fn load_constant(&mut self, transfer: &Transfer, word: u32, shift: u32) {
        let (access, sign) = (&mut self.accesses[0], sign_bit(transfer));
        self.accessed = 1;
        (access.store, access.size) = (false, transfer.size);
        (access.lanes, access.straddles) = (self.executed, false);
        access.after[0].splat(word);
        let value = word >> shift & byte_mask(transfer.size);
        self.pending.slot(transfer.registers[0]).splat((value ^ sign).wrapping_sub(sign));
    }

    #[inline(never)]
    pub fn transfer(
        &mut self,
        transfer: &Transfer,
        memory: &mut Memory<N>,
        cycles: impl Fn(usize) -> u64,
    ) -> Result<(), Cause> {
        let &Transfer { store, size, offset, .. } = transfer;
        let base = self.registers.get(transfer.base);
        let start = &mut self.scratch;
        match transfer.index {
            Some((rm, shift)) => {
                let index = self.registers.get(rm);
                start.set(|i| base[i].wrapping_add(index[i] << shift));
            }
            None => start.set(|i| base[i].wrapping_add(offset)),
        }
        let mut lanes = self.executed;
        if let Form::Exclusive { status } = transfer.form {
            let system = &mut self.system;
            if let Some(status) = status {
                lanes &= system.reserved & such_that::<N>(|i| system.reservation[i] == start[i]);
                system.reserved &= !self.executed;
                let succeeded = Lanes::<N>::of(lanes);
                self.pending.slot(status).set(|i| !succeeded[i] & 1);
            } else {
                system.reserved |= lanes;
                system.reservation.assign(start, lanes);
            }
        }
        if lanes == 0 {
            return Ok(());
        }
        let common = start.common(lanes);
        let low_bits = u32::from(size) - 1;
        self.was_unaligned =
            low_bits != 0 && common.unwrap_or_else(|| union::<N>(|i| start[i])) & low_bits != 0;
        let must_align = transfer.form != Form::Single || !self.core.has(Feature::Mainline);
        let (field, sign) = (byte_mask(size), sign_bit(transfer));
        for (&register, step) in transfer.registers.iter().zip((0..).step_by(4)) {
            let access = &mut self.accesses[self.accessed];
            self.accessed += 1;
            (access.store, access.size, access.lanes) = (store, size, lanes);
            access.address.set(|i| start[i].wrapping_add(step));
            if store {
                let value = self.registers.get(register);
                access.value.set(|i| value[i] & field);
            }
            let common = common.map(|address| address.wrapping_add(step));
            memory.access(access, common, must_align || register == PC, &cycles)?;
            if !store {
                self.pending.slot(register).set(|i| (access.value[i] ^ sign).wrapping_sub(sign));
            }
        }
        if let Some(step) = transfer.writeback {
            self.pending.slot(transfer.base).set(|i| base[i].wrapping_add(step));
        }
        Ok(())
    }

    #[inline(never)]
    pub fn table_branch(
        &mut self,
        from: [Reg; 2],
        size: u8,
        pc: u32,
        memory: &mut Memory<N>,
        cycles: impl Fn(usize) -> u64,
    ) -> Result<(), Cause> {
        let [base, index] = from.map(|register| self.registers.get(register));
        let access = &mut self.accesses[0];
        self.accessed = 1;
        (access.store, access.size, access.lanes) = (false, size, self.executed);
        access.address.set(|i| base[i].wrapping_add(index[i] << (size - 1)));
        memory.access(access, access.address.common(self.executed), false, cycles)?;
        self.pending.target.set(|i| pc.wrapping_add(access.value[i] << 1));
        Ok(())
    }
}
