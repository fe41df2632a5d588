//! Reads, adds to and ends a Gemini stream.

use super::partial::PartialArguments;
use super::{reply, synthetic};
use crate::wire::json::Json;
use crate::wire::stream::{Announcement, Events, FirstCall, StreamContext};
use crate::wire::synthetic::event_stream;
use crate::wire::transcript::Open;
use crate::wire::{Edit, Stamp, Transcript};

#[derive(Default)]
pub struct GeminiStream(PartialArguments);

impl Events for GeminiStream {
    fn read(&mut self, said: &mut Transcript, chunk: Json<'_>, data: &[u8]) {
        reply::read_chunk(said, chunk, data, &mut self.0);
    }

    /// The notice is a part in the call's own chunk, where it follows whatever thoughts and text that chunk has.
    fn announce(&mut self, said: &mut Transcript, opening: &FirstCall<'_>, notice: &str, _: Stamp) -> Announcement {
        let is_first_part = opening.data[..opening.call].trim_ascii_end().ends_with(b"[");
        let line = if is_first_part { said.on_own_line(notice) } else { format!("\n{notice}") };
        let edit = Edit::insert(opening.call, format!("{},", reply::text_part(&line)));
        Announcement { events: String::new(), edits: vec![edit] }
    }

    fn end(&self, said: &Transcript, notice: Option<&str>, context: &StreamContext) -> Option<String> {
        if said.progress.open == Open::Reasoning || said.open_call().is_some() {
            return None;
        }
        let text = notice.map(|notice| said.on_own_line(notice)).unwrap_or_default();
        Some(event_stream([synthetic::last_chunk(&context.envelope, &said.id, &text, said.bill.usage)]))
    }

    /// Gemini's clients fail on a comment or an event without data.
    fn beat(&self, _: u64, _: &StreamContext) -> String {
        "\n\n".into()
    }
}
