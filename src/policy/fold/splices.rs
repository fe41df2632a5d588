//! What the proxy puts into a history or takes out of it, and where.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::repeats::{Repeats, Rewind};
use crate::conversation::StepNumber;

/// The most notes and notice items tracked in one history. Later loops get no note, but are still halted.
const MOST_SPLICES: usize = 256;

/// The changes to one request's history. Places and text are left out of the stored form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Splices {
    /// The step after which this turn's notice is due.
    pub notice_at: Option<StepNumber>,
    /// The provider refused the conversation with the prevention hint in it.
    pub hint_refused: bool,
    /// The step after which the fallback model last got the run out of a loop.
    pub fallback_at: Option<StepNumber>,
    /// Notes, in order.
    #[serde(skip)]
    pub notes: Vec<Note>,
    /// Items that the proxy wrote, which the provider must not see.
    #[serde(skip)]
    pub own_items: Vec<Range<usize>>,
    /// Where the last item that was read ends in the history.
    #[serde(skip)]
    pub read_to: usize,
    /// The item that a note after the latest step attaches to.
    #[serde(skip)]
    pub(super) anchor: Option<Range<usize>>,
    /// The start of the task, for notes to quote.
    #[serde(skip)]
    pub(super) task: Arc<str>,
    /// The start of the calls at the latest finding, for the halt to quote.
    #[serde(skip)]
    pub last_calls: Arc<str>,
    #[serde(skip)]
    pub(super) repeats: Repeats,
}

/// A note and its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// The step that it follows.
    pub step: StepNumber,
    /// The history item that it attaches to.
    pub anchor: Range<usize>,
    /// What it says.
    pub text: Arc<str>,
    /// It tells the model to wrap up.
    pub is_about_budget: bool,
    /// The repeats that are taken out with it.
    pub rewind: Option<Rewind>,
}

impl Splices {
    /// Roughly the bytes that the notes occupy.
    pub(super) fn weight(&self) -> usize {
        self.notes.iter().map(|note| note.text.len() + size_of::<Note>()).sum::<usize>() + self.repeats.weight()
    }

    pub(super) fn add_own_items(&mut self, items: Vec<Range<usize>>) {
        let room = MOST_SPLICES.saturating_sub(self.own_items.len());
        self.own_items.extend(items.into_iter().take(room));
    }

    /// Adds a note after `step`, which is the latest, unless it has one or can take none. Returns whether it did.
    pub(super) fn add_note(&mut self, step: StepNumber, text: &str, is_about_budget: bool) -> bool {
        let Some(anchor) = self.anchor.clone() else { return false };
        if self.has_note_since(step) || self.notes.len() >= MOST_SPLICES {
            return false;
        }
        self.notice_at.get_or_insert(step);
        self.notes.push(Note { step, anchor, text: text.into(), is_about_budget, rewind: None });
        true
    }

    /// The note after `step`, which is the latest.
    pub(super) fn note_at(&mut self, step: StepNumber) -> Option<&mut Note> {
        self.notes.last_mut().filter(|note| note.step == step)
    }

    /// Whether a later note's rewind takes out the step of `note`, or its place.
    pub fn is_rewound(&self, note: &Note) -> bool {
        let mut later = self.notes.iter().filter(|later| later.step > note.step).filter_map(|it| it.rewind.as_ref());
        later.any(|Rewind { inner, tail }| {
            let mut cuts = inner.iter().chain(tail.iter().flat_map(|tail| [&tail.span, &tail.anchor]));
            cuts.any(|cut| cut.contains(&note.anchor.start))
        })
    }

    /// Whether a note follows `step` or a later one.
    pub fn has_note_since(&self, step: StepNumber) -> bool {
        self.notes.last().is_some_and(|note| note.step >= step)
    }

    /// Takes out the notes that follow step `first` or a later one, up to the `latest`.
    pub(super) fn drop_notes(&mut self, first: StepNumber, latest: StepNumber) {
        self.notes.retain(|note| note.step < first);
        // The notice would say that the model has been told.
        self.notice_at.take_if(|step| *step == latest);
    }

    /// What holds for the next request of a history that the provider keeps, which has none of this one's items.
    pub(super) fn without_places(self) -> Self {
        let Self { notice_at, hint_refused, fallback_at, task, .. } = self;
        Self { notice_at, hint_refused, fallback_at, task, ..Self::default() }
    }
}
