//! Points Claude Code at the proxy, where its settings files or a cloud provider would take it past `ANTHROPIC_BASE_URL`.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::environment::{BaseUrl, OriginalUrl};
use super::wrapper::{self, Scratch, Wrapping};
use crate::config;

pub const PROGRAM: &str = "claude";

const ANTHROPIC: &str = "ANTHROPIC_BASE_URL";
const VERTEX: &str = "ANTHROPIC_VERTEX_BASE_URL";
const FOUNDRY: &str = "ANTHROPIC_FOUNDRY_BASE_URL";
/// Users report that older versions turn tool search off behind a custom base URL. With 100 MCP tools, the first request
/// of version 2.1.358 was 54 kB with this variable or without it, and 184 kB with `false`.
const TOOL_SEARCH: &str = "ENABLE_TOOL_SEARCH";
const PROJECT_FILES: [(&str, &str); 2] =
    [("local", ".claude/settings.local.json"), ("project", ".claude/settings.json")];
const MANAGED_FOLDERS: [&str; 2] = ["/etc/claude-code", "/Library/Application Support/ClaudeCode"];

/// What it takes to protect Claude Code, beyond the variables that every command gets.
#[derive(Default)]
pub struct Claude {
    /// The base URL for a cloud provider's variable, or the one to put over its settings.
    pub base_url: Option<BaseUrl>,
    /// The variables to set.
    variables: Vec<&'static str>,
    /// The settings to pass with `--settings`, and the variable to add to them.
    settings: Option<(Value, &'static str)>,
    /// Why it cannot be protected.
    pub obstacle: Option<String>,
}

/// One source of Claude Code's settings. Their `env` wins over the environment.
struct SettingsSource {
    name: String,
    settings: Value,
    /// Why a base URL here cannot be replaced.
    is_fixed: Option<&'static str>,
}

impl Claude {
    /// Reads Claude Code's settings, under its `arguments` if it is the command. With `inherit`, the URL that it would
    /// have used becomes an upstream.
    pub fn find(variable: impl Fn(&str) -> Option<String>, arguments: &[String], inherit: bool) -> Self {
        let flag = wrapper::values(arguments, &["--settings"]).pop();
        let flag = flag.map(|text| serde_json::from_str(text).unwrap_or_else(|_| read(Path::new(text))));
        let layers = layers(&variable, arguments, flag.clone());
        let in_layers = |name: &str| layers.iter().find_map(|layer| Some((layer, layer.variable(name)?)));
        let value = |name: &str| in_layers(name).map(|(_, value)| value).or_else(|| variable(name));
        let cannot = |why: &str| Self { obstacle: Some(why.to_owned()), ..Self::default() };

        let (name, usual) = match provider(value) {
            Ok(provider) => provider,
            Err(why) => return cannot(why),
        };
        let in_settings =
            layers.iter().filter_map(|layer| layer.settings["env"].as_object()).flat_map(|env| env.keys().cloned());
        let mut names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).chain(in_settings);
        if name == VERTEX && value(VERTEX).is_none() && names.any(|name| name.starts_with("VERTEX_REGION_")) {
            return cannot("VERTEX_REGION_ variables give its models several hosts, and a base URL names one");
        }
        let (source, url) = match in_layers(name) {
            Some((SettingsSource { name: file, is_fixed: Some(why), .. }, _)) => {
                return cannot(&format!("{file} sets {name}, and {why}"));
            }
            Some((layer, url)) => (format!("{name} in {}", layer.name), Some(url)),
            None if name == ANTHROPIC => {
                let is_first_party = value(ANTHROPIC).is_none() && value(TOOL_SEARCH).is_none();
                return Self { variables: Vec::from_iter(is_first_party.then_some(TOOL_SEARCH)), ..Self::default() };
            }
            None => ("Claude Code's provider".to_owned(), variable(name).or(usual)),
        };
        let former = match url.filter(|_| inherit).map(|url| url.parse()) {
            Some(Ok(url)) => Some(OriginalUrl { url, source }),
            None if !inherit => None,
            _ => return cannot(&format!("Claude Code has no usable URL in {name}")),
        };
        Self {
            base_url: Some(BaseUrl { name: PROGRAM.into(), suffix: if name == VERTEX { "/v1" } else { "" }, former }),
            variables: Vec::from_iter((name != ANTHROPIC).then_some(name)),
            settings: in_layers(name).map(|_| (flag.unwrap_or_default(), name)),
            obstacle: None,
        }
    }

