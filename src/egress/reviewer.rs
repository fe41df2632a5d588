//! Asks the reviewer one question, within its deadline. Nothing of the caller's request goes with it but the digest.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};

use super::{BoxError, Client, Connector};
use crate::conversation::StepNumber;
use crate::policy::review::{Answer, INSTRUCTIONS, ReviewerSettings};
use crate::wire::one_question::{self, Answered};

/// The longest reply that is read. A model that thinks aloud needs some room.
const REPLY_BYTES: usize = 256 * 1024;

/// Why a review gave no answer. It quotes neither the digest nor the reply.
#[derive(Debug, thiserror::Error)]
pub enum ReviewFailure {
    #[error("it did not answer within reviewer.timeout")]
    Timeout,
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it cannot be reached or read: {0}")]
    Transport(String),
    #[error("its reply is not the JSON that was asked for")]
    Nonsense,
}

fn transport(error: impl Into<BoxError>) -> ReviewFailure {
    let error: BoxError = error.into();
    let outermost: &dyn std::error::Error = &*error;
    let cause = std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost);
    ReviewFailure::Transport(cause.to_string())
}

/// How a review went, and the tokens that it used.
pub struct Reviewed {
    pub answer: Result<Answer, ReviewFailure>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// The connections to reviewers.
#[derive(Clone)]
pub struct ReviewerClient {
    client: Client<Full<Bytes>>,
}

impl ReviewerClient {
    pub fn new(connector: Connector) -> Self {
        Self { client: Client::new(connector) }
    }

    /// Has the `digest` of the steps up to `step` reviewed.
    pub async fn review(&self, settings: &ReviewerSettings, step: StepNumber, digest: &str) -> Reviewed {
        let asked = tokio::time::timeout(settings.timeout, self.ask(settings, digest)).await;
        match asked.unwrap_or(Err(ReviewFailure::Timeout)) {
            Ok(Answered { content, input_tokens, output_tokens }) => Reviewed {
                answer: Answer::read(step, &content).ok_or(ReviewFailure::Nonsense),
                input_tokens,
                output_tokens,
            },
            Err(failure) => Reviewed { answer: Err(failure), input_tokens: 0, output_tokens: 0 },
        }
    }

    async fn ask(&self, settings: &ReviewerSettings, digest: &str) -> Result<Answered, ReviewFailure> {
        let request = Self::request(settings, digest).map_err(transport)?;
        let reply = self.client.send(request).await.map_err(transport)?;
        if !reply.status().is_success() {
            return Err(ReviewFailure::Status(reply.status()));
        }
        let body = Limited::new(reply.into_body(), REPLY_BYTES).collect().await.map_err(transport)?;
        Ok(one_question::read(&body.to_bytes()))
    }

    fn request(settings: &ReviewerSettings, digest: &str) -> Result<Request<Full<Bytes>>, http::Error> {
        let mut request = Request::post(one_question::url(settings.url.as_deref().unwrap_or_default()))
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("loopfuse/", env!("CARGO_PKG_VERSION")));
        if let Some(key) = &settings.api_key {
            request = request.header(AUTHORIZATION, format!("Bearer {}", key.expose()));
        }
        request.body(one_question::body(settings.model.as_deref().unwrap_or_default(), INSTRUCTIONS, digest).into())
    }
}
