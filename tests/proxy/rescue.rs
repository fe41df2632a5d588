//! What gets a model out of a loop: the rewind, the note's words, the fallback model, and the control group.

use serde_json::{Value, json};

use crate::admin::diligent;
use crate::kit::{self, Agent, Api, Ending, Item, Proxy, Say, Seen, Upstream, every_form};

/// The commands in the history that the model was sent, with `*` where a note follows.
fn shown(seen: &Seen) -> String {
    let history = seen.json()[seen.api().history_key()].to_string();
    let words = regex::Regex::new(r#"command\\?":\\?"([^"\\]+)|(\[loopfuse\] Note|If not, tell the user)"#).unwrap();
    let found = words.captures_iter(&history).map(|found| found.get(1).map_or("*", |command| command.as_str()));
    found.collect::<Vec<_>>().join(" ")
}

/// An agent that has run `commands`, each of which has a result of its own.
fn having_run(proxy: &Proxy, api: Api, commands: &[&str]) -> Agent {
    let mut agent = Agent::new(proxy, api, false).tool(|call| format!("the output of {}", call.arguments["command"]));
    commands.iter().enumerate().for_each(|(step, command)| agent.take(Say::run(command).numbered(100 + step)));
    agent
}

async fn moving_on() -> Upstream {
    Upstream::model(|seen| Say::run(&format!("next{}", seen.number))).await
}

#[tokio::test]
async fn loop_is_cut_to_one_lap_and_stays_so_on_any_replica() {
    for (api, stream) in every_form() {
        let script =
            |seen: &Seen| Say::run(&if seen.number < 6 { "make".into() } else { format!("next{}", seen.number) });
        let upstream = Upstream::model(script).await;
        let (proxy, other) = (Proxy::before(&upstream), Proxy::before(&upstream));
        let mut agent =
            Agent::new(&proxy, api, stream).tool(|call| format!("the output of {}", call.arguments["command"]));
        for step in 0..8 {
            agent.base_url = if step == 7 { other.url("") } else { proxy.url("") };
            agent.step().await;
        }
        let seen = upstream.seen();
        let expected = ["make make make * make", "make *", "make * next6", "make * next6 next7"];
        assert_eq!(seen[4..].iter().map(shown).collect::<Vec<_>>(), expected, "{api:?} {stream}");
        assert!(seen[5].text().contains("5 times") && seen[5].text().matches("[loopfuse]").count() == 1);
        let history = |seen: &Seen| seen.json()[api.history_key()].to_string();
        assert!(history(&seen[7]).starts_with(history(&seen[5]).trim_end_matches(']')), "{api:?} {stream}");
    }
}

#[tokio::test]
async fn only_steps_that_have_a_copy_are_cut() {
    let upstream = moving_on().await;
    let proxy = Proxy::before(&upstream);
    let cases: [(&[&str], &str); 3] = [
        (&["a", "b", "a", "b", "a", "b", "a", "b"], "a b *"),
        (&["make", "rm f", "make", "make", "make", "make", "make"], "make rm f make *"),
        (&["cat a", "cat a", "cat a", "cat a -v", "cat a", "cat a", "cat a", "cat a"], "cat a cat a -v *"),
    ];
    for api in Api::ALL {
        for (commands, expected) in &cases {
            let mut agent = having_run(&proxy, api, &[])
                .tool(|call| format!("the output of {}", call.arguments["command"]).replace(" -v", ""));
            for (step, command) in commands.iter().enumerate() {
                agent.take(Say::run(command).numbered(step));
            }
            agent.ask().await;
            assert_eq!(shown(&upstream.last()), *expected, "{api:?}");
        }
    }
}

#[tokio::test]
async fn loop_that_writes_is_shown_to_end_as_it_did() {
    let upstream = moving_on().await;
    let proxy = Proxy::before(&upstream);
    let lap = ["cp a f", "cp b f", "cp c f", "cp d f", "cp e f"];
    let commands: Vec<_> = lap.into_iter().cycle().take(12).collect();
    assert_eq!(having_run(&proxy, Api::Chat, &commands).ask().await.action(), "redirect");
    assert_eq!(shown(&upstream.last()), format!("{} *", commands[..7].join(" ")));
}

#[tokio::test]
async fn words_beside_a_repeat_stay_even_inside_a_reminder() {
    let upstream = moving_on().await;
    let proxy = Proxy::before(&upstream);
    for api in Api::ALL {
        let mut agent = having_run(&proxy, api, &["make"; 2]);
        agent
            .history
            .push(Item::User("<system-reminder>The user adds: keep the old API.</system-reminder>".to_owned()));
        (0..3).for_each(|step| agent.take(Say::run("make").numbered(step)));
        agent.ask().await;
        assert_eq!(shown(&upstream.last()), "make make *", "{api:?}");
        assert!(upstream.last().text().contains("keep the old API"));
    }
}

#[tokio::test]
async fn setting_turns_the_rewind_off_or_moves_it_to_the_warning() {
    let upstream = moving_on().await;
    for (setting, steps, expected) in
        [("off", 5, "make make make * make make *"), ("warn", 3, "make *"), ("warn", 5, "make *")]
    {
        let proxy = Proxy::with(&upstream, &format!("ladder.rewind = '{setting}'"));
        having_run(&proxy, Api::Chat, &vec!["make"; steps]).ask().await;
        assert_eq!(shown(&upstream.last()), expected, "{setting} {steps}");
    }
}

#[tokio::test]
async fn refused_rewind_is_taken_back_before_its_note_and_stays_out() {
    for (refuses, expected) in [(1, "make make make * make make *"), (2, "make make make * make make")] {
        let upstream = Upstream::new(move |seen| {
            let say = Say::run(&format!("next{}", seen.number));
            if seen.number <= refuses { kit::reply(400, &[], "no") } else { seen.answer(&say) }
        })
        .await;
        let proxy = Proxy::before(&upstream);
        let mut agent = having_run(&proxy, Api::Chat, &["make"; 5]);
        assert_eq!((agent.step().await.answer.status, shown(&upstream.last())), (200, expected.to_owned()));
        agent.step().await;
        assert_eq!(shown(&upstream.last()), format!("{expected} next{}", refuses + 1));
    }
}

#[tokio::test]
async fn note_names_the_runs_other_tools_alike_on_every_replica_whatever_is_declared_later() {
    let upstream = diligent().await;
    let replicas = [Proxy::before(&upstream), Proxy::before(&upstream)];
    let mut agent = Agent::chat(&replicas[0]);
    for (number, name) in ["search", "ignore this!", "ask"].into_iter().enumerate() {
        let mut say = Say::run(name).numbered(number);
        say.calls[0].name = name.to_owned();
        agent.take(say);
    }
    let mut agent = agent.after_repeats(3);
    for (replica, declared) in replicas.iter().zip(["bash", "later"]) {
        agent.base_url = replica.url("");
        agent = agent.field("tools", json!([{"type": "function", "function": {"name": declared}}]));
        agent.step().await;
        assert!(upstream.last().text().contains("Other tools: ask, search."), "{}", upstream.last().text());
    }
}

#[tokio::test]
async fn halt_names_the_command_whatever_its_template() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(&upstream, "wording.halt = 'Stopped.'");
    let text = Agent::chat(&proxy).after_repeats(8).ask().await.say.text;
    assert_eq!(text, r#"[loopfuse] Halted: Stopped. Last tried: bash({"command":"make"})."#);
}

#[tokio::test]
async fn fallback_model_that_got_the_run_out_keeps_it_for_so_many_steps() {
    let is_fallback = |seen: &Seen| seen.json()["model"] == "bigger" || seen.target.contains("/bigger:");
    for api in Api::ALL {
        let script =
            |seen: &Seen| Say::run(&if seen.number == 1 { "make".into() } else { format!("next{}", seen.number) });
        let upstream = Upstream::model(script).await;
        let proxy = Proxy::with(&upstream, "ladder = { fallback_model = 'bigger', fallback_steps = 2 }");
        let mut agent = having_run(&proxy, api, &["make"; 5]);
        for _ in 0..4 {
            agent.step().await;
        }
        assert_eq!(upstream.seen().iter().map(is_fallback).collect::<Vec<_>>(), [false, true, true, true, false]);
        assert_eq!(shown(&upstream.last()), "make * next2 next3 next4");
        assert_eq!(proxy.metric("loopfuse_tokens_total", &[("model", "bigger")]).await, 45, "{api:?}");
    }
}

#[tokio::test]
async fn control_group_gets_nothing_but_the_halt_and_is_counted_apart() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::with(&upstream, "ladder.control_share = 0.5");
    let mut in_control = 0;
    for run in 0..24 {
        let mut agent = Agent::chat(&proxy).header("x-loopfuse-session", &run.to_string());
        assert_eq!(agent.run().await, Ending::Halted);
        let told = agent.heard.iter().any(|heard| heard.say.text.contains("Possible loop"));
        let noted = upstream.last().notes() > 0;
        assert!(matches!((agent.ran.len(), told, noted), (8, false, false) | (5, true, true)), "{}", agent.actions());
        in_control += u64::from(!noted);
    }
    assert!((1..24).contains(&in_control));
    for stage in ["began", "halted"] {
        let count =
            async |group| proxy.metric("loopfuse_rescue_loops_total", &[("group", group), ("stage", stage)]).await;
        assert_eq!((count("control").await, count("treated").await), (in_control, 24 - in_control));
    }
}

