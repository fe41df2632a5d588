//! Reads one file, compressed or not, into conversations: saved requests, or the histories in an agent's log.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use ahash::AHashMap;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::records::JsonValues;
use crate::wire::json::Json;
use crate::wire::{self, LogReader, Logged, NotRecorded, Recorded};

/// The most faults that are kept while it is unknown what kind of file this is.
const MAX_FAULTS: usize = 1000;
/// The most agents of one file whose earlier histories are remembered.
const MAX_AGENTS: usize = 1024;

/// The most memory for unpacking xz. Its strongest preset needs half of this.
const MAX_XZ_KIB: u32 = 130 << 10;
/// The largest conversation that is read. A compressed one has less room, since a tiny file can unpack to any size.
const MAX_PLAIN_RECORD: usize = 1 << 30;
const MAX_COMPRESSED_RECORD: usize = 128 << 20;

/// A conversation, or what could not be read: the place, and the cause.
pub type FileItem<'a> = Result<&'a Conversation<'a>, (String, String)>;

pub struct Conversation<'a> {
    /// Its name in a log, or else its file and line.
    pub place: String,
    pub recorded: Recorded<'a>,
    pub logged: Option<&'a Logged>,
    /// The agent whose earlier histories it follows, where it is from a log.
    pub agent: Option<&'a str>,
}

impl Conversation<'_> {
    /// The input's own id, or else its place.
    pub fn name(&self) -> Cow<'_, str> {
        // An id is not parsed, so that large numbers keep their digits.
        let on_one_line = |id: Json<'_>| id.raw().split(['\r', '\n']).map(str::trim_ascii).collect();
        self.recorded.id.map_or(Cow::Borrowed(&self.place), |id| id.as_str().unwrap_or_else(|| on_one_line(id)))
    }
}

/// Gives `take` all that is in the file `name`, and says whether there was anything. It fails only if `take` does.
pub fn read(name: &str, input: impl Read, take: &mut dyn FnMut(FileItem<'_>) -> io::Result<()>) -> io::Result<bool> {
    let (faults, fault_count, agents) = Default::default();
    let mut found_any = false;
    let mut counting = |found: FileItem<'_>| {
        found_any = true;
        take(found)
    };
    let mut file = InputFile { name, take: &mut counting, kind: FileKind::Unknown, faults, fault_count, agents };
    match decompress(input) {
        // A byte order mark selects UTF-16, which Windows PowerShell writes. Anything else passes as it is.
        Ok((text, limit)) => {
            file.read(JsonValues::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(text), limit))?;
        }
        Err(error) => (file.take)(Err((name.to_owned(), error.to_string())))?,
    }
    Ok(found_any)
}

/// The text, and the most bytes that one conversation in it may have.
fn decompress<'a>(input: impl Read + 'a) -> io::Result<(Box<dyn Read + 'a>, usize)> {
    let mut input = BufReader::new(input);
    let unpacked: Box<dyn Read + 'a> = match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(input)?),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_XZ_KIB)),
        _ => return Ok((Box::new(input), MAX_PLAIN_RECORD)),
    };
    Ok((unpacked, MAX_COMPRESSED_RECORD))
}

enum FileKind {
    Unknown,
    /// Conversations, each whole in one record.
    Saved,
    Log(Box<dyn LogReader>),
}

struct InputFile<'a> {
    name: &'a str,
    take: &'a mut dyn FnMut(FileItem<'_>) -> io::Result<()>,
    kind: FileKind,
    /// The first faults that have not been reported, and how many there are.
    faults: Vec<(String, String)>,
    fault_count: usize,
    /// For each agent of a log, how many histories it has had.
    agents: AHashMap<String, usize>,
}

