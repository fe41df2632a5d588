//! Keeps Gemini CLI signed in as it would have been. Given a base URL and no choice of its user's, it refuses to start.

use std::path::{Path, PathBuf};

use crate::config;

pub const PROGRAM: &str = "gemini";

const API_KEY: &str = "gemini-api-key";

/// What it takes to protect Gemini CLI.
pub struct Gemini {
    pub variable: Option<(&'static str, &'static str)>,
    /// Why it cannot be protected.
    pub obstacle: Option<String>,
}

impl Gemini {
    pub fn find(variable: impl Fn(&str) -> Option<String>) -> Self {
        let home = variable("GEMINI_CLI_HOME").or_else(|| variable("HOME")).map(PathBuf::from);
        let is_on = |name| variable(name).is_some_and(|value| value == "true");
        let by_variable = || {
            let types = [("GOOGLE_GENAI_USE_GCA", "oauth-personal"), ("GOOGLE_GENAI_USE_VERTEXAI", "vertex-ai")];
            types.iter().find(|(name, _)| is_on(name)).map(|(_, kind)| (*kind).to_owned())
        };
        let chosen = chosen_in(Path::new(".")).or_else(|| chosen_in(home.as_ref()?)).or_else(by_variable);
        let obstacle = match chosen.as_deref() {
            None | Some(API_KEY | "gateway") => None,
            Some("vertex-ai") if variable("GOOGLE_VERTEX_BASE_URL").is_some() => None,
            Some("vertex-ai") => Some("Gemini CLI uses Vertex AI. Set GOOGLE_VERTEX_BASE_URL to your region's host"),
            Some(_) => Some("Gemini CLI is signed in with Google, and then takes no base URL. Use an API key"),
        };
        let has_only_key = chosen.is_none() && variable("GEMINI_API_KEY").is_some();
        Self {
            variable: has_only_key.then_some(("GEMINI_CLI_AUTH_OVERRIDE", API_KEY)),
            obstacle: obstacle.map(str::to_owned),
        }
    }
}

/// The way of signing in that a folder's settings choose. They may have comments, so they are not parsed as JSON.
fn chosen_in(folder: &Path) -> Option<String> {
    let text = config::read_text(&folder.join(".gemini/settings.json")).ok()?;
    let mut lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.find_map(|line| Some(line.split_once("\"selectedType\"")?.1.split('"').nth(1)?.to_owned()))
}
