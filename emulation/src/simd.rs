//! Compiles each loop over lanes once per instruction set, and picks one at run time.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The paths by name, slowest first. Each needs the features of those before it.
pub const PATHS: [&str; 4] = ["portable", "avx2", "avx512", "avx512-popcount"];

static CHOSEN: AtomicU8 = AtomicU8::new(0);

/// The paths that this processor can run.
pub fn available() -> &'static [&'static str] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let supported = [
            true,
            has!("avx2") && has!("popcnt"),
            has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl"),
            has!("avx512vpopcntdq") && has!("avx512bitalg"),
        ];
        &PATHS[..supported.iter().take_while(|&&yes| yes).count()]
    }
    #[cfg(not(target_arch = "x86_64"))]
    &PATHS[..1]
}

/// Uses the named path from now on. Returns false if this processor lacks it.
pub fn choose(name: &str) -> bool {
    let found = available().iter().position(|&path| path == name);
    found.inspect(|&index| CHOSEN.store(index as u8, Relaxed)).is_some()
}

/// The place of the chosen path in `PATHS`.
#[inline(always)]
pub fn level() -> u8 {
    CHOSEN.load(Relaxed)
}

pub fn chosen() -> &'static str {
    PATHS[usize::from(CHOSEN.load(Relaxed))]
}

/// Runs `kernel` with the chosen vector instructions, unless there is only one lane.
///
/// The output is a parameter rather than a capture, so that the compiler knows that nothing
/// else points at it. Mark a kernel of more than a few lines `#[inline(always)]`.
#[inline(always)]
pub fn run<const N: usize, O: ?Sized, R>(out: &mut O, kernel: impl FnOnce(&mut O) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if N > 1 {
        // SAFETY: `choose` stores only paths whose features were detected.
        match CHOSEN.load(Relaxed) {
            1 => return unsafe { avx2(out, kernel) },
            2 => return unsafe { avx512(out, kernel) },
            3 => return unsafe { avx512_popcount(out, kernel) },
            _ => return portable(out, kernel),
        }
    }
    kernel(out)
}

macro_rules! path {
    ($name:ident $(, $features:literal)?) => {
        #[cfg(target_arch = "x86_64")]
        $(#[target_feature(enable = $features)])?
        #[inline(never)]
        fn $name<O: ?Sized, R>(out: &mut O, kernel: impl FnOnce(&mut O) -> R) -> R {
            kernel(out)
        }
    };
}

path!(portable);
path!(avx2, "avx2,popcnt");
path!(avx512, "avx512f,avx512bw,avx512dq,avx512vl,popcnt");
path!(avx512_popcount, "avx512f,avx512bw,avx512dq,avx512vl,avx512vpopcntdq,avx512bitalg,popcnt");
