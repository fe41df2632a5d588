//! Withholding, asking again, and the guards on a reply, in every API.

use serde_json::{Value, json};

use crate::kit::{self, Agent, Answer, Api, Ending, Proxy, Say, Seen, Upstream, every_form};

const REASKS: &str = "loopfuse_reasks_total";

fn temperature(seen: &Seen) -> Value {
    let body = seen.json();
    let settings = body.get("generationConfig").or_else(|| body.get("options")).unwrap_or(&body);
    settings["temperature"].clone()
}

#[tokio::test]
async fn reply_that_does_something_new_is_delivered_as_it_came() {
    for (api, stream) in every_form() {
        let upstream = Upstream::model(|seen| Say::run(if seen.number < 7 { "make" } else { "ls" })).await;
        let proxy = Proxy::before(&upstream);
        let mut agent = Agent::new(&proxy, api, stream);
        for _ in 0..6 {
            agent.step().await;
        }
        let (last, say) = (&agent.heard[5], Say::run("ls"));
        let expected = if stream { say.events(api, 7).concat() } else { say.body(api, 7).to_string() };
        assert_eq!((last.answer.text(), last.action()), (expected, "redirect"), "{api:?} {stream}");
        assert_eq!(proxy.metric("loopfuse_tokens_total", &[("spent", "discarded")]).await, 15, "{api:?} {stream}");
    }
}

#[tokio::test]
async fn re_ask_raises_the_temperature_and_takes_the_fallback_model_for_that_request_only() {
    for api in Api::ALL {
        let upstream = Upstream::model(|seen| Say::run(if seen.number < 3 { "make" } else { "ls" })).await;
        let proxy = Proxy::with(&upstream, "ladder.fallback_model = 'bigger'");
        let mut agent = Agent::new(&proxy, api, false).after_repeats(5).tool(|_| "Makefile.in".to_owned());
        agent.step().await;
        agent.step().await;
        let seen = upstream.seen();
        assert_eq!(seen.iter().map(temperature).collect::<Vec<_>>(), [0.2, 0.5, 0.8, 0.2], "{api:?}");
        let fallback: Vec<_> =
            seen.iter().map(|seen| seen.json()["model"] == "bigger" || seen.target.contains("/bigger:")).collect();
        assert_eq!(fallback, [false, true, true, false], "{api:?}");
    }
}

#[tokio::test]
async fn request_that_cannot_change_is_asked_again_only_once() {
    for fields in [("temperature", json!(null)), ("reasoning_effort", json!("high"))] {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::before(&upstream);
        assert_eq!(Agent::chat(&proxy).field(fields.0, fields.1).run().await, Ending::Halted);
        let seen = upstream.seen();
        assert_eq!((seen.len(), &seen[5].body), (7, &seen[6].body));
    }
}

#[tokio::test]
async fn held_stream_gets_keep_alives_and_still_ends_validly() {
    for api in Api::ALL {
        for (second, expected) in [("make", "[loopfuse] Halted"), ("ls", "")] {
            let (upstream, mut feeds) = Upstream::streaming().await;
            let config = "server = { hold_headers = '0s', keep_alive = '10ms' }\nladder.blocked_attempts = 2";
            let proxy = Proxy::with(&upstream, config);
            let mut response = Agent::new(&proxy, api, true).after_repeats(5).send().await;
            let mut beats = Vec::new();
            for _ in 0..2 {
                let frame = http_body_util::BodyExt::frame(response.body_mut()).await;
                beats.extend(frame.unwrap().unwrap().into_data().unwrap());
            }
            for (number, command) in [(1, "make"), (2, second)] {
                feeds.recv().await.unwrap().send(Say::run(command).events(api, number).concat());
            }
            let text = String::from_utf8(beats).unwrap() + &Answer::read(response).await.text();
            let say = api.hear(&text);
            assert!(
                say.text.starts_with(expected) && say.calls.len() == usize::from(second == "ls"),
                "{api:?}: {text}"
            );
            assert_eq!(text.matches("event: response.created").count(), usize::from(api == Api::Responses));
        }
    }
}

