//! Reloads the config file on SIGHUP and when its content changes. A bad file keeps the last good one in force.
//! Each reload also reads the certificates again.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;

use super::service;
use crate::config::{Config, ConfigError, Live, Source};
use crate::egress::Certificates;
use crate::telemetry::Metrics;

/// Content is polled because a ConfigMap's symlink swap changes no file that could be watched.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

type FileContent = Result<Vec<u8>, ConfigError>;

/// Keeps the live snapshot in step with the file.
pub struct Reloader {
    source: Source,
    config: Live,
    metrics: Arc<Metrics>,
    certificates: Certificates,
    /// What the process started with, which some settings keep until a restart.
    at_start: Config,
    /// The reading that was last acted on, good or bad, so that each is reported once.
    handled: FileContent,
    /// A different reading that the last poll saw.
    unsettled: Option<FileContent>,
}

impl Reloader {
    /// `content` is what the live snapshot was loaded from.
    pub fn new(
        source: Source,
        content: Vec<u8>,
        config: Live,
        metrics: Arc<Metrics>,
        certificates: Certificates,
    ) -> Self {
        let at_start = config.load().settings.clone();
        Self { source, config, metrics, certificates, at_start, handled: Ok(content), unsettled: None }
    }

    /// Runs for as long as the process does.
    pub async fn watch(mut self, mut hangups: Signal) {
        // A pipe, as in `--config <(...)`, would read as empty the second time.
        if !self.source.file.as_ref().is_some_and(|path| path.is_file()) {
            while hangups.recv().await.is_some() {
                self.renew_certificates();
                tracing::info!("there is no config file to reload");
            }
            return;
        }
        loop {
            let step = match tokio::time::timeout(POLL_INTERVAL, hangups.recv()).await {
                Ok(_) => Self::reload,
                Err(_) => Self::poll,
            };
            // A slow disk must not hold up the admin port, which shares this thread.
            let stepped = tokio::task::spawn_blocking(move || {
                let reading = self.source.content();
                step(&mut self, reading);
                self
            });
            let Ok(reloader) = stepped.await else { return };
            self = reloader;
        }
    }

    /// Acts on a change once two polls agree, since a file caught half written may well be valid.
    fn poll(&mut self, reading: FileContent) {
        if self.unsettled.take().as_ref() == Some(&reading) {
            self.reload(reading);
        } else if reading != self.handled {
            self.unsettled = Some(reading);
        }
    }

    fn reload(&mut self, reading: FileContent) {
        let current = self.config.load_full();
        match reading.clone().and_then(|content| self.source.reload(&content, &current)) {
            Ok(snapshot) => {
                let waiting = snapshot.settings.needing_restart(&self.at_start);
                let snapshot = Arc::new(snapshot);
                self.config.store(Arc::clone(&snapshot));
                service::publish(&snapshot, &self.metrics);
                if !waiting.is_empty() {
                    tracing::warn!(keys = waiting.join(", "), "these settings changed but need a restart");
                }
                self.renew_certificates();
                tracing::info!(hash = %snapshot.hash, "config reloaded");
            }
            Err(error) => {
                self.metrics.config_reload_failed();
                tracing::error!(%error, hash = %current.hash, "config not reloaded; the last good one stays in force");
                self.renew_certificates();
            }
        }
        self.handled = reading;
        self.unsettled = None;
    }

    fn renew_certificates(&self) {
        if let Err(error) = self.certificates.renew() {
            self.metrics.config_reload_failed();
            tracing::error!(%error, "certificate not renewed; the last good one stays in use");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Mode;

    const OBSERVE: &str = "mode = 'observe'";

    /// The generation and mode in force after polls that read each of `contents`.
    fn after_polls(contents: &[&str]) -> (u64, Mode) {
        let source = Source { file: Some("test.toml".into()), ..Source::default() };
        let config = source.load_content(OBSERVE.as_bytes()).unwrap().into_live();
        let mut reloader =
            Reloader::new(source, OBSERVE.into(), Arc::clone(&config), Metrics::new(), Certificates::default());
        for content in contents {
            reloader.poll(Ok(content.as_bytes().to_vec()));
        }
        let snapshot = config.load();
        (snapshot.generation, snapshot.default_policy().settings.mode)
    }

    #[test]
    fn a_change_is_loaded_once() {
        assert_eq!(after_polls(&["mode = 'enforce'"; 5]), (2, Mode::Enforce));
    }

    #[test]
    fn a_file_caught_half_written_is_not_loaded() {
        assert_eq!(after_polls(&["# mo", OBSERVE, "# mo", OBSERVE]), (1, Mode::Observe));
    }

    #[test]
    fn a_bad_file_keeps_the_last_good_one_until_it_is_mended() {
        assert_eq!(after_polls(&["mode = 3"; 3]), (1, Mode::Observe));
        assert_eq!(after_polls(&["mode = 3", "mode = 3", "# none", "# none"]), (2, Mode::Enforce));
    }

    #[test]
    fn an_emptied_file_is_not_loaded() {
        assert_eq!(after_polls(&["\n"; 3]), (1, Mode::Observe));
    }
}
