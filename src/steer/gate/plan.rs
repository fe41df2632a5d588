//! What a plan allows, and the judgements that plain bodies and streams share.
//!
//! A reply with several choices, or a background response, is only observed. A line for the human goes only beside
//! calls, and never into structured output, an action written as text or a history that the provider holds.

use std::sync::Arc;

use super::prompt::Prompt;
use super::result::{Conclusion, Reading};
use super::{GatePlan, Hold};
use crate::conversation::MARKER;
use crate::detect::{Finding, GuardSettings};
use crate::policy::Policy;
use crate::wire::{self, Api, Envelope, Finish, Stamp, Transcript};

/// A [`GatePlan`], reduced to what the request and the policy allow.
pub struct Plan {
    pub api: Api,
    pub envelope: Envelope,
    pub policy: Arc<Policy>,
    pub request: Prompt,
    pub hold: Hold,
    pub notice: Option<String>,
    pub alter: bool,
    pub limit: usize,
    pub stamp: Stamp,
}

impl Plan {
    pub fn new(GatePlan { api, envelope, policy, request, hold, notice, alter, limit, stamp }: GatePlan) -> Self {
        let alter = alter && !envelope.observe_only;
        let hold = match hold {
            Hold::UntilContent if !policy.settings.guards.vacuous.enabled || envelope.demands.structured => Hold::No,
            _ if !alter => Hold::No,
            hold => hold,
        };
        let mut plan = Self { api, envelope: envelope.clone(), policy, request, hold, notice, alter, limit, stamp };
        plan.notice = plan.notice.take().filter(|_| plan.may_write()).map(|text| text.replace(['\r', '\n'], " "));
        plan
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
    pub fn read(&self, transcript: Option<&Transcript>) -> Reading {
        let Some(transcript) = transcript else { return Reading::default() };
        let conclusion = match transcript.finish() {
            None | Some(Finish::Failed) => Conclusion::Unfinished,
            Some(_) if self.is_vacuous(transcript) => Conclusion::Vacuous,
            Some(_) => Conclusion::Complete,
        };
        Reading { reply: Some(transcript.to_reply()), conclusion, ended: transcript.has_ended(), panicked: false }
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
