//! The secret key that turns a caller's credential into the scope of its stored state.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use ring::hmac;

use super::folder;
use crate::conversation::{Fingerprint, Scope};

const FILE: &str = "scope-key";

/// The key, kept in the state folder so that ids outlast a restart.
pub struct ScopeKey {
    key: ArcSwap<Key>,
    path: Option<PathBuf>,
}

struct Key {
    text: String,
    hmac: hmac::Key,
}

impl Key {
    fn new(text: String) -> Arc<Self> {
        Arc::new(Self { hmac: hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()), text })
    }
}

impl ScopeKey {
    /// Without a usable folder, the key lasts as long as the process.
    pub fn open(state_dir: Option<&Path>) -> io::Result<Self> {
        let path = state_dir.map(|dir| dir.join(FILE));
        let kept = path.as_deref().and_then(|path| folder::lasting_secret(path).ok());
        Ok(Self { key: ArcSwap::new(Key::new(kept.map_or_else(folder::random_secret, Ok)?)), path })
    }

    pub fn scope(&self, credential: &[u8]) -> Scope {
        let tag = hmac::sign(&self.key.load().hmac, credential);
        Scope(Fingerprint::of(tag))
    }

    pub fn text(&self) -> String {
        self.key.load().text.clone()
    }

    /// Changes to the key that the other replicas use.
    pub fn adopt(&self, text: String) {
        if self.key.load().text == text {
            return;
        }
        let line = format!("{text}\n");
        self.key.store(Key::new(text));
        if let Some(path) = self.path.clone() {
            // If this fails, the key is fetched again after a restart.
            tokio::task::spawn_blocking(move || folder::replace(&path, || Ok(line.into_bytes())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_depends_on_the_credential_and_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let scope = |dir, credential| ScopeKey::open(dir).unwrap().scope(credential);
        let first = scope(Some(folder.path()), b"key");

        assert_eq!(scope(Some(folder.path()), b"key"), first);
        assert_ne!(scope(Some(folder.path()), b"other"), first);
        assert_ne!(scope(None, b"key"), first);
    }
}
