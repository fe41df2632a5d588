//! The reviewer, against a scripted server.

use serde_json::{Value, json};

use crate::kit::{Agent, Api, Feed, Launch, Proxy, Say, Upstream, eventually, reply};

const REVIEWS: &str = "loopfuse_reviews_total";
/// Settings with which the moments of reviews do not depend on the screen's weights.
const UNSCREENED: &str = "check = false\nscore = 0\ninterval = 5\n";
const STUCK: &str = r#"{"stuck": 0.9, "advice": "Ask where it lives."}"#;

/// A model that searches for ever new names. No rule objects, and with [`config`] reviews are due at steps 6, 11, 16 and so on.
async fn searcher() -> Upstream {
    Upstream::model(|seen| Say::run(&format!("grep -r name{} src", seen.number))).await
}

fn config(reviewer: &Upstream, more: &str) -> String {
    format!(
        "detectors.stall.enabled = false\n[reviewer]\nurl = '{}/v1'\nmodel = 'judge'\n{UNSCREENED}{more}",
        reviewer.url()
    )
}

fn agent(proxy: &Proxy, api: Api) -> Agent {
    Agent::new(proxy, api, false).tool(|_| "No matches found".to_owned())
}

/// Makes `requests` requests, and lets each review end before the next. Gives those that drew an action.
async fn run(proxy: &Proxy, agent: &mut Agent, requests: u64) -> Vec<(u64, String)> {
    let mut actions = Vec::new();
    for steps in 0..requests {
        let action = agent.step().await.action().to_owned();
        actions.extend((action != "-").then_some((steps, action)));
        if steps >= 6 && steps % 5 == 1 {
            proxy.metric_becomes(REVIEWS, &[], steps / 5).await;
        }
    }
    actions
}

