//! The manual agrees with the code: its tables are current, its examples load, and its links lead somewhere.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use http::StatusCode;
use regex::Regex;
use serde_json::{Map, Value};

static SCHEMA: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(&read("config/schema.json")).unwrap());

fn path(name: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn read(name: impl AsRef<Path>) -> String {
    fs::read_to_string(path(name)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let files = ["docs", "docs/guides"].into_iter().flat_map(|folder| fs::read_dir(path(folder)).unwrap());
    let is_page = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "md");
    files.map(|entry| entry.unwrap().path()).filter(is_page).chain([path("README.md")]).collect()
}

/// The groups of each match of `pattern` in `text`.
fn find<const N: usize>(pattern: &str, text: &str) -> Vec<[String; N]> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.extract().1.map(str::to_owned)).collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    read(page).split("```").step_by(2).collect()
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    let anchor = |[heading]: [String; 1]| heading.to_lowercase().chars().filter(is_kept).collect::<String>();
    find(r"(?m)^#+ (.*)$", &prose(page)).into_iter().map(|heading| anchor(heading).replace(' ', "-")).collect()
}

#[test]
fn every_link_resolves_and_every_page_is_linked() {
    let (mut broken, mut unlinked) = (Vec::new(), BTreeSet::from_iter(pages()));
    for page in pages() {
        for [link] in find(r"\]\(([^):]+)\)", &prose(&page)) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
            unlinked.retain(|other| other.canonicalize().ok() != target.canonicalize().ok());
        }
    }
    assert_eq!(broken, [""; 0]);
    assert_eq!(unlinked, [path("README.md")].into());
}

