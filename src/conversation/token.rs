//! Splits text into hashed words and numbers in one pass, without allocating.

/// What a token looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Letters only.
    Word,
    /// Begins with a digit: `12`, `0.3s`, `3/10`.
    Number,
    /// A word with digits in it: `file12`.
    Label,
    /// Looks generated: a UUID, a hash, a nonce.
    Id,
    /// A time of day, a Unix time or a memory address.
    Volatile,
}

/// A run of letters and digits.
#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub bytes: &'a [u8],
    /// The hash of `bytes`, whatever their case.
    pub hash: u64,
    pub class: Class,
    /// The hash of the punctuation since the previous token; 0 if there was none.
    pub gap: u64,
}

/// The tokens of a text. Escaped whitespace and colour codes are passed over.
#[derive(Clone)]
pub struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
}

const LETTER: u8 = 1;
const DIGIT: u8 = 2;
const SPACE: u8 = 4;
const SPECIAL: u8 = 8;
const ESCAPE: u8 = 0x1b;

static BYTE_CLASSES: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = u8::MAX;
    while byte > 0 {
        table[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | 0x80.. => LETTER,
            b'0'..=b'9' => DIGIT,
            b' ' | b'\t' | b'\r' | b'\n' => SPACE,
            b'\\' | ESCAPE => SPECIAL,
            _ => 0,
        };
        byte -= 1;
    }
    table
};

/// Each letter as it is hashed, and 0 for any other byte.
static LETTERS: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = u8::MAX;
    while byte > 0 {
        table[byte as usize] = if BYTE_CLASSES[byte as usize] == LETTER { lower(byte) } else { 0 };
        byte -= 1;
    }
    table
};

/// Folds `value` into `hash`. Words are hashed as they are split, in the same pass. Stored state refers to these hashes,
/// so the arithmetic must stay as it is.
#[inline]
pub fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 32
}

/// The hash of a word, as [`Token::hash`] has it.
pub fn word(text: impl AsRef<[u8]>) -> u64 {
    mix(0, text.as_ref().iter().fold(0, |hash, &byte| absorb(hash, byte)))
}

#[inline]
fn absorb(hash: u64, byte: u8) -> u64 {
    roll(hash, lower(byte))
}

const fn lower(byte: u8) -> u8 {
    if byte < 0x80 { byte | 0x20 } else { byte }
}

