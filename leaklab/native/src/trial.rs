//! One run that is watched for the memory that it uses, and whose last state is kept even if it
//! fails. Booting uses it, and so does `init`.

use std::collections::BTreeMap;
use std::sync::Arc;

use emulation::lockstep::Lockstep;
use emulation::spec::Spec;
use emulation::{Cause, Engine, Probe, Step, Trace, Visit};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

const READ_FIRST: u8 = 1;
const WRITTEN: u8 = 2;
const READ: u8 = 4;

struct Watcher<'a> {
    spec: &'a Spec,
    until: Option<u32>,
    /// For each writable region, what has happened to each byte.
    uses: Vec<Vec<u8>>,
    settings: BTreeMap<u32, u32>,
    /// The first instruction of each function under way, outermost first.
    entered: Vec<u32>,
    instructions: u64,
    arrived: bool,
}

impl Watcher<'_> {
    fn mark(&mut self, address: u32, size: u32, store: bool) {
        let regions = self.spec.regions.iter().zip(&mut self.uses);
        for (region, uses) in regions.filter(|(r, _)| r.writable && r.extent.contains(address)) {
            let from = (address - region.extent.start) as usize;
            for used in uses[from..].iter_mut().take(size as usize) {
                *used |= if store {
                    WRITTEN
                } else if *used == 0 {
                    READ | READ_FIRST
                } else {
                    READ
                };
            }
        }
    }

    /// The start and end of each stretch of bytes with this mark.
    fn stretches(&self, mark: u8) -> Vec<(u32, u32)> {
        let mut found = Vec::new();
        for (region, uses) in self.spec.regions.iter().zip(&self.uses) {
            let mut start = region.extent.start;
            for run in uses.chunk_by(|a, b| a & mark == b & mark) {
                let end = start + run.len() as u32;
                found.extend((run[0] & mark != 0).then_some((start, end)));
                start = end;
            }
        }
        found
    }
}

impl Probe<1> for Watcher<'_> {
    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.entered.resize(visit.callers.len(), visit.block.address);
        self.arrived = self.until == Some(visit.block.address);
        if self.arrived { Err(Cause::Stopped(String::new())) } else { Ok(()) }
    }

    fn stubbed(&mut self, _: usize, address: Option<u32>, size: u32) {
        address.inspect(|&address| self.mark(address, size, true));
    }

    fn step(&mut self, step: &Step<1>) {
        self.instructions += 1;
        for access in step.accesses {
            let address = access.address[0];
            self.mark(address, access.size.into(), access.store);
            if access.store && self.spec.region(address).is_none() {
                self.settings.insert(address, access.value[0]);
            }
        }
    }
}

#[pyclass(frozen, get_all)]
pub struct Trial {
    /// The exception that ended it, if one did.
    fault: Option<Py<PyAny>>,
    /// Whether it came to `until`.
    arrived: bool,
    registers: Vec<u32>,
    /// The content of each region that is writable.
    ram: Vec<Py<PyBytes>>,
    /// RAM that it read, that it read before it wrote there, and that it wrote.
    read: Vec<(u32, u32)>,
    read_first: Vec<(u32, u32)>,
    written: Vec<(u32, u32)>,
    /// The last word that it wrote to each device register.
    settings: Vec<(u32, u32)>,
    entered: Vec<u32>,
    instructions: u64,
}

/// Runs one trace to its end, or to `until`, which MUST be where the spec's window starts.
#[pyfunction]
#[pyo3(signature = (spec, images, input, until = None))]
pub fn trial(
    py: Python,
    spec: &str,
    images: Vec<Vec<u8>>,
    input: &[u8],
    until: Option<u32>,
) -> PyResult<Trial> {
    let spec = Arc::new(crate::emulator::read_spec(spec, images)?);
    let uses = spec.regions.iter().map(|r| vec![0; usize::from(r.writable) * r.image.len()]);
    let (settings, entered, instructions, arrived) = Default::default();
    let uses = uses.collect();
    let mut watcher =
        Watcher { spec: &spec, until, uses, settings, entered, instructions, arrived };
    let mut engine = Lockstep::<1>::new(spec.clone());
    let done = py.detach(|| engine.run(&[Trace { number: 0, input }], &mut watcher));
    let (registers, memory) = engine.state();
    let ram = spec.regions.iter().filter(|region| region.writable).map(|region| {
        let addresses = (region.extent.start..).step_by(4).take(region.image.len() / 4);
        let words = addresses.map(|address| memory.word(0, address).expect("mapped"));
        PyBytes::new(py, &words.flat_map(u32::to_le_bytes).collect::<Vec<_>>()).unbind()
    });
    let fault = done.err().filter(|_| !watcher.arrived);
    Ok(Trial {
        fault: fault.map(|fault| crate::raise(fault).into_value(py).into_any()),
        arrived: watcher.arrived,
        registers: registers.iter().map(|register| register[0]).collect(),
        ram: ram.collect(),
        read: watcher.stretches(READ),
        read_first: watcher.stretches(READ_FIRST),
        written: watcher.stretches(WRITTEN),
        settings: watcher.settings.into_iter().collect(),
        entered: watcher.entered,
        instructions: watcher.instructions,
    })
}
