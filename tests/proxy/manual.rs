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
    let (sections, top): (Vec<_>, Vec<_>) = keys(&SCHEMA).unwrap().iter().partition(|(_, it)| table_in(it).is_some());
    let header = "| Key | Default | Meaning |\n|---|---|---|\n";
    let mut text = format!("## Top level\n\n{header}");
    text.extend(top.into_iter().map(|(key, setting)| row(key, setting, false)));
    for (name, section) in sections {
        let rows = match name.as_str() {
            "detectors" => rows_of_detectors(section),
            "policies" => rows("", section, &|key| SCHEMA["properties"].get(key).is_none()),
            "session_budget" => {
                rows("", section, &|key| !keys(&SCHEMA["properties"]["budget"]).unwrap().contains_key(key))
            }
            _ => rows("", section, &|_| true),
        };
        write!(text, "\n## {name}\n\n{}\n\n{header}{rows}", introduce(name, section)).unwrap();
    }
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

/// The rows of the keys of `section` that are `wanted`, each followed by those of the keys within it.
fn rows(prefix: &str, section: &'static Value, wanted: &dyn Fn(&str) -> bool) -> String {
    let (table, mut text) = (table_in(section).unwrap(), String::new());
    for (key, setting) in keys(table).unwrap().iter().filter(|(key, _)| wanted(key)) {
        let is_required = table["required"].as_array().is_some_and(|all| all.iter().any(|name| name == key));
        text += &row(&format!("{prefix}{key}"), setting, is_required);
        // A price holds further prices, whose keys are its own.
        if table_in(setting).is_some_and(|inner| keys(inner) != keys(table)) {
            text += &rows(&format!("{prefix}{key}."), setting, &|_| true);
        }
    }
    text
}

/// The keys that all detectors have are listed once, and again only where a default differs.
fn rows_of_detectors(section: &'static Value) -> String {
    const SHARED: [&str; 2] = ["enabled", "max_rung"];
    let detectors = keys(section).unwrap();
    let usual = &detectors["repeat"];
    let mut text = rows("NAME.", usual, &|key| SHARED.contains(&key));
    for (name, detector) in detectors {
        let is_own = |key: &str| !SHARED.contains(&key) || keys(detector).unwrap()[key] != keys(usual).unwrap()[key];
        text += &rows(&format!("{name}."), detector, &is_own);
    }
    text
}

/// A default shows a setting's type, so the type is named only where there is none.
fn row(key: &str, setting: &'static Value, is_required: bool) -> String {
    let choices = choices(setting);
    let default = match &setting["default"] {
        _ if is_required => format!("required {}", type_of(setting)),
        Value::Null if choices.is_empty() => format!("({})", type_of(setting)),
        // The rows that follow have its defaults.
        Value::Object(_) if table_in(setting).is_some() && setting["type"].is_null() => String::new(),
        _ => default_of(key, setting),
    };
    let choices = if choices.is_empty() { String::new() } else { format!(" Values: {}.", choices.join(", ")) };
    format!("| `{key}` | {default} | {}{choices} |\n", description(setting))
}

/// What a section is for, and how it is written if it can have several entries.
fn introduce(name: &str, section: &'static Value) -> String {
    let (purpose, entry) = (description(section), table_in(section).unwrap());
    match (name, section["type"].as_str()) {
        ("policies", _) => {
            let inherited = keys(entry).unwrap().keys().filter(|key| SCHEMA["properties"].get(key).is_some());
            let names: Vec<_> = inherited.map(|key| format!("`{key}`")).collect();
            format!("{purpose} Write each as `[[policies]]`. A policy can also set {}.", names.join(", "))
        }
        ("detectors", _) => format!("{purpose} [Detectors](detectors.md) says what each finds."),
        ("session_budget", _) => format!("{purpose} It also has all the keys of [`budget`](#budget)."),
        // These two explain their syntax on the type.
        ("messages" | "wording", _) => description(entry),
        (_, Some("array")) => format!("{purpose} Write each as `[[{name}]]`."),
        (_, Some("object")) => format!("{purpose} Write each as `[{name}.\"PATTERN\"]`. {}", description(entry)),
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

/// The words that `keyword` has in any form of `setting`.
fn words_at(setting: &'static Value, keyword: &'static str) -> impl Iterator<Item = &'static str> {
    let values = forms(setting).into_iter().map(move |form| &form[keyword]);
    values.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice)).filter_map(Value::as_str)
}

fn choices(setting: &'static Value) -> Vec<String> {
    words_at(setting, "const").chain(words_at(setting, "enum")).map(|choice| format!("`{choice}`")).collect()
}

fn type_of(setting: &'static Value) -> String {
    let types = words_at(setting, "type").filter(|name| *name != "null");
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
