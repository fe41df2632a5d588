//! Replies whose head must leave before their answer is known.

use http_body_util::BodyExt;
use serde_json::json;
use tokio::net::TcpListener;

use crate::kit::{self, Agent, Answer, Api, Launch, Proxy, RawClient, Say, Upstream};

const NO_HOLD: &str = "server = { hold_headers = '0s', keep_alive = '10ms' }";

#[tokio::test]
async fn blank_lines_before_a_plain_reply_keep_its_client_waiting_too() {
    for (repeats, say) in [(0, Say::text("Hello.")), (5, Say::run("ls"))] {
        let (upstream, mut feeds) = Upstream::streaming().await;
        let proxy = Proxy::with(&upstream, NO_HOLD);
        let agent = Agent::chat(&proxy).after_repeats(repeats);
        let wait = async {
            let feed = feeds.recv().await.unwrap();
            feed.send("\n");
            feed
        };
        let (mut response, feed) = tokio::join!(agent.send(), wait);
        for _ in 0..2 {
            assert_eq!(response.body_mut().frame().await.unwrap().unwrap().into_data().unwrap(), "\n");
        }
        feed.send(say.body(Api::Chat, 1).to_string());
        drop(feed);
        assert_eq!(Answer::read(response).await.json(), say.body(Api::Chat, 1));
    }
}

#[tokio::test]
async fn plain_reply_that_breaks_off_after_its_blank_lines_never_looks_complete() {
    let (upstream, mut feeds) = Upstream::streaming().await;
    let proxy = Proxy::with(&upstream, NO_HOLD);
    let wait = async {
        let feed = feeds.recv().await.unwrap();
        feed.send("\n");
        feed
    };
    let agent = Agent::chat(&proxy);
    let (response, feed) = tokio::join!(agent.send(), wait);
    feed.abort();
    assert!(!Answer::read(response).await.complete);
}

#[tokio::test]
async fn late_refusal_of_a_held_stream_keeps_its_type_and_message() {
    let error = json!({"error": {"type": "overloaded_error", "message": "Try again in 20s."}}).to_string();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = Launch::new(&format!("http://{}", listener.local_addr().unwrap()), NO_HOLD).start();
    let typed = Api::ALL.into_iter().filter(|api| *api != Api::Ollama);
    let cases = typed.map(|api| (api, 529, error.as_str(), "\"overloaded_error\"")).chain([
        (Api::Ollama, 503, r#"{"error":"Try again in 20s."}"#, r#""error":"Try"#),
        (Api::Anthropic, 429, "Try again in 20s.", "\"rate_limit_error\""),
        (Api::Responses, 429, error.as_str(), "\"rate_limit_exceeded\""),
    ]);
    for (api, status, body, kind) in cases {
        let response = Agent::new(&proxy, api, true).after_repeats(5).send().await;
        let mut upstream = RawClient::from(listener.accept().await.unwrap().0);
        upstream.read_until("If not, tell the user").await;
        let head = format!("HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
        upstream.write(head + body).await;
        let text = Answer::read(response).await.text();
        assert!(text.contains(kind) && text.contains("Try again in 20s."), "{api:?}: {text}");
        assert_eq!(text.contains("event: error\n"), api == Api::Anthropic, "{text}");
    }
}

#[tokio::test]
async fn re_ask_that_is_told_to_wait_is_not_sent_again() {
    let fallback = "ladder.fallback_model = 'bigger'";
    for (config, status, calls) in [("", 429, 2), (fallback, 429, 2), ("", 529, 2), (fallback, 529, 3)] {
        let upstream = Upstream::new(move |seen| match seen.number {
            1 => seen.answer(&Say::run("make")),
            _ => kit::reply(status, &[("retry-after", "20")], "slow down"),
        })
        .await;
        let proxy = Proxy::with(&upstream, config);
        let answer = Agent::chat(&proxy).after_repeats(5).ask().await.answer;
        assert_eq!((answer.status, answer.header("retry-after"), upstream.calls()), (status, Some("20"), calls));
    }
}
