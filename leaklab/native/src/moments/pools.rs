//! For each instruction, the merged sums of the positions that few traces visited.

use std::collections::BTreeMap;

use pyo3::prelude::*;

use super::pages::BLOCKS_A_PAGE;
use super::sums::Sums;
use super::table::Table;
use super::welch::{self, Tests};

#[pyclass]
pub struct Pools {
    groups: [usize; 2],
    fewest: u32,
    /// By address and group: the visits and the sums.
    pools: BTreeMap<u32, [(u64, Sums); 2]>,
}

#[pymethods]
impl Pools {
    /// Of the positions that either group visited fewer than `fewest` times.
    #[new]
    fn new(groups: [usize; 2], fewest: u32) -> Self {
        Self { groups, fewest, pools: BTreeMap::new() }
    }

    /// Those that the table holds.
    fn add(&mut self, table: &Table) {
        let (content, channels) = (table.read(), table.shape.channels);
        let mut empty = (0, Sums::new(table.shape.order));
        empty.1.resize(channels);
        for index in content.held_pages() {
            let page = content.page(index);
            let groups = self.groups.map(|group| &page.groups[group]);
            let blocks = (0..BLOCKS_A_PAGE).zip(content.blocks_of(index));
            let is_rare = |block: usize| groups.iter().any(|each| each.visits[block] < self.fewest);
            for (block, placed) in blocks.filter(|&(block, _)| is_rare(block)) {
                for position in (placed.first as usize..).take(placed.length as usize) {
                    let pool = self.pools.entry(content.positions.addresses[position]);
                    let pool = pool.or_insert_with(|| [empty.clone(), empty.clone()]);
                    for ((visits, sums), group) in pool.iter_mut().zip(groups) {
                        *visits += u64::from(group.visits[block]);
                        sums.add(0, &group.samples, (position - page.first) * channels, channels);
                    }
                }
            }
        }
    }

    /// Their addresses, the visits of the rarer group, and the tests.
    fn test<'py>(
        &self,
        py: Python<'py>,
        table: &Table,
    ) -> PyResult<(Vec<u32>, Vec<u64>, Tests<'py>)> {
        let (pools, shape) = (&self.pools, table.shape);
        let pairs = pools.values().flat_map(|pool| {
            (0..shape.channels)
                .map(|channel| pool.each_ref().map(|(visits, sums)| sums.central(channel, *visits)))
        });
        let tests = welch::test_all(py, [shape.order, shape.channels, pools.len()], pairs)?;
        let visits = pools.values().map(|[a, b]| a.0.min(b.0));
        Ok((pools.keys().copied().collect(), visits.collect(), tests))
    }
}
