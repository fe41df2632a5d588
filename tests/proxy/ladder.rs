//! Warning, redirecting, halting and releasing, in every API.

use serde_json::json;

use crate::kit::{Agent, Api, Ending, Item, Proxy, Say, Upstream, every_form};

const DETECTIONS: &str = "loopfuse_detections_total";

#[tokio::test]
async fn stuck_agent_runs_its_call_five_times_for_eight_model_calls() {
    for (api, stream) in every_form() {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::before(&upstream);
        let mut agent = Agent::new(&proxy, api, stream);
        assert_eq!(agent.run().await, Ending::Halted, "{api:?} {stream}");
        assert_eq!(agent.actions(), "- - - warn warn halt", "{api:?} {stream}");
        assert_eq!((agent.ran.len(), upstream.calls()), (5, 8), "{api:?} {stream}");
        let notes: Vec<_> = upstream.seen().iter().map(crate::kit::Seen::notes).collect();
        assert_eq!(notes, [0, 0, 0, 1, 1, 1, 1, 1], "{api:?} {stream}");
        let noticed: Vec<_> =
            agent.heard.iter().map(|heard| heard.say.text.contains("[loopfuse] Possible loop")).collect();
        assert_eq!(noticed, [false, false, false, true, false, false], "{api:?} {stream}");
        for action in ["warn", "redirect", "halt"] {
            let labels = [("detector", "repeat"), ("action", action), ("mode", "enforce")];
            assert_eq!(proxy.metric(DETECTIONS, &labels).await, 1, "{api:?} {stream} {action}");
        }
        proxy.logs("loop detected", 3).await;
    }
}

#[tokio::test]
async fn healthy_run_is_not_touched() {
    for (api, stream) in every_form() {
        let script = |number| if number < 12 { Say::run(&format!("cat file{number}")) } else { Say::text("Done.") };
        let upstream = Upstream::model(move |seen| script(seen.number)).await;
        let proxy = Proxy::before(&upstream);
        let mut agent = Agent::new(&proxy, api, stream).tool(|call| format!("contents of {}", call.id));
        for number in 1..=12 {
            let sent = agent.body().to_string();
            let heard = agent.step().await;
            let say = script(number);
            let expected = if stream { say.events(api, number).concat() } else { say.body(api, number).to_string() };
            assert_eq!((upstream.last().text(), heard.answer.text(), heard.action()), (sent, expected, "-"));
        }
        assert_eq!(proxy.metric("loopfuse_requests_total", &[("outcome", "ok")]).await, 12);
    }
}

#[tokio::test]
async fn note_keeps_its_bytes_and_its_place() {
    for api in Api::ALL {
        let upstream = Upstream::model(|seen| Say::run(&format!("cat file{}", seen.number))).await;
        let proxy = Proxy::before(&upstream);
        let mut agent = Agent::new(&proxy, api, false).after_repeats(3).tool(|call| format!("contents of {}", call.id));
        for _ in 0..6 {
            agent.step().await;
        }
        assert_eq!(agent.actions(), "warn - - - - -", "{api:?}");
        let histories: Vec<_> = upstream.seen().iter().map(|seen| seen.json()[api.history_key()].clone()).collect();
        for pair in histories.windows(2) {
            assert!(pair[1].as_array().unwrap().starts_with(pair[0].as_array().unwrap()), "{api:?}: {pair:#?}");
        }
        assert_eq!(upstream.last().notes(), 1);
        assert_eq!(proxy.metric("loopfuse_loops_ended_total", &[("end", "recovered")]).await, 1);
    }
}

#[tokio::test]
async fn without_the_redirect_rung_the_eighth_repeat_halts() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(&upstream, "ladder.blocked_attempts = 0");
    let mut agent = Agent::chat(&proxy);
    assert_eq!(agent.run().await, Ending::Halted);
    assert_eq!((agent.ran.len(), upstream.calls()), (8, 8));
}

