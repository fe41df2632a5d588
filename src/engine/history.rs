//! Reads and folds a request's history through the memo.

use std::hash::Hash;
use std::sync::Arc;

use super::Engine;
use super::memo::{Hashed, Known};
use crate::conversation::{Fingerprint, Scope};
use crate::policy::{Fold, FoldInputs, Folded};
use crate::wire::{Api, Head, Request, Unreadable};

/// A history shorter than this is folded faster than it is filed.
const WORTH_KEEPING: usize = 2048;

/// A request, with the prefixes of its history that were seen before.
pub struct History<'a> {
    pub request: Request<'a>,
    engine: &'a Engine,
    /// That of the settings in force.
    generation: u64,
    hashed: Option<Hashed<'a>>,
    known: Vec<Known>,
}

impl Engine {
    /// Reads the `body` of a call to `target`. The memo comes first, since the model, and so the policy, may follow the
    /// history.
    pub fn read<'a>(
        &'a self,
        scope: Scope,
        generation: u64,
        api: Api,
        target: &'a str,
        body: &'a [u8],
    ) -> Result<History<'a>, Unreadable> {
        let head = Head::read(api, target, body)?;
        let bytes = &body[head.history_start()..];
        let hashed = (bytes.len() >= WORTH_KEEPING).then(|| Hashed::new(scope.0.and(api.as_str()), bytes));
        let known = hashed.as_ref().map(|hashed| self.memo.find(hashed, None)).unwrap_or_default();
        let request = head.finish(known.first().map_or(0, |known| known.boundary.offset))?;
        Ok(History { request, engine: self, generation, hashed, known })
    }
}

impl History<'_> {
    /// Most first requests are also the last, so a history without a step is folded only if it `is_needed`.
    pub(super) fn fold(&self, chain: Option<&Fold>, is_needed: bool, inputs: FoldInputs<'_>) -> Option<Arc<Fold>> {
        if let Some(chain) = chain {
            return Some(Folded::onto(chain.clone(), &self.request, inputs).fold);
        }
        let from_start = || {
            if is_needed || self.request.envelope.may_be_continued() {
                return Some(Folded::onto(Fold::default(), &self.request, inputs));
            }
            Folded::once_begun(&self.request, inputs)
        };
        let Some(hashed) = &self.hashed else { return Some(from_start()?.fold) };
        let (memo, variant) = (&self.engine.memo, variant((self.generation, &inputs.policy.members, inputs.events)));
        let searched;
        let known = if self.known.iter().all(|known| known.is_for(variant)) {
            &self.known
        } else {
            searched = memo.find(hashed, Some(variant));
            &searched
        };
        let resume = |known: &Known| Folded::resume(&known.boundary, &self.request, inputs);
        let resumed = known.iter().find_map(|known| Some((Some(known), resume(known)?)));
        let (from, folded) = resumed.or_else(|| Some((None, from_start()?)))?;
        if inputs.events.is_empty() && folded.fold.outline.steps > 0 {
            if from.is_some() { &self.engine.metrics.memo_hits } else { &self.engine.metrics.memo_misses }.inc();
        }
        memo.keep(hashed, variant, from, folded.boundaries);
        Some(folded.fold)
    }
}

/// Stands for everything besides the history that a fold depends on. It never leaves this process.
fn variant(inputs: impl Hash) -> Fingerprint {
    Fingerprint(ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(inputs))
}
