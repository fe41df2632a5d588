//! The cap on a sum of buffers. Requests have one and open replies another, so that neither crowds out the other.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use prometheus::IntGauge;
use tokio::sync::Notify;

/// How often the log repeats one consequence of a shortage.
const WARNING_INTERVAL: Duration = Duration::from_mins(1);

/// How many bytes may be buffered at once.
pub struct MemoryBudget {
    limit: usize,
    used: AtomicUsize,
    /// Those who wait for room take turns, and only the first listens to `freed`.
    queue: tokio::sync::Mutex<()>,
    freed: Notify,
    /// When each consequence was last logged. They are a few constants.
    warned: Mutex<Vec<(&'static str, Instant)>>,
    /// The sum of all budgets' bytes.
    gauge: IntGauge,
}

/// A part of a budget, in eighths.
#[derive(Clone, Copy)]
pub enum Level {
    Quarter = 2,
    Half = 4,
    ThreeQuarters = 6,
    Full = 8,
}

/// Bytes taken from the budget, which go back when this is dropped.
pub struct MemoryPermit {
    budget: Arc<MemoryBudget>,
    bytes: usize,
}

/// Bytes that keep their reservation for as long as anything refers to them.
struct Counted {
    bytes: Bytes,
    _reserved: MemoryPermit,
}

impl MemoryBudget {
    pub fn new(limit: usize, gauge: &IntGauge) -> Arc<Self> {
        let (used, queue, freed, warned) = Default::default();
        Arc::new(Self { limit, used, queue, freed, warned, gauge: gauge.clone() })
    }

    /// The bytes that fit up to `level`.
    pub fn up_to(&self, level: Level) -> usize {
        self.limit / Level::Full as usize * level as usize
    }

    pub fn is_above(&self, level: Level) -> bool {
        self.used.load(Ordering::Relaxed) > self.up_to(level)
    }

    /// An empty reservation.
    pub fn reserve(self: &Arc<Self>) -> MemoryPermit {
        MemoryPermit { budget: Arc::clone(self), bytes: 0 }
    }

    /// Counts `bytes` whether or not there is room, for a copy that is about to be sent. New requests make way for it.
    pub fn overdraw(self: &Arc<Self>, bytes: Vec<u8>) -> Bytes {
        self.used.fetch_add(bytes.len(), Ordering::Relaxed);
        self.gauge.add(bytes.len().cast_signed() as i64);
        MemoryPermit { budget: Arc::clone(self), bytes: bytes.len() }.attach(bytes.into())
    }

    /// Logs what is given up for lack of room, but not for every request.
    pub fn warn(&self, consequence: &'static str) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warned.retain(|(_, at)| at.elapsed() < WARNING_INTERVAL);
        if warned.iter().all(|(known, _)| *known != consequence) {
            warned.push((consequence, Instant::now()));
            tracing::warn!("limits.buffered_bytes is running out: {consequence}");
        }
    }
}

impl MemoryPermit {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Grows to at least `bytes`, unless that would fill the budget past `level`.
    #[must_use]
    pub fn grow_to(&mut self, bytes: usize, level: Level) -> bool {
        if bytes <= self.bytes {
            return true;
        }
        let ceiling = self.budget.up_to(level);
        let add = |used: usize| used.checked_add(bytes - self.bytes).filter(|sum| *sum <= ceiling);
        let fits = self.budget.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok();
        if fits {
            self.budget.gauge.add((bytes - std::mem::replace(&mut self.bytes, bytes)).cast_signed() as i64);
        }
        fits
    }

    /// Grows to at least `bytes` as soon as there is room, unless that takes longer than `patience`.
    pub async fn wait_to_grow_to(&mut self, bytes: usize, patience: Duration) -> bool {
        if self.grow_to(bytes, Level::Full) {
            return true;
        }
        let budget = Arc::clone(&self.budget);
        let room = async {
            let _turn = budget.queue.lock().await;
            while !self.grow_to(bytes, Level::Full) {
                budget.freed.notified().await;
            }
        };
        bytes <= budget.up_to(Level::Full) && tokio::time::timeout(patience, room).await.is_ok()
    }

    /// Gives back all beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.budget.used.fetch_sub(self.bytes - bytes, Ordering::Relaxed);
            self.budget.gauge.sub((std::mem::replace(&mut self.bytes, bytes) - bytes).cast_signed() as i64);
            self.budget.freed.notify_one();
        }
    }

    /// Ties the reservation to `bytes`, so that it goes back when the last copy of them is dropped, wherever that is.
    pub fn attach(mut self, bytes: Bytes) -> Bytes {
        self.shrink_to(bytes.len());
        if self.bytes == 0 { bytes } else { Bytes::from_owner(Counted { bytes, _reserved: self }) }
    }
}

impl Drop for MemoryPermit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_mins(1);

    #[tokio::test(start_paused = true)]
    async fn room_is_waited_for_until_the_last_copy_of_other_bytes_is_dropped() {
        let budget = MemoryBudget::new(80, &crate::telemetry::Metrics::new().buffered_bytes);
        let bytes = budget.overdraw(vec![0; 60]);
        let copy = bytes.slice(..1);
        drop(bytes);
        let mut reserved = budget.reserve();
        assert!(!reserved.wait_to_grow_to(30, PATIENCE).await);
        let (grew, ()) = tokio::join!(reserved.wait_to_grow_to(30, PATIENCE), async { drop(copy) });
        assert!(grew && budget.is_above(Level::Quarter) && !budget.is_above(Level::Half));
    }
}
