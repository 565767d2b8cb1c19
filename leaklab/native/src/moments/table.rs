//! The sums of every group of traces at every program position, shared by all threads.
//!
//! What reads the sums of samples sees only the pages that are held. It writes by position into
//! arrays that the caller keeps from one segment to the next.

use std::ops::Range;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use leakage_models::Source;
use numpy::{PyArray1, PyReadwriteArray2, PyReadwriteArray3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::pages::{BLOCKS_A_PAGE, Content, Group, Page, Shape};
use super::screen::{Limits, Screen};
use super::welch::{self, Central, Tests};
use crate::emulator::Model;
use crate::{Matrix, matrix};

/// One channel of one position.
struct Column<'a> {
    groups: &'a [Group],
    block: usize,
    index: usize,
    /// In program order.
    position: usize,
    channel: usize,
}

impl Column<'_> {
    #[inline(always)]
    fn central(&self, group: usize) -> Central {
        let group = &self.groups[group];
        group.samples.central(self.index, group.visits[self.block].into())
    }

    /// Whether the two have the very same sums, as they do wherever nothing varies.
    #[inline(always)]
    fn is_alike(&self, groups: [usize; 2]) -> bool {
        let [a, b] = groups.map(|group| &self.groups[group]);
        a.visits[self.block] == b.visits[self.block]
            && a.samples.agrees_with(&b.samples, self.index)
    }

    /// Whether the first-order |t| is well under `bound`. It spares the divisions of the exact test.
    #[inline(always)]
    fn is_surely_below(&self, groups: [usize; 2], bound: f64) -> bool {
        let [(n, [a, aa]), (m, [b, bb])] = groups.map(|group| {
            let group = &self.groups[group];
            (f64::from(group.visits[self.block]), group.samples.roughly(self.index))
        });
        // Both sides of the comparison are times (n m)^3.
        let (gap, spreads) = (a * m - b * n, [aa * n - a * a, bb * m - b * b]);
        let error = spreads[0] * m * m * m + spreads[1] * n * n * n;
        let is_accurate = spreads[0] + spreads[1] > 1e-9 * (aa * n + bb * m);
        gap == 0.0 || is_accurate && gap * gap * n * m < 0.98 * bound * bound * error
    }

    #[inline(always)]
    fn pair(&self, [a, b]: [usize; 2]) -> [Central; 2] {
        [self.central(a), self.central(b)]
    }
}

#[pyclass(frozen)]
pub struct Table {
    pub(super) shape: Shape,
    /// Samples that are not plain counts are multiplied by this and rounded.
    #[pyo3(get)]
    pub(super) scale: f64,
    /// What one unit of each channel's sums is worth.
    units: Vec<f64>,
    content: RwLock<Content>,
}

impl Table {
    pub(super) fn read(&self) -> RwLockReadGuard<'_, Content> {
        self.content.read().expect("no worker panicked")
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Content> {
        self.content.write().expect("no worker panicked")
    }

