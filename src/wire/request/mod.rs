//! Reads a request in two stages, so that the part of its history that was seen before is never scanned.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::OnceLock;

use super::fields::Fields;
use super::json::{self, Cursor, Json, Malformed};
use super::{Api, Envelope};
use crate::conversation::{Call, Part, ToolResult};

/// The most items that are split off one history.
const MAX_ITEMS: usize = 1_000_000;

/// Why a request cannot be inspected. It never quotes the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the body is not a JSON object in UTF-8, or is nested too deeply")]
    Malformed,
    #[error("the key `{0}` appears twice")]
    DuplicateKey(&'static str),
    #[error("there is no list of messages under `{0}`")]
    NoHistory(&'static str),
    #[error("the history has more than {MAX_ITEMS} items")]
    TooManyItems,
}

impl Unreadable {
    /// The reason as a metric label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Malformed | Self::DuplicateKey(_) => "malformed",
            Self::NoHistory(_) => "shape",
            Self::TooManyItems => "too_large",
        }
    }
}

impl From<Malformed> for Unreadable {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

/// Whose item of the history it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// Instructions, and whatever else is no part of a step.
    System,
    /// What the provider made of an earlier history. It cannot be read.
    Summary,
    /// Tool results or user-role content.
    Client,
    /// A whole reply, which opens a step.
    Model,
    /// A piece of a reply, which joins a model item directly before it.
    ModelPart,
    /// A piece of a reply with a call that the provider ran. The result of that call belongs to the reply too.
    Hosted,
    /// A reply that starts a script. The provider runs it, and asks the client for each call that it makes.
    Script,
    /// Further calls of a script, which the model had no part in.
    ScriptGoesOn,
    /// A notice that the proxy wrote. It is no evidence, and the provider does not know it.
    Own,
}

/// A request that has been read up to the first byte of its history.
#[derive(Clone, Debug)]
pub struct Head<'a> {
    api: Api,
    target: &'a str,
    body: &'a [u8],
    history_key: &'static str,
    cursor: Cursor<'a>,
    fields: Fields<'a>,
    wrapped: bool,
}

impl<'a> Head<'a> {
    /// Reads the fields before the history. `target` is the path with its query.
    pub fn read(api: Api, target: &'a str, body: &'a [u8]) -> Result<Self, Unreadable> {
        Self::read_until(api.dialect().history, api, target, body)
    }

    pub(super) fn read_until(key: &'static str, api: Api, target: &'a str, body: &'a [u8]) -> Result<Self, Unreadable> {
        let (cursor, fields) = (Cursor::new(body, 0), Fields::default());
        let mut head = Self { api, target, body, history_key: key, cursor, fields, wrapped: false };
        head.cursor.enter(b'{')?;
        if !head.read_fields(true)? {
            return Err(Unreadable::NoHistory(key));
        }
        match head.cursor.peek().ok_or(Unreadable::Malformed)? {
            first if first == b'[' || Some(first) == api.dialect().lone_item => Ok(head),
            _ => Err(Unreadable::NoHistory(key)),
        }
    }

    /// The offset in the body of the history's first byte.
    pub fn history_start(&self) -> usize {
        self.cursor.offset()
    }

    /// Reads the rest. The first `known` bytes of the history, which end with an item, are taken on trust.
    pub fn finish(mut self, known: usize) -> Result<Request<'a>, Unreadable> {
        let start = self.history_start();
        let (fresh, end) = split(self.body, start, known)?;
        self.cursor = Cursor::new(self.body, end);
        for _object in 0..=usize::from(self.wrapped) {
            if self.read_fields(false)? {
                return Err(Unreadable::DuplicateKey(self.history_key));
            }
        }
        self.cursor.end()?;
        let Self { api, target, body, fields, wrapped, .. } = self;
        let mut envelope = (api.dialect().envelope)(&fields, target, &body[start..end]);
        envelope.form.wrapped = wrapped;
        envelope.temperature = (api.dialect().temperature)(&fields).and_then(Json::as_f64);
        Ok(Request { api, body, envelope, fields, history: start..end, known, fresh, first_kept: OnceLock::new() })
    }

    /// Keeps fields until the history comes, which gives true, or the object ends.
    fn read_fields(&mut self, before_history: bool) -> Result<bool, Unreadable> {
        let dialect = self.api.dialect();
        while let Some(key) = self.cursor.next_key()? {
            if key == self.history_key {
                return Ok(true);
            }
            if before_history && !self.wrapped && dialect.wrapper == Some(&key) && self.cursor.peek() == Some(b'{') {
                self.cursor.enter(b'{')?;
                self.wrapped = true;
                continue;
            }
            let value = self.cursor.value()?;
            if let Some(wanted) = dialect.keys.iter().find(|wanted| **wanted == key) {
                self.fields.insert(wanted, value)?;
            }
        }
        Ok(false)
    }
}

/// A request whose history is split into items.
///
/// An item's span counts from the history's first byte, so it stays valid when the fields before the history change.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub api: Api,
    pub body: &'a [u8],
    pub envelope: Envelope,
    pub(super) fields: Fields<'a>,
    pub(super) history: Range<usize>,
    known: usize,
    /// The items after `known`.
    fresh: Vec<Json<'a>>,
    first_kept: OnceLock<usize>,
}

