//! One question of the proxy's own to a Chat Completions server, and its answer.

use serde_json::{Value, json};

/// The answer, with the tokens that the server reported.
#[derive(Debug, Default)]
pub struct Answered {
    pub content: String,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// Where the question goes, for the base URL `base`.
pub fn url(base: &str) -> String {
    format!("{}/chat/completions", base.trim().trim_end_matches('/').trim_end_matches("/chat/completions"))
}

/// The request. It sets no sampling, length or format, since each of those is refused by some servers.
pub fn body(model: &str, instructions: &str, question: &str) -> String {
    let messages = json!([{"role": "system", "content": instructions}, {"role": "user", "content": question}]);
    json!({"model": model, "messages": messages, "stream": false}).to_string()
}

/// Reads the reply. Whatever it lacks is empty.
pub fn read(body: &[u8]) -> Answered {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let tokens = |key: &str| reply["usage"][key].as_u64().unwrap_or(0);
    Answered {
        content: reply["choices"][0]["message"]["content"].as_str().unwrap_or_default().to_owned(),
        input_tokens: tokens("prompt_tokens"),
        output_tokens: tokens("completion_tokens"),
    }
}
