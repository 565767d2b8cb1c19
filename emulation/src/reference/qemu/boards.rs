//! Picks a QEMU machine for a memory map. QEMU cannot be given a map of our own.

use crate::fault::Cause;
use crate::spec::{Core, Extent, Region, Spec};

const KIB: u32 = 1024;
const MIB: u32 = 1024 * KIB;
const FLASH: u32 = 0x0800_0000;
const SRAM: u32 = 0x2000_0000;
const SECURE: u32 = 0x1000_0000;

pub struct Board {
    pub name: &'static str,
    /// Values for `-global`.
    pub settings: Vec<String>,
    /// Each stretch of memory, ascending, and whether firmware can write to it.
    banks: Vec<(Extent, bool)>,
}

fn end(extent: Extent) -> u32 {
    extent.start + extent.size
}

fn board(name: &'static str, banks: &[(u32, u32, bool)]) -> Board {
    let banks = banks.iter().map(|&(start, size, writable)| (Extent { start, size }, writable));
    Board { name, settings: Vec::new(), banks: banks.collect() }
}

/// QEMU's only Cortex-M0 has memories of any size, so its flash can reach up to 0x08000000.
fn microbit(spec: &Spec) -> Board {
    let size = |start: u32, most: u32| {
        let inside = spec.regions.iter().filter(|r| r.extent.start.wrapping_sub(start) < most);
        let needed = inside.map(|region| end(region.extent) - start).max().unwrap_or(KIB);
        needed.min(most).next_multiple_of(4 * KIB)
    };
    let (flash, ram) = (size(0, 256 * MIB), size(SRAM, 256 * MIB));
    let settings =
        vec![format!("nrf51-soc.flash-size={flash}"), format!("nrf51-soc.sram-size={ram}")];
    Board { settings, ..board("microbit", &[(0, flash, false), (SRAM, ram, true)]) }
}

fn candidates(spec: &Spec, major_version: u32) -> Vec<Board> {
    let flash = (FLASH, MIB, false);
    let mps2 = [(0, 4 * MIB, true), (SRAM, 4 * MIB, true), (0x2100_0000, 16 * MIB, true)];
    // Version 8 gave the STM32F405 its real layout, with CCM.
    let stm32f405: &[_] = match major_version {
        ..8 => &[flash, (SRAM, 192 * KIB, true)],
        _ => &[flash, (0x1000_0000, 64 * KIB, true), (SRAM, 128 * KIB, true)],
    };
    match spec.core {
        Core::M0 | Core::M0Plus => vec![microbit(spec)],
        Core::M3 => {
            vec![board("netduino2", &[flash, (SRAM, 128 * KIB, true)]), board("mps2-an385", &mps2)]
        }
        Core::M4 => vec![board("netduinoplus2", stm32f405), board("mps2-an386", &mps2)],
        // QEMU has no Cortex-M23; the decoder refuses what only the Cortex-M33 has.
        Core::M23 | Core::M33 => {
            // Each bank shows at two addresses, of which firmware can be given only one.
            let views = [(0, 0), (SECURE, SECURE), (0, SECURE), (SECURE, 0)].map(|(code, data)| {
                let banks = [(code, 4 * MIB, true), (SRAM + data, 128 * KIB, true)];
                let settings = ["FPU", "DSP"].map(|unit| format!("sse-200.CPU0_{unit}=on")).into();
                Board { settings, ..board("mps2-an521", &banks) }
            });
            views.into()
        }
    }
}

impl Board {
    /// The machine that holds the code and the stack, and leaves the least other memory to the lab.
    pub fn choose(spec: &Spec, major_version: u32) -> Result<Self, Cause> {
        let entries = spec.calls.iter().map(|call| Extent { start: call.address, size: 2 });
        let needed: Vec<_> = entries.chain(spec.functions.clone()).chain([spec.stack]).collect();
        let boards = candidates(spec, major_version);
        let offers: Vec<_> = boards.iter().map(Board::describe).collect();
        let overlap = |a: Extent, b: Extent| a.contains(b.start) || b.contains(a.start);
        let fits = |board: &Board| {
            board.gaps(spec).iter().all(|&gap| needed.iter().all(|&need| !overlap(gap, need)))
        };
        let lacking = |board: &Board| board.gaps(spec).iter().map(|gap| gap.size).sum::<u32>();
        boards.into_iter().filter(fits).min_by_key(lacking).ok_or_else(|| {
            Cause::Emulator(format!(
                "QEMU has no machine with this core that holds both the code at {:#010x} and the \
                 stack from {:#010x} to {:#010x} ({}); change `[memory]` in the manifest, or use \
                 --engine renode",
                spec.calls[spec.calls.len() - 1].address,
                spec.stack.start,
                end(spec.stack),
                offers.join("; "),
            ))
        })
    }

    fn describe(&self) -> String {
        let bank = |(e, _): &(Extent, bool)| format!("{} KiB at {:#010x}", e.size / KIB, e.start);
        format!("{} has {}", self.name, self.banks.iter().map(bank).collect::<Vec<_>>().join(", "))
    }

    /// The parts of the spec's memory that the machine lacks.
    pub fn gaps(&self, spec: &Spec) -> Vec<Extent> {
        let mut gaps = Vec::new();
        for Region { extent, writable, .. } in &spec.regions {
            let mut start = extent.start;
            let suitable = self.banks.iter().filter(|&&(_, is_ram)| is_ram || !writable);
            for &(bank, _) in suitable.chain([&(Extent { start: u32::MAX, size: 0 }, true)]) {
                let stop = bank.start.min(end(*extent));
                gaps.extend((start < stop).then(|| Extent { start, size: stop - start }));
                start = start.max(end(bank));
            }
        }
        gaps
    }
}
