//! Engines built on emulators that we did not write. They run one trace at a time, and their
//! events come from the registers and accesses that the emulator reports.

mod addressing;
mod external;
mod observer;
mod pages;
mod process;
mod prologue;
mod qemu;
mod renode;
mod unicorn;
mod unicorn_library;
mod unwinding;

pub use external::External;
pub use process::Program;
pub use qemu::Qemu;
pub use renode::{Renode, Spares};
pub use unicorn::Unicorn;

use crate::engine::Outcome;
use crate::spec::Spec;

/// Whether an emulator can run the spec at full speed, with the lab following no instruction.
pub fn can_run_alone(spec: &Spec) -> bool {
    let needs_no_devices =
        spec.rngs.is_empty() && spec.peripherals.is_empty() && spec.accelerators.is_empty();
    let passes_no_memory = spec.calls.iter().all(|c| c.loads.is_empty() && c.results.is_empty());
    needs_no_devices && passes_no_memory && spec.stubs.is_empty() && spec.serial.input.is_empty()
}

/// Nothing is counted in such a run.
fn uncounted(output: Vec<u8>, returned: u32) -> Outcome {
    Outcome { output, returned, instructions: 0, cycles: 0 }
}
