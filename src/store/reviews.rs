//! Which reviews this replica has asked for, so that none is asked twice or beyond a cap.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Table, lock};
use crate::conversation::Fingerprint;
use crate::policy::review::{Quota, ReviewerSettings};

/// The most reviews under way at one time, which bounds what a slow reviewer ties up.
const UNDER_WAY: usize = 32;

/// Whether a review may be asked for.
pub enum Admission {
    /// Yes. It is under way until the permit is dropped.
    Granted(OwnedSemaphorePermit),
    AlreadyAsked,
    Capped,
}

/// The reviews of one replica.
pub struct Reviews {
    asked: Table<bool>,
    of_sessions: Table<u32>,
    quota: Mutex<Quota>,
    under_way: Arc<Semaphore>,
}

impl Reviews {
    /// Remembers at most `capacity` reviews and sessions.
    pub fn new(capacity: usize) -> Self {
        let under_way = Arc::new(Semaphore::new(UNDER_WAY));
        Self { asked: Table::new(capacity), of_sessions: Table::new(capacity), quota: Mutex::default(), under_way }
    }

    /// Admits the review of one `place` in a history of `session`.
    pub fn admit(
        &self,
        place: Fingerprint,
        session: Fingerprint,
        now: Duration,
        settings: &ReviewerSettings,
    ) -> Admission {
        if self.asked.with(place, |asked| std::mem::replace(asked, true)) {
            return Admission::AlreadyAsked;
        }
        let Ok(permit) = Arc::clone(&self.under_way).try_acquire_owned() else { return Admission::Capped };
        let has_room = self.of_sessions.with(session, |count| lock(&self.quota).take(count, now, settings));
        if has_room { Admission::Granted(permit) } else { Admission::Capped }
    }
}
