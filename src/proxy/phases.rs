//! One exchange, phase by phase.

use std::sync::Arc;

use http::{Request, Response};
use hyper::body::Incoming;

use super::exchange::{Body, Exchange, Worker};
use super::request::{self, Judging};
use super::{guardrail, reply};

/// Serves one request. However it ends, it is counted when its [`Exchange`] is dropped.
///
/// Rare paths are boxed, since this future is as large as the largest that it awaits.
pub async fn handle(worker: Arc<Worker>, request: Request<Incoming>) -> Response<Body> {
    let (head, incoming) = request.into_parts();
    let mut exchange = Exchange::new(worker, head);
    if guardrail::is_call(&exchange) {
        return Box::pin(guardrail::serve(exchange, incoming)).await;
    }
    if let Err(failure) = exchange.admit() {
        return Box::pin(reply::refuse(exchange, incoming, &failure)).await;
    }
    if reply::is_upgrade(&exchange.head.headers) {
        return Box::pin(reply::tunnel(exchange)).await;
    }
    let body = match request::read(&exchange, incoming).await {
        Ok(body) => body,
        Err(failure) => return reply::failure(&mut exchange, &failure),
    };
    match request::judge(exchange, body).await {
        Judging::Done(request) => reply::answer(request).await,
        Judging::Unread(exchange, unread) => Box::pin(reply::relay_unread(*exchange, unread)).await,
    }
}
