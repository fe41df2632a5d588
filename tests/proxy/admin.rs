//! The admin port: its guard, its errors, incidents, and an operator's halt and release.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::kit::{Agent, Ending, Launch, Proxy, Say, Upstream, get, reply, request};

const API_PATHS: [(&str, &str); 6] = [
    ("GET", "/api/status"),
    ("GET", "/api/incidents"),
    ("GET", "/api/checkpoints"),
    ("POST", "/api/emergency-stop"),
    ("POST", "/api/conversations/name/halt"),
    ("GET", "/api/unknown"),
];

/// The incidents that `query` selects.
pub async fn incidents(proxy: &Proxy, query: &str) -> Vec<Value> {
    proxy.api(&format!("/api/incidents?{query}"), None).await.json()["incidents"].as_array().unwrap().clone()
}

/// Halts or releases a conversation, and gives the status.
pub async fn order(proxy: &Proxy, name: &str, action: &str) -> u16 {
    proxy.api(&format!("/api/conversations/{name}/{action}"), Some(json!({}))).await.status
}

/// A model that never repeats itself.
pub async fn diligent() -> Upstream {
    Upstream::model(|seen| Say::run(&format!("cat file{}", seen.number))).await
}

/// An agent whose tools always have news.
pub fn healthy(proxy: &Proxy, session: &str) -> Agent {
    Agent::chat(proxy).header("x-loopfuse-session", session).tool(|call| format!("contents of {}", call.arguments))
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[tokio::test]
async fn only_the_api_needs_the_secret() {
    let proxy = Proxy::before(&diligent().await);
    for path in ["/", "/metrics", "/healthz", "/readyz"] {
        assert_eq!(get(&proxy.admin_url(path)).await.status, 200, "{path}");
    }
    for (method, path) in API_PATHS {
        for headers in [&[][..], &[("x-admin-secret", "")], &[("x-admin-secret", "test-secre")]] {
            let answer = request(method, &proxy.admin_url(path), headers, r#"{"active": true}"#).await;
            assert_eq!((answer.status, &answer.json()["error"]["code"]), (401, &json!("unauthorized")), "{path}");
        }
    }
    let status = proxy.api("/api/status", None).await.json();
    assert_eq!(status["emergency_stop"], json!({"active": false, "policies": []}));
    assert_eq!((&status["mode"], &status["store"]), (&json!("enforce"), &json!({"kind": "embedded", "up": true})));
}

#[tokio::test]
async fn second_secret_reads_but_gives_no_order_and_sees_no_prompt() {
    let proxy = Proxy::with(&diligent().await, "admin.read_secret = 'for-teams'\ncheckpoints.enabled = true");
    let send = async |method, path: &str| {
        request(method, &proxy.admin_url(path), &[("x-admin-secret", "for-teams")], r#"{"active": true}"#).await
    };
    assert_eq!(send("GET", "/api/status").await.json()["access"], "read");
    assert_eq!(send("GET", "/api/incidents").await.status, 200);
    let refused = [
        ("POST", "/api/emergency-stop"),
        ("POST", "/api/conversations/job/halt"),
        ("GET", "/api/checkpoints/job/request"),
        ("GET", "/api//checkpoints"),
    ];
    for (method, path) in refused {
        let answer = send(method, path).await;
        assert_eq!((answer.status, &answer.json()["error"]["code"]), (403, &json!("read_only")), "{path}");
    }
    assert_eq!(healthy(&proxy, "job").ask().await.action(), "-");
}

#[tokio::test]
async fn admin_paths_on_the_proxy_port_are_ordinary_traffic() {
    let upstream = Upstream::new(|_| reply(404, &[], "upstream")).await;
    let proxy = Proxy::before(&upstream);
    for (method, path) in API_PATHS.into_iter().chain([("GET", "/metrics"), ("GET", "/healthz")]) {
        let headers = [("x-admin-secret", "test-secret")];
        assert_eq!(request(method, &proxy.url(path), &headers, r#"{"active": true}"#).await.text(), "upstream");
    }
}

#[tokio::test]
async fn secret_is_generated_for_its_owner_alone_and_outlasts_a_restart() {
    let launch = Launch::new(&diligent().await.url(), "");
    let start = || {
        let mut command = launch.command();
        command.env_remove("LOOPFUSE_ADMIN__SECRET");
        launch.start_with(command)
    };
    drop(start());
    let path = launch.home().join(".local/state/loopfuse/admin-secret");
    let secret = std::fs::read_to_string(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let proxy = start();
    let answer = request("GET", &proxy.admin_url("/api/status"), &[("x-admin-secret", secret.trim())], "").await;
    assert_eq!(answer.status, 200);
    assert!(!proxy.log().contains(secret.trim()));
}

#[tokio::test]
async fn proxy_serves_without_a_usable_state_folder() {
    let launch = Launch::new(&diligent().await.url(), "");
    for home in [None, Some(launch.config_file())] {
        let mut command = launch.command();
        command.env_remove("LOOPFUSE_ADMIN__SECRET").env_remove("HOME").envs(home.map(|file| ("HOME", file)));
        let proxy = launch.start_with(command);
        assert_eq!(Agent::chat(&proxy).ask().await.answer.status, 200);
        assert_eq!(proxy.api("/api/status", None).await.status, 401);
    }
}

#[tokio::test]
async fn bad_requests_are_told_what_is_wrong_and_stop_nothing() {
    let proxy = Proxy::before(&diligent().await);
    let stop = "/api/emergency-stop";
    let cases = [
        (stop, Some(json!({})), 400, "missing field `active`"),
        (stop, Some(json!({"active": "yes"})), 400, "expected a boolean"),
        (stop, Some(json!({"active": true, "polcy": "a"})), 400, "unknown field `polcy`"),
        (stop, Some(json!({"active": true, "policy": "a"})), 400, r#"there is no policy "a"; there are ["default"]"#),
        (stop, Some(json!({"active": true, "policy": "a".repeat(17_000)})), 413, "larger than 16384 bytes"),
        ("/api/emergency-stop?policy=a", Some(json!({"active": true})), 400, "none in the query"),
        ("/api/conversations/a/halt", Some(json!({"onwer": "ads"})), 400, "unknown field `onwer`"),
        ("/api/incidents?action=kill", None, 400, r#"action: "kill" is not one of warn, redirect, halt"#),
        ("/api/incidents?limit=-1", None, 400, "limit: expected a whole number"),
        ("/api/incidents?sesion=a", None, 400, r#"unknown parameter "sesion""#),
        ("/api/incidents/0123456789abcdef", None, 404, "no recent incident"),
        ("/api/incidents", Some(json!({})), 405, "only GET"),
        ("/api/conversations/a/halt", None, 405, "only POST"),
        ("/api/conversations/a/release", Some(json!({})), 404, "no conversation"),
        ("/api/checkpoints/a", None, 404, "set checkpoints.enabled"),
        ("/v1/chat/completions", Some(json!({})), 404, "agents use the proxy port"),
    ];
    for (path, body, status, hint) in cases {
        let answer = proxy.api(path, body).await;
        let message = answer.json()["error"]["message"].as_str().unwrap().to_owned();
        assert!(answer.status == status && message.contains(hint), "{path}: {} {message}", answer.status);
    }
    assert_eq!(Agent::chat(&proxy).ask().await.answer.status, 200);
}

#[tokio::test]
async fn incident_tells_who_looped_how_and_what_was_done() {
    let proxy = Proxy::with(&Upstream::stuck().await, "ladder.blocked_attempts = 0");
    assert_eq!(Agent::chat(&proxy).header("x-loopfuse-session", "nightly").run().await, Ending::Halted);

    let [incident] = &incidents(&proxy, "").await[..] else { panic!("not one incident") };
    let fields =
        ["session", "api", "policy", "mode", "detector", "tool", "action", "status", "first_step", "last_step"];
    let expected = json!(["nightly", "chat", "default", "enforce", "repeat", "bash", "halt", "halted", 1, 8]);
    assert_eq!(json!(fields.map(|field| &incident[field])), expected);
    assert_eq!(column(&incident["events"], "action"), json!(["warn", "redirect", "halt"]));
    assert_eq!(column(&incident["events"], "step"), json!([3, 5, 8]));
    assert_eq!(column(&incident["steps"], "fingerprint"), json!(vec![&incident["steps"][0]["fingerprint"]; 8]));
    assert_eq!(
        proxy.api(&format!("/api/incidents/{}", incident["id"].as_str().unwrap()), None).await.json(),
        *incident
    );
}

#[tokio::test]
async fn incidents_are_filtered_and_newest_first() {
    let proxy = Proxy::before(&diligent().await);
    let looping = |session, repeats| Agent::chat(&proxy).header("x-loopfuse-session", session).after_repeats(repeats);
    looping("halted", 8).step().await;
    let mut recovering = looping("recovered", 3).tool(|call| format!("contents of {}", call.arguments));
    for _ in 0..6 {
        recovering.step().await;
    }
    looping("open one", 3).step().await;

    let cases = [
        ("", json!(["open one", "recovered", "halted"])),
        ("limit=1&detector=repeat&policy=default&action=", json!(["open one"])),
        ("action=warn", json!(["open one", "recovered"])),
        ("status=recovered", json!(["recovered"])),
        ("session=open+one", json!(["open one"])),
        ("detector=cycle", json!([])),
    ];
    for (query, sessions) in cases {
        assert_eq!(column(&incidents(&proxy, query).await.into(), "session"), sessions, "{query}");
    }
}

#[tokio::test]
async fn operator_halts_and_releases_a_healthy_session_in_either_mode() {
    for mode in ["enforce", "observe"] {
        let upstream = diligent().await;
        let proxy = Proxy::with(&upstream, &format!("mode = '{mode}'"));
        let (mut agent, bystander) = (healthy(&proxy, "run 1"), healthy(&proxy, "run 2"));
        agent.step().await;

        assert_eq!(order(&proxy, "run%201", "halt").await, 200);
        assert_eq!(agent.step().await.action(), "halt", "{mode}");
        assert_eq!(agent.tell("Go on.").step().await.action(), "halt", "only an operator may release it");
        assert_eq!(upstream.calls(), 1, "{mode}");
        assert_eq!(bystander.ask().await.action(), "-", "{mode}");

        assert_eq!(order(&proxy, "run%201", "release").await, 200);
        assert_eq!((agent.step().await.action(), upstream.calls()), ("-", 3), "{mode}");
    }
}

#[tokio::test]
async fn operator_halts_and_releases_one_conversation_by_its_id() {
    let upstream = diligent().await;
    let proxy = Proxy::before(&upstream);
    let agent = Agent::chat(&proxy).after_repeats(3);
    agent.ask().await;
    let id = incidents(&proxy, "").await[0]["conversation"].as_str().unwrap().to_owned();

    order(&proxy, &id, "halt").await;
    assert_eq!((agent.ask().await.action(), upstream.calls()), ("halt", 1));
    order(&proxy, &id, "release").await;
    assert_eq!((agent.ask().await.answer.status, upstream.calls()), (200, 2));
    assert_eq!(incidents(&proxy, "status=halted").await, [] as [Value; 0]);
}

#[tokio::test]
async fn release_lets_a_halted_loop_go_on_and_the_same_result_halts_it_again() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let mut agent = Agent::chat(&proxy).header("x-loopfuse-session", "nightly").after_repeats(8);
    assert_eq!((agent.ask().await.action(), upstream.calls()), ("halt", 0));

    assert_eq!(order(&proxy, "nightly", "release").await, 200);
    assert_eq!(incidents(&proxy, "").await[0]["status"], "released");
    assert_eq!((agent.run().await, upstream.calls()), (Ending::Halted, 1));
    assert_eq!(incidents(&proxy, "").await[0]["status"], "halted");
}

#[tokio::test]
async fn second_release_at_one_step_works_like_the_first() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let agent = Agent::chat(&proxy).header("x-loopfuse-session", "job").after_repeats(8);
    for (command, before) in [("release", "halt"), ("halt", "-"), ("release", "halt")] {
        assert_eq!((agent.ask().await.action(), order(&proxy, "job", command).await), (before, 200));
    }
    assert_eq!(agent.ask().await.action(), "-");
    let steps = proxy.api("/api/incidents", None).await.json()["incidents"][0]["steps"].take();
    assert_eq!((&steps[1]["progress"], &steps[1]["reason"]), (&json!(false), &json!("same_result")));
}
