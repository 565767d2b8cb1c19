//! Every random word is a function of (seed, stream, trace, index).
//!
//! The generator is Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw,
//! "Parallel Random Numbers: As Easy as 1, 2, 3".

use crate::lanes::{Lanes, WIDE};
use crate::simd;

/// A round waits for the one before, so several vectors go through each round together.
const ABREAST: usize = 32;

#[inline(always)]
fn threefry_each<const K: usize>(key: [u32; 2], [mut a, mut b]: [[u32; K]; 2]) -> [[u32; K]; 2] {
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1BD1_1BDA];
    // Spelt out, since only an innermost loop vectorises and that must be the one over lanes.
    macro_rules! rounds {
        ($injection:literal: $($rotation:literal)*) => {
            $(for i in 0..K {
                a[i] = a[i].wrapping_add(b[i]);
                b[i] = b[i].rotate_left($rotation) ^ a[i];
            })*
            for i in 0..K {
                a[i] = a[i].wrapping_add(keys[$injection % 3]);
                b[i] = b[i].wrapping_add(keys[($injection + 1) % 3].wrapping_add($injection));
            }
        };
    }
    rounds!(0:);
    rounds!(1: 13 15 26 6);
    rounds!(2: 17 29 16 24);
    rounds!(3: 13 15 26 6);
    rounds!(4: 17 29 16 24);
    rounds!(5: 13 15 26 6);
    [a, b]
}

#[inline(always)]
fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    threefry_each(key, counter.map(|word| [word])).map(|[word]| word)
}

/// One named source of randomness under one seed.
#[derive(Clone, Copy, Debug)]
pub struct Stream([u32; 2]);

impl Stream {
    pub fn new(seed: u64, name: &str) -> Self {
        let key = [seed as u32, (seed >> 32) as u32];
        Self(name.bytes().fold(key, |key, byte| threefry(key, [byte.into(), 0])))
    }

    #[inline(always)]
    pub fn words(self, trace: u32, index: u32) -> [u32; 2] {
        threefry(self.0, [trace, index])
    }

    /// Replaces each lane's trace and index by its two words.
    #[inline(never)]
    pub fn words_in_place<const N: usize>(self, lanes: &mut [Lanes<N>; 2]) {
        simd::run::<N, _, _>(
            lanes,
            #[inline(always)]
            |[traces, indices]| {
                let (traces, odd_traces) = traces.as_chunks_mut::<ABREAST>();
                let (indices, odd_indices) = indices.as_chunks_mut::<ABREAST>();
                for (a, b) in traces.iter_mut().zip(indices) {
                    [*a, *b] = threefry_each(self.0, [*a, *b]);
                }
                for (a, b) in odd_traces.iter_mut().zip(odd_indices) {
                    [*a, *b] = threefry(self.0, [*a, *b]);
                }
            },
        );
    }

    /// Fills a row of `out` for each of `traces` with the first bytes of its sequence.
    pub fn fill_rows(self, traces: &[u32], out: &mut [u8]) {
        let (size, mut lanes) = (out.len() / traces.len().max(1), [Lanes::<WIDE>::default(); 2]);
        let bulk = size - size % (8 * WIDE);
        for (row, &trace) in out.chunks_mut(size.max(1)).zip(traces) {
            for (chunk, bytes) in row.as_chunks_mut::<{ 8 * WIDE }>().0.iter_mut().enumerate() {
                lanes[0].splat(trace);
                lanes[1].set(|i| (chunk * WIDE + i) as u32);
                self.words_in_place(&mut lanes);
                simd::run::<WIDE, _, _>(bytes, |bytes| {
                    bytes
                        .as_chunks_mut()
                        .0
                        .iter_mut()
                        .enumerate()
                        .for_each(|(i, to)| *to = pair(&lanes, i))
                });
            }
        }
        // What is left of each row is too short for the lanes, so each lane takes a trace.
        for (rows, traces) in out.chunks_mut(size.max(1) * WIDE).zip(traces.chunks(WIDE)) {
            for start in (bulk..size).step_by(8) {
                lanes[0][..traces.len()].copy_from_slice(traces);
                lanes[1].splat(start as u32 / 8);
                self.words_in_place(&mut lanes);
                for (i, row) in rows.chunks_mut(size).enumerate() {
                    match row[start..].first_chunk_mut() {
                        Some(to) => *to = pair(&lanes, i),
                        None => row[start..].copy_from_slice(&pair(&lanes, i)[..size - start]),
                    }
                }
            }
        }
    }

    /// The same for one trace.
    pub fn fill(self, trace: u32, out: &mut [u8]) {
        for (index, place) in (0..).zip(out.chunks_mut(8)) {
            let words = self.words(trace, index).map(u32::to_le_bytes);
            place.copy_from_slice(&words.as_flattened()[..place.len()]);
        }
    }
}

#[inline(always)]
fn pair([low, high]: &[Lanes<WIDE>; 2], lane: usize) -> [u8; 8] {
    (u64::from(high[lane]) << 32 | u64::from(low[lane])).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threefry_gives_the_published_answers() {
        assert_eq!(threefry([0, 0], [0, 0]), [0x6b20_0159, 0x99ba_4efe]);
        assert_eq!(threefry([!0, !0], [!0, !0]), [0x1cb9_96fc, 0xbb00_2be7]);
        let digits_of_pi = threefry([0x1319_8a2e, 0x0370_7344], [0x243f_6a88, 0x85a3_08d3]);
        assert_eq!(digits_of_pi, [0xc492_3a9c, 0x483d_f7a0]);
    }

    #[test]
    fn rows_of_any_length_are_each_trace_s_own_sequence() {
        let (stream, traces) = (Stream::new(1, "key"), (5..140).collect::<Vec<u32>>());
        for size in [1, 8, 1021, 1024, 3003] {
            let (mut rows, mut alone) = (vec![0; traces.len() * size], [0; 3003]);
            stream.fill_rows(&traces, &mut rows);
            for (row, &trace) in rows.chunks(size).zip(&traces) {
                stream.fill(trace, &mut alone);
                assert_eq!(row, &alone[..size]);
            }
        }
    }
}
