//! The calls of a transcript, from their opening to their final arguments.

use std::borrow::Cow;
use std::ops::Range;

use super::{Transcript, append};
use crate::conversation::Call;
use crate::wire::Edit;
use crate::wire::json::Json;

/// What each call is taken to weigh besides its text.
const CALL_WEIGHT: usize = 256;

/// How many calls back a delta may reach when calls are interleaved.
const CALLS_IN_REACH: usize = 256;

/// A call, and where it was found.
#[derive(Debug)]
pub struct SeenCall {
    pub call: Call<'static>,
    /// The index by which later deltas name it.
    pub index: Option<u64>,
    pub site: Site,
}

/// Where a call lies in the body or frame data that opened it.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub element: Range<usize>,
    /// The closing bracket of the array that holds the element.
    pub list_end: usize,
}

impl Site {
    pub fn of(element: Json, list: Json, data: &[u8]) -> Self {
        Self { element: element.range_in(data), list_end: list.range_in(data).end - 1 }
    }
}

impl Transcript {
    /// The calls that have begun.
    pub fn call_count(&self) -> usize {
        self.calls.len()
    }

    pub fn call(&self, index: usize) -> Option<&Call<'static>> {
        self.calls.get(index).map(|seen| &seen.call)
    }

    /// How many calls, from the first, have their final arguments.
    pub fn closed_calls(&self) -> usize {
        self.progress.closed_calls
    }

    /// The last call, if its arguments are still arriving.
    pub fn open_call(&self) -> Option<&Call<'static>> {
        self.calls[self.closed_calls()..].last().map(|seen| &seen.call)
    }

    /// A call began before the last one was whole, so the stream has no call boundary to be cut at.
    pub fn is_interleaved(&self) -> bool {
        self.interleaved
    }

    /// Adds a call that came whole.
    pub(in crate::wire) fn add_call(&mut self, call: Call, site: Site) {
        self.begin_call(call, None, site);
        self.close_calls();
    }

    pub(in crate::wire) fn begin_call(&mut self, call: Call, index: Option<u64>, site: Site) {
        self.interleaved |= self.open_call().is_some();
        self.calls.push(SeenCall { call: Call::default(), index, site });
        self.kept += CALL_WEIGHT;
        self.set_call(self.calls.len() - 1, call);
    }

    pub(in crate::wire) fn set_call(&mut self, number: usize, Call { id, name, arguments }: Call) {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        self.kept += id.len() + name.len() + arguments.len();
        self.calls[number].call = Call { id: own(id), name: own(name), arguments: own(arguments) };
    }

    /// Keeps the first name that is not empty.
    pub(in crate::wire) fn name_call(&mut self, number: usize, name: &str) {
        let known = &mut self.calls[number].call.name;
        if known.is_empty() {
            self.kept += name.len();
            known.to_mut().push_str(name);
        }
    }

    pub(in crate::wire) fn set_arguments(&mut self, number: usize, arguments: String) {
        self.kept += arguments.len();
        self.calls[number].call.arguments = arguments.into();
    }

    /// The latest call that the stream knows by `index`; without an index, the latest of all.
    pub(in crate::wire) fn find_call(&self, index: Option<u64>) -> Option<usize> {
        let mut recent = self.calls.iter().enumerate().rev().take(CALLS_IN_REACH);
        recent.find(|(_, seen)| index.is_none() || seen.index == index).map(|(number, _)| number)
    }

    /// [`find_call`](Self::find_call), unless that call is known to be complete.
    pub(in crate::wire) fn find_open_call(&self, index: Option<u64>) -> Option<usize> {
        self.find_call(index).filter(|&number| number >= self.closed_calls() || self.interleaved)
    }

    pub(in crate::wire) fn add_arguments(&mut self, number: usize, fragment: Option<Json>) {
        self.interleaved |= number + 1 < self.calls.len();
        self.kept += append(self.calls[number].call.arguments.to_mut(), fragment);
    }

    pub(in crate::wire) fn close_calls(&mut self) {
        self.progress.closed_calls = self.calls.len();
    }

    /// Closes call `number` and those before it.
    pub(in crate::wire) fn close_calls_to(&mut self, number: usize) {
        self.progress.closed_calls = self.closed_calls().max(number + 1);
    }

    /// Keeps the first `keep` calls, and gives the edit that removes what follows the last of them in its array.
    pub(in crate::wire) fn drop_calls(&mut self, keep: usize) -> Option<Edit> {
        self.calls.truncate(keep);
        self.close_calls();
        let Site { element, list_end } = &self.calls.last()?.site;
        Some(Edit { range: element.end..*list_end, bytes: Vec::new() })
    }

    /// The edit that puts `json` before the first call, in its array.
    pub(in crate::wire) fn before_calls(&self, json: &str) -> Option<Edit> {
        Some(Edit::insert(self.calls.first()?.site.element.start, format!("{json},")))
    }
}
