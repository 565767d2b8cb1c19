//! The decoder alone, so that it can be held against another.

use emulation::isa::{Op, Operand, Transfer, decode};
use emulation::spec::Core;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Why it is refused, the registers read and written, and its target, immediate or offset.
type Decoded = (Option<&'static str>, u64, u64, Option<u32>);

/// Each encoding at `address`, outside an IT block. The first halfword of two is the upper one.
#[pyfunction]
pub fn decoded(core: &str, address: u32, encodings: Vec<u32>) -> PyResult<Vec<Decoded>> {
    let core: Core = serde_json::from_value(core.into())
        .map_err(|error| PyValueError::new_err(error.to_string()))?;
    let one = |encoding: u32| {
        let halves = if encoding > 0xFFFF { [encoding >> 16, encoding] } else { [encoding, 0] };
        let fetch = |at: u32| Some(halves[usize::from(at != address)] as u16);
        let found = decode(core, address, 0, fetch).expect("both halfwords are there");
        let (refusal, number) = match found.op {
            Op::Unsupported(reason) => (Some(reason), None),
            Op::Branch { target, .. } | Op::CompareBranch { target, .. } => (None, Some(target)),
            Op::Alu { operand: Operand::Immediate { value, .. }, .. } => (None, Some(value)),
            Op::Transfer(Transfer { offset, index: None, .. }) => (None, Some(offset)),
            _ => (None, None),
        };
        (refusal, found.reads, found.writes, number)
    };
    Ok(encodings.into_iter().map(one).collect())
}
