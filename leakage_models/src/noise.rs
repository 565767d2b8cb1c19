//! Gaussian noise that depends only on the seed, the trace and the sample's place in time.

use std::f32::consts::{LN_2, PI};

use emulation::lanes::{Lanes, Mask};
use emulation::random::Stream;
use emulation::{Cause, Trace, Visit};

use crate::{Samples, Sink};

/// No draw is further from zero than this.
pub const LARGEST: f64 = 7.0;

/// A standard normal number from two uniform words, by Box and Muller.
///
/// The logarithm and the sine are series, good to about 1e-6, so that the loop vectorises and
/// every platform gives the same bits.
#[inline(always)]
pub fn gaussian([first, second]: [u32; 2]) -> f32 {
    turned(squared_radius(first), second)
}

#[inline(always)]
fn squared_radius(first: u32) -> f32 {
    let uniform = ((first >> 1) as i32 as f32 + 0.5) / 2_147_483_648.0;
    // Split into a power of two and a factor between 0.71 and 1.41.
    let exponent = (uniform.to_bits() as i32 - 0x3F35_04F3) >> 23;
    let factor = f32::from_bits((uniform.to_bits() as i32 - (exponent << 23)) as u32);
    let z = (factor - 1.0) / (factor + 1.0);
    let zz = z * z;
    let log = exponent as f32 * LN_2 + z * (2.0 + zz * (2.0 / 3.0 + zz * (0.4 + zz * (2.0 / 7.0))));
    -2.0 * log
}

#[inline(always)]
fn turned(squared_radius: f32, second: u32) -> f32 {
    let angle = second as i32 as f32 * (PI / 4_294_967_296.0);
    let aa = angle * angle;
    let tail =
        1.0 / 120.0 + aa * (-1.0 / 5040.0 + aa * (1.0 / 362_880.0 - aa * (1.0 / 39_916_800.0)));
    squared_radius.sqrt() * angle * (1.0 + aa * (-1.0 / 6.0 + aa * tail))
}

pub struct Noisy<'a, const N: usize> {
    sink: &'a mut dyn Sink<N>,
    stream: Stream,
    sigma: f64,
    trace: Lanes<N>,
    /// How many samples each lane had before this visit.
    earlier: Lanes<N>,
    in_visit: u32,
    observed: Mask,
    words: [Lanes<N>; 2],
    draws: Lanes<N, f32>,
    noisy: Lanes<N, f64>,
}

impl<'a, const N: usize> Noisy<'a, N> {
    pub fn new(sink: &'a mut dyn Sink<N>, seed: u64, sigma: f64) -> Self {
        let (trace, earlier, words, draws, noisy) = Default::default();
        let stream = Stream::new(seed, "noise");
        Self { sink, stream, sigma, trace, earlier, in_visit: 0, observed: 0, words, draws, noisy }
    }
}

impl<const N: usize> Sink<N> for Noisy<'_, N> {
    fn start(&mut self, traces: &[Trace]) {
        self.trace.iter_mut().zip(traces).for_each(|(number, trace)| *number = trace.number);
        self.earlier.splat(0);
        self.sink.start(traces);
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        (self.observed, self.in_visit) = (visit.observed, 0);
        self.sink.enter(visit)
    }

    fn sample(&mut self, address: u32, samples: Samples<N>) {
        let &mut Self { sigma, in_visit, ref earlier, ref mut words, ref mut draws, .. } = self;
        words[0].set(|i| self.trace[i]);
        words[1].set(|i| earlier[i].wrapping_add(in_visit));
        self.stream.words_in_place(words);
        // In two short loops the processor overlaps more of the divisions and roots.
        draws.set(
            #[inline(always)]
            |i| squared_radius(words[0][i]),
        );
        draws.update(
            #[inline(always)]
            |i, squared| turned(squared, words[1][i]),
        );
        let noise = |i: usize| sigma * f64::from(draws[i]);
        match samples {
            Samples::Counts(counts) => self.noisy.set(|i| f64::from(counts[i] as i32) + noise(i)),
            Samples::Same(0) => self.noisy.set(noise),
            Samples::Same(count) => self.noisy.set(|i| f64::from(count) + noise(i)),
            Samples::Real(values) => self.noisy.set(|i| values[i] + noise(i)),
        }
        self.in_visit += 1;
        self.sink.sample(address, Samples::Real(&self.noisy));
    }

    fn leave(&mut self, targets: &[(u32, Mask)]) {
        self.earlier.update_where(self.observed, |_, earlier| earlier.wrapping_add(self.in_visit));
        self.sink.leave(targets);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_agree_with_the_library_functions() {
        let stream = Stream::new(3, "test");
        let extremes = [[0, 1 << 31], [0, !0 >> 1], [!0, 12345]];
        for words in (0..100_000).map(|index| stream.words(0, index)).chain(extremes) {
            let uniform = f64::from(((words[0] >> 1) as f32 + 0.5) / 2_147_483_648.0);
            let angle = f64::from(words[1] as i32) * std::f64::consts::PI / 4_294_967_296.0;
            let exact = (-2.0 * uniform.ln()).sqrt() * angle.sin();
            assert!((f64::from(gaussian(words)) - exact).abs() < 1e-5, "{words:?}");
            assert!(exact.abs() < LARGEST);
        }
    }
}
