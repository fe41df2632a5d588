//! What routing and stops need to know of a request that is not inspected.

use memchr::memmem;

use super::fields::{Fields, bounded_name};
use super::json::Cursor;
use super::{Api, Unreadable, target};

/// The model that a request asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Model {
    Named(String),
    /// The request names none.
    Absent,
    /// It may name one in a part that could not be read.
    Hidden,
}

/// The names in a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glimpse {
    pub model: Model,
    /// A session id in the body.
    pub session: Option<String>,
}

impl Glimpse {
    /// Reads `target` and as much as it can of `start`: the first bytes of a body, or all of one that `is_whole`.
    pub fn of(api: Api, target: &str, start: &[u8], is_whole: bool) -> Self {
        let mut fields = Fields::default();
        let read = read_fields(api, start, &mut fields);
        let envelope = (api.dialect().envelope)(&fields, target, &[]);
        let named =
            bounded_name(&envelope.model).or_else(|| target::model_elsewhere(target)).or_else(|| in_form(start));
        let model = match named {
            _ if read == Err(Unreadable::DuplicateKey("model")) => Model::Hidden,
            Some(name) => Model::Named(name),
            None if read.is_ok() => Model::Absent,
            None if is_whole && (is_form(start) || memmem::find(start, b"model").is_none()) => Model::Absent,
            None => Model::Hidden,
        };
        Self { model, session: envelope.session }
    }
}

/// Keeps the top-level fields up to the first fault.
fn read_fields<'a>(api: Api, body: &'a [u8], fields: &mut Fields<'a>) -> Result<(), Unreadable> {
    let mut cursor = Cursor::new(body, 0);
    cursor.enter(b'{')?;
    while let Some(key) = cursor.next_key()? {
        let value = cursor.value()?;
        if let Some(wanted) = api.dialect().keys.iter().find(|wanted| **wanted == key) {
            fields.insert(wanted, value)?;
        }
    }
    Ok(())
}

/// Sound and images are sent as multipart forms.
fn is_form(body: &[u8]) -> bool {
    body.starts_with(b"--")
}

fn in_form(body: &[u8]) -> Option<String> {
    fn after<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<&'a [u8]> {
        Some(&bytes[memmem::find(bytes, mark)? + mark.len()..])
    }
    if !is_form(body) {
        return None;
    }
    let value = after(after(body, b"; name=\"model\"")?, b"\r\n\r\n")?;
    bounded_name(str::from_utf8(&value[..memmem::find(value, b"\r\n")?]).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Model {
        Model::Named(name.into())
    }

    #[test]
    fn the_model_is_found_absent_or_hidden_in_a_body() {
        let form = "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nears\r\n--b--";
        let cases = [
            (r#"{"model": "a", "messages": [{"content": "cut o"#, false, named("a")),
            (r#"{"input": [{"model": "inner"}], "model": "a"}"#, true, named("a")),
            (form, true, named("ears")),
            (r#"{"input": "which model?"}"#, true, Model::Absent),
            ("--b\r\n\r\na file about a model", true, Model::Absent),
            ("", true, Model::Absent),
            (r#"{"messages": [{"content": "cut o"#, false, Model::Hidden),
            (r#"{"messages": [NaN], "model": "a"}"#, true, Model::Hidden),
            (r#"{"model": "a", "model": "b"}"#, true, Model::Hidden),
            ("--b\r\n", false, Model::Hidden),
        ];
        for (body, is_whole, model) in cases {
            assert_eq!(Glimpse::of(Api::Chat, "/v1/any", body.as_bytes(), is_whole).model, model, "{body}");
        }
    }

    #[test]
    fn a_target_may_name_the_model() {
        let targets = [
            (Api::Gemini, "/v1beta/models/a:countTokens"),
            (Api::Chat, "/openai/deployments/a/embeddings"),
            (Api::Chat, "/model/a/converse"),
            (Api::Chat, "/v1/realtime?intent=x&model=a"),
        ];
        for (api, target) in targets {
            assert_eq!(Glimpse::of(api, target, b"", false).model, named("a"), "{target}");
        }
    }
}
