//! An access by many lanes at once.

use super::{Bank, Memory, byte_mask};
use crate::engine::Access;
use crate::fault::Cause;
use crate::lanes::{Lanes, each, first, such_that};
use crate::simd;

/// Consecutive words.
pub enum Span<'a, const N: usize> {
    Ram(&'a mut [[u32; N]]),
    Flash(&'a [u32]),
}

impl<const N: usize> Memory<N> {
    /// From the word that holds `lowest` to the one that holds `highest`, if one bank has them.
    #[inline(always)]
    pub fn span(&mut self, lowest: u32, highest: u32) -> Option<Span<'_, N>> {
        let bank = self.bank_mut(lowest).filter(|bank| bank.extent.contains(highest))?;
        let (first, last) = (bank.index(lowest), bank.index(highest));
        Some(match bank.is_ram() {
            true => Span::Ram(&mut bank.rows(first, last)[first..last + 1]),
            false => Span::Flash(&bank.image[first..last + 1]),
        })
    }

    /// The rows of `count` words, at least one, if they are aligned and all in one bank of RAM.
    #[inline(always)]
    pub fn words(&mut self, address: u32, count: usize) -> Option<&mut [[u32; N]]> {
        let bank =
            self.bank_mut(address).filter(|bank| bank.is_ram() && address.is_multiple_of(4))?;
        let words = bank.index(address)..bank.index(address) + count;
        (words.end <= bank.image.len()).then(|| &mut bank.rows(words.start, words.end - 1)[words])
    }

    /// The word of flash that holds this address.
    #[inline(always)]
    pub fn constant(&self, address: u32) -> Option<u32> {
        let bank = self.bank(address).filter(|bank| !bank.is_ram())?;
        Some(bank.image[bank.index(address)])
    }

    /// Performs `access`, of which the caller has filled in what it asks for. `common` is its
    /// address if all its lanes share one.
    pub fn access(
        &mut self,
        access: &mut Access<N>,
        common: Option<u32>,
        must_align: bool,
        cycles: impl Fn(usize) -> u64,
    ) -> Result<(), Cause> {
        let low_bits = u32::from(access.size) - 1;
        let unaligned = match common {
            Some(address) if address & low_bits == 0 => 0,
            Some(_) => access.lanes,
            None => such_that::<N>(|i| access.address[i] & low_bits != 0) & access.lanes,
        };
        if let Some(lane) = each(unaligned).next().filter(|_| must_align) {
            return Err(Cause::Unaligned(access.address[lane]));
        }
        access.straddles = false;
        let (lowest, highest) = common.map_or_else(|| bounds(access), |address| (address, address));
        let bank = self.bank_mut(lowest).filter(|bank| {
            bank.extent.contains(highest.saturating_add(low_bits))
                && (bank.is_ram() || !access.store)
        });
        match (bank, common) {
            (Some(bank), Some(address)) if access.store => bank.store(access, address),
            (Some(bank), Some(address)) => bank.load(access, address),
            (Some(bank), None) if unaligned == 0 => bank.gather_or_scatter(access, lowest, highest),
            _ => {
                for lane in each(access.lanes) {
                    if !self.access_lane(lane, access)? {
                        let place = (access.address[lane], access.size);
                        let stored = access.store.then(|| access.value[lane]);
                        access.value[lane] =
                            self.access_device(lane, place, stored, cycles(lane))?;
                        access.describe_device(lane);
                    }
                }
            }
        }
        Ok(())
    }
}

/// The least and greatest address of the lanes that take part.
#[inline(never)]
fn bounds<const N: usize>(access: &Access<N>) -> (u32, u32) {
    let chosen = Lanes::<N>::of(access.lanes);
    simd::run::<N, _, _>(
        &mut (),
        #[inline(always)]
        |()| {
            let (mut lowest, mut highest) = (u32::MAX, 0);
            for i in 0..N {
                lowest = lowest.min(access.address[i] | !chosen[i]);
                highest = highest.max(access.address[i] & chosen[i]);
            }
            (lowest, highest)
        },
    )
}

impl<const N: usize> Bank<N> {
    fn load(&mut self, access: &mut Access<N>, address: u32) {
        let (index, shift, field) = (self.index(address), address % 4 * 8, byte_mask(access.size));
        access.straddles = shift + 8 * u32::from(access.size) > 32;
        for half in 0..access.words() {
            let index = index + half;
            if self.is_ram() {
                access.after[half].assign(&self.rows(index, index)[index], first(N));
            } else {
                access.after[half].splat(self.image[index]);
            }
        }
        let [low, high] = &access.after;
        if access.straddles {
            access.value.set(|i| (low[i] >> shift | high[i] << (32 - shift)) & field);
        } else {
            access.value.set(|i| low[i] >> shift & field);
        }
    }

    fn store(&mut self, access: &mut Access<N>, address: u32) {
        let (index, shift) = (self.index(address), address % 4 * 8);
        let bits = u64::from(byte_mask(access.size)) << shift;
        access.straddles = bits >> 32 != 0;
        for half in 0..access.words() {
            let row = &mut self.rows(index + half, index + half)[index + half];
            let bits = (bits >> (32 * half)) as u32;
            let (value, flipped) = (&access.value, &mut access.flipped[half]);
            flipped.set(|i| (value[i].rotate_left(shift) ^ row[i]) & bits);
            if access.lanes != first(N) {
                flipped.update_where(!access.lanes, |_, _| 0);
            }
            let after = &mut access.after[half];
            after.set(|i| row[i] ^ flipped[i]);
            simd::run::<N, _, _>(row, |row| (0..N).for_each(|i| row[i] = after[i]));
        }
    }

    /// An aligned access whose lanes go to different addresses between `lowest` and `highest`.
    #[inline(never)]
    fn gather_or_scatter(&mut self, access: &mut Access<N>, lowest: u32, highest: u32) {
        let (start, field) = (self.extent.start, byte_mask(access.size));
        let (lowest, highest) = (self.index(lowest), self.index(highest));
        let Access { address, value, after: [after, _], flipped: [flipped, _], .. } = access;
        // Lanes that take no part may point anywhere, so they are pulled into range.
        let mut index = Lanes::<N>::default();
        index.set(|i| (address[i].wrapping_sub(start) / 4).max(lowest as u32).min(highest as u32));
        if self.is_ram() {
            let rows = self.rows(lowest, highest);
            after.set(|i| rows[index[i] as usize][i]);
            if access.store {
                flipped.set(|i| {
                    let shift = address[i] % 4 * 8;
                    (value[i] << shift ^ after[i]) & field << shift
                });
                after.update(|i, before| before ^ flipped[i]);
                return each(access.lanes).for_each(|i| rows[index[i] as usize][i] = after[i]);
            }
        } else {
            after.set(|i| self.image[index[i] as usize]);
        }
        value.set(|i| after[i] >> (address[i] % 4 * 8) & field);
    }
}
