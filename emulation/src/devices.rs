//! The memory-mapped registers and stubbed functions that the lab provides, for one trace.

use crate::random::Stream;
use crate::spec::{Core, Extent, Feature, Spec};

pub const CYCLE_COUNTER: u32 = 0xE000_1004;

/// Registers of ARMv7-M that start-up code sets, with their values on entry: DWT_CTRL, DWT_LAR,
/// CPACR, DEMCR and FPCCR. They hold what is written; the counter and the FPU stay on regardless.
pub const SETTINGS: [(u32, u32); 5] = [
    (0xE000_1000, 0x4000_0000),
    (0xE000_1FB0, 0),
    (0xE000_ED88, 0x00F0_0000),
    (0xE000_EDFC, 0),
    (0xE000_EF34, 0xC000_0000),
];

/// Each word here stands for one bit of the first MiB of SRAM, on ARMv7-M.
pub const BIT_BAND: Extent = Extent { start: 0x2200_0000, size: 0x0200_0000 };

/// The byte, and the bit in it, that an address in `BIT_BAND` stands for.
pub fn bit_band_target(core: Core, address: u32) -> Option<(u32, u32)> {
    let offset = address.wrapping_sub(BIT_BAND.start);
    (core.has(Feature::BitBand) && BIT_BAND.contains(address))
        .then(|| (0x2000_0000 + offset / 32, offset / 4 % 8))
}

/// Every stretch of addresses that the lab answers.
pub fn extents(spec: &Spec) -> Vec<Extent> {
    let system = SETTINGS.iter().map(|&(start, _)| start).chain([CYCLE_COUNTER]);
    let system =
        system.filter(|_| spec.core.has(Feature::Mainline)).map(|start| Extent { start, size: 4 });
    let rngs = spec.rngs.iter().map(|rng| Extent { start: rng.start, size: 12 });
    let accelerators = spec.accelerators.iter().map(|attached| attached.extent());
    system
        .chain(rngs)
        .chain(accelerators)
        .chain(spec.peripherals.iter().map(|p| p.extent))
        .collect()
}

#[derive(Clone)]
pub struct Devices {
    stream: Stream,
    trace: u32,
    drawn: u32,
    settings: [u32; SETTINGS.len()],
    counter_offset: u32,
}

impl Devices {
    pub fn new(spec: &Spec) -> Self {
        Self {
            stream: Stream::new(spec.seed, "device"),
            trace: 0,
            drawn: 0,
            settings: SETTINGS.map(|(_, initial)| initial),
            counter_offset: 0,
        }
    }

    pub fn for_trace(&self, trace: u32) -> Self {
        Self { trace, ..*self }
    }

    /// A zeroed source still takes its turn, so that the others give what they would have.
    pub fn draw(&mut self, zeroed: bool) -> u32 {
        let [word, _] = self.stream.words(self.trace, self.drawn);
        self.drawn = self.drawn.wrapping_add(1);
        if zeroed { 0 } else { word }
    }

    fn setting(&mut self, spec: &Spec, address: u32) -> Option<&mut u32> {
        let index = SETTINGS.iter().position(|&(start, _)| start == address)?;
        spec.core.has(Feature::Mainline).then(|| &mut self.settings[index])
    }

    /// The word at an aligned address, `cycles` after the trace began.
    pub fn read(&mut self, spec: &Spec, address: u32, cycles: u64) -> Option<u32> {
        if let Some(rng) = spec.rngs.iter().find(|rng| address.wrapping_sub(rng.start) < 12) {
            // Enabled, with data ready and no error.
            return Some(match address - rng.start {
                0 => 4,
                4 => 1,
                _ => self.draw(rng.zeroed),
            });
        }
        if address == CYCLE_COUNTER && spec.core.has(Feature::Mainline) {
            return Some((cycles as u32).wrapping_add(self.counter_offset));
        }
        let peripheral = spec.peripherals.iter().find(|p| p.extent.contains(address));
        self.setting(spec, address).map(|value| *value).or(peripheral.map(|p| p.reads))
    }

    /// Returns whether a device is at the aligned address.
    pub fn write(&mut self, spec: &Spec, address: u32, word: u32, cycles: u64) -> bool {
        if let Some(value) = self.setting(spec, address) {
            *value = word;
        } else if address == CYCLE_COUNTER {
            self.counter_offset = word.wrapping_sub(cycles as u32);
        }
        extents(spec).iter().any(|extent| extent.contains(address))
    }
}