#[tokio::test]
async fn first_stuck_warns_with_the_advice_the_second_halts_and_a_human_releases() {
    for api in Api::ALL {
        let (upstream, reviewer) = (searcher().await, Upstream::model(|_| Say::text(STUCK)).await);
        let launch = Launch::new(&upstream.url(), &config(&reviewer, "api_key = '${JUDGE_KEY}'"));
        let proxy = launch.env("JUDGE_KEY", "own-key").start();
        let mut agent = agent(&proxy, api);
        assert_eq!(run(&proxy, &mut agent, 13).await, [(7, "warn".to_owned()), (12, "halt".to_owned())], "{api:?}");
        let notes: Vec<_> = upstream.seen()[6..].iter().map(crate::kit::Seen::notes).collect();
        assert_eq!(notes, [0, 1, 1, 1, 1, 1], "{api:?}");
        assert!(upstream.last().text().contains(r#"which may be wrong, advises: \"Ask where it lives.\""#));
        let asked = reviewer.last();
        assert_eq!((&*asked.target, &asked.json()["model"]), ("/v1/chat/completions", &json!("judge")));
        assert_eq!(asked.headers["authorization"], "Bearer own-key");
        let digest: Value = serde_json::from_str(asked.json()["messages"][1]["content"].as_str().unwrap()).unwrap();
        assert_eq!(
            (&digest["steps"][10]["step"], &digest["steps"][10]["result"]),
            (&json!(11), &json!("No matches found"))
        );
        assert!(proxy.metric("loopfuse_review_tokens_total", &[("direction", "input")]).await > 0);
        assert!(!proxy.log().contains("Ask where") && !proxy.log().contains("own-key"));
        assert_eq!(agent.tell("It is in lib/.").step().await.action(), "-", "{api:?}");
    }
}

#[tokio::test]
async fn healthy_answer_between_two_stuck_ones_means_no_halt() {
    let reviewer = Upstream::model(|seen| Say::text(if seen.number == 2 { r#"{"stuck": 0.79}"# } else { STUCK })).await;
    let upstream = searcher().await;
    let proxy = Proxy::with(&upstream, &config(&reviewer, ""));
    assert_eq!(run(&proxy, &mut agent(&proxy, Api::Chat), 21).await, [(7, "warn".to_owned()), (17, "warn".to_owned())]);
    assert!(!reviewer.last().headers.contains_key("authorization"));
}

#[tokio::test]
async fn reviewer_only_warns_while_neither_the_screen_nor_a_detector_backs_it() {
    let (upstream, reviewer) = (searcher().await, Upstream::model(|_| Say::text(STUCK)).await);
    let proxy = Proxy::with(&upstream, &config(&reviewer, "halt_score = 1"));
    let actions = run(&proxy, &mut agent(&proxy, Api::Chat), 14).await;
    assert_eq!(actions, [(7, "warn".to_owned()), (12, "warn".to_owned())]);
}

#[tokio::test]
async fn reviewer_that_is_down_capped_or_talks_nonsense_changes_nothing_and_is_counted() {
    let cases = [
        (Upstream::new(|_| reply(500, &[], "")).await, "", "failed"),
        (Upstream::model(|_| Say::text("Halt everything!")).await, "", "nonsense"),
        (Upstream::model(|_| Say::text(STUCK)).await, "max_per_session = 0", "capped"),
        (Upstream::model(|_| Say::text(STUCK)).await, "max_per_hour = 0", "capped"),
    ];
    for (reviewer, more, result) in cases {
        let upstream = searcher().await;
        let proxy = Proxy::with(&upstream, &config(&reviewer, more));
        assert_eq!(run(&proxy, &mut agent(&proxy, Api::Chat), 15).await, [], "{result}");
        assert_eq!(proxy.metric(REVIEWS, &[("result", result)]).await, 2, "{result}");
    }
}

#[tokio::test]
async fn slow_answer_delays_no_request_and_its_note_is_not_put_in_the_past() {
    let (upstream, (reviewer, mut feeds)) = (searcher().await, Upstream::streaming().await);
    let proxy = Proxy::with(&upstream, &config(&reviewer, ""));
    let mut agent = agent(&proxy, Api::Chat);
    for _ in 0..10 {
        assert_eq!(agent.step().await.action(), "-");
    }
    let feed: Feed = feeds.recv().await.unwrap();
    feed.send(Say::text(STUCK).body(Api::Chat, 1).to_string());
    drop(feed);
    proxy.metric_becomes(REVIEWS, &[("result", "stuck")], 1).await;
    assert_eq!(agent.step().await.action(), "warn");
    let messages = upstream.last().json()["messages"].as_array().unwrap().clone();
    assert!(messages.last().unwrap().to_string().contains("Ask where it lives."));
}

#[tokio::test]
async fn silent_reviewer_is_given_up() {
    let (upstream, (reviewer, _feeds)) = (searcher().await, Upstream::streaming().await);
    let proxy = Proxy::with(&upstream, &config(&reviewer, "timeout = '10ms'"));
    assert_eq!(run(&proxy, &mut agent(&proxy, Api::Chat), 10).await, []);
    assert_eq!(proxy.metric(REVIEWS, &[("result", "timeout")]).await, 1);
}

#[tokio::test]
async fn healthy_answers_lift_no_rules_halt() {
    let (upstream, reviewer) = (Upstream::stuck().await, Upstream::model(|_| Say::text(r#"{"stuck": 0}"#)).await);
    let proxy = Proxy::with(
        &upstream,
        &config(&reviewer, "[ladder]\nblocked_attempts = 0").replace("interval = 5", "interval = 4"),
    );
    let mut agent = Agent::chat(&proxy);
    for _ in 0..8 {
        agent.step().await;
    }
    eventually("two answers", async || proxy.metric(REVIEWS, &[("result", "healthy")]).await == 2).await;
    assert_eq!(agent.step().await.action(), "halt");
}

#[tokio::test(flavor = "multi_thread")]
async fn replay_asks_the_reviewer_of_the_policy_and_no_key_is_shown() {
    let (upstream, reviewer) = (searcher().await, Upstream::model(|_| Say::text(STUCK)).await);
    let proxy = Proxy::before(&upstream);
    let mut agent = agent(&proxy, Api::Chat);
    for _ in 0..20 {
        agent.step().await;
    }
    let policy = config(&reviewer, "api_key = 'own-key'")
        .replace("[reviewer]", "[[policies]]\nname = 'all'\n[policies.reviewer]");
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("run.json"), agent.body().to_string()).unwrap();
    std::fs::write(home.path().join("config.toml"), policy).unwrap();
    let output = |arguments: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_loopfuse"));
        let output = command.env_clear().current_dir(home.path()).args(arguments.split(' ')).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let explained = output("replay --explain --config config.toml run.json");
    for line in [
        "reviewed: 90% sure that it is stuck. Ask where",
        "-> halt (reviewer)",
        "[policies.reviewer]\nhalt = 0",
        "reviews: 2 answered",
    ] {
        assert!(explained.contains(line), "{line} in {explained}");
    }
    let shown = output("config show config.toml");
    assert!(shown.contains("api_key") && !shown.contains("own-key"), "{shown}");
}

/// Results in which every word is new.
fn finding_things(agent: Agent) -> Agent {
    agent.tool(|call| {
        let name: String = call.id.bytes().map(|byte| char::from(b'a' + byte % 26)).collect();
        ["fn", "calls", "reads", "and", "then", "gives", "or", "fails"].map(|word| format!("{word}{name}")).join(" ")
    })
}

#[tokio::test]
async fn answers_about_one_run_do_not_touch_another_with_the_same_calls() {
    let judge =
        |seen: &crate::kit::Seen| Say::text(if seen.text().contains("No matches") { STUCK } else { r#"{"stuck": 0}"# });
    let (upstream, reviewer) = (searcher().await, Upstream::model(judge).await);
    let proxy = Proxy::with(&upstream, &config(&reviewer, ""));
    let mut stuck = agent(&proxy, Api::Chat);
    assert_eq!(run(&proxy, &mut stuck, 13).await.last(), Some(&(12, "halt".to_owned())));

    let mut healthy = finding_things(Agent::chat(&proxy));
    for heard in &stuck.heard[..12] {
        healthy.take(heard.say.clone());
        assert_eq!((healthy.ask().await.action(), upstream.last().notes()), ("-", 0));
    }
}

#[tokio::test]
async fn slow_answer_is_void_once_the_run_has_moved_on() {
    let (upstream, (reviewer, mut feeds)) = (searcher().await, Upstream::streaming().await);
    let proxy = Proxy::with(&upstream, &config(&reviewer, ""));
    let mut agent = agent(&proxy, Api::Chat);
    for _ in 0..7 {
        agent.step().await;
    }
    let mut agent = finding_things(agent);
    agent.take(Say::run("cat lib.rs").numbered(101));
    agent.take(Say::run("git log").numbered(102));
    let feed: Feed = feeds.recv().await.unwrap();
    feed.send(Say::text(STUCK).body(Api::Chat, 1).to_string());
    drop(feed);
    proxy.metric_becomes(REVIEWS, &[("result", "stuck")], 1).await;
    assert_eq!(agent.ask().await.action(), "-");
}

/// The digest of the first review of `agent`, once it has taken its steps.
async fn digest_of(prepare: impl FnOnce(Agent) -> Agent) -> Value {
    let (upstream, reviewer) = (searcher().await, Upstream::model(|_| Say::text(STUCK)).await);
    let proxy = Proxy::with(&upstream, &config(&reviewer, "").replace("interval = 5", "interval = 1"));
    prepare(Agent::chat(&proxy)).ask().await;
    proxy.metric_becomes(REVIEWS, &[], 1).await;
    let text = reviewer.last().json()["messages"][1]["content"].as_str().unwrap().to_owned();
    assert!(text.len() < 10_000, "{}", text.len());
    serde_json::from_str(&text).unwrap()
}

#[tokio::test]
async fn digest_has_the_request_in_a_long_prompt_and_the_error_and_score_in_a_long_result() {
    let filler = |word: &str| format!("Some {word} that is always there.\n").repeat(80);
    let digest = digest_of(|agent| {
        let log = filler("logging");
        let mut agent = agent.tool(move |_| format!("{log}Accuracy: 0.61\n{log}Error: the shapes differ\n{log}"));
        let task = format!("{0}Make the tide model converge.\n{0}", filler("rule"));
        agent.history = vec![crate::kit::Item::User(task)];
        for number in 0..6 {
            let call = Say::run(&format!("train --seed {}", number % 5)).numbered(100 + number);
            agent.take(Say { text: "I will make the tide model converge.".to_owned(), ..call });
        }
        agent
    })
    .await;
    assert!(digest["task"].as_str().unwrap().contains("Make the tide model converge."), "{digest}");
    let (first, last) = (digest["steps"][0]["result"].as_str().unwrap(), &digest["steps"][5]);
    assert!(first.contains("Accuracy: 0.61") && first.contains("Error: the shapes differ"), "{first}");
    assert_eq!((&last["same_call_as"], &last["same_result_as"]), (&json!(1), &json!(1)));
    assert_eq!(digest["steps"][4]["same_call_as"], Value::Null);
}

#[tokio::test]
async fn digest_is_bounded_and_a_result_cannot_break_out_of_it() {
    let huge = || "\"}]} é ".repeat(999);
    let digest = digest_of(|agent| {
        let mut agent = agent.tool(move |_| huge());
        agent.history = vec![crate::kit::Item::User(huge())];
        for number in 0..14 {
            agent.take(Say::run(&format!("grep name{number} {}", huge())).numbered(100 + number));
        }
        agent
    })
    .await;
    assert_eq!((digest["steps"].as_array().unwrap().len(), &digest["steps"][0]["step"]), (12, &json!(3)));
}

#[tokio::test]
async fn note_after_a_rules_warning_carries_the_advice_even_of_an_unsure_answer() {
    let reviewer = Upstream::model(|_| Say::text(r#"{"stuck": 0.6, "advice": "Read the Makefile."}"#)).await;
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(&upstream, &config(&reviewer, ""));
    let mut agent = Agent::chat(&proxy).after_repeats(3);
    assert_eq!(agent.step().await.action(), "warn");
    proxy.metric_becomes(REVIEWS, &[("result", "healthy")], 1).await;
    agent.step().await;
    assert!(upstream.last().text().contains("Read the Makefile."));
}
