//! Random programs run under several secrets. Whatever differs between two runs, be it a bit, an
//! address, a path or the count of cycles, MUST have been marked in both.

use std::sync::Arc;

use emulation::cores::Core;
use emulation::isa::{Instruction, Op, PC, REGISTERS, Reg, SP, decode};
use emulation::lockstep::Lockstep;
use emulation::random::Stream;
use emulation::spec::Spec;
use emulation::taint::{Effect, Kind, Secrets, Taint};
use emulation::{Engine, Probe, Step, Trace};
use serde_json::{from_value, json};

const FLASH: u32 = 0x0800_0000;
const RAM: u32 = 0x2000_0000;
const INPUT: usize = 64;
const SECRETS_TRIED: u32 = 6;
/// Holds the input's address throughout.
const BASE: u32 = 6;

struct Dice(Stream, u32, u32);

impl Dice {
    fn word(&mut self) -> u32 {
        self.2 += 1;
        self.0.words(self.1, self.2)[0]
    }

    fn below(&mut self, bound: u32) -> u32 {
        self.word() % bound
    }

    fn among<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// Often at an edge, where carries and comparisons turn.
    fn byte(&mut self) -> u8 {
        let any = self.word() as u8;
        self.among(&[0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF, any, any, any])
    }
}

fn decoded(core: Core, halfwords: &[u16]) -> Option<Instruction> {
    let fetch = |address: u32| halfwords.get((address - FLASH) as usize / 2).copied();
    decode(core, FLASH, 0, fetch).filter(|each| usize::from(each.size) == 2 * halfwords.len())
}

/// Any instruction on r0 to r3 and a few FPU registers that neither jumps nor touches memory.
fn computation(core: Core, dice: &mut Dice) -> Vec<u16> {
    // The fixed bits of a group of encodings, and the bits that are drawn.
    let groups: [(u32, u32); 13] = [
        (0x0000, 0x3BDB),
        (0x1800, 0x06DB),
        (0x4000, 0x03DB),
        (0xB200, 0x08DB),
        (0xEA00_0000, 0x01FF_7FF3),
        (0xF000_0000, 0x05FF_7FFF),
        (0xF000_0000, 0x01F3_033F),
        (0xF200_0000, 0x05FF_73FF),
        (0xFA00_F000, 0x00FF_03F3),
        (0xFB00_0000, 0x00F3_F3F3),
        (0xEE00_0A00, 0x00FF_F1F1),
        (0xF3EF_8000, 0x0000_0300),
        (0xF380_8000, 0x0003_0C00),
    ];
    let allowed = 0b1111 | 0b1111 << 16;
    loop {
        let (fixed, drawn) = dice.among(&groups);
        for _ in 0..50 {
            let bits = fixed | dice.word() & drawn;
            let halfwords = if fixed >> 16 == 0 {
                vec![bits as u16]
            } else {
                vec![(bits >> 16) as u16, bits as u16]
            };
            let fits = |each: &Instruction| {
                (each.reads | each.writes) & !allowed == 0
                    && !matches!(each.op, Op::Unsupported(_) | Op::IfThen)
            };
            if decoded(core, &halfwords).is_some_and(|each| fits(&each)) {
                return halfwords;
            }
        }
    }
}

