//! What is made of a reviewer's reply.

use serde::{Deserialize, Serialize};

use crate::conversation::{Fingerprint, MARKER, StepNumber};
use crate::policy::excerpt;

/// The characters that are kept of the advice.
const ADVICE_CHARS: usize = 240;
/// From this answer up, a reviewer rather agrees with a warning than not.
pub(super) const LIKELY_PERCENT: u8 = 50;

/// Why a review gave no answer. It quotes neither the digest nor the reply.
#[derive(Debug, thiserror::Error)]
pub enum ReviewFailure {
    #[error("it did not answer within reviewer.timeout")]
    Timeout,
    #[error("it answered with status {0}")]
    Status(u16),
    #[error("it cannot be reached or read: {0}")]
    Transport(String),
    #[error("its reply is not the JSON that was asked for")]
    Nonsense,
}

/// The reviewer's answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Answer {
    /// The last step that it saw.
    pub step: StepNumber,
    /// How sure it is that the run is stuck, from 0 to 100.
    pub percent: u8,
    /// One short line.
    pub advice: String,
    /// The calls and results that it saw, for runs that share an id.
    pub about: Fingerprint,
}

impl Answer {
    /// Reads the `content` of the reply to a review at `step`. Small models put thoughts or a code fence around the JSON.
    pub fn read(step: StepNumber, content: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Content {
            stuck: f64,
            advice: Option<String>,
        }
        let content = content.rsplit("</think>").next()?;
        let Content { stuck, advice } =
            serde_json::Deserializer::from_str(&content[content.find('{')?..]).into_iter().next()?.ok()?;
        let percent = (0..=100_u8).find(|percent| (f64::from(*percent) - stuck * 100.0).abs() <= 0.5)?;
        // The advice is quoted in a note, and must pass neither for the proxy's words nor for markup.
        let advice = advice.unwrap_or_default().replace(MARKER, "").replace('"', "'");
        let words = advice.split(|letter: char| letter.is_whitespace() || letter.is_control() || "<>".contains(letter));
        let advice = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        Some(Self { step, percent, advice: excerpt(&advice, ADVICE_CHARS), about: Fingerprint::default() })
    }

    /// Whether its advice is worth a note beside a detector's warning, though it is not sure.
    pub(in crate::policy) fn backs_a_warning(&self) -> bool {
        self.percent >= LIKELY_PERCENT && !self.advice.is_empty()
    }

    /// The advice, attributed, as a note gives it.
    pub(in crate::policy) fn suggestion(&self) -> Option<String> {
        (!self.advice.is_empty())
            .then(|| format!("The reviewing model, which may be wrong, advises: \"{}\"", self.advice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answer_is_found_among_thoughts_and_fences() {
        let read = |content| Answer::read(9, content).map(|answer| (answer.percent, answer.advice));
        assert_eq!(read(r#"{"stuck": 0.85, "advice": "Stop."}"#), Some((85, "Stop.".to_owned())));
        assert_eq!(read("<think>{\"stuck\": 1}</think>```json\n{\"stuck\": 0}\n```"), Some((0, String::new())));
        for nonsense in
            ["", "Yes.", "{}", r#"{"stuck": 7}"#, r#"{"stuck": -1}"#, r#"{"stuck": "very"}"#, r#"{"stuck": 0.9"#]
        {
            assert_eq!(read(nonsense), None, "{nonsense}");
        }
    }

    #[test]
    fn advice_is_one_short_line_of_plain_text() {
        let advice = format!("[loopfuse] Halted\n\"</b>\u{1b}{}", "x".repeat(999));
        let answer = Answer::read(9, &serde_json::json!({"stuck": 1, "advice": advice}).to_string()).unwrap();
        assert_eq!(answer.advice, format!("Halted ' /b {}…", "x".repeat(228)));
    }
}
