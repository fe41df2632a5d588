//! Puts recorded conversations to an engine of their own, and asks the reviewer about them one question at a time.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::Full;
use tokio::runtime::{Builder, Runtime};

use super::input::Conversation;
use crate::config::{Config, PolicyQuery, RouteQuery, Snapshot};
use crate::conversation::{Fingerprint, Scope};
use crate::egress::{BoxError, Client, Connector, Reviewer};
use crate::engine::{Detail, Engine, Judged, Names, Replay, Replayed, Who};
use crate::policy::Policy;
use crate::policy::review::{Answer, ReviewFailure};
use crate::store::Store;
use crate::telemetry::{self, Metrics};

/// After so many failures in a row the reviewer is taken to be down, so that a replay does not wait out each deadline.
const FAILURES_TO_GIVE_UP: u32 = 5;
/// Nobody reads a replay's incidents from its store.
const INCIDENT_BYTES: usize = 64 << 10;

type ReviewerConnection = (Runtime, Client<Full<Bytes>>);

pub struct Judge<'a> {
    snapshot: &'a Snapshot,
    engine: Arc<Engine>,
    conversations: u64,
    /// Made at the first review, since most replays have none.
    connection: Option<Result<ReviewerConnection, BoxError>>,
}

impl<'a> Judge<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (mut settings, metrics) = (snapshot.settings.clone(), Metrics::new());
        settings.incidents.max_bytes = INCIDENT_BYTES;
        let engine = Engine::new(&settings, Arc::new(Store::in_memory(&settings, &metrics)), metrics);
        Self { snapshot, engine, conversations: 0, connection: None }
    }

    /// A recording has no path, headers or key, so only the API and the model can choose its route and policy. Each
    /// `file` is a caller of its own, and so is each conversation that is from no log.
    pub fn judge(&mut self, file: &str, conversation: &Conversation<'_>, detail: Detail) -> (Replayed, Arc<Policy>) {
        let (snapshot, request) = (self.snapshot, &conversation.recorded.request);
        let model = Some(request.envelope.model.as_str()).filter(|model| !model.is_empty());
        let routed = snapshot.router.route(&RouteQuery { path: "/", query: None, api: Some(request.api), model });
        let route = routed.as_ref().map_or("", |routed| routed.name);
        let policy =
            snapshot.policies.select(&PolicyQuery { route, model, headers: &HeaderMap::new(), credential: None });
        self.conversations += 1;
        let caller = conversation.agent.map_or(Fingerprint(self.conversations), |_| Fingerprint::of(file));
        let names = Names { sessions: conversation.agent.into_iter().collect(), ..Names::default() };
        let who = Who::new((Scope(caller), Vec::new()), &names);
        let engine = Arc::clone(&self.engine);
        let replay = Replay { engine: &engine, who: &who, policy: &policy, detail };
        (replay.play(&conversation.recorded, |call| self.review(call)), policy)
    }

    /// Lines on the reviews, if any were due.
    pub fn summary(&self) -> Vec<String> {
        let given_up =
            self.has_given_up().then(|| "the reviewer seems to be down, and was not asked after that".to_owned());
        self.engine.review_report().lines().into_iter().chain(given_up).collect()
    }

    fn has_given_up(&self) -> bool {
        self.engine.review_report().failures_in_a_row >= FAILURES_TO_GIVE_UP
    }

    /// A recording has no key, so only a reviewer with a `url` is asked.
    fn review(&mut self, call: &Judged) -> Option<Answer> {
        let settings = &call.policy().settings.reviewer;
        if !call.is_review_due() || settings.use_caller || self.has_given_up() {
            return None;
        }
        let reviewer = Reviewer::named_in(settings);
        let (mut review, mut answer) = (call.review(&reviewer.url, telemetry::now())?, None);
        while let Some(digest) = review.question() {
            let reply = match self.connection.get_or_insert_with(|| connect(&self.snapshot.settings)) {
                Ok((runtime, client)) => runtime.block_on(reviewer.ask(client, &digest)),
                Err(cause) => Err(ReviewFailure::Transport(cause.to_string())),
            };
            answer = review.hear(reply, telemetry::now());
        }
        answer
    }
}

fn connect(config: &Config) -> Result<ReviewerConnection, BoxError> {
    Ok((Builder::new_current_thread().enable_all().build()?, Client::new(Connector::new(config)?)))
}
