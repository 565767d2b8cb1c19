//! The sums of every group of traces at every program position, shared by all threads.

use std::collections::BTreeMap;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use emulation::Cause;
use leakage_models::Source;
use numpy::{PyArray1, PyArray2, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};

use super::positions::Positions;
use super::screen::{Limits, screen};
use super::sums::Sums;
use super::welch::{self, Central, Tests};
use crate::emulator::Model;
use crate::{Matrix, matrix};

#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    /// By block.
    pub visits: Vec<u32>,
    /// By block: where its traces went next.
    pub exits: Sums,
    /// By position, then channel.
    pub samples: Sums,
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    pub positions: Positions,
    pub groups: Vec<Group>,
}

impl Content {
    pub fn make_room(&mut self, channels: usize) {
        let blocks = self.positions.blocks.len();
        for group in self.groups.iter_mut().filter(|group| group.visits.len() < blocks) {
            group.visits.resize(blocks, 0);
            group.exits.resize(blocks);
            group.samples.resize(self.positions.addresses.len() * channels);
        }
    }

    fn absorb(&mut self, other: &Content, channels: usize) {
        let indices = self.positions.absorb(&other.positions);
        self.make_room(channels);
        for (ours, theirs) in self.groups.iter_mut().zip(&other.groups) {
            for (from, (&to, placed)) in indices.iter().zip(&other.positions.blocks).enumerate() {
                ours.visits[to] += theirs.visits[from];
                ours.exits.add(to, &theirs.exits, from, 1);
                let [to, from, count] =
                    [self.positions.blocks[to].first, placed.first, placed.length]
                        .map(|positions| positions as usize * channels);
                ours.samples.add(to, &theirs.samples, from, count);
            }
        }
    }

    fn blocks(&self) -> impl Iterator<Item = usize> {
        self.positions.in_order.iter().map(|&block| block as usize)
    }

    /// The block and the column in `Group::samples` of each position and channel, in program order.
    fn columns(&self, channels: usize) -> impl Iterator<Item = (usize, usize)> {
        self.blocks().flat_map(move |block| {
            let placed = &self.positions.blocks[block];
            let (first, length) = (placed.first as usize, placed.length as usize);
            (first * channels..(first + length) * channels).map(move |column| (block, column))
        })
    }

    #[inline(always)]
    fn central(&self, group: usize, (block, column): (usize, usize)) -> Central {
        let group = &self.groups[group];
        group.samples.central(column, group.visits[block].into())
    }

    fn pairs(&self, groups: [usize; 2], channels: usize) -> impl Iterator<Item = [Central; 2]> {
        self.columns(channels)
            .map(move |place| [self.central(groups[0], place), self.central(groups[1], place)])
    }
}

#[pyclass(frozen)]
pub struct Table {
    pub(super) order: usize,
    pub(super) channels: usize,
    /// Samples that are not plain counts are multiplied by this and rounded.
    #[pyo3(get)]
    pub(super) scale: f64,
    /// What one unit of each channel's sums is worth.
    units: Vec<f64>,
    budget: usize,
    content: RwLock<Content>,
}

impl Table {
    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Content> {
        self.content.write().expect("no worker panicked")
    }

