//! `loopfuse hook`. The test plays the agent: it gives the events, and writes the transcript.

use std::fs;
use std::io::Write as _;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::kit::{Agent, Launch, Upstream, eventually};

const FAILURE: &str = "Exit code 2\nmake: no rule to make target 'test'";

/// A session of an agent that has the hook. `serve` can be started on the same state folder and settings.
#[derive(Clone)]
pub struct Hooked {
    pub launch: Launch,
    agent: &'static str,
    sub_agent: Option<&'static str>,
}

impl Hooked {
    pub fn new(agent: &'static str, config: &str) -> Self {
        Self { launch: Launch::new("http://127.0.0.1:9", config), agent, sub_agent: None }
    }

    pub fn run(&self, arguments: &[&str], input: &[u8]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
        command.env_clear().env("HOME", self.launch.home()).env("LOOPFUSE_CONFIG", self.launch.config_file());
        let mut child = command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // It may have failed without reading.
        _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap()
    }

    fn transcript(&self) -> PathBuf {
        self.launch.home().join("session.jsonl")
    }

    /// The answer to an event, which is `null` where there is none.
    fn event(&self, name: &str, mut event: Value) -> Value {
        event["hook_event_name"] = name.into();
        (event["session_id"], event["agent_id"]) = ("session-1".into(), self.sub_agent.into());
        (event["transcript_path"], event["model"]) = (json!(self.transcript()), "m".into());
        let output = self.run(&["hook", "--agent", self.agent], event.to_string().as_bytes());
        assert!(output.status.success(), "{output:?}");
        if output.stdout.is_empty() { Value::Null } else { serde_json::from_slice(&output.stdout).unwrap() }
    }

    pub fn tell(&self, text: &str) -> Value {
        self.event(if self.agent == "gemini-cli" { "BeforeAgent" } else { "UserPromptSubmit" }, json!({"prompt": text}))
    }

    fn ask(&self, command: &str) -> Value {
        let name = if self.agent == "gemini-cli" { "BeforeTool" } else { "PreToolUse" };
        self.event(name, json!({"tool_name": "Bash", "tool_input": {"command": command}}))
    }

    pub fn ran(&self, command: &str, result: &str) -> Value {
        let mut call = json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": result});
        match self.agent {
            "claude-code" => self.event("PostToolBatch", json!({"tool_calls": [call]})),
            "codex" => self.event("PostToolUse", call),
            _ => {
                call["tool_response"] = json!({"llmContent": result});
                self.event("AfterTool", call)
            }
        }
    }

    /// Tries the failing command so many times, and gives a letter for each: nothing, a note, a denial or a halt.
    pub fn repeat(&self, times: usize) -> String {
        let attempt = |_| {
            let before = self.ask("make test");
            if before.is_null() {
                return if self.ran("make test", FAILURE).is_null() { '.' } else { 'n' };
            }
            assert!(before["decision"] == "deny" || before["hookSpecificOutput"]["permissionDecision"] == "deny");
            if self.agent == "claude-code" {
                self.ran("make test", "denied by the hook");
            }
            if before.to_string().contains("Halted") { 'H' } else { 'd' }
        };
        (0..times).map(attempt).collect()
    }

    /// Logs the model call `id`, which has read a million tokens.
    pub fn log_reply(&self, id: &str) {
        let usage = json!({"input_tokens": 1_000_000, "output_tokens": 0});
        let mut line = match self.agent {
            "claude-code" => json!({"type": "assistant", "message": {"id": id, "model": "m", "usage": usage}}),
            "codex" => json!({"type": "token_usage_record", "payload": {"response_id": id, "usage": usage}}),
            _ => json!({"type": "gemini", "id": id, "model": "m", "tokens": {"input": 1_000_000}}),
        };
        line["timestamp"] = humantime::format_rfc3339_millis(SystemTime::now()).to_string().into();
        let mut file = fs::OpenOptions::new().append(true).create(true).open(self.transcript()).unwrap();
        writeln!(file, "{line}").unwrap();
    }
}

const AGENTS: [&str; 3] = ["claude-code", "codex", "gemini-cli"];

#[test]
fn loop_is_warned_denied_and_halted_until_a_human_writes() {
    for agent in AGENTS {
        let hooked = Hooked::new(agent, "");
        assert_eq!(hooked.tell("Fix the build."), Value::Null);
        assert_eq!(hooked.repeat(7), "..n.ndH", "{agent}");

        let other_call = hooked.ask("ls");
        assert!(other_call.to_string().contains("Halted: The same `Bash` call has failed in the same way 5 times"));
        // An attempt to stop Codex would void the denial.
        assert_eq!(other_call["continue"], if agent == "codex" { Value::Null } else { false.into() });
        assert_eq!(hooked.tell("I have added the target."), Value::Null);
        assert_eq!((hooked.ask("make test"), hooked.ran("make test", "12 passed")), (Value::Null, Value::Null));
    }
}

