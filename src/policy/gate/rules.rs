//! What a plan allows, and the judgements that plain bodies and streams share.

use std::sync::Arc;

use super::prompt::Prompt;
use super::{GatePlan, Hold, Passed};
use crate::conversation::MARKER;
use crate::detect::{Finding, GuardSettings};
use crate::policy::Policy;
use crate::wire::{self, Api, Envelope, Finish, Stamp, Transcript};

pub struct Rules {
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

impl Rules {
    pub fn new(GatePlan { api, envelope, policy, request, hold, notice, alter, limit, stamp }: GatePlan) -> Self {
        let alter = alter && !envelope.observe_only;
        let hold = match hold {
            Hold::UntilContent if !policy.settings.guards.vacuous.enabled || envelope.structured => Hold::No,
            _ if !alter => Hold::No,
            hold => hold,
        };
        let mut rules = Self { api, envelope: envelope.clone(), policy, request, hold, notice, alter, limit, stamp };
        rules.notice = rules.notice.take().filter(|_| rules.may_write()).map(|text| text.replace(['\r', '\n'], " "));
        rules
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
        self.may_shorten() && !self.envelope.structured
    }

    /// The facts that follow from the transcript alone.
    pub fn summarise(&self, transcript: Option<&Transcript>) -> Passed {
        Passed {
            reply: transcript.map(Transcript::to_reply),
            complete: transcript.and_then(Transcript::finish).is_some_and(|finish| finish != Finish::Failed),
            ended: transcript.is_some_and(Transcript::has_ended),
            vacuous: transcript.is_some_and(|transcript| self.is_vacuous(transcript)),
            ..Passed::default()
        }
    }

    pub fn is_vacuous(&self, transcript: &Transcript) -> bool {
        let Some(request) = self.request.body() else { return false };
        let guard = &self.guards().vacuous;
        guard.enabled
            && !self.envelope.structured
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
