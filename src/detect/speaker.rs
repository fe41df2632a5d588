//! Tells a human's turn from user text that a machine wrote or keeps repeating.

use serde::{Deserialize, Serialize};

use crate::conversation::{Fingerprint, Knowledge, Returned, Sketch, StepNumber};

/// So many distinct user messages are remembered. An older one passes for a human's again, which errs towards silence.
const MOST_MESSAGES: usize = 16;

/// Who wrote the user text that follows a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Speaker {
    /// There is none, results aside.
    #[default]
    Nobody,
    /// The client, by a known pattern.
    Machine,
    /// Unknown, but it was last said after this step, so it is part of any repetition since.
    Repeated {
        last_said: StepNumber,
    },
    Human,
}

/// The recent user messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Speakers {
    /// From the oldest.
    said: Vec<Message>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Message {
    with_figures: u64,
    without_figures: u64,
    /// Set where it has a time stamp or a counter.
    #[serde(default)]
    without_counters: Option<Fingerprint>,
    /// The step that it last followed.
    #[serde(default)]
    step: StepNumber,
}

impl Speakers {
    /// Who wrote the user text in `returned`, after `step`. Each message is judged alone, so that one which is sent
    /// twice is not new as a pair. Text `beside_results` that differs only in figures is a status line.
    pub fn identify(
        &mut self,
        step: StepNumber,
        returned: &Returned,
        beside_results: bool,
        knowledge: &Knowledge,
    ) -> Speaker {
        let texts = returned.user.iter().filter_map(|text| knowledge.human_part(text));
        let media = if beside_results { None } else { returned.media };
        let messages = texts
            .map(|text| (knowledge.content(text, None), knowledge.without_counters(text)))
            .chain(media.map(|media| (knowledge.content("", Some(media)), None)));
        // `None` is the least, so one new message makes a human's turn.
        match messages.map(|(message, bare)| self.remember(step, &message.sketch, bare, beside_results)).min() {
            Some(None) => Speaker::Human,
            Some(Some(last_said)) => Speaker::Repeated { last_said },
            None if returned.user.is_empty() => Speaker::Nobody,
            None => Speaker::Machine,
        }
    }

    /// Gives the step after which the message was last said, if it was.
    fn remember(
        &mut self,
        step: StepNumber,
        message: &Sketch,
        without_counters: Option<Fingerprint>,
        ignore_figures: bool,
    ) -> Option<StepNumber> {
        let is_same = |said: &Message| {
            let only_counts_on = without_counters.is_some() && said.without_counters == without_counters;
            said.with_figures == message.masked.0
                || only_counts_on
                || (ignore_figures && said.without_figures == message.wording)
        };
        let earlier = self.said.iter().position(is_same).map(|index| self.said.remove(index));
        if self.said.len() >= MOST_MESSAGES {
            self.said.remove(0);
        }
        self.said.push(Message {
            with_figures: message.masked.0,
            without_figures: message.wording,
            without_counters,
            step,
        });
        earlier.map(|said| said.step)
    }
}