#[test]
fn warning_reaches_both_model_and_user_and_observe_mode_gives_none() {
    let (hooked, observed) = (Hooked::new("claude-code", ""), Hooked::new("claude-code", "mode = 'observe'"));
    let third = [(); 3].map(|()| hooked.ran("make test", FAILURE))[2].clone();
    assert_eq!(third["hookSpecificOutput"]["hookEventName"], "PostToolBatch");
    assert!(third["hookSpecificOutput"]["additionalContext"].as_str().unwrap().contains("same way 3 times"));
    assert!(third["systemMessage"].as_str().unwrap().starts_with("[loopfuse] Possible loop"));
    assert_eq!(observed.repeat(8), "........");
}

#[test]
fn sub_agents_in_parallel_count_apart() {
    let main = Hooked::new("claude-code", "");
    let agents = [None, Some("a"), Some("b")].map(|sub_agent| Hooked { sub_agent, ..main.clone() });
    let threads = agents.map(|agent| std::thread::spawn(move || agent.repeat(3)));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), ["..n"; 3]);
}

#[tokio::test]
async fn serve_shows_the_incident_and_its_release_and_stop_reach_the_hook() {
    let hooked = Hooked::new("codex", "");
    hooked.tell("Fix the build.");
    assert_eq!(hooked.repeat(7), "..n.ndH");
    let proxy = hooked.launch.start();
    let listed = proxy.api("/api/incidents", None).await.json();
    let [incident] = &listed["incidents"].as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!((&incident["session"], &incident["status"]), (&json!("session-1"), &json!("halted")));

    assert_eq!(proxy.api("/api/conversations/session-1/release", Some(json!({}))).await.status, 200);
    assert_eq!(hooked.ask("ls"), Value::Null);
    assert_eq!(proxy.api("/api/emergency-stop", Some(json!({"active": true}))).await.status, 200);
    assert!(hooked.ask("ls").to_string().contains("emergency stop"));
    for file in ["record.sqlite", "record.sqlite-wal"] {
        let bytes = fs::read(hooked.launch.home().join(".local/state/loopfuse").join(file)).unwrap_or_default();
        assert!(["make test", "the build"].iter().all(|text| !String::from_utf8_lossy(&bytes).contains(text)));
    }
}

#[test]
fn each_call_in_the_transcript_is_charged_once_and_the_cap_halts() {
    for agent in AGENTS {
        let hooked = Hooked::new(agent, "session_budget.cost = 3\nprices.'*' = { input = 1, output = 1 }");
        hooked.log_reply("before the hook");
        hooked.tell("Fix the build.");
        for id in ["first", "first", "second"] {
            hooked.log_reply(id);
            assert_eq!(hooked.ask(id), Value::Null, "{agent}");
        }
        hooked.log_reply("third");
        assert!(hooked.ask("ls").to_string().contains("its budget of $3.00. It has spent $3.00"), "{agent}");
        assert!(hooked.tell("Go on anyway.").to_string().contains("Halted"), "{agent}");
    }
}

#[tokio::test]
async fn hook_leaves_a_session_to_the_proxy_that_serves_it() {
    let upstream = Upstream::stuck().await;
    let hooked = Hooked { launch: Launch::new(&upstream.url(), ""), ..Hooked::new("claude-code", "") };
    let proxy = hooked.launch.start();
    hooked.tell("Fix the build.");
    Agent::chat(&proxy).header("x-claude-code-session-id", "session-1").ask().await;
    let state = hooked.launch.home().join(".local/state/loopfuse/record.sqlite");
    let is_marked = async || {
        let database = rusqlite::Connection::open(&state).unwrap();
        database.prepare("SELECT 1 FROM records WHERE kind = 'proxied'").unwrap().exists([]).unwrap()
    };
    eventually("the proxy has marked the session", is_marked).await;
    assert_eq!(hooked.repeat(4), "....");
}

