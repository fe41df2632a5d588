//! The changes that the proxy makes to a request, in any API.
//!
//! A note goes at the end of the last tool message in Chat Completions, since many chat templates refuse a late system
//! message. It is a user message after the outputs in Responses, a text block after the results in Anthropic, and part
//! of the last function response in Gemini.

#[cfg(test)]
mod tests;

use std::ops::Range;

use super::json::quote;
use super::{Api, Edit, Request, anthropic};

impl Request<'_> {
    /// Adds a note to the step whose last result, or else whose first user-role content, is in the item at `anchor`.
    pub fn note(&self, anchor: Range<usize>, text: &str) -> Option<Edit> {
        (self.api.dialect().note)(self, self.item(anchor)?, text)
    }

    /// Adds a line to the end of the system prompt.
    pub fn hint(&self, text: &str) -> Option<Edit> {
        (self.api.dialect().hint)(self, text)
    }

    /// Removes one of the proxy's own items. The result is valid once all of them are removed.
    pub fn drop_item(&self, span: Range<usize>) -> Edit {
        let history = self.history();
        // Each item takes one comma with it: the one before, unless no item stays there.
        let range = if span.start > self.first_kept() {
            history[..span.start].trim_ascii_end().len() - 1..span.end
        } else {
            let rest = history[span.end..].trim_ascii_start();
            span.start..history.len() - rest.strip_prefix(b",").unwrap_or(rest).len()
        };
        Edit { range: self.history.start + range.start..self.history.start + range.end, bytes: Vec::new() }
    }

    /// Removes whole steps. `span` runs from the end of the item before them to the end of their last.
    pub fn drop_steps(&self, span: Range<usize>) -> Edit {
        Edit { range: self.history.start + span.start..self.history.start + span.end, bytes: Vec::new() }
    }

    /// Gives a `note` the cache marker of the item at `removed`. Without one after it, no history is read from the cache.
    pub fn with_cache_marker(&self, note: Edit, removed: Range<usize>) -> Edit {
        match self.item(removed) {
            Some(message) if self.api == Api::Anthropic => anthropic::with_cache_marker(note, message),
            _ => note,
        }
    }

    /// Whether an item within `span` has reasoning that is tied to the history before it.
    pub fn has_bound_thinking(&self, span: Range<usize>) -> bool {
        let mut within = self
            .items(span.start)
            .into_iter()
            .take_while(|item| item.end <= span.end)
            .filter_map(|item| self.item(item));
        within.any(|item| (self.api.dialect().drop_thinking)(self, item).is_some())
    }

    /// Raises the temperature, up to the API's limit. Models that reason refuse it, and one that was not sent may be
    /// refused too, so neither is changed.
    pub fn temperature(&self, raise_by: f64) -> Option<Edit> {
        let dialect = self.api.dialect();
        let old = self.envelope.temperature.filter(|_| !self.envelope.demands.reasoning)?;
        let new = (((old + raise_by) * 1000.0).round() / 1000.0).min(dialect.max_temperature);
        let value = (dialect.temperature)(&self.fields)?;
        (raise_by > 0.0 && new > old).then(|| Edit::replace(self.body, value, format!("{new:?}")))
    }

    /// Names another model, where the body names one. See also [`target_with_model`](super::target_with_model).
    pub fn model(&self, name: &str) -> Option<Edit> {
        let old = self.fields.get("model").filter(|old| !old.is(name))?;
        // Gemini's resource names have this prefix, and must then agree with the path.
        let prefix = if old.raw().starts_with("\"models/") && !name.contains('/') { "models/" } else { "" };
        Some(Edit::replace(self.body, old, quote(&format!("{prefix}{name}"))))
    }

    /// Asks a Chat Completions stream to end with its usage.
    pub fn include_usage(&self) -> Edit {
        match self.fields.get("stream_options").filter(|options| options.is_object()) {
            Some(options) => Edit::set(self.body, options, "include_usage", "true".to_owned()),
            None => self.set_field("stream_options", r#"{"include_usage":true}"#.to_owned()),
        }
    }

    /// Removes all reasoning that is tied to the history before it: the recovery after [`refuses_thinking`].
    pub fn drop_thinking(&self) -> Vec<Edit> {
        self.listed().filter_map(|item| (self.api.dialect().drop_thinking)(self, item)).collect()
    }

    /// Gives a top-level field a value, whether it has one or not.
    pub(super) fn set_field(&self, key: &str, json: String) -> Edit {
        match self.fields.written(key) {
            Some(old) => Edit::replace(self.body, old, json),
            None => Edit::insert(self.history.end, format!(",{}:{json}", quote(key))),
        }
    }
}

/// Whether a provider's error says that earlier reasoning does not fit the history that came with it.
///
/// A complaint about a signature may be the client's own doing, so it counts only for a conversation that `had_notes`.
pub fn refuses_thinking(error_body: &[u8], had_notes: bool) -> bool {
    let text = String::from_utf8_lossy(error_body).to_ascii_lowercase();
    text.contains("bound to a different conversation")
        || had_notes && text.contains("thinking") && text.contains("signature")
}
