//! Describes the spec's machine in Renode's languages. Only numbers are filled in.

use crate::devices::{self, BIT_BAND};
use crate::reference::pages::{pages, runs};
use crate::spec::{Core, Feature, Spec};

/// The interrupt controller is given no address, so that the lab answers for CPACR and its like.
pub fn description(spec: &Spec) -> String {
    let core = match spec.core {
        Core::M0 => "cortex-m0",
        Core::M0Plus => "cortex-m0+",
        Core::M3 => "cortex-m3",
        Core::M4 => "cortex-m4f",
        Core::M23 => "cortex-m23",
        Core::M33 => "cortex-m33",
    };
    let mut parts = vec![
        format!("cpu: CPU.CortexM @ sysbus {{ cpuType: \"{core}\"; nvic: nvic }}"),
        "nvic: IRQControllers.NVIC @ sysbus { -> cpu@0 }".into(),
        "rig: Leaklab.Rig @ sysbus { cpu: cpu }".into(),
    ];
    let memory = pages(spec.regions.iter().map(|region| region.extent));
    for (start, size) in runs(memory.iter()) {
        let place = format!("Memory.MappedMemory @ sysbus {start:#x}");
        parts.push(format!("memory{start:x}: {place} {{ size: {size:#x} }}"));
    }
    let devices = &pages(devices::extents(spec)) - &memory;
    for (start, size) in runs(devices.iter()) {
        let place = format!("Leaklab.Device @ sysbus <{start:#x}, +{size:#x}>");
        parts.push(format!("device{start:x}: {place} {{ rig: rig; start: {start:#x} }}"));
    }
    if spec.core.has(Feature::BitBand) {
        for (start, size) in runs(pages([BIT_BAND]).difference(&(&memory | &devices))) {
            let place = format!("Miscellaneous.BitBanding @ sysbus <{start:#x}, +{size:#x}>");
            let base = 0x2000_0000 + (start - u64::from(BIT_BAND.start)) / 32;
            parts.push(format!("bits{start:x}: {place} {{ peripheralBase: {base:#x} }}"));
        }
    }
    parts.join("\n") + "\n"
}

pub fn script(spec: &Spec, runs_alone: bool) -> String {
    let start = spec.return_address;
    let fpu_on =
        if spec.core.has(Feature::Fpu) { "nvic WriteDoubleWord 0xD88 0xF00000" } else { "" };
    format!(
        "include @Rig.cs
logLevel 3
mach create
machine LoadPlatformDescription @machine.repl
{fpu_on}
rig Attach {start:#x} {runs_alone}
emulation SetGlobalQuantum \"0.01\"
emulation SetGlobalAdvanceImmediately true
emulation RunFor \"10000000\"
"
    )
}
