//! The shape of the source: imports point down the layers, and the lowest five and the engine touch nothing
//! outside memory.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top. A module may import only from those after it.
const LAYERS: [&str; 13] = [
    "cli",
    "admin",
    "proxy",
    "engine",
    "store",
    "telemetry",
    "egress",
    "config",
    "steer",
    "policy",
    "detect",
    "wire",
    "conversation",
];
const FIRST_PURE: &str = "steer";

/// Paths into a network, runtime, metrics or log library or into the system, clocks, and printing.
const IMPURE: &str = r"(?x)
    \b(hyper\w*|http\w*|tokio\w*|futures\w*|rustls\w*|redis|prometheus|tracing\w*|rustix|getrandom)::
    | \bstd::(\{[^;]*?\b)?(fs|net|os|env|process|thread|io)\b
    | \b(Instant|SystemTime)\b | \bnow\(\) | \.await\b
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
    if Some(own_rank) >= rank(FIRST_PURE) || own == "engine" {
        // The engine says in the log what it has decided.
        let code = if own == "engine" { code.replace("tracing::", "") } else { code };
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
        ("engine", "let now = telemetry::now();", "names now()"),
        ("engine", "use http::HeaderMap;", "names http::"),
        ("detect", "tracing::warn!(\"a loop\");", "names tracing::"),
        ("wire", "use std::time::{Duration, Instant};", "names Instant"),
        ("conversation", "use std::{fmt, fs};", "names std::{fmt, fs"),
    ];
    for (layer, source, breach) in cases {
        assert_eq!(breaches(layer, 2, source), [breach]);
    }
    assert_eq!(breaches("proxy", 2, "use crate::wire::Api;\nuse tokio::time::Instant;\n// crate::cli"), [""; 0]);
}

/// The proxy's files that `file` imports. An import from another folder stands for every file in it.
fn imports_in_proxy(file: &Path, proxy: &Path) -> Vec<PathBuf> {
    let source = fs::read_to_string(file).unwrap();
    let import = Regex::new(r"(?m)^use (super|crate::proxy)::(\w+|\{[^;]*\})").unwrap();
    let mut imported = Vec::new();
    for found in import.captures_iter(&source) {
        let folder = if &found[1] == "super" { file.parent().unwrap() } else { proxy };
        for module in found[2].split(['{', '}', ',']).map(str::trim).filter(|name| !name.is_empty()) {
            let path = folder.join(module);
            imported.extend(if path.is_dir() { sources(&path) } else { vec![path.with_extension("rs")] });
        }
    }
    imported
}

#[test]
fn files_of_the_proxy_import_each_other_in_no_circle() {
    let proxy = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/proxy");
    let mut left: Vec<_> = sources(&proxy).into_iter().map(|file| (imports_in_proxy(&file, &proxy), file)).collect();
    assert!(left.iter().flat_map(|(imports, _)| imports).all(|file| file.is_file()), "import by the module's name");
    let is_free = |imports: &[PathBuf], left: &[(_, PathBuf)]| left.iter().all(|(_, file)| !imports.contains(file));
    while let Some(index) = left.iter().position(|(imports, _): &(Vec<_>, _)| is_free(imports, &left)) {
        left.swap_remove(index);
    }
    assert_eq!(left.into_iter().map(|(_, file)| file).collect::<Vec<_>>(), Vec::<PathBuf>::new());
}

#[test]
fn tests_of_one_file_stand_at_its_foot_and_only_a_folder_has_a_module_of_tests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let has_module = |file: &PathBuf| fs::read_to_string(file).unwrap().contains("mod tests;");
    let misplaced: Vec<_> =
        sources(&root).into_iter().filter(|file| has_module(file) && !file.ends_with("mod.rs")).collect();
    assert_eq!(misplaced, Vec::<PathBuf>::new());
}
