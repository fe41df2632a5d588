//! Reads `./.env`. Programs load it without overriding what is set, so the proxy's variables would mask its values.

use std::collections::BTreeMap;
use std::path::Path;

use crate::cli::Failure;
use crate::config;

pub const FILE: &str = ".env";

/// The values that the file gives to the variables `names`. The rest of it is not the proxy's business.
pub fn read(names: &[&str]) -> Result<BTreeMap<String, String>, Failure> {
    // Python's virtual environments are often folders of this name.
    if !Path::new(FILE).is_file() {
        return Ok(BTreeMap::new());
    }
    let text = config::read_text(Path::new(FILE)).map_err(|error| error.to_string());
    text.and_then(|text| parse(&text, names))
        .map_err(|why| Failure::Usage(format!("cannot read {FILE}: {why}; mend it or pass --upstream")))
}

fn parse(text: &str, names: &[&str]) -> Result<BTreeMap<String, String>, String> {
    let text = format!("{text}\n");
    let understood = dotenvy::from_read_iter(text.as_bytes()).flatten();
    let mut values: BTreeMap<_, _> = understood.filter(|(name, _)| names.contains(&name.as_str())).collect();
    // Loaders differ in what they accept, and the command's may read a line that this one cannot.
    for (number, line) in (1..).zip(text.lines()) {
        let name = line.trim_start().trim_start_matches("export ").split(['=', ':']).next().unwrap_or_default().trim();
        if names.contains(&name) && !values.contains_key(name) {
            return Err(format!("line {number} is not {name}=VALUE, or a quote before it is not closed"));
        }
    }
    values.retain(|_, value| !value.is_empty());
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_reads_the_same_however_it_is_written() {
        let files = [
            "URL=http://h/v1",
            "export URL=\"http://h/v1\" # the lab's\n",
            "# URL=http://old\n  URL = 'http://h/v1' ",
            "NOTE=not for this loader\nURL=http://old\nURL=http://h/v1\n",
            "LAB_HOST=h\nURL=http://${LAB_HOST}/v1\n",
        ];
        for text in files {
            assert_eq!(parse(text, &["URL"]), Ok([("URL".into(), "http://h/v1".into())].into()), "{text}");
        }
    }

    #[test]
    fn a_value_that_cannot_be_read_is_not_passed_over() {
        for text in ["A=1\nURL: http://h", "A=it's\nURL=http://h", "A=it's\nURL=http://h\nB=it's"] {
            assert!(parse(text, &["URL"]).unwrap_err().starts_with("line 2 is not URL=VALUE"), "{text}");
        }
    }
}
