//! Tells a list of answers, whose few values come in no order, from a few lines that go round.

use crate::conversation::Fingerprint;

/// A line of so few words is a row even without a number.
const SHORT_ROW: usize = 2;
/// In rows that go round, one in this many may differ from the row a period before.
const ROWS_PER_SLIP: usize = 8;

/// Whether `text` is rows, numbered or very short, that follow no period.
pub fn is_list_of_answers(text: &str) -> bool {
    // The first and the last line may be cut.
    let whole = text.split_once('\n').and_then(|(_, rest)| rest.rsplit_once('\n')).map_or("", |(whole, _)| whole);
    let rows: Option<Vec<_>> = whole.lines().filter(|line| !line.trim().is_empty()).map(row).collect();
    rows.is_some_and(|rows| {
        rows.len() >= 2 * ROWS_PER_SLIP && !(1..=rows.len() / 2).any(|period| repeats(&rows, period))
    })
}

/// A row's words, without its numbers. `None` for a line that is no row.
fn row(line: &str) -> Option<Fingerprint> {
    let words = line.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    let numbered = line.split_whitespace().take(2).any(|word| word.contains(|digit: char| digit.is_ascii_digit()));
    (numbered || words.clone().count() <= SHORT_ROW).then(|| words.fold(Fingerprint::default(), Fingerprint::and))
}

fn repeats(rows: &[Fingerprint], period: usize) -> bool {
    let mut slips = rows.iter().zip(&rows[period..]).filter(|(row, later)| row != later);
    slips.nth((rows.len() - period) / ROWS_PER_SLIP).is_none()
}
