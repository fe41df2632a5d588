//! What messages say, in any API, before it is reduced to fingerprints.

use std::borrow::Cow;

use super::Fingerprint;

/// One piece of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part<'a> {
    /// Text that the model wrote.
    Text(Cow<'a, str>),
    /// The model's visible reasoning.
    Reasoning(Cow<'a, str>),
    /// A call that the client is to run.
    Call(Call<'a>),
    /// What a call gave.
    Result(ToolResult<'a>),
    /// One block of text in the user's role, from a human or not.
    User(Cow<'a, str>),
    /// An image, sound or file in the user's role, by its content.
    UserMedia(Fingerprint),
    /// Something that the provider added to a reply, such as a summary or the results of its own search. It is not read.
    FromProvider,
}

/// A tool call.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Call<'a> {
    /// Pairs the call with its result. May be empty, and need not be unique.
    pub id: Cow<'a, str>,
    /// The tool's name.
    pub name: Cow<'a, str>,
    /// JSON text, or free text for a custom tool.
    pub arguments: Cow<'a, str>,
}

/// The result of a tool call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolResult<'a> {
    /// The call's id. Where it is empty, results pair with calls by name and order.
    pub call_id: Cow<'a, str>,
    /// The tool's name, where the API repeats it.
    pub name: Cow<'a, str>,
    /// All text blocks, joined by line breaks.
    pub text: Cow<'a, str>,
    /// The images and files in the result, by their content.
    pub media: Option<Fingerprint>,
    /// The API flagged the result as an error.
    pub failed: bool,
}

/// The model's half of a step.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawReply<'a> {
    /// The text, without the proxy's own notices.
    pub text: Cow<'a, str>,
    /// The visible reasoning.
    pub reasoning: Cow<'a, str>,
    /// The calls, in order.
    pub calls: Vec<Call<'a>>,
}

/// The client's half of a step: whatever came back before the next reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Returned<'a> {
    /// Tool results, in order.
    pub results: Vec<ToolResult<'a>>,
    /// Blocks of user-role text, in order.
    pub user: Vec<Cow<'a, str>>,
    /// User-role images and files, by their content.
    pub media: Option<Fingerprint>,
    /// The user text is one message that the harness builds anew at each step, with the history in it.
    pub is_rebuilt: bool,
}