#[test]
fn every_toml_example_is_a_valid_config() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("example.toml");
    let examples: Vec<_> = pages().iter().flat_map(|page| find(r"(?s)```toml\n(.*?)```", &read(page))).collect();
    assert!(!examples.is_empty());
    for [example] in examples {
        fs::write(&file, &example).unwrap();
        let mut check = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
        let output = check.env_clear().args(["config", "check"]).arg(&file).output().unwrap();
        assert!(output.status.success(), "{example}{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn every_setting_that_is_named_exists() {
    let exists = |name: &str| name.split('.').try_fold(&*SCHEMA, |table, key| keys(table)?.get(key)).is_some();
    let is_under_a_section = |name: &str| SCHEMA["properties"].get(name.split('.').next().unwrap()).is_some();
    let names = pages().into_iter().flat_map(|page| find(r"`([a-z_]+(?:\.[a-z_]+)+)(?:`| =)", &prose(&page)));
    let unknown: Vec<_> = names
        .map(|[name]| name)
        .filter(|name| is_under_a_section(name) && !exists(name) && !path("config").join(name).exists())
        .collect();
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn error_codes_are_listed_with_their_statuses() {
    let classes = find(r#"StatusCode::(\w+), "?(\w+)"#, &read("src/proxy/exchange/failure.rs"));
    let given: BTreeSet<_> = classes.into_iter().map(|[status, code]| (status, code.to_lowercase())).collect();

    let mut listed = BTreeSet::new();
    for [statuses, code] in find(r"(?m)^\| ([\d, ]+) \| `(\w+)`", &read("docs/errors.md")) {
        for status in statuses.split(", ") {
            let reason = status.parse::<StatusCode>().unwrap().canonical_reason().unwrap();
            listed.insert((reason.to_uppercase().replace(' ', "_"), code.to_lowercase()));
        }
    }
    assert_eq!(listed, given);
}

#[test]
fn table_of_detectors_is_current() {
    let mut table = "| Detector | Finds | Default thresholds |\n|---|---|---|\n".to_owned();
    for (name, detector) in keys(&SCHEMA["properties"]["detectors"]).unwrap() {
        let settings = keys(detector).unwrap();
        let with = |word| settings.iter().filter(move |(key, _)| key.contains(word));
        let thresholds: Vec<_> = ["warn", "laps", "per_turn", "halt", "patience"]
            .into_iter()
            .flat_map(with)
            .map(|(key, setting)| format!("`{key}` {}", default_of(key, setting).replace('`', "")))
            .collect();
        writeln!(table, "| `{name}` | {} | {} |", description(detector), thresholds.join(", ")).unwrap();
    }
    assert_generated("docs/detectors.md", &table);
}

#[test]
fn tables_of_settings_are_current() {
    let mut text = String::new();
    write_section(&mut text, &[], &SCHEMA);
    assert_generated("docs/settings.md", &text);
}

/// Checks the part of `page` between its two markers. With `UPDATE_MANUAL` set, it is written first.
fn assert_generated(page: &str, expected: &str) {
    let text = read(page);
    let (before, rest) = text.split_once("<!-- generated -->").unwrap();
    let (_, after) = rest.split_once("<!-- end -->").unwrap();
    let current = format!("{before}<!-- generated -->\n\n{}\n\n<!-- end -->{after}", expected.trim());
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(path(page), &current).unwrap();
    }
    let is_current = read(page) == current;
    assert!(is_current, "{page} is stale; run: UPDATE_MANUAL=1 cargo test --test proxy manual::table");
}

/// Writes a heading and a table for the section at `place`, and then the sections within it.
fn write_section(text: &mut String, place: &[&str], section: &'static Value) {
    let table = table_in(section).unwrap();
    let is_inherited = |key: &str| place == ["policies"] && SCHEMA["properties"].get(key).is_some();
    let (inherited, own): (Vec<_>, Vec<_>) = keys(table).unwrap().iter().partition(|(key, _)| is_inherited(key));
    // A price holds further prices, which have no section of their own.
    let is_section = |value: &'static Value| table_in(value).is_some_and(|inner| keys(inner) != keys(table));
    let (sections, settings): (Vec<_>, Vec<_>) = own.into_iter().partition(|(_, value)| is_section(value));

    if place.is_empty() {
        text.push_str("## Top level\n");
    } else {
        writeln!(text, "\n#{} {}\n\n{}", "#".repeat(place.len()), place.join("."), introduce(place, section)).unwrap();
    }
    if !inherited.is_empty() {
        let names: Vec<_> = inherited.iter().map(|(key, _)| format!("`{key}`")).collect();
        writeln!(text, "A policy can also set {}.", names.join(", ")).unwrap();
    }
    if !settings.is_empty() {
        text.push_str("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n");
    }
    for (key, setting) in settings {
        let is_required = table["required"].as_array().is_some_and(|all| all.iter().any(|name| name == key));
        let default = if is_required { "required".to_owned() } else { default_of(key, setting) };
        writeln!(text, "| `{key}` | {} | {default} | {} |", type_of(setting), description(setting)).unwrap();
    }
    for (key, inner) in sections {
        write_section(text, &[place, &[key]].concat(), inner);
    }
}

/// What a section is for, and how it is written if it can have several entries.
fn introduce(place: &[&str], section: &'static Value) -> String {
    let (name, purpose) = (place.join("."), description(section));
    let of_entry = description(table_in(section).unwrap());
    match section["type"].as_str() {
        Some("array") => format!("{purpose} Write each as `[[{name}]]`."),
        Some("object") => format!("{purpose} Write each as `[{name}.\"PATTERN\"]`. {of_entry}"),
        // These two explain their syntax on the type.
        _ if name == "messages" || name == "wording" => of_entry,
        _ => purpose,
    }
}

/// `schema`, and all that it refers to or offers as alternatives.
fn forms(schema: &'static Value) -> Vec<&'static Value> {
    let referred = schema["$ref"].as_str().and_then(|to| SCHEMA.pointer(to.trim_start_matches('#')));
    let offered = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    std::iter::once(schema).chain(referred.into_iter().chain(offered).flat_map(forms)).collect()
}

fn keys(schema: &'static Value) -> Option<&'static Map<String, Value>> {
    forms(schema).into_iter().find_map(|form| form["properties"].as_object())
}

/// The table with fixed keys that `schema` is, or is a list or a map of.
fn table_in(schema: &'static Value) -> Option<&'static Value> {
    let candidates = [schema, &schema["items"], &schema["additionalProperties"]];
    candidates.into_iter().flat_map(forms).find(|form| form["properties"].is_object())
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().unwrap().replace('\n', " ")
}

/// A setting's choices if it has any, and otherwise its types.
fn type_of(setting: &'static Value) -> String {
    let values_of = |keyword: &'static str| {
        let values = forms(setting).into_iter().map(move |form| &form[keyword]);
        values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
    };
    let choices = values_of("const").chain(values_of("enum")).filter_map(Value::as_str);
    let choices: Vec<_> = choices.map(|choice| format!("`{choice}`")).collect();
    if !choices.is_empty() {
        return choices.join(", ");
    }
    let types = values_of("type").filter_map(Value::as_str).filter(|name| *name != "null");
    let types: Vec<_> = types.map(|name| name.replace("array", "list").replace("object", "table")).collect();
    types.join(" or ")
}

fn default_of(key: &str, setting: &Value) -> String {
    match &setting["default"] {
        Value::Null => "unset".to_owned(),
        Value::Number(bytes) if key.ends_with("_bytes") => format!("`{}MiB`", bytes.as_u64().unwrap() >> 20),
        Value::String(text) if !text.is_empty() => format!("`{text}`"),
        other => format!("`{}`", other.to_string().replace("\",\"", "\", \"")),
    }
}
