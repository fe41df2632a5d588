//! Points Codex at the proxy. It reads no base URL variable, so it needs a `-c` flag however it is started.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::process::Command;

use figment::providers::{Format as _, Toml};
use serde_json::Value;

use super::environment::{BaseUrl, Former};
use crate::cli::tell;

const PROGRAM: &str = "codex";

/// Where Codex sends its calls when it is signed in with ChatGPT and not with a key.
const CHATGPT_BACKEND: &str = "https://chatgpt.com/backend-api/codex";

/// Stands in for `codex` on the PATH. It takes itself off first, so that a version manager's own wrapper, which looks
/// the name up again, does not come back to it.
const WRAPPER: &str = r#"#!/bin/sh
own=":${0%/*}:" rest=":$PATH:"
case $rest in *"$own"*) rest="${rest%%"$own"*}:${rest#*"$own"}" ;; esac
rest=${rest#:}
PATH=${rest%:}
exec codex -c 'SETTING' "$@"
"#;

/// The setting that holds Codex's base URL, and the URL that replaces it.
pub struct Codex {
    key: String,
    base_url: BaseUrl,
}

impl Codex {
    /// Reads Codex's own settings. With `inherit`, the URL that it would have used becomes its upstream.
    pub fn find(variable: impl Fn(&str) -> Option<String>, openai: BaseUrl, inherit: bool) -> Self {
        let home = variable("CODEX_HOME").or_else(|| Some(variable("HOME")? + "/.codex"));
        let read = |name| fs::read_to_string(Path::new(home.as_ref()?).join(name)).ok();
        let settings: Value = read("config.toml").and_then(|text| Toml::from_str(&text).ok()).unwrap_or_default();
        let login: Value = read("auth.json").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let uses_chatgpt = login["auth_mode"] == "chatgpt" && variable("CODEX_API_KEY").is_none();

        let (key, former) = base_url_setting(&settings, uses_chatgpt);
        let url = former.filter(|_| inherit).and_then(|url| url.parse().ok());
        let own = url.map(|url| Former { url, source: "Codex's settings".to_owned() });
        let base_url = BaseUrl { name: PROGRAM, former: own.or(openai.former), ..openai };
        Self { key, base_url }
    }

    pub fn base_url(&self) -> &BaseUrl {
        &self.base_url
    }

    /// Gives `command` the flag if it is Codex, and otherwise a wrapper on its PATH in case it starts Codex.
    pub fn redirect(&self, command: &mut Command, origin: &str) -> Option<Wrapper> {
        let setting = format!("{}=\"{}\"", self.key, self.base_url.at(origin));
        if Path::new(command.get_program()).file_name().is_some_and(|name| name == PROGRAM) {
            command.args(["-c", &setting]);
            return None;
        }
        // Without Codex there is no wrapper either, so that `command -v codex` stays true.
        let path = std::env::var_os("PATH")?;
        std::env::split_paths(&path).find(|folder| folder.join(PROGRAM).is_file())?;
        let wrapper = Wrapper::create(&setting)
            .inspect_err(|error| tell(&format!("Codex will bypass the proxy: cannot write a temporary file: {error}")))
            .ok()?;
        let folders = std::iter::once(wrapper.0.clone()).chain(std::env::split_paths(&path));
        command.env("PATH", std::env::join_paths(folders).ok()?);
        Some(wrapper)
    }
}

/// The key of the base URL that Codex uses under `settings`, and its value where that is not OpenAI's public API.
fn base_url_setting(settings: &Value, uses_chatgpt: bool) -> (String, Option<&str>) {
    // The name goes into a dotted key and a shell script.
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if let Some(provider) = settings["model_provider"].as_str().filter(is_plain)
        && let Some(url) = settings["model_providers"][provider]["base_url"].as_str()
    {
        return (format!("model_providers.{provider}.base_url"), Some(url));
    }
    ("openai_base_url".into(), settings["openai_base_url"].as_str().or(uses_chatgpt.then_some(CHATGPT_BACKEND)))
}

/// A private folder that holds the wrapper, and is removed when dropped.
pub struct Wrapper(PathBuf);

impl Wrapper {
    fn create(setting: &str) -> io::Result<Self> {
        let name = format!("loopfuse-{:016x}", getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?);
        let folder = std::path::absolute(std::env::temp_dir().join(name))?;
        DirBuilder::new().mode(0o700).create(&folder)?;
        let wrapper = Self(folder);
        let mut script = OpenOptions::new().write(true).create_new(true).mode(0o700).open(wrapper.0.join(PROGRAM))?;
        script.write_all(WRAPPER.replace("SETTING", setting).as_bytes())?;
        Ok(wrapper)
    }
}

impl Drop for Wrapper {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_url_that_codex_would_have_used_is_found() {
        let own = json!({"openai_base_url": "http://own.test"});
        let provider = json!({"model_provider": "lab", "model_providers": {"lab": {"base_url": "http://lab.test"}}});
        let key = || "openai_base_url".to_owned();

        assert_eq!(base_url_setting(&Value::Null, false), (key(), None));
        assert_eq!(base_url_setting(&Value::Null, true), (key(), Some(CHATGPT_BACKEND)));
        assert_eq!(base_url_setting(&own, true), (key(), Some("http://own.test")));
        assert_eq!(base_url_setting(&provider, true), ("model_providers.lab.base_url".into(), Some("http://lab.test")));
    }
}
