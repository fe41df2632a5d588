//! The secrets that guard the admin API.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use ring::hmac;
use serde::Serialize;

use crate::config::Config;
use crate::store;

const FILE: &str = "admin-secret";
/// Each wrong secret is logged up to this many, and then one in this many, so that guessing cannot drown the log.
const LOGGED_GUESSES: u64 = 100;

/// What a caller must present. It displays as its place, never as its value.
pub struct AdminSecret {
    full: Check,
    read: Option<Check>,
    place: Place,
    wrong_guesses: AtomicU64,
}

/// What a secret lets its bearer do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    Full,
}

/// Knows one secret.
struct Check(hmac::Key, hmac::Tag);

impl Check {
    /// White space around a header's value never arrives, so it is no part of the secret.
    fn new(secret: &str) -> Self {
        let secret = secret.trim().as_bytes();
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let tag = hmac::sign(&key, secret);
        Self(key, tag)
    }

    /// Compares tags in constant time, which hides the secret's length as well as its bytes.
    fn admits(&self, presented: &[u8]) -> bool {
        hmac::verify(&self.0, presented, self.1.as_ref()).is_ok()
    }
}

enum Place {
    Settings,
    File(PathBuf),
    /// Nobody knows the secret, so the API stays shut. Holds the reason.
    Nowhere(String),
}

impl AdminSecret {
    /// The configured secret, else the one in the state folder, which is generated the first time. A folder that
    /// cannot be used shuts the API and stops nothing else; only a system without randomness is an error.
    pub fn resolve(config: &Config) -> io::Result<Self> {
        if let Some(secret) = &config.admin.secret {
            return Ok(Self::new(config, secret.expose(), Place::Settings));
        }
        let reason = match config.store.state_dir().map(|dir| dir.join(FILE)) {
            Some(path) => match store::lasting_secret(&path) {
                Ok(secret) => return Ok(Self::new(config, &secret, Place::File(path))),
                Err(error) => format!("{} cannot be written ({error})", path.display()),
            },
            None => "there is no state folder".to_owned(),
        };
        Ok(Self::new(config, &store::random_secret()?, Place::Nowhere(reason)))
    }

    fn new(config: &Config, secret: &str, place: Place) -> Self {
        let read = config.admin.read_secret.as_ref().map(|secret| Check::new(secret.expose()));
        Self { full: Check::new(secret), read, place, wrong_guesses: AtomicU64::new(0) }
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

impl fmt::Display for AdminSecret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Settings => f.write_str("the admin secret is the one in admin.secret"),
            Place::File(path) => write!(f, "the admin secret is in {}", path.display()),
            Place::Nowhere(reason) => write!(f, "the admin API is shut, as {reason}: set admin.secret or store.dir"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    fn config(dir: PathBuf) -> Config {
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

        assert_eq!(first.to_string(), format!("the admin secret is in {}", path.display()));
        let kept = std::fs::read(path).unwrap();
        assert!(first.full.admits(kept.trim_ascii()) && second.full.admits(kept.trim_ascii()));
    }

    #[test]
    fn an_unusable_folder_shuts_the_api_and_says_why() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let secret = AdminSecret::resolve(&config(file.path().join("state"))).unwrap();
        assert!(secret.to_string().starts_with("the admin API is shut, as "));
        assert!(!secret.full.admits(b""));
    }
}
