//! The bytes of a stream that are on their way to the client. Offsets count from the start of the output.

use std::ops::Range;

use bytes::Bytes;

/// The room that an empty buffer may keep, so that idle streams stay small.
pub const SPARE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Outbox {
    queue: Vec<u8>,
    /// The offset of the queue's first byte.
    start: usize,
    /// What lies before this offset is the client's, and cannot be taken back.
    released: usize,
}

impl Outbox {
    pub fn end(&self) -> usize {
        self.start + self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn held_bytes(&self) -> usize {
        self.end() - self.released
    }

    pub fn is_released(&self, offset: usize) -> bool {
        offset < self.released
    }

    /// Adds `bytes`, held, and says where they lie.
    pub fn write(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.end();
        self.queue.extend_from_slice(bytes);
        start..self.end()
    }

    pub fn release_to(&mut self, offset: usize) {
        self.released = self.released.max(offset);
    }

    /// Takes back everything from `offset` on, which must be held.
    pub fn retract(&mut self, offset: usize) {
        self.queue.truncate(offset - self.start);
    }

    /// The bytes in `range`, which must be held.
    pub fn held(&self, range: &Range<usize>) -> &[u8] {
        &self.queue[range.start - self.start..range.end - self.start]
    }

    /// Forgets everything, when the client gets the upstream's own chunks.
    pub fn clear(&mut self) {
        self.start = self.end();
        self.released = self.start;
        self.queue.clear();
        self.queue.shrink_to(SPARE_BYTES);
    }

    /// Removes what was released. If that is all there is and it is known to be `same`, no copy is made.
    pub fn take(&mut self, same: Option<Bytes>) -> Bytes {
        let length = self.released - self.start;
        let same = same.filter(|same| same.len() == length && self.queue.len() == length);
        let output = same.unwrap_or_else(|| Bytes::copy_from_slice(&self.queue[..length]));
        self.queue.drain(..length);
        self.start = self.released;
        if self.queue.is_empty() {
            self.queue.shrink_to(SPARE_BYTES);
        }
        output
    }
}
