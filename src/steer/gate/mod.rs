//! The gate that one reply passes on its way to the client: decoded upstream bytes in, the client's bytes out.

mod flood_watch;
mod outbox;
mod plain;
mod plan;
mod prompt;
mod result;
mod stream;
#[cfg(test)]
mod tests;

use bytes::Bytes;

use self::plain::PlainGate;
pub use self::plan::GatePlan;
pub use self::prompt::Prompt;
pub use self::result::GateResult;
use self::stream::StreamGate;
use crate::wire::{self, BodyShape, Fault};

/// How long a stream is kept from the client. A plain body is always held whole, unless `alter` is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Each event leaves as it arrives.
    No,
    /// Until the first real text, reasoning, call or other content, so that a vacuous reply can be asked for again.
    UntilContent,
    /// Until the end, so that the reply can be withheld.
    Whole,
}

/// The state of one attempt with a 2xx status. What it cannot read, it relays.
pub struct Gate {
    plan: GatePlan,
    body: BodyGate,
    delivered: bool,
}

enum BodyGate {
    /// A plain body, or only white space so far.
    Plain(PlainGate),
    Stream(Box<StreamGate>),
}

impl Gate {
    pub fn new(plan: GatePlan) -> Self {
        let plan = plan.narrowed();
        Self { body: BodyGate::Plain(PlainGate::new(&plan)), plan, delivered: false }
    }

    /// Takes the next bytes and gives what the client may get now, which for a healthy stream is `chunk` itself.
    pub fn push(&mut self, chunk: Bytes) -> Bytes {
        let output = match &mut self.body {
            BodyGate::Stream(stream) => stream.push(chunk, &self.plan),
            BodyGate::Plain(plain) => {
                match plain.sniff(&chunk).map(|shape| shape.given(self.plan.envelope.form.stream)) {
                    Some(BodyShape::Stream(framing)) => {
                        let chunk = plain.with_held(chunk);
                        let mut stream = Box::new(StreamGate::new(framing, &self.plan));
                        if !self.plan.alter {
                            // The white space so far has left already, but is part of the first frame.
                            stream.push(plain.take_body(), &self.plan);
                        }
                        self.body = BodyGate::Stream(stream);
                        return self.push(chunk);
                    }
                    _ => plain.push(chunk, &self.plan),
                }
            }
        };
        self.deliver(output)
    }

    /// Replaces what is known of the request, so that its bytes can be freed.
    pub fn set_request(&mut self, request: Prompt) {
        self.plan.request = request;
    }

    /// About how many bytes of the reply are kept, held or not.
    pub fn weight(&self) -> usize {
        match &self.body {
            BodyGate::Plain(plain) => plain.weight(),
            BodyGate::Stream(stream) => stream.weight(),
        }
    }

    /// Frees all that is kept, and gives what was held. The rest of the reply is relayed unread.
    pub fn give_up(&mut self) -> Bytes {
        self.plan.hold = Hold::No;
        let output = match &mut self.body {
            BodyGate::Plain(plain) => plain.give_up(),
            BodyGate::Stream(stream) => stream.give_up(&self.plan),
        };
        self.deliver(output)
    }

    /// Stops holding, and gives what was held. The reply cannot be withheld afterwards.
    pub fn release(&mut self) -> Bytes {
        self.plan.hold = Hold::No;
        let output = match &mut self.body {
            BodyGate::Plain(plain) => plain.release(),
            BodyGate::Stream(stream) => stream.release(),
        };
        self.deliver(output)
    }

    /// Whether the whole reply is still being kept from the client.
    pub fn holding(&self) -> bool {
        match &self.body {
            BodyGate::Plain(plain) => plain.holding(),
            BodyGate::Stream(stream) => stream.holding(),
        }
    }

    /// Whether the body is a stream; `None` before its first byte other than white space.
    pub fn is_stream(&self) -> Option<bool> {
        match &self.body {
            BodyGate::Plain(plain) => plain.shape().map(|_| false),
            BodyGate::Stream(_) => Some(true),
        }
    }

    /// Whether the body is a stream that is still being read.
    pub fn reads_stream(&self) -> bool {
        self.stream().is_some_and(|stream| stream.transcript().is_some())
    }

    /// Whether a stream's first text, reasoning, call or other content has arrived, held or not.
    pub fn has_content(&self) -> bool {
        self.stream().is_some_and(StreamGate::has_content)
    }

    /// Whether a guard has ended the stream. The caller then drops the upstream and calls [`finish`](Self::finish).
    pub fn is_cut(&self) -> bool {
        self.stream().is_some_and(StreamGate::is_cut)
    }

    /// Whether the stream's last event has been read or written.
    pub fn has_ended(&self) -> bool {
        self.stream().is_some_and(StreamGate::has_ended)
    }

    /// The error event that ends the stream after the bytes that have left.
    pub fn error_event(&self, fault: &Fault) -> Bytes {
        match self.stream() {
            Some(stream) if self.delivered => stream.error_event(fault),
            _ => wire::KeepAlive::new(self.plan.api, &self.plan.envelope, self.plan.stamp).fail(fault),
        }
    }

    /// Ends the attempt, when the upstream's body is over or the gate has cut it.
    pub fn finish(self) -> GateResult {
        let passed = match self.body {
            BodyGate::Plain(plain) => plain.finish(&self.plan),
            BodyGate::Stream(stream) => stream.finish(&self.plan),
        };
        GateResult { delivered: self.delivered, ..passed }
    }

    fn stream(&self) -> Option<&StreamGate> {
        match &self.body {
            BodyGate::Plain(_) => None,
            BodyGate::Stream(stream) => Some(stream),
        }
    }

    fn deliver(&mut self, output: Bytes) -> Bytes {
        self.delivered |= !output.is_empty();
        output
    }
}
