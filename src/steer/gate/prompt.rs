//! What the guards know of the request, for the rare moment at which they consult it.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::detect::Passages;

/// A request's decoded body and its passages. Where memory is short either may be missing, and the guards that need
/// it stand down.
pub struct Prompt {
    body: Option<Bytes>,
    passages: OnceLock<Arc<Passages>>,
}

impl Prompt {
    /// Passages that are not given are taken from `body`, once and only if they are needed.
    pub fn new(body: Option<Bytes>, passages: Option<Arc<Passages>>) -> Self {
        Self { body, passages: passages.map(OnceLock::from).unwrap_or_default() }
    }

    pub(super) fn body(&self) -> Option<&[u8]> {
        self.body.as_deref()
    }

    /// Whether `passage` may have been copied from the request.
    pub(super) fn may_hold(&self, passage: &str) -> bool {
        let passages = match &self.body {
            Some(body) => Some(self.passages.get_or_init(|| Passages::of(body).into())),
            None => self.passages.get(),
        };
        passages.is_none_or(|passages| passages.holds(passage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_passage_may_be_a_copy_where_nothing_is_known_of_the_request() {
        let passage = "Round and round. ".repeat(200);
        assert!(!Prompt::new(Some("{}".into()), None).may_hold(&passage));
        assert!(Prompt::new(None, None).may_hold(&passage));
    }
}
