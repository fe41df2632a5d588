//! Reads and folds a request's history through the memo.

use std::hash::Hash;
use std::sync::Arc;

use crate::conversation::{Fingerprint, Scope};
use crate::policy::{Activity, Fold, FoldInputs, Folded};
use crate::proxy::exchange::Shared;
use crate::store::{Hashed, Known};
use crate::wire::{Api, Head, Request, Unreadable};

/// A history shorter than this is folded faster than it is filed.
const WORTH_KEEPING: usize = 2048;

/// A request, with the prefixes of its history that were seen before.
pub struct History<'a> {
    pub request: Request<'a>,
    /// Even a history without a step is needed, to be compared with others.
    pub is_compared: bool,
    shared: &'a Shared,
    hashed: Option<Hashed<'a>>,
    known: Vec<Known>,
}

impl<'a> History<'a> {
    /// Finishes reading `body`. The memo comes first, since the model, and so the policy, may follow the history.
    pub fn read(
        shared: &'a Shared,
        scope: Scope,
        api: Api,
        head: Head<'a>,
        body: &'a [u8],
    ) -> Result<Self, Unreadable> {
        let bytes = &body[head.history_start()..];
        let hashed = (bytes.len() >= WORTH_KEEPING).then(|| Hashed::new(scope.0.and(api.as_str()), bytes));
        let known = hashed.as_ref().map(|hashed| shared.memo.find(hashed, None)).unwrap_or_default();
        let request = head.finish(known.first().map_or(0, |known| known.boundary.offset))?;
        Ok(Self { request, is_compared: false, shared, hashed, known })
    }

    /// The state after the whole history, which goes on from `chain` where the provider holds its start.
    pub fn fold(&self, chain: Option<&Fold>, generation: u64, inputs: FoldInputs<'_>) -> Arc<Fold> {
        if let Some(chain) = chain {
            return Folded::onto(chain.clone(), &self.request, inputs).fold;
        }
        let Some(hashed) = &self.hashed else { return self.fold_cold(inputs).fold };
        let (memo, variant) = (&self.shared.memo, variant((generation, &inputs.policy.members, inputs.events)));
        let searched;
        let known = if self.known.iter().all(|known| known.is_for(variant)) {
            &self.known
        } else {
            searched = memo.find(hashed, Some(variant));
            &searched
        };
        let resume = |known: &Known| Folded::resume(&known.boundary, &self.request, inputs);
        let resumed = known.iter().find_map(|known| Some((Some(known), resume(known)?)));
        let (from, folded) = resumed.unwrap_or_else(|| (None, self.fold_cold(inputs)));
        if inputs.events.is_empty() && folded.fold.outline.steps > 0 {
            self.shared.metrics.memo(from.is_some());
        }
        memo.keep(hashed, variant, from, folded.boundaries);
        folded.fold
    }

    /// Most first requests are also the last, so one is folded only if something is stored after its reply.
    fn fold_cold(&self, inputs: FoldInputs<'_>) -> Folded {
        let envelope = &self.request.envelope;
        if envelope.may_be_continued()
            || self.is_compared
            || self.shared.store.checkpoints().is_some()
            || Activity::needed_from_start(inputs.policy)
        {
            return Folded::onto(Fold::default(), &self.request, inputs);
        }
        Folded::once_begun(&self.request, inputs)
            .unwrap_or_else(|| Folded { fold: Arc::clone(&self.shared.no_steps), boundaries: Vec::new() })
    }
}

/// Stands for everything besides the history that a fold depends on. It never leaves this process.
fn variant(inputs: impl Hash) -> Fingerprint {
    Fingerprint(ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(inputs))
}
