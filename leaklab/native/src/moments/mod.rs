//! Streaming moments, and the tests that compare two groups of traces by them.

mod accumulator;
mod columns;
mod pages;
mod pools;
mod positions;
mod screen;
mod sums;
mod table;
mod welch;

pub use accumulator::Accumulator;
pub use columns::Columns;
pub use pools::Pools;
pub use positions::{Placed, Positions, Walker};
pub use table::Table;
pub use welch::test_sums;
