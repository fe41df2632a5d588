//! The APIs that are understood, and the API-neutral facts read from their requests and replies.

use serde::{Deserialize, Serialize};

/// A model API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Anthropic Messages.
    Anthropic,
    /// Gemini generateContent.
    Gemini,
}

impl Api {
    /// Every API.
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini];

    /// The name used in config, metrics and logs.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }
}

/// What a request says besides its history.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Envelope {
    /// The model, from the body or the path.
    pub model: String,
    /// The client asked for a stream.
    pub stream: bool,
    /// The stream is one JSON array, not server-sent events.
    pub array_stream: bool,
    /// The client asked for a usage event at the end of the stream.
    pub stream_usage: bool,
    /// Bodies travel inside an outer object, as in Gemini's `v1internal` API.
    pub wrapped: bool,
    /// The request offers tools.
    pub has_tools: bool,
    /// The request forces a tool call.
    pub forces_tool: bool,
    /// The request asks for JSON or a schema.
    pub structured: bool,
    /// Several choices are asked for, or the reply comes later: such an exchange is only observed.
    pub observe_only: bool,
    /// The temperature, where the client sent one.
    pub temperature: Option<f64>,
    /// The request turns reasoning on.
    pub reasoning: bool,
    /// The id under which the provider holds the earlier history.
    pub previous: Option<String>,
    /// `previous` names a conversation that absorbs every reply, so none can be withheld.
    pub absorbs_replies: bool,
    /// The provider keeps the reply, so a later request may continue from its id.
    pub stored: bool,
    /// The client says that it will continue from the reply's id, even if this is its first request.
    pub threaded: bool,
    /// The request asks the provider to compact the history, and so is no step.
    pub side_call: bool,
    /// The history's replies carry their reasoning, which some providers then demand of every reply.
    pub echoes_reasoning: bool,
    /// The provider runs the shell tool itself.
    pub hosted_shell: bool,
    /// A session id in the body.
    pub session: Option<String>,
}

impl Envelope {
    /// Whether a later request could go on from the reply's id.
    pub fn may_be_continued(&self) -> bool {
        self.stored || self.absorbs_replies
    }

    /// Whether a reply can be thrown away without the client or the provider knowing of it.
    pub fn allows_asking_again(&self) -> bool {
        !self.observe_only && !self.absorbs_replies
    }

    /// Whether the next request will build on the provider's copy of the reply, and not on the client's.
    pub fn is_chained(&self) -> bool {
        self.threaded || self.previous.is_some()
    }
}

/// Token counts as the provider reported them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input tokens, cached ones included.
    pub input: u64,
    /// Output tokens, reasoning included.
    pub output: u64,
}
