//! Runs that share a key, a name and their first steps never count against each other.

use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::kit::{Agent, Api, Item, Proxy, Say, Upstream};
use crate::replicas::Redis;

const STEPS: usize = 6;
const SHARED_STEPS: usize = 4;

/// How a fleet of healthy runs presents itself.
#[derive(Clone, Debug)]
struct Fleet {
    api: Api,
    /// The header that names the one session, `label` for the base URL, or nothing.
    naming: &'static str,
    /// How call ids are made.
    ids: &'static str,
    /// How each run's opening is made. A run that is `compacted` opens anew with a summary after two steps.
    tasks: &'static str,
    /// Which run goes next, and for how many requests.
    turns: Vec<(usize, usize)>,
}

fn fleets() -> impl Strategy<Value = Fleet> {
    let one_of = |choices: &'static [&'static str]| prop::sample::select(choices);
    let naming = one_of(&["", "label", "x-loopfuse-session", "x-claude-code-session-id"]);
    let turns = prop::collection::vec((0..8_usize, 1..=SHARED_STEPS + 1), 30);
    (
        prop::sample::select(&Api::ALL[..]),
        naming,
        one_of(&["random", "counted", "none"]),
        one_of(&["same", "own", "compacted"]),
        turns,
    )
        .prop_map(|(api, naming, ids, tasks, turns)| Fleet { api, naming, ids, tasks, turns })
}

fn reader(proxy: &Proxy, api: Api) -> Agent {
    Agent::new(proxy, api, false).tool(|call| format!("contents of {}", call.arguments))
}

impl Fleet {
    fn agent(&self, proxy: &Proxy, key: usize, run: usize) -> Agent {
        let mut agent = reader(proxy, self.api).header("authorization", &format!("Bearer {key}"));
        match self.naming {
            "" => {}
            "label" => agent.base_url = proxy.url("/s/eval"),
            header => agent = agent.header(header, "eval"),
        }
        if self.tasks != "same" {
            agent.history = vec![Item::User(format!("Fix ticket {run}."))];
        }
        agent
    }

    fn reply(&self, run: usize, step: usize) -> Say {
        let folder = if step < SHARED_STEPS { 0 } else { run + 1 };
        let mut say = Say::run(&format!("cat {folder}/file{step}"));
        say.calls[0].id = match self.ids {
            "random" => format!("call_{:x}", (run * STEPS + step + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)),
            "counted" => format!("call_{step}"),
            _ => String::new(),
        };
        say
    }
}

#[tokio::test]
async fn any_interleaving_of_healthy_runs_draws_no_finding() {
    let next = Arc::new(Mutex::new(Say::default()));
    let script = Arc::clone(&next);
    let upstream = Upstream::model(move |_| script.lock().unwrap().clone()).await;
    let (proxy, mut runner) = (Proxy::before(&upstream), TestRunner::deterministic());
    for key in 0..40 {
        let fleet = fleets().new_tree(&mut runner).unwrap().current();
        let mut runs: Vec<_> = (0..8).map(|run| (fleet.agent(&proxy, key, run), 0)).collect();
        for run in fleet.turns.iter().flat_map(|&(run, requests)| std::iter::repeat_n(run, requests)) {
            let (agent, step) = &mut runs[run];
            if *step == STEPS {
                continue;
            }
            if fleet.tasks == "compacted" && *step == 2 {
                agent.history = vec![Item::User(format!("Summary of the conversation on ticket {run}."))];
            }
            *next.lock().unwrap() = fleet.reply(run, *step);
            assert_eq!(agent.ask().await.action(), "-", "run {run} at step {step} of {fleet:?}");
            agent.take(fleet.reply(run, *step));
            *step += 1;
        }
    }
    assert_eq!(proxy.metric("loopfuse_detections_total", &[]).await, 0);
}

/// A model without call ids that lists the folder, and then reads the files of the run named in a header.
async fn beginning_alike() -> Upstream {
    Upstream::model(|seen| match seen.text().matches("functionResponse").count() {
        0 => Say::run("ls"),
        _ if seen.headers["x-run"] == "stuck" => Say::run("make"),
        step => Say::run(&format!("cat {}/{step}", seen.headers["x-run"].to_str().unwrap())),
    })
    .await
}

#[tokio::test]
async fn runs_without_call_ids_each_have_their_own_budget_and_all_of_it() {
    let upstream = beginning_alike().await;
    let proxy = Proxy::with(&upstream, "budget.tokens = 60");
    let mut runs = ["a", "b", "c"].map(|name| reader(&proxy, Api::Gemini).header("x-run", name));
    for _ in 0..5 {
        for agent in &mut runs {
            agent.step().await;
        }
    }
    assert_eq!(runs.map(|agent| agent.actions()), ["- - - - halt"; 3]);
}

#[tokio::test]
async fn budget_halt_is_not_inherited_by_a_later_run_with_the_same_steps() {
    let upstream = beginning_alike().await;
    let proxy =
        Proxy::with(&upstream, "policies = [{ name = 'hurried', match.header.x-hurry = '*', budget.time = '1ns' }]");
    let run = || reader(&proxy, Api::Gemini).header("x-run", "a");
    for (mut agent, expected) in [(run().header("x-hurry", "yes"), "- halt"), (run(), "- -")] {
        agent.step().await;
        agent.step().await;
        assert_eq!(agent.actions(), expected);
    }
}

#[tokio::test]
async fn replica_that_has_not_heard_of_a_runs_start_does_not_charge_it_an_earlier_runs_time() {
    let (upstream, redis) = (beginning_alike().await, Redis::stopped());
    let config =
        "budget.time = '1h'\npolicies = [{ name = 'hurried', match.header.x-hurry = '*', budget.time = '1ns' }]";
    let proxy = Proxy::with(&upstream, &(redis.settings() + config));
    let run = || reader(&proxy, Api::Gemini).header("x-run", "a");
    let mut earlier = run();
    earlier.step().await;
    let mut begun_elsewhere = run().header("x-hurry", "yes");
    begun_elsewhere.history = earlier.history.clone();
    earlier.step().await;
    assert_eq!(begun_elsewhere.step().await.action(), "-");

    let mut begun_here = run().header("x-hurry", "yes");
    begun_here.step().await;
    assert_eq!(begun_here.step().await.action(), "halt");
}

#[tokio::test]
async fn operators_halt_of_one_run_spares_another_that_began_alike() {
    let upstream = beginning_alike().await;
    let proxy = Proxy::before(&upstream);
    let [mut stuck, mut healthy] = ["stuck", "healthy"].map(|name| reader(&proxy, Api::Gemini).header("x-run", name));
    for _ in 0..5 {
        stuck.step().await;
    }
    let id = proxy.api("/api/incidents", None).await.json()["incidents"][0]["conversation"].take();
    proxy.api(&format!("/api/conversations/{}/halt", id.as_str().unwrap()), Some(json!({}))).await;
    for _ in 0..6 {
        assert_eq!(healthy.step().await.action(), "-");
    }
    assert_eq!(stuck.step().await.answer.header("x-loopfuse-detector"), Some("operator"));
}
