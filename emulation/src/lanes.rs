//! One value per trace of a batch, and sets of those traces.

use std::ops::{Deref, DerefMut};

use crate::simd;

/// Traces per batch on the lockstep engine: enough that dispatch costs nothing.
pub const WIDE: usize = 128;

/// A set of lanes, lane 0 in the lowest bit.
pub type Mask = u128;

/// The first `count` lanes, at least one.
#[inline]
pub const fn first(count: usize) -> Mask {
    Mask::MAX >> (128 - count)
}

/// The lanes of `mask`, ascending.
#[inline]
pub fn each(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes for which `test` holds.
#[inline(always)]
pub fn such_that<const N: usize>(test: impl Fn(usize) -> bool) -> Mask {
    simd::run::<N, _, _>(
        &mut (),
        #[inline(always)]
        |()| {
            let mut mask = 0;
            for part in 0..N.div_ceil(32) {
                let mut bits = 0u32;
                for i in 0..N.min(32) {
                    bits |= u32::from(test(32 * part + i)) << i;
                }
                mask |= Mask::from(bits) << (32 * part);
            }
            mask
        },
    )
}

/// The bitwise OR of `bits` over all lanes.
#[inline(always)]
pub fn union<const N: usize>(bits: impl Fn(usize) -> u32) -> u32 {
    simd::run::<N, _, _>(
        &mut (),
        #[inline(always)]
        |()| {
            let mut all = 0;
            for i in 0..N {
                all |= bits(i);
            }
            all
        },
    )
}

/// Sets the lanes of `mask` from `source`, as vector instructions do under a mask.
#[inline(always)]
pub fn blend<const N: usize, T: Copy>(out: &mut [T; N], source: impl Fn(usize) -> T, mask: Mask) {
    simd::run::<N, _, _>(
        out,
        #[inline(always)]
        move |out| {
            for part in 0..N.div_ceil(32) {
                let bits = (mask >> (32 * part)) as u32;
                for i in 0..N.min(32) {
                    let (lane, is_chosen) = (32 * part + i, bits & (1 << i) != 0);
                    out[lane] = std::hint::select_unpredictable(is_chosen, source(lane), out[lane]);
                }
            }
        },
    );
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, align(64))]
pub struct Lanes<const N: usize, T = u32>(pub [T; N]);

impl<const N: usize, T: Copy + Default> Default for Lanes<N, T> {
    fn default() -> Self {
        Self([T::default(); N])
    }
}

impl<const N: usize, T> Deref for Lanes<N, T> {
    type Target = [T; N];
    #[inline(always)]
    fn deref(&self) -> &[T; N] {
        &self.0
    }
}

impl<const N: usize, T> DerefMut for Lanes<N, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T; N] {
        &mut self.0
    }
}

impl<const N: usize, T: Copy> Lanes<N, T> {
    /// Replaces every lane by `next(lane, present value)`.
    #[inline(always)]
    pub fn update(&mut self, next: impl Fn(usize, T) -> T) {
        simd::run::<N, _, _>(
            self,
            #[inline(always)]
            |out| {
                for i in 0..N {
                    out[i] = next(i, out[i]);
                }
            },
        );
    }

    #[inline(always)]
    pub fn set(&mut self, value: impl Fn(usize) -> T) {
        self.update(
            #[inline(always)]
            |i, _| value(i),
        );
    }

    pub fn splat(&mut self, value: T) {
        self.set(|_| value);
    }

    /// Copies the lanes of `mask` from `source`.
    #[inline(always)]
    pub fn assign(&mut self, source: &[T; N], mask: Mask) {
        if mask == first(N) {
            self.set(|i| source[i]);
        } else {
            self.assign_some(source, mask);
        }
    }

    /// Out of line, like `update_some`, so that callers need no room on the stack for it.
    #[inline(never)]
    fn assign_some(&mut self, source: &[T; N], mask: Mask) {
        blend(&mut self.0, move |i| source[i], mask);
    }

    #[inline(never)]
    fn update_some(&mut self, mask: Mask, next: impl Fn(usize, T) -> T) {
        let mut fresh = *self;
        fresh.update(next);
        self.assign_some(&fresh, mask);
    }

    /// Like `update`, for the lanes of `mask` alone.
    #[inline(always)]
    pub fn update_where(&mut self, mask: Mask, next: impl Fn(usize, T) -> T) {
        if mask == first(N) {
            self.update(&next);
        } else {
            self.update_some(mask, &next);
        }
    }
}

impl<const N: usize> Lanes<N> {
    /// All ones in the lanes of `mask`, zero elsewhere.
    #[inline(always)]
    pub fn of(mask: Mask) -> Self {
        let mut lanes = Self::default();
        simd::run::<N, _, _>(
            &mut lanes,
            #[inline(always)]
            |out| {
                for part in 0..N.div_ceil(32) {
                    let bits = (mask >> (32 * part)) as u32;
                    for i in 0..N.min(32) {
                        out[32 * part + i] = if bits & (1 << i) != 0 { !0 } else { 0 };
                    }
                }
            },
        );
        lanes
    }

    /// The value that the lanes of `mask` share, if they do. `mask` MUST hold a lane.
    pub fn common(&self, mask: Mask) -> Option<u32> {
        let value = self[mask.trailing_zeros() as usize];
        let agree = if mask == first(N) {
            union::<N>(|i| self[i] ^ value) == 0
        } else {
            self.equal_to(value) & mask == mask
        };
        agree.then_some(value)
    }

    pub fn equal_to(&self, value: u32) -> Mask {
        // Gathering a mask is slow, and the lanes usually agree.
        let leader = self[0];
        if leader == self[N - 1] && union::<N>(move |i| self[i] ^ leader) == 0 {
            return if leader == value { first(N) } else { 0 };
        }
        such_that::<N>(|i| self[i] == value)
    }

    /// Divides `mask` into sets of lanes that hold the same value.
    pub fn partition(&self, mut mask: Mask) -> impl Iterator<Item = (u32, Mask)> {
        std::iter::from_fn(move || {
            let value = self[each(mask).next()?];
            let same = self.equal_to(value) & mask;
            mask &= !same;
            Some((value, same))
        })
    }
}
