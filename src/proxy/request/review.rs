//! Has a run reviewed in the background, by the server that the settings name or by the request's own.

use std::sync::Arc;

use super::body::RequestBody;
use crate::egress::Reviewer;
use crate::engine::Judged;
use crate::proxy::exchange::{Exchange, headers};
use crate::telemetry;
use crate::wire::one_question::{self, Form};

/// Starts the review that is due at `call`, if any. The request does not wait for it.
pub fn start(exchange: &mut Exchange, body: &RequestBody, call: &Judged) {
    if !call.is_review_due() || exchange.is_stopped() {
        return;
    }
    let settings = &call.policy().settings.reviewer;
    let reviewer =
        if settings.use_caller { of_caller(exchange, body, call) } else { Some(Reviewer::named_in(settings)) };
    let Some(reviewer) = reviewer else { return };
    // A query may hold a key.
    let Some(mut review) = call.review(reviewer.url.split('?').next().unwrap_or_default(), exchange.began) else {
        return;
    };
    review.set_host(reviewer.url.parse::<http::Uri>().unwrap_or_default().host().unwrap_or_default());
    let (worker, is_charged) = (Arc::clone(&exchange.worker), settings.use_caller);
    let asking = async move {
        while let Some(digest) = review.question() {
            let reply = reviewer.ask(&worker.reviewer, &digest).await;
            review.hear(reply, telemetry::now());
        }
    };
    // A drain waits for a review that the run pays for, so that its cost is counted.
    if is_charged {
        exchange.shared().tasks.spawn(asking)
    } else {
        tokio::spawn(asking)
    };
}

/// The upstream that the request goes to, with the request's headers. `reviewer.model` has no say in the route, so
/// neither the key nor the digest goes anywhere new.
fn of_caller(exchange: &Exchange, body: &RequestBody, call: &Judged) -> Option<Reviewer> {
    let settings = &call.policy().settings.reviewer;
    let model = settings.model_for(&call.envelope.model);
    let mut headers = headers::for_upstream(&exchange.head.headers);
    headers::forget_bytes(&mut headers);
    // A gateway would answer with the reply to the client's own request.
    headers.remove("idempotency-key");
    Some(Reviewer {
        url: exchange.route(&one_question::target_beside(call.api, exchange.target(), model))?.uri.to_string(),
        headers,
        form: Form::beside(call.api, &call.envelope, &body.plain, model),
        timeout: settings.timeout,
    })
}
