//! How often each single word or transition has each number of bits, in two groups of traces.

use std::sync::{Mutex, MutexGuard};

use emulation::lanes::WIDE;
use emulation::{Engine, Fault, Trace, Visit, simd};
use leakage_models::singles::{BINS, Bins, Components, Singles, Taker};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

use super::{Cursor, Key, key};
use crate::emulator::{Batch, Emulator, Model};
use crate::moments::{Positions, Table};
use crate::workers::Task;
use crate::{Matrix, matrix};

/// Histograms that a thread keeps before it adds them.
const BUFFERED: usize = 512;
/// Runs of positions take the locks in turn, so that threads seldom meet.
const STRIPES: usize = 32;

fn stripe(key: Key) -> usize {
    (key >> 24) as usize % STRIPES
}

#[derive(Default)]
struct Content {
    keys: Vec<Key>,
    slots: FxHashMap<Key, u32>,
    /// By side, then slot.
    counts: [Vec<[u32; BINS]>; 2],
}

impl Content {
    /// Words come in the order in which they first came, so the slot after `last` is likely.
    #[inline(always)]
    fn slot(&mut self, key: Key, last: usize) -> usize {
        let next = last.wrapping_add(1);
        if self.keys.get(next) == Some(&key) { next } else { self.look_up(key) }
    }

    #[inline(never)]
    fn look_up(&mut self, key: Key) -> usize {
        *self.slots.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.counts.iter_mut().for_each(|side| side.push([0; BINS]));
            self.keys.len() as u32 - 1
        }) as usize
    }
}

#[pyclass(frozen)]
pub struct Histograms {
    /// By position.
    wanted: Vec<Components>,
    stripes: [Mutex<Content>; STRIPES],
}

impl Histograms {
    fn lock(&self, stripe: usize) -> MutexGuard<'_, Content> {
        self.stripes[stripe].lock().expect("no worker panicked")
    }
}

#[derive(Clone, Copy)]
struct Filling<'a> {
    histograms: &'a Histograms,
    model: &'a Model,
    positions: &'a Positions,
    side: usize,
}

struct Filler<'a> {
    filling: Filling<'a>,
    cursor: Cursor<'a>,
    position: usize,
    waiting: Vec<(Key, Bins)>,
    last: [usize; STRIPES],
}

impl Filler<'_> {
    fn flush(&mut self) {
        for waiting in self.waiting.chunk_by(|a, b| stripe(a.0) == stripe(b.0)) {
            let stripe = stripe(waiting[0].0);
            let mut content = self.filling.histograms.lock(stripe);
            let (side, mut last) = (self.filling.side, self.last[stripe]);
            self.last[stripe] = simd::run::<WIDE, _, _>(
                &mut *content,
                #[inline(always)]
                move |content| {
                    for &(key, Bins(bins)) in waiting {
                        last = content.slot(key, last);
                        let counts = &mut content.counts[side][last];
                        *counts = std::array::from_fn(|bin| counts[bin] + u32::from(bins[bin]));
                    }
                    last
                },
            );
        }
        self.waiting.clear();
    }
}

impl<const N: usize> Taker<N> for Filler<'_> {
    const TAKES_BINS: bool = true;

    fn enter(&mut self, visit: &Visit) {
        self.cursor.enter(visit);
        if self.waiting.len() >= BUFFERED {
            self.flush();
        }
    }

    #[inline(always)]
    fn next(&mut self) -> Components {
        let Some(position) = self.cursor.advance() else { return 0 };
        self.position = position;
        self.filling.histograms.wanted[position]
    }

    #[inline(always)]
    fn take_bins(&mut self, component: usize, index: usize, bins: &Bins) {
        self.waiting.push((key(self.position, component, index), *bins));
    }
}

impl Task for Filling<'_> {
    type Output = Vec<()>;

    fn run<const N: usize>(
        &self,
        engine: &mut dyn Engine<N>,
        traces: &[Trace],
    ) -> Result<Vec<()>, Fault> {
        let cursor = Cursor::new(self.positions);
        let filler =
            Filler { filling: *self, cursor, position: 0, waiting: Vec::new(), last: [0; STRIPES] };
        let mut probe = Singles::new(&self.model.0, filler);
        engine.run(traces, &mut *probe)?;
        probe.taker.flush();
        Ok(Vec::new())
    }
}

/// Pearson's statistic, as the normal deviate that is as unlikely (after Wilson and Hilferty).
fn deviate(a: &[u32; BINS], b: &[u32; BINS]) -> f64 {
    let [n, m] = [a, b].map(|side| f64::from(side.iter().sum::<u32>()));
    let (mut statistic, mut freedom) = (0.0, -1.0);
    for (a, b) in a.iter().zip(b).map(|(&a, &b)| (f64::from(a), f64::from(b))) {
        if a + b > 0.0 {
            statistic += (a * m - b * n).powi(2) / (a + b);
            freedom += 1.0;
        }
    }
    if freedom < 1.0 || n * m == 0.0 {
        return 0.0;
    }
    let spread = 2.0 / (9.0 * freedom);
    ((statistic / (n * m) / freedom).cbrt() - 1.0 + spread) / spread.sqrt()
}

type Found<'py> = (Bound<'py, PyArray1<Key>>, Bound<'py, PyArray1<f64>>, Matrix<'py, u32>);

#[pymethods]
impl Histograms {
    #[new]
    fn new(wanted: PyReadonlyArray1<Components>) -> PyResult<Self> {
        Ok(Self { wanted: wanted.as_slice()?.to_vec(), stripes: Default::default() })
    }

    fn add(
        &self,
        py: Python,
        emulator: &Emulator,
        batch: Batch,
        model: &Model,
        table: &Table,
        side: usize,
    ) -> PyResult<()> {
        let positions = &table.ordered().positions;
        emulator.run(py, &batch, Filling { histograms: self, model, positions, side }).map(drop)
    }

    fn clear(&self, side: usize) {
        (0..STRIPES).for_each(|stripe| self.lock(stripe).counts[side].fill([0; BINS]));
    }

    fn __len__(&self) -> usize {
        (0..STRIPES).map(|stripe| self.lock(stripe).keys.len()).sum()
    }

    /// By ascending key, the words whose sides differ by more than `threshold`: the key, the
    /// deviate, and the bins of both sides.
    fn exceeding<'py>(&self, py: Python<'py>, threshold: f64) -> PyResult<Found<'py>> {
        let mut found = Vec::new();
        for content in (0..STRIPES).map(|stripe| self.lock(stripe)) {
            let [a, b] = &content.counts;
            let words = content.keys.iter().zip(a.iter().zip(b));
            let words = words.map(|(&key, (a, b))| (key, deviate(a, b), [*a, *b]));
            found.extend(words.filter(|&(_, deviate, _)| deviate > threshold));
        }
        found.sort_unstable_by_key(|&(key, ..)| key);
        let bins = found.iter().flat_map(|(.., sides)| sides.as_flattened()).copied();
        Ok((
            PyArray1::from_iter(py, found.iter().map(|each| each.0)),
            PyArray1::from_iter(py, found.iter().map(|each| each.1)),
            matrix(py, bins.collect(), [found.len(), 2 * BINS])?,
        ))
    }
}