    pub fn ordered(&self) -> RwLockReadGuard<'_, Content> {
        self.write().positions.order();
        self.content.read().expect("no worker panicked")
    }

    pub(super) fn check_size(&self, content: &Content) -> Result<(), Cause> {
        let group = &content.groups[0];
        let per_group =
            group.samples.columns() * group.samples.bytes_per_column() + group.visits.len() * 20;
        if content.positions.bytes() + content.groups.len() * per_group <= self.budget {
            return Ok(());
        }
        Err(Cause::Stopped(format!(
            "the sums outgrew {} MiB after {} program positions; choose a shorter window, or raise --memory",
            self.budget >> 20,
            content.positions.addresses.len(),
        )))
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
        let group = Group { visits: Vec::new(), exits: Sums::new(1), samples: Sums::new(order) };
        let content =
            RwLock::new(Content { positions: Positions::default(), groups: vec![group; groups] });
        Self { order, channels: model.channels(), scale, units, budget, content }
    }

    fn to_bytes(&self) -> Vec<u8> {
        postcard::to_allocvec(&*self.write()).expect("plain data")
    }

    /// Adds the sums of a table that MUST have been made with the same arguments.
    fn absorb(&self, bytes: &[u8]) -> PyResult<()> {
        let other =
            postcard::from_bytes(bytes).map_err(|e| PyValueError::new_err(e.to_string()))?;
        let mut content = self.write();
        content.absorb(&other, self.channels);
        self.check_size(&content).map_err(|cause| crate::raise(cause.into()))
    }

    /// The instruction behind each position.
    fn addresses<'py>(&self, py: Python<'py>) -> Vector<'py> {
        let content = self.ordered();
        PyArray1::from_iter(
            py,
            content.columns(1).map(|(_, column)| content.positions.addresses[column]),
        )
    }

    /// For each block: its positions, its last address, its call path, and its witness's trace
    /// number and group. Then the call paths.
    fn blocks<'py>(&self, py: Python<'py>) -> PyResult<(Matrix<'py, u32>, Vec<Vec<u32>>)> {
        let content = self.ordered();
        let mut call_paths: Vec<_> = content.positions.call_paths.iter().collect();
        call_paths.sort_by_key(|&(_, &index)| index);
        let placed = content.blocks().map(|block| &content.positions.blocks[block]);
        let rows = placed.flat_map(|b| [b.length, b.last, b.call_path, b.witness.0, b.witness.1]);
        let rows = matrix(py, rows.collect(), [content.positions.blocks.len(), 5])?;
        Ok((rows, call_paths.into_iter().map(|(path, _)| path.clone()).collect()))
    }

    /// By block.
    fn visits<'py>(&self, py: Python<'py>, group: usize) -> Vector<'py> {
        let content = self.ordered();
        PyArray1::from_iter(py, content.blocks().map(|block| content.groups[group].visits[block]))
    }

    /// The mean and the variance, each by position and channel.
    fn spread<'py>(
        &self,
        py: Python<'py>,
        group: usize,
    ) -> PyResult<(Matrix<'py, f64>, Matrix<'py, f64>)> {
        let content = self.ordered();
        let (means, variances) = content
            .columns(self.channels)
            .map(|place| {
                let (central, unit) =
                    (content.central(group, place), self.units[place.1 % self.channels]);
                (central.mean * unit, central.moments[2] * unit * unit)
            })
            .unzip();
        let shape = [content.positions.addresses.len(), self.channels];
        Ok((matrix(py, means, shape)?, matrix(py, variances, shape)?))
    }

    fn test<'py>(&self, py: Python<'py>, groups: [usize; 2]) -> PyResult<Tests<'py>> {
        let content = self.ordered();
        let shape = [self.order, self.channels, content.positions.addresses.len()];
        welch::test_all(py, shape, content.pairs(groups, self.channels))
    }

    fn screen<'py>(
        &self,
        py: Python<'py>,
        groups: [usize; 2],
        limits: Limits,
        curves: PyReadwriteArray2<f64>,
    ) -> PyResult<Matrix<'py, f64>> {
        screen(py, self.ordered().pairs(groups, self.channels), &self.units, limits, curves)
    }

    /// By position and channel: whether any two traces differ there, in whichever groups.
    fn varies<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<bool>>> {
        let content = self.ordered();
        let varies = content.columns(self.channels).map(|place| {
            let all = (0..content.groups.len()).map(|group| content.central(group, place));
            let mut mean = None;
            let mut visited = all.filter(|central| central.count > 0.0);
            visited.any(|each| each.moments[2] > 0.0 || *mean.get_or_insert(each.mean) != each.mean)
        });
        matrix(py, varies.collect(), [content.positions.addresses.len(), self.channels])
    }

    /// The greatest variance of any sample.
    fn widest(&self, group: usize) -> f64 {
        let content = self.ordered();
        let variances = content.columns(self.channels).map(|place| {
            content.central(group, place).moments[2] * self.units[place.1 % self.channels].powi(2)
        });
        variances.fold(0.0, f64::max)
    }

    /// By block: a digest of its position, which is the same in any table.
    fn digests<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<u64>> {
        let content = self.ordered();
        let digests = content.positions.digests();
        PyArray1::from_iter(py, content.blocks().map(|block| digests[block]))
    }

    fn peak(&self, groups: [usize; 2], fewest: u32) -> f64 {
        welch::peak(self.order, fewest, self.ordered().pairs(groups, self.channels))
    }

    /// Tests, for each block, where its traces went next.
    fn test_branches<'py>(&self, py: Python<'py>, groups: [usize; 2]) -> PyResult<Tests<'py>> {
        let content = self.ordered();
        let central =
            |group: &Group, block: usize| group.exits.central(block, group.visits[block].into());
        let pairs = content
            .blocks()
            .map(|block| groups.map(|group| central(&content.groups[group], block)));
        welch::test_all(py, [1, 1, content.positions.blocks.len()], pairs)
    }

    /// Merges, for each instruction, the positions that a group visited fewer than `fewest` times.
    /// Gives their addresses, the visits of the rarer group, and the tests.
    fn test_pools<'py>(
        &self,
        py: Python<'py>,
        groups: [usize; 2],
        fewest: u32,
    ) -> PyResult<(Vec<u32>, Vec<u64>, Tests<'py>)> {
        let (content, channels) = (self.ordered(), self.channels);
        let groups = groups.map(|group| &content.groups[group]);
        let mut empty = (0, Sums::new(self.order));
        empty.1.resize(channels);
        let mut pools = BTreeMap::new();
        let rare =
            |&(block, _): &(usize, usize)| groups.iter().any(|group| group.visits[block] < fewest);
        for (block, position) in content.columns(1).filter(rare) {
            let pool = pools
                .entry(content.positions.addresses[position])
                .or_insert_with(|| [empty.clone(), empty.clone()]);
            for ((visits, sums), group) in pool.iter_mut().zip(groups) {
                *visits += u64::from(group.visits[block]);
                sums.add(0, &group.samples, position * channels, channels);
            }
        }
        let pairs = pools.values().flat_map(|pool| {
            (0..channels)
                .map(|channel| pool.each_ref().map(|(visits, sums)| sums.central(channel, *visits)))
        });
        let tests = welch::test_all(py, [self.order, channels, pools.len()], pairs)?;
        Ok((
            pools.keys().copied().collect(),
            pools.values().map(|[a, b]| a.0.min(b.0)).collect(),
            tests,
        ))
    }
}
