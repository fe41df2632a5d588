//! The crate's build script: it fails the build if the built-in price table is broken.

#[path = "../../src/policy/prices/price.rs"]
mod price;

use std::error::Error;

const TABLE: &str = include_str!("table.tsv");
/// Far fewer rows than the table has, so that a file which was cut short is noticed.
const FEWEST_ROWS: usize = 500;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=config/prices/table.tsv");
    let date = TABLE.lines().find_map(|line| line.strip_prefix("# Date: ")).ok_or("table.tsv has no date")?;
    date.parse::<jiff::civil::Date>().map_err(|error| format!("the date of table.tsv: {error}"))?;
    let rows: Vec<_> = (1..).zip(TABLE.lines()).filter(|(_, line)| !line.starts_with('#')).collect();
    if rows.len() < FEWEST_ROWS {
        return Err(format!("table.tsv has only {} rows", rows.len()).into());
    }
    for (number, row) in rows {
        check(row).map_err(|error| format!("table.tsv, line {number}: {error}"))?;
    }
    Ok(())
}

fn check(row: &str) -> Result<(), Box<dyn Error>> {
    let fields: Vec<_> = row.split('\t').collect();
    let [_host, names, json] = fields[..] else { return Err("expected a host, names and a price".into()) };
    if names.split(' ').any(|name| name.trim_end_matches('*').is_empty()) {
        return Err("a name is empty".into());
    }
    Ok(serde_json::from_str::<Option<price::Price>>(json)?.map_or(Ok(()), |price| price.check())?)
}
