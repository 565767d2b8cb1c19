//! The kernels for AVX2, and for AVX-512 with its instruction that counts bits.

use std::arch::x86_64::*;

use emulation::lanes::{Mask, WIDE};
use emulation::lockstep::stretches::Row;

use super::bins::Bins;
use super::vectors::{Bytes, Job, Vectors};

#[derive(Clone, Copy)]
struct Avx2;

#[derive(Clone, Copy)]
struct Avx512;

#[target_feature(enable = "avx2,popcnt")]
#[inline(never)]
pub fn with_avx2<J: Job>(job: J) -> J::Output {
    job.run(Avx2)
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq,popcnt")]
#[inline(never)]
pub fn with_avx512<J: Job>(job: J) -> J::Output {
    job.run(Avx512)
}

/// The vector with this number.
#[inline(always)]
fn load<V, T, const N: usize>(from: &[T; N], part: usize) -> V {
    assert!((part + 1) * size_of::<V>() <= size_of_val(from));
    // SAFETY: it lies in `from`, and any bits are a vector of integers.
    unsafe { from.as_ptr().cast::<V>().add(part).read_unaligned() }
}

#[inline(always)]
fn store<V, const N: usize>(to: &mut [u8; N], part: usize, vector: V) {
    assert!((part + 1) * size_of::<V>() <= N);
    // SAFETY: it lies in `to`.
    unsafe { to.as_mut_ptr().cast::<V>().add(part).write_unaligned(vector) }
}

// SAFETY, for all below: `Avx2` and `Avx512` are made only where their features are enabled.
impl Vectors for Avx2 {
    #[inline(always)]
    fn weigh<const B: usize>(self, a: &Row, b: &[u32; B], out: &mut Bytes) {
        unsafe {
            let table = _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4);
            let table = _mm256_broadcastsi128_si256(table);
            let (nibble, one) = (_mm256_set1_epi8(15), _mm256_set1_epi8(1));
            let same = _mm256_set1_epi32(b[0] as i32);
            for part in 0..WIDE / 32 {
                let mut halves = [same; 4];
                for k in 0..4 {
                    let other = if B == 1 { same } else { load(b, 4 * part + k) };
                    let word = _mm256_xor_si256(load(a, 4 * part + k), other);
                    let low = _mm256_and_si256(word, nibble);
                    let high = _mm256_and_si256(_mm256_srli_epi16::<4>(word), nibble);
                    let bytes = _mm256_add_epi8(
                        _mm256_shuffle_epi8(table, low),
                        _mm256_shuffle_epi8(table, high),
                    );
                    halves[k] = _mm256_maddubs_epi16(bytes, one);
                }
                let first = _mm256_maddubs_epi16(_mm256_packus_epi16(halves[0], halves[1]), one);
                let last = _mm256_maddubs_epi16(_mm256_packus_epi16(halves[2], halves[3]), one);
                let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
                let packed = _mm256_packus_epi16(first, last);
                store(out, part, _mm256_permutevar8x32_epi32(packed, order));
            }
        }
    }

    #[inline(always)]
    fn sums(self, [a, b, c]: [&Bytes; 3], chosen: &Bytes) -> [u32; 2] {
        unsafe {
            let (zero, one) = (_mm256_setzero_si256(), _mm256_set1_epi16(1));
            let (mut sum, mut squares) = (zero, zero);
            for part in 0..WIDE / 32 {
                let two = _mm256_add_epi8(load(a, part), load(b, part));
                let x = _mm256_and_si256(_mm256_add_epi8(two, load(c, part)), load(chosen, part));
                sum = _mm256_add_epi32(sum, _mm256_sad_epu8(x, zero));
                let more = _mm256_madd_epi16(_mm256_maddubs_epi16(x, x), one);
                squares = _mm256_add_epi32(squares, more);
            }
            let squares = _mm256_add_epi32(squares, _mm256_slli_epi64::<32>(squares));
            add_pairs(_mm256_blend_epi32::<0xAA>(sum, squares))
        }
    }

    /// One mask of lanes for each bit of the counts. A bin is an intersection of those.
    #[inline(always)]
    fn bins(self, counts: &Bytes, lanes: Mask) -> Bins {
        let mut planes = [[0u64; 2]; 6];
        for part in 0..WIDE / 32 {
            let mut x: __m256i = unsafe { _mm256_slli_epi16::<2>(load(counts, part)) };
            for plane in planes.iter_mut().rev() {
                let top_bits = unsafe { _mm256_movemask_epi8(x) } as u32;
                plane[part / 2] |= u64::from(top_bits) << (part % 2 * 32);
                x = unsafe { _mm256_add_epi8(x, x) };
            }
        }
        let mut bins = Bins::default();
        let (highs, top) = highs(&planes, lanes);
        for eights in 0..4 {
            let high = highs[eights];
            for ones in 0..if high == [0; 2] { 0 } else { 8 } {
                let mut count = 0;
                for half in 0..2 {
                    let mut these = high[half];
                    for bit in 0..3 {
                        these &= planes[bit][half] ^ (ones as u64 >> bit & 1).wrapping_sub(1);
                    }
                    count += these.count_ones();
                }
                bins.0[8 * eights + ones] = count as u8;
            }
        }
        bins.0[32] = top;
        bins
    }
}

