//! Reads the usage that an agent has added to its transcript since the last event.

use std::fs::File;
use std::io::{self, BufRead as _, BufReader, Read as _, Seek as _, SeekFrom};
use std::os::unix::ffi::OsStrExt as _;

use crate::conversation::{Fingerprint, Moment};
use crate::store::{Charged, StoredRun};
use crate::wire::{self, Agent, Bill, Happening, HookEvent, Usage};

/// A longer line is passed over. It holds a tool's output, and no reply.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// The most calls that one event charges. The next event goes on from there.
const MAX_BILLS: usize = 4096;
/// How many of the latest calls may still come again in another line.
const REPLIES_KEPT: usize = 16;

/// The bills that `run` has not been charged yet, which from now on count as charged.
pub fn new_bills(agent: Agent, event: &HookEvent<'_>, run: &mut StoredRun, now: Moment) -> io::Result<Vec<Bill>> {
    let path = event.transcript.as_ref().ok_or_else(|| io::Error::other("the agent names none"))?;
    // An agent makes the file only once it has something to write. Opening a pipe would block.
    let length = path.metadata().ok().filter(std::fs::Metadata::is_file).map(|file| file.len());
    let file = Fingerprint::of(path.as_os_str().as_bytes());
    let charged = run.charged.get_or_insert_with(|| {
        let is_all_new = !event.sub_agent.is_empty() && !matches!(event.happening, Happening::Message(_));
        let (bytes, since) = if is_all_new { Default::default() } else { (length.unwrap_or(0), now) };
        Charged { file, bytes, since, replies: Vec::new() }
    });
    let length = length.ok_or(io::ErrorKind::NotFound)?;
    if charged.file != file || length < charged.bytes {
        (charged.file, charged.bytes, charged.since) = (file, 0, run.at);
    }
    let mut reader = BufReader::new(File::open(path)?);
    reader.seek(SeekFrom::Start(charged.bytes))?;
    let (mut bills, mut line) = (Vec::new(), Vec::new());
    while bills.len() < MAX_BILLS {
        line.clear();
        // What has been read so far must still be charged, so an error only ends the reading.
        let read = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).unwrap_or(0) as u64;
        if read == 0 || (!line.ends_with(b"\n") && read < MAX_LINE_BYTES) {
            break;
        }
        charged.bytes += read;
        let Some(reply) = wire::billed_in(agent, &line) else { continue };
        // Logs give times in milliseconds.
        if reply.at.is_none_or(|at| at.as_millis() >= u128::from(charged.since.0 / 1000)) {
            add(&mut bills, reply.identity, reply.bill, &mut charged.replies);
        }
    }
    Ok(bills)
}

/// Adds the `bill` of the call `id`. Of one that is among the `latest`, only further output is new.
fn add(bills: &mut Vec<Bill>, id: Option<Fingerprint>, bill: Bill, latest: &mut Vec<(Fingerprint, u64)>) {
    let Some(place) = latest.iter().position(|(known, _)| Some(*known) == id) else {
        latest.extend(id.map(|id| (id, bill.usage.output)));
        latest.drain(..latest.len().saturating_sub(REPLIES_KEPT));
        return bills.push(bill);
    };
    let more = bill.usage.output.saturating_sub(latest[place].1);
    latest[place].1 += more;
    match bills.last_mut().filter(|_| place + 1 == latest.len()) {
        Some(same) => same.usage.output = same.usage.output.saturating_add(more),
        None if more > 0 => bills.push(Bill { model: bill.model, usage: Usage::new(0, more), ..Bill::default() }),
        None => {}
    }
}
