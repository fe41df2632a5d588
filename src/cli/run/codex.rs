//! Points Codex at the proxy. It reads no base URL variable, so each of its providers needs a `-c` flag.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use figment::Figment;
use figment::providers::{Format as _, Toml};
use serde_json::Value;

use super::environment::{BaseUrl, OriginalUrl};
use super::wrapper::{self, Wrapping};

pub const PROGRAM: &str = "codex";

/// Where Codex sends its calls when it is signed in with ChatGPT and not with a key.
const CHATGPT_BACKEND: &str = "https://chatgpt.com/backend-api/codex";
const FLAG: [&str; 2] = ["-c", "--config"];
const OPENAI_KEY: &str = "openai_base_url";
/// The machine's settings, under the user's, and those over all others, flags included.
const SYSTEM_FILE: &str = "/etc/codex/config.toml";
const MANAGED_FILE: &str = "/etc/codex/managed_config.toml";
const PROFILE_ENDING: &str = ".config.toml";

/// The settings that hold Codex's base URLs, and the URLs that replace them.
pub struct Codex {
    /// Each is named by its setting. That of the chosen provider comes first.
    pub base_urls: Vec<BaseUrl>,
    /// Why it cannot be protected.
    pub obstacle: Option<String>,
    /// The profiles that have base URLs of their own.
    profiles: Vec<String>,
}

impl Codex {
    /// Reads Codex's settings, under its `arguments` if it is the command. With `inherit`, each URL that it would have
    /// used becomes an upstream.
    pub fn find(
        variable: impl Fn(&str) -> Option<String>,
        arguments: &[String],
        openai: &BaseUrl,
        inherit: bool,
    ) -> Self {
        let home = variable("CODEX_HOME").or_else(|| Some(variable("HOME")? + "/.codex")).map(PathBuf::from);
        let read = |name: &str| fs::read_to_string(home.as_ref()?.join(name)).ok();
        let login: Value = read("auth.json").and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let settings = settings(read, arguments);
        let has_keyring = matches!(settings["cli_auth_credentials_store"].as_str(), Some("keyring" | "auto"));
        let uses_chatgpt = variable("CODEX_API_KEY").is_none()
            && if has_keyring && inherit { says_it_uses_chatgpt() } else { login["auth_mode"] == "chatgpt" };
        let provider = settings["model_provider"].as_str().unwrap_or("openai");
        let chosen = if provider == "openai" { OPENAI_KEY.to_owned() } else { provider_key(provider) };
        let mut base_urls = Vec::new();
        for (key, url) in base_url_settings(&settings, uses_chatgpt) {
            let former = match url.filter(|_| inherit).map(str::parse) {
                Some(Ok(url)) => Some(OriginalUrl { url, source: "Codex's settings".to_owned() }),
                // Left as it is, since any other upstream would get a key that is not meant for it.
                Some(Err(_)) => continue,
                None => openai.former.clone(),
            };
            base_urls.push(BaseUrl { name: key.into(), former, ..BaseUrl::OPENAI });
        }
        base_urls.sort_by_key(|base| base.name != chosen);
        let is_covered = base_urls.first().is_some_and(|base| base.name == chosen);
        let obstacle = (!is_covered || arguments.iter().any(|argument| argument == "--oss")).then(|| {
            "Codex's model provider has no base URL that loopfuse can follow. Define a provider with a `base_url` in \
             Codex's config.toml"
                .to_owned()
        });
        let managed = base_url_settings(&merged(fs::read_to_string(MANAGED_FILE).ok()), false)
            .iter()
            .any(|(key, url)| *key == chosen && url.is_some());
        let obstacle =
            obstacle.or(managed.then(|| format!("{MANAGED_FILE} sets {chosen}, and nothing overrides that file")));
        Self { base_urls, obstacle, profiles: home.as_deref().map(profiles_with_urls).unwrap_or_default() }
    }

