//! Operators' orders: that they act on what they name, say what is so, and leave a trace.

use serde_json::{Value, json};

use crate::admin::{diligent, healthy, incidents, order};
use crate::kit::{Proxy, Say, Upstream, request};
use crate::record::{latest, looping};

async fn field(proxy: &Proxy, name: &str) -> String {
    latest(proxy, &[name]).await[0].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn operators_halt_keeps_what_looped_and_is_a_real_halt_in_observe_mode() {
    let proxy = Proxy::with(&diligent().await, "mode = 'observe'");
    let agent = looping(&proxy, "nightly", 3);
    agent.ask().await;
    let finding = latest(&proxy, &["tool", "detector", "reason"]).await;

    order(&proxy, "nightly", "halt").await;
    assert_eq!(agent.ask().await.action(), "halt");
    assert_eq!(latest(&proxy, &["tool", "detector", "reason"]).await, finding);
    assert_eq!(latest(&proxy, &["status", "operator_halt"]).await, json!(["halted", "session"]));
    assert_eq!(proxy.metric("loopfuse_detections_total", &[("action", "halt"), ("mode", "enforce")]).await, 1);
}

#[tokio::test]
async fn recovered_run_shows_as_halted_for_as_long_as_an_order_stands() {
    let proxy = Proxy::before(&diligent().await);
    let mut agent = looping(&proxy, "nightly", 3).tool(|call| format!("contents of {}", call.arguments));
    for _ in 0..6 {
        agent.step().await;
    }
    let conversation = field(&proxy, "conversation").await;
    order(&proxy, &conversation, "halt").await;
    assert_eq!(incidents(&proxy, "status=halted").await.len(), 1);
    order(&proxy, &conversation, "release").await;
    assert_eq!(field(&proxy, "status").await, "recovered");
}

#[tokio::test]
async fn release_under_a_halt_of_the_whole_session_is_refused_and_names_it() {
    let proxy = Proxy::before(&Upstream::stuck().await);
    looping(&proxy, "nightly", 8).ask().await;
    order(&proxy, "nightly", "halt").await;

    let path = format!("/api/conversations/{}/release", field(&proxy, "conversation").await);
    let refusal = proxy.api(&path, Some(json!({}))).await;
    assert!(refusal.status == 409 && refusal.text().contains("release nightly"), "{}", refusal.text());
    assert_eq!(field(&proxy, "status").await, "halted");
}

#[tokio::test]
async fn release_of_an_old_incident_leaves_the_newer_one_halted() {
    let proxy = Proxy::before(&Upstream::stuck().await);
    let mut agent = looping(&proxy, "nightly", 3).tool(|call| format!("contents of {}", call.arguments));
    agent.ask().await;
    let old = field(&proxy, "id").await;
    let commands = (0..12).map(|file| format!("cat file{file}")).chain(vec!["cargo test".to_owned(); 8]);
    commands.enumerate().for_each(|(number, command)| agent.take(Say::run(&command).numbered(number)));
    assert_eq!(agent.ask().await.action(), "halt");
    let new = field(&proxy, "id").await;

    assert_eq!(incidents(&proxy, &format!("id={old}")).await[0]["superseded_by"], new);
    for (id, answer, status) in [(old, 409, "halted"), (new, 200, "released")] {
        assert_eq!(proxy.api(&format!("/api/incidents/{id}/release"), Some(json!({}))).await.status, answer);
        assert_eq!(field(&proxy, "status").await, status);
    }
}

#[tokio::test]
async fn only_a_halt_can_be_marked_and_the_latest_mark_holds() {
    let proxy = Proxy::before(&Upstream::stuck().await);
    let mark = async |body| proxy.api(&format!("/api/incidents/{}/mark", field(&proxy, "id").await), Some(body)).await;
    looping(&proxy, "nightly", 3).ask().await;
    assert_eq!(mark(json!({"halt": "wrong"})).await.status, 409);

    looping(&proxy, "nightly", 8).ask().await;
    assert_eq!(mark(json!({})).await.status, 400);
    for (halt, wrong) in [(json!("right"), 0), (json!("wrong"), 1), (Value::Null, 0)] {
        assert_eq!(mark(json!({"halt": halt, "name": "Kim"})).await.json()["mark"]["name"], "Kim");
        assert_eq!(incidents(&proxy, "marked=wrong").await.len(), wrong);
    }
}

#[tokio::test]
async fn orders_and_wrong_secrets_are_logged_as_json_with_who_and_why() {
    let proxy = Proxy::with(&diligent().await, "log.format = 'json'\npolicies = [{ name = 'batch' }]");
    request("GET", &proxy.admin_url("/api/status"), &[("x-admin-secret", "a-near-miss")], "").await;
    let stop = json!({"active": true, "policy": "batch", "name": "Kim", "reason": "a \"bad\"\ndeploy"});
    proxy.api("/api/emergency-stop", Some(stop)).await;
    let headers = [("x-admin-secret", "test-secret"), ("x-forwarded-for", "192.0.2.7")];
    for action in ["halt", "release"] {
        request("POST", &proxy.admin_url(&format!("/api/conversations/job/{action}")), &headers, "").await;
    }

    proxy.logs("an operator released", 1).await;
    let lines: Vec<Value> = proxy.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let logged = |message: &str, fields: &[&str]| -> Value {
        let line = lines.iter().find(|line| line["message"].as_str().unwrap().contains(message)).unwrap();
        fields.iter().map(|field| line[field].clone()).collect()
    };
    assert_eq!(logged("wrong admin secret", &["from"]), json!(["127.0.0.1"]));
    assert_eq!(logged("stopped traffic", &["policy", "name", "reason"]), json!(["batch", "Kim", "a \"bad\"\ndeploy"]));
    assert_eq!(logged("stop changed", &["policies"]), json!(["batch"]));
    assert_eq!(logged("halted a", &["conversation", "forwarded_for"]), json!(["job", "192.0.2.7"]));
    assert!(!proxy.log().contains("near-miss"));

    let kinds = |answer: Value| -> Value {
        answer["orders"].as_array().unwrap().iter().map(|one| one["order"].clone()).collect()
    };
    assert_eq!(kinds(proxy.api("/api/orders", None).await.json()), json!(["release", "halt", "stop"]));
    assert_eq!(kinds(proxy.api("/api/status", None).await.json()), json!(["stop"]));
}

#[tokio::test]
async fn halt_of_a_sessions_name_can_be_limited_to_one_owner() {
    let proxy = Proxy::with(&diligent().await, "clients.owner_header = 'x-team'");
    let action = async |team| healthy(&proxy, "nightly").header("x-team", team).ask().await.action().to_owned();
    let send = async |verb, body| proxy.api(&format!("/api/conversations/nightly/{verb}"), Some(body)).await.status;
    send("halt", json!({"owner": "ads"})).await;
    assert_eq!([action("ads").await, action("search").await], ["halt", "-"]);
    assert_eq!((send("release", json!({})).await, &*action("ads").await), (409, "halt"));
    assert_eq!((send("release", json!({"owner": "ads"})).await, &*action("ads").await), (200, "-"));
}

#[tokio::test]
async fn release_or_resume_that_names_an_order_is_refused_if_a_newer_one_stands() {
    let proxy = Proxy::before(&diligent().await);
    let cases = [
        ("conversations/job/halt", json!({}), "conversations/job/release", json!({})),
        ("emergency-stop", json!({"active": true}), "emergency-stop", json!({"active": false})),
    ];
    for (path, order, lifting_path, mut lifting) in cases {
        let mut ids = Vec::new();
        for _ in 0..2 {
            proxy.api(&format!("/api/{path}"), Some(order.clone())).await;
            ids.push(proxy.api("/api/status", None).await.json()["orders"][0]["id"].clone());
        }
        for (id, status, standing) in [(&ids[0], 409, 2), (&ids[1], 200, 0)] {
            lifting["order"] = id.clone();
            assert_eq!(proxy.api(&format!("/api/{lifting_path}"), Some(lifting.clone())).await.status, status);
            assert_eq!(proxy.api("/api/status", None).await.json()["orders"].as_array().unwrap().len(), standing);
        }
    }
}

#[tokio::test]
async fn orders_are_filtered_and_say_whose_conversation_they_name() {
    let proxy = Proxy::with(&diligent().await, "clients.owner_header = 'x-team'");
    looping(&proxy, "nightly", 3).header("x-team", "ads").ask().await;
    let conversation = field(&proxy, "conversation").await;
    order(&proxy, &conversation, "halt").await;
    proxy.api("/api/conversations/review/halt", Some(json!({"owner": "search", "reason": "Too dear"}))).await;

    let listed = async |query| proxy.api(&format!("/api/orders?{query}"), None).await.json();
    let cases = [
        ("owner=ads", &*conversation),
        ("session=nightly", &conversation),
        ("offset=1", &conversation),
        ("owner=search", "review"),
        ("search=dear", "review"),
    ];
    for (query, target) in cases {
        let orders = listed(query).await["orders"].take();
        assert_eq!((&orders[0]["target"], &orders[1]), (&json!(target), &Value::Null), "{query}");
    }
    assert_eq!(listed("owner=ads").await["orders"][0]["conversation"]["session"], "nightly");
    assert_eq!(listed("until=1h").await["total"], 0);
}
