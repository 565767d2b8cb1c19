//! Every component of leakage, defined once: what feeds it, and which bits of that are counted.

use crate::feeds::Feed::{self, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// The bits that are set.
    Weight,
    /// The bits that differ from what the place held: a register, a cell, or else a latch that the
    /// component has to itself.
    Distance,
    /// The bits that differ from the bit so many places above them.
    Neighbours(u32),
}

pub struct Component {
    pub name: &'static str,
    pub count: Count,
    pub feeds: &'static [Feed],
}

const fn component(name: &'static str, count: Count, feeds: &'static [Feed]) -> Component {
    Component { name, count, feeds }
}

/// Real-valued samples are added up in this order, so a new component goes at the end.
pub const COMPONENTS: &[Component] = {
    use Count::*;
    &[
        component("result", Weight, &[Accelerators, Written, Stored]),
        component("register", Distance, &[Accelerators, Written]),
        component("memory", Distance, &[Cells]),
        component("bus", Distance, &[BusWords]),
        component("operand", Distance, &[Operands]),
        component("address", Distance, &[Addresses]),
        component("register_weight", Weight, &[Accelerators, Written]),
        component("data", Distance, &[Moved]),
        component("data_weight", Weight, &[Moved]),
        component("address_weight", Weight, &[Addresses]),
        component("alu", Distance, &[AluOutput]),
        component("stored", Distance, &[StoredRegisters]),
        component("loaded", Distance, &[Loaded]),
        component("held_operand", Distance, &[RegisterOperands]),
        component("port", Distance, &[ReadPorts]),
        component("byte_pairs", Neighbours(8), &[Written, Stored]),
        component("bit_pairs", Neighbours(1), &[Written, Stored]),
        component("computed_weight", Weight, &[Computed]),
        component("stored_weight", Weight, &[StoredInAllLanes]),
        component("loaded_weight", Weight, &[Loaded]),
        component("read_bus", Distance, &[LoadedWords]),
    ]
};

/// The place in `COMPONENTS` of the one with this name.
pub fn find(name: &str) -> Option<usize> {
    COMPONENTS.iter().position(|component| component.name == name)
}
