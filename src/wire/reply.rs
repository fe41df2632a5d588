//! Reads and changes a reply that is one JSON document, in any API.

use super::json::Json;
use super::{Api, Edit, Head, Item, Stamp, Transcript, splice};
use crate::conversation::Part;

/// Reads a reply that is not a stream. `None` if it is not a reply of this API.
pub fn read_reply(api: Api, body: &[u8]) -> Option<Transcript> {
    let mut transcript = Transcript::new(api);
    (api.dialect().read_reply)(&mut transcript, Json::parse(body).ok()?, body)?;
    transcript.end();
    Some(transcript)
}

/// The body that `transcript` was read from, with only the first `keep` calls and with a notice before them. `None` if
/// that changes nothing.
pub fn revise_reply(
    transcript: &mut Transcript,
    body: &[u8],
    keep: Option<usize>,
    notice: Option<&str>,
    stamp: Stamp,
) -> Option<Vec<u8>> {
    let add_notice = transcript.api.dialect().notice;
    let notice = notice.filter(|_| transcript.call_count() > 0);
    let notice = notice.and_then(|notice| add_notice(transcript, Json::parse(body).ok()?, body, notice, stamp));
    let edits: Vec<Edit> = notice.into_iter().chain(keep.and_then(|keep| transcript.drop_calls(keep))).collect();
    (!edits.is_empty()).then(|| splice(body, &edits))
}

/// Whether a reply to `request` that seems finished may in fact have met a stop sequence.
pub fn hides_stop_sequence(api: Api, request: &[u8]) -> bool {
    Json::parse(request).ok().and_then(api.dialect().stop_sequences).is_some_and(|stops| !stops.is_empty())
}

/// The user's words, if `request` ends with some.
pub fn question(api: Api, request: &[u8]) -> Option<String> {
    let request = Head::read(api, "", request).ok()?.finish(0).ok()?;
    let mut parts = Vec::new();
    request
        .items(0)
        .into_iter()
        .rev()
        .find(|item| !matches!(request.read_item(item.clone(), &mut parts), Item::System | Item::Summary))?;
    let words = parts.iter().map(|part| if let Part::User(text) = part { Some(&**text) } else { None });
    Some(words.collect::<Option<Vec<_>>>()?.join("\n"))
}
