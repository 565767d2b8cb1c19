//! Fills in each record's operands and buses, and keeps the record before it.

use emulation::Step;
use emulation::isa::{PC, Source};
use emulation::lanes::{Lanes, Mask, each, such_that};

use super::records::{Class, Plan, plan};

#[derive(Clone, Copy, Default)]
pub struct Record<const N: usize> {
    pub class: Lanes<N>,
    pub a: Lanes<N>,
    pub b: Lanes<N>,
    pub read_bus: Lanes<N>,
    pub write_bus: Lanes<N>,
}

#[derive(Default)]
pub struct History<const N: usize> {
    pub previous: Record<N>,
    pub current: Record<N>,
    /// Whether `current` may have other words on its buses than `previous`.
    pub moves_buses: bool,
    visiting: Mask,
}

impl<const N: usize> History<N> {
    pub fn clear(&mut self) {
        (self.previous, self.visiting) = (Record::default(), 0);
    }

    pub fn enter(&mut self, visiting: Mask) {
        if std::mem::replace(&mut self.visiting, visiting) != visiting {
            self.current = self.previous;
        }
    }

    /// Shows `take` each of the instruction's records.
    #[inline(always)]
    pub fn step(&mut self, step: &Step<N>, mut take: impl FnMut(Class, &Self, Mask)) {
        let address = step.instruction.address;
        let load = |operand: &mut Lanes<N>, source| match source {
            Source::Register(PC) => operand.splat(address.wrapping_add(4)),
            Source::Register(register) => {
                operand.assign(&step.registers[usize::from(register)], step.executed)
            }
            Source::Constant(value) => operand.splat(value),
        };
        match plan(step.instruction) {
            Plan::Operands(class, a, b) => {
                load(&mut self.current.a, a);
                load(&mut self.current.b, b);
                self.record(class, step.executed, &mut take);
            }
            Plan::Transfer(class, registers) => {
                for (index, &register) in registers.iter().enumerate() {
                    self.transfer(step, class, index, register);
                    if register == PC {
                        self.current.a.splat(0);
                    }
                    let moved = step.accesses.get(index).map_or(0, |access| access.lanes);
                    self.record(class, moved, &mut take);
                }
            }
            plan @ (Plan::Other(_) | Plan::SignedLoad) => {
                self.current.a.splat(0);
                self.current.b.splat(0);
                if let (Plan::SignedLoad, [write]) = (plan, step.writes) {
                    (self.current.read_bus, self.moves_buses) = (write.value, true);
                }
                let records = if let Plan::Other(records) = plan { records } else { 1 };
                (0..records).for_each(|_| self.record(Class::Other, step.executed, &mut take));
            }
        }
    }

    /// Takes `current`, whose operands and buses are filled in, as the next record.
    fn record(&mut self, class: Class, executed: Mask, take: &mut impl FnMut(Class, &Self, Mask)) {
        let Self { current, previous, .. } = self;
        if executed != self.visiting {
            let skipped = !executed;
            current.a.update_where(skipped, |_, _| 0);
            current.b.update_where(skipped, |_, _| 0);
            current.read_bus.assign(&previous.read_bus, skipped);
            current.write_bus.assign(&previous.write_bus, skipped);
        }
        take(class, self, executed);
        let Self { current, previous, moves_buses, visiting } = self;
        previous.class.update_where(*visiting, |_, _| class as u32);
        previous.a.assign(&current.a, *visiting);
        previous.b.assign(&current.b, *visiting);
        if std::mem::take(moves_buses) {
            previous.read_bus.assign(&current.read_bus, *visiting);
            previous.write_bus.assign(&current.write_bus, *visiting);
        }
    }

    fn transfer(&mut self, step: &Step<N>, class: Class, index: usize, register: u8) {
        let (Some(access), now) = (step.accesses.get(index), &mut self.current) else { return };
        let register = &step.registers[usize::from(register)];
        self.moves_buses = true;
        if class == Class::Load {
            now.a.set(|i| register[i]);
            now.b.set(|i| access.value[i]);
            if access.size != 1 {
                return now.read_bus.set(|i| access.value[i]);
            }
            // A byte from an even address brings its neighbour along.
            let pair = |i: usize| access.after[0][i] >> (access.address[i] % 4 * 8) & 0xFFFF;
            let is_paired = |i: usize| access.address[i] % 2 == 0;
            now.read_bus.set(|i| if is_paired(i) { pair(i) } else { access.value[i] });
            return;
        }
        // The four bytes that were at the address with its lowest bit cleared.
        now.a.set(|i| access.after[0][i] ^ access.flipped[0][i]);
        for i in each(access.lanes & such_that::<N>(|i| access.address[i] & 2 != 0)) {
            let beyond = step.memory.word(i, access.address[i].wrapping_add(2)).unwrap_or(0);
            let flipped = if access.straddles { access.flipped[1][i] } else { 0 };
            now.a[i] = now.a[i] >> 16 | (beyond ^ flipped) << 16;
        }
        now.b.set(|i| register[i]);
        now.write_bus.set(|i| register[i]);
    }
}