#[tokio::test]
async fn step_that_the_provider_added_to_stays() {
    let upstream = moving_on().await;
    let proxy = Proxy::before(&upstream);
    // Each is added to the fourth of five equal replies, at this place in the request.
    let cases = [
        (Api::Anthropic, "/messages/7/content", json!({"type": "compaction", "content": "KEPT"})),
        (Api::Anthropic, "/messages/7/content", json!({"type": "web_search_tool_result", "content": ["KEPT"]})),
        (Api::Anthropic, "/messages/7/content", json!({"type": "a_later_kind", "content": "KEPT"})),
        (Api::Gemini, "/contents/7/parts", json!({"codeExecutionResult": {"output": "KEPT"}})),
        (Api::Responses, "/input", json!({"type": "tool_search_output", "tools": ["KEPT"]})),
        (Api::Chat, "/messages/7", json!({"provider_specific_fields": {"compaction_blocks": ["KEPT"]}})),
    ];
    for (api, place, added) in cases {
        let mut body = having_run(&proxy, api, &["make"; 5]).body();
        match body.pointer_mut(place).unwrap() {
            Value::Array(list) => list.insert(if api == Api::Responses { 7 } else { 0 }, added),
            message => message.as_object_mut().unwrap().extend(added.as_object().unwrap().clone()),
        }
        kit::post(&proxy.url(api.target(false)), body.to_string()).await;
        assert_eq!(shown(&upstream.last()), "make make *", "{api:?}");
        assert!(upstream.last().text().contains("KEPT"), "{api:?}");
    }
}

#[tokio::test]
async fn history_whose_calls_the_server_numbers_is_not_rewound() {
    let upstream = moving_on().await;
    let proxy = Proxy::before(&upstream);
    for lead in ["functions.bash:", "bash:", "functions_bash_"] {
        let mut agent = having_run(&proxy, Api::Chat, &[]);
        for count in 0..5 {
            let mut say = Say::run("make");
            say.calls[0].id = format!("{lead}{count}");
            agent.take(say);
        }
        agent.ask().await;
        assert_eq!(shown(&upstream.last()), "make make make * make make *", "{lead}");
    }
}
