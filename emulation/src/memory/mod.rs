//! Flash stored once, and RAM with one copy of each word per lane.

mod attached;
mod feed;
mod scalar;
mod serial;
mod stubs;
mod vector;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::devices::Devices;
use crate::engine::Trace;
use crate::lanes::Lanes;
use crate::spec::{Extent, Spec};

use attached::Clocked;
pub use attached::Draw;
use serial::Line;
pub use serial::{Character, Serial};
pub use stubs::StubEffect;
pub use vector::Span;

/// RAM is reset lazily, this many words at a time, so that a batch pays only for what it touches.
const PAGE_WORDS: usize = 16;

struct Bank<const N: usize> {
    extent: Extent,
    /// The initial content.
    image: Arc<[u32]>,
    /// Empty for flash. Plain words, since only those come zeroed and untouched from the system.
    storage: Vec<u32>,
    /// Which pages of `storage` belong to this batch.
    ready: Vec<bool>,
}

impl<const N: usize> Clone for Bank<N> {
    /// Copies only the pages in use, to wherever the copy's own rows start.
    fn clone(&self) -> Self {
        let (image, ready) = (self.image.clone(), self.ready.clone());
        let mut copy =
            Self { extent: self.extent, image, storage: vec![0; self.storage.len()], ready };
        let (from, to) = (self.origin(), copy.origin());
        for page in (0..self.ready.len()).filter(|&page| self.ready[page]) {
            let words = N * page * PAGE_WORDS..N * self.image.len().min((page + 1) * PAGE_WORDS);
            copy.storage[to..][words.clone()].copy_from_slice(&self.storage[from..][words]);
        }
        copy
    }
}

impl<const N: usize> Bank<N> {
    fn is_ram(&self) -> bool {
        !self.storage.is_empty()
    }

    fn index(&self, address: u32) -> usize {
        (address - self.extent.start) as usize / 4
    }

    /// Where the first row starts, so that rows lie on cache lines.
    fn origin(&self) -> usize {
        self.storage.as_ptr().addr().wrapping_neg() % align_of::<Lanes<N>>() / 4
    }

    /// All rows, with those from `first` to `last` ready for use.
    #[inline(always)]
    fn rows(&mut self, first: usize, last: usize) -> &mut [[u32; N]] {
        let page = first / PAGE_WORDS;
        if page != last / PAGE_WORDS || !self.ready[page] {
            self.prepare(first, last);
        }
        let origin = self.origin();
        self.storage[origin..].as_chunks_mut::<N>().0
    }

    #[inline(never)]
    fn prepare(&mut self, first: usize, last: usize) {
        let origin = self.origin();
        let rows = self.storage[origin..].as_chunks_mut::<N>().0;
        for page in first / PAGE_WORDS..=last / PAGE_WORDS {
            if !std::mem::replace(&mut self.ready[page], true) {
                let words = page * PAGE_WORDS..self.image.len().min((page + 1) * PAGE_WORDS);
                words.for_each(|word| rows[word].fill(self.image[word]));
            }
        }
    }

    fn word(&self, lane: usize, index: usize) -> u32 {
        match self.ready.get(index / PAGE_WORDS) {
            Some(true) => self.storage[self.origin() + index * N + lane],
            _ => self.image[index],
        }
    }
}

#[derive(Clone)]
pub struct Memory<const N: usize> {
    spec: Arc<Spec>,
    banks: Vec<Bank<N>>,
    devices: Vec<Devices>,
    lines: [Line; N],
    /// By lane; empty if there are no accelerators.
    clocked: Vec<Clocked>,
    draw: Box<Draw<N>>,
    /// How many bytes each lane has taken from the feed at an address.
    fed: FxHashMap<(usize, u32), u32>,
}

impl<const N: usize> Memory<N> {
    pub fn new(spec: Arc<Spec>) -> Self {
        let banks = spec.regions.iter().map(|region| {
            let words = region.image.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
            let image: Arc<[u32]> = words.collect();
            let (stored, pages) = match region.writable {
                true => (image.len() * N + 16, image.len().div_ceil(PAGE_WORDS)),
                false => (0, 0),
            };
            let (storage, ready) = (vec![0; stored], vec![false; pages]);
            Bank { extent: region.extent, image, storage, ready }
        });
        let (devices, clocked, draw, fed) = Default::default();
        Self {
            banks: banks.collect(),
            devices,
            lines: [Line::default(); N],
            clocked,
            draw,
            fed,
            spec,
        }
    }

    /// Restores the initial image and loads each trace's input. Spare lanes repeat the first.
    pub fn reset(&mut self, traces: &[Trace]) {
        let traces: [Trace; N] = std::array::from_fn(|i| *traces.get(i).unwrap_or(&traces[0]));
        let fresh = Devices::new(&self.spec);
        self.devices = traces.iter().map(|trace| fresh.for_trace(trace.number)).collect();
        self.lines = [Line::default(); N];
        let Spec { accelerators, seed, .. } = &*self.spec;
        let powered = traces.iter().filter(|_| !accelerators.is_empty()).map(|trace| {
            let accelerators = accelerators.iter().map(|each| each.power_up(*seed, trace.number));
            Clocked { accelerators: accelerators.collect(), cycles: 0 }
        });
        self.clocked = powered.collect();
        self.fed.clear();
        self.banks.iter_mut().for_each(|bank| bank.ready.fill(false));
        let mut taken = 0;
        for Extent { start, size } in self.spec.inputs.clone() {
            let bank = self.bank_mut(start).expect("inputs lie in RAM");
            let mut address = start;
            while address < start + size {
                let (index, skip) = (bank.index(address), address as usize % 4);
                let count = (4 - skip).min((start + size - address) as usize);
                let row = &mut bank.rows(index, index)[index];
                for (word, trace) in row.iter_mut().zip(&traces) {
                    let mut bytes = word.to_le_bytes();
                    match trace.input[taken..][..count].try_into() {
                        Ok(whole) => bytes = whole,
                        _ => bytes[skip..][..count].copy_from_slice(&trace.input[taken..][..count]),
                    }
                    *word = u32::from_le_bytes(bytes);
                }
                (address, taken) = (address + count as u32, taken + count);
            }
        }
    }

    /// The spec's outputs as one lane holds them.
    pub fn output(&self, lane: usize) -> Vec<u8> {
        let addresses = self.spec.outputs.iter().flat_map(|e| e.start..e.start + e.size);
        addresses.map(|address| self.byte(lane, address).expect("outputs are mapped")).collect()
    }

    pub fn devices(&mut self, lane: usize) -> &mut Devices {
        &mut self.devices[lane]
    }

    /// The bytes of RAM that this batch has used, in each lane.
    pub fn touched(&self) -> usize {
        4 * PAGE_WORDS
            * self.banks.iter().flat_map(|bank| &bank.ready).filter(|&&ready| ready).count()
    }

    fn bank(&self, address: u32) -> Option<&Bank<N>> {
        self.banks.iter().find(|bank| bank.extent.contains(address))
    }

    fn bank_mut(&mut self, address: u32) -> Option<&mut Bank<N>> {
        self.banks.iter_mut().find(|bank| bank.extent.contains(address))
    }
}

/// Ones in the lowest `size` bytes.
#[inline]
pub fn byte_mask(size: u8) -> u32 {
    !0 >> (32 - 8 * u32::from(size))
}