/// Takes one more byte into a polynomial hash.
#[inline]
pub fn roll(hash: u64, byte: u8) -> u64 {
    hash.wrapping_mul(257).wrapping_add(byte.into())
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    /// The text after the latest token.
    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// Reads on from the first digit of the token at `start`, whose letters so far gave `hash`. Gives its end too.
    #[inline(never)]
    fn figure(mut self, start: usize, hash: u64) -> (usize, u64, Class) {
        let digit = self.at;
        self.at +=
            self.rest().iter().take_while(|&&byte| BYTE_CLASSES[usize::from(byte)] & (LETTER | DIGIT) != 0).count();
        let class = self.finish_figure(start);
        (self.at, self.text[digit..self.at].iter().fold(hash, |hash, &byte| absorb(hash, byte)), class)
    }

    /// Extends a token that holds a digit over the rest of its UUID, decimal, date or time.
    fn finish_figure(&mut self, start: usize) -> Class {
        let text = &self.text[start..];
        if is_uuid(text) {
            self.at = start + UUID_LENGTH;
            return Class::Id;
        }
        if !text[0].is_ascii_digit() {
            return if looks_generated(&self.text[start..self.at]) { Class::Id } else { Class::Label };
        }
        let plain = self.at;
        while let [b'.' | b':' | b'-' | b'/', b'0'..=b'9', more @ ..] = self.rest() {
            self.at += 2 + more.iter().take_while(|byte| byte.is_ascii_digit() || b"TZ".contains(byte)).count();
        }
        match &self.text[start..self.at] {
            [.., b'0'..=b'9'] | [_] if self.at - start < 6 => Class::Number,
            bytes if is_volatile(bytes) => Class::Volatile,
            bytes if self.at == plain && looks_generated(bytes) => Class::Id,
            _ => Class::Number,
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[expect(clippy::inline_always, reason = "a call costs as much as reading a short word")]
    #[inline(always)]
    fn next(&mut self) -> Option<Token<'a>> {
        let (text, mut at, mut gap) = (self.text, self.at, 0);
        loop {
            let Some(&byte) = text.get(at) else {
                self.at = text.len();
                return None;
            };
            let class = BYTE_CLASSES[usize::from(byte)];
            if class & (LETTER | DIGIT) != 0 {
                break;
            }
            gap = if class == 0 { roll(gap, byte) } else { gap };
            at += if class == SPECIAL { special_length(&text[at..]) } else { 1 };
        }
        let (start, mut hash, mut class) = (at, 0, Class::Word);
        while let Some(letter @ 1..) = text.get(at).map(|&byte| LETTERS[usize::from(byte)]) {
            hash = roll(hash, letter);
            at += 1;
        }
        self.at = at;
        if text.get(at).is_some_and(u8::is_ascii_digit) {
            (self.at, hash, class) = self.clone().figure(start, hash);
        }
        Some(Token { bytes: &text[start..self.at], hash: mix(0, hash), class, gap })
    }
}

/// The length of the escape or colour code that `text` begins with.
#[cold]
fn special_length(text: &[u8]) -> usize {
    match text {
        [b'\\', b'n' | b't' | b'r' | b'\\', ..] => 2,
        [ESCAPE, b'[', code @ ..] => code.iter().take(24).position(u8::is_ascii_alphabetic).map_or(2, |end| end + 3),
        _ => 1,
    }
}

const UUID_LENGTH: usize = 36;
const SHORTEST_ID: usize = 6;

fn is_uuid(text: &[u8]) -> bool {
    text.get(..UUID_LENGTH).is_some_and(|uuid| {
        let fits = |(at, byte): (usize, &u8)| match at {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        };
        uuid[8] == b'-' && uuid.iter().enumerate().all(fits)
    })
}

/// Names put their digits at one end; generated ids mix them in.
fn looks_generated(bytes: &[u8]) -> bool {
    bytes.len() >= SHORTEST_ID
        && bytes.is_ascii()
        && bytes.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count() >= 2
}

/// Whether `text` ends like a hex id that has no digit, as one in 360 of the shortest does by chance.
#[inline]
pub fn ends_in_hex_letters(text: &[u8]) -> bool {
    text.last_chunk::<SHORTEST_ID>().is_some_and(|end| end.iter().all(|byte| matches!(byte, b'a'..=b'f')))
}

fn is_volatile(bytes: &[u8]) -> bool {
    let whole = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let unix_time = matches!(whole, 10 | 13) && matches!(bytes, [b'1', b'6'..=b'9', ..]);
    let address = bytes.len() >= 10 && bytes.starts_with(b"0x");
    unix_time || address || bytes.windows(6).any(|time| matches!(time, [b':', b'0'..=b'5', _, b':', b'0'..=b'5', _]))
}

/// A set of token hashes in 1,024 bits. It may hold a word that was never put in, so it must not say what is known.
#[derive(Debug, Default)]
pub struct WordFilter([u64; 16]);

impl WordFilter {
    /// Adds a hash and tells whether it was new.
    #[inline]
    pub fn insert(&mut self, hash: u64) -> bool {
        let new = !self.contains(hash);
        self.0[(hash >> 60) as usize] |= 1 << (hash & 63);
        new
    }

    #[inline]
    pub fn contains(&self, hash: u64) -> bool {
        self.0[(hash >> 60) as usize] >> (hash & 63) & 1 == 1
    }
}

/// The first and last `each` bytes of `text`, and what lies between. A short text is all head.
pub fn ends(text: &[u8], each: usize) -> [&[u8]; 3] {
    if text.len() <= 2 * each {
        return [text, &[], &[]];
    }
    [&text[..each], &text[each..text.len() - each], &text[text.len() - each..]]
}
