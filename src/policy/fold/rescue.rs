//! What the fold does about a finding: it writes the note, and picks the repeats that go out with it.

use super::Fold;
use super::repeats::{self, Candidate};
use crate::conversation::{Action, Call, Reply, StepNumber};
use crate::detect::{Rung, Speaker, StepSummary, Style};
use crate::policy::Policy;
use crate::policy::steps::RawStep;
use crate::policy::wording::{self, Placeholders};

impl Fold {
    /// Notes where the latest step stands in the history, from offset `start` on, and whether it could be left out.
    pub(super) fn track_place(
        &mut self,
        reply: &Reply,
        raw: &RawStep<'_>,
        start: usize,
        step: &StepSummary,
        policy: &Policy,
    ) {
        let anchor = if raw.is_script { None } else { raw.anchor.clone() };
        let anchor_before = std::mem::replace(&mut self.splices.anchor, anchor);
        let has_every_result = raw.returned.results.len() >= reply.calls.len() && step.style != Style::Finished;
        let is_unspoken = matches!(step.speaker, Speaker::Nobody | Speaker::Machine);
        let is_only_this_step = raw.reply.is_some() && !raw.has_other_items && !raw.is_script;
        let is_numbered = raw.reply.as_ref().and_then(|reply| reply.calls.first()).is_some_and(is_numbered_by_history);
        let copy = || self.timeline.steps().rfind(|earlier| earlier.fingerprint == step.fingerprint);
        let brought_nothing = step.rule.progress.verdict() == Some(false);
        self.splices.repeats.push(Candidate {
            number: self.outline.steps,
            span: start..raw.end,
            is_removable: has_every_result && is_unspoken && is_only_this_step && !is_numbered,
            copy_of: if brought_nothing { copy().map(|copy| copy.number) } else { None },
            remark: repeats::remark(&raw.returned, &policy.knowledge),
            writes: reply.actions().any(Action::writes),
            anchor_before,
        });
    }

    /// Remembers the calls behind the finding in force and, where one `is_note_due`, adds the note. The reviewer's
    /// `advice` takes the place of the tool's suggestion, or ends a note that has none.
    pub(super) fn answer_finding(
        &mut self,
        raw: &RawStep<'_>,
        is_note_due: bool,
        advice: Option<&str>,
        policy: &Policy,
    ) {
        let (Some(finding), Some(latest)) = (self.ladder.finding(), self.ladder.latest()) else { return };
        if let Some(reply) = &raw.reply {
            let is_written = self.outline.style == Some(Style::TextAction);
            self.splices.last_calls =
                if is_written { wording::quote_reply(reply) } else { wording::quote_calls(&reply.calls) }.into();
        }
        // After a request for a summary, a note would have the model call a tool in place of writing it.
        if !is_note_due || finding.rung == Rung::Halt || self.outline.is_side_call {
            return;
        }
        let (steps, splices) = (self.outline.steps, &mut self.splices);
        let suggestion =
            advice.unwrap_or_else(|| policy.knowledge.suggestion(finding.tool.as_deref().unwrap_or_default()));
        // The tools that a request declares may change, and every replica must word the note alike.
        let used = self.timeline.steps().filter_map(|step| step.tool.as_deref());
        let tools = wording::list_tools(used.filter(|name| Some(*name) != finding.tool.as_deref()));
        let values = Placeholders {
            reason: &finding.reason,
            calls: &splices.last_calls,
            suggestion,
            task: &splices.task,
            tools: &tools,
        };
        let mut text = policy.settings.wording.note(finding.rung, values);
        if let Some(advice) = advice.filter(|advice| !text.contains(advice)) {
            text = format!("{text} {advice}");
        }
        let fingerprint =
            |number: StepNumber| self.timeline.steps().find(|step| step.number == number).map(|step| step.fingerprint);
        let rewinds = policy.settings.ladder.rewind.holds_at(finding.rung);
        let rewind = rewinds
            .then(|| splices.repeats.rewind(latest.since, steps, |one, other| fingerprint(one) == fingerprint(other)));
        if splices.add_note(steps, &text, false)
            && let Some(note) = splices.note_at(steps)
        {
            note.rewind = rewind.flatten();
        }
    }
}

/// Whether the id is the tool's name and a count of earlier calls, as Kimi K2's `functions.bash:7` is. After a shorter
/// history the server would give the next call an id that the client has seen, which some clients refuse.
fn is_numbered_by_history(call: &Call<'_>) -> bool {
    call.id
        .rsplit_once([':', '_'])
        .is_some_and(|(lead, count)| lead.ends_with(&*call.name) && count.parse::<u16>().is_ok_and(|count| count > 0))
}
