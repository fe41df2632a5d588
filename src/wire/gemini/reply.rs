//! Reads a Gemini reply. Each chunk of a stream has the same shape.

use super::partial::PartialArguments;
use super::request;
use crate::conversation::Part;
use crate::wire::bill::count;
use crate::wire::json::{Json, quote};
use crate::wire::transcript::{Open, Site};
use crate::wire::{Bill, Edit, Finish, Stamp, Transcript, Usage, content};

pub fn read(said: &mut Transcript, reply: Json<'_>, body: &[u8]) -> Option<()> {
    let has_candidate = read_chunk(said, reply, body, &mut PartialArguments::default());
    (has_candidate || said.finish() == Some(Finish::Stopped)).then_some(())
}

/// Returns whether the chunk has a candidate.
pub fn read_chunk(said: &mut Transcript, chunk: Json<'_>, data: &[u8], partial: &mut PartialArguments) -> bool {
    let keys = ["response", "candidates", "usageMetadata", "responseId", "modelVersion", "promptFeedback", "error"];
    let mut fields = chunk.pick(keys);
    if let [Some(wrapped), ..] = fields {
        fields = wrapped.pick(keys);
    }
    let [_, candidates, usage, id, model, feedback, error] = fields;
    said.identify(id, model);
    said.count(usage);
    if error.is_some() {
        said.stop(Finish::Failed);
    } else if feedback.is_some_and(|feedback| feedback.get("blockReason").is_some()) {
        said.stop(Finish::Stopped);
        said.end();
    }
    let Some(candidate) = content::blocks(candidates).next() else { return false };
    let [index, message, finish, grounding] = candidate.pick(["index", "content", "finishReason", "groundingMetadata"]);
    if let Some(queries) = grounding.and_then(|grounding| grounding.get("webSearchQueries")) {
        let queries = queries.elements().filter(|query| !query.is_empty()).count() as u64;
        // These models are billed for each prompt that searches, and later ones for each query.
        let billed = if said.model.contains("gemini-2") { queries.min(1) } else { queries };
        said.bill.usage.searches = said.bill.usage.searches.max(billed);
    }
    if index.and_then(Json::as_u64).unwrap_or(0) > 0 {
        return true;
    }
    if let Some(parts) = message.and_then(|message| message.get("parts")) {
        parts.elements().for_each(|part| read_part(said, part, Site::of(part, parts, data), partial));
    }
    if let Some(reason) = finish.filter(|reason| !reason.is_empty() && !reason.is("FINISH_REASON_UNSPECIFIED")) {
        partial.close(said);
        said.stop(if reason.is("STOP") { Finish::Natural } else { Finish::Stopped });
        said.end();
    }
    true
}

/// The prompt's count includes its cached part, but not what the provider's own tools added.
pub fn read_usage(usage: Json<'_>) -> Bill {
    let keys = [
        "promptTokenCount",
        "toolUsePromptTokenCount",
        "cachedContentTokenCount",
        "candidatesTokenCount",
        "thoughtsTokenCount",
    ];
    let [prompt, from_tools, cache_read, said, thought] = usage.pick(keys).map(count);
    let counts = Usage { cache_read, ..Usage::new(prompt.saturating_add(from_tools), said.saturating_add(thought)) };
    let mut bill = Bill { usage: counts, ..Bill::default() };
    bill.read_tier(usage.get("serviceTier").or_else(|| usage.get("trafficType")));
    bill
}

fn read_part(said: &mut Transcript, part: Json<'_>, site: Site, partial: &mut PartialArguments) {
    let [text, thought, call] = part.pick(["text", "thought", "functionCall"]);
    if let Some(call) = call {
        said.progress.open = Open::Nothing;
        if let Some(Part::Call(opened)) = call.get("name").and_then(|_| request::model_part(part)) {
            partial.close(said);
            said.begin_call(opened, None, site);
        }
        partial.read(said, call);
    } else if text.is_none() {
        said.progress.other_content |= part.members().any(|(key, _)| !key.starts_with("thought"));
    } else if thought.is_some_and(Json::is_true) {
        said.add_reasoning(text);
        said.progress.open = Open::Reasoning;
    } else if said.add_text(text) {
        said.progress.open = Open::Text;
    }
}

pub fn notice(said: &Transcript, _: Json<'_>, _: &[u8], notice: &str, _: Stamp) -> Option<Edit> {
    said.before_calls(&text_part(&said.on_own_line(notice)))
}

/// Clients join adjacent text parts, so the part ends its line.
pub fn text_part(line: &str) -> String {
    format!(r#"{{"text":{}}}"#, quote(&format!("{line}\n")))
}

pub fn stop_sequences(body: Json<'_>) -> Option<Json<'_>> {
    let config = request::either(body.get("request").unwrap_or(body), "generationConfig", "generation_config")?;
    request::either(config, "stopSequences", "stop_sequences")
}
