//! Moments of traces that arrive as rows, in which NaN marks a missing sample.

use emulation::simd;
use numpy::ndarray::ArrayView2;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::screen::{Limits, Screen};
use super::welch::{self, Central, Powers, Tests};
use crate::Matrix;

const TILE: usize = 256;
/// So many rows are added while a column's sums are in registers.
const BUNDLE: usize = 4;

/// Sums are taken about a column's first value, so a large offset costs no precision.
#[derive(Clone)]
struct Tile {
    pivots: [f64; TILE],
    /// By power, from the count up to twice the order.
    sums: Vec<[f64; TILE]>,
}

impl Tile {
    fn add<const POWERS: usize, const ROWS: usize, T: Copy + Into<f64>>(
        &mut self,
        rows: [&[T]; ROWS],
    ) {
        let sums: &mut [_; POWERS] = self.sums.as_mut_slice().try_into().expect("of this order");
        let pivots = &mut self.pivots;
        simd::run::<TILE, _, _>(
            sums,
            #[inline(always)]
            |sums| {
                let width = rows[0].len().min(TILE);
                let rows = rows.map(|row| &row[..width]);
                for i in 0..width {
                    let mut held: [f64; POWERS] = std::array::from_fn(|k| sums[k][i]);
                    let mut pivot = pivots[i];
                    for row in rows {
                        let value: f64 = row[i].into();
                        let is_present = !value.is_nan();
                        pivot = if is_present && held[0] == 0.0 { value } else { pivot };
                        let (deviation, mut power) =
                            if is_present { (value - pivot, 1.0) } else { (0.0, 0.0) };
                        for sum in &mut held {
                            *sum += power;
                            power *= deviation;
                        }
                    }
                    pivots[i] = pivot;
                    (0..POWERS).for_each(|k| sums[k][i] = held[k]);
                }
            },
        );
    }
}

fn add_to_tiles<const ROWS: usize, T: Copy + Into<f64>>(tiles: &mut [Tile], rows: [&[T]; ROWS]) {
    for (tile, start) in tiles.iter_mut().zip((0..rows[0].len()).step_by(TILE)) {
        let rows = rows.map(|row| &row[start..]);
        match tile.sums.len() {
            3 => tile.add::<3, ROWS, T>(rows),
            5 => tile.add::<5, ROWS, T>(rows),
            _ => tile.add::<7, ROWS, T>(rows),
        }
    }
}

/// The types that oscilloscopes write, which need no conversion first.
#[derive(FromPyObject)]
enum Rows<'py> {
    F64(PyReadonlyArray2<'py, f64>),
    F32(PyReadonlyArray2<'py, f32>),
    I16(PyReadonlyArray2<'py, i16>),
    U16(PyReadonlyArray2<'py, u16>),
    I8(PyReadonlyArray2<'py, i8>),
    U8(PyReadonlyArray2<'py, u8>),
}

#[derive(FromPyObject)]
enum Groups<'py> {
    ByRow(PyReadonlyArray1<'py, u8>),
    One(usize),
}

#[pyclass]
pub struct Columns {
    order: usize,
    width: usize,
    groups: Vec<Vec<Tile>>,
}

impl Columns {
    fn add_rows<T: Copy + Into<f64>>(&mut self, rows: ArrayView2<T>, groups: &[usize]) {
        self.width = self.width.max(rows.ncols());
        let empty = Tile { pivots: [0.0; TILE], sums: vec![[0.0; TILE]; 2 * self.order + 1] };
        self.groups
            .iter_mut()
            .for_each(|tiles| tiles.resize(self.width.div_ceil(TILE), empty.clone()));
        let (width, rows) = (rows.ncols(), rows.as_standard_layout());
        let rows = rows.as_slice().expect("in standard layout");
        for (group, tiles) in self.groups.iter_mut().enumerate() {
            let members = rows.chunks_exact(width.max(1)).zip(groups).filter(|&(_, &g)| g == group);
            let members: Vec<_> = members.map(|(row, _)| row).collect();
            let (bundles, rest) = members.as_chunks::<BUNDLE>();
            bundles.iter().for_each(|&bundle| add_to_tiles(tiles, bundle));
            rest.iter().for_each(|&row| add_to_tiles(tiles, [row]));
        }
    }

    fn centrals(&self, group: usize) -> impl Iterator<Item = Central> {
        (0..self.width).map(move |column| {
            let (tile, i) = (&self.groups[group][column / TILE], column % TILE);
            let sums: Powers = std::array::from_fn(|k| tile.sums.get(k).map_or(0.0, |sum| sum[i]));
            Central::new(sums, tile.pivots[i], self.order)
        })
    }

    fn pairs(&self, [a, b]: [usize; 2]) -> impl Iterator<Item = [Central; 2]> {
        self.centrals(a).zip(self.centrals(b)).map(<[Central; 2]>::from)
    }
}

#[pymethods]
impl Columns {
    #[new]
    fn new(order: usize, groups: usize) -> Self {
        Self { order, width: 0, groups: vec![Vec::new(); groups] }
    }

    fn add(&mut self, rows: Rows, groups: Groups) -> PyResult<()> {
        macro_rules! of_any {
            ($($kind:ident)*) => {
                match rows {
                    $(Rows::$kind(rows) => {
                        let rows = rows.as_array();
                        self.add_rows(rows, &groups.of(rows.nrows())?)
                    })*
                }
            };
        }
        of_any!(F64 F32 I16 U16 I8 U8);
        Ok(())
    }

    /// Each column's count, mean and variance.
    fn spread<'py>(&self, py: Python<'py>, group: usize) -> [Bound<'py, PyArray1<f64>>; 3] {
        let parts = [|c: Central| c.count, |c: Central| c.mean, |c: Central| c.moments[2]];
        parts.map(|part| PyArray1::from_iter(py, self.centrals(group).map(part)))
    }

    fn test<'py>(&self, py: Python<'py>, groups: [usize; 2]) -> PyResult<Tests<'py>> {
        welch::test_all(py, [self.order, 1, self.width], self.pairs(groups))
    }

    fn screen<'py>(
        &self,
        py: Python<'py>,
        groups: [usize; 2],
        limits: Limits,
        mut curves: PyReadwriteArray2<f64>,
    ) -> PyResult<Matrix<'py, f64>> {
        let mut screen = Screen::new(limits, curves.as_array_mut());
        self.pairs(groups).enumerate().for_each(|(column, pair)| screen.add(column, 0, 1.0, &pair));
        screen.finish(py)
    }

    fn peak(&self, groups: [usize; 2], fewest: u32) -> f64 {
        self.pairs(groups).map(|pair| welch::peak(self.order, fewest, &pair)).fold(0.0, f64::max)
    }
}

impl Groups<'_> {
    fn of(&self, rows: usize) -> PyResult<Vec<usize>> {
        match self {
            Self::One(group) => Ok(vec![*group; rows]),
            Self::ByRow(groups) if groups.as_array().len() == rows => {
                Ok(groups.as_array().iter().map(|&group| group.into()).collect())
            }
            Self::ByRow(_) => Err(PyValueError::new_err("each row needs one group")),
        }
    }
}
