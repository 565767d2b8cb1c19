//! The tests that only masked code needs: distributions, single bits, and tuples across time.
//! Each runs traces again, and finds its way by the positions of a finished `Table`.

mod bits;
mod histograms;
mod products;
mod selection;

use emulation::Visit;
use pyo3::prelude::*;

use crate::moments::{Positions, Walker};

/// Numbers the samples of each visit by their position in program order.
struct Cursor<'a> {
    positions: &'a Positions,
    walker: Walker,
    /// None in a block that the table does not know.
    next: Option<usize>,
}

impl<'a> Cursor<'a> {
    fn new(positions: &'a Positions) -> Self {
        Self { positions, walker: Walker::default(), next: None }
    }

    fn enter(&mut self, visit: &Visit) {
        let block = self.positions.find(&mut self.walker, visit.path);
        self.next = block.map(|block| block.ordered as usize);
    }

    fn advance(&mut self) -> Option<usize> {
        let position = self.next?;
        self.next = Some(position + 1);
        Some(position)
    }
}

/// Names one word that a component counts: the position, then a byte each for the component and
/// for the word's order among that component's.
type Key = u64;

fn key(position: usize, component: usize, index: usize) -> Key {
    (position << 16 | component << 8 | index) as Key
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<histograms::Histograms>()?;
    module.add_function(wrap_pyfunction!(bits::bit_rows, module)?)?;
    module.add_function(wrap_pyfunction!(products::centred_rows, module)?)?;
    module.add_function(wrap_pyfunction!(products::add_products, module)?)?;
    module.add_function(wrap_pyfunction!(selection::select_tuples, module)?)
}