    /// The flags for a proxy at `origin`.
    pub fn wrapping(&self, origin: &str) -> Wrapping {
        let setting = |base: &BaseUrl| ["-c".to_owned(), format!("{}=\"{}\"", base.name, base.at(origin))];
        let profiles = self
            .profiles
            .iter()
            .flat_map(|name| ["-p ", "--profile ", "--profile="].map(|flag| format!(" {flag}{name} ")));
        let own = ["base_url=", "base_url =", " --oss ", " --ignore-user-config "].map(str::to_owned);
        let signs: Vec<_> = own.into_iter().chain(profiles).collect();
        let flags = self.base_urls.iter().flat_map(setting).collect();
        Wrapping { program: PROGRAM, flags, names: &FLAG, has_own_url: wrapper::arguments_hold(&signs) }
    }
}

/// Only Codex itself can read a login in the system's keyring.
fn says_it_uses_chatgpt() -> bool {
    let status = Command::new(PROGRAM).args(["login", "status"]).output();
    status.is_ok_and(|said| String::from_utf8_lossy(&[said.stdout, said.stderr].concat()).contains("using ChatGPT"))
}

/// The machine's file, the user's, the profile's, each `-c` flag, and then the managed file.
fn settings(read: impl Fn(&str) -> Option<String>, arguments: &[String]) -> Value {
    let reads_file = !arguments.iter().any(|argument| argument == "--ignore-user-config");
    let profile = wrapper::values(arguments, &["-p", "--profile"]).pop();
    let files = [
        fs::read_to_string(SYSTEM_FILE).ok(),
        read("config.toml").filter(|_| reads_file),
        profile.and_then(|name| read(&format!("{name}{PROFILE_ENDING}"))),
    ];
    // A value that is not TOML counts as a string.
    let flags = wrapper::values(arguments, &FLAG).into_iter().map(|flag| {
        let as_string = flag.split_once('=').map(|(key, value)| format!("{key}={}", Value::from(value.trim())));
        Some(flag.to_owned()).filter(|text| is_toml(text)).or(as_string)
    });
    merged(files.into_iter().chain(flags).chain([fs::read_to_string(MANAGED_FILE).ok()]).flatten())
}

fn is_toml(text: &str) -> bool {
    Toml::from_str::<Value>(text).is_ok()
}

fn merged(layers: impl IntoIterator<Item = String>) -> Value {
    let layers = layers.into_iter().filter(|text| is_toml(text));
    layers.fold(Figment::new(), |all, layer| all.merge(Toml::string(&layer))).extract().unwrap_or_default()
}

/// The key of each base URL in `settings`, and its value where that is not OpenAI's public API.
fn base_url_settings(settings: &Value, uses_chatgpt: bool) -> Vec<(String, Option<&str>)> {
    let openai = (OPENAI_KEY.to_owned(), settings[OPENAI_KEY].as_str().or(uses_chatgpt.then_some(CHATGPT_BACKEND)));
    // The name goes into a dotted key and a path.
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let providers = settings["model_providers"].as_object().into_iter().flatten().filter(|(name, _)| is_plain(name));
    let own = providers.filter_map(|(name, provider)| Some((provider_key(name), Some(provider["base_url"].as_str()?))));
    std::iter::once(openai).chain(own).collect()
}

fn provider_key(name: &str) -> String {
    format!("model_providers.{name}.base_url")
}

fn profiles_with_urls(home: &Path) -> Vec<String> {
    let name_if_it_has_one = |file: fs::DirEntry| {
        let name = file.file_name().to_str()?.strip_suffix(PROFILE_ENDING)?.to_owned();
        fs::read_to_string(file.path()).ok()?.contains("base_url").then_some(name)
    };
    fs::read_dir(home).into_iter().flatten().flatten().filter_map(name_if_it_has_one).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_and_then_flags_win_over_the_file() {
        let read = |name: &str| match name {
            "config.toml" => {
                Some("model_providers.a.base_url = 'http://file'\nmodel_providers.b.base_url = 'http://file'".into())
            }
            _ => Some("model_providers.a.base_url = 'http://profile'".into()),
        };
        let arguments = [
            "-px",
            "-c",
            "model_providers.b.base_url=http://flag",
            "--config=model_providers.c={base_url='http://new'}",
        ];
        let settings = settings(read, &arguments.map(str::to_owned));
        let urls: Vec<_> = base_url_settings(&settings, true).into_iter().filter_map(|(_, url)| url).collect();
        assert_eq!(urls, [CHATGPT_BACKEND, "http://profile", "http://flag", "http://new"]);
    }
}
