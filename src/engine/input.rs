//! What a front end can give the engine to judge.

use std::sync::Arc;

use super::History;
use crate::detect::{Count, Rule};
use crate::policy::{Fold, FoldInputs, Purpose, RawStep, quote_calls};
use crate::wire::{Api, Envelope};

pub enum Input<'a, 'b> {
    /// A request that carries its history, or names one that the provider holds.
    History(&'b History<'a>),
    /// One more step of a run whose state the front end has kept.
    Step(&'b mut NextStep<'a>),
    /// A call to `model` that could not be read. If it may have a history, this is what `hides` that.
    Unread { api: Api, model: &'a str, hides: Option<&'static str> },
}

pub struct NextStep<'a> {
    pub api: Api,
    pub model: &'a str,
    /// The state of the run, as its last judgement left it.
    pub before: Arc<Fold>,
    pub step: RawStep<'a>,
    /// No other follows.
    pub is_last: bool,
    /// Set by the engine, if this made a step: the rule that judged it, and where the counts stand.
    pub explanation: Option<(&'static Rule, Vec<Count>)>,
}

impl Input<'_, '_> {
    pub(super) fn envelope(&self) -> (Api, Envelope) {
        let bare = |model: &str| Envelope { model: model.to_owned(), ..Envelope::default() };
        match self {
            Self::History(history) => (history.request.api, history.request.envelope.clone()),
            Self::Step(next) => (next.api, bare(next.model)),
            Self::Unread { api, model, .. } => (*api, bare(model)),
        }
    }

    pub(super) fn purpose(&self) -> Purpose {
        match self {
            Self::History(history) if history.request.envelope.continues_own_reply() => Purpose::AfterHaltMessage,
            Self::History(history) if history.request.envelope.side_call => Purpose::SideCall,
            Self::History(_) | Self::Step(_) => Purpose::NextStep,
            Self::Unread { .. } => Purpose::Unread,
        }
    }

    /// The state after it, if it shows any. A history goes on from `chain` where the provider holds its start, and is
    /// folded even without a step if it `is_needed` later.
    pub(super) fn fold(&mut self, chain: Option<&Fold>, is_needed: bool, inputs: FoldInputs<'_>) -> Option<Arc<Fold>> {
        match self {
            Self::History(history) => history.fold(chain, is_needed, inputs),
            Self::Step(next) => {
                let mut fold = Fold::clone(&next.before);
                next.explanation = fold.push(next.step.clone(), next.is_last, inputs);
                Some(Arc::new(fold))
            }
            Self::Unread { .. } => None,
        }
    }

    /// The start of the calls that the model made last.
    pub(super) fn last_calls(&self) -> Option<String> {
        match self {
            Self::History(history) => Some(quote_calls(&history.request.last_calls()?)),
            Self::Step(next) => Some(quote_calls(&next.step.reply.as_ref()?.calls)),
            Self::Unread { .. } => None,
        }
    }
}