    pub fn ordered(&self) -> RwLockReadGuard<'_, Content> {
        self.write().positions.order();
        self.read()
    }

    #[inline(always)]
    fn each_column(&self, content: &Content, pages: Range<usize>, mut take: impl FnMut(Column)) {
        let channels = self.shape.channels;
        for index in pages {
            let page = content.page(index);
            for (block, placed) in content.blocks_of(index).iter().enumerate() {
                let mut index = (placed.first as usize - page.first) * channels;
                for position in (placed.ordered as usize..).take(placed.length as usize) {
                    for channel in 0..channels {
                        take(Column { groups: &page.groups, block, index, position, channel });
                        index += 1;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn each_held_column(&self, take: impl FnMut(Column)) {
        let content = self.ordered();
        self.each_column(&content, content.held_pages(), take);
    }

    /// In program order, given each block's page, its place in that, and its index.
    fn by_block<T>(&self, take: impl Fn(&Content, &Page, usize, usize) -> T) -> Vec<T> {
        let content = self.ordered();
        let (pages, blocks) = (content.all_pages(), content.positions.in_order.iter());
        let blocks = blocks.map(|&block| block as usize);
        blocks.map(|n| take(&content, &pages[n / BLOCKS_A_PAGE], n % BLOCKS_A_PAGE, n)).collect()
    }
}

type Vector<'py> = Bound<'py, PyArray1<u32>>;

#[pymethods]
impl Table {
    /// Exact for up to 2^25 traces in a group.
    #[new]
    fn new(model: &Model, order: usize, groups: usize, budget: usize) -> Self {
        let model = &model.0;
        let bits = if order < 3 { 18.0 } else { 17.0 };
        let scale = (bits - model.span().log2().ceil()).exp2();
        let counts = |channel: usize| match &model.source {
            Source::Components(weights) => model.noise == 0.0 && weights[channel].gives_counts(),
            Source::Elmo(_) => false,
        };
        let units = (0..model.channels())
            .map(|channel| if counts(channel) { 1.0 } else { 1.0 / scale })
            .collect();
        let shape = Shape { order, channels: model.channels(), groups, budget };
        Self { shape, scale, units, content: RwLock::new(Content::new(shape)) }
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.read().to_bytes()
    }

    /// Adds the sums of a table that MUST have been made with the same arguments.
    fn absorb(&self, bytes: &[u8]) -> PyResult<()> {
        self.write().absorb(bytes).map_err(PyValueError::new_err)
    }

    /// The first and the end page of each, the held one first. MUST be asked before `hold`.
    fn segments(&self) -> Vec<(usize, usize)> {
        self.read().segments().into_iter().map(|pages| (pages.start, pages.end)).collect()
    }

    fn hold(&self, start: usize, end: usize) {
        self.write().hold(start..end);
    }

    /// The instruction behind each position.
    fn addresses<'py>(&self, py: Python<'py>) -> Vector<'py> {
        let positions = &self.ordered().positions;
        let mut addresses = Vec::with_capacity(positions.addresses.len());
        for block in positions.in_order.iter().map(|&block| &positions.blocks[block as usize]) {
            addresses.extend(&positions.addresses[block.first as usize..][..block.length as usize]);
        }
        PyArray1::from_vec(py, addresses)
    }

    /// For each block: its positions, its last address, its call path, and its witness's trace
    /// number and group. Then the call paths.
    fn blocks<'py>(&self, py: Python<'py>) -> PyResult<(Matrix<'py, u32>, Vec<Vec<u32>>)> {
        let rows = self.by_block(|content, page, place, block| {
            let (placed, (number, group)) =
                (&content.positions.blocks[block], page.witnesses[place]);
            [placed.length, placed.last, placed.call_path, number, group]
        });
        let (content, count) = (self.read(), rows.len());
        let mut call_paths: Vec<_> = content.positions.call_paths.iter().collect();
        call_paths.sort_by_key(|&(_, &index)| index);
        let rows = matrix(py, rows.into_flattened(), [count, 5])?;
        Ok((rows, call_paths.into_iter().map(|(path, _)| path.clone()).collect()))
    }

    /// By block.
    fn visits<'py>(&self, py: Python<'py>, group: usize) -> Vector<'py> {
        PyArray1::from_vec(py, self.by_block(|_, page, place, _| page.groups[group].visits[place]))
    }

    /// By block: a digest of its position, which is the same in any table.
    fn digests<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u64>> {
        let digests = self.read().positions.digests();
        PyArray1::from_vec(py, self.by_block(|_, _, _, block| digests[block]))
    }

    /// Tests, for each block, where its traces went next.
    fn test_branches<'py>(&self, py: Python<'py>, groups: [usize; 2]) -> PyResult<Tests<'py>> {
        let content = self.ordered();
        let (pages, blocks) = (content.all_pages(), &content.positions.in_order);
        let pairs = blocks.iter().map(|&block| block as usize).map(|block| {
            let (page, place) = (&pages[block / BLOCKS_A_PAGE], block % BLOCKS_A_PAGE);
            let groups = groups.map(|group| &page.groups[group]);
            groups.map(|group| group.exits.central(place, group.visits[place].into()))
        });
        welch::test_all(py, [1, 1, blocks.len()], pairs)
    }

    /// Writes the mean and the variance, each by position and channel.
    fn spread(&self, group: usize, mut out: PyReadwriteArray3<f64>) {
        let mut out = out.as_array_mut();
        self.each_held_column(|column| {
            let (central, unit) = (column.central(group), self.units[column.channel]);
            out[[0, column.position, column.channel]] = central.mean * unit;
            out[[1, column.position, column.channel]] = central.moments[2] * unit * unit;
        });
    }

    /// Writes t and its evidence, each by order, channel and position.
    fn test(
        &self,
        groups: [usize; 2],
        mut t: PyReadwriteArray3<f64>,
        mut z: PyReadwriteArray3<f32>,
    ) {
        let (mut t, mut z) = (t.as_array_mut(), z.as_array_mut());
        self.each_held_column(|column| {
            let [a, b] = column.pair(groups);
            for order in 1..=self.shape.order {
                let place = [order - 1, column.channel, column.position];
                (t[place], z[place]) = welch::test(&a, &b, order);
            }
        });
    }

    /// Of held pages alone.
    fn screen<'py>(
        &self,
        py: Python<'py>,
        groups: [usize; 2],
        limits: Limits,
        mut curves: PyReadwriteArray2<f64>,
        pages: (usize, usize),
    ) -> PyResult<Matrix<'py, f64>> {
        let mut screen = Screen::new(limits, curves.as_array_mut());
        self.each_column(&self.ordered(), pages.0..pages.1, |column| {
            if !column.is_alike(groups) {
                let unit = self.units[column.channel];
                screen.add(column.position, column.channel, unit, &column.pair(groups));
            }
        });
        screen.finish(py)
    }

    /// Writes, by position and channel, whether any two traces differ there, in whichever groups.
    /// Gives each group's greatest variance.
    fn summarise(&self, mut varies: PyReadwriteArray2<bool>) -> Vec<f64> {
        let (mut varies, mut widest) = (varies.as_array_mut(), vec![0f64; self.shape.groups]);
        self.each_held_column(|column| {
            let (mut mean, mut differs, mut each) = (None, false, Central::default());
            for (group, widest) in widest.iter_mut().enumerate() {
                if group == 0 || !column.is_alike([group - 1, group]) {
                    each = column.central(group);
                }
                *widest = widest.max(each.moments[2] * self.units[column.channel].powi(2));
                differs |= each.count > 0.0
                    && (each.moments[2] > 0.0 || *mean.get_or_insert(each.mean) != each.mean);
            }
            varies[[column.position, column.channel]] = differs;
        });
        widest
    }

    fn peak(&self, groups: [usize; 2], fewest: u32) -> f64 {
        let (content, mut peak) = (self.read(), 0f64);
        self.each_column(&content, content.held_pages(), |column| {
            let is_first_order = self.shape.order == 1;
            if !(column.is_alike(groups) || is_first_order && column.is_surely_below(groups, peak))
            {
                peak = peak.max(welch::peak(self.shape.order, fewest, &column.pair(groups)));
            }
        });
        peak
    }
}
