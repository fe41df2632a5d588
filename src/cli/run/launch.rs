//! Works out where the command's traffic would have gone, and builds the command that sends it through the proxy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::claude::{self, Claude};
use super::codex::{self, Codex};
use super::dotenv;
use super::environment::{self, BaseUrl, Found};
use super::gemini::{self, Gemini};
use super::wrapper::{Scratch, Wrapping};
use crate::cli::{Failure, service};
use crate::config::{Config, Inherited, RouteQuery, Snapshot};
use crate::wire::Api;

const AZURE_ONLY: &str = "OPENAI_BASE_URL is left unset, since Azure OpenAI's clients would follow it. They are \
                          protected through AZURE_OPENAI_ENDPOINT alone, and other OpenAI clients only if you set \
                          OPENAI_BASE_URL yourself.";
const AZURE_BY_NAME: &str = "clients that find Azure by AZURE_RESOURCE_NAME are not protected. Give them a base URL \
                             from AZURE_OPENAI_ENDPOINT.";

/// A command, and what it and the agents that it may start must be told.
pub struct Launch {
    program: OsString,
    arguments: Vec<OsString>,
    base_urls: Vec<BaseUrl>,
    claude: Claude,
    codex: Codex,
    gemini: Gemini,
}

impl Launch {
    /// With `inherit`, each base URL that `command` would have used becomes an upstream.
    pub fn new(mut command: Vec<OsString>, inherit: bool) -> Result<Self, Failure> {
        let arguments = command.split_off(command.len().min(1));
        let program = command.pop().ok_or(Failure::Usage("no command was given".into()))?;
        let in_dotenv = if inherit { dotenv::read(&environment::names())? } else { BTreeMap::new() };
        let found = Found { variable, in_dotenv, inherit };
        let arguments_of = |agent| -> Vec<String> {
            let own = if is_named(&program, agent) { &arguments[..] } else { &[] };
            own.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
        };
        Ok(Self {
            base_urls: found.base_urls()?,
            claude: Claude::find(variable, &arguments_of(claude::PROGRAM), inherit),
            codex: Codex::find(variable, &arguments_of(codex::PROGRAM), &found.openai_without_dotenv()?, inherit),
            gemini: Gemini::find(variable),
            program,
            arguments,
        })
    }

    pub fn routes(&self) -> Vec<Inherited> {
        let agents = self.claude.base_url.iter().chain(&self.codex.base_urls);
        self.base_urls.iter().chain(agents).filter_map(BaseUrl::route).collect()
    }

    /// Takes in where the settings send the traffic that has no base URL of its own.
    pub fn follow(&mut self, snapshot: &Snapshot) {
        let call = RouteQuery { path: "/v1/messages", query: None, api: Some(Api::Anthropic), model: None };
        if snapshot.route(&call).is_none_or(|routed| routed.uri.host() != Some("api.anthropic.com")) {
            self.claude.expect_another_host();
        }
    }

    /// Where the command's traffic will go, and what will not be protected.
    pub fn opening_lines(&self, settings: &Config) -> Vec<String> {
        let mut lines = Vec::new();
        let shown = self.base_urls.iter().chain(&self.claude.base_url).chain(self.codex.base_urls.first());
        for former in shown.filter_map(|base| base.former.as_ref()).filter(|former| !former.source.is_empty()) {
            let line = format!("following {} to {}", former.source, former.url);
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        let rest = if lines.is_empty() { "traffic" } else { "other traffic" };
        lines.push(format!("{rest} goes to {}", service::destination(settings)));
        if self.base_urls.iter().all(|base| base.name != BaseUrl::OPENAI.name) {
            lines.push(AZURE_ONLY.to_owned());
        }
        lines.extend(variable("AZURE_RESOURCE_NAME").map(|_| AZURE_BY_NAME.to_owned()));
        let obstacles = [
            (claude::PROGRAM, &self.claude.obstacle),
            (codex::PROGRAM, &self.codex.obstacle),
            (gemini::PROGRAM, &self.gemini.obstacle),
        ];
        let is_an_agent = obstacles.iter().any(|(agent, _)| is_named(&self.program, agent));
        for (agent, obstacle) in obstacles {
            let may_run = if is_an_agent { is_named(&self.program, agent) } else { is_installed(agent) };
            if let (true, Some(why)) = (may_run, obstacle) {
                lines.push(format!("{agent} is not protected: {why}."));
            }
        }
        lines
    }

    /// The command for a proxy at `origin`, and the files that must outlast it.
    pub fn command(&self, origin: &str) -> Result<(Command, Scratch), Failure> {
        let (mut command, mut scratch) = (Command::new(&self.program), Scratch::default());
        command.envs(self.base_urls.iter().map(|base| (&*base.name, base.at(origin))));
        command.envs(environment::no_proxy(variable)).envs(self.claude.variables(origin)).envs(self.gemini.variable);

        let unwritable = |error| Failure::Io("cannot write a temporary file", error);
        let for_claude = self.claude.wrapping(origin, &mut scratch).map_err(unwritable)?;
        let mut arguments = self.arguments.clone();
        for wrapping in for_claude.into_iter().chain([self.codex.wrapping(origin)]) {
            if is_named(&self.program, wrapping.program) {
                add_flags(&mut arguments, wrapping);
            } else if is_installed(wrapping.program) {
                // Without the agent there is no script either, so that `command -v` stays true.
                scratch.wrap(&wrapping).map_err(unwritable)?;
            }
        }
        if let Some(path) = std::env::var_os("PATH").filter(|_| !scratch.on_path.is_empty()) {
            let folders = scratch.on_path.iter().cloned().chain(std::env::split_paths(&path));
            command.env("PATH", std::env::join_paths(folders).map_err(Failure::start)?);
        }
        command.args(arguments);
        Ok((command, scratch))
    }
}

/// The last of two flags wins, so ours go after any of the same name.
fn add_flags(arguments: &mut Vec<OsString>, Wrapping { names, flags, .. }: Wrapping) {
    let mut place = 0;
    for (index, argument) in arguments.iter().map(|it| it.to_string_lossy()).take_while(|it| it != "--").enumerate() {
        if names.contains(&&*argument) {
            place = (index + 2).min(arguments.len());
        } else if names.iter().any(|name| argument.starts_with(name)) {
            place = index + 1;
        }
    }
    arguments.splice(place..place, flags.into_iter().map(OsString::from));
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_named(program: &OsString, agent: &str) -> bool {
    Path::new(program).file_name().is_some_and(|name| name == agent)
}

fn is_installed(agent: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(agent).is_file())
}
