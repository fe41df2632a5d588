//! The names of the tools that a request declares.

use std::borrow::Cow;

use crate::wire::Request;
use crate::wire::json::Json;

impl<'a> Request<'a> {
    /// The names under `tools`, in their order, whichever API's shape they have.
    pub fn tool_names(&self) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        self.fields.get("tools").into_iter().flat_map(Json::one_or_many).flat_map(|tool| {
            let inner = tool.pick(["function", "custom", "functionDeclarations", "function_declarations"]);
            let declared = inner.into_iter().flatten().next().unwrap_or(tool);
            declared.one_or_many().filter_map(|declared| declared.get("name")?.as_str())
        })
    }
}
