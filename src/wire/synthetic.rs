//! The replies that the proxy writes itself: errors, and final messages of plain text.

use std::fmt::Write as _;

use serde_json::Value;

use super::{Api, Envelope, Framing};

/// An error of the proxy's own, before it is put into an API's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault<'a> {
    /// The HTTP status.
    pub status: u16,
    /// A stable name for programs, such as `loop_detected`.
    pub code: &'a str,
    /// What happened, for people.
    pub message: &'a str,
}

/// What makes one synthetic reply differ from the next. The caller owns the clock and the randomness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// Goes into the ids of the reply and its items.
    pub id: u64,
    /// When the reply was made.
    pub unix_seconds: u64,
}

impl Envelope {
    /// The `content-type` of a reply in the form that was asked for.
    pub fn content_type(&self) -> &'static str {
        self.form.stream.map_or("application/json", Framing::content_type)
    }

    /// Whether the request goes on from a reply that the proxy wrote, and so the provider does not know.
    pub fn continues_own_reply(&self) -> bool {
        self.chain
            .previous
            .as_ref()
            .and_then(|id| id.split_once('_'))
            .is_some_and(|(_, rest)| rest.starts_with("loopfuse"))
    }
}

impl Api {
    /// The JSON body of an error, in the shape that this API's clients show to their users.
    pub fn error_body(self, fault: &Fault<'_>) -> Vec<u8> {
        (self.dialect().error)(fault).to_string().into_bytes()
    }

    /// A finished reply that says `text` and calls nothing, streamed if the request asked for a stream.
    pub fn text_reply(self, envelope: &Envelope, text: &str, stamp: Stamp) -> String {
        let dialect = self.dialect();
        match envelope.form.stream {
            Some(Framing::Array) => format!("[{}]", (dialect.text_reply)(envelope, text, stamp)),
            Some(_) => (dialect.text_stream)(envelope, text, stamp),
            None => (dialect.text_reply)(envelope, text, stamp).to_string(),
        }
    }
}

/// Writes events, each under the name in its `type` if it has one.
pub(super) fn event_stream(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().fold(String::new(), |mut stream, event| {
        // Writing to a string cannot fail.
        let _ = match event["type"].as_str() {
            Some(name) => write!(stream, "event: {name}\ndata: {event}\n\n"),
            None => write!(stream, "data: {event}\n\n"),
        };
        stream
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::ReplyForm;

    fn shown(api: Api, envelope: &Envelope) -> String {
        let reply = api.text_reply(envelope, "It \"looped\".\n", Stamp { id: 255, unix_seconds: 1 });
        format!("{}\n{reply}\n", envelope.content_type())
    }

    #[test]
    fn errors_and_replies_have_each_apis_shape() {
        let plain = Envelope { model: "m".into(), ..Envelope::default() };
        for api in Api::ALL {
            let stream = Some(if api == Api::Ollama { Framing::Lines } else { Framing::Events });
            let streamed = Envelope { form: ReplyForm { stream, stream_usage: true, ..plain.form }, ..plain.clone() };
            let error = api.error_body(&Fault { status: 403, code: "loop_detected", message: "It looped." });
            let all = [String::from_utf8(error).unwrap() + "\n", shown(api, &plain), shown(api, &streamed)];
            insta::assert_snapshot!(api.as_str(), all.join("\n"));
        }
    }

    #[test]
    fn a_gemini_reply_is_wrapped_and_listed_like_its_request() {
        let envelope = Envelope {
            form: ReplyForm { stream: Some(Framing::Array), wrapped: true, ..ReplyForm::default() },
            ..Envelope::default()
        };
        let reply = Api::Gemini.text_reply(&envelope, "T", Stamp::default());
        let body: Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(envelope.content_type(), "application/json");
        assert_eq!(body[0]["response"]["candidates"][0]["content"]["parts"][0]["text"], "T");
    }
}
