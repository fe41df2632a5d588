//! A request that was read and judged.

use super::body::RequestBody;
use crate::config::Clients;
use crate::engine::{Judged, Received};
use crate::policy::Verdict;
use crate::proxy::exchange::{Exchange, GivenHalt, Shared};
use crate::telemetry::{self, Outcome};

/// An exchange whose request was read and judged.
pub struct JudgedRequest {
    pub exchange: Exchange,
    pub body: RequestBody,
    pub call: Box<Judged>,
}

impl JudgedRequest {
    pub fn shared(&self) -> &Shared {
        self.exchange.shared()
    }

    /// Whether the reply may be changed.
    pub fn alters_reply(&self) -> bool {
        self.call.judgement.enforces() && !self.call.envelope.observe_only
    }

    /// Whether the reply may be thrown away and asked for again.
    pub fn may_ask_again(&self) -> bool {
        self.call.judgement.enforces() && self.call.envelope.allows_asking_again() && self.body.is_kept()
    }

    /// Charges an attempt that did not come to its end, and of whose reply so many `bytes` came.
    pub fn settle(&mut self, received: Received<'_>, bytes: usize) {
        self.call.settle(received, self.body.sizes(bytes), telemetry::now());
    }
}

/// Records that the client of `exchange` is being given `halt`.
pub fn record_halt(exchange: &mut Exchange, call: &Judged, halt: &Verdict) {
    call.halt(halt, telemetry::now());
    if exchange.snapshot.settings.clients.is_one_run {
        let given = GivenHalt {
            conversation: call.conversation,
            cause: halt.finding.cause.clone(),
            reason: halt.finding.reason.clone(),
            calls: call.last_tried.clone().filter(|_| halt.is_loop()),
            is_sub_agent: call.who.is_sub_agent,
            resume: Clients::resume_command(&exchange.head.headers),
        };
        exchange.shared().run_halts.add(given);
    }
    exchange.ends_as(Outcome::Halted);
}
