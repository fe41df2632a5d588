//! The changes that the proxy makes to a request, as splices into the client's own bytes.

use std::ops::Range;

use super::Sent;
use crate::policy::{Fold, Note, Policy, Rewind};
use crate::wire::{self, Edit, Request};

/// Which of a conversation's notes a request carries, from the fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notes {
    /// None, and no hint: the client's own request.
    None,
    /// None, but the hint.
    OnlyHint,
    /// Those that the provider has seen before.
    Earlier,
    /// Also the one after the latest step, but without its rewind.
    Unrewound,
    All,
}

/// How one attempt differs from the client's request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Changes {
    /// The notes to put in, each with its rewind.
    pub notes: Notes,
    /// How many temperature steps to add.
    pub temperature_steps: u32,
    pub fallback_model: bool,
    /// Leave out earlier thinking blocks.
    pub drop_thinking: bool,
    /// Ask the stream for its usage.
    pub include_usage: bool,
}

/// A changed request.
#[derive(Default)]
pub struct Rewritten {
    /// The new body, where it differs.
    pub body: Option<Vec<u8>>,
    /// The new path and query, where the model is named there.
    pub target: Option<String>,
    pub sent: Sent,
}

/// A note where it goes in this request, and the steps that go out with it.
struct Placed<'a> {
    note: &'a Note,
    anchor: Range<usize>,
    cuts: Vec<Range<usize>>,
}

impl Changes {
    /// Only `notes`.
    pub fn with(notes: Notes) -> Self {
        Self { notes, temperature_steps: 0, fallback_model: false, drop_thinking: false, include_usage: false }
    }

    /// Whether the request goes out exactly as the client sent it, which is known without reading it again.
    pub fn is_empty(self, fold: &Fold, policy: &Policy) -> bool {
        let has_splices =
            !fold.splices.notes.is_empty() || !fold.splices.own_items.is_empty() || has_hint(fold, policy);
        self == Self::with(self.notes) && (self.notes == Notes::None || !has_splices)
    }

    /// Applies the changes to `request`, which was sent to `target`.
    pub fn apply(self, request: &Request<'_>, target: &str, fold: &Fold, policy: &Policy) -> Rewritten {
        let (ladder, mut rewritten) = (&policy.settings.ladder, Rewritten::default());
        let placed = self.place_notes(request, fold);
        let mut edits =
            if self.notes == Notes::None { Vec::new() } else { history_edits(request, &placed, fold, policy) };
        if self.drop_thinking {
            edits.extend(request.drop_thinking());
        }
        if !edits.is_empty() {
            rewritten.sent = Sent::Edited;
        }
        if placed.last().is_some_and(|last| last.note.step == fold.outline.steps && !last.cuts.is_empty()) {
            rewritten.sent = Sent::Rewound;
        }
        if let Some(edit) = request.temperature(ladder.temperature_step * f64::from(self.temperature_steps)) {
            edits.push(edit);
            rewritten.sent = Sent::Warmer;
        }
        if let Some(model) = ladder.fallback_model.as_deref()
            && self.fallback_model
            && model != request.envelope.model
        {
            let edit = request.model(model);
            rewritten.target = wire::target_with_model(request.api, target, model);
            if edit.is_some() || rewritten.target.is_some() {
                rewritten.sent = Sent::OtherModel;
            }
            edits.extend(edit);
        }
        edits.extend(self.include_usage.then(|| request.include_usage()));
        Rewritten { body: (!edits.is_empty()).then(|| wire::splice(request.body, &edits)), ..rewritten }
    }

    fn place_notes<'a>(self, request: &Request<'_>, fold: &'a Fold) -> Vec<Placed<'a>> {
        let place = |note: &'a Note| {
            let is_fresh = note.step == fold.outline.steps;
            if self.notes < if is_fresh { Notes::Unrewound } else { Notes::Earlier } {
                return None;
            }
            // Where the provider holds the history, what is left out here is not gone.
            let may_rewind = !request.envelope.is_chained() && (self.notes == Notes::All || !is_fresh);
            let rewind = if may_rewind { note.rewind.as_ref() } else { None };
            let anchor =
                rewind.and_then(|rewind| rewind.tail.as_ref()).map_or(&note.anchor, |tail| &tail.anchor).clone();
            let cuts = rewind.map(|rewind| cuts(request, rewind, anchor.end)).unwrap_or_default();
            Some(Placed { note, anchor, cuts })
        };
        fold.splices.notes.iter().filter_map(place).collect()
    }
}

/// What `rewind` takes out of `request`, whose last step that stays ends at `kept_to`. Thinking that is bound to the
/// history before it cannot follow a cut, so where there is some, only the tail goes.
fn cuts(request: &Request<'_>, Rewind { inner, tail }: &Rewind, kept_to: usize) -> Vec<Range<usize>> {
    let inner = match inner.first() {
        Some(first) if request.has_bound_thinking(first.end..kept_to) => &[],
        _ => &inner[..],
    };
    inner.iter().chain(tail.iter().map(|tail| &tail.span)).cloned().collect()
}

/// The rewinds, the notes that they leave, the removal of the proxy's own items, and the hint.
fn history_edits(request: &Request<'_>, placed: &[Placed<'_>], fold: &Fold, policy: &Policy) -> Vec<Edit> {
    let cuts = merged(placed.iter().flat_map(|placed| placed.cuts.iter().cloned()).collect());
    let stays = |item: &Range<usize>| !cuts.iter().any(|cut| cut.contains(&item.start));
    let mut edits: Vec<_> = cuts.iter().map(|cut| request.drop_steps(cut.clone())).collect();
    for (index, Placed { note, anchor, .. }) in placed.iter().enumerate() {
        let is_replaced = placed[index + 1..].iter().any(|later| later.anchor == *anchor);
        if stays(anchor) && !is_replaced {
            let edit = request.note(anchor.clone(), &note.text);
            edits.extend(edit.map(|edit| {
                if *anchor == note.anchor { edit } else { request.with_cache_marker(edit, note.anchor.clone()) }
            }));
        }
    }
    edits.extend(fold.splices.own_items.iter().filter(|item| stays(item)).map(|item| request.drop_item(item.clone())));
    if has_hint(fold, policy) {
        edits.extend(request.hint(&policy.settings.wording.hint()));
    }
    edits
}

/// `spans` in order, with those that overlap joined.
fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

fn has_hint(fold: &Fold, policy: &Policy) -> bool {
    policy.settings.ladder.prevention_hint && !fold.splices.hint_refused
}
