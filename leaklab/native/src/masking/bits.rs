//! Each bit of chosen words, as a row with one bit for each trace.

use emulation::lanes::{Lanes, Mask, each};
use emulation::{Engine, Fault, Trace, Visit};
use leakage_models::singles::{Components, Singles, Taker};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::{Cursor, Key, key};
use crate::emulator::{Batch, Emulator, Model};
use crate::moments::{Positions, Table};
use crate::workers::Task;
use crate::{Matrix, matrix};

struct Reading<'a> {
    model: &'a Model,
    positions: &'a Positions,
    keys: &'a [Key],
}

struct Reader<'a> {
    keys: &'a [Key],
    cursor: Cursor<'a>,
    position: usize,
    traces: usize,
    /// By key, then trace.
    words: Vec<u32>,
}

impl<const N: usize> Taker<N> for Reader<'_> {
    fn enter(&mut self, visit: &Visit) {
        self.cursor.enter(visit);
    }

    fn next(&mut self) -> Components {
        self.cursor.advance().inspect(|&position| self.position = position).map_or(0, |_| !0)
    }

    fn take(&mut self, component: usize, index: usize, word: &Lanes<N>, lanes: Mask) {
        if let Ok(row) = self.keys.binary_search(&key(self.position, component, index)) {
            each(lanes).for_each(|lane| self.words[row * self.traces + lane] = word[lane]);
        }
    }
}

impl Task for Reading<'_> {
    type Output = Vec<(usize, Vec<u32>)>;

    fn run<const N: usize>(
        &self,
        engine: &mut dyn Engine<N>,
        traces: &[Trace],
    ) -> Result<Self::Output, Fault> {
        let (keys, cursor) = (self.keys, Cursor::new(self.positions));
        let words = vec![0; keys.len() * traces.len()];
        let reader = Reader { keys, cursor, position: 0, traces: traces.len(), words };
        let mut probe = Singles::new(&self.model.0, reader);
        engine.run(traces, &mut *probe)?;
        Ok(vec![(traces.len(), probe.taker.words)])
    }
}

/// Bit j of word i becomes bit i of word j.
fn transpose(words: &mut [u32; 32]) {
    for (width, low) in
        [(16, 0xFFFF), (8, 0xFF_00FF), (4, 0xF0F_0F0F), (2, 0x3333_3333), (1, 0x5555_5555)]
    {
        for i in (0..32).filter(|i| i & width == 0) {
            let differing = (words[i] >> width ^ words[i + width]) & low;
            words[i] ^= differing << width;
            words[i + width] ^= differing;
        }
    }
}

/// 32 rows for each of `keys`, which MUST ascend. A trace without that word gives zeros, as do
/// those that fill up the last 64.
#[pyfunction]
pub fn bit_rows<'py>(
    py: Python<'py>,
    emulator: &Emulator,
    batch: Batch,
    model: &Model,
    table: &Table,
    keys: PyReadonlyArray1<Key>,
) -> PyResult<Matrix<'py, u32>> {
    let (keys, positions) = (keys.as_slice()?, &table.ordered().positions);
    let parts = emulator.run(py, &batch, Reading { model, positions, keys })?;
    let width = 2 * parts.iter().map(|(traces, _)| traces).sum::<usize>().div_ceil(64);
    let (mut rows, mut words) = (vec![0; keys.len() * 32 * width], Vec::new());
    for row in 0..keys.len() {
        words.clear();
        parts.iter().for_each(|(traces, part)| words.extend(&part[row * traces..][..*traces]));
        words.resize(32 * width, 0);
        for (column, square) in words.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            transpose(square);
            (0..32).for_each(|bit| rows[(32 * row + bit) * width + column] = square[bit]);
        }
    }
    matrix(py, rows, [32 * keys.len(), width])
}
