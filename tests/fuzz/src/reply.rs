//! A reply or a stream through the gate.

use bytes::Bytes;

use crate::framing::event_data;
use crate::steer::{Gate, GatePlan, GateResult, Hold, Prompt};
use crate::wire::{Api, BodyShape, Chain, Demands, Envelope, Fault, Framing, KeepAlive, ReplyForm, Stamp};
use crate::{Input, POLICY, is_json};

/// The switch that adds a notice.
pub const NOTICE: u8 = 0;
const OBSERVE: u8 = 1;
const STRUCTURED: u8 = 2;
const CHAINED: u8 = 3;
const SMALL_LIMIT: u8 = 4;
const BEATS: u8 = 5;

pub fn check(api: Api, input: &Input<'_>) {
    let framing = if api == Api::Ollama { Framing::Lines } else { Framing::Events };
    let envelope = Envelope {
        model: "m".into(),
        form: ReplyForm { stream: Some(framing), ..ReplyForm::default() },
        demands: Demands { structured: input.is_on(STRUCTURED), ..Demands::default() },
        chain: Chain { previous: input.is_on(CHAINED).then(|| "r0".into()), ..Chain::default() },
        ..Envelope::default()
    };
    let (output, passed) = pass(gate(api, &envelope, input), [input.body]);
    let (chunked_output, chunked) = pass(gate(api, &envelope, input), input.chunks());
    let shown = String::from_utf8_lossy(&output);

    assert!(output == input.body || !passed.is_untouched(), "an untouched reply changed: {shown}");
    if input.is_on(OBSERVE) {
        assert!(output == input.body && chunked_output == input.body, "observe mode changed a byte");
    }
    // Blank lines before a stream count towards the limit only where they arrive without its start.
    if !(input.is_on(SMALL_LIMIT) && input.body.first().is_some_and(u8::is_ascii_whitespace)) {
        assert!(output == chunked_output, "chunking changed the output: {shown}");
        assert_eq!((passed.reading.reply, passed.findings), (chunked.reading.reply, chunked.findings));
    }
    assert!(is_well_formed(api, &output) || !is_well_formed(api, input.body), "the gate broke the reply: {shown}");

    if input.is_on(BEATS) && (api == Api::Ollama || BodyShape::of(&output) == Some(BodyShape::Stream(framing))) {
        let mut keep_alive = KeepAlive::new(api, &envelope, Stamp::default());
        let resumed = [keep_alive.beat(), keep_alive.resume(Bytes::copy_from_slice(&output))].concat();
        assert!(is_well_formed(api, &resumed) || !is_well_formed(api, &output), "beats broke the stream: {shown}");
    }
}

fn gate(api: Api, envelope: &Envelope, input: &Input<'_>) -> Gate {
    Gate::new(GatePlan {
        api,
        envelope: envelope.clone(),
        policy: POLICY.clone(),
        request: Prompt::new(Some(Bytes::from_static(b"{}")), None),
        hold: [Hold::No, Hold::UntilContent, Hold::Whole][usize::from(input.mode % 3)],
        notice: input.is_on(NOTICE).then(|| "[loopfuse] A \"notice\".".into()),
        alter: !input.is_on(OBSERVE),
        limit: if input.is_on(SMALL_LIMIT) { 400 } else { 1 << 20 },
        stamp: Stamp::default(),
    })
}

/// What the client gets. As in the proxy, nothing more is read after a cut.
fn pass<'a>(mut gate: Gate, chunks: impl IntoIterator<Item = &'a [u8]>) -> (Vec<u8>, GateResult) {
    let mut output = Vec::new();
    for chunk in chunks {
        output.extend_from_slice(&gate.push(Bytes::copy_from_slice(chunk)));
        if gate.is_cut() {
            break;
        }
    }
    gate.error_event(&Fault { status: 502, code: "fault", message: "It broke." });
    let passed = gate.finish();
    output.extend_from_slice(&passed.rest);
    (output, passed)
}

fn is_well_formed(api: Api, reply: &[u8]) -> bool {
    if api == Api::Ollama {
        return reply.split(|byte| *byte == b'\n').all(|line| line.trim_ascii().is_empty() || is_json(line));
    }
    match BodyShape::of(reply) {
        Some(BodyShape::Stream(Framing::Events)) => event_data(reply).all(|data| data == b"[DONE]" || is_json(&data)),
        _ => is_json(reply),
    }
}
