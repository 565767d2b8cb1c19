//! Keeps, of all the tests of two groups, only the curve and the few that stand out.

use numpy::ndarray::ArrayViewMut2;
use pyo3::prelude::*;

use super::welch::{Central, evidence, t};
use crate::{Matrix, matrix};

/// What counts: a |t| over `threshold`, at a position that both groups visited `fewest` times or
/// whose evidence passes `needed`.
#[derive(FromPyObject)]
pub struct Limits(pub f64, pub f64, pub u32);

/// Gives rows of position, channel, order, t, evidence, the gap between the means, its standard
/// error, and the sum of the reciprocal counts.
pub struct Screen<'a> {
    limits: Limits,
    /// By order and position: the greatest |t| so far.
    curves: ArrayViewMut2<'a, f64>,
    rows: Vec<[f64; 8]>,
}

impl<'a> Screen<'a> {
    pub fn new(limits: Limits, curves: ArrayViewMut2<'a, f64>) -> Self {
        Self { limits, curves, rows: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, position: usize, channel: usize, unit: f64, [a, b]: &[Central; 2]) {
        let Limits(threshold, needed, fewest) = self.limits;
        for order in 1..=self.curves.nrows() {
            let t = t(a, b, order);
            let is_common = a.count.min(b.count) >= fewest.into();
            if t == 0.0 || t.is_nan() || !is_common && evidence(a, b, order) <= needed {
                continue;
            }
            let peak = &mut self.curves[[order - 1, position]];
            if t.abs() > peak.abs() {
                *peak = t;
            }
            if t.abs() > threshold {
                let error = (a.moments[2] / a.count + b.moments[2] / b.count).sqrt();
                self.rows.push([
                    position as f64,
                    channel as f64,
                    order as f64,
                    t,
                    evidence(a, b, order),
                    (a.mean - b.mean).abs() * unit,
                    error * unit,
                    1.0 / a.count + 1.0 / b.count,
                ]);
            }
        }
    }

    pub fn finish(self, py: Python<'_>) -> PyResult<Matrix<'_, f64>> {
        let count = self.rows.len();
        matrix(py, self.rows.into_flattened(), [count, 8])
    }
}
