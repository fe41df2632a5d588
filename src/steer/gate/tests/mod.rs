//! Drives the gate as the proxy does, with replies from a small builder.

mod chunking;
mod deviations;
mod golden;
mod guards;
mod holding;
mod recorded;
mod script;

use std::sync::Arc;

use self::script::{Piece, Script};
use super::*;
use crate::policy::Policy;
use crate::policy::Settings;
use crate::wire::{Api, Envelope, Stamp};
use crate::wire::{Framing, Keeps, ModelReply, ReplyForm};

const NOTICE: &str = "[loopfuse] Possible loop.";

/// One attempt's plan, which tests change field by field.
#[derive(Clone)]
struct Setup {
    api: Api,
    envelope: Envelope,
    policy: Arc<Policy>,
    request: String,
    hold: Hold,
    notice: Option<String>,
    alter: bool,
    limit: usize,
}

/// What the client got, and what the gate reported.
struct Outcome {
    output: String,
    passed: GateResult,
}

fn policy(change: impl FnOnce(&mut Settings)) -> Arc<Policy> {
    let mut settings = Settings::default();
    change(&mut settings);
    Arc::new(Policy::new("test", settings, &[]).unwrap())
}

fn setup(api: Api) -> Setup {
    static DEFAULT: std::sync::LazyLock<Arc<Policy>> = std::sync::LazyLock::new(|| policy(|_| {}));
    let framing = if api == Api::Ollama { Framing::Lines } else { Framing::Events };
    Setup {
        api,
        envelope: Envelope {
            model: "m".into(),
            form: ReplyForm { stream: Some(framing), ..ReplyForm::default() },
            ..Envelope::default()
        },
        policy: Arc::clone(&DEFAULT),
        request: "{}".into(),
        hold: Hold::UntilContent,
        notice: None,
        alter: true,
        limit: 1 << 25,
    }
}

impl Setup {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn with_notice(self) -> Self {
        self.with(|setup| setup.notice = Some(NOTICE.into()))
    }

    fn gate(&self) -> Gate {
        Gate::new(GatePlan {
            api: self.api,
            envelope: self.envelope.clone(),
            policy: Arc::clone(&self.policy),
            request: Prompt::new(Some(self.request.clone().into()), None),
            hold: self.hold,
            notice: self.notice.clone(),
            alter: self.alter,
            limit: self.limit,
            stamp: Stamp { id: 7, unix_seconds: 1 },
        })
    }

    fn run(&self, body: &str) -> Outcome {
        self.run_in_chunks(body, &[usize::MAX])
    }

    /// Feeds `body` in chunks whose sizes go round `sizes`.
    fn run_in_chunks(&self, body: &str, sizes: &[usize]) -> Outcome {
        let mut setup = self.clone();
        // Only the request tells Ollama's plain body from a stream of one line.
        if self.api == Api::Ollama && !body.trim_start().contains('\n') {
            setup.envelope.form.stream = None;
        }
        let (mut gate, mut output, mut rest) = (setup.gate(), Vec::new(), Bytes::from(body.to_owned()));
        for &size in sizes.iter().cycle() {
            if rest.is_empty() || gate.is_cut() {
                break;
            }
            output.extend_from_slice(&gate.push(rest.split_to(size.min(rest.len()))));
        }
        let passed = gate.finish();
        output.extend_from_slice(&passed.rest);
        Outcome { output: String::from_utf8(output).unwrap(), passed }
    }

    /// For each frame, how many frames have reached the client once it is pushed.
    fn released(&self, frames: &[String]) -> Vec<usize> {
        let (mut gate, mut output) = (self.gate(), Vec::new());
        let push = |frame: &String| {
            output.extend_from_slice(&gate.push(frame.clone().into()));
            memchr::memmem::find_iter(&output, "\n\n").count()
        };
        frames.iter().map(push).collect()
    }
}

impl Outcome {
    fn reply(&self) -> &ModelReply {
        self.passed.reading.reply.as_ref().unwrap()
    }

    /// Each call as `name(arguments)`.
    fn calls(&self) -> Vec<String> {
        self.reply().raw.calls.iter().map(|call| format!("{}({})", call.name, call.arguments)).collect()
    }

    fn detectors(&self) -> Vec<&str> {
        self.passed.findings.iter().map(|finding| finding.cause.name()).collect()
    }

    /// The output as a client would read it.
    fn reread(&self, api: Api) -> Self {
        setup(api).with(|setup| setup.alter = false).run(&self.output)
    }
}
