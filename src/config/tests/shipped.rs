use std::path::{Path, PathBuf};

use super::load;
use crate::config::layers::tree_of;
use crate::config::{Config, Source, file, schema};

const EXAMPLE: &str = include_str!("../../../config/loopfuse.example.toml");

fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("config").join(name)
}

fn example_uncommented() -> String {
    EXAMPLE.replace("\n# ", "\n")
}

#[test]
fn every_example_loads() {
    for name in ["laptop.toml", "fleet.yaml"] {
        Source { file: Some(shipped(name)), ..Source::default() }.load().unwrap();
    }
    assert_eq!(load(EXAMPLE).hash, load("").hash);
    assert_eq!(load(&example_uncommented()).policies.names(), ["default", "small-models"]);
}

#[test]
fn the_commented_example_has_every_key_of_every_section() {
    let example = file::toml(&example_uncommented()).unwrap();
    for (section, defaults) in tree_of(&Config::default()) {
        assert!(example.contains_key(&section), "{section}");
        for key in defaults.as_object().into_iter().flat_map(serde_json::Map::keys) {
            assert!(example[&section].get(key).is_some(), "{section}.{key}");
        }
    }
}

#[test]
fn the_committed_schema_is_current() {
    let committed: serde_json::Value = serde_json::from_slice(&std::fs::read(shipped("schema.json")).unwrap()).unwrap();
    assert!(&committed == schema(), "run: cargo run -- config schema > config/schema.json");
}

#[test]
fn a_preset_gives_the_same_settings_by_name_and_as_a_file() {
    for name in ["strict", "lenient"] {
        let file = Source { file: Some(shipped(&format!("presets/{name}.toml"))), ..Source::default() }.load().unwrap();
        let named = load(&format!("preset = '{name}'"));
        assert_eq!(tree_of(&named.default_policy().settings), tree_of(&file.default_policy().settings));
        assert_ne!(file.hash, load("").hash);
    }
}
