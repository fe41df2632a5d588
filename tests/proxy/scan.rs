//! `loopfuse scan`, on logs in a scratch home folder.

use std::io::Write as _;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::kit::{Say, Upstream};

/// Claude Code's log of one session, in which every reply costs a dollar.
struct Log {
    session: &'static str,
    lines: Vec<Value>,
    /// Seconds since the start of 2 January 2026.
    now: usize,
}

impl Log {
    fn new(session: &'static str) -> Self {
        Self { session, lines: Vec::new(), now: 0 }.user("Fix the build.")
    }

    fn line(mut self, kind: &str, message: &Value) -> Self {
        self.now += 1;
        let at = format!("2026-01-02T{:02}:{:02}:{:02}Z", self.now / 3600, self.now / 60 % 60, self.now % 60);
        self.lines.push(
            json!({"type": kind, "sessionId": self.session, "cwd": "/w/shop", "timestamp": at, "message": message}),
        );
        self
    }

    fn user(self, content: impl Into<Value>) -> Self {
        self.line("user", &json!({"role": "user", "content": content.into()}))
    }

    fn reply(self, block: &Value) -> Self {
        let id = format!("{}{}", self.session, self.now);
        self.line("assistant", &json!({"id": id, "model": "m", "content": [block], "usage": {"input_tokens": 1000}}))
    }

    fn run(self, command: &str, output: &str) -> Self {
        let id = format!("call{}", self.now);
        self.reply(&json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}))
            .user(json!([{"type": "tool_result", "tool_use_id": id, "content": output}]))
    }

    fn stuck(self, steps: usize) -> Self {
        (0..steps).fold(self, |log, _| log.run("make", "Error: no rule"))
    }

    fn text(&self) -> String {
        self.lines.iter().map(|line| line.to_string() + "\n").collect()
    }
}

