//! One question of the proxy's own to a model, in any API, and its answer.

use serde_json::{Value, json};

use super::json::Json;
use super::target::path_of;
use super::{
    Api, BodyShape, Envelope, Framer, Framing, ModelReply, Stamp, StreamReader, read_reply, target_with_model,
};

/// Anthropic's API demands a limit. This leaves a model room to think first.
const MAX_TOKENS: u32 = 2048;

/// A request but for its question. It sets no sampling or format, since each of those is refused by some servers.
pub struct Form {
    api: Api,
    /// The fields beside the prompt.
    fields: Value,
    /// The prompt goes inside an outer object, as in Gemini's `v1internal` API.
    is_wrapped: bool,
}

/// Where a question goes, for the base URL of a Chat Completions server.
pub fn url(base: &str) -> String {
    format!("{}/chat/completions", base.trim().trim_end_matches('/').trim_end_matches("/chat/completions"))
}

/// The `target` of a client's request, for an answer from `model` in one piece.
pub fn target_beside(api: Api, target: &str, model: &str) -> String {
    let target = target_with_model(api, target, model).unwrap_or_else(|| target.to_owned());
    let (path, query) = target.split_at(path_of(&target).len());
    let path = path.replace(":streamGenerateContent", ":generateContent").replace(":streamRawPredict", ":rawPredict");
    let is_kept = |pair: &&str| !matches!(*pair, "" | "alt=sse" | "%24alt=sse");
    let query = query.split(['?', '&']).filter(is_kept).collect::<Vec<_>>().join("&");
    if query.is_empty() { path } else { format!("{path}?{query}") }
}

impl Form {
    /// For `model` on a Chat Completions server.
    pub fn chat(model: &str) -> Self {
        Self { api: Api::Chat, fields: json!({"model": model, "stream": false}), is_wrapped: false }
    }

    /// For `model` on the server that a client's request with this `body` goes to.
    pub fn beside(api: Api, envelope: &Envelope, body: &[u8], model: &str) -> Self {
        let request = Json::parse(body).ok();
        let own = |key| serde_json::from_str::<Value>(request?.get(key)?.raw()).ok();
        let mut fields = match api {
            Api::Chat | Api::Ollama => json!({"stream": false}),
            // Some hosts of this API answer only with streams.
            Api::Responses => json!({"stream": envelope.is_stream(), "store": false}),
            Api::Anthropic => json!({"max_tokens": MAX_TOKENS}),
            Api::Gemini => json!({}),
        };
        // Some hosts name the model in the path alone.
        if own("model").is_some() {
            fields["model"] = model.into();
        }
        // What a host demands, and what says where a gateway may send the text.
        for key in ["anthropic_version", "project", "provider", "inference_geo", "keep_alive"] {
            if let Some(value) = own(key) {
                fields[key] = value;
            }
        }
        // With another size of context, Ollama would load the model again.
        if let Some(size) = own("options").and_then(|options| options.get("num_ctx").cloned()) {
            fields["options"] = json!({"num_ctx": size});
        }
        Self { api, fields, is_wrapped: envelope.form.wrapped }
    }

    /// The request's body.
    pub fn body(&self, instructions: &str, question: &str) -> String {
        let user = json!({"role": "user", "content": question});
        let prompt = match self.api {
            Api::Chat | Api::Ollama => json!({"messages": [{"role": "system", "content": instructions}, user]}),
            Api::Responses => json!({"instructions": instructions, "input": [user]}),
            Api::Anthropic => json!({"system": instructions, "messages": [user]}),
            Api::Gemini => json!({
                "systemInstruction": {"parts": [{"text": instructions}]},
                "contents": [{"role": "user", "parts": [{"text": question}]}],
            }),
        };
        let prompt = if self.is_wrapped { json!({"request": prompt}) } else { prompt };
        let members = [&self.fields, &prompt].into_iter().filter_map(Value::as_object).flatten();
        members.map(|(key, value)| (key.as_str(), value.clone())).collect::<Value>().to_string()
    }

    /// Reads the whole `body` of the reply. `None` if it is not one.
    pub fn read(&self, body: &[u8]) -> Option<ModelReply> {
        if BodyShape::of(body)? != BodyShape::Stream(Framing::Events) {
            return Some(read_reply(self.api, body)?.to_reply());
        }
        let mut reader = StreamReader::new(self.api, Framing::Events, &Envelope::default(), None, Stamp::default());
        for frame in Framer::split(body) {
            reader.read(frame);
        }
        Some(reader.transcript()?.to_reply())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn target_asks_the_same_host_for_one_piece() {
        for (api, target, expected) in [
            (
                Api::Gemini,
                "/v1beta/models/a:streamGenerateContent?alt=sse&key=k",
                "/v1beta/models/b:generateContent?key=k",
            ),
            (
                Api::Anthropic,
                "/publishers/anthropic/models/a:streamRawPredict",
                "/publishers/anthropic/models/b:rawPredict",
            ),
            (
                Api::Chat,
                "/deployments/a/chat/completions?api-version=1",
                "/deployments/b/chat/completions?api-version=1",
            ),
        ] {
            assert_eq!(target_beside(api, target, "b"), expected);
        }
    }

    #[test]
    fn body_keeps_what_the_host_demands_and_nothing_else_of_the_clients() {
        let of_client = br#"{"anthropic_version": "v", "messages": [], "tools": [], "stream": true, "max_tokens": 9}"#;
        let body = Form::beside(Api::Anthropic, &Envelope::default(), of_client, "m").body("Judge.", "This?");
        let expected = json!({"anthropic_version": "v", "max_tokens": 2048, "system": "Judge.",
            "messages": [{"role": "user", "content": "This?"}]});
        assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), expected);
    }
}
