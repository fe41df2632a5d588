//! `loopfuse run`. The command is a shell that tells its base URLs and waits, while the test plays the agent.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::kit::{Agent, Api, Item, PATIENCE, Say, Upstream, get, post, reply};

const TELL_URLS: &str = "echo $OPENAI_BASE_URL $ANTHROPIC_BASE_URL $GOOGLE_GEMINI_BASE_URL $OPENAI_API_BASE; read _";

/// A `run` command in a scratch home, whose `bin` folder is on the PATH.
struct Run {
    command: Command,
    home: TempDir,
}

/// A run whose command has printed its first line.
struct Running {
    child: Child,
    words: Vec<String>,
    home: TempDir,
}

impl Run {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_loopfuse"));
        command.env_clear().env("HOME", home.path()).env("TMPDIR", home.path()).env("LOOPFUSE_LOG__LEVEL", "off");
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", home.path().display())).arg("run").kill_on_drop(true);
        command.current_dir(home.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, home }
    }

    fn before(upstream: &Upstream) -> Self {
        let mut run = Self::new();
        run.command.args(["--upstream", &upstream.url()]);
        run
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    fn file(self, name: &str, text: &str) -> Self {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
        self
    }

    /// Installs a `codex` that prints its arguments and waits.
    fn with_codex(self) -> Self {
        self.file("bin/codex", "#!/bin/sh\necho \"$@\"; read _; exit 0")
    }

    async fn start(mut self, command: &[&str]) -> Running {
        let mut child = self.command.arg("--").args(command).spawn().unwrap();
        let mut line = String::new();
        timeout(PATIENCE, BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line)).await.unwrap().unwrap();
        Running { child, words: line.split_whitespace().map(str::to_owned).collect(), home: self.home }
    }

    async fn shell(self, script: &str) -> Running {
        self.start(&["sh", "-c", script]).await
    }
}

