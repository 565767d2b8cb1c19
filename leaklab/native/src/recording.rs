//! Sinks that keep each trace's samples: all of them in time order, or chosen positions.

use emulation::lanes::{Lanes, Mask, each};
use emulation::{Cause, Trace, Visit};
use leakage_models::{Samples, Sink};
use rustc_hash::FxHashMap;

use crate::moments::{Positions, Walker};

/// One trace in time order.
#[derive(Clone, Default)]
pub struct Recording {
    pub samples: Vec<f64>,
    /// The instruction behind each sample; kept for a batch's first trace only.
    pub addresses: Vec<u32>,
    /// A digest of the blocks visited, which tells whether two traces line up.
    pub path: u64,
}

/// Samples wait in rows, so that each trace is given several cache lines of them at once.
const WAITING_ROWS: usize = 32;

#[derive(Default)]
pub struct Recorder<const N: usize> {
    traces: Vec<Recording>,
    observed: Mask,
    paths: Lanes<N, u64>,
    rows: [Lanes<N, f64>; WAITING_ROWS],
    waiting: usize,
}

impl<const N: usize> Recorder<N> {
    fn flush(&mut self) {
        let rows = &self.rows[..std::mem::take(&mut self.waiting)];
        for lane in each(self.observed) {
            self.traces[lane].samples.extend(rows.iter().map(|row| row[lane]));
        }
    }

    pub fn finish(mut self) -> Vec<Recording> {
        self.flush();
        self.traces.iter_mut().zip(*self.paths).for_each(|(trace, path)| trace.path = path);
        self.traces
    }
}

impl<const N: usize> Sink<N> for Recorder<N> {
    fn start(&mut self, traces: &[Trace]) {
        self.traces = vec![Recording::default(); traces.len()];
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        if visit.observed != self.observed {
            self.flush();
            self.observed = visit.observed;
        }
        let address = u64::from(visit.block.address);
        self.paths.update_where(visit.observed, |_, path| {
            (path.rotate_left(23) ^ address).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        });
        Ok(())
    }

    fn sample(&mut self, address: u32, samples: Samples<N>) {
        let row = &mut self.rows[self.waiting];
        match samples {
            Samples::Counts(counts) => row.set(|i| f64::from(counts[i] as i32)),
            Samples::Same(count) => row.splat(count.into()),
            Samples::Real(values) => row.set(|i| values[i]),
        }
        self.waiting += 1;
        if self.waiting == WAITING_ROWS {
            self.flush();
        }
        if self.observed & 1 == 1 {
            self.traces[0].addresses.push(address);
        }
    }

    fn leave(&mut self, _: &[(u32, Mask)]) {}
}

/// Which column each sample goes to.
pub struct Selection<'a> {
    pub positions: &'a Positions,
    pub channels: usize,
    pub columns: usize,
    /// By position in program order and then channel; negative for none.
    pub by_position: &'a [i32],
    /// Whether each position is rare. Rare and unknown ones also go to their instruction's pool.
    pub rare: &'a [bool],
    /// By address and channel.
    pub pools: FxHashMap<(u32, usize), usize>,
}

/// Gives each trace's mean in each column, or NaN where it had no sample.
pub struct Gatherer<'a> {
    selection: &'a Selection<'a>,
    walker: Walker,
    /// The visit's first position, if the block is known.
    first: Option<usize>,
    is_wanted: bool,
    taken: usize,
    observed: Mask,
    cells: Vec<(f64, u32)>,
}

impl<'a> Gatherer<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self {
            selection,
            walker: Walker::default(),
            first: None,
            is_wanted: true,
            taken: 0,
            observed: 0,
            cells: Vec::new(),
        }
    }

    pub fn means(self) -> Vec<f64> {
        self.cells.into_iter().map(|(sum, count)| sum / f64::from(count)).collect()
    }
}

impl<const N: usize> Sink<N> for Gatherer<'_> {
    fn start(&mut self, traces: &[Trace]) {
        self.cells = vec![(0.0, 0); traces.len() * self.selection.columns];
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        let found = self.selection.positions.find(&mut self.walker, visit.path);
        (self.first, self.taken, self.observed) =
            (found.map(|block| block.ordered as usize), 0, visit.observed);
        let Selection { channels, by_position, ref pools, .. } = *self.selection;
        self.is_wanted = !pools.is_empty()
            || found.is_some_and(|block| {
                let own = &by_position[block.ordered as usize * channels..];
                own[..block.length as usize * channels].iter().any(|&column| column >= 0)
            });
        Ok(())
    }

    fn wants_samples(&self) -> bool {
        self.is_wanted
    }

    fn sample(&mut self, address: u32, samples: Samples<N>) {
        let Selection { channels, columns, by_position, rare, ref pools, .. } = *self.selection;
        let (position, channel) =
            (self.first.map(|first| first + self.taken / channels), self.taken % channels);
        self.taken += 1;
        let own = position
            .and_then(|position| usize::try_from(by_position[position * channels + channel]).ok());
        let pooled =
            position.is_none_or(|position| rare[position]).then(|| pools.get(&(address, channel)));
        for column in own.into_iter().chain(pooled.flatten().copied()) {
            for lane in each(self.observed) {
                let (sum, count) = &mut self.cells[lane * columns + column];
                (*sum, *count) = (*sum + samples.get(lane), *count + 1);
            }
        }
    }

    fn leave(&mut self, _: &[(u32, Mask)]) {}
}
