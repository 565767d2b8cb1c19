//! Encodings that only the Cortex-M7, M55 and M85 have. The lab runs none, but names them.

use super::Op;
use super::decode::Bits;

pub(super) const DOUBLE: Op = Op::Unsupported(
    "it is double-precision arithmetic, which only a Cortex-M7, M55 or M85 has; build with \
     -mfpu=fpv5-sp-d16 or -mfloat-abi=soft",
);
const HELIUM: Op = Op::Unsupported(
    "it belongs to Helium (MVE) or half-precision arithmetic, which only a Cortex-M55 or M85 \
     has; build for the Cortex-M33",
);
const V8_1: Op = Op::Unsupported(
    "it belongs to ARMv8.1-M, which only a Cortex-M55 or M85 has; build for the Cortex-M33",
);

pub(super) fn recognise(x: Bits) -> Option<Op> {
    let is = |mask: u32, pattern: u32| x.0 & mask == pattern;
    let is_coprocessor = is(0xEC00_0000, 0xEC00_0000);
    // Long shifts stand where ORRS would have SP or the PC as its last operand.
    let is_long_shift = is(0xFFF0_800D, 0xEA50_000D);
    let is_select = is(0xFFF0_C000, 0xEA50_8000);
    let is_loop = is(0xFF80_D001, 0xF000_C001);
    let clears_registers = is(0xFFFF_0000, 0xE89F_0000) || is(0xFFBF_0E00, 0xEC9F_0A00);
    if is_coprocessor && (matches!(x.field(11, 8), 9 | 14 | 15) || x.field(25, 24) == 3) {
        Some(HELIUM)
    } else {
        (is_long_shift || is_select || is_loop || clears_registers).then_some(V8_1)
    }
}
