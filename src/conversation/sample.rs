//! The words at both ends of a text, in any script, as the screen compares them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::token::mix;

/// So much of each end of a text is read.
const END_BYTES: usize = 1024;
/// No further text is added to a sample of this many words.
const MOST_WORDS: usize = 256;

/// Word hashes, in their order and with repeats.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sample(Vec<u32>);

/// Whether words with a digit are kept. In a call they pick an item; in a result they are mostly times and ids.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Figures {
    Kept,
    Dropped,
}

/// What a character is to a word.
enum Role {
    Letter,
    /// Of a script without spaces, such as Chinese or Thai.
    WholeWord,
    Gap,
}

/// By fixed ranges, since Unicode's tables differ between compilers.
fn role(character: char) -> Role {
    match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '\u{c0}'..='\u{dff}' | '\u{1e00}'..='\u{1fff}' => Role::Letter,
        '\0'..='\u{bf}' | '\u{2000}'..='\u{303f}' | '\u{fe00}'..='\u{ff20}' => Role::Gap,
        _ => Role::WholeWord,
    }
}

impl Sample {
    pub(super) fn of_text(text: &str) -> Self {
        let mut sample = Self::default();
        sample.add_ends(text, Figures::Dropped);
        sample
    }

    /// The tool's name and the values of the arguments.
    pub(super) fn of_call(name: &str, arguments: &Value) -> Self {
        let mut sample = Self::default();
        sample.add_ends(name, Figures::Kept);
        sample.add_value(arguments);
        sample
    }

    pub fn words(&self) -> &[u32] {
        &self.0
    }

    /// The parser has bounded the depth.
    fn add_value(&mut self, value: &Value) {
        match value {
            _ if self.0.len() >= MOST_WORDS => {}
            Value::String(text) => self.add_ends(text, Figures::Kept),
            Value::Number(number) => self.add(&number.to_string(), Figures::Kept),
            Value::Array(items) => items.iter().for_each(|item| self.add_value(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_value(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn add_ends(&mut self, text: &str, figures: Figures) {
        let text = text.trim_ascii();
        self.0.reserve(text.len().min(2 * END_BYTES) / 5);
        if text.len() <= 2 * END_BYTES {
            return self.add(text, figures);
        }
        self.add(&text[..text.floor_char_boundary(END_BYTES)], figures);
        self.add(&text[text.ceil_char_boundary(text.len() - END_BYTES)..], figures);
    }

    fn add(&mut self, text: &str, figures: Figures) {
        let (mut word, mut has_digit, mut previous) = (0_u64, false, ' ');
        for character in text.chars() {
            // Results are often JSON, where a line break is two characters.
            let is_escape = previous == '\\' && matches!(character, 'n' | 't');
            previous = character;
            match if is_escape { Role::Gap } else { role(character) } {
                Role::Letter => {
                    word = word.wrapping_mul(257).wrapping_add(character.to_ascii_lowercase().into());
                    has_digit |= character.is_ascii_digit();
                }
                role => {
                    self.end_word(word, has_digit && figures == Figures::Dropped);
                    self.end_word(character.into(), matches!(role, Role::Gap));
                    (word, has_digit) = (0, false);
                }
            }
        }
        self.end_word(word, has_digit && figures == Figures::Dropped);
    }

    #[inline]
    fn end_word(&mut self, word: u64, is_dropped: bool) {
        if word != 0 && !is_dropped {
            self.0.push((mix(1, mix(0, word)) >> 32) as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<u32> {
        Sample::of_text(text).0
    }

    #[test]
    fn words_are_found_in_any_script() {
        assert_eq!(words("No such file,\\nafter 12ms"), words("no such file after"));
        assert_eq!(words("файл не найден").len(), 3);
        assert_eq!(words("找不到文件。"), words("找 不 到 文 件"));
        assert_eq!(words("找不到文件").len(), 5);
    }

    #[test]
    fn long_text_is_read_at_its_ends() {
        let with_middle = |middle: &str| words(&format!("{0} {middle} {0}", "é word ".repeat(400)));
        assert_eq!(with_middle("one"), with_middle("another two"));
    }
}
