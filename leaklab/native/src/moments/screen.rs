//! Keeps, of all the tests of two groups, only the curve and the few that stand out.

use numpy::PyReadwriteArray2;
use pyo3::prelude::*;

use super::welch::{Central, evidence, t};
use crate::{Matrix, matrix};

/// What counts: a |t| over `threshold`, at a position that both groups visited `fewest` times or
/// whose evidence passes `needed`.
#[derive(FromPyObject)]
pub struct Limits(pub f64, pub f64, pub u32);

/// Rows of position, channel, order, t, evidence, the gap between the means, its standard error,
/// and the sum of the reciprocal counts. `curves`, by order and position, keeps the greatest |t|.
///
/// `pairs` gives the two groups' moments with the channel varying fastest, in `units`.
pub fn screen<'py>(
    py: Python<'py>,
    pairs: impl Iterator<Item = [Central; 2]>,
    units: &[f64],
    Limits(threshold, needed, fewest): Limits,
    mut curves: PyReadwriteArray2<f64>,
) -> PyResult<Matrix<'py, f64>> {
    let (mut curves, mut rows) = (curves.as_array_mut(), Vec::new());
    for (index, [a, b]) in pairs.enumerate() {
        let (position, channel) = (index / units.len(), index % units.len());
        for order in 1..=curves.nrows() {
            let t = t(&a, &b, order);
            let is_common = a.count.min(b.count) >= fewest.into();
            if t == 0.0 || t.is_nan() || !is_common && evidence(&a, &b, order) <= needed {
                continue;
            }
            let peak = &mut curves[[order - 1, position]];
            if t.abs() > peak.abs() {
                *peak = t;
            }
            if t.abs() > threshold {
                let error = (a.moments[2] / a.count + b.moments[2] / b.count).sqrt();
                let [gap, error] = [(a.mean - b.mean).abs(), error].map(|x| x * units[channel]);
                rows.extend([position, channel, order].map(|number| number as f64));
                rows.extend([
                    t,
                    evidence(&a, &b, order),
                    gap,
                    error,
                    1.0 / a.count + 1.0 / b.count,
                ]);
            }
        }
    }
    let count = rows.len() / 8;
    matrix(py, rows, [count, 8])
}