impl InputFile<'_> {
    fn read(&mut self, mut records: JsonValues<impl Read>) -> io::Result<()> {
        let (mut last_line, mut on_line, mut done) = (0, 0, Vec::new());
        // Records that are sound JSON and no conversation. Before a log's first known line, they are its own.
        let mut strangers = 0;
        loop {
            let record = match records.next() {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(error) => {
                    self.fault(self.name.to_owned(), error.to_string())?;
                    break;
                }
            };
            on_line = if record.line == last_line { on_line + 1 } else { 1 };
            last_line = record.line;
            let name = self.name;
            let place =
                || if on_line > 1 { format!("{name}:{last_line}#{on_line}") } else { format!("{name}:{last_line}") };
            if let (FileKind::Unknown, Ok(value)) = (&self.kind, &record.value)
                && let Some(reader) = wire::log_reader(*value)
            {
                self.kind = FileKind::Log(reader);
                if strangers == self.fault_count {
                    (self.faults, self.fault_count) = (Vec::new(), 0);
                }
            }
            match (record.value, &mut self.kind) {
                (Err(problem), _) => self.fault(place(), problem)?,
                (Ok(value), FileKind::Log(reader)) if reader.is_foreign(value) => {
                    self.fault(place(), NotRecorded::NoHistory.to_string())?;
                }
                (Ok(value), FileKind::Log(reader)) => reader.read(value, &mut done),
                (Ok(value), _) => match Recorded::read(value) {
                    Ok(recorded) => self.saved(place(), recorded)?,
                    Err(problem) => {
                        strangers += 1;
                        self.fault(place(), problem.to_string())?;
                    }
                },
            }
            done.drain(..).try_for_each(|logged| self.logged(logged))?;
        }
        if let FileKind::Log(reader) = &mut self.kind {
            reader.finish(&mut done);
        }
        done.drain(..).try_for_each(|logged| self.logged(logged))?;
        self.sum_up_faults()
    }

    /// Among saved conversations each fault is a lost one, and gets its own line.
    fn saved(&mut self, place: String, recorded: Recorded<'_>) -> io::Result<()> {
        self.kind = FileKind::Saved;
        if self.fault_count <= MAX_FAULTS {
            self.faults.drain(..).try_for_each(|(place, problem)| (self.take)(Err((place, problem))))?;
        }
        self.sum_up_faults()?;

        (self.take)(Ok(&Conversation { place, recorded, logged: None, agent: None }))
    }

    fn logged(&mut self, mut logged: Logged) -> io::Result<()> {
        logged.found_at(&std::path::absolute(self.name).unwrap_or_default());
        let session = if logged.session.is_empty() { self.name } else { &logged.session };
        let agent =
            if logged.sub_agent.is_empty() { session.to_owned() } else { format!("{session}/{}", logged.sub_agent) };
        let recorded = match logged.recorded() {
            Ok(recorded) => recorded,
            Err(problem) => return self.fault(self.name.to_owned(), problem.to_string()),
        };
        if self.agents.len() == MAX_AGENTS {
            self.agents.clear();
        }
        let histories = self.agents.entry(agent.clone()).or_default();
        *histories += 1;

        let place = if *histories > 1 { format!("{agent}#{histories}") } else { agent.clone() };
        (self.take)(Ok(&Conversation { place, recorded, logged: Some(&logged), agent: Some(&agent) }))
    }

    fn fault(&mut self, place: String, problem: String) -> io::Result<()> {
        if matches!(self.kind, FileKind::Saved) {
            return (self.take)(Err((place, problem)));
        }
        self.fault_count += 1;
        if self.faults.len() < MAX_FAULTS {
            self.faults.push((place, problem));
        }
        Ok(())
    }

    /// Reports the faults so far in one line.
    fn sum_up_faults(&mut self) -> io::Result<()> {
        let more = std::mem::take(&mut self.fault_count).saturating_sub(1);
        let Some((place, problem)) = self.faults.drain(..).next() else { return Ok(()) };
        let rest = if more > 0 { format!(" ({more} more could not be read either)") } else { String::new() };
        (self.take)(Err((place, problem + &rest)))
    }
}
