//! The built-in prices, and the many spellings of a model's name.
//!
//! Each line of the file has a host, a model's names and its price as JSON, with tabs between them. Names are in lower
//! case with hyphens for dots, and one that ends in `*` is a prefix. The makers' own prices come first, with no host.

use std::sync::{LazyLock, OnceLock};

use ahash::AHashMap;
use jiff::civil::Date;

use super::{Price, day_of};
use crate::conversation::Moment;

const FILE: &str = include_str!("../../../config/prices/table.tsv");
/// No model has a longer name, with all its prefixes.
const MAX_NAME_BYTES: usize = 256;
/// From this age on, users are told that prices may have changed.
const OLD_AFTER_DAYS: i32 = 90;

static TABLE: LazyLock<Vec<Host>> = LazyLock::new(read);

/// The prices of one host.
#[derive(Default)]
struct Host {
    domain: &'static str,
    rows: Vec<PriceRow>,
    /// Each name and each prefix, with the number of its row.
    names: AHashMap<&'static str, usize>,
    prefixes: AHashMap<&'static str, usize>,
}

/// A price is parsed at its first use, since a short-lived process needs one or two. The build has checked them all.
struct PriceRow {
    json: &'static str,
    /// `None` for a model that is not billed by tokens of text.
    price: OnceLock<Option<Price>>,
}

fn read() -> Vec<Host> {
    let mut hosts = Vec::<Host>::new();
    for line in FILE.lines().filter(|line| !line.starts_with('#')) {
        let mut fields = line.split('\t');
        let [domain, names, json] = [(); 3].map(|()| fields.next().unwrap_or_default());
        let host = match hosts.last_mut() {
            Some(host) if host.domain == domain => host,
            _ => hosts.push_mut(Host { domain, ..Host::default() }),
        };
        for name in names.split(' ') {
            match name.strip_suffix('*') {
                Some(prefix) => host.prefixes.insert(prefix, host.rows.len()),
                None => host.names.insert(name, host.rows.len()),
            };
        }
        host.rows.push(PriceRow { json, price: OnceLock::new() });
    }
    hosts
}

impl Host {
    /// The row that matches the most of `name`, which may have a snapshot's suffix.
    fn find(&self, name: &str) -> Option<&PriceRow> {
        let mut undated = std::iter::successors(Some(name), |name| without_snapshot(name));
        let whole = undated.find_map(|name| Some((name, *self.names.get(name)?)));
        let mut starts = (0..=name.len()).rev().filter_map(|end| name.get(..end));
        let prefix = starts.find_map(|start| Some((start, *self.prefixes.get(start)?)));
        prefix.into_iter().chain(whole).max_by_key(|(matched, _)| matched.len()).map(|(_, row)| &self.rows[row])
    }
}

/// The price of `model` at `host`. Where that is not known, it is the maker's, or else that of another host.
pub fn find(model: &str, host: &str) -> Option<&'static Price> {
    let model = model.get(..model.len().min(MAX_NAME_BYTES))?;
    let names: Vec<_> = std::iter::successors(Some(model), |name| without_prefix(name))
        .map(|name| name.to_ascii_lowercase().replace(['.', '@'], "-"))
        .collect();
    let asked = TABLE.iter().filter(|known| !known.domain.is_empty() && host.ends_with(known.domain));
    let row = asked.chain(&*TABLE).find_map(|host| names.iter().find_map(|name| host.find(name)))?;
    row.price.get_or_init(|| serde_json::from_str(row.json).ok()).as_ref()
}

/// `name` without its first part, if that is a gateway's `word/` or a cloud's `word.`.
fn without_prefix(name: &str) -> Option<&str> {
    let is_word = |(first, _): &(&str, &str)| !first.contains(|letter: char| letter.is_ascii_digit());
    name.split_once('/').or_else(|| name.split_once('.').filter(is_word)).map(|(_, rest)| rest)
}

/// `name` without its last part, if that is a piece of a date or a word like `latest`.
fn without_snapshot(name: &str) -> Option<&str> {
    let (rest, last) = name.rsplit_once('-')?;
    let is_date = last.len() >= 2 && last.bytes().all(|byte| byte.is_ascii_digit());
    (is_date || matches!(last, "latest" | "preview" | "exp" | "v1" | "v1:0" | "v2" | "v2:0")).then_some(rest)
}

pub fn written_on() -> Date {
    FILE.lines().find_map(|line| line.strip_prefix("# Date: ")?.parse().ok()).unwrap_or_default()
}

/// Says that the table is old, if it is.
pub fn age_warning(now: Moment) -> Option<String> {
    let date = written_on();
    ((day_of(now.unix_seconds()) - date).get_days() >= OLD_AFTER_DAYS).then(|| {
        format!("the built-in prices are from {date}, and may be out of date: upgrade loopfuse, or set `prices`")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_is_old_after_ninety_days() {
        let written = written_on().in_tz("UTC").unwrap().timestamp().as_microsecond().cast_unsigned();
        let after = |days: u64| age_warning(Moment(written + days * 86_400_000_000));
        assert!(written_on().year() >= 2026 && after(89).is_none());
        assert!(after(90).unwrap().contains(&written_on().to_string()));
    }
}
