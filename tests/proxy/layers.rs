//! The shape of the source: imports point down the layers, and the lowest four touch nothing outside memory.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top. A module may import only from those after it.
const LAYERS: [&str; 11] =
    ["cli", "admin", "proxy", "store", "telemetry", "egress", "config", "policy", "detect", "wire", "conversation"];
const FIRST_PURE: &str = "policy";

/// Paths into a network, runtime, metrics or log library or into the system, clocks, and printing.
const IMPURE: &str = r"(?x)
    \b(hyper\w*|http\w*|tokio\w*|futures\w*|rustls\w*|redis|prometheus|tracing\w*|rustix|getrandom)::
    | \bstd::(\{[^;]*?\b)?(fs|net|os|env|process|thread|io)\b
    | \b(Instant|SystemTime)\b
    | \b(e?print(ln)?|dbg)!";

/// What `source` may not do, as a file of the layer `own` that lies `depth` modules below the crate's root.
fn breaches(own: &str, depth: usize, source: &str) -> Vec<String> {
    let rank = |layer: &str| LAYERS.iter().position(|known| *known == layer);
    let own_rank = rank(own).unwrap_or_else(|| panic!("{own} is in no layer"));
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code = product.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");

    let from_root = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*\}})")).unwrap();
    let groups = from_root.captures_iter(&code).map(|found| found.get(1).unwrap().as_str());
    let modules =
        groups.flat_map(|group| group.split(['{', '}', ','])).filter_map(|path| path.trim().split(':').next());
    let upward = modules.filter(|module| rank(module).is_some_and(|rank| rank < own_rank));
    let mut breaches: Vec<String> = upward.map(|module| format!("imports {module}")).collect();
    if Some(own_rank) >= rank(FIRST_PURE) {
        breaches.extend(Regex::new(IMPURE).unwrap().find_iter(&code).map(|found| format!("names {}", found.as_str())));
    }
    breaches
}

/// Every Rust file under `folder`, but for tests.
fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.file_stem().is_some_and(|stem| stem != "tests"));
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

#[test]
fn imports_point_down_and_the_pure_layers_stay_pure() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for file in sources(&root) {
        let module = file.strip_prefix(&root).unwrap().with_extension("");
        let names: Vec<&str> = module.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
        if !matches!(names[..], ["lib" | "main"]) {
            let breaches = breaches(names[0], names.len(), &fs::read_to_string(&file).unwrap());
            found.extend(breaches.iter().map(|breach| format!("{} {breach}", module.display())));
        }
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn each_kind_of_breach_is_found() {
    let cases = [
        ("wire", "use crate::policy::Policy;", "imports policy"),
        ("store", "use crate::{\n    config::Live,\n    proxy,\n};", "imports proxy"),
        ("config", "let store = super::super::store::open();", "imports store"),
        ("policy", "use http::HeaderMap;", "names http::"),
        ("detect", "tracing::warn!(\"a loop\");", "names tracing::"),
        ("wire", "use std::time::{Duration, Instant};", "names Instant"),
        ("conversation", "use std::{fmt, fs};", "names std::{fmt, fs"),
    ];
    for (layer, source, breach) in cases {
        assert_eq!(breaches(layer, 2, source), [breach]);
    }
    assert_eq!(breaches("proxy", 2, "use crate::wire::Api;\nuse tokio::time::Instant;\n// crate::cli"), [""; 0]);
}
