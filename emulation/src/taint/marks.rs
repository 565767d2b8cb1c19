//! Changes of secrecy that no instruction computes: stubs, accelerators, the firmware's own marks
//! and the manifest's releases.

use super::secrets::{Given, Labels, Published};
use super::shadow::Purpose;
use super::word::{Doubt, Word};
use super::{Source, Taint};
use crate::engine::{Copied, Place, Step, Visit};
use crate::memory::byte_mask;
use crate::spec::{Extent, Stub, StubAction};

/// `valgrind/memcheck.h` puts an address in r0 and a size in r1, and runs `mov r0, r0`,
/// `mov r1, r1` and then one of the two again.
const MARK: u64 = 0x4600_4609_0000;
const MARK_PUBLIC: u64 = MARK | 0x4600;
const MARK_SECRET: u64 = MARK | 0x4609;

/// A call of a function that has a release.
#[derive(Clone, Copy)]
pub(super) struct Open {
    release: usize,
    depth: usize,
    arguments: [u32; 4],
}

impl Taint<'_> {
    /// Gives every byte these labels, and makes it secret if they are.
    pub fn fill(&mut self, extent: Extent, labels: Labels, origin: u32) {
        let bits = if self.is_secret(labels) { 0xFF } else { 0 };
        for offset in 0..extent.size {
            let source = Source { labels, origin: if origin == 0 { 0 } else { origin + offset } };
            let (doubt, term) = (Doubt { bits, ..Doubt::default() }, self.new_term());
            self.memory.write(extent.start.wrapping_add(offset), 1, doubt, source, term);
        }
    }

    /// The labels of a byte that is secret, else none.
    pub fn secret_labels_at(&self, address: u32) -> Labels {
        let (word, source) = self.memory.read(address, 1, [0; 2], Purpose::Any, 1);
        self.labels_of(word, source.labels) & self.secrets.secret
    }

    /// Firmware may give any size, so only what lies in one region counts.
    fn mapped(&self, start: u32, size: u32) -> Extent {
        let room = |extent: Extent| extent.size - (start - extent.start);
        Extent {
            start,
            size: self.spec.region(start).map_or(0, |region| size.min(room(region.extent))),
        }
    }

    fn publish(&mut self, start: u32, size: u32) {
        for address in (start..).take(self.mapped(start, size).size as usize) {
            if self.secret_labels_at(address) != 0 {
                self.fill(Extent { start: address, size: 1 }, self.secrets.published, 0);
            }
        }
    }

    /// Obeys a mark that this instruction completes, and says whether it made memory public.
    pub(super) fn obey_mark(&mut self, step: &Step<1>) -> bool {
        let instruction = step.instruction;
        let halfword =
            if instruction.size == 2 && step.executed != 0 { instruction.encoding } else { 0 };
        self.recent = (self.recent << 16 | u64::from(halfword)) & 0xFFFF_FFFF_FFFF;
        let (start, size, mark) = (step.registers[0][0], step.registers[1][0], self.recent);
        match mark {
            MARK_PUBLIC => self.publish(start, size),
            MARK_SECRET => {
                for address in (start..).take(self.mapped(start, size).size as usize) {
                    let labels = match self.secret_labels_at(address) {
                        0 => self.secrets.marked,
                        labels => labels,
                    };
                    self.fill(Extent { start: address, size: 1 }, labels, 0);
                }
            }
            _ => return false,
        }
        self.recent = 0;
        mark == MARK_PUBLIC
    }

    pub fn enter(&mut self, visit: &Visit) {
        self.stub = visit.block.stub;
        self.guarded_from = visit.block.guarded_from().unwrap_or(u32::MAX);
        let depth = visit.callers.len();
        // Such a function may return constants, and yet the inputs choose which.
        if depth < self.depth && self.steered > depth + 1 {
            self.sources[0].labels |= self.secrets.published;
        }
        (self.steered, self.depth) = (self.steered.min(self.depth.min(depth) + 1), depth);
        if self.secrets.releases.is_empty() {
            return;
        }
        self.return_to(depth + 1);
        for (index, release) in self.secrets.releases.iter().enumerate() {
            // A loop may begin at the function's first instruction.
            let applies = release.function == visit.block.address
                && !self.open.iter().any(|open| open.release == index && open.depth == depth)
                && release
                    .through
                    .as_ref()
                    .is_none_or(|sites| visit.callers.iter().any(|site| sites.contains(site)));
            if applies {
                let open = Open { release: index, depth, arguments: self.arguments };
                self.open.push(open);
                if release.on_entry {
                    self.release(open);
                }
            }
        }
    }

    /// Every call at `depth` or deeper has returned.
    pub(super) fn return_to(&mut self, depth: usize) {
        while let Some(open) = self.open.pop_if(|open| open.depth >= depth) {
            if !self.secrets.releases[open.release].on_entry {
                self.release(open);
            }
        }
    }

    fn release(&mut self, open: Open) {
        let number = |given| match given {
            Given::Value(value) => value,
            Given::Argument(index) => open.arguments[usize::from(index)],
        };
        let registers = match self.secrets.releases[open.release].what {
            Published::Result(count) => 0..count,
            Published::Argument(index) => index..index + 1,
            Published::Memory { start, offset, size } => {
                self.publish(number(start).wrapping_add(offset), number(size));
                0..0
            }
        };
        for register in registers {
            if self.doubts[usize::from(register)].bits != 0 {
                self.assign(register, Word::default(), Source::of(self.secrets.published));
            }
        }
        self.released[open.release] = true;
    }

    /// The stub, if any, whose block is running.
    pub fn stub(&self) -> Option<Stub> {
        self.stub
    }

    /// As in `Probe`. Without an address, `size` counts the bytes of r0 and r1.
    pub fn stubbed(&mut self, address: Option<u32>, size: u32) {
        let Some(stub) = self.stub else { return };
        let own = self.secrets.stubs.iter().find(|&&(address, _)| address == stub.address);
        let labels = own.map_or(0, |&(_, labels)| labels);
        if let Some(start) = address {
            return self.fill(Extent { start, size }, labels, 0);
        }
        let labels = if stub.action == StubAction::RandomWord { labels } else { 0 };
        for register in 0..size as u8 / 4 {
            let word = self.unknown(labels);
            self.assign(register, word, Source::of(labels));
        }
    }

    /// The marks of what the lab copies, which hold for any value.
    pub(super) fn marks_of(&mut self, copied: Copied) -> (Word, Source) {
        let term = self.new_term();
        let (bits, source) = match copied.from {
            Place::Register(register) => (self.secret_bits(register), self.source(register)),
            Place::Memory(address) => {
                let (word, source) =
                    self.memory.read(address, copied.size, [0; 2], Purpose::Any, term);
                (word.doubt.bits, source)
            }
        };
        let doubt = match bits & byte_mask(copied.size) {
            0 => Doubt::default(),
            bits => Doubt {
                bits: if copied.keeps_bits { bits } else { byte_mask(copied.filled) },
                below: !0,
                above: !0,
                term,
            },
        };
        (Word { value: 0, doubt }, source)
    }

    pub fn copied(&mut self, copied: Copied) {
        let (word, source) = self.marks_of(copied);
        match copied.to {
            Place::Register(register) => self.assign(register, word, source),
            Place::Memory(address) => {
                self.memory.write(address, copied.filled, word.doubt, source, word.doubt.term)
            }
        }
    }

    /// An accelerator is there to handle keys, so all that it stores counts as secret.
    pub(super) fn follow_accelerators(&mut self, step: &Step<1>) {
        for (_, start, bytes) in step.memory.draw().into_iter().flat_map(|draw| &draw.stored) {
            self.fill(
                Extent { start: *start, size: bytes.len() as u32 },
                self.secrets.accelerator,
                0,
            );
        }
    }
}
