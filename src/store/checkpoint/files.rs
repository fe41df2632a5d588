//! The folder of checkpoint files: finding, reading and removing them.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Checkpoint, CheckpointAt, CheckpointStatus, CheckpointSummary, log};
use crate::conversation::{ConversationId, StepNumber};
use crate::store::parse_id;
use crate::telemetry::{Timestamp, as_text, clip_name};
use crate::wire::Api;

const EXTENSION: &str = "checkpoints";

/// One conversation in a listing. It holds no message text.
#[derive(Debug, Serialize)]
pub struct ListedCheckpoint {
    #[serde(with = "as_text")]
    pub id: ConversationId,
    pub session: Option<String>,
    pub api: Api,
    pub step: StepNumber,
    pub status: CheckpointStatus,
    pub saved_at: Timestamp,
    /// The step of the last checkpoint before the latest loop.
    pub before_loop: Option<StepNumber>,
    pub bytes: u64,
}

struct FileEntry {
    id: ConversationId,
    modified: SystemTime,
    bytes: u64,
}

#[derive(Clone)]
pub struct Files(PathBuf);

impl Files {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("checkpoints"))
    }

    /// Files are named by fingerprint alone, so nothing that a client or an operator sends can become a path.
    pub fn path(&self, id: ConversationId) -> PathBuf {
        self.0.join(format!("{id}.{EXTENSION}"))
    }

    /// Up to `limit` conversations, newest first. Files that cannot be read are left out.
    pub fn list(&self, session: Option<&str>, limit: usize) -> io::Result<Vec<ListedCheckpoint>> {
        let listed = self.entries()?.into_iter().filter_map(|entry| {
            let mut summaries = log::summaries(&File::open(self.path(entry.id)).ok()?).ok()?;
            let before_loop = before_loop(&summaries).map(|index| summaries[index].step);
            let CheckpointSummary { session, api, step, status, saved_at, .. } = summaries.pop()?;
            Some(ListedCheckpoint {
                id: entry.id,
                session,
                api,
                step,
                status,
                saved_at,
                before_loop,
                bytes: entry.bytes,
            })
        });
        let session = session.map(clip_name);
        Ok(listed.filter(|one| session.is_none() || one.session.as_deref() == session).take(limit).collect())
    }

    /// A checkpoint of the conversation with the id `name`, or else of the newest one in the session `name`.
    pub fn restore(&self, name: &str, at: CheckpointAt) -> io::Result<Option<Checkpoint>> {
        let id = match parse_id(name).filter(|id| self.path(*id).exists()) {
            Some(id) => Some(id),
            None => self.list(Some(name), 1)?.first().map(|listed| listed.id),
        };
        let Some(id) = id else { return Ok(None) };
        let file = File::open(self.path(id))?;
        let mut summaries = log::summaries(&file)?;
        let index = match at {
            CheckpointAt::Latest => summaries.len().checked_sub(1),
            CheckpointAt::BeforeLoop => before_loop(&summaries),
        };
        let Some(index) = index else { return Ok(None) };
        Ok(Some(Checkpoint { id, summary: summaries.swap_remove(index), request: log::request(&file, index)?.into() }))
    }

    /// Removes the conversations that have been idle for `max_age`, and the oldest of the rest until `max_bytes` are
    /// left. Gives the bytes left.
    pub fn sweep(&self, now: SystemTime, max_age: Duration, max_bytes: u64) -> io::Result<u64> {
        let mut entries = self.entries()?;
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let expired = |entry: &FileEntry| now.duration_since(entry.modified).is_ok_and(|age| age >= max_age);
        while let Some(oldest) = entries.pop_if(|oldest| total > max_bytes || expired(oldest)) {
            match fs::remove_file(self.path(oldest.id)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => total -= oldest.bytes,
            }
        }
        Ok(total)
    }

    /// Our own files, newest first.
    fn entries(&self) -> io::Result<Vec<FileEntry>> {
        let folder = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            folder => folder?,
        };
        let ours = |file: fs::DirEntry| {
            let id = parse_id(file.file_name().to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?)?;
            let metadata = file.metadata().ok()?;
            Some(FileEntry { id, modified: metadata.modified().ok()?, bytes: metadata.len() })
        };
        let mut entries: Vec<FileEntry> = folder.flatten().filter_map(ours).collect();
        entries.sort_by_key(|entry| Reverse(entry.modified));
        Ok(entries)
    }
}

/// The index of the last checkpoint whose request holds no step of the latest loop.
fn before_loop(summaries: &[CheckpointSummary]) -> Option<usize> {
    let looping = summaries.iter().rposition(|summary| summary.loop_since.is_some())?;
    let since = summaries[looping].loop_since?;
    summaries[..looping].iter().rposition(|summary| summary.step < since)
}
