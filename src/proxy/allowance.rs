//! The cap on the sum of all buffered bodies.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::telemetry::Metrics;

/// How many bytes may be buffered at once.
pub struct Allowance {
    limit: usize,
    used: AtomicUsize,
    metrics: Arc<Metrics>,
}

/// Bytes taken from the allowance, which go back when this is dropped.
pub struct Share {
    allowance: Arc<Allowance>,
    bytes: usize,
}

impl Allowance {
    pub fn new(limit: usize, metrics: Arc<Metrics>) -> Self {
        Self { limit, used: AtomicUsize::new(0), metrics }
    }

    /// Whether so much is buffered that memory is worth more than CPU.
    pub fn is_crowded(&self) -> bool {
        self.used.load(Ordering::Relaxed) > self.limit / 16
    }

    /// An empty share.
    pub fn share(self: &Arc<Self>) -> Share {
        Share { allowance: Arc::clone(self), bytes: 0 }
    }
}

impl Share {
    /// Takes `bytes` more, unless that would pass the cap.
    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        let Allowance { limit, used, metrics } = &*self.allowance;
        let add = |used: usize| used.checked_add(bytes).filter(|sum| sum <= limit);
        let Ok(before) = used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add) else { return false };
        self.bytes += bytes;
        metrics.buffered_bytes(before + bytes);
        true
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let before = self.allowance.used.fetch_sub(self.bytes, Ordering::Relaxed);
            self.allowance.metrics.buffered_bytes(before - self.bytes);
        }
    }
}