impl<'a> Request<'a> {
    /// A history with no request around it.
    pub(super) fn bare(api: Api, list: Json<'a>) -> Result<Self, Unreadable> {
        let body = list.raw().as_bytes();
        let (fresh, end) = split(body, 0, 0)?;
        let (envelope, fields, first_kept) = Default::default();
        Ok(Self { api, body, envelope, fields, history: 0..end, known: 0, fresh, first_kept })
    }

    /// The history as it was written.
    pub fn history(&self) -> &'a [u8] {
        &self.body[self.history.clone()]
    }

    /// The spans of the items after `from`, which is 0 or the end of an item.
    pub fn items(&self, from: usize) -> Vec<Range<usize>> {
        let history = self.history();
        let spans = |items: &[Json<'_>]| {
            items.iter().map(|item| item.range_in(history)).filter(|span| span.start >= from).collect()
        };
        if from >= self.known {
            return spans(&self.fresh);
        }
        split(history, 0, from).map(|(items, _)| spans(&items)).unwrap_or_default()
    }

    /// Appends what an item says to `parts`.
    pub fn read_item(&self, span: Range<usize>, parts: &mut Vec<Part<'a>>) -> Item {
        let known = parts.len();
        let item = self.item(span).map_or(Item::System, |item| (self.api.dialect().read_item)(item, parts));
        for part in &mut parts[known..] {
            // A tool's output is often JSON itself, and its encoder may have escaped every letter outside ASCII.
            if let Part::Result(ToolResult { text, .. }) | Part::User(text) = part {
                json::spell_out_letters(text);
            }
        }
        item
    }

    /// Appends the text of a system or developer message to `parts`, as if the user had sent it. Tells whether it is one.
    pub fn read_instruction(&self, span: Range<usize>, parts: &mut Vec<Part<'a>>) -> bool {
        let Some([Some(role), content]) = self.item(span).map(|item| item.pick(["role", "content"])) else {
            return false;
        };
        let is_instruction =
            matches!(self.api, Api::Chat | Api::Responses | Api::Ollama) && (role.is("system") || role.is("developer"));
        if is_instruction {
            parts.extend(super::content::blocks(content).map(super::content::user_part));
        }
        is_instruction
    }

    /// Whether the history holds the result of any call.
    pub fn has_results(&self) -> bool {
        self.items(0).into_iter().any(|span| self.parts(span).any(|part| matches!(part, Part::Result(_))))
    }

    /// The calls in the last item that has any.
    pub fn last_calls(&self) -> Option<Vec<Call<'a>>> {
        let call = |part| if let Part::Call(call) = part { Some(call) } else { None };
        let mut calls =
            self.items(0).into_iter().rev().map(|span| self.parts(span).filter_map(call).collect::<Vec<_>>());
        calls.find(|calls| !calls.is_empty())
    }

    fn parts(&self, span: Range<usize>) -> impl Iterator<Item = Part<'a>> {
        let mut parts = Vec::new();
        self.read_item(span, &mut parts);
        parts.into_iter()
    }

    pub(super) fn item(&self, span: Range<usize>) -> Option<Json<'a>> {
        let history = self.history();
        match self.fresh.binary_search_by_key(&span.start, |item| item.range_in(history).start) {
            Ok(index) => Some(self.fresh[index]),
            Err(_) => Json::parse(history.get(span)?).ok(),
        }
    }

    /// The items of a history that is a list, each scanned only when it is asked for.
    pub(super) fn listed(&self) -> impl Iterator<Item = Json<'a>> + use<'a> {
        let mut cursor = Cursor::new(self.history(), 0);
        let is_list = cursor.enter(b'[').is_ok();
        std::iter::from_fn(move || if is_list { cursor.next_element().ok()? } else { None })
    }

    /// Where the first item that is not the proxy's own starts, in the history.
    pub(super) fn first_kept(&self) -> usize {
        *self.first_kept.get_or_init(|| {
            let kept = self.listed().find(|&item| (self.api.dialect().read_item)(item, &mut Vec::new()) != Item::Own);
            kept.map_or(self.history.len(), |item| item.range_in(self.history()).start)
        })
    }
}

/// The items of the history at `start`, but for those in its first `known` bytes, and the offset of its end.
fn split(body: &[u8], start: usize, known: usize) -> Result<(Vec<Json<'_>>, usize), Unreadable> {
    let mut cursor = Cursor::new(body, start);
    if cursor.peek() != Some(b'[') {
        return Ok((vec![cursor.value()?], cursor.offset()));
    }
    match known {
        0 => cursor.enter(b'[')?,
        _ => cursor = Cursor::new(body, start + known),
    }
    let mut items = Vec::new();
    while let Some(item) = cursor.next_element()? {
        if items.len() == MAX_ITEMS {
            return Err(Unreadable::TooManyItems);
        }
        items.push(item);
    }
    Ok((items, cursor.offset()))
}