#[tokio::test]
async fn replicas_that_share_nothing_agree_at_every_step() {
    let upstream = Upstream::stuck().await;
    let (warm, config) = (Proxy::with(&upstream, "ladder.blocked_attempts = 0"), "ladder.blocked_attempts = 0");
    let mut agent = Agent::chat(&warm).tool(|_| "error: no such target\n".repeat(100));
    for _ in 0..9 {
        let cold = Proxy::with(&upstream, config);
        agent.base_url = cold.url("");
        let (there, sent_there) = (agent.ask().await, upstream.last().text());
        agent.base_url = warm.url("");
        let here = agent.step().await;
        assert_eq!(
            (here.action(), &here.say.text, upstream.last().text()),
            (there.action(), &there.say.text, sent_there)
        );
    }
    assert_eq!(agent.actions(), "- - - warn warn redirect redirect redirect halt");
    assert_eq!(warm.metric("loopfuse_memo_lookups_total", &[("result", "hit")]).await, 7);
}

#[tokio::test]
async fn retries_of_one_request_are_no_steps() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let agent = Agent::chat(&proxy).after_repeats(3);
    for _ in 0..10 {
        assert_eq!(agent.ask().await.action(), "warn");
    }
    assert_eq!(proxy.metric(DETECTIONS, &[]).await, 1);
}

#[tokio::test]
async fn halted_conversation_that_keeps_knocking_gets_errors_and_costs_nothing() {
    for (api, stream) in every_form() {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::before(&upstream);
        let mut agent = Agent::new(&proxy, api, stream);
        agent.run().await;
        let with_halt_message = agent.tell("<system-reminder>Keep going.</system-reminder>").ask().await.answer;
        agent.history.truncate(agent.history.len() - 2);
        for answer in [with_halt_message, agent.ask().await.answer] {
            assert_eq!((answer.status, answer.header("x-should-retry")), (403, Some("false")), "{api:?} {stream}");
            assert!(answer.text().contains("loop_detected"), "{}", answer.text());
            let error = &answer.json()["error"];
            assert!(error.as_str().or(error["message"].as_str()).unwrap().starts_with("[loopfuse] Halted: The same"));
        }
        assert_eq!((upstream.calls(), proxy.metric(DETECTIONS, &[("action", "halt")]).await), (8, 1));
    }
}

#[tokio::test]
async fn halt_is_an_error_where_text_would_not_stop_the_client() {
    let upstream = Upstream::stuck().await;
    let (proxy, strict) = (Proxy::before(&upstream), Proxy::with(&upstream, "ladder.halt_form = 'error'"));
    let agent = |proxy, key: &str| Agent::chat(proxy).after_repeats(8).header("authorization", key);
    let cases = [
        (agent(&proxy, "a"), 200),
        (agent(&proxy, "a").header("x-stainless-retry-count", "1"), 200),
        (agent(&proxy, "a"), 403),
        (agent(&proxy, "b").field("tool_choice", json!("required")), 403),
        (agent(&proxy, "c").field("response_format", json!({"type": "json_object"})), 403),
        (agent(&proxy, "f").header("x-loopfuse-halt", "error"), 403),
        (agent(&proxy, "g").header("x-loopfuse-halt", "auto"), 200),
        (agent(&strict, "d"), 403),
        (agent(&strict, "e").header("user-agent", "codex_exec/1.0"), 400),
    ];
    for (index, (agent, status)) in cases.iter().enumerate() {
        let heard = agent.ask().await;
        assert_eq!((heard.answer.status, heard.action()), (*status, "halt"), "case {index}");
        assert_eq!(heard.answer.header("x-loopfuse-detector"), Some("repeat"));
    }
    assert_eq!(upstream.calls(), 0);
}

#[tokio::test]
async fn text_style_agent_gets_notes_then_an_error_and_nothing_is_withheld() {
    let action = "Let me build it.\n```bash\nmake\n```";
    let upstream = Upstream::model(move |_| Say::text(action)).await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::chat(&proxy).field("tools", json!(null));
    while agent.step().await.answer.status == 200 {
        assert_eq!(agent.heard.last().unwrap().say.text, action);
        agent.tell("<returncode>2</returncode>\n<output>make: *** No rule to make target.</output>");
    }
    assert_eq!(agent.actions(), "- - - warn warn redirect redirect redirect halt");
    assert_eq!((upstream.calls(), upstream.last().notes()), (8, 1));
}

