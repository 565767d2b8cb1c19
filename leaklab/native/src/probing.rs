//! Reads registers and memory just after chosen instructions, as a debugger can.

use emulation::isa::Reg;
use emulation::lanes::Mask;
use emulation::{Cause, Engine, Fault, Probe, Step, Trace, Visit};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use crate::workers::Task;

#[derive(Deserialize)]
pub struct Watch {
    /// The instructions after which it reads.
    after: FxHashSet<u32>,
    register: Option<Reg>,
    /// Memory is read here, counted from the register's value if there is one.
    offset: Option<u32>,
    size: u32,
    /// Readings end once they have passed so many bytes.
    most_bytes: usize,
}

/// Gives each trace's readings of each watch, in time order. Unmapped memory reads as zero.
pub struct Watching(pub Vec<Watch>);

struct Reader<'a> {
    watches: &'a [Watch],
    observed: Mask,
    readings: Vec<Vec<Vec<u8>>>,
}

impl Watch {
    fn read<const N: usize>(&self, step: &Step<N>, lane: usize, out: &mut Vec<u8>) {
        let value = self.register.map_or(0, |register| {
            let written = step.writes.iter().rfind(|write| write.register == register);
            match written.filter(|_| step.executed >> lane & 1 == 1) {
                Some(write) => write.value[lane],
                None => step.registers[usize::from(register)][lane],
            }
        });
        match self.offset.map(|offset| value.wrapping_add(offset)) {
            None => out.extend(value.to_le_bytes()),
            Some(start) => out.extend(
                (0..self.size).map(|n| step.memory.byte(lane, start.wrapping_add(n)).unwrap_or(0)),
            ),
        }
    }
}

impl<const N: usize> Probe<N> for Reader<'_> {
    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.observed = visit.observed;
        Ok(())
    }

    fn step(&mut self, step: &Step<N>) {
        for (index, watch) in self.watches.iter().enumerate() {
            if !watch.after.contains(&step.instruction.address) {
                continue;
            }
            for (lane, readings) in self.readings.iter_mut().enumerate() {
                if self.observed >> lane & 1 == 1 && readings[index].len() <= watch.most_bytes {
                    watch.read(step, lane, &mut readings[index]);
                }
            }
        }
    }
}

impl Task for Watching {
    type Output = Vec<Vec<Vec<u8>>>;

    fn run<const N: usize>(
        &self,
        engine: &mut dyn Engine<N>,
        traces: &[Trace],
    ) -> Result<Self::Output, Fault> {
        let readings = vec![vec![Vec::new(); self.0.len()]; traces.len()];
        let mut reader = Reader { watches: &self.0, observed: 0, readings };
        engine.run(traces, &mut reader)?;
        Ok(reader.readings)
    }
}
