//! Changes an Ollama request.

use crate::wire::{Edit, Request};

/// A new system message would replace the one in the model's Modelfile, so the first message takes the hint in any role.
pub fn hint(request: &Request<'_>, text: &str) -> Option<Edit> {
    let content = request.listed().next()?.get("content")?;
    content.is_string().then(|| Edit::append_text(request.body, content, text))
}
