//! Answers LiteLLM's generic guardrail call, in which the gateway shows a request's history before it sends that on.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Response, Uri};
use hyper::body::Incoming;

use super::exchange::{Body, Exchange, Failure, body};
use super::reply;
use super::request::{self, JudgedRequest, Judging, Read, RequestBody};
use crate::conversation::MARKER;
use crate::telemetry::Outcome;
use crate::wire::json::{Json, quote};
use crate::wire::{self, Api, Head};

const PATH: &str = "/beta/litellm_basic_guardrail_api";
/// What the history is judged as.
const CHAT_PATH: &str = "/v1/chat/completions";
/// The header by which policies can match a team.
const TEAM: &str = "x-litellm-team";
/// What LiteLLM gives in place of the value of a header that it was not told to pass on.
const MASKED: &str = "[present]";
/// The most headers that are read of a client's.
const MAX_HEADERS: usize = 256;
const NO_ACTION: &str = r#"{"action":"NONE"}"#;

pub fn is_call(exchange: &Exchange) -> bool {
    let head = &exchange.head;
    head.uri.path() == PATH && head.method == Method::POST && exchange.snapshot.settings.guardrail.secret.is_some()
}

pub async fn serve(mut exchange: Exchange, incoming: Incoming) -> Response<Body> {
    let (secret, given) = (&exchange.snapshot.settings.guardrail.secret, exchange.head.headers.get("x-api-key"));
    if !secret.as_ref().zip(given).is_some_and(|(secret, given)| secret.admits(given.as_bytes())) {
        return reply::refuse(exchange, incoming, &Failure::WrongSecret).await;
    }
    (exchange.call, exchange.api) = (Some(Api::Chat), Some(Api::Chat));
    let answer = match request::read(&exchange, incoming).await {
        Ok(Read::Whole(call)) => answer(exchange, &call.plain).await,
        Ok(Read::Unread(unread)) => unjudged(exchange, unread.reason),
        Err(failure) => return reply::failure(&mut exchange, &failure),
    };
    let mut response = Response::new(body::full(answer));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

async fn answer(mut exchange: Exchange, call: &[u8]) -> String {
    let Ok(call) = Json::parse(call) else { return unjudged(exchange, Some("malformed")) };
    let [kind, model, messages, caller, headers] =
        call.pick(["input_type", "model", "structured_messages", "request_data", "request_headers"]);
    // Replies and embeddings have no history.
    let Some(messages) = messages.filter(|_| kind.is_some_and(|kind| kind.is("request"))) else {
        exchange.call = None;
        return unjudged(exchange, None);
    };
    let of_caller = |key| caller?.get(key)?.as_str().filter(|text| !text.is_empty());
    let team = of_caller("user_api_key_team_alias").or_else(|| of_caller("user_api_key_team_id"));
    let key = of_caller("user_api_key_hash").map(|hash| format!("Bearer {hash}"));
    exchange.head.uri = Uri::from_static(CHAT_PATH);
    exchange.head.headers =
        client_headers(headers, [(AUTHORIZATION.as_str(), key.as_deref()), (TEAM, team.as_deref())]);
    exchange.team = team.map(String::from);

    let chat = Bytes::from(format!(r#"{{"model":{},"messages":{}}}"#, model.map_or("\"\"", Json::raw), messages.raw()));
    match request::judge(exchange, Read::Whole(RequestBody::new(chat.clone(), chat))).await {
        Judging::Done(request) => act(*request),
        Judging::Unread(exchange, unread) => unjudged(*exchange, unread.reason),
    }
}

/// The headers that the gateway's client has `sent`, under those that only the `gateway` may give.
fn client_headers(sent: Option<Json<'_>>, gateway: [(&'static str, Option<&str>); 2]) -> HeaderMap {
    let header = |(name, value): (std::borrow::Cow<'_, str>, Json<'_>)| {
        Some((name.parse().ok()?, value.as_str().filter(|value| value != MASKED)?.parse().ok()?))
    };
    let mut headers: HeaderMap =
        sent.into_iter().flat_map(Json::members).filter_map(header).take(MAX_HEADERS).collect();
    for (name, value) in gateway {
        headers.remove(name);
        if let Some(value) = value.and_then(|value| value.parse().ok()) {
            headers.insert(name, value);
        }
    }
    headers
}

fn act(mut request: JudgedRequest) -> String {
    let JudgedRequest { exchange, call, body } = &mut request;
    if exchange.is_stopped() {
        return stopped(exchange);
    }
    if let Some(halt) = call.judgement.halt() {
        request::record_halt(exchange, call, halt);
        return blocked(&call.judgement.halt_text(halt, call.last_tried.clone()));
    }
    call.admit();
    exchange.ends_as(Outcome::Ok);
    let notes = if call.judgement.rescues() { &call.fold().splices.notes[..] } else { &[] };
    // No step is taken out. LiteLLM would then rebuild every message from this form, and lose what that lacks.
    let with_notes = || {
        let chat = Head::read(Api::Chat, CHAT_PATH, &body.plain).ok()?.finish(0).ok()?;
        let edits: Vec<_> = notes.iter().filter_map(|note| chat.note(note.anchor.clone(), &note.text)).collect();
        let chat = wire::splice(&body.plain, &edits);
        let messages = Json::parse(&chat).ok()?.get("messages")?.raw();
        Some(format!(r#"{{"action":"GUARDRAIL_INTERVENED","structured_messages":{messages}}}"#))
    };
    (!notes.is_empty()).then(with_notes).flatten().unwrap_or_else(|| NO_ACTION.to_owned())
}

/// The answer to a call with no history, or with one that was not read for a `reason`.
fn unjudged(mut exchange: Exchange, reason: Option<&'static str>) -> String {
    if exchange.is_stopped() {
        return stopped(&mut exchange);
    }
    reason.inspect(|reason| exchange.shared().metrics.uninspected(reason));
    exchange.ends_as(Outcome::Ok);
    NO_ACTION.to_owned()
}

/// An error would not do, since the gateway is set to fail open.
fn stopped(exchange: &mut Exchange) -> String {
    exchange.fail(&Failure::Stopped);
    blocked(&format!("{MARKER} {}", Failure::Stopped))
}

fn blocked(reason: &str) -> String {
    format!(r#"{{"action":"BLOCKED","blocked_reason":{}}}"#, quote(reason))
}
