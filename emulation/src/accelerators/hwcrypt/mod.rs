//! HWCrypt, after Schilling et al., "High Speed ASIC Implementations of Leakage-Resilient
//! Cryptography". The paper gives no register map, so this one is ours; `docs/hwcrypt.md` has it.
//!
//! A job reads its input and is worked out when it starts. Its cycles are then played back, and its
//! output is stored with the last.

mod aes;
mod rekeying;
mod sponge;

use std::collections::VecDeque;

use super::{Accelerator, Activity, Bus};
use crate::fault::Cause;
use crate::random::Stream;
use crate::spec::Extent;

const QUEUE: usize = 5;
const MOST_BYTES: u32 = 16 * 1024;

/// By word.
mod register {
    pub const TRIGGER: usize = 0;
    pub const STATUS: usize = 1;
    pub const FLAGS: usize = 2;
    pub const FINISHED: usize = 3;
    pub const CYCLES: usize = 4;
    pub const SOURCE: usize = 5;
    pub const DESTINATION: usize = 6;
    pub const LENGTH: usize = 7;
    pub const AD_SOURCE: usize = 8;
    pub const AD_LENGTH: usize = 9;
    pub const REKEYING: usize = 10;
    pub const ROUNDS: usize = 11;
    pub const RATES: usize = 12;
    pub const KEY: usize = 16;
    pub const NONCE: usize = 32;
    pub const COUNT: usize = 37;
}

mod flag {
    pub const JOB_DONE: u32 = 1;
    pub const QUEUE_EMPTY: u32 = 2;
    pub const QUEUE_FULL: u32 = 4;
    pub const BAD_JOB: u32 = 8;
    pub const BAD_TAG: u32 = 16;
}

type Block = [u8; 16];
/// The output, or the flag that says why there is none.
type Answer = Result<Vec<u8>, u32>;

/// The registers as they were when it was triggered.
#[derive(Clone, Copy)]
struct Job([u32; register::COUNT]);

impl Job {
    fn bytes<const COUNT: usize>(&self, first: usize) -> [u8; COUNT] {
        std::array::from_fn(|i| self.0[first + i / 4].to_le_bytes()[i % 4])
    }

    fn key_shares(&self) -> [Block; 4] {
        std::array::from_fn(|share| self.bytes(register::KEY + 4 * share))
    }

    fn key(&self) -> Block {
        self.key_shares().into_iter().fold([0; 16], xor)
    }
}

fn xor(left: Block, right: Block) -> Block {
    std::array::from_fn(|i| left[i] ^ right[i])
}

/// The units' state registers, and what each cycle still to come does to them.
#[derive(Clone)]
struct Units {
    aes: [Block; 3],
    sponge: [u8; 50],
    product: Block,
    cycles: VecDeque<Activity>,
    random: (Stream, u32, u32),
    masks_are_zero: bool,
}

impl Units {
    fn wait(&mut self, cycles: usize) {
        self.cycles.extend(std::iter::repeat_n(Activity::default(), cycles));
    }

    fn draw(&mut self) -> u32 {
        let (stream, trace, drawn) = &mut self.random;
        *drawn = drawn.wrapping_add(1);
        stream.words(*trace, *drawn)[0]
    }

    fn work(&mut self, job: &Job, input: &[u8], associated: &[u8]) -> Answer {
        let whole = |input: &[u8]| Block::try_from(input).map_err(|_| flag::BAD_JOB);
        match job.0[register::TRIGGER] {
            1 => self.rekey(job).map(Vec::from),
            2 => Ok(self.two_prg(job.key(), input)),
            3 => self.rekey(job).map(|key| self.two_prg(key, input)),
            mode @ (4 | 5) => Ok(self.direct_round(whole(input)?, job.key(), mode == 5).into()),
            6 => self.direct_permutation(job, input),
            mode => self.isap(job, mode, input, associated),
        }
    }
}

#[derive(Clone)]
pub struct Hwcrypt {
    registers: [u32; register::COUNT],
    /// The first is running, and keeps its place until it is done.
    queue: VecDeque<Job>,
    running: Option<(Answer, u32)>,
    units: Units,
}

impl Hwcrypt {
    pub fn new(stream: Stream, trace: u32, masks_are_zero: bool) -> Self {
        let (aes, product, cycles) = Default::default();
        let random = (stream, trace, 0);
        let units = Units { aes, sponge: [0; 50], product, cycles, random, masks_are_zero };
        Self { registers: [0; register::COUNT], queue: VecDeque::new(), running: None, units }
    }

    fn start(&mut self, job: &Job, bus: &mut dyn Bus) -> Result<Answer, Cause> {
        let extents =
            [(register::SOURCE, register::LENGTH), (register::AD_SOURCE, register::AD_LENGTH)]
                .map(|(start, size)| Extent { start: job.0[start], size: job.0[size] });
        // A tag comes on top of the longest message.
        let tag = 16 * u32::from(job.0[register::TRIGGER] == sponge::DECRYPT);
        if extents[0].size > MOST_BYTES + tag || extents[1].size > MOST_BYTES {
            return Ok(Err(flag::BAD_JOB));
        }
        Ok(self.units.work(job, &bus.load(extents[0])?, &bus.load(extents[1])?))
    }
}

impl Accelerator for Hwcrypt {
    fn copy(&self) -> Box<dyn Accelerator> {
        Box::new(self.clone())
    }

    fn read(&mut self, offset: u32) -> u32 {
        match offset as usize / 4 {
            register::STATUS => self.queue.len() as u32,
            index @ register::FLAGS..register::KEY => self.registers[index],
            // Keys cannot be read back.
            _ => 0,
        }
    }

    fn write(&mut self, offset: u32, word: u32) {
        match offset as usize / 4 {
            register::TRIGGER if self.queue.len() == QUEUE => {
                self.registers[register::FLAGS] |= flag::QUEUE_FULL
            }
            register::TRIGGER => {
                self.registers[register::TRIGGER] = word;
                self.queue.push_back(Job(self.registers));
            }
            register::FLAGS => self.registers[register::FLAGS] &= !word,
            index @ register::SOURCE..register::COUNT => self.registers[index] = word,
            _ => {}
        }
    }

    fn clock(&mut self, bus: &mut dyn Bus) -> Result<Option<Activity>, Cause> {
        let Some(&job) = self.queue.front() else { return Ok(None) };
        if self.running.is_none() {
            self.running = Some((self.start(&job, bus)?, self.units.cycles.len() as u32));
        }
        let activity = self.units.cycles.pop_front().unwrap_or_default();
        if let Some((answer, cycles)) = self.running.take_if(|_| self.units.cycles.is_empty()) {
            self.queue.pop_front();
            let emptied = flag::QUEUE_EMPTY * u32::from(self.queue.is_empty());
            self.registers[register::FLAGS] |= flag::JOB_DONE | emptied;
            self.registers[register::FINISHED] = self.registers[register::FINISHED].wrapping_add(1);
            self.registers[register::CYCLES] = cycles;
            match answer {
                Ok(output) => bus.store(job.0[register::DESTINATION], output)?,
                Err(flag) => self.registers[register::FLAGS] |= flag,
            }
        }
        Ok(Some(activity))
    }
}
