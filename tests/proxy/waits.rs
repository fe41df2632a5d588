//! What the clock and the roles of messages say about waits and repeated turns.

use serde_json::json;

use crate::kit::{Agent, Ending, Proxy, Say, Upstream, request};

#[tokio::test]
async fn call_that_blocks_is_a_wait_unless_it_fails() {
    for (result, actions) in [("web 0/3 replicas", "- - - - - - - -"), ("Error: no cluster", "- - - warn warn halt")] {
        let upstream = Upstream::model(|_| Say::run("./deployctl get web")).await;
        let proxy = Proxy::with(&upstream, "detectors.poll.blocking = '1ns'");
        let mut agent = Agent::chat(&proxy).tool(move |_| result.to_owned());
        for _ in actions.split(' ') {
            agent.step().await;
        }
        assert_eq!(agent.actions(), actions);
    }
}

#[tokio::test]
async fn command_can_be_named_a_wait_and_a_profile_that_names_no_tool_is_warned_about() {
    let upstream = Upstream::model(|_| Say::run("./deployctl get web")).await;
    let config = "commands.'./deployctl get *' = { kind = 'wait', halt = 12 }\ntools.'Bash(ls *)'.halt = 0";
    let proxy = Proxy::with(&upstream, config);
    let mut agent = Agent::chat(&proxy).tool(|_| "web 0/3 replicas".to_owned());
    assert_eq!((agent.run().await, agent.ran.len()), (Ending::Halted, 12));
    proxy.logs("cannot match any tool's name", 1).await;
}

#[tokio::test]
async fn slow_stop_hook_is_no_heartbeat_and_a_developers_counter_is_no_human() {
    for role in ["user", "developer"] {
        let upstream = Upstream::model(|_| Say::text("Still blocked.")).await;
        let proxy = Proxy::with(&upstream, if role == "user" { "ladder.idle_gap = '0s'" } else { "" });
        let (mut messages, mut actions) = (vec![json!({"role": "user", "content": "Ship it."})], Vec::new());
        for turn in 1..=9 {
            let body = json!({"model": "m", "messages": messages}).to_string();
            let answer = request("POST", &proxy.url("/v1/chat/completions"), &[], body).await;
            actions.push(answer.header("x-loopfuse-action").unwrap_or("-").to_owned());
            let text =
                if role == "user" { "Stop hook feedback: go on".to_owned() } else { format!("Tokens used: {turn}") };
            messages.extend([
                json!({"role": "assistant", "content": "Still blocked."}),
                json!({"role": role, "content": text}),
            ]);
        }
        assert_eq!((&*actions[2], &*actions[3], &*actions[8]), ("-", "warn", "halt"), "{role}: {actions:?}");
    }
}
