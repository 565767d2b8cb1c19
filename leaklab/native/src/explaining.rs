//! Which values met at chosen positions, and the names of the components that count them.

use emulation::{Engine, Fault, Trace, Visit};
use leakage_models::origins::{Meeting, Origins};
use leakage_models::{COMPONENTS, Model};
use pyo3::prelude::*;

use crate::moments::{Positions, Walker};

/// Choice, component, index, place, earlier instruction and sums.
pub type MeetingRow = (usize, &'static str, usize, u32, Option<u32>, [u32; 3]);

#[pyfunction]
pub fn components() -> Vec<&'static str> {
    COMPONENTS.iter().map(|component| component.name).collect()
}

/// `chosen` MUST ascend.
pub fn meetings<const N: usize>(
    engine: &mut dyn Engine<N>,
    traces: &[Trace],
    model: &Model,
    positions: &Positions,
    chosen: &[u32],
) -> Result<Vec<MeetingRow>, Fault> {
    let mut walker = Walker::default();
    let mut origins = Origins::new(model, |visit: &Visit| {
        let Some(block) = positions.find(&mut walker, visit.path) else { return Vec::new() };
        let from = chosen.partition_point(|&position| position < block.ordered);
        let inside = (from..chosen.len()).map(|choice| (choice, chosen[choice] - block.ordered));
        let inside = inside.take_while(|&(_, offset)| offset < block.length);
        let address = |offset| positions.addresses[(block.first + offset) as usize];
        inside.map(|(choice, offset)| (choice, address(offset))).collect()
    });
    engine.run(traces, &mut origins)?;
    let row = |m: Meeting| (m.choice, m.component, m.index, m.place, m.earlier, m.sums);
    Ok(origins.meetings().into_iter().map(row).collect())
}
