//! An agent with no loop guard of its own.

use serde_json::Value;

use super::http::{self, Answer};
use super::{Api, Call, Item, Proxy, Say};

/// The most steps in one run, so that a test fails in place of looping.
const MAX_STEPS: usize = 100;

/// An agent that keeps its own history. Its tools fail with one constant error unless a test says otherwise.
pub struct Agent {
    pub base_url: String,
    pub api: Api,
    pub stream: bool,
    pub history: Vec<Item>,
    pub headers: Vec<(&'static str, String)>,
    /// Top-level fields to set in each request. A null removes one.
    pub fields: Vec<(&'static str, Value)>,
    /// Every call that was run.
    pub ran: Vec<Call>,
    /// Every response.
    pub heard: Vec<Heard>,
    tool: Box<dyn FnMut(&Call) -> String + Send>,
}

/// One response.
#[derive(Clone, Debug)]
pub struct Heard {
    pub answer: Answer,
    /// What it says; nothing, for an error.
    pub say: Say,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With the model's final text.
    Done(String),
    /// With the proxy's halt message.
    Halted,
    /// With this status.
    Error(u16),
}

impl Heard {
    /// What the proxy says that it did.
    pub fn action(&self) -> &str {
        self.answer.header("x-loopfuse-action").unwrap_or("-")
    }
}

impl Agent {
    pub fn new(proxy: &Proxy, api: Api, stream: bool) -> Self {
        Self::at(proxy.url(""), api, stream)
    }

    pub fn at(base_url: String, api: Api, stream: bool) -> Self {
        Self {
            base_url,
            api,
            stream,
            history: vec![Item::User("Fix the build.".to_owned())],
            headers: vec![("authorization", "Bearer test-key".to_owned())],
            fields: Vec::new(),
            ran: Vec::new(),
            heard: Vec::new(),
            tool: Box::new(|_| "make: *** No rule to make target 'all'.  Stop.".to_owned()),
        }
    }

    /// A Chat Completions agent that does not stream.
    pub fn chat(proxy: &Proxy) -> Self {
        Self::new(proxy, Api::Chat, false)
    }

    pub fn tool(mut self, tool: impl FnMut(&Call) -> String + Send + 'static) -> Self {
        self.tool = Box::new(tool);
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.to_owned()));
        self
    }

    pub fn field(mut self, name: &'static str, value: Value) -> Self {
        self.fields.push((name, value));
        self
    }

    /// Adds user-role text to the history.
    pub fn tell(&mut self, text: &str) -> &mut Self {
        self.history.push(Item::User(text.to_owned()));
        self
    }

    /// Adds `say` to the history, and runs its calls.
    pub fn take(&mut self, say: Say) {
        let results: Vec<_> = say.calls.iter().map(|call| (call.clone(), (self.tool)(call))).collect();
        self.ran.extend(say.calls.clone());
        self.history.push(Item::Model(say));
        self.history.extend((!results.is_empty()).then_some(Item::Results(results)));
    }

    /// Puts `steps` runs of the call that [`super::Upstream::stuck`] makes into the history, with no request.
    pub fn after_repeats(mut self, steps: usize) -> Self {
        (0..steps).for_each(|step| self.take(Say::run("make").numbered(1000 + step)));
        self
    }

    /// The next request's body.
    pub fn body(&self) -> Value {
        let mut body = self.api.request(&self.history, self.stream);
        for (name, value) in &self.fields {
            let fields = body.as_object_mut().unwrap();
            if value.is_null() {
                fields.remove(*name)
            } else {
                fields.insert((*name).to_owned(), value.clone())
            };
        }
        body
    }

    /// Sends the next request, and returns as soon as the response's head is there.
    pub async fn send(&self) -> hyper::Response<hyper::body::Incoming> {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        let url = format!("{}{}", self.base_url, self.api.target(self.stream));
        http::send("POST", &url, &headers, self.body().to_string()).await
    }

    /// Sends the next request, and leaves the history as it is.
    pub async fn ask(&self) -> Heard {
        let answer = Answer::read(self.send().await).await;
        assert!(answer.complete, "the body was aborted: {}", answer.text());
        Heard { say: if answer.status == 200 { self.api.hear(&answer.text()) } else { Say::default() }, answer }
    }

    /// One request, and the calls in its reply.
    pub async fn step(&mut self) -> Heard {
        let heard = self.ask().await;
        if heard.answer.status == 200 {
            self.take(heard.say.clone());
        }
        self.heard.push(heard.clone());
        heard
    }

    /// Steps until a reply has no call.
    pub async fn run(&mut self) -> Ending {
        for _ in 0..MAX_STEPS {
            match self.step().await {
                Heard { answer, .. } if answer.status != 200 => return Ending::Error(answer.status),
                Heard { say, .. } if say.text.starts_with("[loopfuse] Halted") => return Ending::Halted,
                Heard { say, .. } if say.calls.is_empty() => return Ending::Done(say.text),
                _ => {}
            }
        }
        panic!("the run did not end")
    }

    /// What the proxy did to each response so far, such as `- - - warn`.
    pub fn actions(&self) -> String {
        self.heard.iter().map(Heard::action).collect::<Vec<_>>().join(" ")
    }
}
