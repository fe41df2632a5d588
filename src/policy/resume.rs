//! Folds a request's history, from its start or from a state that an earlier request left.

use std::sync::Arc;

use super::fold::{Fold, FoldInputs};
use super::steps::{RawStep, Steps};
use crate::wire::Request;

/// How many of the latest step boundaries are kept. Clients rewrite their last messages, above all to move cache
/// markers, so the next request may match only an earlier one.
const BOUNDARIES_KEPT: usize = 3;
/// Boundaries further than this many items from the end are not worth a copy of the state.
const ITEMS_FROM_END: usize = 6;

/// The state at the end of a step, and that place in the history's bytes.
#[derive(Clone)]
pub struct Boundary {
    /// Where the step's last item ends.
    pub offset: usize,
    /// The state there.
    pub fold: Arc<Fold>,
}

/// A folded request.
pub struct Folded {
    /// The state after the whole history.
    pub fold: Arc<Fold>,
    /// The latest boundaries that were passed on the way.
    pub boundaries: Vec<Boundary>,
}

impl Folded {
    /// Folds the whole of `request` onto `start`: an empty state, or that of a history which the provider holds.
    pub fn onto(start: Fold, request: &Request<'_>, inputs: FoldInputs<'_>) -> Self {
        let mut steps = Steps::new(request, 0);
        let first = steps.next();
        Self::run(start, first, steps, inputs)
    }

    /// Folds the whole of `request`, unless it has no reply yet: such a history can have no verdict.
    pub fn once_begun(request: &Request<'_>, inputs: FoldInputs<'_>) -> Option<Self> {
        let mut steps = Some(Steps::new(request, 0)).filter(|steps| steps.items_left() > 1)?;
        let first = steps.next().filter(|first| first.reply.is_some() || !steps.is_done())?;
        Some(Self::run(Fold::default(), Some(first), steps, inputs))
    }

    /// Folds what follows `from`. Returns `None` where the step that ended there has been extended since.
    pub fn resume(from: &Boundary, request: &Request<'_>, inputs: FoldInputs<'_>) -> Option<Self> {
        let mut steps = Steps::new(request, from.offset);
        match steps.next() {
            None => Some(Self { fold: Arc::clone(&from.fold), boundaries: Vec::new() }),
            Some(step) if step.reply.is_none() => None,
            first => Some(Self::run(Fold::clone(&from.fold), first, steps, inputs)),
        }
    }

    fn run<'a>(
        mut fold: Fold,
        mut next: Option<RawStep<'a>>,
        mut steps: Steps<'_, 'a>,
        inputs: FoldInputs<'_>,
    ) -> Self {
        let mut boundaries = Vec::new();
        let mut end = None;
        while let Some(step) = next {
            let answered = step.reply.is_some() && step.anchor.is_some();
            end = answered.then_some(step.end);
            fold.push(step, steps.is_done(), inputs);
            if let Some(offset) = end.filter(|_| !steps.is_done() && steps.items_left() <= ITEMS_FROM_END) {
                boundaries.push(Boundary { offset, fold: Arc::new(fold.clone()) });
            }
            next = steps.next();
        }
        let fold = Arc::new(fold);
        boundaries.extend(end.map(|offset| Boundary { offset, fold: Arc::clone(&fold) }));
        boundaries.drain(..boundaries.len().saturating_sub(BOUNDARIES_KEPT));
        Self { fold, boundaries }
    }
}