#[tokio::test]
async fn refused_note_is_taken_back_once_and_stays_out() {
    let upstream = Upstream::new(|seen| match seen.notes() {
        0 => seen.answer(&Say::run("ls")),
        _ => kit::json_reply(422, &json!({"detail": "unexpected content"})),
    })
    .await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::chat(&proxy).after_repeats(3).tool(|_| "Makefile.in".to_owned());
    assert_eq!((agent.step().await.answer.status, agent.step().await.answer.status), (200, 200));
    assert_eq!(upstream.seen().iter().map(Seen::notes).collect::<Vec<_>>(), [1, 0, 0]);
    assert_eq!(proxy.metric(REASKS, &[("reason", "refused")]).await, 1);
    assert_eq!(agent.heard[0].say.text, "", "the notice would say that the model was told");
}

#[tokio::test]
async fn passing_500_takes_back_no_note_that_the_provider_had_accepted() {
    let upstream = Upstream::new(|seen| match seen.number {
        2 => kit::reply(500, &[], "try later"),
        number => seen.answer(&Say::run(&format!("cat {number}"))),
    })
    .await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::chat(&proxy).after_repeats(3).tool(|call| format!("contents of {}", call.arguments));
    for status in [200, 500, 200] {
        assert_eq!(agent.step().await.answer.status, status);
    }
    assert_eq!(upstream.seen().iter().map(Seen::notes).collect::<Vec<_>>(), [1, 1, 1]);
}

#[tokio::test]
async fn client_gets_the_first_500_when_the_resend_is_refused() {
    let upstream = Upstream::new(|seen| kit::reply(if seen.number == 1 { 500 } else { 400 }, &[], "no")).await;
    let proxy = Proxy::before(&upstream);
    assert_eq!((Agent::chat(&proxy).after_repeats(3).ask().await.answer.status, upstream.calls()), (500, 2));
}

#[tokio::test]
async fn refused_hint_stays_out_and_the_ladder_goes_on() {
    let upstream = Upstream::new(|seen| {
        if seen.text().contains("Do not loop.") {
            kit::reply(400, &[], "no system role")
        } else {
            seen.answer(&Say::run("make"))
        }
    })
    .await;
    let proxy = Proxy::with(&upstream, "ladder.prevention_hint = true\nwording.hint = 'Do not loop.'");
    assert_eq!(Agent::chat(&proxy).run().await, Ending::Halted);
    assert_eq!(proxy.metric(REASKS, &[("reason", "refused")]).await, 2);
}

#[tokio::test]
async fn only_the_first_attempt_has_the_clients_idempotency_key() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    Agent::chat(&proxy).after_repeats(5).header("idempotency-key", "k").ask().await;
    let keyed: Vec<_> = upstream.seen().iter().map(|seen| seen.headers.contains_key("idempotency-key")).collect();
    assert_eq!(keyed, [true, false, false]);
}

#[tokio::test]
async fn error_that_is_not_about_our_change_reaches_the_client_after_one_resend() {
    let upstream = Upstream::new(|_| kit::reply(400, &[], "context too long")).await;
    let proxy = Proxy::before(&upstream);
    let answer = Agent::chat(&proxy).after_repeats(3).ask().await.answer;
    assert_eq!((answer.status, answer.text().as_str(), upstream.calls()), (400, "context too long", 2));
}

#[tokio::test]
async fn refused_fallback_model_is_dropped_and_the_note_kept() {
    let upstream = Upstream::new(|seen| match seen.json()["model"].as_str() {
        Some("m") => seen.answer(&Say::run(if seen.number == 1 { "make" } else { "ls" })),
        _ => kit::reply(404, &[], "no such model"),
    })
    .await;
    let proxy = Proxy::with(&upstream, "ladder.fallback_model = 'gone'");
    let heard = Agent::chat(&proxy).after_repeats(5).ask().await;
    assert_eq!(heard.say, Say::run("ls").numbered(3));
    assert_eq!((temperature(&upstream.last()), upstream.last().notes()), (json!(0.2), 1));
}

#[tokio::test]
async fn burst_is_blocked_whatever_its_results_and_halts_after_three_blocks() {
    for (api, stream) in every_form() {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::with(&upstream, "burst = { enabled = true, within = '1h' }");
        let mut agent = Agent::new(&proxy, api, stream).tool(|call| format!("news of {}", call.id));
        assert_eq!(agent.run().await, Ending::Halted, "{api:?} {stream}");
        assert_eq!((agent.ran.len(), upstream.calls(), upstream.last().notes()), (2, 5, 1), "{api:?} {stream}");
        assert_eq!(agent.heard[2].answer.header("x-loopfuse-detector"), Some("burst"));
    }
}

