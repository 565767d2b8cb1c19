//! Turns an engine's events into power samples. Nothing here knows an engine or a scheme.

mod components;
mod counter;
pub mod dataflow;
mod elmo;
mod feeds;
mod noise;
pub mod origins;
mod planned;
pub mod singles;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use emulation::lanes::{Lanes, Mask};
use emulation::spec::Spec;
use emulation::{Cause, Probe, Trace, Visit};
use serde::Deserialize;

pub use components::COMPONENTS;
pub use elmo::Elmo;
pub use noise::gaussian;

/// One sample in each lane. Only the visit's observed lanes mean anything.
#[derive(Clone, Copy)]
pub enum Samples<'a, const N: usize> {
    /// Each a sum of components, so at most `MOST_BITS` for each of them.
    Counts(&'a Lanes<N>),
    /// One count for all lanes.
    Same(u32),
    Real(&'a Lanes<N, f64>),
}

impl<const N: usize> Samples<'_, N> {
    #[inline(always)]
    pub fn get(self, lane: usize) -> f64 {
        match self {
            Samples::Counts(counts) => counts[lane].into(),
            Samples::Same(count) => count.into(),
            Samples::Real(values) => values[lane],
        }
    }
}

/// The most that one component counts in one instruction: 32 registers and a write-back.
pub const MOST_BITS: u32 = 33 * 32;

/// Takes a model's samples for the visits in which some lane is observed.
pub trait Sink<const N: usize> {
    fn start(&mut self, traces: &[Trace]);
    fn enter(&mut self, visit: &Visit) -> Result<(), Cause>;
    /// Whether the visit just entered needs `sample` at all.
    fn wants_samples(&self) -> bool {
        true
    }
    /// Called for each channel in turn, and equally often on every visit to a block.
    fn sample(&mut self, address: u32, samples: Samples<N>);
    fn leave(&mut self, targets: &[(u32, Mask)]);
    /// In place of `sample` for these instructions, a sink may lend a list. It gets each count's sum
    /// over the observed lanes, and that of the squares.
    fn sums(&mut self, _addresses: &[u32]) -> Option<&mut Vec<[i64; 2]>> {
        None
    }
}

/// The components of one stream of samples, by their place in `COMPONENTS`, and their weights.
#[derive(Deserialize)]
#[serde(try_from = "BTreeMap<String, f64>")]
pub struct Channel(Vec<(usize, f64)>);

impl TryFrom<BTreeMap<String, f64>> for Channel {
    type Error = String;

    fn try_from(weights: BTreeMap<String, f64>) -> Result<Self, String> {
        let known = |(name, weight): (String, f64)| {
            Ok((components::find(&name).ok_or(format!("no component is called {name}"))?, weight))
        };
        let mut weights = weights.into_iter().map(known).collect::<Result<Vec<_>, String>>()?;
        weights.sort_by_key(|&(component, _)| component);
        Ok(Self(weights))
    }
}

impl Channel {
    /// Whether every weight is 1, so that its samples are whole numbers.
    pub fn gives_counts(&self) -> bool {
        self.0.iter().all(|&(_, weight)| weight == 1.0)
    }

    pub fn components(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|&(component, _)| component)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// Each channel weighs something, and no two the same component.
    Components(Vec<Channel>),
    Elmo(Box<Elmo>),
}

#[derive(Deserialize)]
pub struct Model {
    pub source: Source,
    /// The standard deviation of the Gaussian noise on every sample.
    pub noise: f64,
}

impl Model {
    pub fn channels(&self) -> usize {
        match &self.source {
            Source::Components(channels) => channels.len(),
            Source::Elmo(_) => 1,
        }
    }

    /// A bound on the magnitude of any sample.
    pub fn span(&self) -> f64 {
        let total = |channel: &Channel| channel.0.iter().map(|(_, w)| w.abs()).sum::<f64>();
        let signal = match &self.source {
            Source::Components(channels) => {
                channels.iter().map(total).fold(0.0, f64::max) * f64::from(MOST_BITS)
            }
            Source::Elmo(elmo) => elmo.span(),
        };
        signal + noise::LARGEST * self.noise
    }

    /// Lends `run` a probe that feeds `sink`.
    pub fn watch<const N: usize, R>(
        &self,
        spec: &Arc<Spec>,
        sink: &mut dyn Sink<N>,
        run: impl FnOnce(&mut dyn Probe<N>) -> R,
    ) -> R {
        let mut noisy;
        let sink: &mut dyn Sink<N> = if self.noise > 0.0 {
            noisy = noise::Noisy::new(sink, spec.seed, self.noise);
            &mut noisy
        } else {
            sink
        };
        match &self.source {
            Source::Components(channels) => run(&mut counter::Counter::new(channels, sink)),
            Source::Elmo(elmo) => run(&mut elmo::Evaluator::new(elmo, spec, sink)),
        }
    }
}
