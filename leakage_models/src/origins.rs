//! Finds the other half of a transition: the instruction that left the old value, and where.

use emulation::isa::REGISTERS;
use emulation::lanes::{Lanes, Mask, each, first};
use emulation::{Cause, Probe, Step, Trace, Visit};
use rustc_hash::FxHashMap;

use crate::components::COMPONENTS;
use crate::elmo::{Class, History};
use crate::feeds::Place;
use crate::values::{Bits, Value, Walker, with_count};
use crate::{Channel, Model, Source};

/// Stands for an accelerator's state registers, after those of the processor.
pub const ACCELERATOR: u32 = REGISTERS as u32;

/// One of a component's counts, in some lanes of a chosen instruction.
pub struct Meeting {
    /// Which choice it belongs to.
    pub choice: usize,
    pub component: &'static str,
    /// Its order among that instruction's counts of this component.
    pub index: usize,
    /// The register, the cell's address or the latch, as the first lane had it.
    pub place: u32,
    /// The instruction that had left the old value, likewise. None if the call found it there, or
    /// if the count is of one value.
    pub earlier: Option<u32>,
    /// How many lanes, and the sum of their counts and of the squares.
    pub sums: [u32; 3],
}

/// Stands for the state on entry, as no instruction has an odd address.
const ENTRY: u32 = 1;

/// The instruction that last filled some place. It is usually the same in all lanes.
#[derive(Clone)]
enum Origin<const N: usize> {
    Shared(u32),
    ByLane(Box<Lanes<N>>),
}

impl<const N: usize> Default for Origin<N> {
    fn default() -> Self {
        Self::Shared(ENTRY)
    }
}

impl<const N: usize> Origin<N> {
    fn of(&self, lane: usize) -> u32 {
        match self {
            Self::Shared(address) => *address,
            Self::ByLane(addresses) => addresses[lane],
        }
    }

    fn set(&mut self, lanes: Mask, address: u32) {
        match self {
            _ if lanes == first(N) => *self = Self::Shared(address),
            Self::ByLane(addresses) => addresses.update_where(lanes, |_, _| address),
            &mut Self::Shared(old) => {
                *self = Self::ByLane(Box::new(Lanes([old; N])));
                self.set(lanes, address);
            }
        }
    }
}

/// Who filled each place, and the meetings so far.
#[derive(Default)]
struct Ledger<const N: usize> {
    observed: Mask,
    /// The present instruction, and the choices that name it.
    address: u32,
    choices: Vec<usize>,
    /// By where the component's name lies, which is quick to hash, and by register or latch.
    places: FxHashMap<(usize, u32), Origin<N>>,
    /// By the address of a byte.
    cells: FxHashMap<u32, Origin<N>>,
    meetings: Vec<Meeting>,
}

impl<const N: usize> Ledger<N> {
    fn note(&mut self, component: &'static str, value: Value<N>) {
        let Value { index, bits, lanes, .. } = value;
        let watched = lanes & self.observed;
        let lane = watched.trailing_zeros() as usize % N;
        let place = match value.place {
            None => ACCELERATOR,
            Some(Place::Register(register)) => register.into(),
            Some(Place::Latch(latch)) => latch as u32,
            Some(Place::Cell(store)) => store.address[lane],
        };
        let mut earlier = ENTRY;
        if let Some(Place::Cell(store)) = value.place {
            earlier = self.cells.get(&place).map_or(ENTRY, |origin| origin.of(lane));
            let has_second_word = store.straddles && index == 0;
            for (start, lanes) in store.address.partition(lanes).filter(|_| !has_second_word) {
                for byte in 0..store.size.into() {
                    self.cells
                        .entry(start.wrapping_add(byte))
                        .or_default()
                        .set(lanes, self.address);
                }
            }
        } else if let Bits::Differing(..) = bits {
            let origin = self.places.entry((component.as_ptr().addr(), place)).or_default();
            earlier = origin.of(lane);
            origin.set(lanes, self.address);
        }
        let earlier = (earlier != ENTRY).then_some(earlier);
        for &choice in self.choices.iter().filter(|_| watched != 0) {
            let add = |[n, sum, squares]: [u32; 3], c: u32| [n + 1, sum + c, squares + c * c];
            let sums = with_count!(bits, |count| each(watched).map(count).fold([0; 3], add));
            self.meetings.push(Meeting { choice, component, index, place, earlier, sums });
        }
    }

