//! Welch's t at orders 1 to 3, and a bound on its chance that holds for any distribution.

use numpy::{PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;

pub const HIGHEST_ORDER: usize = 3;

/// Sums of powers 0 to 6 about some point.
pub type Powers = [f64; 2 * HIGHEST_ORDER + 1];

/// The same sums about a point that lies `shift` lower, up to power `highest`.
pub fn shifted<T: Copy>(
    mut sums: [T; 7],
    shift: T,
    highest: usize,
    multiply_add: impl Fn(T, T, T) -> T,
) -> [T; 7] {
    for lowest in 1..=highest {
        for power in (lowest..=highest).rev() {
            sums[power] = multiply_add(sums[power - 1], shift, sums[power]);
        }
    }
    sums
}

#[derive(Clone, Copy, Default)]
pub struct Central {
    pub count: f64,
    pub mean: f64,
    /// The mean of each power of the deviations.
    pub moments: Powers,
}

fn recentred(sums: Powers, shift: f64, order: usize) -> Powers {
    shifted(sums, shift, 2 * order, |a, b, c| a * b + c)
}

impl Central {
    /// From sums about `pivot`, which SHOULD lie among the values.
    pub fn new(sums: Powers, pivot: f64, order: usize) -> Self {
        if sums[0] == 0.0 {
            return Self::default();
        }
        let about_pivot = sums.map(|sum| sum / sums[0]);
        let mut moments = recentred(about_pivot, -about_pivot[1], order);
        moments[2] = moments[2].max(0.0);
        Self { count: sums[0], mean: pivot + about_pivot[1], moments }
    }

    /// From the sum of the deviations from `pivot` and of their squares; `count` MUST be positive.
    #[inline]
    pub fn of_first_order(count: f64, pivot: f64, sum: f64, squares: f64) -> Self {
        let offset = sum / count;
        let variance = (squares / count - offset * offset).max(0.0);
        Self { count, mean: pivot + offset, moments: [1.0, 0.0, variance, 0.0, 0.0, 0.0, 0.0] }
    }

    /// The mean and variance of the traces as Schneider and Moradi prepare them for this order
    /// ("Leakage Assessment Methodology"): as they are, centred and squared, or standardised and cubed.
    #[inline(always)]
    fn prepared(&self, order: usize) -> (f64, f64) {
        let m = &self.moments;
        match order {
            1 => (self.mean, m[2]),
            2 => (m[2], (m[4] - m[2] * m[2]).max(0.0)),
            _ if m[2] == 0.0 => (0.0, 0.0),
            _ => (m[3] / (m[2] * m[2].sqrt()), (m[6] - m[3] * m[3]).max(0.0) / m[2].powi(3)),
        }
    }
}

/// NaN if a group has fewer than two values, and infinite for different constants.
#[inline(always)]
pub fn t(a: &Central, b: &Central, order: usize) -> f64 {
    if a.count < 2.0 || b.count < 2.0 {
        return f64::NAN;
    }
    let ((mean_a, variance_a), (mean_b, variance_b)) = (a.prepared(order), b.prepared(order));
    let error = (variance_a / (a.count - 1.0) + variance_b / (b.count - 1.0)).sqrt();
    if mean_a == mean_b { 0.0 } else { (mean_a - mean_b) / error }
}

/// A number z such that, were the groups alike, dealing the same values out again would part them
/// this far with probability at most 2 exp(-z^2 / 2).
///
/// The values are centred on their joint mean and raised to `order`. The bound is the Hoeffding
/// inequality of Barber, "Hoeffding and Bernstein inequalities for weighted sums of exchangeable
/// random variables", with the group labels as the exchangeable variables.
pub fn evidence(a: &Central, b: &Central, order: usize) -> f64 {
    if a.count == 0.0 || b.count == 0.0 {
        return 0.0;
    }
    let (total, gap) = (a.count + b.count, a.mean - b.mean);
    if a.moments[2] == 0.0 && b.moments[2] == 0.0 {
        // Exactly: only one deal, or two if the groups are of one size, parts constants this well.
        let log_factorial = |n: f64| libm::lgamma(n + 1.0);
        let deals = log_factorial(total) - log_factorial(a.count) - log_factorial(b.count);
        return if gap == 0.0 || order > 1 { 0.0 } else { (2.0 * deals).sqrt() };
    }
    let of_a = recentred(a.moments, gap * b.count / total, order);
    let of_b = recentred(b.moments, -gap * a.count / total, order);
    let sum = |power: usize| a.count * of_a[power] + b.count * of_b[power];
    let spread = sum(2 * order) - sum(order).powi(2) / total;
    if spread <= 1e-9 * sum(2 * order) {
        return 0.0;
    }
    let contrast = 2.0 * a.count * b.count / total * (of_a[order] - of_b[order]);
    // At least the harmonic number, so the bound stays valid.
    let harmonic = total.ln() + 0.577_215_67 + 0.5 / total;
    contrast.abs() / (spread * (total - 1.0) / (total - harmonic)).sqrt()
}

/// t and its evidence.
pub fn test(a: &Central, b: &Central, order: usize) -> (f64, f32) {
    let t = t(a, b, order);
    (t, if t == 0.0 { 0.0 } else { evidence(a, b, order) as f32 })
}

/// t and its evidence, each by order, channel and column.
pub type Tests<'py> = (Bound<'py, PyArray3<f64>>, Bound<'py, PyArray3<f32>>);

/// `pairs` gives the two groups' moments for each column and channel, the channel varying fastest.
pub fn test_all(
    py: Python<'_>,
    shape: [usize; 3],
    pairs: impl Iterator<Item = [Central; 2]>,
) -> PyResult<Tests<'_>> {
    let [orders, channels, columns] = shape;
    let (mut ts, mut zs) =
        (vec![0.0; orders * channels * columns], vec![0.0; orders * channels * columns]);
    for (index, [a, b]) in pairs.enumerate() {
        for order in 1..=orders {
            let place = ((order - 1) * channels + index % channels) * columns + index / channels;
            (ts[place], zs[place]) = test(&a, &b, order);
        }
    }
    Ok((PyArray1::from_vec(py, ts).reshape(shape)?, PyArray1::from_vec(py, zs).reshape(shape)?))
}

/// The largest finite |t| of any order, if both groups have `fewest` values.
#[inline(always)]
pub fn peak(orders: usize, fewest: u32, [a, b]: &[Central; 2]) -> f64 {
    let orders = if a.count.min(b.count) >= fewest.into() { orders } else { 0 };
    let sizes = (1..=orders).map(|order| t(a, b, order).abs());
    sizes.filter(|size| size.is_finite()).fold(0.0, f64::max)
}

/// First-order tests from each group's count, and its sums and sums of squares as two rows.
#[pyfunction]
pub fn test_sums<'py>(
    py: Python<'py>,
    groups: [(f64, PyReadonlyArray2<f64>); 2],
) -> PyResult<Tests<'py>> {
    let groups = groups.each_ref().map(|(count, sums)| (*count, sums.as_array()));
    let columns = groups[0].1.ncols();
    let pair = |column| {
        groups.map(|(count, sums)| {
            Central::of_first_order(count, 0.0, sums[[0, column]], sums[[1, column]])
        })
    };
    test_all(py, [1, 1, columns], (0..columns).map(pair))
}
