//! One exchange from its first byte to its last, and the context that its phases share.

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{Method, Request, Response};
use hyper::body::Incoming;

use super::body::{self, Body};
use super::failure::Failure;
use super::judge::{self, Judged};
use super::read::{self, Read};
use super::watchdog::{self, Watchdog};
use super::worker::{Shared, Worker};
use super::{headers, identity, relay, respond, tunnel, watch};
use crate::config::{self, PolicyQuery, RouteQuery, Routed, Snapshot};
use crate::policy::Policy;
use crate::telemetry::Outcome;
use crate::wire::Api;

/// Serves one request.
pub async fn handle(worker: Arc<Worker>, request: Request<Incoming>) -> Response<Body> {
    let (head, incoming) = request.into_parts();
    let mut exchange = Exchange::new(worker, head);
    if let Err(failure) = exchange.admit() {
        return respond::refusal(exchange, incoming, &failure).await;
    }
    if tunnel::is_requested(&exchange.head.headers) {
        return Box::pin(tunnel::open(exchange)).await;
    }
    let Some(api) = exchange.call else {
        let body = read::unread(incoming, exchange.snapshot.settings.server.body_timeout);
        return Box::pin(relay::relay(exchange, body)).await;
    };
    let (body, reason) = match read::read(&exchange, incoming).await {
        Ok(Read::Whole(bytes, share)) => match judge::judge(exchange, api, bytes, share).await {
            Judged::Case(case) => return watch::answer(case).await,
            Judged::Blind(unjudged, bytes, reason) => {
                exchange = *unjudged;
                (body::full(bytes), reason)
            }
        },
        Ok(Read::Unread(body, reason)) => (body, reason),
        Err(failure) => return respond::failure(&mut exchange, &failure),
    };
    if exchange.may_be_stopped_unread() {
        return respond::failure(&mut exchange, &Failure::Stopped);
    }
    exchange.shared().metrics.uninspected(reason);
    Box::pin(relay::relay(exchange, body)).await
}

/// The context of one exchange. It is counted when it is dropped, so a client that leaves is counted too.
pub struct Exchange {
    pub worker: Arc<Worker>,
    pub snapshot: Arc<Snapshot>,
    pub head: Parts,
    /// The API of a model call, which is what gets inspected.
    pub call: Option<Api>,
    /// The API that the path or the headers point to.
    pub api: Option<Api>,
    /// The model, once it is known.
    pub model: Option<String>,
    /// The policy, once it is chosen.
    policy: Option<Arc<Policy>>,
    pub began: Duration,
    counted: bool,
}

impl Exchange {
    fn new(worker: Arc<Worker>, head: Parts) -> Self {
        let path = identity::split_label(head.uri.path()).1;
        let has = |name: &str| head.headers.contains_key(name);
        let by_path = Api::of_call(has, path);
        Self {
            snapshot: worker.shared.config.load_full(),
            call: by_path.filter(|_| head.method == Method::POST),
            api: by_path.or_else(|| Api::of_headers(has, path)),
            model: None,
            policy: None,
            began: worker.shared.now(),
            counted: false,
            worker,
            head,
        }
    }

    /// The admit phase: what can be refused on the request's head alone.
    fn admit(&self) -> Result<(), Failure> {
        let shared = self.shared();
        if shared.store.stops().borrow().covers(None) {
            return Err(Failure::Stopped);
        }
        if self.head.headers.get(headers::HOP).is_some_and(|hop| *hop == shared.instance.to_string()) {
            return Err(Failure::PointsAtItself);
        }
        if self.head.method == Method::CONNECT {
            return Err(Failure::Connect);
        }
        Ok(())
    }

    pub fn shared(&self) -> &Shared {
        &self.worker.shared
    }

    /// The path and query, without a `/s/NAME` label.
    pub fn target(&self) -> &str {
        identity::split_target(&self.head.uri).1
    }

    /// The caller's key.
    pub fn credential(&self) -> Option<&[u8]> {
        config::credential(&self.head.headers, self.head.uri.query())
    }

    /// Where the request goes if it is sent to `target`.
    pub fn route(&self, target: &str) -> Option<Routed<'_>> {
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        self.snapshot.route(&RouteQuery { path, query, api: self.api, model: self.model.as_deref() })
    }

    /// The policy for this request, by what is known of it when this is first asked.
    pub fn policy(&mut self) -> Arc<Policy> {
        let policy = self.policy.take().unwrap_or_else(|| {
            let model = self.model.as_deref();
            if self.snapshot.settings.policies.is_empty() {
                return Arc::clone(self.snapshot.default_policy());
            }
            let route = self.route(self.target()).map_or("default", |routed| routed.name);
            self.snapshot.policy(&PolicyQuery {
                route,
                model,
                headers: &self.head.headers,
                credential: self.credential(),
            })
        });
        Arc::clone(self.policy.insert(policy))
    }

    /// Whether an emergency stop applies to this request's policy.
    pub fn is_stopped(&mut self) -> bool {
        let policy = self.policy();
        watchdog::is_stopped(&self.shared().store.stops().borrow(), &policy)
    }

    /// Whether a stop is on for a policy that goes by the model, which an unread body hides. A stop never fails open.
    fn may_be_stopped_unread(&self) -> bool {
        self.shared().store.stops().borrow().policies().any(|name| self.snapshot.goes_by_model(name))
    }

    pub fn watchdog(&mut self) -> Watchdog {
        let policy = self.policy();
        Watchdog::new(self.shared().store.stops(), policy, self.snapshot.settings.egress.idle_timeout)
    }

    /// Counts the request. Only the first outcome counts.
    pub fn count(&mut self, outcome: Outcome) {
        if !std::mem::replace(&mut self.counted, true) {
            let policy = self.policy();
            self.shared().metrics.request(self.call, self.model.as_deref().unwrap_or_default(), &policy.name, outcome);
        }
    }

    /// Counts and logs a request that ends in `failure`.
    pub fn fail(&mut self, failure: &Failure) {
        let (status, code, outcome) = failure.class();
        if outcome == Outcome::ProxyError && !self.counted {
            tracing::warn!(status = status.as_u16(), code, "{failure}");
        }
        self.count(outcome);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.count(Outcome::ClientLeft);
    }
}
