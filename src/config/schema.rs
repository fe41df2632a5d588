//! The JSON Schema of the config file, and questions that loading asks of it.

use std::sync::LazyLock;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::process::Config;
use crate::policy::Settings;

/// The loopfuse config file.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "loopfuse configuration")]
#[expect(dead_code, reason = "only its schema is used")]
struct WholeFile {
    #[serde(flatten)]
    config: Config,
    #[serde(flatten)]
    policy: Settings,
}

static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| SchemaSettings::draft07().into_generator().into_root_schema_for::<WholeFile>().to_value());

/// The JSON Schema of the config file, in the draft that most editors read.
pub fn schema() -> &'static Value {
    &SCHEMA
}

/// What the schema allows at one key.
#[derive(Clone, Copy)]
pub(super) struct SchemaNode(&'static Value);

impl SchemaNode {
    pub(super) fn root() -> Self {
        Self(schema())
    }

    /// The shape of the value under `key`, if there may be one.
    pub(super) fn child(self, key: &str) -> Option<Self> {
        let under = |form: &'static Value| form["properties"].get(key).or_else(|| form.get("additionalProperties"));
        self.forms().into_iter().filter_map(under).find(|child| child.is_object()).map(Self)
    }

    /// The shape of a list's entries.
    pub(super) fn entry(self) -> Self {
        Self(self.forms().into_iter().find_map(|form| form.get("items")).unwrap_or(&Value::Null))
    }

    /// The keys that are known here.
    pub(super) fn keys(self) -> Vec<&'static str> {
        let tables = self.forms().into_iter().filter_map(|form| form["properties"].as_object());
        tables.flat_map(|table| table.keys().map(String::as_str)).collect()
    }

    /// Whether a value of this JSON type is allowed.
    pub(super) fn allows(self, kind: &str) -> bool {
        let names = |types: &Value| types == kind || types.as_array().is_some_and(|all| all.iter().any(|t| t == kind));
        self.forms().into_iter().any(|form| names(&form["type"]))
    }

    /// This schema and all that it refers to or offers as alternatives.
    fn forms(self) -> Vec<&'static Value> {
        let referred = self.0["$ref"].as_str().and_then(|to| schema().pointer(to.trim_start_matches('#')));
        let offered = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| self.0[key].as_array()).flatten();
        let inner = referred.into_iter().chain(offered).flat_map(|form| Self(form).forms());
        std::iter::once(self.0).chain(inner).collect()
    }
}
