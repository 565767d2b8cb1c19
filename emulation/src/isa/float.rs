//! The operations of the FPU.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    Add,
    Subtract,
    Multiply {
        negate: bool,
    },
    Divide,
    /// VMLA, VMLS, VNMLA, VNMLS and their fused forms.
    Accumulate {
        negate_product: bool,
        negate_addend: bool,
        fused: bool,
    },
    Absolute,
    Negate,
    SquareRoot,
    /// VSEL: `sn` if the condition holds, else `sm`.
    Select {
        condition: u8,
    },
    /// VMAXNM and VMINNM.
    Extreme {
        least: bool,
    },
    /// VRINT. Without a `rounding` it obeys the FPSCR; if `exact`, it raises Inexact.
    Integral {
        rounding: Option<Rounding>,
        exact: bool,
    },
    /// To a `bits`-wide number with `fraction` bits after the point.
    ToFixed {
        signed: bool,
        bits: u32,
        fraction: u32,
        rounding: Option<Rounding>,
    },
    /// The fixed-point form always rounds to nearest; the integer form obeys the FPSCR.
    FromFixed {
        signed: bool,
        bits: u32,
        fraction: u32,
        nearest: bool,
    },
    ToHalf {
        top: bool,
    },
    FromHalf {
        top: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    ToZero,
    /// To nearest, with ties away from zero.
    Away,
}
