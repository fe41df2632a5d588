//! A reply that is not read, through the search for its usage.

use crate::Input;
use crate::wire::{Bill, UsageFinder};

pub fn check(input: &Input<'_>) {
    assert_eq!(bill([input.body]), bill(input.chunks()), "chunking changed the bill");
}

fn bill<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Bill {
    let mut finder = UsageFinder::new("text/event-stream");
    chunks.into_iter().for_each(|chunk| finder.push(chunk));
    finder.bill()
}