#[tokio::test]
async fn note_of_a_burst_stays_though_no_history_implies_it() {
    let upstream =
        Upstream::model(|seen| Say::run(&if seen.number < 4 { "make".into() } else { format!("cat {}", seen.number) }))
            .await;
    let proxy = Proxy::with(&upstream, "burst = { enabled = true, within = '1h' }");
    let mut agent = Agent::chat(&proxy).tool(|call| format!("news of {}", call.id));
    for _ in 0..5 {
        agent.step().await;
    }
    assert_eq!(agent.actions(), "- - redirect - -");
    assert_eq!(upstream.seen().iter().map(Seen::notes).collect::<Vec<_>>(), [0, 0, 0, 1, 1, 1]);
}

#[tokio::test]
async fn vacuous_answer_is_asked_again_once() {
    for (api, stream) in every_form() {
        for second in ["Here it is.", " ?"] {
            let upstream =
                Upstream::model(move |seen| Say::text(if seen.number == 1 { "...\n" } else { second })).await;
            let proxy = Proxy::before(&upstream);
            let heard = Agent::new(&proxy, api, stream).ask().await;
            assert_eq!((heard.say.text.as_str(), upstream.calls()), (second, 2), "{api:?} {stream}");
            assert_eq!(proxy.metric(REASKS, &[("reason", "vacuous")]).await, 1);
        }
    }
}

#[tokio::test]
async fn vacuous_answer_is_delivered_when_asking_again_fails() {
    for stream in [false, true] {
        let upstream = Upstream::new(|seen| match seen.number {
            1 => seen.answer(&Say::text("...")),
            _ => kit::reply(429, &[], "slow down"),
        })
        .await;
        let proxy = Proxy::before(&upstream);
        assert_eq!(Agent::new(&proxy, Api::Chat, stream).ask().await.say.text, "...");
    }
}

#[tokio::test]
async fn runaway_stream_is_cut_and_its_upstream_closed() {
    for api in Api::ALL {
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxy = Proxy::before(&upstream);
        let response = Agent::new(&proxy, api, true).send().await;
        let feed = feeds.recv().await.unwrap();
        Say::text(&"I will check it again. ".repeat(1000))
            .events(api, 1)
            .into_iter()
            .take(400)
            .for_each(|event| feed.send(event));
        let text = Answer::read(response).await.text();
        feed.closed().await;
        assert!(api.hear(&text).text.len() < 4500 && api.hear(&text).text.contains("\n[loopfuse]"), "{api:?}: {text}");
        assert_eq!(proxy.metric("loopfuse_requests_total", &[("outcome", "cut")]).await, 1);
        assert_eq!(proxy.metric("loopfuse_detections_total", &[("detector", "runaway")]).await, 1);
    }
}

#[tokio::test]
async fn flood_is_cut_at_a_call_boundary_and_distinct_calls_pass() {
    for (api, stream) in every_form() {
        for (period, delivered) in [(1, 9), (3, 6), (60, 60)] {
            let flood = (0..60).fold(Say::default(), |say, n| say.and_call("read", json!({"path": n % period})));
            let upstream = Upstream::model(move |_| flood.clone()).await;
            let proxy = Proxy::before(&upstream);
            assert_eq!(
                Agent::new(&proxy, api, stream).ask().await.say.calls.len(),
                delivered,
                "{api:?} {stream} {period}"
            );
        }
    }
}

#[tokio::test]
async fn prevention_hint_is_in_the_system_prompt_from_the_first_request_on() {
    for api in Api::ALL {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::with(&upstream, "ladder.prevention_hint = true\nwording.hint = 'Do not loop.'");
        let mut agent = Agent::new(&proxy, api, false);
        agent.step().await;
        agent.step().await;
        let system = |seen: &Seen| {
            let first = "/messages/0/content";
            let pointer = [first, "/instructions", "/system", "/systemInstruction/parts/0/text", first][api as usize];
            seen.json().pointer(pointer).cloned()
        };
        // A system message would replace the one in an Ollama model's Modelfile.
        let task = if api == Api::Ollama { "Fix the build.\n\n" } else { "" };
        assert_eq!(
            upstream.seen().iter().map(system).collect::<Vec<_>>(),
            vec![Some(json!(format!("{task}[loopfuse] Do not loop."))); 2]
        );
    }
}

#[tokio::test]
async fn reply_with_several_choices_is_only_observed() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let heard = Agent::chat(&proxy).after_repeats(5).field("n", json!(2)).ask().await;
    assert_eq!((heard.say, upstream.calls()), (Say::run("make").numbered(1), 1));
}
