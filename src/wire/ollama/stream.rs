//! Reads, adds to and ends an Ollama stream.

use super::{reply, synthetic};
use crate::wire::json::Json;
use crate::wire::stream::{Announcement, Events, FirstCall, StreamContext};
use crate::wire::synthetic::event_stream;
use crate::wire::transcript::Open;
use crate::wire::{Finish, Stamp, Transcript, chat};

pub struct OllamaStream;

impl Events for OllamaStream {
    fn read(&mut self, said: &mut Transcript, line: Json<'_>, data: &[u8]) {
        if reply::read(said, line, data).is_none() && line.get("error").is_some() {
            said.stop(Finish::Failed);
        }
    }

    /// The notice joins the text of the call's own line.
    fn announce(&mut self, said: &mut Transcript, opening: &FirstCall<'_>, notice: &str, _: Stamp) -> Announcement {
        let Some(message) = opening.event.get("message") else { return Announcement::default() };
        let has_text = message.get("content").is_some_and(|text| !text.is_empty());
        let line = if has_text { format!("\n{notice}\n") } else { format!("{}\n", said.on_own_line(notice)) };
        Announcement { events: String::new(), edits: vec![chat::add_line(message, opening.data, &line)] }
    }

    fn end(&self, said: &Transcript, notice: Option<&str>, context: &StreamContext) -> Option<String> {
        if said.progress.open == Open::Reasoning {
            return None;
        }
        let StreamContext { envelope, stamp } = context;
        let notice = notice.map(|notice| synthetic::line(envelope, &said.on_own_line(notice), *stamp));
        Some(event_stream(notice.into_iter().chain([synthetic::last_line(envelope, "", said.bill.usage, *stamp)])))
    }

    /// Ollama's clients fail on a blank line.
    fn beat(&self, _: u64, context: &StreamContext) -> String {
        format!("{}\n", synthetic::line(&context.envelope, "", context.stamp))
    }
}
