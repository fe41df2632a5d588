//! For tests: a panic on demand, in the few functions that all inspection passes through.

use std::cell::Cell;

thread_local! {
    static PASSES_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Makes this thread panic, once, after so many more passes.
pub fn arm(passes: usize) {
    PASSES_LEFT.set(Some(passes));
}

/// Disarms the wire, and says whether it had gone off.
pub fn went_off() -> bool {
    PASSES_LEFT.take().is_none()
}

/// Marks a place that can be made to panic.
pub fn pass() {
    let left = PASSES_LEFT.get();
    PASSES_LEFT.set(left.and_then(|left| left.checked_sub(1)));
    assert_ne!(left, Some(0), "the tripwire went off");
}
