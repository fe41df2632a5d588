//! The events that coding agents give to a command hook, and the answers that they take from one.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::json::Json;
use super::{Api, content};
use crate::conversation::{Call, MARKER, ToolResult};

/// A program whose hooks loopfuse can serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Agent {
    ClaudeCode,
    Codex,
    GeminiCli,
}

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Message,
    Call,
    Results,
    End,
}

/// What has happened in a run.
pub enum Happening<'a> {
    /// A turn begins with this text. That of a sub-agent is not told.
    Message(Cow<'a, str>),
    /// A call is about to run.
    Call(Call<'a>),
    /// Calls have run.
    Results(Vec<(Call<'a>, ToolResult<'a>)>),
    /// The model has ended its turn with this text.
    End(Cow<'a, str>),
}

pub struct HookEvent<'a> {
    agent: Agent,
    name: &'static str,
    pub session: Cow<'a, str>,
    /// Empty for the main agent.
    pub sub_agent: Cow<'a, str>,
    /// Empty where the event names none.
    pub model: Cow<'a, str>,
    /// The log of this agent's own model calls.
    pub transcript: Option<PathBuf>,
    pub happening: Happening<'a>,
}

/// What a hook has the agent do. A healthy run gets the default, which is nothing.
#[derive(Debug, Default)]
pub struct HookAnswer {
    /// Text for the model.
    pub note: Option<String>,
    /// Text for the user.
    pub notice: Option<String>,
    /// The call must not run, and the model gets this in place of its result.
    pub denial: Option<String>,
    /// The run must end, with this message.
    pub halt: Option<String>,
}

impl HookAnswer {
    /// Adds to what the user is told.
    pub fn tell(&mut self, text: &str) {
        self.notice =
            Some(format!("{} {MARKER} {text}", self.notice.take().unwrap_or_default()).trim_start().to_owned());
    }
}

impl Agent {
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::GeminiCli => "gemini-cli",
        }
    }

    pub fn api(self) -> Api {
        match self {
            Self::ClaudeCode => Api::Anthropic,
            Self::Codex => Api::Responses,
            Self::GeminiCli => Api::Gemini,
        }
    }

    /// The events that the hook must be given, by the agent's names for them.
    pub fn events(self) -> Vec<(&'static str, EventType)> {
        use EventType::{Call, End, Message, Results};
        let after_calls = match self {
            // Only this event covers failed calls and can also end the run.
            Self::ClaudeCode => "PostToolBatch",
            Self::Codex => "PostToolUse",
            Self::GeminiCli => {
                return vec![
                    ("BeforeAgent", Message),
                    ("BeforeTool", Call),
                    ("AfterTool", Results),
                    ("AfterAgent", End),
                ];
            }
        };
        vec![
            ("UserPromptSubmit", Message),
            ("SubagentStart", Message),
            ("PreToolUse", Call),
            (after_calls, Results),
            ("SubagentStop", End),
            ("Stop", End),
        ]
    }

    /// Reads an event. `None` if it is none of [`Self::events`].
    pub fn read(self, input: &[u8]) -> Result<Option<HookEvent<'_>>, &'static str> {
        let event = Json::parse(input).map_err(|_| "the event is not valid JSON")?;
        let text = |key| content::text(event.get(key));
        let named = event.get("hook_event_name").ok_or("the event has no hook_event_name")?;
        let Some((name, kind)) = self.events().into_iter().find(|(name, _)| named.is(name)) else { return Ok(None) };
        let (session, sub_agent) = (text("session_id"), text("agent_id"));
        if session.is_empty() {
            return Err("the event has no session_id");
        }
        let happening = match kind {
            EventType::Message => Happening::Message(text("prompt")),
            EventType::Call => Happening::Call(call(event)),
            EventType::Results => {
                let calls = event.get("tool_calls").unwrap_or(event).one_or_many();
                Happening::Results(calls.map(|one| (call(one), result(one))).collect())
            }
            EventType::End if self == Self::GeminiCli => Happening::End(text("prompt_response")),
            EventType::End => Happening::End(text("last_assistant_message")),
        };
        let path = |key| Some(PathBuf::from(&*event.get(key)?.as_str()?));
        let transcript =
            path("agent_transcript_path").or_else(|| Some(self.own_log(&path("transcript_path")?, &sub_agent)));
        Ok(Some(HookEvent { agent: self, name, session, sub_agent, model: text("model"), transcript, happening }))
    }

    /// In a sub-agent's events, Claude Code names the log of the main agent.
    fn own_log(self, named: &Path, sub_agent: &str) -> PathBuf {
        if self == Self::ClaudeCode && !sub_agent.is_empty() {
            return named.with_extension("").join(format!("subagents/agent-{sub_agent}.jsonl"));
        }
        named.to_owned()
    }
}

fn call(event: Json<'_>) -> Call<'_> {
    let [id, name, arguments] = event.pick(["tool_use_id", "tool_name", "tool_input"]);
    Call { id: content::text(id), name: content::text(name), arguments: content::text_or_json(arguments) }
}

fn result(event: Json<'_>) -> ToolResult<'_> {
    let [id, response] = event.pick(["tool_use_id", "tool_response"]);
    // Gemini CLI gives what the model sees beside what the user does.
    let [shown, error] = response.map(|it| it.pick(["llmContent", "error"])).unwrap_or_default();
    ToolResult { call_id: content::text(id), failed: shown.and(error).is_some(), ..content::result(shown.or(response)) }
}

impl HookEvent<'_> {
    /// `answer` in the form that the agent takes at this event. Empty if there is nothing to say.
    pub fn written(&self, answer: HookAnswer) -> String {
        let HookAnswer { mut note, mut notice, mut denial, halt } = answer;
        let (mut outer, mut nested) = (Map::new(), Map::new());
        let set =
            |object: &mut Map<_, _>, members: Value| object.extend(members.as_object().cloned().unwrap_or_default());
        if let Some(halt) = halt {
            // A stop alone lets the call run.
            if matches!(self.happening, Happening::Call(_)) {
                denial = Some(halt.clone());
            }
            match (self.agent, &self.happening) {
                (Agent::Codex, Happening::Message(_)) if self.sub_agent.is_empty() => {
                    set(&mut outer, json!({"decision": "block", "reason": halt}));
                }
                // Codex cannot be stopped in mid-turn, and an attempt would void the denial.
                (Agent::Codex, _) => {
                    note = denial.is_none().then(|| halt.clone());
                    notice = Some(notice.map_or_else(|| halt.clone(), |more| format!("{halt} {more}")));
                }
                _ => set(&mut outer, json!({"continue": false, "stopReason": halt})),
            }
        }
        match denial {
            Some(reason) if self.agent == Agent::GeminiCli => {
                set(&mut outer, json!({"decision": "deny", "reason": reason}));
            }
            Some(reason) => set(&mut nested, json!({"permissionDecision": "deny", "permissionDecisionReason": reason})),
            None => {}
        }
        if let Some(note) = note.filter(|_| !matches!(self.happening, Happening::End(_))) {
            set(&mut nested, json!({"additionalContext": note}));
        }
        if !nested.is_empty() {
            set(&mut nested, json!({"hookEventName": self.name}));
            set(&mut outer, json!({"hookSpecificOutput": nested}));
        }
        if let Some(notice) = notice {
            set(&mut outer, json!({"systemMessage": notice}));
        }
        if outer.is_empty() { String::new() } else { Value::from(outer).to_string() }
    }
}
