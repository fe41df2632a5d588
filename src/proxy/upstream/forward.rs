//! Sends a request to its upstream.

use http::header::HOST;
use http::{HeaderMap, HeaderValue, Request, Response};
use hyper::body::Incoming;

use crate::proxy::exchange::{Body, Exchange, Failure, Watchdog, headers};

/// What goes to the upstream.
pub struct Outgoing<'a> {
    /// The path and query, where they differ from the client's.
    pub target: Option<&'a str>,
    pub headers: HeaderMap,
    pub body: Body,
}

impl Outgoing<'_> {
    /// The client's own request, with `body`.
    pub fn new(exchange: &Exchange, body: Body) -> Self {
        Self { target: None, headers: headers::for_upstream(&exchange.head.headers), body }
    }
}

/// Sends `outgoing`, and waits for the reply's head. Dropping the future or the reply cancels the upstream call.
pub async fn send(
    exchange: &Exchange,
    watchdog: &mut Watchdog,
    outgoing: Outgoing<'_>,
) -> Result<Response<Incoming>, Failure> {
    let Outgoing { target, mut headers, body } = outgoing;
    let (worker, head) = (&exchange.worker, &exchange.head);
    let routed = exchange.route(target.unwrap_or(exchange.target()));
    let uri = routed.ok_or(Failure::NoRoute)?.uri;
    let upstream = uri.authority().cloned().ok_or(Failure::NoRoute)?;

    // A request that has gone round once is addressed to the upstream, so only such a one needs marking.
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()).or(head.uri.authority().map(AsRef::as_ref));
    if host.is_some_and(|host| upstream == *host) {
        headers.extend(HeaderValue::try_from(worker.shared.store.process.to_string()).map(|id| (headers::HOP, id)));
    }

    if exchange.call.is_some() {
        worker.shared.metrics.model_calls.inc();
    }
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (head.method.clone(), uri, headers);
    let sending = worker.client.send_once_connected(request, || _ = exchange.reached.set(upstream.clone()));
    watchdog.wait(sending).await?.map_err(|error| Failure::sending(upstream.as_str(), &error))
}
