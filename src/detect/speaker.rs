//! Tells a human's turn from user text that a machine wrote or keeps repeating.

use serde::{Deserialize, Serialize};

use crate::conversation::{Knowledge, Returned};

/// So many distinct user messages are remembered.
const MOST_MESSAGES: usize = 16;

/// Who wrote the user text that follows a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Speaker {
    /// There is none, results aside.
    #[default]
    Nobody,
    /// The client, by a known pattern.
    Machine,
    /// Unknown, but it was said before, so it is part of any repetition.
    Repeated,
    Human,
}

/// The recent user messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Speakers {
    /// Each message's hash with its figures and without, from the oldest.
    said: Vec<(u64, u64)>,
}

impl Speakers {
    /// Who wrote the user text in `returned`. Text `beside_results` that differs only in figures is a status line.
    pub fn identify(&mut self, returned: &Returned, beside_results: bool, knowledge: &Knowledge) -> Speaker {
        let media = returned.media.filter(|_| !beside_results);
        let parts: Vec<_> = returned.user.iter().filter_map(|text| knowledge.human_part(text)).collect();
        if parts.is_empty() && media.is_none() {
            return if returned.user.is_empty() { Speaker::Nobody } else { Speaker::Machine };
        }
        let sketch = knowledge.content(&parts.join("\n"), media).sketch;
        let same = |&(masked, wording): &(u64, u64)| {
            masked == sketch.masked.0 || (beside_results && wording == sketch.wording)
        };
        let earlier = self.said.iter().position(same);
        if let Some(index) = earlier.or((self.said.len() >= MOST_MESSAGES).then_some(0)) {
            self.said.remove(index);
        }
        self.said.push((sketch.masked.0, sketch.wording));
        if earlier.is_some() { Speaker::Repeated } else { Speaker::Human }
    }
}
