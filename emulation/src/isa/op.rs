//! What an instruction does, with its encodings merged.

use super::{Float, Reg};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// Without `rd` it is a test or comparison; without `rn`, a move.
    Alu {
        kind: Alu,
        rd: Option<Reg>,
        rn: Option<Reg>,
        operand: Operand,
        set_flags: bool,
    },
    MoveTop {
        rd: Reg,
        value: u32,
    },
    Multiply {
        kind: Product,
        rd: Reg,
        rn: Reg,
        rm: Reg,
        ra: Option<Reg>,
        set_flags: bool,
    },
    LongMultiply {
        kind: LongProduct,
        low: Reg,
        high: Reg,
        rn: Reg,
        rm: Reg,
        accumulate: bool,
    },
    Divide {
        signed: bool,
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    Extend {
        field: Field,
        signed: bool,
        rd: Reg,
        rn: Option<Reg>,
        rm: Reg,
        rotation: u32,
    },
    Unary {
        kind: Unary,
        rd: Reg,
        rm: Reg,
    },
    Extract {
        signed: bool,
        rd: Reg,
        rn: Reg,
        lsb: u32,
        width: u32,
    },
    /// BFI, or BFC without `rn`.
    Insert {
        rd: Reg,
        rn: Option<Reg>,
        mask: u32,
    },
    Saturate {
        signed: bool,
        halves: bool,
        bits: u32,
        rd: Reg,
        operand: Operand,
    },
    /// QADD, QSUB, QDADD and QDSUB.
    SaturatingAdd {
        subtract: bool,
        double: bool,
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    Parallel {
        kind: Parallel,
        signed: bool,
        overflow: Overflow,
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    Select {
        rd: Reg,
        rn: Reg,
        rm: Reg,
    },
    /// PKHBT and PKHTB: the bits of `keep` come from `rn`.
    Pack {
        keep: u32,
        rd: Reg,
        rn: Reg,
        operand: Operand,
    },
    Transfer(Transfer),
    ClearExclusive,
    Branch {
        target: u32,
        link: bool,
    },
    BranchRegister {
        rm: Reg,
        link: bool,
    },
    CompareBranch {
        rn: Reg,
        if_zero: bool,
        target: u32,
    },
    TableBranch {
        rn: Reg,
        rm: Reg,
        size: u8,
    },
    IfThen,
    /// Also hints and preloads.
    Nop,
    Barrier {
        flushes: bool,
    },
    ReadSpecial {
        rd: Reg,
        register: Special,
    },
    WriteSpecial {
        rn: Reg,
        register: Special,
    },
    /// CPSID and CPSIE.
    MaskInterrupts {
        disable: bool,
        primask: bool,
        faultmask: bool,
    },
    /// VMOV of one or two registers: (to, from).
    Copy {
        first: (Reg, Reg),
        second: Option<(Reg, Reg)>,
    },
    FloatImmediate {
        sd: Reg,
        bits: u32,
    },
    /// Operations on one value have `sn` equal to `sm`.
    Float {
        kind: Float,
        sd: Reg,
        sn: Reg,
        sm: Reg,
    },
    /// Without `sm` it compares with zero.
    FloatCompare {
        sd: Reg,
        sm: Option<Reg>,
        signal: bool,
    },
    /// VMRS; without `rd` it copies the comparison flags to the APSR.
    ReadFloatStatus {
        rd: Option<Reg>,
    },
    WriteFloatStatus {
        rn: Reg,
    },
    Unsupported(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    And,
    Bic,
    Orr,
    Orn,
    Eor,
    Mov,
    Mvn,
    Add,
    Adc,
    Sub,
    Sbc,
    Rsb,
}

impl Alu {
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Alu::Add | Alu::Adc | Alu::Sub | Alu::Sbc | Alu::Rsb)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A rotated constant also gives a carry.
    Immediate {
        value: u32,
        carry: Option<bool>,
    },
    Register(Reg),
    /// By 1 to 32 places.
    Shifted {
        rm: Reg,
        shift: Shift,
        amount: u32,
    },
    ShiftedByRegister {
        rm: Reg,
        shift: Shift,
        rs: Reg,
    },
    /// RRX.
    RotatedWithCarry(Reg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// MUL and MLA.
    Low,
    /// MLS.
    LowSubtracted,
    /// SMULxy and SMLAxy.
    Halves { top_n: bool, top_m: bool },
    /// SMULWy and SMLAWy.
    WordByHalf { top_m: bool },
    /// SMUAD, SMUSD, SMLAD and SMLSD.
    Dual { subtract: bool, swap: bool },
    /// SMMUL, SMMLA and SMMLS.
    High { subtract: bool, round: bool },
    /// USAD8 and USADA8, which share the multiplies' encodings.
    AbsoluteDifferences,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LongProduct {
    Signed,
    Unsigned,
    /// UMAAL.
    UnsignedPlusBoth,
    Halves {
        top_n: bool,
        top_m: bool,
    },
    Dual {
        subtract: bool,
        swap: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Byte,
    Half,
    BytePair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Rev,
    Rev16,
    Revsh,
    Rbit,
    Clz,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parallel {
    Add8,
    Sub8,
    Add16,
    Sub16,
    Asx,
    Sax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    /// The only kind that sets the GE flags.
    Wrap,
    Saturate,
    Halve,
}

/// A load or store of any number of registers, at ascending addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub store: bool,
    pub form: Form,
    /// Bytes per register.
    pub size: u8,
    pub signed: bool,
    pub registers: RegisterList,
    pub base: Reg,
    /// The first address is base + `offset` + (index register << its shift).
    pub offset: u32,
    pub index: Option<(Reg, u32)>,
    /// What is added to the base afterwards.
    pub writeback: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The only form that may be unaligned, and not on ARMv6-M.
    Single,
    /// Also LDRD, STRD and all transfers of FPU registers.
    Multiple,
    /// LDA and STL, which with one processor differ from `Single` only in needing alignment.
    Ordered,
    /// A store writes 0 to `status` if it took place, else 1.
    Exclusive { status: Option<Reg> },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterList {
    registers: [Reg; 32],
    count: u8,
}

impl FromIterator<Reg> for RegisterList {
    fn from_iter<I: IntoIterator<Item = Reg>>(registers: I) -> Self {
        let mut list = Self::default();
        for register in registers {
            list.registers[usize::from(list.count)] = register;
            list.count += 1;
        }
        list
    }
}

impl std::ops::Deref for RegisterList {
    type Target = [Reg];
    fn deref(&self) -> &[Reg] {
        &self.registers[..self.count.into()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// The parts of the APSR that are moved. The rest of the xPSR reads as zero in thread mode.
    Status {
        nzcvq: bool,
        ge: bool,
    },
    MainStack,
    ProcessStack,
    StackLimit {
        process: bool,
    },
    Primask,
    Basepri {
        only_raise: bool,
    },
    Faultmask,
    Control,
}
