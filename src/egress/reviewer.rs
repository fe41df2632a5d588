//! Asks a reviewer one question, within its deadline.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};

use super::{BoxError, Client};
use crate::policy::review::{INSTRUCTIONS, ReviewFailure, ReviewerSettings};
use crate::wire::ModelReply;
use crate::wire::one_question::{self, Form};

/// The longest reply that is read. A model that thinks aloud in a stream needs some room.
const REPLY_BYTES: usize = 1024 * 1024;

fn transport(error: impl Into<BoxError>) -> ReviewFailure {
    let error: BoxError = error.into();
    let outermost: &dyn std::error::Error = &*error;
    let cause = std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost);
    ReviewFailure::Transport(cause.to_string())
}

/// Where the questions of one review go. It may hold a caller's key, and lasts no longer than the review.
pub struct Reviewer {
    pub url: String,
    pub headers: HeaderMap,
    pub form: Form,
    pub timeout: Duration,
}

impl Reviewer {
    /// The server that `settings` name. Nothing of a caller's request goes there but the digest.
    pub fn named_in(settings: &ReviewerSettings) -> Self {
        let mut headers = HeaderMap::new();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("loopfuse/", env!("CARGO_PKG_VERSION"))));
        let key = settings.api_key.as_ref().and_then(|key| format!("Bearer {}", key.expose()).try_into().ok());
        headers.extend(key.map(|key: HeaderValue| (AUTHORIZATION, key)));
        Self {
            url: one_question::url(settings.url.as_deref().unwrap_or_default()),
            headers,
            form: Form::chat(settings.model.as_deref().unwrap_or_default()),
            timeout: settings.timeout,
        }
    }

    fn request(&self, digest: &str) -> Result<Request<Full<Bytes>>, http::Error> {
        let mut request = Request::post(&self.url).body(self.form.body(INSTRUCTIONS, digest).into())?;
        request.headers_mut().clone_from(&self.headers);
        for (name, value) in [(CONTENT_TYPE, "application/json"), (ACCEPT, "*/*"), (ACCEPT_ENCODING, "identity")] {
            request.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Ok(request)
    }

    /// Its reply to `digest`.
    pub async fn ask(&self, client: &Client<Full<Bytes>>, digest: &str) -> Result<ModelReply, ReviewFailure> {
        let asked = async {
            let reply = client.send(self.request(digest).map_err(transport)?).await.map_err(transport)?;
            if !reply.status().is_success() {
                return Err(ReviewFailure::Status(reply.status().as_u16()));
            }
            let body = Limited::new(reply.into_body(), REPLY_BYTES).collect().await.map_err(transport)?;
            self.form.read(&body.to_bytes()).ok_or(ReviewFailure::Nonsense)
        };
        tokio::time::timeout(self.timeout, asked).await.unwrap_or(Err(ReviewFailure::Timeout))
    }
}