/// One instruction, or a few that belong together.
fn fragment(core: Core, dice: &mut Dice) -> Vec<u16> {
    let [a, b, c] = [0; 3].map(|_| dice.below(4) as u16);
    let (base, small) = (BASE as u16, dice.below(32) as u16);
    let is_wide = core != Core::M0;
    match dice.below(14) {
        // A load or store at a fixed place: a word, a halfword or a byte.
        0..=2 => vec![
            dice.among(&[0x6000, 0x6800, 0x6800, 0x7000, 0x7800, 0x7800, 0x8000, 0x8800])
                | (small & 15) << 6
                | base << 3
                | a,
        ],
        // The same at an index, which is cut to fit: movs r4, #mask; ands r4, b; op a, [base, r4].
        3 => {
            let mask = small << 1 & if is_wide { 0x3F } else { 0x3C } | u16::from(is_wide) & c;
            vec![
                0x2400 | mask,
                0x4004 | b << 3,
                0x5000 | (dice.below(8) as u16) << 9 | 4 << 6 | base << 3 | a,
            ]
        }
        // Two values with one secret offset, compared: adds a, b, #n; cmp a, b.
        4 => {
            vec![dice.among(&[0x1C00, 0x1E00]) | (small & 7) << 6 | b << 3 | a, 0x4280 | b << 3 | a]
        }
        5 | 6 if is_wide => {
            let condition = dice.below(14) as u16;
            let (mask, count) = dice.among(&[(8, 1), (4, 2), (12, 2)]);
            let body = (0..count).flat_map(|_| computation(core, dice));
            [0xBF00 | condition << 4 | mask].into_iter().chain(body).collect()
        }
        // A choice between two registers: ite; mov a, b; mov a, c.
        7 if is_wide => {
            let condition = dice.below(14) as u16;
            vec![
                0xBF04 | condition << 4 | (!condition & 1) << 3,
                0x4600 | b << 3 | a,
                0x4600 | c << 3 | a,
            ]
        }
        // A branch over two instructions that do nothing.
        8 if small < 8 => vec![
            if is_wide && small < 2 { 0xB108 | a } else { 0xD001 | (dice.below(14) as u16) << 8 },
            0xBF00,
            0xBF00,
        ],
        _ => computation(core, dice),
    }
}

fn program(core: Core, dice: &mut Dice) -> Vec<u16> {
    let base = BASE as u16;
    // movs r6, r0; then four loads of words or bytes.
    let mut code = vec![base];
    code.extend((0..4).map(|register| {
        dice.among(&[0x6800, 0x7800]) | (dice.below(8) as u16) << 6 | base << 3 | register
    }));
    code.extend((0..4 + dice.below(16)).flat_map(|_| fragment(core, dice)));
    // Reading the memory back shows its marks.
    code.extend((0..INPUT as u16 / 4 + 1).map(|word| 0x6805 | word << 6 | base << 3));
    code.extend([0xBF00, 0x4770]);
    code
}

fn spec(core: Core, code: &[u16]) -> Arc<Spec> {
    let mut spec: Spec = from_value(json!({
        "core": core,
        "regions": [
            {"start": FLASH, "size": 1024, "writable": false},
            {"start": RAM, "size": 1024, "writable": true},
        ],
        "peripherals": [], "rngs": [], "accelerators": [], "stubs": [],
        "calls": [{"address": FLASH, "args": [RAM]}],
        "stack": {"start": RAM + 512, "size": 512},
        "return_address": FLASH + 1020,
        "inputs": [{"start": RAM, "size": INPUT}],
        "outputs": [], "window": null, "leave_out": [], "functions": [],
        "code": [{"start": FLASH, "size": 2 * code.len()}],
        "max_instructions": 1000,
        "seed": 0,
    }))
    .unwrap();
    spec.regions.iter_mut().for_each(|region| region.image = vec![0; 1024]);
    let bytes: Vec<u8> = code.iter().flat_map(|halfword| halfword.to_le_bytes()).collect();
    spec.regions[0].image[..bytes.len()].copy_from_slice(&bytes);
    Arc::new(spec)
}

fn secrets(bytes: &[usize]) -> Secrets {
    let parts: Vec<_> =
        bytes.iter().map(|byte| json!({"offset": byte, "size": 1, "labels": 1})).collect();
    from_value(json!({
        "inputs": parts, "secret": 1, "free": 0, "stubs": [], "rng": 0, "accelerator": 0,
        "marked": 0, "published": 0, "releases": [], "objects": [{"start": RAM, "size": 512}],
    }))
    .unwrap()
}

/// One instruction: the state before it, and what it did.
struct Seen {
    address: u32,
    executed: bool,
    values: [u32; REGISTERS],
    marks: [u32; REGISTERS],
    accessed: Option<u32>,
    effect: Effect,
}

struct Recorder<'a>(Taint<'a>, Vec<Seen>);

