//! One history from a log, as it is put together.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;

use crate::conversation::Fingerprint;
use crate::wire::json::{Json, quote};
use crate::wire::{Api, Bill, Dollars, ItemTime, Recorded, Request, Unreadable, content};

/// In a log that is read line by line, a longer history is judged in parts of this size. No model's context holds a
/// tenth of it in text.
pub const MAX_HISTORY_BYTES: usize = 32 << 20;

/// What one agent said and heard between two compactions.
#[derive(Clone, Debug, Default)]
pub struct Logged {
    /// The program that wrote the log.
    pub agent: &'static str,
    /// Shared with its sub-agents. Empty if the log names none.
    pub session: String,
    /// Empty for the main agent.
    pub sub_agent: String,
    /// Only the folder of its file names the session that started it.
    pub(super) is_filed_under_parent: bool,
    /// The folder that it worked in, if the log says.
    pub folder: String,
    pub replies: Vec<LoggedReply>,
    times: Vec<ItemTime>,
    api: Api,
    /// A JSON list in `api`'s form.
    items: String,
}

/// What a log says of one model call, beside its words.
#[derive(Clone, Debug, Default)]
pub struct LoggedReply {
    /// A place in the history that belongs to the reply's step.
    pub offset: usize,
    /// The time since 1970.
    pub at: Option<Duration>,
    pub bill: Bill,
    /// The same for each copy of the reply, which a resumed or forked session makes.
    pub identity: Option<Fingerprint>,
}

impl Logged {
    pub(super) fn new(agent: &'static str, api: Api) -> Self {
        Self { agent, api, items: "[]".to_owned(), ..Self::default() }
    }

    /// Takes in the `path` of its file. Gemini CLI keeps a sub-agent's chat in `chats/PARENT/`.
    pub fn found_at(&mut self, path: &Path) {
        let folder = path.parent().filter(|folder| folder.parent().is_some_and(|above| above.ends_with("chats")));
        if let Some(parent) = folder.and_then(Path::file_name).filter(|_| self.is_filed_under_parent) {
            let own = std::mem::replace(&mut self.session, parent.to_string_lossy().into_owned());
            self.sub_agent = if self.sub_agent.is_empty() { own } else { format!("{own}/{}", self.sub_agent) };
        }
    }

    /// The history, as if it were the run's last request.
    pub fn recorded(&self) -> Result<Recorded<'_>, Unreadable> {
        let mut request = Request::bare(self.api, Json::parse(self.items.as_bytes())?)?;
        request.envelope.model = self.replies.last().map(|reply| reply.bill.model.clone()).unwrap_or_default();
        Ok(Recorded { id: None, request, halt: None, times: &self.times })
    }

    /// Adds an item, and gives its offset.
    pub(super) fn push(&mut self, item: &str) -> usize {
        self.items.pop();
        if self.items.len() > 1 {
            self.items.push(',');
        }
        let offset = self.items.len();
        self.items.extend([item, "]"]);
        offset
    }

    /// Adds an item that came back to the model `at` some time.
    pub(super) fn push_returned(&mut self, item: &str, at: Option<Duration>) {
        let offset = self.push(item);
        self.times.extend(at.map(|at| ItemTime { offset, at: at.into(), is_reply: false }));
    }

    /// Adds the item that is a whole reply.
    pub(super) fn push_reply(&mut self, item: &str, reply: LoggedReply) {
        let offset = self.push(item);
        self.replies.push(LoggedReply { offset, ..reply });
    }

    pub(super) fn is_full(&self) -> bool {
        self.items.len() > MAX_HISTORY_BYTES
    }

    /// Moves the history so far to `done`, unless it is empty, and starts the same agent's next.
    pub(super) fn close(&mut self, done: &mut Vec<Self>) {
        let (items, replies) = (std::mem::replace(&mut self.items, "[]".to_owned()), std::mem::take(&mut self.replies));
        let mut times = std::mem::take(&mut self.times);
        if items.len() > 2 {
            times.extend(
                replies
                    .iter()
                    .filter_map(|reply| Some(ItemTime { offset: reply.offset, at: reply.at?.into(), is_reply: true })),
            );
            times.sort_by_key(|time| time.offset);
            done.push(Self { replies, times, items, ..self.clone() });
        }
    }
}

/// A time in ISO 8601's usual forms. One without a zone counts as UTC.
pub fn time(value: Option<Json<'_>>) -> Option<Duration> {
    let text = value?.as_str()?;
    let time = text.parse::<Timestamp>().or_else(|_| format!("{text}Z").parse()).ok()?;
    time.as_duration().try_into().ok()
}

/// A string's text, or nothing.
pub fn owned(value: Option<Json<'_>>) -> String {
    content::text(value).into_owned()
}

/// A value as it was written, or `null`.
pub fn raw(value: Option<Json<'_>>) -> &str {
    value.map_or("null", Json::raw)
}

/// A Chat Completions reply, for logs that keep no API's own form. Each argument is JSON text.
pub fn chat_reply(content: &str, reasoning: &str, calls: &[String]) -> String {
    let calls = calls.join(",");
    format!(r#"{{"role":"assistant","content":{content},"reasoning":{reasoning},"tool_calls":[{calls}]}}"#)
}

pub fn chat_call([id, name, arguments]: [Option<Json<'_>>; 3]) -> String {
    format!(r#"{{"id":{},"function":{{"name":{},"arguments":{}}}}}"#, raw(id), raw(name), raw(arguments))
}

pub fn chat_result(call_id: Option<Json<'_>>, content: Option<Json<'_>>) -> String {
    format!(r#"{{"role":"tool","tool_call_id":{},"content":{}}}"#, raw(call_id), raw(content))
}

/// A message that has only `content`, which is JSON text.
pub fn message(role: &str, content: &str) -> String {
    format!(r#"{{"role":{},"content":{content}}}"#, quote(role))
}

/// The cost that an agent has worked out. Agents write 0 where they know no price.
pub fn cost(value: Option<Json<'_>>) -> Option<Dollars> {
    value?.as_f64().filter(|cost| *cost > 0.0).map(Dollars::from)
}
