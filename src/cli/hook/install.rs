//! Adds the hook to an agent's user settings, and takes it out again.

use std::fs::{self, OpenOptions};
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::{Failure, jsonc, quote};
use crate::config::Source;
use crate::wire::Agent;
use crate::wire::json::Json;

/// How long the agent waits for the hook.
const TIMEOUT_SECONDS: u32 = 15;

/// Adds the hook, which is to read the settings in `config`. Gives the words for the user.
pub fn install(agent: Agent, config: Option<PathBuf>) -> Result<String, Failure> {
    let config = config.map(std::path::absolute).transpose().map_err(Failure::start)?;
    Source::new(config.clone()).load()?;
    let program = own_path().map_err(|error| Failure::Io("cannot find this program's path", error))?;
    let flag = config.map(|file| format!(" --config {}", quote(&file.to_string_lossy()))).unwrap_or_default();
    let command = format!("{}{}{flag}", quote(&program.to_string_lossy()), arguments(agent));
    let timeout = if agent == Agent::GeminiCli { TIMEOUT_SECONDS * 1000 } else { TIMEOUT_SECONDS };
    let group = json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
    let (file, _) = edit(agent, |text| {
        remove_hooks(text, agent);
        agent.events().iter().try_for_each(|(event, _)| jsonc::push(text, &["hooks", event], group.clone()))
    })?;
    let next = match agent {
        Agent::Codex => "Codex runs it only once you trust it: start Codex, and type /hooks.",
        Agent::ClaudeCode | Agent::GeminiCli => "It protects the sessions that you start from now on.",
    };
    Ok(format!("The hook is in {}.\n{next}", file.display()))
}

pub fn uninstall(agent: Agent) -> Result<String, Failure> {
    let (file, has_changed) = edit(agent, |text| {
        remove_hooks(text, agent);
        Ok(())
    })?;
    Ok(format!("The hook {} {}.", if has_changed { "was removed from" } else { "is not in" }, file.display()))
}

fn arguments(agent: Agent) -> String {
    format!(" hook --agent {}", agent.name())
}

/// The link on the PATH where there is one, since that outlasts an upgrade.
fn own_path() -> io::Result<PathBuf> {
    let real = std::env::current_exe()?.canonicalize()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut links = std::env::split_paths(&path).map(|folder| folder.join("loopfuse"));
    Ok(links.find(|link| link.is_absolute() && link.canonicalize().is_ok_and(|it| it == real)).unwrap_or(real))
}

fn settings_file(agent: Agent) -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = |name| Some(folder("HOME")?.join(name));
    Some(match agent {
        Agent::ClaudeCode => folder("CLAUDE_CONFIG_DIR").or_else(|| in_home(".claude"))?.join("settings.json"),
        Agent::Codex => folder("CODEX_HOME").or_else(|| in_home(".codex"))?.join("hooks.json"),
        Agent::GeminiCli => folder("GEMINI_CLI_HOME").or_else(|| folder("HOME"))?.join(".gemini/settings.json"),
    })
}

/// Makes a `change` to the agent's settings. Gives their file, and whether it has changed.
fn edit(agent: Agent, change: impl FnOnce(&mut String) -> Result<(), String>) -> Result<(PathBuf, bool), Failure> {
    let file =
        settings_file(agent).ok_or(Failure::Usage("cannot find the agent's settings: HOME is not set".into()))?;
    let refusal = |why: String| Failure::Usage(format!("{} was left as it is: {why}", file.display()));
    let before =
        if file.exists() { fs::read_to_string(&file).map_err(|it| refusal(it.to_string()))? } else { String::new() };
    let before = if before.trim().is_empty() { "{}\n".to_owned() } else { before };
    serde_json::from_slice::<serde_json::Value>(&jsonc::without_comments(&before))
        .map_err(|error| refusal(format!("it is not valid JSON: {error}")))?;
    let mut after = before.clone();
    change(&mut after).map_err(refusal)?;
    if after != before {
        replace(&file, &after).map_err(|error| refusal(error.to_string()))?;
    }
    Ok((file, after != before))
}

/// Writes the file in one step, through any link and with the permissions that it had.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    file.parent().map(fs::create_dir_all).transpose()?;
    let path = file.with_extension("loopfuse-draft");
    let mut draft = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(former) = file.metadata() {
        draft.set_permissions(former.permissions())?;
    }
    draft.sync_all()?;
    fs::rename(path, file)
}

/// Removes each of our commands, and whatever holds nothing else.
fn remove_hooks(text: &mut String, agent: Agent) {
    loop {
        let plain = jsonc::without_comments(text);
        let Some((container, child)) = Json::parse(&plain).ok().and_then(|root| own_part(root, agent)) else { return };
        jsonc::remove(text, &plain, container, child);
    }
}

/// The largest part of the `settings` that holds just one of our commands, and the object or list that it is in.
fn own_part(settings: Json<'_>, agent: Agent) -> Option<(Json<'_>, Json<'_>)> {
    let (hooks, arguments) = (settings.get("hooks")?, arguments(agent));
    let is_ours = |handler: &Json<'_>| {
        let command = handler.get("command").and_then(Json::as_str).unwrap_or_default();
        command.split_once(&arguments).is_some_and(|(program, _)| program.contains("loopfuse"))
    };
    for groups in jsonc::children(hooks) {
        for group in groups.elements() {
            let Some(handlers) = group.get("hooks") else { continue };
            let Some(handler) = handlers.elements().find(is_ours) else { continue };
            let outwards = [(handlers, handler), (groups, group), (hooks, groups)];
            let shared = outwards.into_iter().find(|(container, _)| jsonc::children(*container).len() > 1);
            return shared.or(Some((settings, hooks)));
        }
    }
    None
}
