//! Files in the state folder: for their owner alone, and safe when several processes share the folder.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// 256 random bits, as hexadecimal digits.
pub fn random_secret() -> io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

/// The secret in the file at `path`. The first process to ask generates it.
pub fn lasting_secret(path: &Path) -> io::Result<String> {
    let found = |text: &str| Some(text.trim().to_owned()).filter(|secret| !secret.is_empty());
    // Reading comes first, since the folder may be mounted read-only.
    if let Some(secret) = fs::read_to_string(path).ok().as_deref().and_then(found) {
        return Ok(secret);
    }
    let mut file = open_locked(path)?;
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    if let Some(secret) = found(&text) {
        return Ok(secret);
    }
    let secret = random_secret()?;
    file.write_all(format!("{secret}\n").as_bytes())?;
    file.sync_all()?;
    Ok(secret)
}

/// Opens `path` for reading and appending, creating it and its folders. Other writers wait until it is dropped.
pub fn open_locked(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)?;
    file.lock()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn racing_processes_agree_on_one_private_secret() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state/secret");
        let secrets: Vec<String> = std::thread::scope(|scope| {
            let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| lasting_secret(&path).unwrap())).collect();
            racers.into_iter().map(|racer| racer.join().unwrap()).collect()
        });

        assert_eq!(secrets, vec![secrets[0].clone(); 8]);
        assert_eq!(secrets[0].len(), 64);
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));
    }
}