fn home(files: &[(&str, &[u8])]) -> TempDir {
    let home = tempfile::tempdir().unwrap();
    let prices = (".config/loopfuse/config.toml", &b"prices.m = { input = 1000, output = 0 }"[..]);
    for (name, content) in files.iter().chain([&prices]) {
        let path = home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    home
}

/// The status, standard output and standard error.
fn loopfuse(home: &Path, arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
    let output = command.env_clear().env("HOME", home).current_dir(home).args(arguments).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn columns(home: &Path, arguments: &[&str], keys: &[&str]) -> Value {
    let (_, out, _) = loopfuse(home, &[arguments, &["--format", "json"]].concat());
    let row = |line: Value| keys.iter().map(|key| line[key].clone()).collect::<Value>();
    out.lines().map(|line| row(line.parse().unwrap())).collect()
}

#[test]
fn one_screen_shows_the_loops_the_costliest_sessions_and_a_cap() {
    let stuck = Log::new("stuck").run("ls", "Makefile").stuck(12).run("cat Makefile", "all: build and test").text();
    let healthy = Log::new("healthy").run("ls", "Makefile").run("make", "built").text();
    let home = home(&[
        (".claude/projects/p/a.jsonl", stuck.as_bytes()),
        (".claude/projects/p/b.jsonl", healthy.as_bytes()),
        (".claude/projects/p/b/tool-results/c.json", b"{}"),
    ]);
    let screen = r#"2 sessions of claude-code: 16 steps, $16.00 at API prices.

1 loop cost $12.00. loopfuse would have halted 1 and saved $4.00.
      cost   steps  action    session        call
    $12.00      12  halt      stuck          Bash({"command":"make"})

The costliest sessions, with their sub-agents:
      cost   steps  last step   session        agent           folder
    $14.00      14  2026-01-02  stuck          claude-code     shop
A cap of $2.10 would have stopped 1 of these and no other session, and saved $11.90:
  loopfuse run --max-cost 2.1 -- COMMAND

To see each step of a session: loopfuse scan --explain SESSION
"#;
    assert_eq!(loopfuse(home.path(), &["scan"]), (0, screen.to_owned(), String::new()));

    let (_, explained, _) = loopfuse(home.path(), &["scan", "--explain", "stu"]);
    assert!(explained.starts_with("stuck (14 steps)") && explained.contains("-> halt"), "{explained}");
    assert_eq!(loopfuse(home.path(), &["scan", "--explain", "absent"]).0, 2);
    assert_eq!(
        columns(home.path(), &["scan", "--since", "2026-01-02T00:00:20"], &["id", "cost"]),
        json!([["stuck", 5.0]])
    );
    assert_eq!(columns(home.path(), &["replay", ".claude/projects/p/a.jsonl"], &["id", "halt"]), json!([["stuck", 9]]));
}

#[test]
fn no_cap_is_offered_that_would_have_stopped_nothing() {
    let [one, other] = ["one", "other"].map(|session| Log::new(session).stuck(2).text());
    let home = home(&[("logs/a.jsonl", one.as_bytes()), ("logs/b.jsonl", other.as_bytes())]);
    let (_, out, _) = loopfuse(home.path(), &["scan", "logs"]);
    assert!(out.contains("The costliest sessions") && !out.contains("--max-cost"), "{out}");
}

#[test]
fn compressed_copies_are_read_and_charged_once() {
    let log = Log::new("s").stuck(2).text();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(log.as_bytes()).unwrap();
    let zstd = zstd::encode_all(log.as_bytes(), 1).unwrap();
    let home = home(&[("logs/a.jsonl.gz", &gzip.finish().unwrap()), ("logs/b.jsonl.zst", &zstd)]);
    let rows = columns(home.path(), &["scan", "logs"], &["agent", "steps", "cost"]);
    assert_eq!(rows, json!([["claude-code", 2, 2.0], ["claude-code", 2, 0.0]]));
}

#[test]
fn a_file_that_is_not_understood_gets_one_line() {
    let cut = Log::new("s").stuck(2).text() + "{\"type\": \"assis";
    let home = home(&[("logs/a.jsonl", "{\"event\": 1}\n".repeat(2000).as_bytes()), ("logs/b.jsonl", cut.as_bytes())]);
    let (status, out, errors) = loopfuse(home.path(), &["scan", "logs"]);
    assert_eq!(
        errors,
        "logs/a.jsonl:1: this is in no known format; expected a request or a list of messages of the OpenAI, \
         Anthropic, Gemini or Ollama API, an ATIF trajectory, or a log of Claude Code, Codex, Gemini CLI, OpenCode or \
         mini-swe-agent \
         (1999 more could not be read either)\nlogs/b.jsonl:6: the JSON that starts here is cut short\n"
    );
    assert!(status == 1 && out.starts_with("1 session of claude-code: 2 steps"), "{out}");
}

#[test]
fn the_logs_times_tell_a_scheduled_job_from_a_loop() {
    for (pause, halts) in [(0, true), (1800, false)] {
        let turn = |log: Log, _| {
            let log = log.run("check", "All is well.").reply(&json!({"type": "text", "text": "Nothing to do."}));
            Log { now: log.now + pause, ..log }.user("Fix the build.")
        };
        let home = home(&[("a.jsonl", (0..30).fold(Log::new("s"), turn).text().as_bytes())]);
        assert_eq!(columns(home.path(), &["scan", "a.jsonl"], &["halt"])[0][0].is_number(), halts, "{pause}");
    }
}

#[test]
fn a_loop_is_followed_through_compactions() {
    let lap = |log: Log, _| {
        let mut log = log.run("ls", "Makefile").run("make", "Error: no rule");
        log.lines.push(json!({"type": "system", "subtype": "compact_boundary"}));
        log.user("This session is being continued from an earlier one.")
    };
    let home = home(&[("a.jsonl", (0..5).fold(Log::new("s"), lap).text().as_bytes())]);
    let rows = columns(home.path(), &["scan", "a.jsonl"], &["id", "first_warning", "halt"]);
    assert_eq!(
        [&rows[1], &rows[2], &rows[4]],
        [&json!(["s#2", null, null]), &json!(["s#3", 2, null]), &json!(["s#5", 2, 2])]
    );
}

#[test]
fn a_compressed_file_that_is_cut_short_is_read_as_far_as_it_goes() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(Log::new("s").stuck(2).text().as_bytes()).unwrap();
    let whole = gzip.finish().unwrap();
    let home = home(&[("a.gz", &whole[..whole.len() - 4])]);
    let (status, out, errors) = loopfuse(home.path(), &["scan", "a.gz"]);
    assert_eq!((status, errors.as_str()), (1, "a.gz: the compressed file is cut short\n"));
    assert!(out.contains("2 steps"), "{out}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_reviewer_is_asked_if_one_is_set() {
    let reviewer = Upstream::model(|_| Say::text(r#"{"stuck": 0.9, "advice": "Ask where it lives."}"#)).await;
    let search = |log: Log, number| log.run(&format!("grep -r name{number} src"), "No matches found");
    let config = format!("reviewer = {{ url = '{}/v1', model = 'judge', check = false, score = 0 }}", reviewer.url());
    let log = (0..16).fold(Log::new("s"), search).text();
    let home = home(&[("a.jsonl", log.as_bytes()), ("judged.toml", config.as_bytes())]);
    assert_eq!((columns(home.path(), &["scan", "a.jsonl"], &["halt"]), reviewer.calls()), (json!([[null]]), 0));

    let (_, out, errors) = loopfuse(home.path(), &["scan", "--config", "judged.toml", "a.jsonl"]);
    assert!(out.contains("would have halted 1") && errors.contains("reviews: 2 answered"), "{out}{errors}");
}

#[test]
fn loop_of_a_model_with_no_price_has_no_cost_shown() {
    let log = Log::new("stuck").stuck(12).text().replace(r#""model":"m""#, r#""model":"unlisted""#);
    let (_, screen, _) = loopfuse(home(&[(".claude/projects/shop/stuck.jsonl", log.as_bytes())]).path(), &["scan"]);
    assert!(screen.contains("1 loop of unknown cost. loopfuse would have halted 1.\n"), "{screen}");
}

/// The exit status, output and errors of `scan` on a folder with these files of JSON Lines.
fn scanned(files: &[(&str, Vec<Value>)]) -> (Option<i32>, String, String) {
    let text = |lines: &[Value]| lines.iter().map(|line| line.to_string() + "\n").collect::<String>();
    let texts: Vec<_> = files.iter().map(|(name, lines)| (format!("logs/{name}"), text(lines))).collect();
    let home = home(&texts.iter().map(|(name, text)| (name.as_str(), text.as_bytes())).collect::<Vec<_>>());
    let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
    let done =
        command.env_clear().env("HOME", home.path()).current_dir(home.path()).args(["scan", "logs"]).output().unwrap();
    (done.status.code(), String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap())
}

#[test]
fn file_that_only_looks_like_a_known_format_is_refused_with_the_known_ones() {
    let qwen = |kind: &str| json!({"type": kind, "sessionId": "s", "message": {"parts": [{"text": "Go on."}]}});
    let said = |key: &str, block: Value| {
        vec![json!([{"role": "user", "content": "Go."}, {"role": "assistant", key: [block]}])]
    };
    let files = [
        [
            vec![json!({"type": "system", "sessionId": "s"})],
            ["user", "assistant"].repeat(9).into_iter().map(qwen).collect(),
        ]
        .concat(),
        said("content", json!({"toolUse": {"name": "deploy"}})),
        said("content", json!({"type": "tool-call", "toolName": "deploy"})),
        said("parts", json!({"type": "tool-deploy"})),
    ];
    for lines in files {
        let (status, output, errors) = scanned(&[("other.jsonl", lines)]);
        assert!(status == Some(1) && output.starts_with("0 sessions"), "{output}");
        assert!(errors.contains("no known format") && errors.contains("Claude Code, Codex"), "{errors}");
    }
}

#[test]
fn logs_without_a_conversation_are_named_and_an_unknown_cost_is_no_zero() {
    let summary = || vec![json!({"type": "summary", "leafUuid": "u"})];
    let step = [json!({"role": "assistant", "content": "```\nmake\n```"}), json!({"role": "user", "content": "Error"})];
    let messages: Value = step.iter().cycle().take(24).cloned().collect();
    let (status, output, errors) =
        scanned(&[("a.jsonl", summary()), ("b.jsonl", summary()), ("c.json", vec![messages])]);
    assert!(status == Some(0) && errors.ends_with("this and 1 other file hold no conversation\n"), "{errors}");
    assert!(
        output.starts_with("1 session: 12 steps, at an unknown cost.") && output.contains("1 loop of unknown cost"),
        "{output}"
    );
    assert!(!output.contains('$'), "{output}");
}

#[test]
fn steps_that_a_trajectory_copied_count_once() {
    let trajectory = |is_copied: bool| {
        let step = json!({"source": "agent", "is_copied_context": is_copied,
            "tool_calls": [{"function_name": "bash", "arguments": {"command": "make"}}],
            "observation": {"results": [{"content": "Error"}]}});
        vec![json!({"schema_version": "ATIF-v1.5", "session_id": "s", "steps": vec![step; 9]})]
    };
    let (_, output, _) = scanned(&[("a.json", trajectory(false)), ("b.json", trajectory(true))]);
    assert!(output.starts_with("1 session of atif: 9 steps") && output.contains("\n1 loop "), "{output}");
}

#[test]
fn gemini_clis_sub_agent_belongs_to_the_session_that_its_folder_names() {
    let chat = |id: &str, kind: &str| {
        let reply = json!({"id": id, "type": "gemini", "content": "Hi.", "model": "m", "tokens": {"input": 1000}});
        vec![
            json!({"sessionId": id, "projectHash": "p", "kind": kind}),
            reply,
            json!({"id": "u", "type": "user", "content": "Bye."}),
        ]
    };
    let (_, output, _) =
        scanned(&[("chats/session.jsonl", chat("top", "main")), ("chats/top/sub.jsonl", chat("sub", "subagent"))]);
    assert!(output.starts_with("1 session of gemini-cli: 2 steps, $2.00"), "{output}");
}

#[test]
fn codexs_usage_counts_once_whether_it_is_in_records_events_or_both() {
    let line = |kind: &str, payload: Value| json!({"type": kind, "payload": payload});
    let usage = |thousands: u32| json!({"input_tokens": thousands * 1000});
    let record = |id: &str, used| line("token_usage_record", json!({"response_id": id, "usage": usage(used)}));
    let event = |total| line("event_msg", json!({"type": "token_count", "info": {"total_token_usage": usage(total)}}));
    let logs = [
        vec![record("a", 1), record("a", 1), record("b", 2)],
        vec![record("a", 1), event(1), record("b", 2)],
        vec![event(1), record("a", 1), event(3), record("b", 2)],
    ];
    for usages in logs {
        let said = line("response_item", json!({"type": "message", "role": "assistant", "content": "Hi."}));
        let (_, output, _) =
            scanned(&[("r.jsonl", [vec![line("turn_context", json!({"model": "m"})), said], usages].concat())]);
        assert!(output.contains(" $3.00 at API prices"), "{output}");
    }
}
