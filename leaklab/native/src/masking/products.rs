//! Products of centred samples, for shares that are handled at different times.

use emulation::lanes::{Lanes, Mask, WIDE, each, first};
use emulation::spec::Spec;
use emulation::{Cause, Engine, Fault, Trace, Visit, simd};
use leakage_models::{Samples, Sink};
use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::Cursor;
use crate::emulator::{Batch, Emulator, Model};
use crate::moments::{Positions, Table};
use crate::workers::Task;
use crate::{Matrix, matrix};

/// Rows are filled up to a multiple of this, which is also how many partial sums a product has.
const STRIDE: usize = 16;

#[derive(Clone, Copy)]
struct Gathering<'a> {
    spec: &'a std::sync::Arc<Spec>,
    model: &'a Model,
    positions: &'a Positions,
    /// By position and channel; negative for none.
    row_of: &'a [i32],
    centres: &'a [f32],
}

struct Gatherer<'a> {
    gathering: Gathering<'a>,
    cursor: Cursor<'a>,
    position: Option<usize>,
    channel: usize,
    observed: Mask,
    /// By row, then lane.
    rows: Vec<f32>,
}

impl<const N: usize> Sink<N> for Gatherer<'_> {
    fn start(&mut self, _: &[Trace]) {}

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.cursor.enter(visit);
        self.observed = visit.observed;
        Ok(())
    }

    fn sample(&mut self, _: u32, samples: Samples<N>) {
        let Gathering { model, row_of, centres, .. } = self.gathering;
        let (channel, channels) = (self.channel, model.0.channels());
        if channel == 0 {
            self.position = self.cursor.advance();
        }
        self.channel = (channel + 1) % channels;
        let row = self.position.map_or(-1, |position| row_of[position * channels + channel]);
        let Ok(row) = usize::try_from(row) else { return };
        let (centre, out) = (centres[row], &mut self.rows[row * N..][..N]);
        match samples {
            Samples::Counts(counts) | Samples::Summed(counts, _) if self.observed == first(N) => {
                let mut centred = Lanes::<N, f32>::default();
                centred.set(|i| counts[i] as i32 as f32 - centre);
                out.copy_from_slice(&centred[..]);
            }
            _ => each(self.observed).for_each(|i| out[i] = samples.get(i) as f32 - centre),
        }
    }

    fn leave(&mut self, _: &[(u32, Mask)]) {}
}

impl Task for Gathering<'_> {
    /// The lanes, the traces among them, and the rows.
    type Output = Vec<(usize, usize, Vec<f32>)>;

    fn run<const N: usize>(
        &self,
        engine: &mut dyn Engine<N>,
        traces: &[Trace],
    ) -> Result<Self::Output, Fault> {
        let (cursor, rows) = (Cursor::new(self.positions), vec![0.0; self.centres.len() * N]);
        let mut gatherer =
            Gatherer { gathering: *self, cursor, position: None, channel: 0, observed: 0, rows };
        self.model.0.watch(self.spec, &mut gatherer, |probe| engine.run(traces, probe))?;
        Ok(vec![(N, traces.len(), gatherer.rows)])
    }
}

/// A row for each of `centres`, with each trace's sample less that centre. A trace that missed the
/// position gives zero, as do those that fill up the row.
#[pyfunction]
pub fn centred_rows<'py>(
    py: Python<'py>,
    emulator: &Emulator,
    batch: Batch,
    model: &Model,
    table: &Table,
    row_of: PyReadonlyArray2<i32>,
    centres: PyReadonlyArray1<f32>,
) -> PyResult<Matrix<'py, f32>> {
    let (row_of, centres) = (row_of.as_slice()?, centres.as_slice()?);
    let (spec, positions) = (&emulator.spec, &table.ordered().positions);
    let parts = emulator.run(py, &batch, Gathering { spec, model, positions, row_of, centres })?;
    let width = parts.iter().map(|(_, traces, _)| traces).sum::<usize>().next_multiple_of(STRIDE);
    let mut rows = Vec::with_capacity(centres.len() * width);
    for row in 0..centres.len() {
        parts.iter().for_each(|(lanes, traces, part)| rows.extend(&part[row * lanes..][..*traces]));
        rows.resize((row + 1) * width, 0.0);
    }
    matrix(py, rows, [centres.len(), width])
}

/// The order of the additions is fixed, so every instruction set gives the same sums.
#[inline(always)]
fn sums<const ORDER: usize>(rows: [&[[f32; STRIDE]]; ORDER]) -> [f64; 2] {
    let (mut sum, mut squares) = ([0f32; STRIDE], [0f32; STRIDE]);
    let rows = rows.map(|row| &row[..rows[0].len()]);
    for part in 0..rows[0].len() {
        let mut product = rows[0][part];
        for row in &rows[1..] {
            (0..STRIDE).for_each(|i| product[i] *= row[part][i]);
        }
        (0..STRIDE).for_each(|i| sum[i] += product[i]);
        (0..STRIDE).for_each(|i| squares[i] += product[i] * product[i]);
    }
    [sum, squares].map(|parts| {
        let fourths: [f32; 4] =
            std::array::from_fn(|i| (parts[i] + parts[i + 8]) + (parts[i + 4] + parts[i + 12]));
        f64::from((fourths[0] + fourths[2]) + (fourths[1] + fourths[3]))
    })
}

fn add_each<const ORDER: usize>(rows: &[f32], width: usize, tuples: &[u32], totals: &mut [f64]) {
    simd::run::<WIDE, _, _>(
        totals,
        #[inline(always)]
        |totals| {
            for (tuple, total) in
                tuples.as_chunks::<ORDER>().0.iter().zip(totals.as_chunks_mut::<2>().0)
            {
                let more =
                    sums(tuple.map(|row| rows[row as usize * width..][..width].as_chunks().0));
                *total = [total[0] + more[0], total[1] + more[1]];
            }
        },
    );
}

/// For each of `tuples`, two or three rows, adds the sum of their products and of the squares.
#[pyfunction]
pub fn add_products(
    py: Python,
    rows: PyReadonlyArray2<f32>,
    tuples: PyReadonlyArray2<u32>,
    mut totals: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<()> {
    let (width, order) = (rows.shape()[1], tuples.shape()[1]);
    let each = tuples.shape()[0].div_ceil(threads).max(1024);
    let (rows, tuples, totals) = (rows.as_slice()?, tuples.as_slice()?, totals.as_slice_mut()?);
    let add = if order == 2 { add_each::<2> } else { add_each::<3> };
    py.detach(|| {
        std::thread::scope(|scope| {
            for (tuples, totals) in tuples.chunks(each * order).zip(totals.chunks_mut(each * 2)) {
                scope.spawn(move || add(rows, width, tuples, totals));
            }
        })
    });
    Ok(())
}
