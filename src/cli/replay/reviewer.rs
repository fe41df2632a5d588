//! Asks the reviewer about recorded runs, one question at a time, and keeps the totals.

use std::time::Instant;

use tokio::runtime::{Builder, Runtime};

use crate::config::Config;
use crate::conversation::StepNumber;
use crate::egress::{Connector, ReviewerClient};
use crate::policy::review::{Answer, Quota, ReviewerSettings};

/// After so many failures in a row the reviewer is taken to be down, so that a replay does not wait out each deadline.
const FAILURES_TO_GIVE_UP: u32 = 5;

/// The reviews of one run of the command.
pub struct Reviewer {
    /// Made at the first review, since most replays have none.
    connection: Option<Result<(Runtime, ReviewerClient), String>>,
    quota: Quota,
    began: Instant,
    answered: u64,
    failed: u64,
    skipped: u64,
    failures_in_a_row: u32,
    last_failure: String,
    input_tokens: u64,
    output_tokens: u64,
}

impl Default for Reviewer {
    fn default() -> Self {
        Self {
            connection: None,
            quota: Quota::default(),
            began: Instant::now(),
            answered: 0,
            failed: 0,
            skipped: 0,
            failures_in_a_row: 0,
            last_failure: String::new(),
            input_tokens: 0,
            output_tokens: 0,
        }
    }
}

impl Reviewer {
    /// What answers the reviews of one conversation.
    pub fn for_conversation<'a>(
        &'a mut self,
        config: &'a Config,
        settings: &'a ReviewerSettings,
    ) -> impl FnMut(StepNumber, &str) -> Option<Answer> + 'a {
        let mut asked = 0;
        move |step, digest| {
            let is_down = self.failures_in_a_row >= FAILURES_TO_GIVE_UP;
            if is_down || !self.quota.take(&mut asked, self.began.elapsed(), settings) {
                self.skipped += 1;
                return None;
            }
            match self.ask(config, settings, step, digest) {
                Ok(answer) => {
                    (self.answered, self.failures_in_a_row) = (self.answered + 1, 0);
                    Some(answer)
                }
                Err(cause) => {
                    (self.failed, self.failures_in_a_row) = (self.failed + 1, self.failures_in_a_row + 1);
                    self.last_failure = cause;
                    None
                }
            }
        }
    }

    fn ask(
        &mut self,
        config: &Config,
        settings: &ReviewerSettings,
        step: StepNumber,
        digest: &str,
    ) -> Result<Answer, String> {
        let (runtime, client) = self.connection.get_or_insert_with(|| connect(config)).as_ref()?;
        let reviewed = runtime.block_on(client.review(settings, step, digest));
        self.input_tokens = self.input_tokens.saturating_add(reviewed.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(reviewed.output_tokens);
        reviewed.answer.map_err(|failure| failure.to_string())
    }

    /// A line on the reviews, if any were due.
    pub fn summary(&self) -> Option<String> {
        let Self { answered, failed, skipped, input_tokens, output_tokens, last_failure, .. } = self;
        let mut parts =
            vec![format!("reviews: {answered} answered, for {input_tokens} input and {output_tokens} output tokens")];
        if *failed > 0 {
            parts.push(format!("{failed} failed, the last because {last_failure}"));
        }
        if *skipped > 0 && self.failures_in_a_row >= FAILURES_TO_GIVE_UP {
            parts.push(format!("{skipped} not asked for after that"));
        } else if *skipped > 0 {
            parts
                .push(format!("{skipped} not asked for, because of reviewer.max_per_session or reviewer.max_per_hour"));
        }
        (answered + failed + skipped > 0).then(|| parts.join("; "))
    }
}

fn connect(config: &Config) -> Result<(Runtime, ReviewerClient), String> {
    let runtime = Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
    let connector = Connector::new(config).map_err(|error| error.to_string())?;
    Ok((runtime, ReviewerClient::new(connector)))
}
