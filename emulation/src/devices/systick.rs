//! The SysTick timer. It counts the estimated cycles, and raises no interrupt.

use crate::spec::Extent;

pub const REGISTERS: Extent = Extent { start: 0xE000_E010, size: 16 };

const CONTROL: u32 = 0;
const RELOAD: u32 = 4;
const CURRENT: u32 = 8;

const ENABLE: u32 = 1;
const COUNTED_TO_ZERO: u32 = 1 << 16;

#[derive(Clone, Copy, Default)]
pub struct SysTick {
    control: u32,
    reload: u32,
    current: u32,
    /// The cycle at which `current` held.
    since: u64,
}

impl SysTick {
    /// Zero lasts for one cycle, and the next loads `reload`.
    fn advance(&mut self, cycles: u64) {
        let elapsed = cycles - std::mem::replace(&mut self.since, cycles);
        if self.control & ENABLE == 0 {
            return;
        }
        let Some(past_zero) = elapsed.checked_sub(self.current.into()) else {
            self.current -= elapsed as u32;
            return;
        };
        let period = u64::from(self.reload) + 1;
        if self.current != 0 || self.reload != 0 && past_zero >= period {
            self.control |= COUNTED_TO_ZERO;
        }
        self.current = ((period - past_zero % period) % period) as u32;
    }

    pub fn read(&mut self, offset: u32, cycles: u64) -> u32 {
        self.advance(cycles);
        match offset {
            CONTROL => {
                let control = self.control;
                self.control &= !COUNTED_TO_ZERO;
                control
            }
            RELOAD => self.reload,
            CURRENT => self.current,
            _ => 0,
        }
    }

    pub fn write(&mut self, offset: u32, word: u32, cycles: u64) {
        self.advance(cycles);
        match offset {
            CONTROL => self.control = self.control & COUNTED_TO_ZERO | word & 7,
            RELOAD => self.reload = word & 0x00FF_FFFF,
            CURRENT => (self.current, self.control) = (0, self.control & !COUNTED_TO_ZERO),
            _ => {}
        }
    }
}