    /// Leaves tool search off, as Claude Code itself does behind another host, which may not offer it.
    pub fn expect_another_host(&mut self) {
        self.variables.retain(|name| *name != TOOL_SEARCH);
    }

    /// The variables for a proxy at `origin`.
    pub fn variables(&self, origin: &str) -> impl Iterator<Item = (&'static str, String)> {
        // Behind a custom base URL, Claude Code would otherwise send every MCP tool's schema with each request.
        let value = self.base_url.as_ref().map_or_else(|| "true".to_owned(), |base| base.at(origin));
        self.variables.iter().map(move |name| (*name, value.clone()))
    }

    /// The flags for a proxy at `origin`, if any are needed. They name a file, since the user's own may hold keys.
    pub fn wrapping(&self, origin: &str, scratch: &mut Scratch) -> io::Result<Option<Wrapping>> {
        let (Some((own, name)), Some(base_url)) = (&self.settings, &self.base_url) else { return Ok(None) };
        let mut env = own["env"].as_object().cloned().unwrap_or_default();
        env.insert((*name).to_owned(), base_url.at(origin).into());
        let mut settings = own.as_object().cloned().unwrap_or_default();
        settings.insert("env".to_owned(), env.into());
        let file = scratch.write("", "claude-settings.json", &Value::from(settings).to_string())?;

        let here = crate::cli::quote(&std::env::current_dir()?.to_string_lossy());
        let has_flag = wrapper::arguments_hold(&[" --settings".to_owned()]);
        let has_own_url = format!("{has_flag} || {{ [ ! . -ef {here} ] && grep -qs {name} .claude/settings*.json; }}");
        Ok(Some(Wrapping {
            program: PROGRAM,
            names: &["--settings"],
            flags: vec!["--settings".into(), file.to_string_lossy().into()],
            has_own_url,
        }))
    }
}

impl SettingsSource {
    fn variable(&self, name: &str) -> Option<String> {
        match &self.settings["env"][name] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            other => Some(other.to_string()),
        }
    }
}

/// The strongest first.
fn layers(variable: impl Fn(&str) -> Option<String>, arguments: &[String], flag: Option<Value>) -> Vec<SettingsSource> {
    let (own_folder, home) = (variable("CLAUDE_CONFIG_DIR").map(PathBuf::from), variable("HOME").map(PathBuf::from));
    let layer =
        |path: &Path, is_fixed| SettingsSource { name: path.display().to_string(), settings: read(path), is_fixed };
    let user = own_folder.clone().or_else(|| Some(home.as_ref()?.join(".claude"))).map(|it| it.join("settings.json"));
    let state = own_folder.or(home).map(|folder| layer(&folder.join(".claude.json"), None));

    // A folder's settings must not get the user's key before Claude Code itself would have used them.
    let projects = state.as_ref().map_or(&Value::Null, |state| &state.settings["projects"]);
    let is_trusted = |folder: &Path| projects[&*folder.to_string_lossy()]["hasTrustDialogAccepted"] == json!(true);
    let here = std::env::current_dir().unwrap_or_default();
    let trusts = here.ancestors().any(is_trusted) || arguments.iter().any(|it| it == "-p" || it == "--print");
    let untrusted = (!trusts).then_some("you have not yet told Claude Code to trust this folder");

    let sources = wrapper::values(arguments, &["--setting-sources"]).pop();
    let is_read = |source: &str| sources.is_none_or(|sources| sources.contains(source));
    let is_users = |file: &str| user.as_ref() == Some(&here.join(file));
    let managed = MANAGED_FOLDERS
        .iter()
        .flat_map(|it| managed_files(Path::new(it)))
        .map(|file| layer(&file, Some("nothing overrides that file")));
    let project = PROJECT_FILES.iter().filter(|(source, file)| is_read(source) && !is_users(file));
    managed
        .chain(flag.map(|settings| SettingsSource { name: "--settings".to_owned(), settings, is_fixed: None }))
        .chain(project.map(|(_, file)| layer(Path::new(file), untrusted)))
        .chain(user.as_deref().filter(|_| is_read("user")).map(|file| layer(file, None)))
        .chain(state)
        .collect()
}

