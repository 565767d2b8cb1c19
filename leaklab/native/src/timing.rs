//! What the timing check keeps between calls, and the memory that an engine needs.

use std::sync::Mutex;

use emulation::lockstep::stretches::{Follower, Key};
use emulation::{Exit, Probe, reach};
use pyo3::prelude::*;

/// The jumps that the traces chosen so far take.
#[pyclass(frozen)]
pub struct Reached(pub Mutex<reach::Reached>);

#[pymethods]
impl Reached {
    #[new]
    fn new() -> Self {
        Self(Mutex::default())
    }
}

/// Notes how many bytes of RAM a trace uses, as its calls end.
pub struct Footprint {
    pub return_address: u32,
    pub bytes: usize,
}

impl Follower for Footprint {
    fn key(&self) -> Key {
        Key::default()
    }
}

impl<const N: usize> Probe<N> for Footprint {
    fn needs_addresses(&self) -> bool {
        false
    }

    fn follower(&mut self) -> Option<&mut dyn Follower> {
        Some(self)
    }

    fn leave(&mut self, exit: &Exit<N>) {
        if exit.targets.iter().any(|&(target, _)| target == self.return_address) {
            self.bytes = exit.memory.touched();
        }
    }
}
