//! Sums one batch's samples while they are in cache, and hands the sums to the shared table.

use emulation::lanes::{Lanes, Mask, each, first};
use emulation::program::Level;
use emulation::{Cause, Trace, Visit};
use leakage_models::{Samples, Sink};

use super::pages::BLOCKS_A_PAGE;
use super::positions::Walker;
use super::sums::Sums;
use super::table::Table;

/// Columns kept between two takings of the table's lock.
const BUFFERED_COLUMNS: usize = 4096;

/// A visit that waits for the table, with the ends of its parts in the buffers.
#[derive(Clone, Copy, Default)]
struct Waiting {
    path: usize,
    callers: usize,
    addresses: usize,
    last: u32,
    next: u32,
    traces: u32,
    witness: u32,
}

pub struct Accumulator<'a, const N: usize> {
    table: &'a Table,
    group: usize,
    walker: Walker,
    numbers: Vec<u32>,
    waiting: Vec<Waiting>,
    /// Of each that waits, once they are located.
    blocks: Vec<usize>,
    /// Whether some pages hold no sums, so that their samples need not be made.
    is_segmented: bool,
    is_wanted: bool,
    scout: Walker,
    paths: Vec<Level>,
    callers: Vec<u32>,
    addresses: Vec<u32>,
    sums: Sums,
    exits: Sums,
    channel: usize,
    observed: Mask,
    traces: u32,
    /// `observed`, spread out when it is not every lane.
    chosen: Lanes<N>,
    scaled: Lanes<N, i32>,
}

impl<'a, const N: usize> Accumulator<'a, N> {
    pub fn new(table: &'a Table, group: usize) -> Self {
        let (walker, numbers, waiting, paths, callers, addresses, chosen, scaled) =
            Default::default();
        let (sums, exits) = (Sums::new(table.shape.order), Sums::new(1));
        Self {
            table,
            group,
            walker,
            numbers,
            waiting,
            blocks: Vec::new(),
            is_segmented: false,
            is_wanted: true,
            scout: Walker::default(),
            paths,
            callers,
            addresses,
            sums,
            exits,
            channel: 0,
            observed: 0,
            traces: 0,
            chosen,
            scaled,
        }
    }

