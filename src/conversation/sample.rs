//! The words at both ends of a text, in any script, as the screen compares them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::token::{mix, roll};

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

/// What a character beyond ASCII is to a word.
#[derive(PartialEq, Eq)]
enum Role {
    Letter,
    /// Of a script without spaces, such as Chinese or Thai.
    WholeWord,
    Gap,
}

/// By fixed ranges, since Unicode's tables differ between compilers.
fn role(character: char) -> Role {
    match character {
        '\u{c0}'..='\u{dff}' | '\u{1e00}'..='\u{1fff}' => Role::Letter,
        '\0'..='\u{bf}' | '\u{2000}'..='\u{303f}' | '\u{fe00}'..='\u{ff20}' => Role::Gap,
        _ => Role::WholeWord,
    }
}

/// Each ASCII letter in lower case and each digit, and 0 for any other byte.
static ASCII_LETTERS: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] = if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { 0 };
        byte += 1;
    }
    table
};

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
        let (bytes, mut at) = (text.as_bytes(), 0);
        while let Some(&byte) = bytes.get(at) {
            if byte.is_ascii() && ASCII_LETTERS[usize::from(byte)] == 0 {
                // Results are often JSON, where a line break is two characters.
                at += if byte == b'\\' && matches!(bytes.get(at + 1), Some(b'n' | b't')) { 2 } else { 1 };
            } else {
                at = self.add_word(text, at, figures);
            }
        }
    }

    /// Adds the word that begins at `at`, if one does. Gives the place from which to go on.
    #[inline]
    fn add_word(&mut self, text: &str, mut at: usize, figures: Figures) -> usize {
        let (mut word, mut least) = (0_u64, u8::MAX);
        let after = loop {
            while let Some(letter @ 1..) = text.as_bytes().get(at).map(|&byte| ASCII_LETTERS[usize::from(byte)]) {
                (word, least, at) = (roll(word, letter), least.min(letter), at + 1);
            }
            let after = text[at..].chars().next().filter(|character| !character.is_ascii());
            at += after.map_or(0, char::len_utf8);
            match after {
                Some(letter) if role(letter) == Role::Letter => word = roll(word, 0).wrapping_add(letter.into()),
                _ => break after,
            }
        };
        let has_digit = least <= b'9';
        if word != 0 && !(has_digit && figures == Figures::Dropped) {
            self.push(word);
        }
        if let Some(whole) = after.filter(|character| role(*character) == Role::WholeWord) {
            self.push(whole.into());
        }
        at
    }

    #[inline]
    fn push(&mut self, word: u64) {
        self.0.push((mix(1, mix(0, word)) >> 32) as u32);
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