#[test]
fn own_failure_lets_the_agent_go_on_and_tells_the_user() {
    let event = br#"{"hook_event_name": "PreToolUse", "session_id": "s"}"#;
    let cases: [(&str, &str, &[u8], &str); 6] = [
        ("", "codex", b"\xff{", "not valid JSON"),
        ("", "codex", br#"{"hook_event_name": "Stop"}"#, "no session_id"),
        ("", "cursor", event, "invalid value 'cursor'"),
        ("mood = 1", "codex", event, "mood"),
        ("store.dir = '/dev/null/state'", "codex", event, "cannot write to /dev/null/state"),
        ("", "codex", event, "record.sqlite"),
    ];
    for (config, agent, input, cause) in cases {
        let hooked = Hooked::new("codex", config);
        let state = hooked.launch.home().join(".local/state/loopfuse");
        fs::create_dir_all(&state).unwrap();
        fs::write(state.join("record.sqlite"), "damaged").unwrap();
        let output = hooked.run(&["hook", "--agent", agent], input);
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(output.status.success() && answer.as_object().unwrap().len() == 1, "{output:?}");
        assert!(answer["systemMessage"].as_str().unwrap().contains(cause), "{answer}");
    }
}

#[test]
fn install_can_be_repeated_and_uninstall_gives_back_the_very_bytes() {
    let own_hook = r#"{"z": 1, "hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "lint"}]}]}}"#;
    let commented = "\u{feff}{\r\n  // mine, \"quoted\"\r\n  \"url\": \"http://a/*b\" /* , */\r\n}\r\n";
    for before in [own_hook, commented, "{}\n"] {
        let hooked = Hooked::new("gemini-cli", "");
        let (link, file) = (hooked.launch.home().join(".gemini/settings.json"), hooked.launch.home().join("dotfile"));
        fs::create_dir_all(link.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(&file, link).unwrap();
        fs::write(&file, before).unwrap();
        let after = |verb| {
            assert!(hooked.run(&["hook", verb, "gemini-cli"], b"").status.success());
            fs::read_to_string(&file).unwrap()
        };
        let installed = after("install");
        assert_eq!(installed.matches("loopfuse' hook --agent gemini-cli").count(), 4, "{installed}");
        assert_eq!((after("install"), after("uninstall")), (installed, before.to_owned()));
    }
}

#[test]
fn settings_that_make_no_sense_are_left_alone() {
    for (before, cause) in [("{\"a\": 1,\n}", "line 2"), (r#"{"hooks": []}"#, "`hooks` has the wrong type")] {
        let hooked = Hooked::new("claude-code", "");
        let file = hooked.launch.home().join(".claude/settings.json");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, before).unwrap();
        let output = hooked.run(&["hook", "install", "claude-code"], b"");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        assert_eq!((output.status.code(), fs::read_to_string(&file).unwrap()), (Some(2), before.to_owned()));
    }
}

#[tokio::test]
async fn command_at_a_halt_gets_the_incident_as_one_argument() {
    let hooked = Hooked::new("codex", r#"on_halt = ['/bin/sh', '-c', 'echo "$1" >> "$HOME/told"', 'sh']"#);
    assert_eq!(hooked.repeat(8), "..n.ndHH");
    let told = || fs::read_to_string(hooked.launch.home().join("told")).unwrap_or_default();
    eventually("the command has run", async || told().ends_with('\n')).await;
    let reason =
        "The same `Bash` call has failed in the same way 5 times. The model was told, and tried it 2 more times.";
    assert_eq!(told(), format!("Halted: {reason} (session session-1)\n"));
}

#[test]
fn status_shows_the_session_and_the_day_whose_cap_the_hook_warns_of_and_holds() {
    let hooked = Hooked::new(
        "claude-code",
        "owner_budget = { cost = 5, period = 'month' }\nprices.m = { input = 1, output = 1 }",
    );
    let status = |input: &str| String::from_utf8(hooked.run(&["status"], input.as_bytes()).stdout).unwrap();
    hooked.tell("Fix the build.");
    hooked.ran("ls", "Makefile");
    for id in ["1", "2", "3", "4"] {
        hooked.log_reply(id);
    }
    let warning = hooked.ran("cat Makefile", "all: test");
    assert!(warning["systemMessage"].as_str().unwrap().contains("$5.00"), "{warning}");
    assert_eq!(hooked.ran("pwd", "/work"), Value::Null);
    assert_eq!(status(r#"{"session_id": "session-1"}"#), "$4.00 this session, $4.00 of $5.00 this month\n");
    let proxied = r#"{"session_id": "other", "cost": {"total_cost_usd": 0.25}}"#;
    assert_eq!(status(proxied), "$0.25 this session, $4.00 of $5.00 this month\n");

    hooked.log_reply("5");
    assert_eq!(hooked.ask("ls")["continue"], false);
    assert_eq!(status("nonsense"), "$5.00 of $5.00 this month\n");
}

#[test]
fn user_hears_of_a_command_that_is_missing_and_of_a_cap_that_cannot_be_charged() {
    let hooked = Hooked::new("codex", "on_halt = ['/nowhere/notify']\nbudget.steps = 1");
    let told = hooked.ran("ls", "Makefile")["systemMessage"].to_string();
    assert!(told.contains("Halted") && told.contains("on_halt failed: cannot run `/nowhere/notify`"), "{told}");
    let at_end = |config| Hooked::new("codex", config).event("Stop", json!({}));
    assert_eq!(at_end(""), Value::Null);
    assert!(at_end("session_budget.cost = 1").to_string().contains("This turn was not charged"));
    // A person's slip is no event, and must not pass for success.
    assert_eq!(hooked.run(&["hook", "instal", "codex"], b"").status.code(), Some(2));
}
