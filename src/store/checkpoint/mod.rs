//! Checkpoints: each step's request, saved off the request path so that a run can be resumed from it.

mod chunk;
mod files;
mod log;
#[cfg(test)]
mod tests;
mod writer;

use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};

use self::files::{Files, ListedCheckpoint};
use self::writer::{Job, Writer};
use crate::config;
use crate::conversation::{Call, ConversationId, StepNumber};
use crate::telemetry::{Metrics, Timestamp, Write};
use crate::wire::{Api, RecordedHalt};

/// The memory for checkpoints that wait to be written. One that does not fit is dropped and counted.
const QUEUE_BYTES: usize = 64 << 20;
/// What a waiting checkpoint takes besides its request and calls, roughly.
const JOB_BYTES: usize = 1024;

/// A conversation's state after one exchange.
#[derive(Debug)]
pub struct Checkpoint {
    pub id: ConversationId,
    pub summary: CheckpointSummary,
    /// The client's own body, decompressed and without the proxy's notes.
    pub request: Bytes,
}

/// Where a conversation stood at a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckpointStatus {
    /// No loop was seen.
    Running,
    /// The model was warned.
    Warned,
    /// The model was redirected.
    Redirected,
    /// The conversation was halted.
    Halted,
}

/// Which of a conversation's checkpoints is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckpointAt {
    /// The newest.
    #[default]
    Latest,
    /// The last one that holds no step of the latest loop.
    BeforeLoop,
}

/// All of a checkpoint but its request.
#[derive(Debug, Serialize, Deserialize)]
pub struct CheckpointSummary {
    pub session: Option<String>,
    pub api: Api,
    /// The request's path, without the query.
    pub path: String,
    /// The number of steps that the request holds.
    pub step: StepNumber,
    pub status: CheckpointStatus,
    pub halt: Option<RecordedHalt>,
    /// The first step of the loop that the conversation is in.
    pub loop_since: Option<StepNumber>,
    pub saved_at: Timestamp,
    /// The calls in the reply, whose results are still to come.
    pub pending_calls: Vec<Call<'static>>,
}

/// The checkpoints in the state folder.
pub struct Checkpoints {
    files: Files,
    jobs: mpsc::Sender<Job>,
    /// One permit per free byte of the queue.
    room: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl Checkpoints {
    pub(super) fn start(state_dir: &Path, settings: &config::Checkpoints, metrics: Arc<Metrics>) -> io::Result<Self> {
        let files = Files::new(state_dir);
        let writer = Writer::new(files.clone(), settings, Arc::clone(&metrics));
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new().name("checkpoints".into()).spawn(move || writer.run(&queue))?;
        Ok(Self { files, jobs, room: Arc::new(Semaphore::new(QUEUE_BYTES)), metrics })
    }

    /// Queues a checkpoint, without waiting.
    pub fn save(&self, checkpoint: Checkpoint) {
        let calls: usize = checkpoint.summary.pending_calls.iter().map(|call| call.arguments.len()).sum();
        let weight = u32::try_from(JOB_BYTES + checkpoint.request.len() + calls).unwrap_or(u32::MAX);
        let share = Arc::clone(&self.room).try_acquire_many_owned(weight);
        if !share.is_ok_and(|share| self.jobs.send(Job::Save(Box::new(checkpoint), share)).is_ok()) {
            self.metrics.checkpoint(Write::Dropped);
        }
    }

    /// Up to `limit` conversations, newest first, of one session or of all.
    pub async fn list(&self, session: Option<String>, limit: usize) -> io::Result<Vec<ListedCheckpoint>> {
        self.read(move |files| files.list(session.as_deref(), limit)).await
    }

    /// A checkpoint of the conversation with the id `name`, or else of the newest one in the session `name`.
    pub async fn restore(&self, name: String, at: CheckpointAt) -> io::Result<Option<Checkpoint>> {
        self.read(move |files| files.restore(&name, at)).await
    }

    /// Waits until everything queued so far is written.
    pub(super) async fn flush(&self) {
        let (done, written) = oneshot::channel();
        _ = self.jobs.send(Job::Flush(done));
        _ = written.await;
    }

    /// Flushes first, so that whoever has seen a reply can read its checkpoint.
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(Files) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.flush().await;
        let files = self.files.clone();
        tokio::task::spawn_blocking(move || read(files)).await?
    }
}