    /// Finds each waiting visit's block. Only new ones need the table to oneself.
    fn locate(&mut self) -> Result<(), Cause> {
        let Self { table, walker, waiting, paths, callers, addresses, blocks, .. } = self;
        let before = |index: usize| index.checked_sub(1).map_or(Waiting::default(), |n| waiting[n]);
        let path = |index: usize| &paths[before(index).path..waiting[index].path];
        let content = table.read();
        blocks.clear();
        blocks
            .extend((0..waiting.len()).map_while(|n| content.positions.index_of(walker, path(n))));
        drop(content);
        if blocks.len() < waiting.len() {
            let mut content = table.write();
            for (index, visit) in waiting.iter().enumerate().skip(blocks.len()) {
                let callers = &callers[before(index).callers..visit.callers];
                let addresses = &addresses[before(index).addresses..visit.addresses];
                blocks.push(content.positions.place(
                    walker,
                    path(index),
                    callers,
                    addresses,
                    visit.last,
                ));
            }
            content.make_room().map_err(Cause::Stopped)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Cause> {
        self.locate()?;
        let (channels, content) = (self.table.shape.channels, self.table.read());
        let (mut index, mut columns) = (0, 0);
        for blocks in self.blocks.chunk_by(|a, b| a / BLOCKS_A_PAGE == b / BLOCKS_A_PAGE) {
            let number = blocks[0] / BLOCKS_A_PAGE;
            let mut page = content.takes(number).then(|| content.page(number));
            for &block in blocks {
                let (visit, place) = (&self.waiting[index], block % BLOCKS_A_PAGE);
                if let Some(page) = page.as_deref_mut() {
                    let (witness, group) =
                        (&mut page.witnesses[place], &mut page.groups[self.group]);
                    *witness = (*witness).min((visit.witness, self.group as u32));
                    group.visits[place] += visit.traces;
                    group.exits.add(place, &self.exits, index, 1);
                    if content.held.contains(&number) {
                        let to = (content.positions.blocks[block].first as usize - page.first)
                            * channels;
                        group.samples.add(
                            to,
                            &self.sums,
                            columns,
                            visit.addresses * channels - columns,
                        );
                    }
                }
                (index, columns) = (index + 1, visit.addresses * channels);
            }
        }
        self.is_segmented = content.held.end != usize::MAX;
        self.waiting.clear();
        self.paths.clear();
        self.callers.clear();
        self.addresses.clear();
        self.sums.resize(0);
        self.exits.resize(0);
        Ok(())
    }
}

impl<const N: usize> Sink<N> for Accumulator<'_, N> {
    fn start(&mut self, traces: &[Trace]) {
        self.numbers = traces.iter().map(|trace| trace.number).collect();
    }

    fn enter(&mut self, visit: &Visit) -> Result<(), Cause> {
        if self.sums.columns() + self.waiting.len() >= BUFFERED_COLUMNS {
            self.flush()?;
        }
        if self.observed != visit.observed {
            (self.observed, self.chosen) = (visit.observed, Lanes::of(visit.observed));
            self.traces = visit.observed.count_ones();
        }
        if self.is_segmented {
            let content = self.table.read();
            let block = content.positions.index_of(&mut self.scout, visit.path);
            self.is_wanted = block.is_none_or(|n| content.held.contains(&(n / BLOCKS_A_PAGE)));
        }
        self.paths.extend(visit.path);
        self.callers.extend(visit.callers);
        let last = &visit.block.slots[visit.block.slots.len() - 1].instruction;
        self.waiting.push(Waiting {
            path: self.paths.len(),
            callers: self.callers.len(),
            addresses: 0,
            last: last.address,
            next: last.next(),
            traces: self.traces,
            witness: each(visit.observed).next().map_or(0, |lane| self.numbers[lane]),
        });
        Ok(())
    }

    fn wants_samples(&self) -> bool {
        self.is_wanted
    }

    fn sample(&mut self, address: u32, samples: Samples<N>) {
        if self.channel == 0 {
            self.addresses.push(address);
        }
        self.channel =
            if self.channel + 1 == self.table.shape.channels { 0 } else { self.channel + 1 };
        let chosen = &self.chosen;
        match samples {
            Samples::Counts(counts) if self.observed == first(N) => {
                self.sums.push_small::<N>(|i| counts[i])
            }
            Samples::Counts(counts) => self.sums.push_small::<N>(|i| counts[i] & chosen[i]),
            Samples::Same(count) => self.sums.push_same(count, self.traces),
            Samples::Real(values) => {
                // Adding this leaves the nearest whole number in the low bits.
                const ROUNDER: f64 = (3u64 << 51) as f64;
                let scale = self.table.scale;
                self.scaled
                    .set(|i| ((values[i] * scale + ROUNDER).to_bits() as u32 & chosen[i]) as i32);
                self.sums.push(&self.scaled);
            }
        }
    }

    fn sums(&mut self, addresses: &[u32]) -> Option<&mut Vec<[i64; 2]>> {
        let sums = self.sums.of_first_order()?;
        self.addresses.extend(addresses);
        Some(sums)
    }

    /// Sums a small number that tells the targets apart, so that a branch can be tested too.
    fn leave(&mut self, targets: &[(u32, Mask)]) {
        let visit = self.waiting.last_mut().expect("a visit was entered");
        visit.addresses = self.addresses.len();
        let mut sums = [0; 2];
        for &(target, lanes) in targets.iter().filter(|&&(target, _)| target != visit.next) {
            let (code, traces) =
                (i64::from(target / 2 % 4093 + 1), i64::from((lanes & self.observed).count_ones()));
            sums = [sums[0] + traces * code, sums[1] + traces * code * code];
        }
        self.exits.push_sums(sums);
    }
}
