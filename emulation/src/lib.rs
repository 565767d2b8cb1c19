//! Runs Cortex-M firmware and reports what each instruction read, wrote and moved.
//!
//! An [`Engine`] executes a [`spec::Spec`] for a batch of traces and shows every step to a
//! [`Probe`]. Nothing here knows a power model.

pub mod accelerators;
pub mod calling;
pub mod cores;
pub mod cycles;
pub mod devices;
mod engine;
mod fault;
pub mod isa;
pub mod lanes;
pub mod lockstep;
pub mod memory;
pub mod program;
pub mod random;
pub mod reach;
pub mod reference;
pub mod simd;
pub mod spec;
pub mod taint;

pub use engine::{
    Access, Copied, Engine, Exit, Outcome, Place, Probe, Silent, Step, Trace, Visit, Write,
};
pub use fault::{Cause, Fault};