/// The lanes whose counts are 0 to 7, 8 to 15 and so on, and how many have 32.
#[inline(always)]
fn highs(planes: &[[u64; 2]; 6], lanes: Mask) -> ([[u64; 2]; 4], u8) {
    let (mut highs, mut top) = ([[0; 2]; 4], 0);
    for half in 0..2 {
        let (lanes, eight, sixteen) =
            ((lanes >> (64 * half)) as u64, planes[3][half], planes[4][half]);
        highs[0][half] = lanes & !eight & !sixteen & !planes[5][half];
        highs[1][half] = lanes & eight & !sixteen;
        highs[2][half] = lanes & !eight & sixteen;
        highs[3][half] = lanes & eight & sixteen;
        top += (lanes & planes[5][half]).count_ones() as u8;
    }
    (highs, top)
}

/// The sums of the even words and of the odd ones.
#[inline(always)]
unsafe fn add_pairs(x: __m256i) -> [u32; 2] {
    unsafe {
        let x = _mm_add_epi32(_mm256_castsi256_si128(x), _mm256_extracti128_si256::<1>(x));
        let both = _mm_cvtsi128_si64(_mm_add_epi32(x, _mm_unpackhi_epi64(x, x)));
        [both as u32, (both >> 32) as u32]
    }
}

impl Vectors for Avx512 {
    #[inline(always)]
    fn weigh<const B: usize>(self, a: &Row, b: &[u32; B], out: &mut Bytes) {
        unsafe {
            let same = _mm512_set1_epi32(b[0] as i32);
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            for part in 0..WIDE / 64 {
                let mut counts = [same; 4];
                for k in 0..4 {
                    let other = if B == 1 { same } else { load(b, 4 * part + k) };
                    counts[k] = _mm512_popcnt_epi32(_mm512_xor_si512(load(a, 4 * part + k), other));
                }
                let packed = _mm512_packus_epi16(
                    _mm512_packus_epi32(counts[0], counts[1]),
                    _mm512_packus_epi32(counts[2], counts[3]),
                );
                store(out, part, _mm512_permutexvar_epi32(order, packed));
            }
        }
    }

    #[inline(always)]
    fn sums(self, [a, b, c]: [&Bytes; 3], chosen: &Bytes) -> [u32; 2] {
        unsafe {
            let (zero, one) = (_mm512_setzero_si512(), _mm512_set1_epi16(1));
            let (mut both, mut squares) = (zero, zero);
            for part in 0..WIDE / 64 {
                let two = _mm512_add_epi8(load(a, part), load(b, part));
                let x = _mm512_and_si512(_mm512_add_epi8(two, load(c, part)), load(chosen, part));
                both = _mm512_add_epi8(both, x);
                let more = _mm512_madd_epi16(_mm512_maddubs_epi16(x, x), one);
                squares = _mm512_add_epi32(squares, more);
            }
            let squares = _mm512_add_epi32(squares, _mm512_slli_epi64::<32>(squares));
            let x = _mm512_mask_blend_epi32(0xAAAA, _mm512_sad_epu8(both, zero), squares);
            let upper = _mm512_extracti64x4_epi64::<1>(x);
            add_pairs(_mm256_add_epi32(_mm512_castsi512_si256(x), upper))
        }
    }

    #[inline(always)]
    fn bins(self, counts: &Bytes, lanes: Mask) -> Bins {
        unsafe {
            let (mut planes, mut lows) = ([[0u64; 2]; 6], [_mm512_set1_epi8(-1); 2]);
            for half in 0..2 {
                for bit in 0..6 {
                    planes[bit][half] =
                        _mm512_test_epi8_mask(load(counts, half), _mm512_set1_epi8(1 << bit));
                }
                for (bit, lacking) in [0x55, 0x33, 0x0F].into_iter().enumerate() {
                    let plane = _mm512_set1_epi64(planes[bit][half] as i64);
                    let having = _mm512_xor_si512(plane, _mm512_movm_epi64(lacking));
                    lows[half] = _mm512_and_si512(lows[half], having);
                }
            }
            let (highs, top) = highs(&planes, lanes);
            let mut eights = [_mm_setzero_si128(); 4];
            for k in 0..4 {
                let mut sum = _mm512_setzero_si512();
                for half in 0..2 {
                    let high = _mm512_set1_epi64(highs[k][half] as i64);
                    let count = _mm512_popcnt_epi64(_mm512_and_si512(lows[half], high));
                    sum = _mm512_add_epi64(sum, count);
                }
                eights[k] = _mm512_cvtepi64_epi8(sum);
            }
            let mut bins = Bins::default();
            let lower = _mm_unpacklo_epi64(eights[0], eights[1]);
            let upper = _mm_unpacklo_epi64(eights[2], eights[3]);
            store(&mut bins.0, 0, _mm256_set_m128i(upper, lower));
            bins.0[32] = top;
            bins
        }
    }
}
