//! Finds the usage in a reply that is not read: every API gives it near the start or near the end.

use memchr::memmem;

use super::json::{Cursor, Json};
use super::{Api, Bill, Usage};

/// So much is kept of a reply's start, and at least so much of its end.
const KEPT_BYTES: usize = 4096;

/// The two ends of a reply.
#[derive(Default)]
pub struct UsageFinder {
    start: Vec<u8>,
    end: Vec<u8>,
}

impl UsageFinder {
    /// Takes in the reply's next bytes, decoded.
    pub fn push(&mut self, bytes: &[u8]) {
        self.start.extend(bytes.iter().take(KEPT_BYTES - self.start.len()));
        self.end.extend_from_slice(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
        if self.end.len() > 2 * KEPT_BYTES {
            self.end.drain(..self.end.len() - KEPT_BYTES);
        }
    }

    /// What the usage objects say. It is empty if there are none in a known form.
    pub fn bill(&self) -> Bill {
        let mut bill = Bill::default();
        for text in [&self.start, &self.end] {
            for usage in values(text, "\"usageMetadata\":") {
                bill.read(Api::Gemini, usage);
            }
            for usage in values(text, "\"usage\":") {
                bill.read(api_of(usage), usage);
            }
        }
        // Ollama's counts are fields of its last line.
        let count = |key| values(&self.end, key).last().and_then(Json::as_u64);
        if let (Some(input), Some(output)) = (count("\"prompt_eval_count\":"), count("\"eval_count\":")) {
            bill.usage = Usage::new(input, output);
        }
        bill
    }
}

fn values<'a>(text: &'a [u8], key: &'a str) -> impl Iterator<Item = Json<'a>> {
    memmem::find_iter(text, key).filter_map(move |at| Cursor::new(text, at + key.len()).value().ok())
}

/// Whose way of counting `usage` follows.
fn api_of(usage: Json<'_>) -> Api {
    match usage.pick(["prompt_tokens", "total_tokens"]) {
        [Some(_), _] => Api::Chat,
        [None, Some(_)] => Api::Responses,
        [None, None] => Api::Anthropic,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_found_at_both_ends_however_the_reply_is_cut() {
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
                format!("{first}{words}{last}").as_bytes().chunks(size).for_each(|piece| finder.push(piece));
                let usage = finder.bill().usage;
                assert_eq!((usage.input, usage.output), (10, 5), "{last} {size}");
                assert!(finder.start.len() + finder.end.len() <= 3 * KEPT_BYTES);
            }
        }
    }
}
