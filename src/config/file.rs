//! Reads a TOML or YAML file.

use std::io::{self, Read as _};
use std::path::Path;

use figment::providers::{Format, Toml};
use serde_json::Value;

use super::error::ConfigError;
use super::layers::{Layer, Tree};
use super::schema::SchemaNode;

const MAX_BYTES: u64 = 4 << 20;

/// The file's bytes. A missing file is an error, where figment would take it for an empty one.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, ConfigError> {
    read_small(path)
        .map_err(|error| ConfigError::new(path.display().to_string(), format!("cannot read the config file: {error}")))
}

fn read_small(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it may hold at most {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// The text of a small file that goes with the settings, such as a secret's.
pub fn read_text(path: &Path) -> io::Result<String> {
    decode(&read_small(path)?).map_err(io::Error::other)
}

/// Parses the content of the file at `path`, in the format that its name gives.
pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Layer, ConfigError> {
    let place = path.display().to_string();
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let tree = decode(bytes).and_then(|text| match extension.to_str() {
        Some("yaml" | "yml" | "json") => yaml(&text),
        Some("toml") => toml(&text),
        _ => toml(&text).map_err(|problem| format!("{problem} (if this is YAML, end the file's name with .yaml)")),
    });
    let mut tree = tree.map_err(|message| ConfigError::new(&place, message))?;
    drop_blanks(&mut tree, SchemaNode::root());
    Ok(Layer { place, tree })
}

/// UTF-8, or UTF-16 with a byte order mark as Windows PowerShell writes it.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        Err("the file is not UTF-8 text; save it as UTF-8".to_owned())
    } else {
        Ok(text.replace("\r\n", "\n"))
    }
}

/// Parses TOML. The error gives a position and not the line itself, which may hold a secret.
pub(super) fn toml(text: &str) -> Result<Tree, String> {
    Toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        format!("not valid TOML at line {line}, column {column}: {}", error.message().trim().replace('\n', "; "))
    })
}

fn yaml(text: &str) -> Result<Tree, String> {
    match serde_saphyr::from_str(text) {
        Ok(Value::Object(tree)) => Ok(tree),
        Ok(Value::Null) => Ok(Tree::new()),
        Ok(_) => Err("expected YAML with `key: value` lines at the top level".into()),
        Err(error) => Err(format!(
            "not valid YAML: {}",
            error.without_snippet().render_with_formatter(&serde_saphyr::UserMessageFormatter)
        )),
    }
}

/// Removes YAML sections whose lines are all commented out. A null stays where it means "off", or under a typo.
fn drop_blanks(tree: &mut Tree, shape: SchemaNode) {
    tree.retain(|key, value| {
        let Some(shape) = shape.child(key) else { return true };
        match value {
            Value::Null => return shape.allows("null") || !(shape.allows("object") || shape.allows("array")),
            Value::Object(inner) => drop_blanks(inner, shape),
            Value::Array(entries) => {
                for entry in entries.iter_mut().filter_map(Value::as_object_mut) {
                    drop_blanks(entry, shape.entry());
                }
            }
            _ => {}
        }
        true
    });
}
