//! Finds the usage in a reply that is not read, of any size and in any API, by the names of its fields.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;

use super::bill::count;
use super::json::{Cursor, Json};
use super::{Api, Bill, Usage, fields};

/// A reply is searched in windows of about this size.
const WINDOW_BYTES: usize = 16 << 10;
/// Each window begins with so much of the last, which is more than any usage object has.
const OVERLAP_BYTES: usize = 4 << 10;

/// What has been found so far.
#[derive(Default)]
pub struct UsageFinder {
    window: Vec<u8>,
    bill: Bill,
    /// In a stream, what comes about once for each token.
    token_mark: Option<&'static str>,
    marks: usize,
    bytes: usize,
}

impl UsageFinder {
    /// For a reply with this `content_type`.
    pub fn new(content_type: &str) -> Self {
        let marks = [("amazon.eventstream", ":event-type"), ("event-stream", "\n"), ("ndjson", "\n")];
        let token_mark = marks.into_iter().find(|(kind, _)| content_type.contains(kind)).map(|(_, mark)| mark);
        Self { token_mark, ..Self::default() }
    }

    /// Takes in the reply's next bytes, decoded.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes = self.bytes.saturating_add(bytes.len());
        self.marks += self.token_mark.map_or(0, |mark| memmem::find_iter(bytes, mark).count());
        for piece in bytes.chunks(WINDOW_BYTES) {
            if self.window.len() >= WINDOW_BYTES {
                search(&self.window, &mut self.bill);
                self.window.drain(..self.window.len() - OVERLAP_BYTES);
            }
            self.window.extend_from_slice(piece);
        }
    }

    /// What the reply says about its cost. It is empty if there is nothing in a known form.
    pub fn bill(&self) -> Bill {
        let mut bill = self.bill.clone();
        search(&self.window, &mut bill);
        let error = Json::parse(&self.window).ok().and_then(|reply| reply.get("error"));
        Bill { has_failed: error.is_some_and(|error| !error.is_empty()), ..bill }
    }

    /// Roughly the bytes of text in the reply, given the `token_bytes` of one token. A stream is mostly framing.
    pub fn said(&self, token_bytes: usize) -> usize {
        if self.token_mark.is_some() { self.marks.saturating_mul(token_bytes) } else { self.bytes }
    }
}

fn search(text: &[u8], bill: &mut Bill) {
    search_plain(text, bill);
    // Bedrock's streams wrap each event in base64.
    for event in values(text, "\"bytes\":").filter_map(|wrapped| STANDARD.decode(&*wrapped.as_str()?).ok()) {
        search_plain(&event, bill);
    }
}

fn search_plain(text: &[u8], bill: &mut Bill) {
    if bill.model.is_empty() {
        let mut names = values(text, "\"model\":").chain(values(text, "\"modelVersion\":"));
        bill.model = names.find_map(|name| fields::bounded_name(&name.as_str()?)).unwrap_or_default();
    }
    for usage in values(text, "\"usageMetadata\":") {
        bill.read(Api::Gemini, usage);
    }
    for usage in values(text, "\"usage\":") {
        match usage.pick(["inputTokens", "prompt_tokens", "total_tokens"]) {
            [Some(_), ..] => bill.usage = of_bedrock(usage, CONVERSE),
            [_, Some(_), _] => bill.read(Api::Chat, usage),
            [.., Some(_)] => bill.read(Api::Responses, usage),
            _ => bill.read(Api::Anthropic, usage),
        }
    }
    bill.read_tier(values(text, "\"service_tier\":").filter(|tier| !tier.is("standard")).last());
    // They repeat what a model's own usage object has said, with less detail.
    if let Some(metrics) = values(text, "\"amazon-bedrock-invocationMetrics\":").find(|_| bill.usage.input == 0) {
        bill.usage = of_bedrock(metrics, INVOKE);
    }
    // Ollama's counts are fields of its last line.
    let last = |key| values(text, key).last().and_then(Json::as_u64);
    if let (Some(input), Some(output)) = (last("\"prompt_eval_count\":"), last("\"eval_count\":")) {
        bill.usage = Usage::new(input, output);
    }
}

const CONVERSE: [&str; 4] = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"];
const INVOKE: [&str; 4] =
    ["inputTokenCount", "outputTokenCount", "cacheReadInputTokenCount", "cacheWriteInputTokenCount"];

/// Its count of input leaves out the cached tokens, as Anthropic's does.
fn of_bedrock(usage: Json<'_>, names: [&str; 4]) -> Usage {
    let [uncached, output, cache_read, cache_write] = usage.pick(names).map(count);
    Usage {
        cache_read,
        cache_write,
        ..Usage::new(uncached.saturating_add(cache_read).saturating_add(cache_write), output)
    }
}

fn values<'a>(text: &'a [u8], key: &'a str) -> impl Iterator<Item = Json<'a>> {
    memmem::find_iter(text, key).filter_map(move |at| Cursor::new(text, at + key.len()).value().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_found_anywhere_however_the_reply_is_cut() {
        let words = r#"data: {"text": "the \"usage\": {} of it"}"#.repeat(500);
        let anthropic = r#"{"usage":{"input_tokens":4,"cache_read_input_tokens":6,"output_tokens":1}}"#;
        let cases = [
            (anthropic, r#"{"usage": {"output_tokens": 5}}"#),
            (r#"{"usage":null}"#, r#"{"usage":{"prompt_tokens":10,"completion_tokens":5}}"#),
            ("", r#"{"usage":{"input_tokens":10,"output_tokens":5,"total_tokens":15}}"#),
            ("", r#"{"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}}"#),
            ("", r#"{"done":true,"prompt_eval_count":10,"prompt_eval_duration":7,"eval_count":5}"#),
        ];
        for (first, last) in cases {
            for size in [1, 1000, 100_000] {
                let mut finder = UsageFinder::default();
                format!("{first}{words}{last}{words}").as_bytes().chunks(size).for_each(|piece| finder.push(piece));
                let usage = finder.bill().usage;
                assert_eq!((usage.input, usage.output), (10, 5), "{last} {size}");
                assert!(finder.window.len() <= 2 * WINDOW_BYTES);
            }
        }
    }
}
