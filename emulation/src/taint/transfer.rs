//! Loads and stores, at public addresses and at secret ones.

use super::shadow::Purpose;
use super::word::{Word, derive};
use super::{Effect, Kind, Labels, Source, Taint};
use crate::cycles;
use crate::devices::bit_band_target;
use crate::engine::{Access, Place, Step};
use crate::isa::*;
use crate::memory::byte_mask;
use crate::spec::Extent;

/// A look-up in a longer table than this gives a wholly secret value.
const LONGEST_TABLE: u32 = 256;
const FRAME_POINTER: Reg = 7;

/// The first and last address that `address` could be, and the step between them.
fn candidates(address: Word, (least, most): (u32, u32)) -> [u32; 3] {
    let step = 1 << address.doubt.bits.trailing_zeros().min(31);
    let [down, up] = [address.value - least, most - address.value].map(|room| room / step * step);
    [address.value - down, address.value + up, step]
}

impl Taint<'_> {
    pub(super) fn transfer(&mut self, transfer: &Transfer, step: &Step<1>, effect: &mut Effect) {
        let (base, base_source) = (self.word(step, transfer.base), self.source(transfer.base));
        let (offset, pointer) = match transfer.index {
            Some((rm, shift)) => {
                (self.word(step, rm).shifted(Shift::Lsl, shift), base_source.with(self.source(rm)))
            }
            None => (Word::public(transfer.offset), base_source),
        };
        let start =
            if self.is_secret(pointer.labels) { base.plus(offset) } else { Word::default() };
        let pointer = Source { labels: self.labels_of(start, pointer.labels), ..pointer };
        effect.read |= pointer.labels;
        effect.causes[Kind::Address as usize] |= pointer.labels;
        if start.doubt.bits & cycles::alignment_bits(self.spec.core, transfer) != 0 {
            effect.causes[Kind::Latency as usize] |= pointer.labels;
        }
        let purpose = self.purpose(transfer, step);
        for (access, &register) in step.accesses.iter().zip(transfer.registers.iter()) {
            let address = match start.is_secret() {
                true => start.plus(Word::public(access.address[0].wrapping_sub(start.value))),
                false => Word::public(access.address[0]),
            };
            if transfer.store {
                effect.read |= self.source(register).labels;
                self.store(access, address, register, step, pointer.labels | effect.decision);
                continue;
            }
            let (word, source) = self.load(access, address, purpose, step, effect);
            let word = match transfer.signed {
                true => word.field(0, 8 * u32::from(transfer.size), true),
                false => word,
            };
            effect.read |= self.labels_of(word, source.labels);
            self.assign(register, word, source.with(pointer));
        }
        if let Some(change) = transfer.writeback {
            let moved = if base.is_secret() { base.plus(Word::public(change)) } else { base };
            self.assign(transfer.base, moved, base_source);
        }
        // The monitor compares addresses, which is reported if they are secret.
        if let Some(status) = transfer.status() {
            let word = self.unknown(pointer.labels);
            self.assign(status, word, pointer);
        }
    }

    pub(super) fn table_branch(&mut self, step: &Step<1>, effect: &mut Effect) {
        let read = named(step.instruction.reads)
            .fold(Source::default(), |all, register| all.with(self.source(register)));
        let entry = step.accesses.first().map(|access| self.read(access, Purpose::Any, step));
        let source =
            entry.map_or(read, |(word, source)| read.and(self.labels_of(word, source.labels)));
        effect.read |= source.labels;
        self.sources[usize::from(PC)] = source;
    }

    fn purpose(&self, transfer: &Transfer, step: &Step<1>) -> Purpose {
        let value = |register: Reg| step.registers[usize::from(register)][0];
        let is_frame = transfer.base == SP
            || transfer.base == FRAME_POINTER && value(FRAME_POINTER) == value(SP);
        match transfer {
            Transfer { base: SP, writeback: Some(_), .. } => Purpose::Restore,
            Transfer { size: 4, index: None, .. } if is_frame => Purpose::FrameSlot,
            _ => Purpose::Any,
        }
    }

    fn read(&mut self, access: &Access<1>, purpose: Purpose, step: &Step<1>) -> (Word, Source) {
        let (address, term) = (access.address[0], self.new_term());
        let held = [access.after[0][0], access.after[1][0]];
        if let Some((byte, bit)) = bit_band_target(self.spec.core, address) {
            let (word, source) = self.memory.read(byte, 1, held, purpose, term);
            (word.field(bit, 1, false), source)
        } else if self.spec.rngs.iter().any(|rng| rng.start + 8 == address & !3) {
            let bits = if self.is_secret(self.secrets.rng) { byte_mask(access.size) } else { 0 };
            (Word::opaque(access.value[0], bits, term), Source::of(self.secrets.rng))
        } else if self.spec.serial.rx == Some(address) {
            let copied =
                step.memory.last_received(0).and_then(|byte| byte.copied(Place::Register(0), 1));
            let (word, source) = copied.map(|copied| self.marks_of(copied)).unwrap_or_default();
            (Word { value: access.value[0], ..word }, source)
        } else {
            self.memory.read(address, access.size, held, purpose, term)
        }
    }

    fn load(
        &mut self,
        access: &Access<1>,
        address: Word,
        purpose: Purpose,
        step: &Step<1>,
        effect: &mut Effect,
    ) -> (Word, Source) {
        let (word, mut source) = self.read(access, purpose, step);
        if !address.is_secret() {
            return (word, source);
        }
        let is_flash = self.spec.is_flash(address.value);
        if is_flash {
            effect.causes[Kind::Flash as usize] |= effect.causes[Kind::Address as usize];
        }
        // The bits that all entries share are public, such as the low ones of pointers.
        let (all, size) = (byte_mask(access.size), u32::from(access.size));
        let [first, last, stride] = candidates(address, address.bounds());
        let is_short = (last - first) / stride < LONGEST_TABLE && (first | stride) % size == 0;
        let mut bits = if is_short { word.doubt.bits } else { all };
        for other in (first..=last).step_by(stride as usize) {
            let Some(held) = step.memory.word(0, other).filter(|_| bits != all) else {
                bits = all;
                break;
            };
            let (entry, own) = self.memory.read(other, access.size, [held, 0], purpose, 1);
            bits |= entry.doubt.bits | entry.value ^ word.value;
            source = source.and(own.labels);
        }
        let is_constant = is_flash && !self.is_secret(source.labels);
        let term =
            if is_constant { derive(address.identity(), size.into()) } else { self.new_term() };
        (Word::opaque(word.value, bits, term), source)
    }

    /// `control` has the labels of the address and of the condition.
    fn store(
        &mut self,
        access: &Access<1>,
        address: Word,
        register: Reg,
        step: &Step<1>,
        control: Labels,
    ) {
        let (source, term) = (self.source(register).and(control), self.new_term());
        let band = bit_band_target(self.spec.core, address.value);
        if address.is_secret() {
            return match band {
                Some((byte, _)) => self.smear(Word::opaque(byte, !0, term), 1, source.labels, step),
                None => self.smear(address, access.size, source.labels, step),
            };
        }
        let word =
            if self.is_secret(control) { self.unknown(control) } else { self.word(step, register) };
        let Some((byte, bit)) = band else {
            return self.memory.write(address.value, access.size, word.doubt, source, term);
        };
        let (mut old, others) = self.memory.read(byte, 1, [0; 2], Purpose::Any, term);
        old.doubt.bits = old.doubt.bits & !(1 << bit) | (word.doubt.bits & 1) << bit;
        self.memory.write(byte, 1, old.doubt, source.with(others), term);
    }

    /// Marks all that a store could have changed, within the object that it did change.
    fn smear(&mut self, address: Word, size: u8, labels: Labels, step: &Step<1>) {
        let Some(object) = self.object(address.value, step.registers[usize::from(SP)][0]) else {
            return;
        };
        let end = (object.start + object.size).saturating_sub(size.into()).max(address.value);
        let (least, most) = address.bounds();
        let inside = (least.max(object.start), most.min(end));
        self.memory.smear(candidates(address, inside), size, labels, inside != (least, most));
    }

    /// The stack frame, global or buffer that holds `address`, or failing those its RAM.
    fn object(&self, address: u32, sp: u32) -> Option<Extent> {
        let live = self.frames.iter().copied().filter(|&frame| frame >= sp);
        let above = live.clone().filter(|&frame| frame > address).min();
        if let Some(end) = above.filter(|_| sp <= address && self.spec.stack.contains(sp)) {
            let start = live.filter(|&frame| frame <= address).max().unwrap_or(sp);
            return Some(Extent { start, size: end - start });
        }
        let objects = &self.secrets.objects;
        let before = &objects[..objects.partition_point(|object| object.start <= address)];
        let own = before.iter().rev().find(|object| object.contains(address)).copied();
        own.or_else(|| {
            let ram = self.spec.region(address)?.extent;
            let start = before.last().map_or(0, |object| object.start + object.size);
            let next = objects.get(before.len()).map(|object| object.start);
            let ends = [next, Some(self.spec.stack.start), Some(ram.start + ram.size)];
            let (start, end) = (
                start.max(ram.start),
                ends.into_iter().flatten().filter(|&end| end > address).min()?,
            );
            Some(Extent { start, size: end - start })
        })
    }
}
