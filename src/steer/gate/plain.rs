//! The gate for a body that is not a stream.

use bytes::{Bytes, BytesMut};

use super::GateResult;
use super::flood_watch::FloodWatch;
use super::plan::{GatePlan, cut_notice};
use super::result::{Alteration, ReplyRead};
use crate::policy::contain;
use crate::wire::{self, BodyShape};

pub struct PlainGate {
    shape: Option<BodyShape>,
    /// The body so far, up to the limit. `None` once it is known to be unreadable.
    body: Option<BytesMut>,
    holding: bool,
}

impl PlainGate {
    pub fn new(plan: &GatePlan) -> Self {
        Self { shape: None, body: Some(BytesMut::new()), holding: plan.alter }
    }

    pub fn shape(&self) -> Option<BodyShape> {
        self.shape
    }

    pub fn holding(&self) -> bool {
        self.holding
    }

    /// The body's shape, given the next chunk.
    pub fn sniff(&mut self, chunk: &[u8]) -> Option<BodyShape> {
        self.shape = self.shape.or_else(|| BodyShape::of(chunk));
        self.shape
    }

    /// `chunk` after the white space that was held.
    pub fn with_held(&mut self, chunk: Bytes) -> Bytes {
        match self.release() {
            held if held.is_empty() => chunk,
            held => [held, chunk].concat().into(),
        }
    }

    pub fn push(&mut self, chunk: Bytes, plan: &GatePlan) -> Bytes {
        let Some(body) = &mut self.body else { return chunk };
        if self.shape == Some(BodyShape::Unknown) || body.len() + chunk.len() > plan.limit {
            let output = self.with_held(chunk);
            self.body = None;
            return output;
        }
        body.extend_from_slice(&chunk);
        if self.holding { Bytes::new() } else { chunk }
    }

    /// The body is still read at the end, but can no longer be changed.
    pub fn release(&mut self) -> Bytes {
        let held = self.body.as_deref().filter(|_| self.holding).map(Bytes::copy_from_slice);
        self.holding = false;
        held.unwrap_or_default()
    }

    pub fn weight(&self) -> usize {
        self.body.as_ref().map_or(0, BytesMut::len)
    }

    pub fn give_up(&mut self) -> Bytes {
        let body = self.take_body();
        if std::mem::take(&mut self.holding) { body } else { Bytes::new() }
    }

    /// The body so far.
    pub fn take_body(&mut self) -> Bytes {
        self.body.take().unwrap_or_default().freeze()
    }

    pub fn finish(mut self, plan: &GatePlan) -> GateResult {
        let body = self.take_body();
        let rest = if self.holding { body.clone() } else { Bytes::new() };
        let inspected = contain(|| self.inspect(&body, rest.clone(), plan));
        inspected.unwrap_or_else(|| GateResult {
            rest,
            reading: ReplyRead { panicked: true, ..ReplyRead::default() },
            ..GateResult::default()
        })
    }

    /// What becomes of `body`, of which the client is still owed `rest`.
    fn inspect(&self, body: &[u8], rest: Bytes, plan: &GatePlan) -> GateResult {
        let Some(mut transcript) = wire::read_reply(plan.api, body) else {
            return GateResult { rest, ..GateResult::default() };
        };
        let mut watch = FloodWatch::default();
        let finding = watch.update(&transcript, plan);
        let keep = watch.excess().filter(|_| self.holding && plan.may_shorten());
        let notice = match (&finding, keep) {
            (Some(finding), Some(_)) if plan.may_write() => Some(cut_notice(finding)),
            _ => plan.notice.clone().filter(|_| self.holding),
        };
        let revised = wire::revise_reply(&mut transcript, body, keep, notice.as_deref(), plan.stamp);
        GateResult {
            change: match (&revised, keep) {
                (None, _) => Alteration::None,
                (Some(_), None) => Alteration::Revised,
                (Some(_), Some(_)) => Alteration::Cut,
            },
            rest: revised.map_or(rest, Bytes::from),
            findings: finding.into_iter().collect(),
            reading: plan.read(Some(&transcript)),
            delivered: false,
        }
    }
}
