//! Keeps Gemini CLI signed in as it would have been. Given a base URL and no choice of its user's, it refuses to start.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::cli::jsonc;
use crate::config;

pub const PROGRAM: &str = "gemini";

const KEY_VARIABLE: &str = "GEMINI_API_KEY";
const API_KEY: &str = "gemini-api-key";

/// What it takes to protect Gemini CLI.
pub struct Gemini {
    pub variable: Option<(&'static str, &'static str)>,
    /// Why it cannot be protected.
    pub obstacle: Option<String>,
    /// It runs itself in a container.
    pub is_sandboxed: bool,
}

impl Gemini {
    /// Reads its settings, under its `arguments` if it is the command.
    pub fn find(variable: impl Fn(&str) -> Option<String>, arguments: &[String]) -> Self {
        let home = variable("GEMINI_CLI_HOME").or_else(|| variable("HOME")).map(PathBuf::from);
        let is_on = |name| variable(name).is_some_and(|value| value == "true");
        let by_variable = || {
            let types = [("GOOGLE_GENAI_USE_GCA", "oauth-personal"), ("GOOGLE_GENAI_USE_VERTEXAI", "vertex-ai")];
            types.iter().find(|(name, _)| is_on(name)).map(|(_, kind)| (*kind).to_owned())
        };
        let setting = |path: &str| {
            [Path::new(".")].into_iter().chain(home.as_deref()).find_map(|folder| setting_in(folder, path))
        };
        let chosen = setting("/security/auth/selectedType").or_else(by_variable);
        let by_flag = arguments.iter().any(|it| it == "-s" || it == "--sandbox").then(|| "true".to_owned());
        let sandbox = variable("GEMINI_SANDBOX")
            .or(by_flag)
            .or_else(|| setting("/tools/sandbox/enabled"))
            .or_else(|| setting("/tools/sandbox"));
        // The usual one on macOS is no container.
        let is_sandboxed = sandbox.is_some_and(|kind| match &*kind {
            "0" | "false" | "sandbox-exec" => false,
            "1" | "true" => !cfg!(target_os = "macos"),
            _ => true,
        });
        let obstacle = match chosen.as_deref() {
            _ if is_sandboxed => Some("Gemini CLI's sandbox cannot reach a proxy on this machine"),
            None | Some(API_KEY | "gateway") => None,
            Some("vertex-ai") if variable("GOOGLE_VERTEX_BASE_URL").is_some() => None,
            Some("vertex-ai") => Some("Gemini CLI uses Vertex AI. Set GOOGLE_VERTEX_BASE_URL to your region's host"),
            Some(_) => Some("Gemini CLI is signed in with Google, and then takes no base URL. Use an API key"),
        };
        let has_only_key = chosen.is_none() && (variable(KEY_VARIABLE).is_some() || has_key_in_file(home.as_deref()));
        Self {
            variable: has_only_key.then_some(("GEMINI_CLI_AUTH_OVERRIDE", API_KEY)),
            obstacle: obstacle.map(str::to_owned),
            is_sandboxed,
        }
    }
}

/// The text or the switch at `path` in a folder's settings.
fn setting_in(folder: &Path, path: &str) -> Option<String> {
    let text = config::read_text(&folder.join(".gemini/settings.json")).ok()?;
    match serde_json::from_slice::<Value>(&jsonc::without_comments(&text)).ok()?.pointer(path)? {
        Value::String(text) => Some(text.clone()),
        other => other.as_bool().map(|is_on| is_on.to_string()),
    }
}

/// Whether the first `.env` that Gemini CLI finds, on its way up from here and then at `home`, gives it a key.
fn has_key_in_file(home: Option<&Path>) -> bool {
    let here = std::env::current_dir().unwrap_or_default();
    let mut files = here.ancestors().chain(home).flat_map(|folder| [folder.join(".gemini/.env"), folder.join(".env")]);
    let text = files.find_map(|file| config::read_text(&file).ok()).unwrap_or_default();
    text.lines().any(|line| line.trim_start().trim_start_matches("export ").starts_with(KEY_VARIABLE))
}
