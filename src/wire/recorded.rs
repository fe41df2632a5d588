//! Conversations that were saved to a file, where no path says which API they speak.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::json::Json;
use super::{Api, Head, Request, Unreadable};
use crate::conversation::Moment;

/// The keys that may hold a history, and the API to assume when its items fit several.
const HISTORIES: [(&str, Api); 3] = [("messages", Api::Chat), ("contents", Api::Gemini), ("input", Api::Responses)];

const KNOWN_FORMATS: &str = "expected a request or a list of messages of the OpenAI, Anthropic, Gemini or Ollama API, an \
    ATIF trajectory, or a log of Claude Code, Codex, Gemini CLI, OpenCode or mini-swe-agent";

/// Why a value is no conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotRecorded {
    #[error("this is in no known format; {KNOWN_FORMATS}")]
    NoHistory,
    #[error("message {0} has content in no known format; {KNOWN_FORMATS}")]
    UnknownContent(usize),
    #[error("this is a single message; put a conversation's messages in one list")]
    LoneMessage,
    #[error("message {0} is not an object with a known `role`, such as `user`, `assistant` or `tool`; {KNOWN_FORMATS}")]
    UnknownItem(usize),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

/// A request body, any object with a history in it, a bare history, or a checkpoint.
#[derive(Debug)]
pub struct Recorded<'a> {
    /// The object's `id`, of any type.
    pub id: Option<Json<'a>>,
    pub request: Request<'a>,
    /// The halt that followed, where the recording is a checkpoint that says so.
    pub halt: Option<RecordedHalt>,
    /// In order.
    pub times: &'a [ItemTime],
}

/// When the item at some offset of a history was written.
#[derive(Clone, Copy, Debug)]
pub struct ItemTime {
    pub offset: usize,
    pub at: Moment,
    pub is_reply: bool,
}

/// A halt, as a checkpoint records it. An older one may say only that there was one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordedHalt {
    pub detector: Option<String>,
    pub reason: Option<String>,
}

impl<'a> Recorded<'a> {
    /// Reads `value` in the API that its items show.
    pub fn read(value: Json<'a>) -> Result<Self, NotRecorded> {
        if value.is_array() {
            return Ok(Self {
                id: None,
                request: Request::bare(guess(value, Api::Chat)?, value)?,
                halt: None,
                times: &[],
            });
        }
        if let [id, Some(status), Some(request), Some(_), halt] =
            value.pick(["id", "status", "request", "saved_at", "halt"])
        {
            let read_halt = || halt.and_then(|halt| serde_json::from_str(halt.raw()).ok()).unwrap_or_default();
            let halt = (status.as_str().as_deref() == Some("halted")).then(read_halt);
            return Ok(Self { id, halt, ..Self::read_body(request)? });
        }
        Self::read_body(value)
    }

    fn read_body(value: Json<'a>) -> Result<Self, NotRecorded> {
        let Some((key, usual, history)) = find_history(value) else {
            return Err(if value.get("role").is_some() { NotRecorded::LoneMessage } else { NotRecorded::NoHistory });
        };
        let request = Head::read_until(key, guess(history, usual)?, "", value.raw().as_bytes())?.finish(0)?;
        Ok(Self { id: value.get("id"), request, halt: None, times: &[] })
    }

    /// When the reply of the step that has this `span` came, and when what came back for it was sent. Without a time of
    /// its own, that is the next reply's.
    pub fn times(&self, span: Range<usize>) -> (Moment, Moment) {
        let [start, end] = [span.start, span.end].map(|at| self.times.partition_point(|time| time.offset < at));
        let own = |is_reply: bool| self.times[start..end].iter().rfind(|time| time.is_reply == is_reply);
        let returned = own(false).or(self.times.get(end)).or(self.times.last());
        [own(true).or(returned), returned].map(|time| time.map(|time| time.at).unwrap_or_default()).into()
    }

    /// Whether a list that begins with `first` holds conversations rather than messages.
    pub fn opens_collection(first: Json<'_>) -> bool {
        let is_item = || first.get("role").is_some() || first.get("call_id").is_some();
        first.is_array() || find_history(first).is_some() && !is_item()
    }
}

fn find_history(object: Json<'_>) -> Option<(&'static str, Api, Json<'_>)> {
    let own = HISTORIES.iter().find_map(|&(key, api)| Some((key, api, object.get(key)?)));
    own.or_else(|| Some(("contents", Api::Gemini, object.get("request")?.get("contents")?)))
}

