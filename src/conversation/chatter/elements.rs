//! The numbered elements of a page, such as `[12]<button>Next</button>`. The numbers may shift while the page stays.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::conversation::Fingerprint;

/// The most elements of a page that an action can be known by.
const MOST_ELEMENTS: usize = 2048;
/// Without markup, so many numbered lines make a page.
const FEWEST_ELEMENTS: usize = 3;
/// A smaller count may stand in a line by chance.
const TALLIED_ELEMENTS: usize = 16;
/// An element's number stands within so many bytes of the start of its line.
const LEAD_BYTES: usize = 24;

/// The latest page's elements: each number, with what stands behind it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Elements(Vec<(u32, Fingerprint)>);

impl Elements {
    pub fn weight(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// The element's text, the line below it, and its place among those that read alike.
    pub fn identity(&self, number: u32) -> Option<Fingerprint> {
        self.0.iter().find(|(own, _)| *own == number).map(|(_, identity)| *identity)
    }

    /// If `lines` are a page, takes out the numbers of its elements, remembers them, and gives true.
    pub fn take_numbers(&mut self, lines: &mut [Cow<'_, str>]) -> bool {
        let numbered = lines.iter().enumerate().filter_map(|(index, line)| Some((index, split_number(line)?)));
        let numbered: Vec<_> = numbered.collect();
        if numbered.len() < FEWEST_ELEMENTS && !numbered.iter().any(|(_, (_, rest))| rest.contains('<')) {
            return false;
        }
        let mut places = Vec::new();
        for (index, (number, rest)) in numbered {
            lines[index] = rest.into();
            places.push((index, number));
        }
        let above = lines.iter_mut().take(places.first().map_or(0, |(index, _)| *index));
        above.filter(|line| is_tally(line, places.len())).for_each(|line| *line = "".into());
        let mut alike = BTreeMap::<Fingerprint, u64>::new();
        let identify = |(index, number): (usize, u32)| {
            let text = Fingerprint::of(&*lines[index]).and(lines.get(index + 1).map_or("", |below| below.trim()));
            let place = alike.entry(text).and_modify(|place| *place += 1).or_default();
            (number, text.then(Fingerprint(*place)))
        };
        self.0 = places.into_iter().take(MOST_ELEMENTS).map(identify).collect();
        true
    }
}

/// Whether `line` is the harness's list of counts, one of which is that of the page's `elements`. The others take in
/// hidden ones, and so move while the page stays.
fn is_tally(line: &str, elements: usize) -> bool {
    let figures = line.split(|letter: char| !letter.is_ascii_digit()).filter_map(|digits| digits.parse::<usize>().ok());
    elements >= TALLIED_ELEMENTS && figures.clone().count() > 2 && figures.into_iter().any(|figure| figure == elements)
}

/// The number in brackets that opens `line`, and the line without it. A star before it only says that it is new.
fn split_number(line: &str) -> Option<(u32, String)> {
    let line = line.trim_start();
    let open = line.bytes().take(LEAD_BYTES).position(|byte| byte == b'[')?;
    let (lead, (number, rest)) = (&line[..open], line[open + 1..].split_once(']')?);
    let is_in_text = lead.trim_end().ends_with(|letter: char| letter.is_alphanumeric() || "_)]".contains(letter));
    let number = number.parse().ok().filter(|_| !is_in_text && rest.contains(char::is_alphabetic))?;
    Some((number, format!("{}{rest}", lead.replace('*', ""))))
}
