//! Where the running instruction reaches, from its form and the registers that the emulator showed.

use super::observer::Observer;
use crate::fault::Cause;
use crate::isa::{Instruction, Op, Operand, PC, Reg, S0, Transfer, decode};
use crate::spec::{Feature, Spec};

/// Each register of the transfer, with its address.
pub fn places<'a>(
    transfer: &'a Transfer,
    observer: &Observer,
) -> impl Iterator<Item = (Reg, u32)> + use<'a> {
    let index = transfer.index.map(|(rm, shift)| observer.register(rm) << shift);
    let first = observer.register(transfer.base).wrapping_add(index.unwrap_or(transfer.offset));
    transfer.registers.iter().zip(0..).map(move |(&reg, i)| (reg, first.wrapping_add(4 * i)))
}

/// The entry that TBB or TBH loads.
pub fn table_entry(rn: Reg, rm: Reg, size: u8, observer: &Observer) -> u32 {
    observer.register(rn).wrapping_add(observer.register(rm) << (size - 1))
}

/// An emulator gave up in mid-instruction. If that was for a bad access, says which.
pub fn bad_access(observer: &mut Observer) -> Option<Cause> {
    let attempts = match observer.executing()?.op {
        Op::Transfer(transfer) => places(&transfer, observer)
            .map(|(_, address)| (transfer.store, address, transfer.size))
            .collect(),
        Op::TableBranch { rn, rm, size } => {
            vec![(false, table_entry(rn, rm, size, observer), size)]
        }
        _ => Vec::new(),
    };
    let refusal = |(store, address, size)| observer.access(store, address, size, 0).err();
    attempts.into_iter().filter_map(refusal).find(|cause| !matches!(cause, Cause::Emulator(_)))
}

/// Refuses a jump to where there is no code. An emulator would not report the target, but take an
/// exception or give up.
pub fn check_jump(spec: &Spec, jump: &Instruction, observer: &Observer) -> Result<(), Cause> {
    let target = match jump.op {
        Op::Branch { target, .. } => Some(target | 1),
        Op::BranchRegister { rm, .. } => Some(observer.register(rm)),
        Op::Alu { rn, operand: Operand::Register(rm), .. } => {
            Some(rn.map_or(0, |rn| observer.register(rn)).wrapping_add(observer.register(rm)) | 1)
        }
        Op::Transfer(transfer) => places(&transfer, observer)
            .find(|&(register, address)| register == PC && address.is_multiple_of(4))
            .and_then(|(_, address)| observer.memory().word(0, address)),
        _ => None,
    };
    match target {
        Some(target) if target & 1 == 0 => Err(Cause::BadJump(target)),
        Some(target) if target - 1 != spec.return_address && spec.fetch(target - 1).is_none() => {
            Err(Cause::BadJump(target - 1))
        }
        _ => Ok(()),
    }
}

/// Every address that could hold an instruction which writes FPU registers, and which ones. Those
/// registers are costly to fetch, so emulators show them only there.
pub fn float_writers(spec: &Spec) -> Vec<(u32, u32)> {
    let code = spec.code.iter().filter(|_| spec.core.has(Feature::Fpu));
    code.flat_map(|extent| (extent.start & !1..extent.start + extent.size).step_by(2))
        .filter(|&address| spec.fetch(address).is_some_and(|first| first & 0xEC00 == 0xEC00))
        .filter_map(|address| decode(spec.core, address, 0, |at| spec.fetch(at)))
        .map(|instruction| (instruction.address, (instruction.writes >> S0) as u32))
        .filter(|&(_, written)| written != 0)
        .collect()
}
