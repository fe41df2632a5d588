//! Cuts a request into chunks by its content, so that an edit anywhere changes only the chunks around it.
//!
//! This needs no knowledge of an API, and works as well where a client rewrites old messages, moves a cache marker or
//! grows one long string.

const MIN_CHUNK: usize = 128;
const MAX_CHUNK: usize = 2048;
/// Past the minimum, one place in 2 to this power is a boundary.
const BOUNDARY_BITS: u32 = 8;
/// An odd constant that spreads a byte over the whole word: 2^64 divided by the golden ratio.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// The chunks of `bytes`, in order.
pub fn chunks(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..boundary(bytes)).filter(|chunk| !chunk.is_empty()))
}

/// The hash rolls: each shift drops a bit of the past, so it depends on the last 64 bytes only.
fn boundary(bytes: &[u8]) -> usize {
    let window = &bytes[..bytes.len().min(MAX_CHUNK)];
    let mut hash = 0u64;
    for (index, byte) in window.iter().enumerate() {
        hash = (hash << 1).wrapping_add(u64::from(*byte).wrapping_mul(SPREAD));
        if index >= MIN_CHUNK && hash.leading_zeros() >= BOUNDARY_BITS {
            return index + 1;
        }
    }
    window.len()
}
