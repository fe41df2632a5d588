//! Puts recorded conversations to an engine of their own, and asks the reviewer about them one question at a time.

use std::sync::Arc;

use http::HeaderMap;
use tokio::runtime::{Builder, Runtime};

use super::input::Conversation;
use crate::config::{Config, PolicyQuery, RouteQuery, Snapshot};
use crate::conversation::{Fingerprint, Scope};
use crate::egress::{Connector, ReviewerClient};
use crate::engine::{Detail, Engine, Judged, Names, Replay, Replayed, Review, Who};
use crate::policy::Policy;
use crate::policy::review::Answer;
use crate::store::Store;
use crate::telemetry::{self, Metrics};

/// After so many failures in a row the reviewer is taken to be down, so that a replay does not wait out each deadline.
const FAILURES_TO_GIVE_UP: u32 = 5;
/// Nobody reads a replay's incidents from its store.
const INCIDENT_BYTES: usize = 64 << 10;

pub struct Judge<'a> {
    snapshot: &'a Snapshot,
    engine: Arc<Engine>,
    conversations: u64,
    reviews: Reviews,
}

/// The reviews of one run of the command.
#[derive(Default)]
struct Reviews {
    /// Made at the first review, since most replays have none.
    connection: Option<Result<(Runtime, ReviewerClient), String>>,
    answered: u64,
    failed: u64,
    skipped: u64,
    failures_in_a_row: u32,
    last_failure: String,
    input_tokens: u64,
    output_tokens: u64,
}

impl<'a> Judge<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (mut settings, metrics) = (snapshot.settings.clone(), Metrics::new());
        settings.incidents.max_bytes = INCIDENT_BYTES;
        let engine = Engine::new(&settings, Arc::new(Store::in_memory(&settings, &metrics)), metrics);
        Self { snapshot, engine, conversations: 0, reviews: Reviews::default() }
    }

    /// A recording has no path, headers or key, so only the API and the model can choose its route and policy. Each
    /// `file` is a caller of its own, and so is each conversation that is from no log.
    pub fn judge(&mut self, file: &str, conversation: &Conversation<'_>, detail: Detail) -> (Replayed, Arc<Policy>) {
        let (snapshot, request) = (self.snapshot, &conversation.recorded.request);
        let model = Some(request.envelope.model.as_str()).filter(|model| !model.is_empty());
        let routed = snapshot.route(&RouteQuery { path: "/", query: None, api: Some(request.api), model });
        let route = routed.as_ref().map_or("", |routed| routed.name);
        let policy = snapshot.policy(&PolicyQuery { route, model, headers: &HeaderMap::new(), credential: None });
        self.conversations += 1;
        let caller = conversation.agent.map_or(Fingerprint(self.conversations), |_| Fingerprint::of(file));
        let names = Names { sessions: conversation.agent.into_iter().collect(), ..Names::default() };
        let who = Who::new((Scope(caller), Vec::new()), &names);
        let replay = Replay { engine: &self.engine, who: &who, policy: &policy, detail };
        (replay.play(&conversation.recorded, |call| self.reviews.review(&snapshot.settings, call)), policy)
    }

    /// A line on the reviews, if any were due.
    pub fn summary(&self) -> Option<String> {
        let Reviews { answered, failed, skipped, input_tokens, output_tokens, last_failure, .. } = &self.reviews;
        let mut parts =
            vec![format!("reviews: {answered} answered, for {input_tokens} input and {output_tokens} output tokens")];
        if *failed > 0 {
            parts.push(format!("{failed} failed, the last because {last_failure}"));
        }
        if *skipped > 0 && self.reviews.failures_in_a_row >= FAILURES_TO_GIVE_UP {
            parts.push(format!("{skipped} not asked for after that"));
        } else if *skipped > 0 {
            parts
                .push(format!("{skipped} not asked for, because of reviewer.max_per_session or reviewer.max_per_hour"));
        }
        (answered + failed + skipped > 0).then(|| parts.join("; "))
    }
}

impl Reviews {
    fn review(&mut self, config: &Config, call: &Judged) -> Option<Answer> {
        let due = call.review(telemetry::now())?;
        let Some(review) = due.ok().filter(|_| self.failures_in_a_row < FAILURES_TO_GIVE_UP) else {
            self.skipped += 1;
            return None;
        };
        let answer = self.ask(config, review);
        match &answer {
            Ok(_) => (self.answered, self.failures_in_a_row) = (self.answered + 1, 0),
            Err(cause) => {
                (self.failed, self.failures_in_a_row) = (self.failed + 1, self.failures_in_a_row + 1);
                self.last_failure.clone_from(cause);
            }
        }
        answer.ok()
    }

    fn ask(&mut self, config: &Config, review: Review) -> Result<Answer, String> {
        let (runtime, client) = self.connection.get_or_insert_with(|| connect(config)).as_ref()?;
        let reviewed = runtime.block_on(client.review(&review.policy.settings.reviewer, review.step, &review.digest));
        review.finish(&reviewed, telemetry::now());
        self.input_tokens = self.input_tokens.saturating_add(reviewed.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(reviewed.output_tokens);
        reviewed.answer.map_err(|failure| failure.to_string())
    }
}

fn connect(config: &Config) -> Result<(Runtime, ReviewerClient), String> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
    let connector = Connector::new(config).map_err(|error| error.to_string())?;
    Ok((runtime, ReviewerClient::new(connector)))
}
