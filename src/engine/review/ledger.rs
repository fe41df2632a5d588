//! What this process knows of its reviewers, and what it has asked of them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::conversation::{Fingerprint, Moment};
use crate::policy::review::ReviewerSettings;
use crate::store::Table;
use crate::wire::{Dollars, Usage};

/// The most reviews under way at one time, which bounds what a slow reviewer ties up.
const MAX_UNDER_WAY: usize = 32;
/// The most notices that a report keeps.
const MAX_NOTICES: usize = 8;
const HOUR: Duration = Duration::from_hours(1);

/// How a model has done on the built-in digests.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Trust {
    #[default]
    Untried,
    OnTrial,
    Passed,
    Failed,
}

/// What has come of the reviews so far.
#[derive(Clone, Default)]
pub struct Report {
    pub answered: u64,
    pub failed: u64,
    pub last_failure: String,
    pub failures_in_a_row: u32,
    pub capped: u64,
    /// The calls that put built-in digests to a reviewer.
    pub trials: u64,
    pub usage: Usage,
    /// What runs were charged.
    pub cost: Option<Dollars>,
    /// Why a reviewer is no longer asked.
    notices: BTreeSet<String>,
}

pub struct Ledger {
    /// So that no review is asked for twice.
    pub asked: Table<bool>,
    /// By server and model.
    pub trust: Table<Trust>,
    /// When a provider last refused a review with a caller's key.
    refusals: Table<Moment>,
    of_sessions: Table<u32>,
    /// Its one entry is the start of the present hour, and the reviews since.
    of_hour: Table<(Moment, u32)>,
    under_way: AtomicUsize,
    /// It has one entry.
    report: Table<Report>,
}

impl Ledger {
    /// Remembers at most `capacity` reviews, sessions and reviewers.
    pub fn new(capacity: usize) -> Self {
        Self {
            asked: Table::new(capacity),
            trust: Table::new(capacity),
            refusals: Table::new(capacity),
            of_sessions: Table::new(capacity),
            of_hour: Table::new(1),
            under_way: AtomicUsize::new(0),
            report: Table::new(1),
        }
    }

    /// Counts one more review of `session`, unless that would pass a cap.
    pub fn begin(&self, session: Fingerprint, now: Moment, settings: &ReviewerSettings) -> bool {
        self.of_hour.with(Fingerprint::default(), |(began, of_hour)| {
            if now.since(*began) >= HOUR {
                (*began, *of_hour) = (now, 0);
            }
            let has_room = *of_hour < settings.max_per_hour
                && self.of_sessions.get(session).unwrap_or(0) < settings.max_per_session
                && self.under_way.load(Ordering::Relaxed) < MAX_UNDER_WAY;
            if has_room {
                *of_hour += 1;
                self.of_sessions.with(session, |count| *count += 1);
                self.under_way.fetch_add(1, Ordering::Relaxed);
            }
            has_room
        })
    }

    pub fn end(&self) {
        self.under_way.fetch_sub(1, Ordering::Relaxed);
    }

    /// Whether `caller` was refused within the last hour.
    pub fn is_refused(&self, caller: Fingerprint, now: Moment) -> bool {
        self.refusals.get(caller).is_some_and(|at| now.since(at) < HOUR)
    }

    pub fn refuse(&self, caller: Fingerprint, now: Moment) {
        self.refusals.with(caller, |at| *at = now);
    }

    pub fn report<R>(&self, work: impl FnOnce(&mut Report) -> R) -> R {
        self.report.with(Fingerprint::default(), work)
    }

    /// Says in the log and in the report why a reviewer is no longer asked.
    pub fn tell(&self, notice: String) {
        tracing::warn!("{notice}");
        self.report(|report| report.notices.len() < MAX_NOTICES && report.notices.insert(notice));
    }
}

impl Report {
    /// For the end of a command. There are none unless a review was due.
    pub fn lines(&self) -> Vec<String> {
        let Self { answered, failed, last_failure, capped, trials, usage: Usage { input, output, .. }, .. } = self;
        if answered + failed + capped + trials == 0 {
            return Vec::new();
        }
        let parts = [
            Some(format!("reviews: {answered} answered, for {input} input and {output} output tokens")),
            self.cost.map(|cost| format!("{cost} of what was spent")),
            (*trials > 0).then(|| format!("calls that checked the reviewer: {trials}")),
            (*failed > 0).then(|| format!("{failed} failed, the last because {last_failure}")),
            (*capped > 0)
                .then(|| format!("{capped} not asked for, because of reviewer.max_per_session or max_per_hour")),
        ];
        let counts = parts.into_iter().flatten().collect::<Vec<_>>().join("; ");
        std::iter::once(counts).chain(self.notices.iter().cloned()).collect()
    }
}
