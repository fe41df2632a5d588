//! A request's bytes, and what stands in for them once they are freed.

use std::sync::Arc;

use bytes::Bytes;

use crate::detect::Passages;
use crate::policy::{Sizes, contain, text_size};
use crate::proxy::exchange::{Level, MemoryBudget, MemoryPermit};
use crate::steer::Prompt;

/// A body larger than this is read on a thread of its own, so that other clients' streams go on.
const INLINE_BYTES: usize = 1 << 20;

/// A request's bytes. They count towards the budget for as long as anything refers to them.
pub struct RequestBody {
    /// As the client sent them.
    pub sent: Bytes,
    /// Without their content encoding.
    pub plain: Bytes,
    /// The size of the text in `plain`, which outlasts it.
    size: usize,
    is_kept: bool,
    /// What the runaway guard needs in their place.
    passages: Option<(Arc<Passages>, MemoryPermit)>,
}

impl RequestBody {
    pub fn new(sent: Bytes, plain: Bytes) -> Self {
        Self { size: text_size(&plain), sent, plain, is_kept: true, passages: None }
    }

    /// Whether reading it would hold up the worker's other streams.
    pub fn is_large(&self) -> bool {
        self.plain.len() > INLINE_BYTES
    }

    /// The sizes from which the tokens of a call are estimated, whose `reply` has so many bytes.
    pub fn sizes(&self, reply: usize) -> Sizes {
        Sizes { request: self.size, reply }
    }

    /// Whether the bytes are still there after the first attempt has been sent.
    pub fn is_kept(&self) -> bool {
        self.is_kept
    }

    /// Decides that they will not be.
    pub fn keep_only_until_sent(&mut self) {
        self.is_kept = false;
    }

    /// Frees the bytes, once nothing else refers to them.
    pub fn free(&mut self) {
        (self.sent, self.plain, self.is_kept) = (Bytes::new(), Bytes::new(), false);
    }

    /// Works out the passages, unless that is done. They are left out if even they find no room.
    pub async fn find_passages(&mut self, memory: &Arc<MemoryBudget>) {
        if self.passages.is_some() || self.plain.is_empty() {
            return;
        }
        let plain = self.plain.clone();
        let find = move || contain(|| Passages::of(&plain));
        let passages = if self.is_large() { tokio::task::spawn_blocking(find).await.ok().flatten() } else { find() };
        let Some(passages) = passages else { return };
        let mut reserved = memory.reserve();
        if reserved.grow_to(passages.weight(), Level::Full) {
            self.passages = Some((Arc::new(passages), reserved));
        } else {
            memory.warn("the runaway guard stands down for some streams");
        }
    }

    /// What the guards get.
    pub fn prompt(&self) -> Prompt {
        let passages = self.passages.as_ref().map(|(passages, _)| Arc::clone(passages));
        Prompt::new(self.is_kept.then(|| self.plain.clone()), passages)
    }
}
