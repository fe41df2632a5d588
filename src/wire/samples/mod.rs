//! For tests: one request per API with every shape of item that is read, and helpers to read them.

use proptest::test_runner::{Config, RngSeed};

use super::{Api, Head, Request};

pub fn sample(api: Api) -> &'static str {
    match api {
        Api::Chat => include_str!("chat.json"),
        Api::Responses => include_str!("responses.json"),
        Api::Anthropic => include_str!("anthropic.json"),
        Api::Gemini => include_str!("gemini.json"),
        Api::Ollama => include_str!("ollama.json"),
    }
}

pub fn read(api: Api, body: &str) -> Request<'_> {
    Head::read(api, "/v1/models/m:generateContent", body.as_bytes()).unwrap().finish(0).unwrap()
}

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(8484), failure_persistence: None, ..Config::default() }
}

/// `text` with some of its bytes overwritten by, or made to follow, a piece of JSON's own syntax.
pub fn damaged(text: &str, changes: &[(usize, usize, bool)]) -> Vec<u8> {
    const SYNTAX: &[u8] = b"{}[]\",:\\ 0-.eu\xff";
    let mut bytes = text.as_bytes().to_vec();
    for &(at, which, overwrite) in changes {
        let at = at % bytes.len();
        bytes.splice(at..at + usize::from(overwrite), [SYNTAX[which % SYNTAX.len()]]);
    }
    bytes
}
