//! Tells a human's turn from user text that a machine wrote or keeps repeating.

use serde::{Deserialize, Serialize};

use super::step::Turn;
use crate::conversation::{Knowledge, Returned};

/// So many distinct user messages are remembered.
const MOST_MESSAGES: usize = 16;

/// The recent user messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Speakers {
    /// Each message's hash with its figures and without, from the oldest.
    said: Vec<(u64, u64)>,
}

impl Speakers {
    /// Who wrote the user text in `returned`. Text `beside_results` that differs only in figures is a status line.
    pub fn turn(&mut self, returned: &Returned, beside_results: bool, knowledge: &Knowledge) -> Turn {
        let media = returned.media.filter(|_| !beside_results);
        let parts: Vec<_> = returned.user.iter().filter_map(|text| knowledge.human_part(text)).collect();
        if parts.is_empty() && media.is_none() {
            return if returned.user.is_empty() { Turn::None } else { Turn::Machine };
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
        if earlier.is_some() { Turn::Repeated } else { Turn::Human }
    }
}