    /// The terms of one of ELMO's records, as if they were components.
    fn note_record(&mut self, number: usize, class: Class, history: &History<N>, lanes: Mask) {
        let History { previous: before, current: now, .. } = history;
        let mut note = |component, latch: usize, bits| {
            let (index, place) = (2 * number + latch, Some(Place::Latch(latch)));
            self.note(component, Value { index, place, bits, lanes });
        };
        for (latch, (old, new)) in
            [(&before.a, &now.a), (&before.b, &now.b)].into_iter().enumerate()
        {
            note("elmo_value", latch, Bits::Set(new));
            // An unprofiled record clears the operands without showing them.
            let old = if class == Class::Other { new } else { old };
            note("elmo_operand", latch, Bits::Differing(old, new));
        }
        if class == Class::Store {
            note("elmo_bus", 1, Bits::Differing(&before.write_bus, &now.write_bus));
        } else if class == Class::Load || before.read_bus != now.read_bus {
            note("elmo_bus", 0, Bits::Differing(&before.read_bus, &now.read_bus));
        }
    }
}

enum Rules<const N: usize> {
    Components(Vec<usize>, Box<Walker<N>>),
    Elmo(Box<History<N>>),
}

pub struct Origins<const N: usize, F> {
    /// Gives the (choice, address) of the chosen instructions in a visit.
    choose: F,
    chosen: Vec<(usize, u32)>,
    rules: Rules<N>,
    ledger: Ledger<N>,
}

impl<const N: usize, F> Origins<N, F> {
    pub fn new(model: &Model, choose: F) -> Self {
        let rules = match &model.source {
            Source::Components(channels) => {
                let used = || channels.iter().flat_map(Channel::components);
                Rules::Components(used().collect(), Box::new(Walker::new(used())))
            }
            Source::Elmo(_) => Rules::Elmo(Box::default()),
        };
        Self { choose, chosen: Vec::new(), rules, ledger: Ledger::default() }
    }

    pub fn meetings(self) -> Vec<Meeting> {
        self.ledger.meetings
    }
}

impl<const N: usize, F: FnMut(&Visit) -> Vec<(usize, u32)>> Probe<N> for Origins<N, F> {
    fn start(&mut self, _: &[Trace]) {
        self.ledger.cells.clear();
    }

    fn call(&mut self) {
        self.ledger.places.clear();
        match &mut self.rules {
            Rules::Components(_, walker) => walker.clear(),
            Rules::Elmo(history) => history.clear(),
        }
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        self.ledger.observed = visit.observed;
        self.chosen = if visit.observed == 0 { Vec::new() } else { (self.choose)(visit) };
        match &mut self.rules {
            Rules::Components(_, walker) => walker.visiting = visit.lanes,
            Rules::Elmo(history) => history.enter(visit.lanes),
        }
        Ok(())
    }

    fn step(&mut self, step: &Step<N>) {
        let Self { chosen, rules, ledger, .. } = self;
        ledger.address = step.instruction.address;
        ledger.choices.clear();
        let here = chosen.iter().filter(|&&(_, address)| address == ledger.address);
        ledger.choices.extend(here.map(|&(choice, _)| choice));
        match rules {
            Rules::Components(used, walker) => {
                for &component in &*used {
                    let name = COMPONENTS[component].name;
                    walker.walk(component, step, |value| ledger.note(name, value));
                }
                walker.finish(step);
            }
            Rules::Elmo(history) => {
                let mut number = 0;
                history.step(step, |class, history, lanes| {
                    ledger.note_record(number, class, history, lanes);
                    number += 1;
                });
            }
        }
    }
}