impl Probe<1> for Recorder<'_> {
    fn call(&mut self) {
        self.0.call(0);
    }

    fn step(&mut self, step: &Step<1>) {
        let marks = std::array::from_fn(|register| self.0.secret_bits(register as Reg));
        self.1.push(Seen {
            address: step.instruction.address,
            executed: step.executed != 0,
            values: step.registers.map(|lanes| lanes[0]),
            marks,
            accessed: step.accesses.first().map(|access| access.address[0]),
            effect: self.0.step(step),
        });
    }
}

/// How many differing bits were checked, or what differed unmarked.
fn compare(
    (ours, our_cycles): &(Vec<Seen>, u64),
    (theirs, their_cycles): &(Vec<Seen>, u64),
) -> Result<u32, String> {
    let (mut checked, mut is_timed) = (0, false);
    for (a, b) in ours.iter().zip(theirs) {
        let has = |kind: Kind| a.effect.causes[kind as usize] != 0;
        let at = a.address - FLASH;
        if a.address != b.address {
            return Err(format!("the paths part before {at:#x}"));
        }
        for register in (0..REGISTERS).filter(|&register| ![SP, PC].contains(&(register as Reg))) {
            let differing = a.values[register] ^ b.values[register];
            if differing & !a.marks[register] != 0 {
                return Err(format!(
                    "register {register} differs in {differing:#x} before {at:#x}"
                ));
            }
            checked += differing.count_ones();
        }
        if a.executed != b.executed && a.effect.decision == 0 {
            return Err(format!("the condition differs at {at:#x}"));
        } else if has(Kind::Branch) {
            return Ok(checked);
        } else if a.accessed != b.accessed && !has(Kind::Address) {
            return Err(format!("the address differs at {at:#x}"));
        }
        is_timed |= has(Kind::Latency);
    }
    if our_cycles == their_cycles || is_timed {
        Ok(checked)
    } else {
        Err("the cycles differ".into())
    }
}

/// The first `hidden` secret bytes vary, but the tracker is not told of them.
fn try_program(core: Core, number: u32, hidden: usize) -> Result<u32, String> {
    let mut dice = Dice(Stream::new(0, "programs"), number, 0);
    let code = program(core, &mut dice);
    let density = dice.among(&[2, 4, 8]);
    let secret: Vec<usize> = (0..INPUT).filter(|_| dice.below(density) == 0).collect();
    let (spec, secrets) = (spec(core, &code), secrets(&secret[hidden.min(secret.len())..]));
    let mut input: Vec<u8> = (0..INPUT).map(|_| dice.byte()).collect();
    let mut engine = Lockstep::<1>::new(spec.clone());
    let mut runs = Vec::new();
    for _ in 0..SECRETS_TRIED {
        secret.iter().for_each(|&byte| input[byte] = dice.byte());
        let mut recorder = Recorder(Taint::new(&spec, &secrets), Vec::new());
        // Some instructions may not stand in an IT block.
        let Ok(outcomes) = engine.run(&[Trace { number: 0, input: &input }], &mut recorder) else {
            return Ok(0);
        };
        runs.push((recorder.1, outcomes[0].cycles));
    }
    let pairs = runs.iter().flat_map(|ours| runs.iter().map(move |theirs| compare(ours, theirs)));
    pairs
        .sum::<Result<u32, _>>()
        .map_err(|problem| format!("{core:?}, program {number}: {problem} in {code:04x?}"))
}

#[test]
fn whatever_differs_between_two_runs_is_marked() {
    let programs = std::env::var("LEAKLAB_PROGRAMS").map_or(250, |count| count.parse().unwrap());
    for core in [Core::M0, Core::M3, Core::M4] {
        let checked = (0..programs).map(|number| {
            try_program(core, number, 0).unwrap_or_else(|problem| panic!("{problem}"))
        });
        assert!(checked.filter(|&bits| bits > 0).count() as u32 > programs / 2);
    }
}

#[test]
fn a_secret_that_the_tracker_is_not_told_of_is_noticed() {
    assert!((0..20).filter(|&number| try_program(Core::M4, number, 1).is_err()).count() >= 10);
}