/// The API of the first item that fits only one. Plain text messages read the same in all that allow them.
fn guess(history: Json<'_>, usual: Api) -> Result<Api, NotRecorded> {
    let mut found = None;
    for (index, item) in history.elements().enumerate() {
        let [role, kind, parts, calls, legacy_call, content, tool_name] =
            item.pick(["role", "type", "parts", "tool_calls", "function_call", "content", "tool_name"]);
        let (role, kind) = (role.and_then(Json::as_str), kind.and_then(Json::as_str));
        let is_said = matches!(role.as_deref(), Some("user" | "assistant"));
        let has_foreign_block = is_said && content.is_some_and(|content| content.elements().any(is_foreign_block));
        // Gemini's parts have no type.
        if has_foreign_block
            || (content.is_none() && parts.is_some_and(|parts| parts.elements().any(|part| part.get("type").is_some())))
        {
            return Err(NotRecorded::UnknownContent(index + 1));
        }
        let api = match (role.as_deref(), kind.as_deref()) {
            _ if parts.is_some() && content.is_none() => Some(Api::Gemini),
            (Some("tool" | "function"), _) => Some(Api::Chat),
            (Some("assistant"), _) if calls.or(legacy_call).is_some() => Some(Api::Chat),
            (Some("user" | "assistant" | "system" | "developer"), _) => {
                content.filter(|_| found.is_none()).and_then(|content| content.elements().find_map(api_of_block))
            }
            (Some("model"), _) if content.is_none() => Some(Api::Gemini),
            (None, Some(kind)) if matches!(kind, "reasoning" | "compaction") || kind.contains('_') => {
                Some(Api::Responses)
            }
            (None, None) if usual == Api::Responses && item.get("id").is_some() => None,
            _ => return Err(NotRecorded::UnknownItem(index + 1)),
        };
        // Ollama's messages are Chat's with a few more fields.
        found = if found == Some(Api::Chat) && tool_name.is_some() { Some(Api::Ollama) } else { found.or(api) };
    }
    Ok(found.unwrap_or(usual))
}

/// Whether a block may hold a call that would be overlooked. In these APIs each has a type, and none is named a call.
fn is_foreign_block(block: Json<'_>) -> bool {
    match block.pick(["type", "text"]) {
        [Some(kind), _] => kind.raw().to_ascii_lowercase().contains("call"),
        [None, text] => block.is_object() && text.is_none(),
    }
}

fn api_of_block(block: Json<'_>) -> Option<Api> {
    match &*block.get("type")?.as_str()? {
        "tool_use" | "tool_result" | "redacted_thinking" => Some(Api::Anthropic),
        // Mistral's Chat API has this type too, with a list in it.
        "thinking" => block.get("thinking")?.is_string().then_some(Api::Anthropic),
        "input_text" | "output_text" | "input_image" | "input_file" => Some(Api::Responses),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::samples::{read, sample};

    fn api_of(text: &str) -> Result<Api, NotRecorded> {
        Recorded::read(Json::parse(text.as_bytes()).unwrap()).map(|recorded| recorded.request.api)
    }

    #[test]
    fn the_api_shows_in_a_body_a_list_or_an_object_with_messages() {
        for api in Api::ALL {
            let list = str::from_utf8(read(api, sample(api)).history()).unwrap();
            for text in [sample(api), list, &format!(r#"{{"messages": {list}}}"#)] {
                assert_eq!(api_of(text), Ok(api));
            }
        }
        assert_eq!(api_of(r#"{"request": {"contents": []}}"#), Ok(Api::Gemini));
    }

    #[test]
    fn what_is_no_conversation_is_refused_with_its_cause() {
        assert_eq!(api_of(r#"{"id": 1}"#), Err(NotRecorded::NoHistory));
        assert_eq!(api_of(r#"{"role": "user", "content": "hi"}"#), Err(NotRecorded::LoneMessage));
        assert_eq!(api_of(r#"[{"role": "user"}, {"type": "ai", "content": "hi"}]"#), Err(NotRecorded::UnknownItem(2)));
        assert_eq!(api_of(r#"{"messages": "hi"}"#), Err(Unreadable::NoHistory("messages").into()));
    }
}
