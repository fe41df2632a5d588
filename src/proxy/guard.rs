//! Keeps a panic in inspection from costing more than that inspection.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::case::Case;

/// The result of `inspect`, or `None` if it panics, which is counted.
pub fn unless_panic<T>(case: &Case, inspect: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(inspect)).inspect_err(|_| case.shared().metrics.uninspected("panic")).ok()
}
