//! Webhooks: signed, once per incident and rung, retried, and never in the way of traffic.

use ring::hmac;
use serde_json::json;

use crate::kit::{Agent, Ending, Proxy, Seen, Upstream, reply};

const WEBHOOKS: &str = "loopfuse_webhooks_total";

/// The settings that send webhooks to `receiver`.
pub fn webhook(receiver: &Upstream) -> String {
    format!("[[webhooks]]\nurl = '{}/hook/private-token'\nsecret = 'signing-key'\n", receiver.url())
}

/// The rung of each delivery so far.
pub fn actions(receiver: &Upstream) -> Vec<String> {
    receiver.seen().iter().map(|seen| seen.json()["action"].as_str().unwrap().to_owned()).collect()
}

fn is_signed(delivery: &Seen) -> bool {
    let digits = delivery.headers["x-loopfuse-signature"].to_str().unwrap().strip_prefix("sha256=").unwrap();
    let tag: Vec<u8> = (0..64).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect();
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, b"signing-key"), &delivery.body, &tag).is_ok()
}

#[tokio::test]
async fn each_rung_is_announced_once_signed_and_in_order() {
    let receiver = Upstream::new(|_| reply(204, &[], "")).await;
    let mut proxy = Proxy::with(&Upstream::stuck().await, &webhook(&receiver));
    let mut agent = Agent::chat(&proxy).header("x-loopfuse-session", "nightly");
    assert_eq!(agent.run().await, Ending::Halted);
    agent.ask().await;
    // Shutdown empties the queue, so nothing can arrive after it.
    proxy.signal(rustix::process::Signal::TERM);
    proxy.exit().await;

    assert_eq!(actions(&receiver), ["warn", "redirect", "halt"]);
    assert!(receiver.seen().iter().all(is_signed));
    let (delivery, event) = (receiver.last(), receiver.last().json());
    assert_eq!((&event["version"], &event["incident"]["session"]), (&json!(1), &json!("nightly")));
    assert_eq!(event["id"], format!("{}-halt", event["incident"]["id"].as_str().unwrap()));
    assert_eq!(event["url"], proxy.admin_url(&format!("/#/incidents/{}", event["incident"]["id"].as_str().unwrap())));
    assert_eq!(event["id"], delivery.headers["x-loopfuse-event"].to_str().unwrap());
}

#[tokio::test]
async fn failed_delivery_is_sent_again_unchanged() {
    let receiver = Upstream::new(|seen| reply(if seen.number == 1 { 503 } else { 200 }, &[], "")).await;
    let proxy = Proxy::with(&Upstream::stuck().await, &(webhook(&receiver) + "actions = ['halt']"));
    Agent::chat(&proxy).run().await;

    proxy.metric_becomes(WEBHOOKS, &[("result", "sent")], 1).await;
    assert_eq!(actions(&receiver), ["halt", "halt"]);
    assert_eq!(receiver.seen()[0].body, receiver.last().body);
}

#[tokio::test]
async fn refusal_is_counted_and_logged_without_the_urls_path() {
    let receiver = Upstream::new(|_| reply(404, &[], "")).await;
    let proxy = Proxy::with(&Upstream::stuck().await, &webhook(&receiver));
    Agent::chat(&proxy).run().await;

    proxy.metric_becomes(WEBHOOKS, &[("result", "failed")], 3).await;
    proxy.logs("it answered 404", 3).await;
    assert!(!proxy.log().contains("private-token"), "{}", proxy.log());
}

#[tokio::test]
async fn silent_receiver_holds_up_neither_traffic_nor_other_receivers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let receiver = Upstream::new(|_| reply(200, &[], "")).await;
    let config = format!("[[webhooks]]\nurl = 'http://{}'\n{}", silent.local_addr().unwrap(), webhook(&receiver));
    let proxy = Proxy::with(&Upstream::stuck().await, &config);

    assert_eq!(Agent::chat(&proxy).run().await, Ending::Halted);
    proxy.metric_becomes(WEBHOOKS, &[("result", "sent")], 3).await;
    assert_eq!(proxy.metric(WEBHOOKS, &[("result", "failed")]).await, 0);
}

#[tokio::test]
async fn slack_gets_only_its_owners_enforced_halts_with_a_link() {
    let receiver = Upstream::new(|_| reply(200, &[], "ok")).await;
    let config = format!(
        "clients.owner_header = 'x-team'\nadmin.url = 'http://127.0.0.1:0/fuse/'\n\
         policies = [{{ name = 'trial', match.header.x-team = 'ads-trial', mode = 'observe' }}]\n\
         {}actions = ['halt']\nmode = 'enforce'\nowners = 'ads-*'\nformat = 'slack'",
        webhook(&receiver)
    );
    let proxy = Proxy::with(&Upstream::stuck().await, &config);
    for team in ["search", "ads-trial", "ads-eu"] {
        Agent::chat(&proxy).header("x-team", team).header("x-loopfuse-session", team).after_repeats(8).ask().await;
    }

    proxy.metric_becomes(WEBHOOKS, &[("result", "sent")], 1).await;
    let (message, incidents) = (receiver.seen()[0].json(), crate::admin::incidents(&proxy, "owner=ads-eu").await);
    let text = message["text"].as_str().unwrap();
    let link =
        format!("<http://127.0.0.1:0/fuse/#/incidents/{}|Open the incident>", incidents[0]["id"].as_str().unwrap());
    assert!(text.starts_with("*loopfuse halted an agent* of `ads-eu`") && text.ends_with(&link), "{text}");
}