#[tokio::test]
async fn human_turn_releases_on_probation_three_times_and_then_only_for_other_work() {
    for (api, stream) in every_form() {
        let upstream =
            Upstream::model(|seen| Say::run(if seen.text().contains("README") { "ls" } else { "make" })).await;
        let proxy = Proxy::before(&upstream);
        let mut agent = Agent::new(&proxy, api, stream);
        agent.run().await;
        for (release, words) in
            ["I fixed it, retry.", "Now it is really fixed.", "Once more, please."].iter().enumerate()
        {
            assert_eq!(agent.tell(words).run().await, Ending::Halted, "{api:?} {stream}");
            assert_eq!((agent.ran.len(), upstream.calls()), (6 + release, 9 + release), "{api:?} {stream}");
        }
        assert!(agent.heard.last().unwrap().say.text.contains("type a different task"));
        assert_eq!((agent.tell("And again.").run().await, agent.ran.len()), (Ending::Halted, 8));
        assert_eq!((upstream.calls(), proxy.metric(DETECTIONS, &[("action", "halt")]).await), (12, 5));
        assert_eq!(agent.tell("Write the README instead.").step().await.say.calls[0].arguments["command"], "ls");
    }
}

#[tokio::test]
async fn released_conversation_goes_on_when_the_result_has_changed() {
    let upstream = Upstream::model(|seen| if seen.number <= 9 { Say::run("make") } else { Say::text("Built.") }).await;
    let proxy = Proxy::with(&upstream, "ladder.halt_form = 'error'");
    let mut agent = Agent::chat(&proxy);
    assert_eq!(agent.run().await, Ending::Error(403));
    let mut agent = agent.tool(|_| "Build finished.".to_owned());
    assert_eq!(agent.tell("I added the Makefile.").run().await, Ending::Done("Built.".to_owned()));
    assert_eq!(upstream.last().notes(), 1);
}

#[tokio::test]
async fn compaction_of_a_halted_conversation_is_answered_by_the_model() {
    let upstream = Upstream::model(|_| Say::text("A summary.")).await;
    let proxy = Proxy::before(&upstream);
    let mut by_text = Agent::new(&proxy, Api::Anthropic, true).after_repeats(8);
    by_text.tell("CRITICAL: Respond with TEXT ONLY. Summarise.");
    let by_header = Agent::new(&proxy, Api::Responses, true).after_repeats(8);
    for agent in [by_text, by_header.header("x-codex-turn-metadata", r#"{"request_kind":"compaction"}"#)] {
        assert_eq!(agent.ask().await.say.text, "A summary.");
    }
}

#[tokio::test]
async fn observed_halt_does_not_say_that_the_model_was_told() {
    let proxy = Proxy::with(&Upstream::stuck().await, "mode = 'observe'\nladder.blocked_attempts = 1");
    Agent::chat(&proxy).after_repeats(5).ask().await;
    let reason = proxy.api("/api/incidents", None).await.json()["incidents"][0]["reason"].to_string();
    assert!(reason.contains("The model tried it once more."), "{reason}");
}

#[tokio::test]
async fn observe_mode_counts_the_same_verdicts_and_changes_no_byte() {
    for (api, stream) in every_form() {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::with(&upstream, "mode = 'observe'\nladder.prevention_hint = true");
        let mut agent = Agent::new(&proxy, api, stream);
        for number in 1..=12 {
            let sent = agent.body().to_string();
            let heard = agent.step().await;
            assert_eq!((upstream.last().text(), heard.action()), (sent, "-"));
            assert_eq!(heard.say, Say::run("make").numbered(number));
        }
        for action in ["warn", "redirect", "halt"] {
            assert_eq!(
                proxy.metric(DETECTIONS, &[("action", action), ("mode", "observe")]).await,
                1,
                "{api:?} {action}"
            );
        }
    }
}

#[tokio::test]
async fn request_that_ends_with_a_prefill_keeps_it_last() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::new(&proxy, Api::Anthropic, false).after_repeats(3);
    agent.history.push(Item::Model(Say::text("I will")));
    agent.ask().await;
    let last = |body: serde_json::Value| body["messages"].as_array().unwrap().last().cloned();
    assert_eq!(last(upstream.last().json()), last(agent.body()));
}
