//! Where the sums lie: in pages of blocks, each with its own lock. If they pass the budget, only a
//! segment of the pages holds sums of samples at a time.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use super::positions::{Placed, Positions};
use super::sums::Sums;

pub const BLOCKS_A_PAGE: usize = 128;
/// What the tests keep for each position, beside the table.
const BYTES_BESIDE: usize = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    /// By block.
    pub visits: Vec<u32>,
    /// By block: where its traces went next.
    pub exits: Sums,
    /// By position, then channel. Empty unless the page is held.
    pub samples: Sums,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    /// Its first position, in order of discovery.
    pub first: usize,
    /// By block: the least (trace number, group) that reached it.
    pub witnesses: Vec<(u32, u32)>,
    pub groups: Vec<Group>,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub order: usize,
    pub channels: usize,
    pub groups: usize,
    pub budget: usize,
}

pub struct Content {
    shape: Shape,
    pub positions: Positions,
    pages: Vec<Mutex<Page>>,
    /// The pages that have sums of samples.
    pub held: Range<usize>,
    /// Whether the traces are being run again, for the held pages alone.
    is_refilling: bool,
}

impl Content {
    pub fn new(shape: Shape) -> Self {
        let (positions, pages) = Default::default();
        Self { shape, positions, pages, held: 0..usize::MAX, is_refilling: false }
    }

    pub fn page(&self, page: usize) -> MutexGuard<'_, Page> {
        self.pages[page].lock().expect("no worker panicked")
    }

    pub fn all_pages(&self) -> Vec<MutexGuard<'_, Page>> {
        (0..self.pages.len()).map(|page| self.page(page)).collect()
    }

    pub fn held_pages(&self) -> Range<usize> {
        self.held.start..self.held.end.min(self.pages.len())
    }

    pub fn blocks_of(&self, page: usize) -> &[Placed] {
        let rest = &self.positions.blocks[page * BLOCKS_A_PAGE..];
        &rest[..rest.len().min(BLOCKS_A_PAGE)]
    }

    /// Whether traces add anything to this page.
    pub fn takes(&self, page: usize) -> bool {
        !self.is_refilling || self.held.contains(&page)
    }

    fn positions_in(&self, pages: Range<usize>) -> usize {
        let start = |page: usize| {
            let first = self.positions.blocks.get(page * BLOCKS_A_PAGE);
            first.map_or(self.positions.addresses.len(), |block| block.first as usize)
        };
        start(pages.end) - start(pages.start)
    }

    /// How many positions can have sums at a time; None if not even their places fit.
    fn room(&self) -> Option<usize> {
        let Shape { order, channels, groups, budget } = self.shape;
        let places = self.positions.bytes() + self.positions.blocks.len() * (8 + 20 * groups);
        let left = budget.checked_sub(places)?;
        let bytes = left.saturating_sub(self.positions.addresses.len() * BYTES_BESIDE);
        Some(bytes.max(budget / 8) / (channels * groups * Sums::new(order).bytes_per_column()))
    }

    fn empty(&self, page: usize) -> Page {
        let Shape { order, groups, .. } = self.shape;
        let group = Group { visits: Vec::new(), exits: Sums::new(1), samples: Sums::new(order) };
        let first = self.blocks_of(page)[0].first as usize;
        Page { first, witnesses: Vec::new(), groups: vec![group; groups] }
    }

    fn fit(&self, index: usize) {
        let (blocks, mut page) = (self.blocks_of(index).len(), self.page(index));
        let positions =
            self.positions_in(index..index + 1) * usize::from(self.held.contains(&index));
        page.witnesses.resize(blocks, (u32::MAX, u32::MAX));
        for group in &mut page.groups {
            group.visits.resize(blocks, 0);
            group.exits.resize(blocks);
            group.samples.resize(positions * self.shape.channels);
            if blocks == BLOCKS_A_PAGE || positions == 0 {
                group.samples.shrink();
            }
        }
    }

    /// Gives new blocks their sums, and drops the last pages' if they pass the budget.
    pub fn make_room(&mut self) -> Result<(), String> {
        let (growing, room) = (self.pages.len().saturating_sub(1), self.room());
        let room = room.ok_or_else(|| {
            format!(
                "the program's {} positions outgrew {} MiB; choose a shorter window, or raise --memory",
                self.positions.addresses.len(),
                self.shape.budget >> 20,
            )
        })?;
        for page in self.pages.len()..self.positions.blocks.len().div_ceil(BLOCKS_A_PAGE) {
            self.pages.push(Mutex::new(self.empty(page)));
        }
        while self.held_pages().len() > 1 && self.positions_in(self.held_pages()) > room {
            self.held.end = self.held_pages().end - 1;
            self.fit(self.held.end);
        }
        (growing..self.pages.len()).for_each(|page| self.fit(page));
        Ok(())
    }

    /// The held pages, and after them as many at a time as fit.
    pub fn segments(&self) -> Vec<Range<usize>> {
        let (mut segments, room) = (vec![self.held_pages()], self.room().unwrap_or(0));
        for page in segments[0].end..self.pages.len() {
            match segments[1..].last_mut() {
                Some(last) if self.positions_in(last.start..page + 1) <= room => last.end += 1,
                _ => segments.push(page..page + 1),
            }
        }
        segments
    }

    /// Empties these pages, so that the same traces can fill them.
    pub fn hold(&mut self, pages: Range<usize>) {
        let before = self.held_pages();
        (self.held, self.is_refilling) = (pages.clone(), true);
        before.for_each(|page| self.fit(page));
        for page in pages {
            *self.page(page) = self.empty(page);
            self.fit(page);
        }
    }

    /// The positions, and the held pages.
    pub fn to_bytes(&self) -> Vec<u8> {
        let guards: Vec<_> = self.held_pages().map(|page| self.page(page)).collect();
        let pages: Vec<&Page> = guards.iter().map(|guard| &**guard).collect();
        postcard::to_allocvec(&(&self.positions, self.held.start, pages)).expect("plain data")
    }

    pub fn absorb(&mut self, bytes: &[u8]) -> Result<(), String> {
        let (positions, start, pages): (Positions, usize, Vec<Page>) =
            postcard::from_bytes(bytes).map_err(|error| error.to_string())?;
        let (indices, channels) = (self.positions.absorb(&positions), self.shape.channels);
        self.make_room()?;
        let rows = pages.iter().flat_map(|page| (0..page.witnesses.len()).map(move |n| (page, n)));
        for (block, (theirs, from)) in (start * BLOCKS_A_PAGE..).zip(rows) {
            let (page, to) = (indices[block] / BLOCKS_A_PAGE, indices[block] % BLOCKS_A_PAGE);
            if !self.takes(page) {
                continue;
            }
            let (mut ours, placed) = (self.page(page), &positions.blocks[block]);
            let [into, out_of] = [
                self.positions.blocks[indices[block]].first as usize - ours.first,
                placed.first as usize - theirs.first,
            ];
            ours.witnesses[to] = ours.witnesses[to].min(theirs.witnesses[from]);
            for (ours, theirs) in ours.groups.iter_mut().zip(&theirs.groups) {
                ours.visits[to] += theirs.visits[from];
                ours.exits.add(to, &theirs.exits, from, 1);
                if self.held.contains(&page) {
                    let count = placed.length as usize * channels;
                    ours.samples.add(into * channels, &theirs.samples, out_of * channels, count);
                }
            }
        }
        Ok(())
    }
}
