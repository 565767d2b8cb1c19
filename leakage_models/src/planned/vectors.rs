//! Counts of bits as one byte for each lane, which the compiler does not find by itself.

use emulation::lanes::{Lanes, Mask, WIDE};
use emulation::lockstep::stretches::{Row, Value};

use super::bins::Bins;

pub type Bytes = Lanes<WIDE, u8>;

/// One instruction set's kernels. A value of the type shows that the processor has it.
pub trait Vectors: Copy {
    /// Counts the bits in which `a` differs from `b`, which has one word or one for each lane.
    fn weigh<const B: usize>(self, a: &Row, b: &[u32; B], out: &mut Bytes);
    /// Adds three counts in each lane of `chosen`, and sums those and their squares.
    fn sums(self, counts: [&Bytes; 3], chosen: &Bytes) -> [u32; 2];
    fn bins(self, counts: &Bytes, lanes: Mask) -> Bins;
}

pub trait Job {
    type Output;
    /// MUST be `#[inline(always)]`, and call no closure that is not.
    fn run(self, vectors: impl Vectors) -> Self::Output;
}

#[inline(always)]
pub fn run<J: Job>(job: J) -> J::Output {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: only a path whose features were detected can be chosen.
    match emulation::simd::level() {
        0 => {}
        1 | 2 => return unsafe { super::x86::with_avx2(job) },
        _ => return unsafe { super::x86::with_avx512(job) },
    }
    portably(job)
}

#[inline(never)]
fn portably<J: Job>(job: J) -> J::Output {
    job.run(Portable)
}

#[derive(Clone, Copy)]
struct Portable;

impl Vectors for Portable {
    #[inline(always)]
    fn weigh<const B: usize>(self, a: &Row, b: &[u32; B], out: &mut Bytes) {
        out.0 = std::array::from_fn(|i| (a[i] ^ b[i % B]).count_ones() as u8);
    }

    #[inline(always)]
    fn sums(self, [a, b, c]: [&Bytes; 3], chosen: &Bytes) -> [u32; 2] {
        let counts = (0..WIDE).map(|i| u32::from((a[i] + b[i] + c[i]) & chosen[i]));
        counts.fold([0; 2], |[sum, squares], count| [sum + count, squares + count * count])
    }

    #[inline(always)]
    fn bins(self, counts: &Bytes, lanes: Mask) -> Bins {
        let mut bins = Bins::default();
        emulation::lanes::each(lanes).for_each(|lane| bins.0[usize::from(counts[lane])] += 1);
        bins
    }
}

/// The number of bits in which two values differ, if that is the same in all lanes. If not, each
/// lane's is in `out`.
#[inline(always)]
pub fn weigh(vectors: impl Vectors, a: Value, b: Value, out: &mut Bytes) -> Option<u32> {
    match (a, b) {
        (Value::Same(a), Value::Same(b)) => return Some((a ^ b).count_ones()),
        (Value::Row(a), Value::Row(b)) if std::ptr::eq(a, b) => return Some(0),
        (Value::Row(a), Value::Row(b)) => vectors.weigh(a, b, out),
        (Value::Row(row), Value::Same(word)) | (Value::Same(word), Value::Row(row)) => {
            vectors.weigh(row, &[word], out)
        }
    }
    None
}
