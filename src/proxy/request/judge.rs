//! The judge phase: puts a request to the engine, and loads what that asks for. Whatever goes wrong, it fails open.

use std::sync::Arc;

use super::body::RequestBody;
use super::judged::JudgedRequest;
use super::read::{Read, Unread};
use super::{identity, review, turn};
use crate::engine::{Input, Intent, Judged, Reservation, Who};
use crate::policy::contain;
use crate::proxy::exchange::Exchange;
use crate::store::{Key, Missing};
use crate::telemetry;
use crate::wire::{Api, Unreadable};

/// What the judge phase ends with.
pub enum Judging {
    Done(Box<JudgedRequest>),
    Unread(Box<Exchange>, Unread),
}

/// A request on its way to a verdict.
struct Unjudged {
    exchange: Exchange,
    api: Api,
    body: RequestBody,
    loaded: Vec<Key>,
    reservation: Option<Reservation>,
}

/// What a request must wait for before it can be judged.
enum Wait {
    Records(Missing),
    /// The reservation for this sender.
    Turn(Box<Who>),
}

/// What the engine has answered, or why the request cannot be read.
type Pass = Result<Result<Box<Judged>, Wait>, &'static str>;

/// Judges the request of `exchange`, if it is a model call whose body was read.
pub async fn judge(exchange: Exchange, body: Read) -> Judging {
    let (api, body) = match (exchange.call, body) {
        (Some(api), Read::Whole(body)) => (api, body),
        (None, Read::Whole(body)) => return Judging::Unread(Box::new(exchange), Unread::whole(body, None)),
        (_, Read::Unread(unread)) => return Judging::Unread(Box::new(exchange), unread),
    };
    let (mut read_at, is_large) = (telemetry::now(), body.is_large());
    let mut request = Box::new(Unjudged { exchange, api, body, loaded: Vec::new(), reservation: None });
    loop {
        let pass;
        (request, pass) = if is_large { off_thread(request).await } else { request.guarded_pass() };
        match pass {
            Ok(Ok(mut call)) => {
                let Unjudged { mut exchange, body, reservation, .. } = *request;
                call.reservation = reservation.unwrap_or_default();
                exchange.shared().metrics.overhead.observe(telemetry::now().since(read_at).as_secs_f64());
                review::start(&mut exchange, &body, &call);
                if exchange.snapshot.settings.clients.is_one_run
                    && call.judgement.halt().is_none()
                    && !call.judgement.is_side_call()
                {
                    exchange.shared().run_halts.went_on(call.conversation);
                }
                return Judging::Done(Box::new(JudgedRequest { exchange, body, call }));
            }
            Ok(Err(Wait::Turn(who))) => {
                let size = request.body.sizes(0).request;
                request.reservation = Some(Box::pin(turn::reserve(&mut request.exchange, &who, size)).await);
                read_at = telemetry::now();
            }
            Ok(Err(Wait::Records(Missing(keys)))) => {
                Box::pin(request.exchange.shared().store.load(&keys)).await;
                request.loaded.extend(keys);
            }
            Err(reason) => {
                return Judging::Unread(Box::new(request.exchange), Unread::whole(request.body, Some(reason)));
            }
        }
    }
}

async fn off_thread(request: Box<Unjudged>) -> (Box<Unjudged>, Pass) {
    match tokio::task::spawn_blocking(move || request.guarded_pass()).await {
        Ok(done) => done,
        // Panics are caught inside, so the runtime is shutting down and will drop this exchange.
        Err(_) => std::future::pending().await,
    }
}

impl Unjudged {
    fn guarded_pass(mut self: Box<Self>) -> (Box<Self>, Pass) {
        let pass = contain(|| self.pass().map_err(Unreadable::label));
        (self, pass.unwrap_or(Err("panic")))
    }

    fn pass(&mut self) -> Result<Result<Box<Judged>, Wait>, Unreadable> {
        let exchange = &mut self.exchange;
        let (worker, target, scopes) = (Arc::clone(&exchange.worker), exchange.target().to_owned(), exchange.scopes());
        let engine = &worker.shared.engine;
        let mut history = engine.read(scopes.0, exchange.snapshot.generation, self.api, &target, &self.body.plain)?;
        let envelope = &mut history.request.envelope;
        envelope.side_call |= exchange.snapshot.settings.clients.is_side_call(&exchange.head.headers);
        exchange.model = Some(envelope.model.clone());
        let who = identity::who(exchange, scopes, envelope.session.as_deref());
        if self.reservation.is_none() {
            let (policy, size) = (exchange.policy(), self.body.sizes(0).request);
            let call = Intent { who: &who, policy: &policy, model: &history.request.envelope.model, size };
            let Ok(Some(reservation)) = engine.reserve(call, exchange.began, &[]) else {
                return Ok(Err(Wait::Turn(Box::new(who))));
            };
            self.reservation = Some(reservation);
        }
        Ok(engine
            .judge(who, &exchange.policy(), Input::History(&history), exchange.began, &self.loaded)
            .map_err(Wait::Records))
    }
}
