//! The memory-mapped registers and stubbed functions that the lab provides, for one trace.

mod systick;

use crate::random::Stream;
use crate::spec::{Core, Extent, Feature, Spec};
use systick::SysTick;

/// The interrupt controller and the system control block. With no interrupts to control, their
/// registers ignore writes and read as zero.
const SYSTEM_CONTROL: Extent = Extent { start: 0xE000_E100, size: 0xF00 };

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
    let uart = [spec.serial.rx, spec.serial.tx].into_iter().flatten();
    system
        .filter(|&Extent { start, .. }| !SYSTEM_CONTROL.contains(start))
        .chain([systick::REGISTERS, SYSTEM_CONTROL])
        .chain(uart.map(|address| Extent { start: address & !3, size: 4 }))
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
    systick: SysTick,
    /// The constant register that was read last, and its value.
    pub polled: Option<(u32, u32)>,
    /// Another value to try for such a register.
    pub forced: Option<(u32, u32)>,
}

impl Devices {
    pub fn new(spec: &Spec) -> Self {
        let mut devices = Self {
            stream: Stream::new(spec.seed, "device"),
            trace: 0,
            drawn: 0,
            settings: SETTINGS.map(|(_, initial)| initial),
            counter_offset: 0,
            systick: SysTick::default(),
            polled: None,
            forced: None,
        };
        for &(address, word) in &spec.device_settings {
            devices.write(spec, address, word, 0);
        }
        devices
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
        if let Some(value) = self.setting(spec, address) {
            return Some(*value);
        }
        let peripheral = spec.peripherals.iter().find(|p| p.extent.contains(address));
        if peripheral.is_none() && systick::REGISTERS.contains(address) {
            return Some(self.systick.read(address - systick::REGISTERS.start, cycles));
        }
        let reads =
            peripheral.map(|p| p.reads).or(SYSTEM_CONTROL.contains(address).then_some(0))?;
        self.polled = Some((address, reads));
        Some(self.forced.filter(|&(at, _)| at == address).map_or(reads, |(_, value)| value))
    }

    /// Returns whether a device is at the aligned address.
    pub fn write(&mut self, spec: &Spec, address: u32, word: u32, cycles: u64) -> bool {
        if let Some(value) = self.setting(spec, address) {
            *value = word;
        } else if address == CYCLE_COUNTER {
            self.counter_offset = word.wrapping_sub(cycles as u32);
        } else if systick::REGISTERS.contains(address) {
            self.systick.write(address - systick::REGISTERS.start, word, cycles);
        }
        extents(spec).iter().any(|extent| extent.contains(address))
    }
}
