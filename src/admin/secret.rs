//! The secrets that guard the admin API.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

use crate::config::{Config, Secret};
use crate::store;

const FILE: &str = "admin-secret";
/// Each wrong secret is logged up to this many, and then one in this many, so that guessing cannot drown the log.
const LOGGED_GUESSES: u64 = 100;

/// What a caller must present.
pub struct AdminSecret {
    full: Secret,
    read: Option<Secret>,
    /// Where the full one is, in words.
    pub place: String,
    wrong_guesses: AtomicU64,
}

/// What a secret lets its bearer do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Full,
}

impl AdminSecret {
    /// The configured secret, else the one in the state folder, which is generated the first time. A folder that
    /// cannot be used shuts the API and stops nothing else; only a system without randomness is an error.
    pub fn resolve(config: &Config) -> io::Result<Self> {
        if let Some(secret) = &config.admin.secret {
            return Ok(Self::new(config, secret.expose(), "the admin secret is the one in admin.secret".into()));
        }
        let reason = match config.store.state_dir().map(|dir| dir.join(FILE)) {
            Some(path) => match store::lasting_secret(&path) {
                Ok(secret) => {
                    return Ok(Self::new(config, &secret, format!("the admin secret is in {}", path.display())));
                }
                Err(error) => format!("{} cannot be written ({error})", path.display()),
            },
            None => "there is no state folder".to_owned(),
        };
        let place = format!("the admin API is shut, as {reason}: set admin.secret or store.dir");
        Ok(Self::new(config, &store::random_secret()?, place))
    }

    fn new(config: &Config, secret: &str, place: String) -> Self {
        Self {
            full: Secret::new(secret),
            read: config.admin.read_secret.clone(),
            place,
            wrong_guesses: AtomicU64::new(0),
        }
    }

    /// The secret that can only read is tried first, so that it gives no more if it is the other one too.
    pub(super) fn access(&self, presented: &[u8]) -> Option<Access> {
        if self.read.as_ref().is_some_and(|read| read.admits(presented)) {
            return Some(Access::Read);
        }
        self.full.admits(presented).then_some(Access::Full)
    }

    /// Logs that someone presented a wrong secret, but not what it was.
    pub(super) fn log_wrong_guess(&self, from: &str, forwarded_for: Option<&str>) {
        let so_far = self.wrong_guesses.fetch_add(1, Ordering::Relaxed) + 1;
        if so_far <= LOGGED_GUESSES || so_far.is_multiple_of(LOGGED_GUESSES) {
            tracing::warn!(from, forwarded_for, so_far, "a wrong admin secret was refused");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(dir: std::path::PathBuf) -> Config {
        let mut config = Config::default();
        config.store.dir = Some(dir);
        config
    }

    #[test]
    fn only_the_exact_secret_is_admitted() {
        let mut config = Config::default();
        config.admin.secret = Some(Secret::new("sesame\n"));
        let secret = AdminSecret::resolve(&config).unwrap();
        let admitted = ["sesame", "sesam", "sesame!", "Sesame", ""].map(|guess| secret.full.admits(guess.as_bytes()));
        assert_eq!(admitted, [true, false, false, false, false]);
    }

    #[test]
    fn a_generated_secret_is_where_it_says_and_lasts() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE);
        let first = AdminSecret::resolve(&config(folder.path().into())).unwrap();
        let second = AdminSecret::resolve(&config(folder.path().into())).unwrap();

        assert_eq!(first.place, format!("the admin secret is in {}", path.display()));
        let kept = std::fs::read(path).unwrap();
        assert!(first.full.admits(kept.trim_ascii()) && second.full.admits(kept.trim_ascii()));
    }

    #[test]
    fn an_unusable_folder_shuts_the_api_and_says_why() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let secret = AdminSecret::resolve(&config(file.path().join("state"))).unwrap();
        assert!(secret.place.starts_with("the admin API is shut, as "));
        assert!(!secret.full.admits(b""));
    }
}
