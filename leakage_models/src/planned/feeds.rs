//! What `Feed::each` and `Walker::walk` do, for values that are not known yet.

use emulation::isa::{Form, Op, Reg, Source, Transfer};
use emulation::lockstep::stretches::{Builder, Id, Kind, Sketch};

use super::Word;
use crate::components::{COMPONENTS, Count};
use crate::feeds::{Feed, computes, operands, ports};
use crate::values::{UNWRITTEN_REGISTER, UNWRITTEN_VALUE, latches_of};

enum Place {
    Register(Reg),
    /// With what it held.
    Cell(Id),
    Latch(usize),
}

/// Each word that a component counts, in order, with the condition under which it does.
pub fn walk(component: usize, sketch: &Sketch, builder: &mut Builder) -> Vec<(Word, Id)> {
    let (count, latches, mut words) =
        (COMPONENTS[component].count, latches_of(component), Vec::new());
    for &feed in COMPONENTS[component].feeds {
        let condition = if feed == Feed::ReadPorts { Id::ONES } else { sketch.executed };
        for (place, value) in fed(feed, sketch, builder) {
            let [a, b] = match (count, place) {
                (Count::Neighbours(by), place) => {
                    let before = if let Place::Cell(before) = place { before } else { Id::ZERO };
                    let word = builder.compute(Kind::Eor, [value, before], 0);
                    [builder.compute(Kind::Neighbours, [word], by), Id::ZERO]
                }
                (_, Place::Cell(before)) => [value, before],
                (Count::Weight, _) => [value, Id::ZERO],
                (Count::Distance, Place::Register(register)) => [value, builder.register(register)],
                (Count::Distance, Place::Latch(latch)) => {
                    let old = builder.latch(latches.start + latch);
                    builder.set_latch(latches.start + latch, value, condition);
                    [value, old]
                }
            };
            words.push((if a == b { [Id::ZERO; 2] } else { [a.min(b), a.max(b)] }, condition));
        }
    }
    words
}

/// Call it after an instruction's last component, if any of them reads the ports.
pub fn follow_ports(sketch: &Sketch, builder: &mut Builder) {
    let mut unwritten = Id::ZERO;
    if let (&[(register, _)], true) = (&sketch.writes[..], computes(&sketch.instruction.op)) {
        unwritten = builder.with(Kind::And, sketch.executed, u32::from(register) + 1);
        let old = builder.register(register);
        builder.set_latch(UNWRITTEN_VALUE, old, Id::ONES);
    }
    builder.set_latch(UNWRITTEN_REGISTER, unwritten, Id::ONES);
}

fn fed(feed: Feed, sketch: &Sketch, builder: &mut Builder) -> Vec<(Place, Id)> {
    let (op, accesses) = (&sketch.instruction.op, sketch.accesses.iter());
    let (stores, mut fed) = (accesses.clone().filter(|access| access.store), Vec::new());
    let mut written = sketch.writes.clone();
    written.sort_by_key(|&(register, _)| register);
    let mut latch = |latch: usize, value: Id| fed.push((Place::Latch(latch), value));
    match feed {
        Feed::Accelerators => {}
        Feed::Computed if !computes(op) => {}
        Feed::Written | Feed::Computed => {
            return written.iter().map(|&(to, value)| (Place::Register(to), value)).collect();
        }
        Feed::Cells => return stores.map(|a| (Place::Cell(a.before), a.after)).collect(),
        Feed::Loaded => accesses.filter(|a| !a.store).for_each(|a| latch(0, a.value(builder))),
        Feed::Moved => accesses.for_each(|access| latch(0, access.value(builder))),
        Feed::Stored => stores.for_each(|access| latch(0, access.value(builder))),
        Feed::StoredInAllLanes => stores.for_each(|access| {
            let value = access.value(builder);
            let repeat = [0x0101_0101, 0x0001_0001].get(usize::from(access.size / 2));
            latch(0, repeat.map_or(value, |&repeat| builder.with(Kind::Mul, value, repeat)));
        }),
        Feed::StoredRegisters => stores.for_each(|access| latch(0, access.register)),
        Feed::BusWords => accesses.for_each(|access| latch(0, access.after)),
        Feed::LoadedWords => accesses.filter(|a| !a.store).for_each(|a| latch(0, a.after)),
        Feed::Addresses => accesses.for_each(|access| latch(0, access.address(builder))),
        Feed::Operands => operands::all(op, |which, source| match source {
            Source::Register(register) => latch(which, builder.register(register)),
            Source::Constant(value) => latch(which, builder.constant(value)),
        }),
        Feed::RegisterOperands => {
            operands::registers(op, |which, register| latch(which, builder.register(register)))
        }
        Feed::ReadPorts => ports::fields(sketch.instruction, |port, register| {
            let [unwritten, old] = [UNWRITTEN_REGISTER, UNWRITTEN_VALUE].map(|l| builder.latch(l));
            let is_unwritten = builder.with(Kind::Equal, unwritten, u32::from(register) + 1);
            let present = builder.register(register);
            latch(port, builder.compute(Kind::Choose, [is_unwritten, old, present], 0));
        }),
        Feed::AluOutput => match *op {
            Op::Alu { rd: None, rn: Some(_), .. } => latch(0, sketch.compared),
            Op::Transfer(Transfer { form: Form::Multiple, .. }) => {}
            Op::Transfer(Transfer { store, index, .. }) => {
                let access = sketch.accesses[0];
                if !store || index.is_some() {
                    latch(0, access.address(builder));
                }
                if store {
                    latch(0, access.register);
                }
            }
            _ if computes(op) => written.iter().for_each(|&(_, value)| latch(0, value)),
            _ => {}
        },
    }
    fed
}
