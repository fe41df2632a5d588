//! The figures by which a harness counts the run's steps and spending.
//!
//! A figure is such a counter if it has moved one way at every step, whatever the model did, and either moves by one or is
//! called a budget. One that is labelled as a counter needs no learning on a page, or where it is the step's own number.
//! A sum of money in a line with a budget is one too. A figure that is named as an amount, a score or a page is never one.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Asked, wording};
use crate::conversation::Fingerprint;
use crate::conversation::noise::FigureName;
use crate::conversation::token::{mix, word};

/// Counters are learnt in so many lines at each end of an answer.
const EDGE_LINES: usize = 3;
/// A longer line is content.
const LINE_BYTES: usize = 200;
/// So many moves in a row show a counter.
const MOVES: u8 = 3;

/// The figures at the ends of the latest answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters(Vec<Tracked>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Tracked {
    /// Its line's wording, and its place in that line.
    key: u64,
    value: f64,
    rises: bool,
    /// How often in a row it has moved as a counter does.
    moves: u8,
    /// The calls after which it has moved, while they were all the same.
    only_after: Option<Fingerprint>,
}

struct Figure {
    span: Range<usize>,
    value: f64,
    name: FigureName,
}

impl Counters {
    pub fn weight(&self) -> usize {
        size_of_val(&self.0[..])
    }

    /// Takes the counters out of `lines`.
    pub fn take_out(&mut self, lines: &mut [Cow<'_, str>], is_page: bool, asked: Asked<'_>) {
        let (before, count) = (std::mem::take(&mut self.0), lines.len());
        for (index, line) in lines.iter_mut().enumerate() {
            let is_at_edge = index < EDGE_LINES || index + EDGE_LINES >= count;
            if !(is_at_edge || is_page) || line.len() > LINE_BYTES || !line.bytes().any(|byte| byte.is_ascii_digit()) {
                continue;
            }
            let wording = wording(line);
            // From the last, so that a cut moves no other figure.
            for (place, figure) in figures(line, asked).into_iter().enumerate().rev() {
                let is_learnt = is_at_edge && wording != 0 && {
                    let key = mix(wording, place as u64);
                    let tracked = Tracked::new(key, &figure, before.iter().find(|last| last.key == key), asked.calls);
                    self.0.push(tracked);
                    tracked.moves >= MOVES && tracked.only_after.is_none()
                };
                let is_own_number = (figure.value - f64::from(asked.number)).abs() <= 1.0;
                if is_learnt || (figure.name == FigureName::Counter && (is_page || is_own_number)) {
                    line.to_mut().replace_range(figure.span, "");
                }
            }
        }
    }
}

impl Tracked {
    fn new(key: u64, figure: &Figure, last: Option<&Self>, calls: Fingerprint) -> Self {
        let change = last.map_or(0.0, |last| figure.value - last.value);
        let moves_as_counter = match figure.name {
            FigureName::Amount => false,
            FigureName::Counter | FigureName::Budget => change != 0.0,
            FigureName::None => (change.abs() - 1.0).abs() < f64::EPSILON,
        };
        let rises = change > 0.0;
        let fresh = Self { key, value: figure.value, rises, moves: moves_as_counter.into(), only_after: Some(calls) };
        match last.filter(|last| moves_as_counter && last.moves > 0 && last.rises == rises) {
            Some(last) => {
                let only_after = last.only_after.filter(|same| *same == calls);
                Self { moves: last.moves.saturating_add(1), only_after, ..fresh }
            }
            None => fresh,
        }
    }
}

/// The numbers in `line`, also where one is joined to a word, as in `Step4`.
fn figures(line: &str, asked: Asked<'_>) -> Vec<Figure> {
    let words = |text| str::split(text, |letter: char| !letter.is_alphanumeric()).filter(|it| !it.is_empty()).map(word);
    let (mut figures, mut end) = (Vec::new(), 0);
    while let Some(start) = line[end..].find(|letter: char| letter.is_ascii_digit()).map(|skipped| end + skipped) {
        let since_last = &line[end..start];
        let digits = line[start..].split(|letter: char| !letter.is_ascii_digit() && !".,".contains(letter)).next();
        let digits = digits.unwrap_or_default().trim_end_matches(['.', ',']);
        end = start + digits.len();
        // A duration is masked with its unit, unless it is the answer.
        if line[end..].starts_with(char::is_alphabetic) {
            continue;
        }
        let mut before = words(since_last).rev();
        let [previous, earlier] = [before.next(), before.next()].map(Option::unwrap_or_default);
        let next = words(&line[end..]).next().unwrap_or_default();
        let has_budget = figures.iter().any(|earlier: &Figure| earlier.name == FigureName::Budget);
        let name = match asked.knowledge.noise.name_figure([earlier, previous], next) {
            // The number of an item in a list of steps.
            FigureName::None if start == 0 && matches!(line.get(end..end + 2), Some(". " | ") ")) => {
                FigureName::Counter
            }
            FigureName::None if has_budget && since_last.ends_with(['$', '€', '£', '¥']) => FigureName::Budget,
            name => name,
        };
        figures.extend(digits.replace(',', "").parse().map(|value| Figure { span: start..end, value, name }));
    }
    figures
}
