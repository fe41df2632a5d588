//! The one place where panics are caught.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// The result of `work`, or `None` if it panics. The caller must not trust what `work` was changing.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}
