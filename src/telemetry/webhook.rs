//! Announces incidents to other systems as signed JSON, from bounded queues that never slow traffic.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, Request, StatusCode};
use http_body_util::Full;
use ring::hmac;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::on_halt::OnHalt;
use super::{Delivery, Incident, Metrics, Timestamp, slack};
use crate::config::{Config, Webhook, WebhookFormat};
use crate::conversation::Fingerprint;
use crate::detect::Rung;
use crate::egress::{BoxError, Client, Connector, SendError};
use crate::policy::Mode;

/// The version of the body's format.
const VERSION: u32 = 1;
/// The events that may wait for one receiver. Further ones are dropped and counted.
const QUEUE: usize = 512;
const ATTEMPTS: u32 = 5;
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(10);
/// The pause after the first failure. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The longest pause that a receiver can ask for.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

#[derive(Serialize)]
struct Event<'a> {
    version: u32,
    /// The same for every attempt and on every replica, so that a receiver can drop duplicates.
    id: &'a str,
    action: Rung,
    at: Timestamp,
    /// The incident's address on the status page.
    url: Option<&'a str>,
    incident: &'a Incident,
}

enum WebhookJob {
    Send {
        id: String,
        body: Bytes,
    },
    /// Dropped once all earlier jobs are done.
    Flush(oneshot::Sender<()>),
}

/// One queue and one task per receiver, so that each gets its events in order and a dead one delays no other.
pub struct Webhooks {
    queues: Vec<(Webhook, mpsc::Sender<WebhookJob>)>,
    /// The status page's address, where there is one.
    page: OnceLock<String>,
    pub on_halt: OnHalt,
    metrics: Arc<Metrics>,
}

impl Webhooks {
    /// With no receiver.
    pub fn none(metrics: &Arc<Metrics>) -> Self {
        Self {
            queues: Vec::new(),
            page: OnceLock::new(),
            on_halt: OnHalt::new(Vec::new()),
            metrics: Arc::clone(metrics),
        }
    }

    /// Starts the tasks. Before each delivery, `claim` is asked whether this replica is the one to make it.
    pub fn start<F: Future<Output = bool> + Send + 'static>(
        config: &Config,
        metrics: &Arc<Metrics>,
        claim: impl Fn(Fingerprint) -> F + Clone + Send + 'static,
    ) -> Result<Self, BoxError> {
        let mut queues = Vec::new();
        for webhook in &config.webhooks {
            let deliverer = Deliverer {
                client: Client::new(Connector::new(config)?),
                webhook: webhook.clone(),
                metrics: Arc::clone(metrics),
            };
            let (queue, jobs) = mpsc::channel(QUEUE);
            tokio::spawn(deliverer.run(jobs, claim.clone()));
            queues.push((webhook.clone(), queue));
        }
        Ok(Self { queues, on_halt: OnHalt::new(config.on_halt.clone()), ..Self::none(metrics) })
    }

    /// Makes later messages link to the status page at `url`.
    pub fn link_to(&self, url: &str) {
        self.page.get_or_init(|| url.to_owned());
    }

    /// Queues the news that `incident` reached the rung `action`.
    pub fn announce(&self, incident: &Incident, action: Rung) {
        if action == Rung::Halt && incident.is_enforced(action) {
            self.on_halt.run(incident);
        }
        for (webhook, queue) in self.queues.iter().filter(|(webhook, _)| is_wanted(webhook, incident, action)) {
            let id = format!("{}-{}", incident.id, action.as_str());
            let url = self.page.get().map(|page| format!("{page}/#/incidents/{}", incident.id));
            let (url, at, incident) = (url.as_deref(), incident.updated_at, &incident.shown());
            let body = match webhook.format {
                WebhookFormat::Json => {
                    serde_json::to_vec(&Event { version: VERSION, id: &id, action, at, url, incident })
                }
                WebhookFormat::Slack => serde_json::to_vec(&slack::message(incident, action, url)),
            };
            if !body.is_ok_and(|body| queue.try_send(WebhookJob::Send { id, body: body.into() }).is_ok()) {
                self.metrics.webhook(Delivery::Dropped);
            }
        }
    }

    /// Waits until everything queued so far is delivered or given up.
    pub async fn flush(&self) {
        for (_, queue) in &self.queues {
            let (done, delivered) = oneshot::channel();
            _ = queue.send(WebhookJob::Flush(done)).await;
            _ = delivered.await;
        }
    }
}

fn is_wanted(webhook: &Webhook, incident: &Incident, action: Rung) -> bool {
    let mode = if incident.is_enforced(action) { Mode::Enforce } else { Mode::Observe };
    webhook.actions.contains(&action)
        && webhook.mode.is_none_or(|wanted| wanted == mode)
        && webhook.covers(incident.owner_label())
}

