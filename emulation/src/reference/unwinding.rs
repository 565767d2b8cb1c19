//! Carries a panic past a C library's frames, through which it would abort the process.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

#[derive(Default)]
pub struct HeldPanic(RefCell<Option<Box<dyn Any + Send>>>);

impl HeldPanic {
    /// The result of `work`, unless it panics. After a panic no more work is done, since it may have
    /// left anything half changed.
    pub fn shield<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.0.borrow().is_some() {
            return None;
        }
        catch_unwind(AssertUnwindSafe(work)).map_err(|panic| self.0.replace(Some(panic))).ok()
    }

    /// Goes on with the panic, if there was one. Call it once the library has returned.
    pub fn resume(&self) {
        if let Some(panic) = self.0.take() {
            resume_unwind(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    extern "C" fn hook(held: &HeldPanic, fails: bool) -> bool {
        held.shield(|| assert!(!fails, "in a hook")).is_some()
    }

    #[test]
    fn a_panic_in_a_hook_surfaces_after_it() {
        let held = HeldPanic::default();
        assert_eq!([false, true, false].map(|fails| hook(&held, fails)), [true, false, false]);
        let panic = catch_unwind(AssertUnwindSafe(|| held.resume())).unwrap_err();
        assert_eq!(panic.downcast_ref::<&str>(), Some(&"in a hook"));
    }
}
