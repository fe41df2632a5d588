//! The thread that writes checkpoints and clears out old ones.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::Checkpoint;
use super::files::Files;
use super::log::Appender;
use crate::config;
use crate::conversation::ConversationId;
use crate::policy::contain;
use crate::store::cache::Cache;
use crate::store::folder;
use crate::telemetry::{Metrics, Write};

/// The memory for knowing which chunks the files hold. A file that is forgotten is read again.
const APPENDER_BYTES: usize = 16 << 20;
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_mins(1);

pub enum Job {
    /// The permit stands for the checkpoint's share of the queue.
    Save(Box<Checkpoint>, OwnedSemaphorePermit),
    /// Dropped once all earlier jobs are done.
    Flush(oneshot::Sender<()>),
}

pub struct Writer {
    files: Files,
    max_age: Duration,
    max_bytes: u64,
    metrics: Arc<Metrics>,
    appenders: Cache<ConversationId, Appender>,
    /// The size of all files: as of the last sweep, plus what was written since.
    total: u64,
    failing: bool,
}

impl Writer {
    pub fn new(files: Files, settings: &config::Checkpoints, metrics: Arc<Metrics>) -> Self {
        let (max_age, max_bytes) = (settings.max_age, settings.max_bytes);
        Self { files, max_age, max_bytes, metrics, appenders: Cache::new(APPENDER_BYTES), total: 0, failing: false }
    }

    /// Runs until the sender is dropped.
    pub fn run(mut self, jobs: &Receiver<Job>) {
        let interval = (self.max_age / 4).clamp(SHORTEST_SWEEP_INTERVAL, LONGEST_SWEEP_INTERVAL);
        let mut next_sweep = Instant::now();
        loop {
            if Instant::now() >= next_sweep {
                self.sweep(self.max_bytes);
                next_sweep = Instant::now() + interval;
            }
            match jobs.recv_timeout(next_sweep.saturating_duration_since(Instant::now())) {
                Ok(Job::Save(checkpoint, _share)) => self.save(*checkpoint),
                Ok(Job::Flush(done)) => drop(done),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn save(&mut self, checkpoint: Checkpoint) {
        let written = contain(|| self.append(checkpoint)).unwrap_or_else(|| Err(io::Error::other("a panic")));
        self.metrics.checkpoint(if written.is_ok() { Write::Saved } else { Write::Failed });
        if let (Err(error), false) = (&written, self.failing) {
            tracing::error!(%error, "cannot save checkpoints; traffic is not affected");
        }
        self.failing = written.is_err();
        if self.total > self.max_bytes {
            // A tenth is cleared beyond the need, or every later write would scan the folder.
            self.sweep(self.max_bytes - self.max_bytes / 10);
        }
    }

    fn append(&mut self, Checkpoint { id, summary, request }: Checkpoint) -> io::Result<()> {
        let file = folder::open_locked(&self.files.path(id))?;
        let length = file.metadata()?.len();
        // A length that differs shows that another process wrote to the file, or that it was swept away.
        let appender = match self.appenders.take(&id).filter(|appender| appender.end == length) {
            Some(appender) => appender,
            None => Appender::open(&file)?,
        };
        let start = appender.end;
        let appender = appender.append(&file, summary, &request)?;
        self.total += appender.end - start;
        let weight = appender.weight();
        self.appenders.put(id, appender, weight);
        Ok(())
    }

    fn sweep(&mut self, max_bytes: u64) {
        match self.files.sweep(SystemTime::now(), self.max_age, max_bytes) {
            Ok(total) => self.total = total,
            Err(error) => tracing::warn!(%error, "cannot clear out old checkpoints"),
        }
    }
}
