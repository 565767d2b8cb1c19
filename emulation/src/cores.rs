//! The cores, each as a set of features. Other code asks what a core has, never which one it is.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
pub enum Core {
    #[serde(rename = "cortex-m0")]
    M0,
    #[serde(rename = "cortex-m0+")]
    M0Plus,
    #[serde(rename = "cortex-m3")]
    M3,
    #[serde(rename = "cortex-m4")]
    M4,
    #[serde(rename = "cortex-m23")]
    M23,
    #[serde(rename = "cortex-m33")]
    M33,
}

/// What a core may have beyond ARMv6-M.
#[derive(Clone, Copy, Debug, Serialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    /// The part of Thumb-2 that ARMv8-M Baseline has too: division, CBZ, B.W, MOVW, MOVT and
    /// exclusive accesses.
    Thumb2Subset,
    /// The rest of Thumb-2, IT blocks, unaligned accesses, BASEPRI, FAULTMASK, the Q flag and the
    /// cycle counter.
    Mainline,
    BitBand,
    Dsp,
    /// Single precision, FPv4.
    Fpu,
    /// What FPv5 adds: selection, minima and maxima, and directed rounding.
    FpV5,
    /// Acquire and release accesses, stack limits, and the secure gateway's instructions.
    V8,
}

/// Whose table of cycles applies.
#[derive(Clone, Copy, Debug, Serialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Pipeline {
    M0,
    M0Plus,
    M3,
    M4,
}

#[derive(Serialize)]
pub struct Description {
    pub name: Core,
    pub architecture: &'static str,
    /// Its values of `Tag_CPU_arch` in an ELF's build attributes.
    pub architecture_tags: &'static [u8],
    pub features: &'static [Feature],
    pub pipeline: Pipeline,
    /// For the compilers: Clang's target, `-mcpu` and `-mfpu`.
    pub triple: &'static str,
    pub cpu: &'static str,
    pub fpu: Option<&'static str>,
}

/// In the order of `Core`.
pub const CORES: &[Description] = {
    use Feature::*;
    &[
        Description {
            name: Core::M0,
            architecture: "ARMv6-M",
            architecture_tags: &[11, 12],
            features: &[],
            pipeline: Pipeline::M0,
            triple: "thumbv6m-none-eabi",
            cpu: "cortex-m0",
            fpu: None,
        },
        Description {
            name: Core::M0Plus,
            architecture: "ARMv6-M",
            architecture_tags: &[11, 12],
            features: &[],
            pipeline: Pipeline::M0Plus,
            triple: "thumbv6m-none-eabi",
            cpu: "cortex-m0plus",
            fpu: None,
        },
        Description {
            name: Core::M3,
            architecture: "ARMv7-M",
            architecture_tags: &[10],
            features: &[Thumb2Subset, Mainline, BitBand],
            pipeline: Pipeline::M3,
            triple: "thumbv7m-none-eabi",
            cpu: "cortex-m3",
            fpu: None,
        },
        Description {
            name: Core::M4,
            architecture: "ARMv7E-M",
            architecture_tags: &[13],
            features: &[Thumb2Subset, Mainline, BitBand, Dsp, Fpu],
            pipeline: Pipeline::M4,
            triple: "thumbv7em-none-eabihf",
            cpu: "cortex-m4",
            fpu: Some("fpv4-sp-d16"),
        },
        Description {
            name: Core::M23,
            architecture: "ARMv8-M Baseline",
            architecture_tags: &[16],
            features: &[Thumb2Subset, V8],
            pipeline: Pipeline::M0Plus,
            triple: "thumbv8m.base-none-eabi",
            cpu: "cortex-m23",
            fpu: None,
        },
        Description {
            name: Core::M33,
            architecture: "ARMv8-M Mainline",
            architecture_tags: &[17],
            features: &[Thumb2Subset, Mainline, Dsp, Fpu, FpV5, V8],
            pipeline: Pipeline::M4,
            triple: "thumbv8m.main-none-eabihf",
            cpu: "cortex-m33",
            fpu: Some("fpv5-sp-d16"),
        },
    ]
};

/// Each core's features as bits, as `has` is asked on hot paths.
const FEATURE_BITS: [u32; CORES.len()] = {
    let (mut bits, mut core) = ([0; CORES.len()], 0);
    while core < CORES.len() {
        assert!(CORES[core].name as usize == core);
        let mut features = CORES[core].features;
        while let [feature, rest @ ..] = features {
            bits[core] |= 1 << *feature as u32;
            features = rest;
        }
        core += 1;
    }
    bits
};

impl Core {
    #[inline]
    pub fn has(self, feature: Feature) -> bool {
        FEATURE_BITS[self as usize] & 1 << feature as u32 != 0
    }

    #[inline]
    pub fn pipeline(self) -> Pipeline {
        CORES[self as usize].pipeline
    }
}
