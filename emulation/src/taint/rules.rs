//! Operations on registers. Those that take words apart have bit-exact rules, so that a public
//! field stays public when it shares a word with a secret one.

use super::flags::{self, Secrecy};
use super::word::{Word, derive};
use super::{Effect, Labels, Source, Taint};
use crate::engine::Step;
use crate::isa::*;

/// What an operation writes, and which of the conditions that it sets are secret.
pub(super) struct Outcome {
    results: [Option<(Reg, Word)>; 2],
    secrecy: Secrecy,
}

impl Outcome {
    fn of(register: Reg, word: Word) -> Self {
        Self { results: [Some((register, word)), None], secrecy: [true; 7] }
    }

    pub(super) fn only(&self) -> Option<(Reg, Word)> {
        self.results[0].filter(|_| self.results[1].is_none())
    }
}

fn written(step: &Step<1>, register: Reg) -> Option<u32> {
    step.writes.iter().find(|write| write.register == register).map(|write| write.value[0])
}

impl Taint<'_> {
    pub(super) fn compute(&mut self, step: &Step<1>, effect: &mut Effect) {
        let instruction = step.instruction;
        let op = &instruction.op;
        // The FPSCR holds the rounding mode, as well as what comparisons and exceptions left.
        let system = match op {
            Op::ReadFloatStatus { .. } | Op::ReadSpecial { .. } => self.flags.system,
            Op::Float { .. } | Op::FloatCompare { .. } => self.flags.settings,
            _ => 0,
        };
        let flags_read = op.flags_read();
        let state = if flags_read == 0 { system } else { system | self.flags.of(flags_read) };
        let source = named(instruction.reads)
            .fold(Source::of(state), |all, register| all.with(self.source(register)));
        let (labels, flags_written) = (source.labels, op.flags_written());
        effect.read |= labels;
        if let Op::Copy { first, second } = *op {
            let moves = [Some(first), second]
                .map(|each| each.map(|(to, from)| (to, self.word(step, from), self.source(from))));
            return moves
                .into_iter()
                .flatten()
                .for_each(|(to, word, source)| self.assign(to, word, source));
        }
        let outcome = match self.is_secret(labels) {
            true => {
                let term = self.new_term();
                self.rule(step, term)
            }
            false => None,
        };
        if let Some(Outcome { results, secrecy }) = outcome {
            results
                .into_iter()
                .flatten()
                .for_each(|(register, word)| self.assign(register, word, source));
            return self.flags.set(flags_written, secrecy, labels, labels & !self.secrets.secret);
        }
        // With no finer rule, every output depends on every input.
        for register in
            named(instruction.writes).filter(|&register| register != SP || !op.may_switch_stack())
        {
            let word = self.unknown(labels);
            self.assign(register, word, source);
        }
        if flags_written != 0 {
            self.flags.update(flags_written, |_, _| labels);
        }
        self.taint_sticky_state(op, labels);
    }

    /// State that an operation changes only in part, so that it keeps its old labels too.
    pub(super) fn taint_sticky_state(&mut self, op: &Op, labels: Labels) {
        let flags = &mut self.flags;
        match op {
            Op::Multiply { kind: Product::Low | Product::LowSubtracted, .. } => {}
            Op::Saturate { .. } | Op::SaturatingAdd { .. } | Op::Multiply { .. } => {
                flags.saturated |= labels
            }
            Op::WriteFloatStatus { .. } => {
                flags.system |= labels;
                flags.settings |= labels;
            }
            Op::WriteSpecial { register: Special::Status { .. }, .. } => {}
            Op::Float { .. }
            | Op::FloatCompare { .. }
            | Op::WriteSpecial { .. }
            | Op::MaskInterrupts { .. } => flags.system |= labels,
            _ => {}
        }
    }

    /// The operand, and whether the carry out of the shifter is secret.
    fn operand(&self, step: &Step<1>, operand: Operand, term: u64) -> Option<(Word, bool)> {
        let shifted = |rm, shift, amount: u32| {
            let word = self.word(step, rm);
            let out = match shift {
                Shift::Lsl => word.doubt.bits.unbounded_shl(amount - 1) >> 31,
                _ => super::word::shift_bits(word.doubt.bits, shift, amount - 1) & 1,
            };
            (word.shifted(shift, amount), out != 0)
        };
        Some(match operand {
            Operand::Immediate { value, .. } => (Word::public(value), false),
            Operand::Register(rm) => (self.word(step, rm), false),
            Operand::Shifted { rm, shift, amount } => shifted(rm, shift, amount),
            Operand::ShiftedByRegister { rm, shift, rs } => {
                let (word, distance) = (self.word(step, rm), self.word(step, rs));
                match distance.value & 0xFF {
                    amount if distance.doubt.bits & 0xFF != 0 => {
                        // Bits move one way only, so the zeros at the other end stay.
                        let ones = word.value | word.doubt.bits;
                        let bits = match shift {
                            Shift::Lsl => u32::MAX.unbounded_shl(ones.trailing_zeros()),
                            Shift::Lsr => u32::MAX.unbounded_shr(ones.leading_zeros()),
                            _ => !0,
                        };
                        (
                            Word::opaque(
                                super::word::shift_bits(word.value, shift, amount),
                                bits,
                                term,
                            ),
                            true,
                        )
                    }
                    0 => (word, self.is_secret(self.flags.carry())),
                    amount => shifted(rm, shift, amount),
                }
            }
            Operand::RotatedWithCarry(_) => return None,
        })
    }

    /// The operation's own rule, if it has one. `term` MUST be new.
    pub(super) fn rule(&self, step: &Step<1>, term: u64) -> Option<Outcome> {
        let get = |register| self.word(step, register);
        let or_zero = |register: Option<Reg>| register.map_or(Word::public(0), get);
        let is_trusted = || {
            let read = named(step.instruction.reads)
                .fold(0, |all, register| all | self.source(register).labels);
            read & self.secrets.free == 0
        };
        Some(match step.instruction.op {
            Op::Alu { kind, rd, rn, operand, set_flags } => {
                let (b, shifted_out) = self.operand(step, operand, term)?;
                let is_same = rn.is_some_and(|rn| operand == Operand::Register(rn));
                let (result, terms) = match kind {
                    Alu::Sbc if is_same => self.alu(kind, [Word::public(0); 2], rd, step, term),
                    _ => self.alu(kind, [or_zero(rn), b], rd, step, term),
                };
                let secrecy = match terms {
                    _ if !set_flags => [true; 7],
                    Some(terms) => {
                        let is_constant = match operand.source() {
                            crate::isa::Source::Register(rm) => {
                                matches!(operand, Operand::Register(_))
                                    && self.source(rm).labels == 0
                            }
                            _ => true,
                        };
                        flags::of_sum(terms, result, is_trusted(), kind == Alu::Sub && is_constant)
                    }
                    None => flags::of_result(result, shifted_out, is_trusted()),
                };
                Outcome { results: [rd.map(|rd| (rd, result)), None], secrecy }
            }
            Op::CompareBranch { rn, .. } => {
                let [may_be_zero, ..] = flags::of_result(get(rn), false, is_trusted());
                Outcome::of(PC, Word::opaque(0, may_be_zero.into(), term))
            }
            Op::MoveTop { rd, value } => {
                Outcome::of(rd, get(rd).and(Word::public(0xFFFF)).or(Word::public(value)))
            }
            Op::Multiply {
                kind: kind @ (Product::Low | Product::LowSubtracted),
                rd,
                rn,
                rm,
                ra,
                ..
            } => {
                let product = get(rn).times(get(rm));
                let result = if kind == Product::Low {
                    or_zero(ra).plus(product)
                } else {
                    or_zero(ra).minus(product)
                };
                Outcome {
                    secrecy: flags::of_result(result, false, is_trusted()),
                    ..Outcome::of(rd, result)
                }
            }
            Op::LongMultiply {
                kind: LongProduct::Unsigned,
                low,
                high,
                rn,
                rm,
                accumulate: false,
            } => {
                let (a, b) = (get(rn), get(rm));
                Outcome {
                    results: [Some((low, a.times(b))), Some((high, a.times_high(b)))],
                    secrecy: [true; 7],
                }
            }
            Op::Extend {
                field: field @ (Field::Byte | Field::Half),
                signed,
                rd,
                rn,
                rm,
                rotation,
            } => {
                let width = if field == Field::Byte { 8 } else { 16 };
                Outcome::of(
                    rd,
                    or_zero(rn).plus(get(rm).shifted(Shift::Ror, rotation).field(0, width, signed)),
                )
            }
            Op::Extract { signed, rd, rn, lsb, width } => {
                Outcome::of(rd, get(rn).field(lsb, width, signed))
            }
            Op::Insert { rd, rn, mask } => {
                let inserted = or_zero(rn).shifted(Shift::Lsl, mask.trailing_zeros());
                Outcome::of(rd, blend(mask, inserted, get(rd)))
            }
            Op::Pack { keep, rd, rn, operand } => {
                Outcome::of(rd, blend(keep, get(rn), self.operand(step, operand, term)?.0))
            }
            Op::Unary { kind, rd, rm } => {
                let move_bits: fn(u32) -> u32 = match kind {
                    Unary::Rev => u32::swap_bytes,
                    Unary::Rev16 => |word| word.swap_bytes().rotate_left(16),
                    Unary::Revsh => |word| (word as i16).swap_bytes() as u32,
                    Unary::Rbit => u32::reverse_bits,
                    Unary::Clz => {
                        let bits = if get(rm).is_secret() { 63 } else { 0 };
                        return Some(Outcome::of(
                            rd,
                            Word::opaque(get(rm).value.leading_zeros(), bits, term),
                        ));
                    }
                };
                Outcome::of(rd, get(rm).moved(kind as u32, move_bits))
            }
            _ => return None,
        })
    }

    /// The result, and for arithmetic the three terms of its sum.
    fn alu(
        &self,
        kind: Alu,
        [a, b]: [Word; 2],
        rd: Option<Reg>,
        step: &Step<1>,
        term: u64,
    ) -> (Word, Option<[Word; 3]>) {
        // The carry's value is not among the events, but follows from the result.
        let with_carry = |b: Word| {
            let value = rd
                .and_then(|rd| written(step, rd))
                .map(|sum| sum.wrapping_sub(a.value).wrapping_sub(b.value));
            let is_secret = value.is_none() || self.is_secret(self.flags.carry());
            [a, b, Word::opaque(value.unwrap_or(0), is_secret.into(), derive(term, 1))]
        };
        let terms = match kind {
            Alu::Mov => return (b, None),
            Alu::Mvn => return (b.inverted(), None),
            Alu::Eor => return (a.xor(b), None),
            Alu::And => return (a.and(b), None),
            Alu::Bic => return (a.and(b.inverted()), None),
            Alu::Orr => return (a.or(b), None),
            Alu::Orn => return (a.or(b.inverted()), None),
            Alu::Add => [a, b, Word::public(0)],
            Alu::Sub => [a, b.inverted(), Word::public(1)],
            Alu::Rsb => [b, a.inverted(), Word::public(1)],
            Alu::Adc => with_carry(b),
            Alu::Sbc => with_carry(b.inverted()),
        };
        (terms[0].sum(terms[1], terms[2]), Some(terms))
    }
}

/// The bits of `mask` from `chosen`, and the others from `rest`.
fn blend(mask: u32, chosen: Word, rest: Word) -> Word {
    chosen.and(Word::public(mask)).or(rest.and(Word::public(!mask)))
}
