//! Works out where the command's traffic would have gone, and builds the command that sends it through the proxy.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::claude::{self, Claude};
use super::codex::{self, Codex};
use super::dotenv;
use super::environment::{self, BaseUrl, Surroundings};
use super::gemini::{self, Gemini};
use super::wrapper::{Scratch, Wrapping};
use crate::cli::{Failure, hook, service};
use crate::config::{Config, Inherited, RouteQuery, Snapshot};
use crate::wire::{Agent, Api};

const AZURE_ONLY: &str = "OPENAI_BASE_URL is left unset, since Azure OpenAI's clients would follow it. They are \
                          protected through AZURE_OPENAI_ENDPOINT alone, and other OpenAI clients only if you set \
                          OPENAI_BASE_URL yourself.";
const AZURE_BY_NAME: &str = "clients that find Azure by AZURE_RESOURCE_NAME are not protected. Give them a base URL \
                             from AZURE_OPENAI_ENDPOINT.";

pub const CAP_WOULD_NOT_HOLD: &str = "--max-cost would not hold, since";
pub const FOR_BACKGROUND: &str =
    "To protect one, start Claude Code without `loopfuse run`, after `loopfuse hook install claude-code`.";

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
        let found = Surroundings { variable, in_dotenv, inherit };
        let arguments_of = |agent| -> Vec<String> {
            let own = if is_named(&program, agent) { &arguments[..] } else { &[] };
            own.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
        };
        if arguments_of(claude::PROGRAM)
            .iter()
            .take_while(|it| *it != "--")
            .any(|it| it == "--bg" || it == "--background")
        {
            return Err(Failure::Usage(format!(
                "a background session would outlive this run's proxy. {FOR_BACKGROUND}"
            )));
        }
        Ok(Self {
            base_urls: found.base_urls()?,
            claude: Claude::find(variable, &arguments_of(claude::PROGRAM), inherit),
            codex: Codex::find(variable, &arguments_of(codex::PROGRAM), &found.openai_without_dotenv()?, inherit),
            gemini: Gemini::find(variable, &arguments_of(gemini::PROGRAM)),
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
        if snapshot.router.route(&call).is_none_or(|routed| routed.uri.host() != Some("api.anthropic.com")) {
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
        lines.extend(self.unprotected());
        lines
    }

    /// Which agents that the command may start cannot be protected, why, and what to use.
    pub fn unprotected(&self) -> Vec<String> {
        self.obstacles().map(|(_, why)| why).collect()
    }

    /// The same, each with the agent's program.
    fn obstacles(&self) -> impl Iterator<Item = (&'static str, String)> {
        let may_run =
            |program| if self.is_an_agent() { is_named(&self.program, program) } else { is_installed(program) };
        self.agents().into_iter().filter(move |(program, ..)| may_run(program)).filter_map(|(program, agent, why)| {
            let advice = format!("The hook needs no base URL: loopfuse hook install {}", agent.name());
            Some((program, format!("{program} is not protected: {}. {advice}", why?)))
        })
    }

    /// Whether the command itself is one of the agents that are known.
    pub fn is_an_agent(&self) -> bool {
        self.agents().iter().any(|(program, ..)| is_named(&self.program, program))
    }

    /// Each agent's program, and why it cannot be protected.
    fn agents(&self) -> [(&'static str, Agent, Option<&str>); 3] {
        [
            (claude::PROGRAM, Agent::ClaudeCode, self.claude.obstacle.as_deref()),
            (codex::PROGRAM, Agent::Codex, self.codex.obstacle.as_deref()),
            (gemini::PROGRAM, Agent::GeminiCli, self.gemini.obstacle.as_deref()),
        ]
    }

    /// The command for a proxy at `origin`, and the files that must outlast it. If the run `is_capped`, a script
    /// cannot start an agent that would escape the cap.
    pub fn command(&self, origin: &str, is_capped: bool) -> Result<(Command, Scratch), Failure> {
        let (mut command, mut scratch) = (Command::new(&self.program), Scratch::default());
        // A container could not reach the proxy, and would be left with no model at all.
        let is_reachable = |base: &&BaseUrl| {
            !(self.gemini.is_sandboxed && is_named(&self.program, gemini::PROGRAM) && base.name.starts_with("GOOGLE"))
        };
        command.envs(self.base_urls.iter().filter(is_reachable).map(|base| (&*base.name, base.at(origin))));
        command.envs(environment::no_proxy(variable)).envs(self.claude.variables(origin)).envs(self.gemini.variable);

        let protected = self.agents().into_iter().filter(|(.., obstacle)| obstacle.is_none());
        command.env(hook::PROXIED_VARIABLE, protected.map(|(_, agent, _)| agent.name()).collect::<Vec<_>>().join(","));
        let unwritable = |error| Failure::Io("cannot write a temporary file", error);
        let for_claude = self.claude.wrapping(origin, &mut scratch).map_err(unwritable)?;
        // These come first on the PATH, before any wrapper of the same agent.
        for (program, why) in self.obstacles().filter(|_| is_capped) {
            scratch.refuse(program, &format!("{CAP_WOULD_NOT_HOLD} {why}")).map_err(unwritable)?;
        }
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
