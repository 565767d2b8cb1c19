//! Which feature of a core an instruction needs.

use super::decode::Bits;
use super::*;
use crate::cores::Feature;

/// Nothing for what ARMv6-M has. `wide` is the encoding, if that has 32 bits.
pub(super) fn needed(op: &Op, wide: Option<Bits>) -> Option<Feature> {
    Some(match *op {
        _ if op.uses_fpu() => Feature::Fpu,
        Op::SaturatingAdd { .. }
        | Op::Parallel { .. }
        | Op::Select { .. }
        | Op::Pack { .. }
        | Op::Saturate { halves: true, .. }
        | Op::Extend { rn: Some(_), .. }
        | Op::Extend { field: Field::BytePair, .. }
        | Op::WriteSpecial { register: Special::Status { ge: true, .. }, .. } => Feature::Dsp,
        Op::Multiply { kind, .. } if !matches!(kind, Product::Low | Product::LowSubtracted) => {
            Feature::Dsp
        }
        Op::LongMultiply { kind: LongProduct::Signed | LongProduct::Unsigned, .. } => {
            Feature::Mainline
        }
        Op::LongMultiply { .. } => Feature::Dsp,
        Op::IfThen | Op::MaskInterrupts { faultmask: true, .. } => Feature::Mainline,
        Op::ReadSpecial { register, .. } | Op::WriteSpecial { register, .. } => match register {
            Special::Basepri { .. } | Special::Faultmask => Feature::Mainline,
            _ => return None,
        },
        Op::Branch { link: true, .. } | Op::Barrier { .. } => return None,
        Op::CompareBranch { .. }
        | Op::Divide { .. }
        | Op::MoveTop { .. }
        | Op::ClearExclusive
        | Op::Transfer(Transfer { form: Form::Exclusive { .. }, .. }) => Feature::Thumb2Subset,
        Op::Branch { .. } if wide?.bit(12) => Feature::Thumb2Subset,
        Op::Alu { .. } if wide?.0 & 0xFBF0_8000 == MOVW => Feature::Thumb2Subset,
        _ => wide.map(|_| Feature::Mainline)?,
    })
}

const MOVW: u32 = 0xF240_0000;

pub(super) fn lacking(feature: Feature) -> &'static str {
    match feature {
        Feature::Thumb2Subset => "ARMv6-M lacks it; check `core` in the manifest",
        Feature::Dsp => "this core has no DSP instructions; check `core` in the manifest",
        Feature::Fpu => "this core has no FPU; check `core` in the manifest",
        Feature::Mainline | Feature::BitBand => {
            "ARMv6-M lacks it, as does the Cortex-M23; check `core` in the manifest"
        }
    }
}
