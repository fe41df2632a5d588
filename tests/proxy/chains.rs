//! Histories that the provider holds.

use serde_json::{Value, json};

use crate::kit::{Agent, Api, Heard, Item, Proxy, Seen, Upstream};

/// How a client names what came before.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Chain {
    Previous,
    Conversation,
    Thread,
}

/// A client that sends only what is new.
struct Chained {
    agent: Agent,
    chain: Chain,
    previous: Option<String>,
}

impl Chained {
    fn new(proxy: &Proxy, chain: Chain, stream: bool) -> Self {
        let api = if chain == Chain::Thread { Api::Anthropic } else { Api::Responses };
        Self { agent: Agent::new(proxy, api, stream), chain, previous: None }
    }

    async fn step(&mut self) -> Heard {
        self.agent.fields = vec![match (self.chain, &self.previous) {
            (Chain::Previous, id) => ("previous_response_id", json!(id)),
            (Chain::Conversation, _) => ("conversation", json!("conv_1")),
            (Chain::Thread, None) => ("thread", json!({"type": "create"})),
            (Chain::Thread, Some(id)) => ("thread", json!({"type": "continue", "previous_message_id": id})),
        }];
        let heard = self.agent.step().await;
        if heard.answer.status == 200 {
            let text = heard.answer.text();
            self.previous = text.split('"').find(|word| word.starts_with("reply_")).map(str::to_owned);
            let reply = self.agent.history.iter().rposition(|item| matches!(item, Item::Model(_))).unwrap();
            self.agent.history.drain(..=reply);
        }
        heard
    }

    async fn run(&mut self) -> Value {
        for _ in 0..20 {
            let answer = self.step().await.answer;
            if answer.status != 200 {
                return json!([answer.status, self.agent.actions()]);
            }
        }
        panic!("never halted")
    }
}

#[tokio::test]
async fn chain_is_followed_and_halted_with_an_error() {
    for (chain, stream) in
        [Chain::Previous, Chain::Thread].into_iter().flat_map(|chain| [(chain, false), (chain, true)])
    {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::before(&upstream);
        let mut client = Chained::new(&proxy, chain, stream);
        assert_eq!(client.run().await, json!([403, "- - - warn warn halt"]), "{chain:?} {stream}");
        assert_eq!(upstream.seen().iter().map(Seen::notes).collect::<Vec<_>>(), [0, 0, 0, 1, 0, 1, 1, 1]);
        assert!(client.agent.heard.iter().all(|heard| heard.say.text.is_empty()), "a notice entered the held history");

        assert_eq!((client.step().await.answer.status, upstream.calls()), (403, 8), "{chain:?} {stream}");
        client.agent.tell("I fixed it, go on.");
        assert_eq!((client.step().await.answer.status, client.step().await.answer.status), (200, 403));
    }
}

#[tokio::test]
async fn nothing_is_withheld_from_a_conversation_that_the_provider_stores() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let mut client = Chained::new(&proxy, Chain::Conversation, false);
    assert_eq!(client.run().await, json!([403, "- - - warn warn redirect redirect redirect halt"]));
    assert_eq!((client.agent.ran.len(), upstream.calls()), (8, 8));
    assert_eq!(proxy.metric("loopfuse_uninspected_total", &[]).await, 0, "a new conversation is no lost one");
}

#[tokio::test]
async fn unknown_id_and_another_callers_id_start_afresh() {
    for (key, id, action) in
        [("test-key", None, "warn"), ("another-key", None, "-"), ("test-key", Some("unknown"), "-")]
    {
        let upstream = Upstream::stuck().await;
        let proxy = Proxy::before(&upstream);
        let mut client = Chained::new(&proxy, Chain::Previous, false);
        for _ in 0..3 {
            client.step().await;
        }
        client.agent.headers = vec![("authorization", format!("Bearer {key}"))];
        client.previous = id.map(str::to_owned).or(client.previous);
        assert_eq!(client.step().await.action(), action, "{key} {id:?}");
        assert_eq!(proxy.metric("loopfuse_uninspected_total", &[("reason", "chain")]).await, u64::from(action == "-"));
    }
}

#[tokio::test]
async fn halt_message_is_never_continued_from() {
    let upstream = Upstream::stuck().await;
    let proxy = Proxy::before(&upstream);
    let halt = Agent::new(&proxy, Api::Responses, false).after_repeats(8).ask().await.answer.json();
    let next = Agent::new(&proxy, Api::Responses, false).field("previous_response_id", halt["id"].clone());
    let answer = next.ask().await.answer;
    assert_eq!((answer.status, upstream.calls()), (403, 0));
    assert!(answer.text().contains("send the whole history"), "{}", answer.text());
}
