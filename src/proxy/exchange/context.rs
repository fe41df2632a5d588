//! The context that an exchange's phases share, and the one place where every exchange ends.

use std::sync::{Arc, OnceLock};

use http::Method;
use http::request::Parts;
use http::uri::Authority;

use super::failure::Failure;
use super::watchdog::{ExchangeStop, Watchdog};
use super::worker::{Shared, Worker};
use super::{delivery, headers};
use crate::config::{self, PolicyQuery, RouteQuery, Routed, Snapshot};
use crate::conversation::{Moment, Scope};
use crate::policy::Policy;
use crate::telemetry::{self, Outcome};
use crate::wire::{self, Api};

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
    /// The team that a gateway has named as the owner.
    pub team: Option<String>,
    /// The policy, once it is chosen.
    policy: Option<Arc<Policy>>,
    pub began: Moment,
    /// The upstream, once a request has left for it.
    pub reached: OnceLock<Authority>,
    /// How it ends, once that is known.
    outcome: Option<Outcome>,
}

impl Exchange {
    pub fn new(worker: Arc<Worker>, head: Parts) -> Self {
        let path = split_label(head.uri.path()).1;
        let has = |name: &str| head.headers.contains_key(name);
        let by_path = Api::of_call(has, path);
        Self {
            snapshot: worker.shared.config.load_full(),
            call: by_path.filter(|_| head.method == Method::POST),
            api: by_path.or_else(|| Api::of_headers(has, path)),
            model: None,
            hides_model: false,
            team: None,
            policy: None,
            began: telemetry::now(),
            outcome: None,
            reached: OnceLock::new(),
            worker,
            head,
        }
    }

    /// The admit phase: what can be refused on the request's head alone.
    pub fn admit(&self) -> Result<(), Failure> {
        let shared = self.shared();
        if shared.store.stops().borrow().covers(None) {
            return Err(Failure::Stopped);
        }
        if self.head.headers.get(headers::HOP).is_some_and(|hop| *hop == shared.store.process.to_string()) {
            return Err(Failure::PointsAtItself);
        }
        if self.snapshot.settings.clients.is_one_run && shared.run_halts.has_stopped() {
            return Err(Failure::RunStopped);
        }
        if self.head.method == Method::CONNECT {
            return Err(Failure::Connect);
        }
        Ok(())
    }

    pub fn shared(&self) -> &Shared {
        &self.worker.shared
    }

    /// Whether this asks a model for a reply, in an API that is not inspected.
    pub fn is_foreign_call(&self) -> bool {
        self.head.method == Method::POST && wire::is_foreign_call(self.head.uri.path())
    }

    /// The path and query, without a `/s/NAME` label.
    pub fn target(&self) -> &str {
        self.label_and_target().1
    }

    /// The name in a leading `/s/NAME`.
    pub fn label(&self) -> Option<&str> {
        self.label_and_target().0
    }

    fn label_and_target(&self) -> (Option<&str>, &str) {
        split_label(self.head.uri.path_and_query().map_or("/", |target| target.as_str()))
    }

    /// The caller's key.
    pub fn credential(&self) -> Option<&[u8]> {
        config::credential(&self.head.headers, self.head.uri.query())
    }

    /// The keyed hashes of the caller, who is known by its key unless the operator has said otherwise.
    pub fn scopes(&self) -> (Scope, Vec<Scope>) {
        let caller = self.snapshot.settings.clients.caller(&self.head.headers);
        self.shared().store.scopes(caller.as_deref().or_else(|| self.credential()).unwrap_or_default())
    }

    /// Where the request goes if it is sent to `target`.
    pub fn route(&self, target: &str) -> Option<Routed<'_>> {
        self.snapshot.router.route(&self.route_query(target))
    }

    fn route_query<'a>(&'a self, target: &'a str) -> RouteQuery<'a> {
        let (path, query) = target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)));
        RouteQuery { path, query, api: self.api, model: self.model.as_deref() }
    }

    /// Whether the request's upstream is unknown as long as its model is.
    pub fn route_depends_on_model(&self) -> bool {
        self.snapshot.router.depends_on_model(&self.route_query(self.target()))
    }

    /// Whether the model must be looked for even in a request that is no model call, such as one for embeddings.
    pub fn needs_model(&self) -> bool {
        let goes_by_model = self.route_depends_on_model() || self.snapshot.policies.by_model().next().is_some();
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
            self.snapshot.policies.select(&PolicyQuery {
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
            possible.extend(self.snapshot.policies.by_model().map(|policy| policy.name.clone()));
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

    /// Says how the exchange ends. The first word on that counts.
    pub fn ends_as(&mut self, outcome: Outcome) {
        self.outcome.get_or_insert(outcome);
    }

    /// The same for a failure, which is logged if it is the proxy's own.
    pub fn fail(&mut self, failure: &Failure) {
        let (status, code, outcome) = failure.class();
        if outcome == Outcome::ProxyError && self.outcome.is_none() {
            tracing::warn!(status = status.as_u16(), code, "{failure}");
        }
        self.ends_as(outcome);
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let outcome = self
            .outcome
            .take()
            .unwrap_or_else(|| if self.is_stopped() { Outcome::Stopped } else { Outcome::ClientLeft });
        let policy = self.policy();
        let model = self.call.and(self.model.as_deref()).unwrap_or_default();
        self.shared().metrics.request(self.call, model, &policy.name, outcome);
    }
}

/// Splits a leading `/s/NAME` off a path.
fn split_label(target: &str) -> (Option<&str>, &str) {
    let labelled = target.strip_prefix("/s/").and_then(|rest| {
        let end = rest.find(['/', '?']).filter(|end| *end > 0 && rest[*end..].starts_with('/'))?;
        Some(rest.split_at(end))
    });
    labelled.map_or((None, target), |(label, rest)| (Some(label), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_is_one_whole_segment() {
        assert_eq!(split_label("/s/run-1/v1/messages?beta=true"), (Some("run-1"), "/v1/messages?beta=true"));
        for target in ["/v1/s/x/y", "/s//v1", "/s/run", "/s/run?next=/v1"] {
            assert_eq!(split_label(target), (None, target));
        }
    }
}