/// The strongest first: the drop-in files from the last name, and then the main one.
fn managed_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder.join("managed-settings.d")).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        entries.map(|it| it.path()).filter(|it| it.extension().is_some_and(|it| it == "json")).collect();
    files.sort();
    files.into_iter().rev().chain([folder.join("managed-settings.json")]).collect()
}

/// The variable that holds the chosen provider's base URL, and the URL that applies without it.
fn provider(value: impl Fn(&str) -> Option<String>) -> Result<(&'static str, Option<String>), &'static str> {
    let uses = |provider| value(&format!("CLAUDE_CODE_USE_{provider}")).is_some_and(|it| it != "0" && it != "false");
    if uses("BEDROCK") || uses("MANTLE") {
        return Err("Claude Code is set to use Bedrock's own API, which loopfuse does not read");
    }
    if uses("ANTHROPIC_AWS") || uses("ANTHROPIC_GOOGLE_CLOUD") {
        return Err(
            "Claude Code is set to use Anthropic's platform on AWS or Google Cloud, which has its own base URL",
        );
    }
    if uses("FOUNDRY") {
        let resource = value("ANTHROPIC_FOUNDRY_RESOURCE");
        // It refuses to start with both that and a base URL.
        return match resource {
            Some(_) => {
                Err("Claude Code is given ANTHROPIC_FOUNDRY_RESOURCE. Set ANTHROPIC_FOUNDRY_BASE_URL in its place")
            }
            None => Ok((FOUNDRY, None)),
        };
    }
    if uses("VERTEX") {
        return Ok((VERTEX, Some(vertex_url(value("CLOUD_ML_REGION").as_deref().unwrap_or("us-east5")))));
    }
    Ok((ANTHROPIC, None))
}

fn vertex_url(region: &str) -> String {
    match region {
        "global" => "https://aiplatform.googleapis.com/v1".to_owned(),
        "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com/v1"),
        _ if region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            format!("https://{region}-aiplatform.googleapis.com/v1")
        }
        _ => String::new(),
    }
}

/// Claude Code passes over a settings file that it cannot read.
fn read(path: &Path) -> Value {
    config::read_text(path).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(variables: &[(&str, &str)]) -> Claude {
        Claude::find(|name| variables.iter().find(|(own, _)| *own == name).map(|(_, it)| (*it).to_owned()), &[], true)
    }

    #[test]
    fn on_vertex_the_regions_own_host_is_the_upstream() {
        for (region, host) in
            [("global", "aiplatform"), ("eu", "aiplatform.eu.rep"), ("asia-east1", "asia-east1-aiplatform")]
        {
            let claude = find(&[("CLAUDE_CODE_USE_VERTEX", "1"), ("CLOUD_ML_REGION", region)]);
            assert_eq!(claude.variables("P").collect::<Vec<_>>(), [(VERTEX, "P/via/claude/v1".to_owned())]);
            assert_eq!(
                claude.base_url.unwrap().route().unwrap().url.to_string(),
                format!("https://{host}.googleapis.com/v1")
            );
        }
        assert!(find(&[("CLAUDE_CODE_USE_VERTEX", "1"), ("CLOUD_ML_REGION", "other.test/")]).obstacle.is_some());
    }

    #[test]
    fn tool_search_stays_as_it_would_have_been() {
        assert_eq!(find(&[]).variables("P").collect::<Vec<_>>(), [(TOOL_SEARCH, "true".to_owned())]);
        for own in [(TOOL_SEARCH, "false"), (ANTHROPIC, "http://gateway.test")] {
            assert_eq!(find(&[own]).variables("P").count(), 0);
        }
    }
}
