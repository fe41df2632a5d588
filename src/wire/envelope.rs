//! What a request says besides its history.

use super::Framing;

/// A request's settings, as far as the proxy needs them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    /// The model's name; empty if the request names none.
    pub model: String,
    /// A session id in the body.
    pub session: Option<String>,
    /// The temperature, where the client sent one.
    pub temperature: Option<f64>,
    pub demands: Demands,
    pub form: ReplyForm,
    pub chain: Chain,
    /// Several choices are asked for, or the reply comes later: such an exchange is only observed.
    pub observe_only: bool,
    /// The request asks the provider to compact the history, and so is no step.
    pub side_call: bool,
    /// The proxy has asked for the stream's usage, so the event with it is kept from the client.
    pub hides_usage: bool,
}

/// What the model is asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "any of them may be asked together")]
pub struct Demands {
    /// The reply must be a call.
    pub must_call: bool,
    /// It must write JSON, or keep to a schema.
    pub structured: bool,
    pub reasoning: bool,
    /// The provider runs the shell tool itself.
    pub hosted_shell: bool,
}

/// How the client expects a reply to be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReplyForm {
    /// How it is framed, if it is a stream.
    pub stream: Option<Framing>,
    /// A stream ends with an event that gives the usage.
    pub stream_usage: bool,
    /// Bodies travel inside an outer object, as in Gemini's `v1internal` API.
    pub wrapped: bool,
    /// The history's replies carry their reasoning, which some providers then demand of every reply.
    pub echoes_reasoning: bool,
}

/// The part of a conversation that the provider holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chain {
    /// The id under which it holds the earlier history.
    pub previous: Option<String>,
    pub keeps: Keeps,
}

/// What the provider does with the reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keeps {
    #[default]
    Nothing,
    /// It keeps it, so a later request may continue from its id.
    Reply,
    /// The same, and the client says that it will continue so, even if this is its first request.
    Thread,
    /// It appends it to the conversation that `previous` names, so no reply can be withheld.
    Conversation,
}

impl Envelope {
    pub fn is_stream(&self) -> bool {
        self.form.stream.is_some()
    }

    /// Whether a later request could go on from the reply.
    pub fn may_be_continued(&self) -> bool {
        self.chain.keeps != Keeps::Nothing
    }

    /// Whether the next request will build on the provider's copy of the reply, and not on the client's.
    pub fn is_chained(&self) -> bool {
        self.chain.keeps == Keeps::Thread || self.chain.previous.is_some()
    }

    /// Whether a reply can be thrown away without the client or the provider knowing of it.
    pub fn allows_asking_again(&self) -> bool {
        !self.observe_only && self.chain.keeps != Keeps::Conversation
    }
}
