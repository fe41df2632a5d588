//! Keeps a panic in inspection from costing more than that inspection.

#[cfg(test)]
mod tests;

use super::case::Case;
use crate::policy::contain;

/// The result of `inspect`, or `None` if it panics, which is counted.
pub fn unless_panic<T>(case: &Case, inspect: impl FnOnce() -> T) -> Option<T> {
    let result = contain(inspect);
    if result.is_none() {
        count_panic(case);
    }
    result
}

/// Counts a panic that was contained.
pub fn count_panic(case: &Case) {
    case.shared().metrics.uninspected("panic");
}
