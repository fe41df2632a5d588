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
    let mut values = BTreeMap::new();
    for entry in dotenvy::from_read_iter(format!("{text}\n").as_bytes()) {
        match entry {
            Ok((name, value)) if names.contains(&name.as_str()) => _ = values.insert(name, value),
            // The command's own loader may find a base URL in what this one cannot read, or reads as another's value.
            Ok((_, unread)) | Err(dotenvy::Error::LineParse(unread, _)) => {
                if let Some(name) = names
                    .iter()
                    .find(|name| unread.lines().any(|line| line.trim_start_matches("export ").starts_with(**name)))
                {
                    return Err(format!("a line is not {name}=VALUE, or a quote before it is not closed"));
                }
            }
            Err(error) => return Err(error.to_string()),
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
            assert!(parse(text, &["URL"]).unwrap_err().starts_with("a line is not URL=VALUE"), "{text}");
        }
    }
}