#[derive(Debug, thiserror::Error)]
enum DeliveryFailure {
    /// With the pause that the receiver asked for, or none.
    #[error("it answered {0}")]
    Status(StatusCode, Duration),
    #[error("it did not answer in time")]
    Timeout,
    #[error("it cannot be reached: {0}")]
    Transport(#[from] SendError),
    #[error(transparent)]
    Request(#[from] http::Error),
}

impl DeliveryFailure {
    fn may_pass(&self) -> bool {
        match self {
            Self::Status(status, _) => {
                status.is_server_error()
                    || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(status)
            }
            Self::Timeout | Self::Transport(_) => true,
            Self::Request(_) => false,
        }
    }
}

struct Deliverer {
    webhook: Webhook,
    client: Client<Full<Bytes>>,
    metrics: Arc<Metrics>,
}

impl Deliverer {
    async fn run<F: Future<Output = bool>>(
        self,
        mut jobs: mpsc::Receiver<WebhookJob>,
        claim: impl Fn(Fingerprint) -> F,
    ) {
        let receiver = Fingerprint::of(self.webhook.url.uri().to_string());
        while let Some(job) = jobs.recv().await {
            match job {
                WebhookJob::Send { id, body } => {
                    if claim(receiver.and(&id)).await {
                        self.deliver(&id, &body).await;
                    }
                }
                WebhookJob::Flush(done) => drop(done),
            }
        }
    }

    async fn deliver(&self, id: &str, body: &Bytes) {
        let outcome = with_retries(|| self.post(id, body.clone())).await;
        self.metrics.webhook(if outcome.is_ok() { Delivery::Sent } else { Delivery::Failed });
        if let Err(cause) = outcome {
            // Only the origin is logged, since a webhook's path is often its credential.
            tracing::warn!(receiver = self.webhook.url.origin(), event = id, %cause, "gave up on a webhook");
        }
    }

    async fn post(&self, id: &str, body: Bytes) -> Result<(), DeliveryFailure> {
        let mut request = Request::post(self.webhook.url.uri())
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("loopfuse/", env!("CARGO_PKG_VERSION")))
            .header("x-loopfuse-event", id);
        if let Some(secret) = &self.webhook.secret {
            request = request.header("x-loopfuse-signature", signature(secret.expose(), &body));
        }
        let response = self.client.send(request.body(Full::new(body))?);
        let response = timeout(ATTEMPT_DEADLINE, response).await.map_err(|_| DeliveryFailure::Timeout)??;
        let pause = retry_after(response.headers(), SystemTime::now()).unwrap_or_default();
        if response.status().is_success() { Ok(()) } else { Err(DeliveryFailure::Status(response.status(), pause)) }
    }
}

async fn with_retries<F: Future<Output = Result<(), DeliveryFailure>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<(), DeliveryFailure> {
    for failures in 0..ATTEMPTS - 1 {
        let asked = match attempt().await {
            Err(ref failure @ DeliveryFailure::Status(_, pause)) if failure.may_pass() => pause.min(LONGEST_PAUSE),
            Err(failure) if failure.may_pass() => Duration::ZERO,
            outcome => return outcome,
        };
        sleep(asked.max(FIRST_PAUSE * (1 << failures))).await;
    }
    attempt().await
}

/// The pause that `Retry-After` asks for, in seconds or until a date.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    value
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(now).ok())
}

fn signature(secret: &str, body: &[u8]) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body);
    format!("sha256={}", hex::encode(tag))
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    /// The seconds at which a receiver that always answers `status` is tried.
    async fn attempts(status: StatusCode, retry_after_header: &str) -> Vec<f32> {
        let headers = HeaderMap::from_iter([(RETRY_AFTER, retry_after_header.parse().unwrap())]);
        let pause = retry_after(&headers, SystemTime::UNIX_EPOCH).unwrap_or_default();
        let (start, mut times) = (Instant::now(), Vec::new());
        let attempt = || {
            times.push(start.elapsed().as_secs_f32());
            std::future::ready(Err(DeliveryFailure::Status(status, pause)))
        };
        with_retries(attempt).await.unwrap_err();
        times
    }

    #[tokio::test(start_paused = true)]
    async fn only_failures_that_may_pass_are_retried() {
        assert_eq!(attempts(StatusCode::BAD_GATEWAY, "").await, [0.0, 0.5, 1.5, 3.5, 7.5]);
        assert_eq!(attempts(StatusCode::NOT_FOUND, "1").await, [0.0]);
    }

    #[tokio::test(start_paused = true)]
    async fn receiver_gets_the_pause_that_it_asks_for_within_a_bound() {
        for (header, pause) in [("30", 30.0), ("Thu, 01 Jan 1970 00:01:00 GMT", 60.0), ("86400", 300.0), ("soon", 0.5)]
        {
            assert_eq!(attempts(StatusCode::TOO_MANY_REQUESTS, header).await[..2], [0.0, pause]);
        }
    }

    #[test]
    fn a_full_queue_drops_and_counts_only_the_wanted_rungs() {
        let (queue, jobs) = mpsc::channel(QUEUE);
        let webhook = serde_json::from_str(r#"{"url": "http://127.0.0.1:0", "actions": ["halt"]}"#).unwrap();
        let webhooks = Webhooks { queues: vec![(webhook, queue)], ..Webhooks::none(&Metrics::new()) };
        let incident = Incident::sample(1, Rung::Halt, 8, Timestamp(0));
        for _ in 0..QUEUE + 3 {
            webhooks.announce(&incident, Rung::Warn);
            webhooks.announce(&incident, Rung::Halt);
        }
        assert_eq!(jobs.len(), QUEUE);
        assert!(webhooks.metrics.render().contains("=\"dropped\"} 3\n"));
    }

    #[test]
    fn the_signature_is_the_hmac_sha256_of_the_body() {
        assert_eq!(
            signature("secret", b"{}"),
            "sha256=77325902caca812dc259733aacd046b73817372c777b8d95b402647474516e13"
        );
    }
}
