//! Finds where a value ends. Every function takes an offset and returns the offset after what it passed.

use wide::u8x32;

/// The deepest nesting of arrays and objects within one value.
pub const MAX_DEPTH: usize = 1024;

#[inline]
pub fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

/// The end of the value that starts at `at`, if it is well formed.
#[inline]
pub fn value_end(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes.get(at)? {
        b'{' | b'[' => container_end(bytes, at),
        _ => scalar_end(bytes, at),
    }
}

fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut open = Nesting::default();
    loop {
        if let bracket @ (b'{' | b'[') = *bytes.get(at)? {
            open.push(bracket == b'{')?;
            at = skip_space(bytes, at + 1);
            if *bytes.get(at)? != open.closer() {
                at = child_start(bytes, at, open.in_object())?;
                continue;
            }
        } else {
            at = skip_space(bytes, scalar_end(bytes, at)?);
        }
        while *bytes.get(at)? == open.closer() {
            open.depth -= 1;
            if open.depth == 0 {
                return Some(at + 1);
            }
            at = skip_space(bytes, at + 1);
        }
        at = child_start(bytes, after(bytes, at, b',')?, open.in_object())?;
    }
}

/// Passes the key and colon that precede a value in an object.
#[inline]
fn child_start(bytes: &[u8], at: usize, in_object: bool) -> Option<usize> {
    if !in_object {
        return Some(at);
    }
    if *bytes.get(at)? != b'"' {
        return None;
    }
    after(bytes, skip_space(bytes, string_end(bytes, at)?), b':')
}

/// Passes `byte`, which must be next, and the white space after it.
#[inline]
fn after(bytes: &[u8], at: usize, byte: u8) -> Option<usize> {
    (*bytes.get(at)? == byte).then(|| skip_space(bytes, at + 1))
}

#[inline]
fn scalar_end(bytes: &[u8], at: usize) -> Option<usize> {
    let literal = |word: &[u8]| bytes[at..].starts_with(word).then_some(at + word.len());
    match bytes.get(at)? {
        b'"' => string_end(bytes, at),
        b't' => literal(b"true"),
        b'f' => literal(b"false"),
        b'n' => literal(b"null"),
        _ => number_end(bytes, at),
    }
}

/// The bytes that [`places`] looks at together.
pub const BLOCK: usize = 32;

/// Where `byte` is in `block`, as a mask whose lowest bit stands for the first byte. Strings are mostly too short, and
/// escapes too close together, to repay a call into `memchr`: with that, a replay of recorded runs takes 10% more
/// instructions, as counted by callgrind.
#[inline]
pub fn places(byte: u8, block: &[u8; BLOCK]) -> u32 {
    u8x32::from_array(*block).simd_eq(u8x32::splat(byte)).to_bitmask()
}

/// The end of the string whose opening quote is at `at`.
#[inline]
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    at += 1;
    for block in bytes.get(at..)?.as_chunks().0 {
        let mut quotes = places(b'"', block);
        while quotes != 0 {
            let quote = at + quotes.trailing_zeros() as usize;
            if !is_escaped(bytes, quote) {
                return Some(quote + 1);
            }
            quotes &= quotes - 1;
        }
        at += BLOCK;
    }
    (at..bytes.len()).find(|&at| bytes[at] == b'"' && !is_escaped(bytes, at)).map(|quote| quote + 1)
}

/// Whether an odd number of backslashes precedes `at`.
#[inline]
fn is_escaped(bytes: &[u8], at: usize) -> bool {
    bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

fn number_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let digits = |from: usize| {
        let count = bytes.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    at += usize::from(bytes.get(at) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

/// The containers that are open, one bit each: set for an object.
#[derive(Default)]
struct Nesting {
    objects: [u64; MAX_DEPTH / 64],
    depth: usize,
}

impl Nesting {
    fn push(&mut self, object: bool) -> Option<()> {
        let (word, bit) = (self.objects.get_mut(self.depth / 64)?, self.depth % 64);
        *word = *word & !(1 << bit) | u64::from(object) << bit;
        self.depth += 1;
        Some(())
    }

    fn in_object(&self) -> bool {
        let top = self.depth - 1;
        self.objects[top / 64] >> (top % 64) & 1 == 1
    }

    fn closer(&self) -> u8 {
        if self.in_object() { b'}' } else { b']' }
    }
}
