//! Groups a history's items into steps.

use std::borrow::Cow;
use std::ops::Range;

use ahash::AHashSet;

use crate::conversation::{MARKER, Part, RawReply, Returned};
use crate::wire::{Item, Request};

/// One reply and what came back, as a history shows it.
#[derive(Clone, Default)]
pub struct RawStep<'a> {
    /// The model's half. Absent for what precedes the first reply.
    pub reply: Option<RawReply<'a>>,
    /// The client's half.
    pub returned: Returned<'a>,
    /// The item that a note after this step attaches to. Absent while nothing has come back.
    pub anchor: Option<Range<usize>>,
    /// Items that the proxy wrote itself.
    pub own: Vec<Range<usize>>,
    /// Where the step's last item ends in the history.
    pub end: usize,
    /// The reply ran a script. The results of all its calls count as one, and no note may follow them.
    pub is_script: bool,
    /// Instructions, or something that the provider added, stand before or among its items.
    pub has_other_items: bool,
    /// It is the opening, and the provider's summary of an earlier history is part of it.
    pub has_summary: bool,
    /// The ids of calls that the provider ran.
    hosted: AHashSet<Cow<'a, str>>,
}

/// The steps of a request, from some item onwards.
pub struct Steps<'r, 'a> {
    request: &'r Request<'a>,
    items: std::vec::IntoIter<Range<usize>>,
    parts: Vec<Part<'a>>,
    open: Option<RawStep<'a>>,
    /// An item was passed over since the last one that was added to a step.
    has_skipped: bool,
}

impl<'r, 'a> Steps<'r, 'a> {
    /// Reads the items after offset `from` of the history.
    pub fn new(request: &'r Request<'a>, from: usize) -> Self {
        Self { request, items: request.items(from).into_iter(), parts: Vec::new(), open: None, has_skipped: false }
    }

    /// Whether the step last returned was the history's last.
    pub fn is_done(&self) -> bool {
        self.open.is_none()
    }

    /// How many items have not been read yet.
    pub fn items_left(&self) -> usize {
        self.items.len()
    }
}

impl<'a> Iterator for Steps<'_, 'a> {
    type Item = RawStep<'a>;

    fn next(&mut self) -> Option<RawStep<'a>> {
        for span in self.items.by_ref() {
            self.parts.clear();
            let mut item = self.request.read_item(span.clone(), &mut self.parts);
            if let ([Part::Result(result)], Some(open)) = (&self.parts[..], &self.open)
                && open.hosted.contains(&result.call_id)
            {
                item = Item::Hosted;
            }
            // Some clients begin the next turn in the system's role, with no user's message.
            let ends_turn = self.open.as_ref().is_some_and(RawStep::is_unanswered_text);
            if item == Item::System && ends_turn && self.request.read_instruction(span.clone(), &mut self.parts) {
                item = Item::Client;
            }
            let opens_step = match item {
                Item::Summary if self.open.as_ref().is_none_or(|open| open.reply.is_none()) => false,
                Item::System | Item::Summary => {
                    self.has_skipped = true;
                    continue;
                }
                Item::ScriptGoesOn if self.open.as_ref().is_none_or(|open| open.is_script) => continue,
                Item::Model | Item::Script | Item::ScriptGoesOn => true,
                Item::ModelPart | Item::Hosted => {
                    self.open.as_ref().is_none_or(|open| open.reply.is_none() || open.anchor.is_some())
                }
                Item::Client | Item::Own => false,
            };
            let closed = if opens_step { self.open.take() } else { None };
            let open = self.open.get_or_insert_default();
            open.has_other_items |= std::mem::take(&mut self.has_skipped) || item == Item::Hosted;
            open.add(item, span, &mut self.parts);
            if closed.is_some() {
                return closed;
            }
        }
        self.open.take()
    }
}

impl<'a> RawStep<'a> {
    /// Whether the reply has no calls, and nothing has come back.
    fn is_unanswered_text(&self) -> bool {
        self.anchor.is_none() && self.reply.as_ref().is_some_and(|reply| reply.calls.is_empty())
    }

    fn add(&mut self, item: Item, span: Range<usize>, parts: &mut Vec<Part<'a>>) {
        self.end = span.end;
        self.is_script |= matches!(item, Item::Script | Item::ScriptGoesOn);
        match item {
            Item::System => return,
            Item::Summary => self.has_summary = true,
            Item::Own => return self.own.push(span),
            Item::Model | Item::ModelPart | Item::Hosted | Item::Script | Item::ScriptGoesOn => {
                self.reply.get_or_insert_default();
            }
            // The last result, else the first user item: a turn appended later must not move a note.
            Item::Client if self.anchor.is_none() || parts.iter().any(|part| matches!(part, Part::Result(_))) => {
                self.anchor = Some(span);
            }
            Item::Client => {}
        }
        for part in parts.drain(..) {
            match (part, &mut self.reply) {
                (Part::Text(text), Some(reply)) => append(&mut reply.text, text),
                (Part::Reasoning(text), Some(reply)) => append(&mut reply.reasoning, text),
                (Part::Call(call), _) if item == Item::Hosted => _ = self.hosted.insert(call.id),
                (Part::Call(call), Some(reply)) => reply.calls.push(call),
                (Part::Result(_), _) if item == Item::Hosted => {}
                (Part::Result(result), _) => match self.returned.results.first_mut() {
                    Some(all) if self.is_script => append(&mut all.text, result.text),
                    _ => self.returned.results.push(result),
                },
                (Part::FromProvider, _) => self.has_other_items = true,
                (Part::User(text), _) => self.returned.user.push(text),
                (Part::UserMedia(media), _) => {
                    self.returned.media = Some(self.returned.media.unwrap_or_default().then(media));
                }
                (Part::Text(_) | Part::Reasoning(_) | Part::Call(_), None) => {}
            }
        }
    }
}

fn append<'a>(whole: &mut Cow<'a, str>, more: Cow<'a, str>) {
    if whole.is_empty() {
        *whole = more;
    } else {
        let whole = whole.to_mut();
        whole.push('\n');
        whole.push_str(&more);
    }
}

/// Removes the proxy's own lines from a reply's text, since they are no evidence.
pub fn strip_notices(text: &mut Cow<'_, str>) {
    if text.contains(MARKER) {
        let lines = text.lines().map(|line| line.split_once(MARKER).map_or(line, |(before, _)| before));
        *text = Cow::Owned(lines.collect::<Vec<_>>().join("\n").trim().to_owned());
    }
}
