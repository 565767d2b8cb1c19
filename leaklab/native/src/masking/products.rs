//! Products of centred samples, for shares that are handled at different times.
//!
//! Samples lie by block, row and trace, with `WIDE` traces in a block whatever the engine.

use std::sync::{Arc, Mutex};

use emulation::lanes::{Lanes, Mask, WIDE, each, first};
use emulation::spec::Spec;
use emulation::{Cause, Engine, Fault, Trace, Visit, simd};
use leakage_models::{Samples, Sink};
use numpy::{
    PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray2, PyReadwriteArray3,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::Cursor;
use crate::emulator::{Batch, Emulator, Model};
use crate::moments::{Positions, Table};
use crate::workers::Task;

type Row = [f32; WIDE];
/// How many partial sums a product has.
const PARTS: usize = 16;

struct Gathering<'a> {
    spec: &'a Arc<Spec>,
    model: &'a Model,
    positions: &'a Positions,
    /// By position and channel; negative for none.
    row_of: &'a [i32],
    centres: &'a [f32],
    numbers: &'a [u32],
    blocks: Vec<Mutex<&'a mut [Row]>>,
}

struct Gatherer<'a, 'b> {
    gathering: &'b Gathering<'a>,
    cursor: Cursor<'a>,
    position: Option<usize>,
    channel: usize,
    observed: Mask,
    block: &'b mut [Row],
    /// Where in the block lane 0 is.
    start: usize,
}

impl<const N: usize> Sink<N> for Gatherer<'_, '_> {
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
        self.channel = if channel + 1 == channels { 0 } else { channel + 1 };
        let row = self.position.map_or(-1, |position| row_of[position * channels + channel]);
        let Ok(row) = usize::try_from(row) else { return };
        let (centre, out) = (centres[row], &mut self.block[row][self.start..]);
        match samples {
            Samples::Counts(counts) if self.observed == first(N) => {
                let mut centred = Lanes::<N, f32>::default();
                centred.set(|i| counts[i] as i32 as f32 - centre);
                out[..N].copy_from_slice(&centred[..]);
            }
            Samples::Same(count) if self.observed == first(N) => out.fill(count as f32 - centre),
            _ => each(self.observed).for_each(|i| out[i] = samples.get(i) as f32 - centre),
        }
    }

    fn leave(&mut self, _: &[(u32, Mask)]) {}
}

impl Task for Gathering<'_> {
    type Output = Vec<()>;

    fn run<const N: usize>(
        &self,
        engine: &mut dyn Engine<N>,
        traces: &[Trace],
    ) -> Result<Vec<()>, Fault> {
        let index = self.numbers.partition_point(|&number| number < traces[0].number);
        let block = &mut **self.blocks[index / WIDE].lock().expect("no worker panicked");
        let (cursor, start) = (Cursor::new(self.positions), index % WIDE);
        let mut gatherer = Gatherer {
            gathering: self,
            cursor,
            position: None,
            channel: 0,
            observed: 0,
            block,
            start,
        };
        self.model.0.watch(self.spec, &mut gatherer, |probe| engine.run(traces, probe))?;
        Ok(Vec::new())
    }
}

/// Fills `out` with a row for each of `centres`: each trace's sample less that centre. A trace that
/// missed the position gives zero, as do those that fill up a block. Trace numbers MUST ascend.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn centred_rows(
    py: Python,
    emulator: &Emulator,
    batch: Batch,
    model: &Model,
    table: &Table,
    row_of: PyReadonlyArray2<i32>,
    centres: PyReadonlyArray1<f32>,
    mut out: PyReadwriteArray3<f32>,
) -> PyResult<()> {
    let (row_of, centres, numbers) = (row_of.as_slice()?, centres.as_slice()?, batch.0.as_slice()?);
    let (spec, positions, out) = (&emulator.spec, &table.ordered().positions, out.as_slice_mut()?);
    out.fill(0.0);
    let blocks = out.as_chunks_mut().0.chunks_mut(centres.len()).map(Mutex::new).collect();
    let gathering = Gathering { spec, model, positions, row_of, centres, numbers, blocks };
    emulator.run(py, &batch, gathering).map(drop)
}

#[inline(always)]
fn total(parts: &[f32; PARTS]) -> f64 {
    let fourth = |i: usize| (parts[i] + parts[i + 8]) + (parts[i + 4] + parts[i + 12]);
    f64::from((fourth(0) + fourth(2)) + (fourth(1) + fourth(3)))
}

/// The order of the additions is fixed, so every instruction set gives the same sums.
fn add_each<const ORDER: usize>(blocks: &[&[Row]], tuples: &[u32], totals: &mut [f64]) {
    simd::run::<WIDE, _, _>(
        totals,
        #[inline(always)]
        |totals| {
            let tuples = tuples.as_chunks::<ORDER>().0;
            for (tuple, own) in tuples.iter().zip(totals.as_chunks_mut::<2>().0) {
                let (mut sum, mut squares) = ([0f32; PARTS], [0f32; PARTS]);
                for block in blocks {
                    let row = |member: usize| block[tuple[member] as usize].as_chunks::<PARTS>().0;
                    for ((a, b), c) in row(0).iter().zip(row(1)).zip(row(ORDER - 1)) {
                        for i in 0..PARTS {
                            let product = if ORDER == 2 { a[i] * b[i] } else { a[i] * b[i] * c[i] };
                            sum[i] += product;
                            squares[i] += product * product;
                        }
                    }
                }
                // Seeing how the parts are added up, the compiler would use narrow vectors above.
                let (sum, squares) = std::hint::black_box((sum, squares));
                *own = [own[0] + total(&sum), own[1] + total(&squares)];
            }
        },
    );
}

/// For each of `tuples`, two or three rows, adds the sum of their products and of the squares.
#[pyfunction]
pub fn add_products(
    py: Python,
    rows: PyReadonlyArray3<f32>,
    tuples: PyReadonlyArray2<u32>,
    mut totals: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<()> {
    let blocks: &Vec<_> = &rows.as_slice()?.as_chunks().0.chunks(rows.shape()[1]).collect();
    let (order, each) = (tuples.shape()[1], tuples.shape()[0].div_ceil(threads).max(1024));
    let (tuples, totals) = (tuples.as_slice()?, totals.as_slice_mut()?);
    let add = if order == 2 { add_each::<2> } else { add_each::<3> };
    py.detach(|| {
        std::thread::scope(|scope| {
            for (tuples, totals) in tuples.chunks(each * order).zip(totals.chunks_mut(each * 2)) {
                scope.spawn(move || add(blocks, tuples, totals));
            }
        })
    });
    Ok(())
}
