//! ELMO's coefficients, rearranged into tables of partial sums.

use emulation::lanes::{Lanes, Mask};
use serde::Deserialize;

use super::records::Class;

/// A coefficient file has this many rows, with a column for each profiled class.
const ROWS: usize = 2153;
// The first row of each block, from 0.
const PREVIOUS_CLASS: usize = 1;
const NEXT_CLASS: usize = 5;
const BITS: usize = 9;
const PREVIOUS_WEIGHTS: usize = 137;
const NEXT_WEIGHTS: usize = 153;
const PAIRS: usize = 169;
const PAIRS_PER_WORD: usize = 496;

/// Every two nibbles that lie in different bytes.
const NIBBLE_PAIRS: [[usize; 2]; 24] = {
    let (mut pairs, mut count, mut both) = ([[0; 2]; 24], 0, 0);
    while both < 64 {
        if both / 8 / 2 < both % 8 / 2 {
            pairs[count] = [both / 8, both % 8];
            count += 1;
        }
        both += 1;
    }
    pairs
};

#[derive(Deserialize)]
struct File {
    rows: Vec<[f64; 5]>,
    bus: bool,
}

#[derive(Deserialize)]
#[serde(try_from = "File")]
pub struct Elmo {
    columns: Vec<Column>,
    span: f64,
}

pub struct Column {
    pub intercept: f64,
    pub bus: f64,
    /// For the two operands and their two differences from the record before.
    pub words: [WordTerms; 4],
    pub previous: Neighbour,
    pub next: Neighbour,
}

/// The terms in one word's bits and pairs of bits.
pub struct WordTerms {
    /// What each byte gives alone.
    bytes: [[f64; 256]; 4],
    /// What each of `NIBBLE_PAIRS` gives together; nothing if that is always zero.
    across: Option<Box<[[[f64; 16]; 16]; 24]>>,
}

/// By the neighbour's class: a constant, and a factor for each word's weight.
pub struct Neighbour([(f64, [f64; 4]); 6]);

impl TryFrom<File> for Elmo {
    type Error = String;

    fn try_from(file: File) -> Result<Self, String> {
        if file.rows.len() != ROWS {
            return Err(format!("ELMO needs {ROWS} rows of coefficients, not {}", file.rows.len()));
        }
        let column = |class: usize| file.rows.iter().map(|row| row[class]).collect::<Vec<f64>>();
        let columns: Vec<Vec<f64>> = (0..5).map(column).collect();
        let bound = |rows: &Vec<f64>| {
            let times = |row| if (PREVIOUS_WEIGHTS..PAIRS).contains(&row) { 32.0 } else { 1.0 };
            let terms: f64 = rows.iter().enumerate().map(|(row, c)| c.abs() * times(row)).sum();
            terms + 64.0 * rows[PREVIOUS_WEIGHTS + 8].abs()
        };
        let span = columns.iter().map(bound).fold(0.0, f64::max);
        Ok(Self { columns: columns.iter().map(|rows| Column::new(rows, file.bus)).collect(), span })
    }
}

impl Elmo {
    /// An unprofiled instruction borrows the ALU's column.
    pub(super) fn column(&self, class: Class) -> &Column {
        &self.columns[class as usize % 5]
    }

    pub fn span(&self) -> f64 {
        self.span
    }
}

impl Column {
    fn new(rows: &[f64], bus: bool) -> Self {
        let neighbour = |constants: usize, weights: usize| {
            Neighbour(std::array::from_fn(|class| match class {
                1..=4 => {
                    let factors = std::array::from_fn(|word| rows[weights + 4 * word + class - 1]);
                    (rows[constants + class - 1], factors)
                }
                _ => (0.0, [0.0; 4]),
            }))
        };
        Self {
            intercept: rows[0],
            // ELMO has no coefficient fitted to the buses, and borrows this one.
            bus: if bus { rows[PREVIOUS_WEIGHTS + 8] } else { 0.0 },
            words: std::array::from_fn(|word| {
                WordTerms::new(&rows[BITS + 32 * word..], &rows[PAIRS + PAIRS_PER_WORD * word..])
            }),
            previous: neighbour(PREVIOUS_CLASS, PREVIOUS_WEIGHTS),
            next: neighbour(NEXT_CLASS, NEXT_WEIGHTS),
        }
    }
}

impl WordTerms {
    fn new(bits: &[f64], pairs: &[f64]) -> Self {
        let ones = |word: usize| emulation::lanes::each(word as u128);
        let between = |low: usize, high: usize| -> f64 {
            let above = |i| ones(high).filter(move |&j| i < j);
            ones(low).flat_map(|i| above(i).map(move |j| pairs[i * (63 - i) / 2 + j - i - 1])).sum()
        };
        let bytes = std::array::from_fn(|byte| {
            std::array::from_fn(|value| {
                let word = value << (8 * byte);
                ones(word).map(|i| bits[i]).sum::<f64>() + between(word, word)
            })
        });
        let across = NIBBLE_PAIRS.map(|[low, high]| {
            std::array::from_fn(|a| {
                std::array::from_fn(|b| between(a << (4 * low), b << (4 * high)))
            })
        });
        let is_used = across.as_flattened().as_flattened().iter().any(|&c| c != 0.0);
        Self { bytes, across: is_used.then(|| Box::new(across)) }
    }

    #[inline(always)]
    fn of_bytes(&self, word: u32) -> f64 {
        let part = |byte: usize| self.bytes[byte][(word >> (8 * byte) & 0xFF) as usize];
        (part(0) + part(1)) + (part(2) + part(3))
    }

    /// Never inlined into a loop over lanes, where it would become gathers, which are slower.
    #[inline(never)]
    fn of(&self, word: u32) -> f64 {
        let Some(across) = &self.across else { return self.of_bytes(word) };
        let nibbles: [usize; 8] = std::array::from_fn(|n| (word >> (4 * n) & 15) as usize);
        let mut sums = [self.of_bytes(word), 0.0, 0.0, 0.0];
        for index in 0..NIBBLE_PAIRS.len() {
            let [low, high] = NIBBLE_PAIRS[index];
            sums[index % 4] += across[index][nibbles[low]][nibbles[high]];
        }
        (sums[0] + sums[1]) + (sums[2] + sums[3])
    }

    pub fn add_to<const N: usize>(
        &self,
        value: &mut Lanes<N, f64>,
        word: &Lanes<N>,
        common: Option<u32>,
    ) {
        if let Some(term) = common.map(|word| self.of(word)) {
            value.update(|_, sum| sum + term);
        } else if self.across.is_some() {
            value.iter_mut().zip(word.iter()).for_each(|(sum, &word)| *sum += self.of(word));
        } else {
            value.iter_mut().zip(word.iter()).for_each(|(sum, &word)| *sum += self.of_bytes(word));
        }
    }
}

impl Neighbour {
    pub fn add_to<const N: usize>(
        &self,
        value: &mut Lanes<N, f64>,
        class: &Lanes<N>,
        weights: &[Lanes<N>; 4],
        lanes: Mask,
    ) {
        for (class, lanes) in class.partition(lanes).filter(|&(class, _)| class % 5 != 0) {
            let (constant, factors) = self.0[class as usize];
            let term = |i: usize, word: usize| factors[word] * f64::from(weights[word][i] as i32);
            value.update_where(lanes, |i, sum| {
                sum + (constant + term(i, 0) + term(i, 1) + term(i, 2) + term(i, 3))
            });
        }
    }
}
