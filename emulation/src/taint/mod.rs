//! Follows secret bits through registers, flags and memory, and notes where they can affect time.
//!
//! It needs no difference between traces, so it sees an early exit that one input in 2^32 takes.
//! It follows data only: what is assigned under a secret branch is not marked, since that branch
//! is itself reported.

mod flags;
mod marks;
mod rules;
mod secrets;
mod shadow;
mod transfer;
mod word;

use crate::cycles;
use crate::engine::{Exit, Step};
use crate::isa::*;
use crate::spec::{Extent, Spec, Stub};
use flags::Flags;
use shadow::Shadow;
use word::{Doubt, Word};

pub use secrets::{Labels, Part, Secrets};
pub(crate) use word::derive;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize, serde::Serialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A jump, or a memory access that happens only under a condition.
    Branch,
    Latency,
    Address,
    /// A read of flash at a secret address.
    Flash,
}

pub const KINDS: [Kind; 4] = [Kind::Branch, Kind::Latency, Kind::Address, Kind::Flash];

/// Where a value came from, secret or not.
#[derive(Clone, Copy, Default)]
pub struct Source {
    pub labels: Labels,
    /// One more than the place in the input of a byte that it came from; 0 if there is none.
    pub origin: u32,
}

impl Source {
    fn of(labels: Labels) -> Self {
        Self { labels, origin: 0 }
    }

    fn and(self, labels: Labels) -> Self {
        Self { labels: self.labels | labels, ..self }
    }

    fn with(self, other: Self) -> Self {
        Self {
            origin: if self.origin == 0 { other.origin } else { self.origin },
            ..self.and(other.labels)
        }
    }
}

/// What one instruction had to do with the inputs.
#[derive(Default)]
pub struct Effect {
    /// The labels of its operands and of what it loaded.
    pub read: Labels,
    /// Of what decided whether it executed, or where it went.
    pub decision: Labels,
    /// Of a jump's target, as in `Source`.
    pub origin: u32,
    /// For each `Kind`, the secrets on which it so depends.
    pub causes: [Labels; KINDS.len()],
    /// Whether it completed a mark that makes memory public.
    pub publishes: bool,
}

#[derive(Clone)]
pub struct Taint<'a> {
    spec: &'a Spec,
    secrets: &'a Secrets,
    /// A register has secret labels if, and only if, it has secret bits.
    doubts: [Doubt; REGISTERS],
    sources: [Source; REGISTERS],
    flags: Flags,
    memory: Shadow,
    /// SP at each call that may still be under way, outermost first.
    frames: Vec<u32>,
    /// What the instruction before would write to a register, under this secret condition.
    alternative: Option<(u8, Reg, Word)>,
    /// How many calls are under way, and in how many frames from the outermost an input has
    /// decided a jump.
    depth: usize,
    steered: usize,
    terms: u64,
    /// The last three encodings.
    recent: u64,
    stub: Option<Stub>,
    /// From here on, the block's conditional instructions are the two sides of its jump.
    guarded_from: u32,
    /// r0 to r3 as the present block began.
    arguments: [u32; 4],
    open: Vec<marks::Open>,
    /// Which of the releases have been applied.
    pub released: Vec<bool>,
}

impl<'a> Taint<'a> {
    /// Before a trace's first call.
    pub fn new(spec: &'a Spec, secrets: &'a Secrets) -> Self {
        let (flags, memory, frames, open, arguments) = Default::default();
        let mut taint = Self {
            spec,
            secrets,
            doubts: [Doubt::default(); REGISTERS],
            sources: [Source::default(); REGISTERS],
            flags,
            memory,
            frames,
            alternative: None,
            depth: 0,
            steered: 0,
            terms: 0,
            recent: 0,
            stub: None,
            guarded_from: u32::MAX,
            arguments,
            open,
            released: vec![false; secrets.releases.len()],
        };
        secrets.inputs.iter().for_each(|part| taint.label_input(part));
        taint
    }

    pub fn label_input(&mut self, part: &Part) {
        for (start, origin) in
            self.spec.input_addresses(part.offset).zip(part.offset + 1..=part.offset + part.size)
        {
            self.fill(Extent { start, size: 1 }, part.labels, origin);
        }
    }

    /// The spec's call number `call` begins.
    pub fn call(&mut self, call: usize) {
        self.return_to(0);
        self.doubts.fill(Doubt::default());
        self.sources.fill(Source::default());
        self.flags.update(!0, |_, _| 0);
        let call = &self.spec.calls[call];
        let (registers, on_stack) = (self.spec.entry(call), call.on_stack());
        let start = registers[usize::from(SP)];
        self.fill(Extent { start, size: 4 * on_stack.len() as u32 }, 0, 0);
        (self.frames, self.depth, self.steered) = (vec![start], 0, 0);
        self.arguments = std::array::from_fn(|index| registers[index]);
    }

    pub fn leave(&mut self, exit: &Exit<1>) {
        self.arguments = std::array::from_fn(|index| exit.registers[index][0]);
    }

    pub fn source(&self, register: Reg) -> Source {
        self.sources[usize::from(register)]
    }

    pub fn secret_bits(&self, register: Reg) -> u32 {
        self.doubts[usize::from(register)].bits
    }

    fn is_secret(&self, labels: Labels) -> bool {
        labels & self.secrets.secret != 0
    }

    fn new_term(&mut self) -> u64 {
        self.terms += 1;
        derive(self.terms, 0)
    }