impl Running {
    /// Closes the command's input, and gives the exit status and standard error. Nothing may be left behind.
    async fn finish(self) -> (i32, String) {
        let output = timeout(PATIENCE, self.child.wait_with_output()).await.unwrap().unwrap();
        let names = fs::read_dir(self.home.path()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(
            names.filter(|name| !["bin", ".claude", ".codex", ".gemini", ".env"].iter().any(|own| name == own)).count(),
            0
        );
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    /// Sends a Chat request whose history has the same call and result `repeats` times.
    async fn ask(&self, repeats: usize) {
        self.ask_with(repeats, None).await;
    }

    /// The same, with a human's `remark` at its end.
    async fn ask_with(&self, repeats: usize, remark: Option<&str>) {
        let steps = (0..repeats).map(|step| Say::run("make").numbered(step)).flat_map(|say| {
            let results = vec![(say.calls[0].clone(), "error: no such target".to_owned())];
            [Item::Model(say), Item::Results(results)]
        });
        let history: Vec<_> = std::iter::once(Item::User("Fix the build.".to_owned()))
            .chain(steps)
            .chain(remark.map(|text| Item::User(text.to_owned())))
            .collect();
        let body = Api::Chat.request(&history, false).to_string();
        assert_eq!(post(&format!("{}/chat/completions", self.words[0]), body).await.status, 200);
    }

    /// The key and the URL in the `-c` flag that Codex was given.
    fn codex_setting(&self) -> (&str, &str) {
        assert_eq!(self.words[0], "-c");
        let (key, url) = self.words[1].split_once('=').unwrap();
        (key, url.trim_matches('"'))
    }
}

async fn echoing(name: &'static str) -> Upstream {
    Upstream::new(move |seen| reply(200, &[], format!("{name} {}", seen.target))).await
}

#[tokio::test]
async fn healthy_run_keeps_the_commands_own_status() {
    let upstream = Upstream::stuck().await;
    let run = Run::before(&upstream).shell(&format!("{TELL_URLS}; exit 7")).await;
    let origin = &run.words[1];
    assert_eq!(run.words, [format!("{origin}/v1"), origin.clone(), origin.clone(), format!("{origin}/v1")]);
    run.ask(0).await;
    run.ask(1).await;
    let (status, said) = run.finish().await;
    assert_eq!(status, 7);
    let start = format!("loopfuse: traffic goes to {}\nloopfuse: spent $0.00 and 30 tokens in ", upstream.url());
    assert!(said.starts_with(&start) && said.ends_with("\nloopfuse: 2 model calls; no loops\n"), "{said}");
}

#[tokio::test]
async fn equal_runs_are_rounds_of_one_script_unless_the_user_names_each() {
    let upstream = crate::causes::gives_up().await;
    for (header, last) in [("x-claude-code-session-id", "- halt"), ("x-loopfuse-session", "- -")] {
        let mut run = Run::before(&upstream).file("bin/rounds.toml", crate::causes::THREE_ROUNDS);
        run.command.args(["--config", "bin/rounds.toml"]);
        let (run, mut actions) = (run.shell(TELL_URLS).await, String::new());
        for name in ["one", "two", "three"] {
            let mut agent = Agent::at(run.words[1].clone(), Api::Chat, false).header(header, name);
            agent.run().await;
            actions = agent.actions();
        }
        assert_eq!(actions, last, "{header}");
        run.finish().await;
    }
}

#[tokio::test]
async fn review_flag_has_the_runs_own_model_asked_and_the_summary_tells_of_it() {
    let upstream = Upstream::model(|_| Say::text(r#"{"stuck": 0.8}"#)).await;
    let mut run = Run::before(&upstream).file("bin/prices.toml", crate::budgets::PRICES);
    run.command.args(["--config", "bin/prices.toml", "--review"]);
    let run = run.shell(TELL_URLS).await;
    run.ask(3).await;
    crate::kit::eventually("the review", async || upstream.calls() == 2).await;
    let (_, said) = run.finish().await;
    for part in ["spent $2.00 and 30 tokens", "5 output tokens; $1.00 of what was spent", "failed its check"] {
        assert!(said.contains(part), "{said}");
    }
}

#[tokio::test]
async fn max_cost_ends_an_endless_command_whatever_its_keys_and_sessions() {
    let upstream = crate::budgets::busy().await;
    let mut run = Run::before(&upstream).file("bin/prices.toml", crate::budgets::PRICES);
    run.command.args(["--config", "bin/prices.toml", "--max-cost", "2.5"]);
    let run = run.shell("echo $OPENAI_BASE_URL; trap '' TERM; while true; do sleep 1; done").await;
    for round in ["1", "2", "3", "4"] {
        let body = Api::Chat.request(&[Item::User("Go on.".to_owned())], false).to_string();
        let headers = [("authorization", round), ("x-claude-code-session-id", round)];
        crate::kit::request("POST", &format!("{}/chat/completions", run.words[0]), &headers, body).await;
    }
    let (status, said) = run.finish().await;
    assert_eq!((status, upstream.calls()), (3, 3));
    for part in [
        "spent $3.00 and 45 tokens",
        "3 model calls; no loops; budgets: 1 halted",
        "its budget of $2.50",
        "-- claude --resume 4",
    ] {
        assert!(said.contains(part), "{said}");
    }
}

#[tokio::test]
async fn max_cost_holds_for_calls_that_are_not_inspected_and_over_a_policys_own_cap() {
    let upstream =
        Upstream::new(|_| reply(200, &[], r#"{"usage": {"prompt_tokens": 10, "completion_tokens": 5}}"#)).await;
    let policies = "policies = [{ name = 'rich', session_budget.cost = 100 }, \
                    { name = 'trial', match.model = 'new', mode = 'observe' }]";
    let mut run = Run::before(&upstream).file("bin/config.toml", &(crate::budgets::PRICES.to_owned() + policies));
    run.command.args(["--config", "bin/config.toml", "--max-cost", "2"]);
    let run = run.shell("echo $OPENAI_BASE_URL; sleep 100").await;
    for status in [200, 200, 403] {
        assert_eq!(post(&format!("{}/completions", run.words[0]), r#"{"model": "m"}"#).await.status, status);
    }
    let (status, said) = run.finish().await;
    assert_eq!(status, 3);
    for part in ["`trial` is in observe mode", "spent $2.00 and 30 tokens", "no loop could be seen", "budget of $2.00"]
    {
        assert!(said.contains(part), "{said}");
    }
}

#[tokio::test]
async fn runs_and_a_server_share_the_owners_budget_and_no_order() {
    let (upstream, config) = (crate::budgets::busy().await, crate::owner_budget::daily(2));
    let launch = crate::kit::Launch::new(&upstream.url(), &config);
    let server = launch.start();
    crate::kit::Agent::chat(&server).ask().await;
    assert_eq!(server.api("/api/emergency-stop", Some(serde_json::json!({"active": true}))).await.status, 200);

    let state = launch.home().join(".local/state");
    for (expected, told) in [(0, "spent $1.00"), (3, "raise `owner_budget`")] {
        let run = Run::before(&upstream).env("XDG_STATE_HOME", state.to_str().unwrap());
        let running = run
            .env("LOOPFUSE_CONFIG", launch.config_file().to_str().unwrap())
            .shell(&format!("{TELL_URLS}; exit 0"))
            .await;
        running.ask(0).await;
        let (status, summary) = running.finish().await;
        assert!(status == expected && summary.contains(told), "{status} {summary}");
    }
    assert_eq!(upstream.calls(), 2);
}

#[tokio::test]
async fn stop_on_halt_ends_the_command_and_the_children_that_it_left() {
    let mut run = Run::before(&Upstream::stuck().await);
    run.command.arg("--stop-on-halt");
    let run = run.shell("echo $OPENAI_BASE_URL; (sleep 100 &); env -i sleep 100 & sleep 100").await;
    run.ask(8).await;
    // Each of them holds the output open, so this returns only when all have ended.
    let (status, said) = run.finish().await;
    assert_eq!(status, 3);
    assert!(said.contains(r#"in the main agent, at bash({"command":"make"})"#), "{said}");
}

#[tokio::test]
async fn halt_exits_3_and_the_summary_says_why() {
    let run = Run::before(&Upstream::stuck().await).shell(&format!("{TELL_URLS}; exit 0")).await;
    run.ask(8).await;
    let (status, summary) = run.finish().await;
    assert_eq!(status, 3);
    assert!(summary.contains("1 halted\nloopfuse: halt by repeat: "), "{summary}");
}

#[tokio::test]
async fn halt_from_before_the_run_is_in_its_summary() {
    let upstream = Upstream::stuck().await;
    let run = Run::before(&upstream).shell(TELL_URLS).await;
    let mut agent = Agent::at(run.words[1].clone(), Api::Chat, false).after_repeats(1);
    agent.take(Say::text("[loopfuse] Halted: a loop."));
    assert_eq!(agent.ask().await.action(), "halt");
    let (status, said) = run.finish().await;
    assert!(status == 3 && said.contains("This conversation was halted") && !said.contains("no loops"), "{said}");
}

#[tokio::test]
async fn observed_halt_keeps_the_commands_own_status() {
    let run = Run::before(&Upstream::stuck().await).env("LOOPFUSE_MODE", "observe");
    let run = run.shell(&format!("{TELL_URLS}; exit 0")).await;
    run.ask(8).await;
    let (status, summary) = run.finish().await;
    assert_eq!(status, 0);
    assert!(summary.contains("1 would have been halted"), "{summary}");
}

#[tokio::test]
async fn run_without_model_traffic_says_what_to_set() {
    let (status, summary) = Run::before(&Upstream::stuck().await).shell("true").await.finish().await;
    assert_eq!(status, 0);
    assert!(summary.contains("loopfuse: no model calls came through") && summary.contains("OPENAI_BASE_URL"));
}

#[tokio::test]
async fn base_urls_that_were_set_become_upstreams_for_every_path() {
    let run = Run::new()
        .env("OPENAI_BASE_URL", &format!("{}/api/v3/", echoing("openai").await.url()))
        .env("ANTHROPIC_BASE_URL", &format!("{}/claude", echoing("anthropic").await.url()))
        .env("LOOPFUSE_UPSTREAM", &echoing("rest").await.url());
    let run = run.shell(TELL_URLS).await;

    let cases = [
        ("/models?a=1", "openai /api/v3/models?a=1"),
        ("/api/hello", "anthropic /claude/api/hello"),
        ("/v1beta/models", "rest /v1beta/models"),
        ("/models", "openai /api/v3/models"),
    ];
    for (base, (target, answer)) in run.words.iter().zip(cases) {
        assert_eq!(get(&format!("{base}{target}")).await.text(), answer);
    }
}

#[tokio::test]
async fn upstream_flag_beats_a_base_url_that_was_set() {
    let run = Run::before(&echoing("flag").await).env("OPENAI_BASE_URL", &echoing("variable").await.url());
    let run = run.shell(TELL_URLS).await;
    assert_eq!(get(&format!("{}/models", run.words[0])).await.text(), "flag /v1/models");
}

#[tokio::test]
async fn signal_reaches_the_command_and_its_death_gives_128_plus_n() {
    for (signal, status) in [(Signal::TERM, 143), (Signal::USR1, 128 + Signal::USR1.as_raw())] {
        let mut run = Run::before(&Upstream::stuck().await).shell(TELL_URLS).await;
        let _input_stays_open = run.child.stdin.take();
        kill_process(Pid::from_raw(run.child.id().unwrap().cast_signed()).unwrap(), signal).unwrap();
        assert_eq!(run.finish().await.0, status);
    }
}

#[tokio::test]
async fn missing_program_exits_127() {
    let (status, message) = Run::before(&Upstream::stuck().await).start(&["no-such-agent"]).await.finish().await;
    assert_eq!(status, 127);
    assert!(message.contains("loopfuse: cannot run `no-such-agent`: "), "{message}");
}

#[tokio::test]
async fn codex_gets_its_flag_whether_it_is_the_command_or_a_script_starts_it() {
    for command in [&["codex", "exec", "it's"][..], &["sh", "-c", "codex exec \"it's\""]] {
        let run = Run::before(&echoing("flag").await).with_codex().start(command).await;
        let (key, url) = run.codex_setting();
        assert_eq!((key, run.words[2..].join(" ").as_str()), ("openai_base_url", "exec it's"));
        assert_eq!(get(&format!("{url}/models")).await.text(), "flag /v1/models");
        assert_eq!(run.finish().await.0, 0);
    }
}

#[tokio::test]
async fn provider_in_codexs_own_settings_becomes_its_upstream() {
    let settings = format!("model_provider = 'lab'\nmodel_providers.lab.base_url = '{}/x'", echoing("lab").await.url());
    let run = Run::new().env("LOOPFUSE_UPSTREAM", &echoing("rest").await.url()).file(".codex/config.toml", &settings);
    let run = run.with_codex().start(&["codex"]).await;

    let (key, url) = run.codex_setting();
    assert_eq!(key, "model_providers.lab.base_url");
    assert_eq!(get(&format!("{url}/models")).await.text(), "lab /x/models");
}

#[tokio::test]
async fn base_url_in_a_dotenv_file_is_followed_and_named_unless_a_variable_masks_it() {
    let (file, rest) = (echoing("file").await.url(), echoing("rest").await.url());
    let dotenv = format!("\u{feff}export OPENAI_BASE_URL=\"{file}/v1\"\r\nANTHROPIC_BASE_URL={file}\r\n");
    let run = Run::new().env("LOOPFUSE_UPSTREAM", &rest).env("ANTHROPIC_BASE_URL", &echoing("variable").await.url());
    let run = run.file(".env", &dotenv).shell(TELL_URLS).await;
    assert_eq!(get(&format!("{}/models", run.words[0])).await.text(), "file /v1/models");
    assert_eq!(get(&format!("{}/v1/models", run.words[1])).await.text(), "variable /v1/models");
    let said = run.finish().await.1;
    assert!(said.starts_with(&format!("loopfuse: following OPENAI_BASE_URL in .env to {file}/v1\n")), "{said}");
    assert!(said.contains(&format!("loopfuse: other traffic goes to {rest}\n")), "{said}");

    let codex = Run::new().env("LOOPFUSE_UPSTREAM", &rest).file(".env", &dotenv).with_codex().start(&["codex"]).await;
    assert_eq!(get(&format!("{}/models", codex.codex_setting().1)).await.text(), "rest /v1/models", "it reads no .env");
}

#[tokio::test]
async fn azure_endpoint_is_followed_and_openais_variables_stay_unset() {
    let azure = echoing("azure").await.url();
    let run = || Run::new().env("LOOPFUSE_UPSTREAM", "http://127.0.0.1:0");
    let in_file = run().file(".env", &format!("AZURE_OPENAI_ENDPOINT={azure}/"));
    for run in [in_file, run().env("AZURE_OPENAI_ENDPOINT", &azure)] {
        let run = run.shell("echo $AZURE_OPENAI_ENDPOINT $OPENAI_BASE_URL $OPENAI_API_BASE; read _").await;
        let [endpoint] = &run.words[..] else { panic!("{:?}", run.words) };
        let target = "/openai/deployments/d/chat/completions?api-version=1";
        assert_eq!(post(&format!("{endpoint}{target}"), "{}").await.text(), format!("azure {target}"));
        let said = run.finish().await.1;
        assert!(said.contains("OPENAI_BASE_URL is left unset") && said.contains("1 model call;"), "{said}");
    }
}

#[tokio::test]
async fn ollamas_host_and_litellms_azure_variable_are_followed_or_go_to_the_upstream_flag() {
    let (own, flag) = (echoing("own").await, echoing("flag").await);
    for (run, upstream) in [(Run::new(), "own"), (Run::before(&flag), "flag")] {
        let run = run.env("OLLAMA_HOST", own.url().trim_start_matches("http://")).env("AZURE_API_BASE", &own.url());
        let run = run.shell("echo $OLLAMA_HOST $AZURE_API_BASE; read _").await;
        assert_eq!(run.words.len(), 2);
        for base in &run.words {
            assert_eq!(post(&format!("{base}/api/chat"), "{}").await.text(), format!("{upstream} /api/chat"));
        }
        assert!(run.finish().await.1.contains("2 model calls"));
    }
}

#[tokio::test]
async fn base_url_in_claude_codes_settings_is_followed_and_overridden_however_it_is_started() {
    let settings = format!(r#"{{"env": {{"ANTHROPIC_BASE_URL": "{}"}}}}"#, echoing("own").await.url());
    for command in [&["claude", "--settings", r#"{"model":"m"}"#][..], &["sh", "-c", "claude"]] {
        let run = Run::new().file(".claude/settings.json", &settings);
        let run =
            run.file("bin/claude", "#!/bin/sh\nfor last; do :; done; cat $last; echo; read _").start(command).await;
        let given: serde_json::Value = run.words[0].parse().unwrap();
        let url = given["env"]["ANTHROPIC_BASE_URL"].as_str().unwrap();
        assert_eq!(post(&format!("{url}/v1/messages"), "{}").await.text(), "own /v1/messages");
        assert_eq!(given["model"] == "m", command[0] == "claude");
        assert!(run.finish().await.1.contains("1 model call"));
    }
}

#[tokio::test]
async fn claude_codes_tool_search_is_kept_on_only_before_anthropics_own_host() {
    for (run, setting) in [(Run::new(), "true"), (Run::before(&Upstream::stuck().await), "unset")] {
        assert_eq!(run.shell("echo ${ENABLE_TOOL_SEARCH-unset}").await.words, [setting]);
    }
}

#[tokio::test]
async fn agent_that_cannot_be_protected_is_named_before_it_starts() {
    let cases = [
        (Run::new().env("CLAUDE_CODE_USE_BEDROCK", "1"), "claude"),
        (Run::new().env("CLAUDE_CODE_USE_ANTHROPIC_AWS", "1"), "claude"),
        (Run::new().env("CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "1"), "claude"),
        (Run::new().env("GEMINI_SANDBOX", "docker"), "gemini"),
        (Run::new().file(".codex/config.toml", "model_provider = 'ollama'"), "codex"),
        (
            Run::new().file(".gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#),
            "gemini",
        ),
    ];
    for (run, agent) in cases {
        let run = run.file(&format!("bin/{agent}"), "#!/bin/sh\necho started >&2").start(&[agent]).await;
        let said = run.finish().await.1;
        let (before, after) = said.split_once("started").unwrap();
        assert!([before, after].iter().all(|part| part.contains(&format!("{agent} is not protected: "))), "{said}");
    }
}

#[tokio::test]
async fn capped_script_cannot_start_an_agent_that_would_escape_the_cap() {
    for (flags, status) in [(&["--max-cost", "5"][..], 2), (&[], 7)] {
        let mut run = Run::new().env("CLAUDE_CODE_USE_BEDROCK", "1").file("bin/claude", "#!/bin/sh\nexit 7");
        run.command.args(flags);
        let (code, said) = run.shell("claude -p task").await.finish().await;
        assert_eq!((code, said.contains("--max-cost would not hold")), (status, status == 2), "{said}");
    }
}

#[tokio::test]
async fn what_would_escape_the_cap_or_lose_its_proxy_is_not_started() {
    for (mut run, flag) in [(Run::new().env("CLAUDE_CODE_USE_BEDROCK", "1"), "-p"), (Run::new(), "--bg")] {
        run.command.args(["--max-cost", "5"]);
        let run = run.file("bin/claude", "#!/bin/sh\necho started").start(&["claude", flag]).await;
        assert_eq!(run.words, [""; 0]);
        let (status, said) = run.finish().await;
        assert!(status == 2 && said.contains("loopfuse hook install claude-code"), "{said}");
    }
}

#[tokio::test]
async fn codex_is_asked_for_a_login_in_the_keyring_and_geminis_key_is_found_in_a_file() {
    let codex = "#!/bin/sh\n[ $1 = login ] && echo 'Logged in using ChatGPT' >&2; echo; read _";
    let run = Run::new().file(".codex/config.toml", "cli_auth_credentials_store = 'keyring'").file("bin/codex", codex);
    let said = run.start(&["codex"]).await.finish().await.1;
    assert!(said.contains("following Codex's settings to https://chatgpt.com/"), "{said}");

    let run = Run::new().file(".gemini/.env", "GEMINI_API_KEY=key").shell("echo $GEMINI_CLI_AUTH_OVERRIDE").await;
    assert_eq!(run.words, ["gemini-api-key"]);
}

#[tokio::test]
async fn cap_that_the_last_call_passes_is_told_and_exits_3() {
    let mut run = Run::before(&crate::budgets::busy().await).file("bin/prices.toml", crate::budgets::PRICES);
    run.command.args(["--config", "bin/prices.toml", "--max-cost", "0.5"]);
    let run = run.shell(TELL_URLS).await;
    run.ask(0).await;
    let (status, said) = run.finish().await;
    assert!(status == 3 && said.contains("the last model call used up the cap of $0.50"), "{said}");
}

#[tokio::test]
async fn budget_that_is_only_observed_leaves_the_commands_own_status() {
    let config = format!("{}mode = 'observe'\nsession_budget.cost = 0.5", crate::budgets::PRICES);
    let mut run = Run::before(&crate::budgets::busy().await).file("bin/config.toml", &config);
    run.command.args(["--config", "bin/config.toml"]);
    let (plain, run) = (Run::before(&crate::budgets::busy().await).shell(TELL_URLS).await, run.shell(TELL_URLS).await);
    run.ask(0).await;
    let (status, said) = run.finish().await;
    assert_eq!(status, plain.finish().await.0, "{said}");
    assert!(said.contains("spent $1.00") && !said.contains("used up the cap"), "{said}");
}

#[tokio::test]
async fn summary_gives_the_line_for_a_model_with_no_price_which_uses_up_the_cap_but_is_no_spend() {
    let mut run = Run::before(&crate::budgets::busy().await);
    run.command.args(["--max-cost", "0.0005"]);
    let run = run.shell(TELL_URLS).await;
    run.ask(0).await;
    let (status, said) = run.finish().await;
    let parts = ["spent $0.00 and 15 tokens", r#"prices."m" = { input = "#, "used up the cap"];
    assert!(status == 3 && parts.iter().all(|part| said.contains(part)), "{said}");
}

#[tokio::test]
async fn halt_of_an_outer_run_ends_what_an_inner_one_has_left() {
    let mut run = Run::before(&Upstream::stuck().await).env("INNER", env!("CARGO_BIN_EXE_loopfuse"));
    run.command.arg("--stop-on-halt");
    let run = run.shell("$INNER run -- sh -c '(sleep 100 &)'; echo $OPENAI_BASE_URL; sleep 100").await;
    run.ask(8).await;
    // The orphan holds the output open, so this returns only when it has ended.
    assert_eq!(run.finish().await.0, 3);
}

#[tokio::test]
async fn halt_that_a_human_has_resolved_is_counted_but_not_described() {
    let run = Run::before(&Upstream::stuck().await).shell(TELL_URLS).await;
    run.ask(8).await;
    run.ask_with(8, Some("I have added the target.")).await;
    let said = run.finish().await.1;
    assert!(said.contains("1 halted") && !said.contains("halt by"), "{said}");
}

#[cfg(target_os = "linux")]
#[test]
fn limit_on_open_files_is_raised_for_the_proxy_and_not_for_the_command() {
    let home = tempfile::tempdir().unwrap();
    // The command tries for up to 30 seconds to see its parent's limit change.
    let command = "for try in $(seq 300); do grep -q 'open files *512 ' /proc/$PPID/limits && ulimit -Sn && exit; sleep 0.1; done";
    let script = r#"ulimit -Sn 128 && ulimit -Hn 512 && exec "$0" run --upstream http://127.0.0.1:0 -- sh -c "$1""#;
    let mut shell = std::process::Command::new("/bin/sh");
    shell.env_clear().env("HOME", home.path()).env("PATH", "/usr/bin:/bin").current_dir(home.path());
    let done = shell.args(["-c", script, env!("CARGO_BIN_EXE_loopfuse"), command]).output().unwrap();
    assert_eq!(String::from_utf8(done.stdout).unwrap(), "128\n");
}

#[tokio::test]
async fn summary_does_not_say_no_loops_where_no_step_could_be_followed() {
    let upstream = Upstream::model(|_| Say::text("Tap the blue one.")).await;
    let run = Run::before(&upstream).shell(TELL_URLS).await;
    for screen in 0..8 {
        let body = Api::Chat.request(&[Item::User(format!("Screen {screen}. What now?"))], false).to_string();
        assert_eq!(post(&format!("{}/chat/completions", run.words[0]), body).await.status, 200);
    }
    let (_, summary) = run.finish().await;
    assert!(summary.contains("8 model calls; no step could be followed in 3 of them"), "{summary}");
    assert!(!summary.contains("no loops"), "{summary}");
}
