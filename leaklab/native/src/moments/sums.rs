//! Sums of powers of integer samples. They are exact, so they do not depend on how traces were
//! batched or on the order in which threads added them.
//!
//! They may wrap around. Moving them to a whole number near the mean is exact modulo the word size
//! too, and the sums about that number do fit.

use emulation::lanes::{Lanes, union};
use emulation::simd;
use serde::{Deserialize, Serialize};

use super::welch::{Central, shifted};

/// Powers 1 and 2, then 3 up to twice the order, for one column after another.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sums {
    low: Vec<[i64; 2]>,
    high: Vec<i128>,
    /// Entries of `high` for each column.
    width: usize,
}

impl Sums {
    pub fn new(order: usize) -> Self {
        Self { width: 2 * order - 2, ..Self::default() }
    }

    pub fn columns(&self) -> usize {
        self.low.len()
    }

    pub fn bytes_per_column(&self) -> usize {
        16 * (1 + self.width)
    }

    pub fn resize(&mut self, columns: usize) {
        self.low.resize(columns, [0; 2]);
        self.high.resize(columns * self.width, 0);
    }

    pub fn shrink(&mut self) {
        self.low.shrink_to_fit();
        self.high.shrink_to_fit();
    }

    /// Adds `count` columns of `other`, from `from` on, to those from `to` on.
    pub fn add(&mut self, to: usize, other: &Sums, from: usize, count: usize) {
        let low = self.low[to..][..count].as_flattened_mut().iter_mut();
        low.zip(other.low[from..].as_flattened())
            .for_each(|(sum, &more)| *sum = sum.wrapping_add(more));
        let high = self.high[to * self.width..][..count * self.width].iter_mut();
        high.zip(&other.high[from * self.width..])
            .for_each(|(sum, &more)| *sum = sum.wrapping_add(more));
    }

    /// Appends a column that is already summed, and whose higher sums, if it has any, are zero.
    pub fn push_sums(&mut self, sums: [i64; 2]) {
        self.low.push(sums);
        if self.width > 0 {
            self.high.extend(&[0; 4][..self.width]);
        }
    }

    /// Lends the columns, to be appended to, if they have no higher sums.
    pub fn of_first_order(&mut self) -> Option<&mut Vec<[i64; 2]>> {
        (self.width == 0).then_some(&mut self.low)
    }

    /// Appends a column in which `traces` have one value, up to 2^15.
    pub fn push_same(&mut self, value: u32, traces: u32) {
        let (value, traces) = (i64::from(value), i64::from(traces));
        self.low.push([traces * value, traces * value * value]);
        let mut power = i128::from(traces * value * value);
        for _ in 0..self.width {
            power *= i128::from(value);
            self.high.push(power);
        }
    }

    /// Appends a column of values from 0 to 2^14, with zero in the lanes that take no part.
    #[inline(never)]
    pub fn push_small<const N: usize>(&mut self, value: impl Fn(usize) -> u32) {
        if self.width > 0 && union::<N>(&value) >= 1 << 9 {
            return self.push_large::<N>(value);
        }
        // The squares of a whole batch fit in one word unless a value is unusually large.
        let low = simd::run::<N, _, _>(
            &mut (),
            #[inline(always)]
            |()| {
                let (mut sum, mut squares, mut any) = (0, 0u32, 0);
                for i in 0..N {
                    let value = value(i);
                    (sum, squares, any) =
                        (sum + value, squares.wrapping_add(value * value), any | value);
                }
                (any < 1 << 12).then_some([sum.into(), squares.into()])
            },
        );
        let Some(low) = low else {
            return self.push_large::<N>(value);
        };
        self.low.push(low);
        if self.width > 0 {
            let high = simd::run::<N, _, _>(
                &mut (),
                #[inline(always)]
                |()| {
                    let mut sums = [0u64; 4];
                    for i in 0..N {
                        let square = value(i) * value(i);
                        let [square, cube] = [square, square * value(i)].map(u64::from);
                        sums = [
                            sums[0] + cube,
                            sums[1] + square * square,
                            sums[2] + square * cube,
                            sums[3] + cube * cube,
                        ];
                    }
                    sums
                },
            );
            self.high.extend(high[..self.width].iter().map(|&sum| i128::from(sum)));
        }
    }

    #[cold]
    fn push_large<const N: usize>(&mut self, value: impl Fn(usize) -> u32) {
        self.push(&Lanes::<N, i32>(std::array::from_fn(|i| value(i) as i32)));
    }

    /// Appends a column of values of magnitude at most 2^20.
    #[inline(never)]
    pub fn push<const N: usize>(&mut self, values: &Lanes<N, i32>) {
        self.low.push(simd::run::<N, _, _>(
            &mut (),
            #[inline(always)]
            |()| {
                let (mut sum, mut squares) = (0, 0);
                for i in 0..N {
                    (sum, squares) =
                        (sum + values[i], squares + i64::from(values[i]) * i64::from(values[i]));
                }
                [sum.into(), squares]
            },
        ));
        if self.width > 0 {
            let mut sums = [0i128; 4];
            for &value in values.iter() {
                let square = i64::from(value) * i64::from(value);
                let [square, cube] = [square, square * i64::from(value)].map(i128::from);
                let powers = [cube, square * square, square * cube, cube * cube];
                sums = std::array::from_fn(|k| sums[k].wrapping_add(powers[k]));
            }
            self.high.extend(&sums[..self.width]);
        }
    }

    #[inline(always)]
    pub fn agrees_with(&self, other: &Sums, column: usize) -> bool {
        let high = column * self.width..(column + 1) * self.width;
        self.low[column] == other.low[column]
            && (self.width == 0 || self.high[high.clone()] == other.high[high])
    }

    /// The sum of a column and that of its squares, rounded.
    #[inline(always)]
    pub fn roughly(&self, column: usize) -> [f64; 2] {
        self.low[column].map(|sum| sum as f64)
    }

    /// The moments of a column that holds `count` values.
    #[inline(always)]
    pub fn central(&self, column: usize, count: u64) -> Central {
        if count == 0 {
            return Central::default();
        }
        let ([sum, squares], n) = (self.low[column], count as i64);
        let pivot = (sum as f64 / n as f64) as i64;
        let deviation = sum - n * pivot;
        let spread = squares.wrapping_sub(pivot.wrapping_mul(sum + deviation));
        if self.width == 0 || spread == 0 {
            return Central::of_first_order(
                n as f64,
                pivot as f64,
                deviation as f64,
                spread as f64,
            );
        }
        let whole_squares = i128::from(spread) + i128::from(pivot) * i128::from(sum + deviation);
        let mut raw = [n.into(), sum.into(), whole_squares, 0, 0, 0, 0];
        raw[3..][..self.width].copy_from_slice(&self.high[column * self.width..][..self.width]);
        let step = |a: i128, b, c| a.wrapping_mul(b).wrapping_add(c);
        let about_pivot = shifted(raw, (-pivot).into(), self.width + 2, step).map(|sum| sum as f64);
        Central::new(about_pivot, pivot as f64, self.width / 2 + 1)
    }
}