    /// Wholly secret if any of the labels is. Its doubt holds for any value.
    fn unknown(&mut self, labels: Labels) -> Word {
        if !self.is_secret(labels) {
            return Word::default();
        }
        Word { value: 0, doubt: Doubt { bits: !0, below: !0, above: !0, term: self.new_term() } }
    }

    fn word(&self, step: &Step<1>, register: Reg) -> Word {
        let index = usize::from(register);
        Word { value: step.registers[index][0], doubt: self.doubts[index] }
    }

    /// A word whose bits are all public keeps no secret label.
    fn labels_of(&self, word: Word, labels: Labels) -> Labels {
        if word.is_secret() { labels } else { labels & !self.secrets.secret }
    }

    fn assign(&mut self, register: Reg, word: Word, source: Source) {
        self.doubts[usize::from(register)] = word.doubt;
        self.sources[usize::from(register)] =
            Source { labels: self.labels_of(word, source.labels), ..source };
    }

    pub fn step(&mut self, step: &Step<1>) -> Effect {
        let instruction = step.instruction;
        let condition = self.flags.of_condition(instruction.condition);
        let mut effect =
            Effect { decision: condition, publishes: self.obey_mark(step), ..Effect::default() };
        self.follow_accelerators(step);
        let alternative = self.alternative.take();
        if instruction.address >= self.guarded_from && !instruction.jumps() {
            if step.executed != 0 {
                let decision = std::mem::take(&mut effect.decision);
                self.execute(step, &mut effect);
                effect.decision = decision;
            }
        } else if self.is_secret(condition) {
            self.under_secret_condition(step, condition, alternative, &mut effect);
        } else {
            if step.executed != 0 {
                self.execute(step, &mut effect);
            }
            if condition != 0 && !instruction.jumps() {
                named(instruction.writes)
                    .for_each(|register| self.sources[usize::from(register)].labels |= condition);
                self.flags.update(instruction.op.flags_written(), |_, labels| labels | condition);
            }
        }
        if instruction.jumps() {
            self.jump(step, &mut effect);
        }
        effect.causes = effect.causes.map(|labels| labels & self.secrets.secret);
        effect
    }

    fn execute(&mut self, step: &Step<1>, effect: &mut Effect) {
        match &step.instruction.op {
            Op::Transfer(transfer) => self.transfer(transfer, step, effect),
            Op::TableBranch { .. } => self.table_branch(step, effect),
            op => {
                self.compute(step, effect);
                if cycles::has_variable_latency(self.spec.core, op) {
                    effect.causes[Kind::Latency as usize] |= effect.read;
                }
            }
        }
    }

    fn jump(&mut self, step: &Step<1>, effect: &mut Effect) {
        self.doubts[usize::from(PC)] = Doubt::default();
        let target = std::mem::take(&mut self.sources[usize::from(PC)]);
        (effect.decision, effect.origin) = (effect.decision | target.labels, target.origin);
        effect.causes[Kind::Branch as usize] |= effect.decision;
        if effect.decision != 0 {
            self.steered = self.depth + 1;
        }
        let links = matches!(
            step.instruction.op,
            Op::Branch { link: true, .. } | Op::BranchRegister { link: true, .. }
        );
        if links && step.executed != 0 {
            self.assign(LR, Word::default(), Source::default());
            let sp = step.registers[usize::from(SP)][0];
            while self.frames.pop_if(|frame| *frame <= sp).is_some() {}
            self.frames.push(sp);
        }
    }

    /// Whether or not it runs, what it would write now tells the condition.
    fn under_secret_condition(
        &mut self,
        step: &Step<1>,
        condition: Labels,
        alternative: Option<(u8, Reg, Word)>,
        effect: &mut Effect,
    ) {
        let instruction = step.instruction;
        let op = &instruction.op;
        if matches!(op, Op::Transfer(_)) {
            effect.causes[Kind::Branch as usize] |= condition;
        } else if !instruction.jumps()
            && cycles::costs_more_than_skipping(self.spec.core, instruction)
        {
            effect.causes[Kind::Latency as usize] |= condition;
        }
        // A return is reported as a branch, and marking what it restores would only repeat that.
        if instruction.jumps() {
            if step.executed != 0 {
                self.execute(step, effect);
            }
            return;
        }
        let touched = named(instruction.reads | instruction.writes);
        let source = touched
            .fold(Source::of(condition | self.flags.of(op.flags_read())), |all, register| {
                all.with(self.source(register))
            });
        let term = self.new_term();
        let choice =
            self.rule(step, term).and_then(|outcome| outcome.only()).map(|(register, new)| {
                // After an instruction with the opposite condition, the older value is gone either way.
                let opposite = alternative.filter(|&(tested, to, _)| {
                    tested == instruction.condition ^ 1 && to == register
                });
                let old = opposite.map_or(self.word(step, register), |(.., word)| word);
                (
                    register,
                    new,
                    if step.executed != 0 {
                        new.or_else(old, !term)
                    } else {
                        old.or_else(new, !term)
                    },
                )
            });
        let flags = self.flags;
        if step.executed != 0 {
            self.execute(step, effect);
        }
        effect.read |= condition;
        let source = source.and(effect.read);
        for register in named(instruction.writes) {
            let word = self.unknown(source.labels);
            self.assign(register, word, source);
        }
        if let Some((register, new, chosen)) = choice {
            self.assign(register, chosen, source);
            self.alternative =
                (op.flags_written() == 0).then_some((instruction.condition, register, new));
        }
        self.flags = flags;
        self.flags.update(op.flags_written(), |_, labels| labels | source.labels);
        self.taint_sticky_state(op, source.labels);
    }
}
