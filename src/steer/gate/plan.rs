//! What a plan allows, and the judgements that plain bodies and streams share.
//!
//! A reply with several choices, or a background response, is only observed. A line for the human goes only beside
//! calls, and never into structured output, an action written as text or a history that the provider holds.

use std::sync::Arc;

use super::Hold;
use super::prompt::Prompt;
use super::result::{Conclusion, ReplyRead};
use crate::conversation::MARKER;
use crate::detect::{Finding, GuardSettings};
use crate::policy::Policy;
use crate::wire::{self, Api, Envelope, Finish, Stamp, Transcript};

/// What a gate is to do with one reply.
pub struct GatePlan {
    pub api: Api,
    pub envelope: Envelope,
    pub policy: Arc<Policy>,
    /// It is consulted only when a guard is about to act.
    pub request: Prompt,
    pub hold: Hold,
    /// A line for the human, beginning with the marker. It is added only beside calls.
    pub notice: Option<String>,
    /// When off, bytes pass as they are and nothing is held, but the guards still report.
    pub alter: bool,
    /// The most bytes that are held. Past it they are released.
    pub limit: usize,
    pub stamp: Stamp,
}

impl GatePlan {
    /// As much of it as the request and the policy allow.
    pub(super) fn narrowed(mut self) -> Self {
        self.alter &= !self.envelope.observe_only;
        let watches_content = self.guards().vacuous.enabled && !self.envelope.demands.structured;
        if !self.alter || (self.hold == Hold::UntilContent && !watches_content) {
            self.hold = Hold::No;
        }
        self.notice = self.notice.take().filter(|_| self.may_write()).map(|text| text.replace(['\r', '\n'], " "));
        self
    }

    pub fn guards(&self) -> &GuardSettings {
        &self.policy.settings.guards
    }

    /// Whether the client's copy of the reply may differ from the provider's, which a later request would build on.
    pub fn may_shorten(&self) -> bool {
        self.alter && !self.envelope.is_chained()
    }

    /// Whether the proxy's own text may go into the reply.
    pub fn may_write(&self) -> bool {
        self.may_shorten() && !self.envelope.demands.structured
    }

    /// What follows from the transcript alone.
    pub fn read(&self, transcript: Option<&Transcript>) -> ReplyRead {
        let Some(transcript) = transcript else { return ReplyRead::default() };
        let conclusion = match transcript.finish() {
            None | Some(Finish::Failed) => Conclusion::Unfinished,
            Some(_) if self.is_vacuous(transcript) => Conclusion::Vacuous,
            Some(_) => Conclusion::Complete,
        };
        ReplyRead { reply: Some(transcript.to_reply()), conclusion, ended: transcript.has_ended(), panicked: false }
    }

    pub fn is_vacuous(&self, transcript: &Transcript) -> bool {
        let Some(request) = self.request.body() else { return false };
        let guard = &self.guards().vacuous;
        guard.enabled
            && !self.envelope.demands.structured
            && !self.envelope.observe_only
            && transcript.finish() == Some(Finish::Natural)
            && !transcript.has_more_than_words()
            && guard.is_vacuous(transcript.text(), || wire::question(self.api, request))
            && !wire::hides_stop_sequence(self.api, request)
    }
}

/// The line that tells the human of a cut.
pub fn cut_notice(finding: &Finding) -> String {
    format!("{MARKER} This reply was cut short. {}", finding.reason).replace(['\r', '\n'], " ")
}
