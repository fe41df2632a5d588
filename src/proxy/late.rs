//! The body of a reply whose head left before its answer was settled.

use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http::StatusCode;
use hyper::body::Frame;
use tokio::time::timeout;

use super::body::{self, Body};
use super::case::Case;
use super::failure::Failure;
use super::flow::Flow;
use super::guard::unless_panic;
use super::steer::{Answer, Begun, Steering};
use super::watch::Settling;
use super::{record, relay, respond};
use crate::policy::excerpt;
use crate::telemetry::Open;
use crate::wire::{Fault, KeepAlive};

/// So much is quoted of an upstream's error that is not in its API's shape.
const ERROR_CHARS: usize = 500;

/// Keeps a client waiting, then gives it whatever was settled on as events.
pub struct Late {
    keep_alive: KeepAlive,
    /// The time between keep-alives, where there are any.
    interval: Option<Duration>,
    stage: Stage,
    _open: Option<Open>,
}

enum Stage {
    /// The next keep-alive is due after this long.
    Settling(Settling, Option<Duration>),
    Flowing(Box<Flow>),
    Done,
}

impl Late {
    pub fn new(case: &Case, interval: Option<Duration>) -> Self {
        let keep_alive = KeepAlive::new(case.api, &case.envelope, case.shared().stamp());
        let open = case.envelope.stream.then(|| case.shared().metrics.open_stream());
        Self { keep_alive, interval, stage: Stage::Done, _open: open }
    }

    pub fn body(mut self, settling: Settling) -> Body {
        self.stage = Stage::Settling(settling, self.interval.map(|_| Duration::ZERO));
        body::streamed(stream::try_unfold(Box::new(self), |mut late| async move {
            Ok(late.next().await?.map(|bytes| (Frame::data(bytes), late)))
        }))
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        let (steering, answer) = match &mut self.stage {
            Stage::Flowing(flow) => return resumed(flow, &self.keep_alive).await,
            Stage::Done => return Ok(None),
            Stage::Settling(settling, None) => settling.await,
            Stage::Settling(settling, Some(wait)) => {
                let Ok(settled) = Box::pin(timeout(*wait, settling)).await else {
                    *wait = self.interval.unwrap_or_default();
                    return Ok(Some(self.keep_alive.beat()));
                };
                settled
            }
        };
        self.stage = Stage::Done;
        Box::pin(self.begin(steering, answer)).await
    }

    async fn begin(
        &mut self,
        Steering { mut case, mut watchdog, .. }: Steering,
        answer: Answer,
    ) -> Result<Option<Bytes>, Failure> {
        let failure = match answer {
            Answer::Reply(begun) if begun.is_encoded() => Failure::Broken("its encoding cannot be undone".to_owned()),
            Answer::Reply(begun) => {
                let Begun { attempt, first, .. } = *begun;
                let mut flow = Flow::new(case, watchdog, attempt, first).await;
                let bytes = resumed(&mut flow, &self.keep_alive).await?;
                self.stage = Stage::Flowing(Box::new(flow));
                return Ok(bytes);
            }
            Answer::Halt(halt) => {
                record::halt(&mut case, &halt);
                return Ok(Some(respond::halt_events(&case, &halt, &mut self.keep_alive)));
            }
            Answer::Refused(mut refusal) => match refusal.read_error(&mut watchdog).await {
                Ok(error) => return Ok(Some(self.refuse(&mut case, refusal.reply.status(), &error))),
                Err(failure) => failure,
            },
            Answer::Failed(failure) => failure,
        };
        // Without the proxy most clients would have seen the connection break, and may know to retry that.
        let takes_error_event =
            case.envelope.stream && (self.interval.is_some() || matches!(failure, Failure::Stopped));
        if !takes_error_event {
            return Err(relay::abort(&mut case.exchange, failure).await);
        }
        case.exchange.fail(&failure);
        Ok(Some(respond::with_fault(&failure, |fault| self.keep_alive.fail(fault))))
    }

    /// Passes on the upstream's `error`, whose status came too late for the head.
    fn refuse(&mut self, case: &mut Case, status: StatusCode, error: &[u8]) -> Bytes {
        let failure = Failure::Refused(status);
        case.exchange.fail(&failure);
        self.keep_alive.refuse(status.as_u16(), error).unwrap_or_else(|| {
            respond::with_fault(&failure, |fault| {
                let message = format!("{} {}", fault.message, excerpt(&String::from_utf8_lossy(error), ERROR_CHARS));
                self.keep_alive.fail(&Fault { message: message.trim_end(), ..*fault })
            })
        })
    }
}

/// The next bytes of `flow`, made to fit the keep-alives before them.
async fn resumed(flow: &mut Flow, keep_alive: &KeepAlive) -> Result<Option<Bytes>, Failure> {
    let bytes = flow.next().await?;
    Ok(bytes.map(|bytes| unless_panic(&flow.case, || keep_alive.resume(bytes.clone())).unwrap_or(bytes)))
}
