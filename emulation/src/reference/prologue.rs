//! Code that sets the registers which no emulator lets us set from outside. It runs unobserved from
//! the bottom of the stack, with r0 zero and the FPU's registers at r2, just after the code. What
//! lay there is then put back.

use crate::spec::{Feature, Spec};

const MSR_R0: u32 = 0xF380_8800;
const PSP: u32 = 9;
const STACK_LIMITS: [u32; 2] = [10, 11];
const PRIMASK: u32 = 16;
const BASEPRI: u32 = 17;
const FAULTMASK: u32 = 19;
const CONTROL: u32 = 20;
const WITH_GE: u32 = 0x400;
const CLREX: u32 = 0xF3BF_8F2F;
const VMSR_FPSCR_R0: u32 = 0xEEE1_0A10;
const VLDM_R2_S0_TO_S31: u32 = 0xEC92_0A20;
const MRS_R1_CONTROL: u32 = 0xF3EF_8114;
const MSR_CONTROL_R1: u32 = 0xF381_8814;
const BX_LR_NOP: u32 = 0x4770_BF00;

pub struct Prologue {
    /// Also the entry for a trace's first call.
    pub start: u32,
    /// The entry for later calls, which keep the special registers.
    pub later: u32,
    pub code: Vec<u8>,
}

impl Prologue {
    pub fn new(spec: &Spec) -> Self {
        let has_fpu = spec.core.has(Feature::Fpu);
        let limits = STACK_LIMITS.into_iter().filter(|_| spec.core.has(Feature::V8));
        let mut code: Vec<_> = limits.chain([PSP, PRIMASK]).map(|name| MSR_R0 | name).collect();
        if spec.core.has(Feature::Mainline) {
            code.extend([MSR_R0 | BASEPRI, MSR_R0 | FAULTMASK]);
        }
        code.extend(spec.core.has(Feature::Thumb2Subset).then_some(CLREX));
        code.extend(has_fpu.then_some(VMSR_FPSCR_R0));
        code.push(MSR_R0 | CONTROL);
        let later = spec.stack.start + 4 * code.len() as u32;
        if has_fpu {
            // Using the FPU sets CONTROL.FPCA, which firmware can read.
            code.push(MRS_R1_CONTROL);
            code.push(VLDM_R2_S0_TO_S31);
            code.push(MSR_CONTROL_R1);
        }
        code.extend([if has_fpu { MSR_R0 | WITH_GE } else { MSR_R0 }, BX_LR_NOP]);
        let code = code.iter().flat_map(|word| word.rotate_left(16).to_le_bytes()).collect();
        Self { start: spec.stack.start, later, code }
    }
}
