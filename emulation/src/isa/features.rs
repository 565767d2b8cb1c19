//! Which feature of a core an instruction needs.

use super::decode::Bits;
use super::*;
use crate::cores::Feature;

/// Nothing for what ARMv6-M has.
pub(super) fn needed(op: &Op, x: Bits) -> Option<Feature> {
    let wide = (x.0 > 0xFFFF).then_some(x);
    Some(match *op {
        Op::Float { kind: Float::Integral { .. }, .. } => Feature::FpV5,
        Op::Float { .. } if x.bit(28) => Feature::FpV5,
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
        // TT and SG; BXNS and BLXNS; acquire and release.
        Op::Alu { .. } | Op::Nop if x.field(31, 25) == 0x74 => Feature::V8,
        Op::BranchRegister { .. } if x.bit(2) => Feature::V8,
        Op::Transfer(_) if x.0 & 0xFFE0_0080 == 0xE8C0_0080 => Feature::V8,
        Op::IfThen | Op::MaskInterrupts { faultmask: true, .. } => Feature::Mainline,
        Op::ReadSpecial { register, .. } | Op::WriteSpecial { register, .. } => match register {
            Special::Basepri { .. } | Special::Faultmask => Feature::Mainline,
            Special::StackLimit { .. } => Feature::V8,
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
        Feature::FpV5 => {
            "it belongs to FPv5, which a Cortex-M33 or M7 has; set `core = \"cortex-m33\"`"
        }
        Feature::V8 => {
            "it belongs to ARMv8-M, as on a Cortex-M23 or M33; check `core` in the manifest"
        }
        Feature::Mainline | Feature::BitBand => {
            "ARMv6-M lacks it, as does the Cortex-M23; check `core` in the manifest"
        }
    }
}
