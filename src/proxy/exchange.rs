//! One exchange from its first byte to its last, and the context that its phases share.

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{Method, Request, Response};
use hyper::body::Incoming;

use super::body::Body;
use super::failure::Failure;
use super::judge::{self, Judged};
use super::read::{self, Read, Unread};
use super::watchdog::{ExchangeStop, Watchdog};
use super::worker::{Shared, Worker};
use super::{delivery, headers, identity, respond, tunnel, unread, watch};
use crate::config::{self, PolicyQuery, RouteQuery, Routed, Snapshot};
use crate::policy::Policy;
use crate::telemetry::Outcome;
use crate::wire::{self, Api};

/// Serves one request.
pub async fn handle(worker: Arc<Worker>, request: Request<Incoming>) -> Response<Body> {
    let (head, incoming) = request.into_parts();
    let mut exchange = Exchange::new(worker, head);
    if let Err(failure) = exchange.admit() {
        respond::linger(incoming).await;
        return respond::failure(&mut exchange, &failure);
    }
    if tunnel::is_requested(&exchange.head.headers) {
        return Box::pin(tunnel::open(exchange)).await;
    }
    if exchange.call.is_none() && !exchange.needs_model() {
        let unread = Unread::untouched(&exchange, incoming);
        return Box::pin(unread::relay(exchange, unread, None)).await;
    }
    let (unread, reason) = match (read::read(&exchange, incoming).await, exchange.call) {
        (Ok(Read::Whole(body)), Some(api)) => match judge::judge(exchange, api, body).await {
            Judged::Case(case) => return watch::answer(case).await,
            Judged::Blind(unjudged, body, reason) => {
                exchange = *unjudged;
                (body.into(), Some(reason))
            }
        },
        (Ok(Read::Whole(body)), None) => (body.into(), None),
        (Ok(Read::Unread(unread, reason)), call) => (unread, call.and(Some(reason))),
        (Err(failure), _) => return respond::failure(&mut exchange, &failure),
    };
    Box::pin(unread::relay(exchange, unread, reason)).await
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
    /// The request may name a model in a part that was not read.
    pub hides_model: bool,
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
            hides_model: false,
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
        self.snapshot.route(&self.route_query(target))
    }

    fn route_query<'a>(&'a self, target: &'a str) -> RouteQuery<'a> {
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        RouteQuery { path, query, api: self.api, model: self.model.as_deref() }
    }

    /// Whether the request's upstream is unknown as long as its model is.
    pub fn route_depends_on_model(&self) -> bool {
        self.snapshot.route_depends_on_model(&self.route_query(self.target()))
    }

    /// Whether the model must be looked for even in a request that is no model call, such as one for embeddings.
    pub fn needs_model(&self) -> bool {
        let goes_by_model = self.route_depends_on_model() || self.snapshot.policies_by_model().next().is_some();
        goes_by_model && !wire::is_upload(self.target())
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

    /// The emergency stops that apply to this request.
    pub fn stop(&mut self) -> ExchangeStop {
        let mut possible = Vec::new();
        if self.hides_model {
            possible.extend(self.snapshot.policies_by_model().map(|policy| policy.name.clone()));
        }
        ExchangeStop { stops: self.shared().store.stops(), policy: self.policy(), possible }
    }

    /// Whether one of them is on.
    pub fn is_stopped(&mut self) -> bool {
        self.stop().is_stopped()
    }

    /// The watch over every wait for the upstream. Waits for the client are watched from now on too.
    pub fn watchdog(&mut self) -> Watchdog {
        let stop = self.stop();
        delivery::end_on(stop.clone());
        Watchdog::new(stop, self.snapshot.settings.egress.idle_timeout)
    }

    /// Counts the request. Only the first outcome counts.
    pub fn count(&mut self, outcome: Outcome) {
        if !std::mem::replace(&mut self.counted, true) {
            let policy = self.policy();
            let model = self.call.and(self.model.as_deref()).unwrap_or_default();
            self.shared().metrics.request(self.call, model, &policy.name, outcome);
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
        if !self.counted {
            let outcome = if self.is_stopped() { Outcome::Stopped } else { Outcome::ClientLeft };
            self.count(outcome);
        }
    }
}
