//! Gives an agent flags however it is started: directly if it is the command, and else through a script on the PATH.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write as _};
use std::os::unix::fs::{OpenOptionsExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use crate::cli::quote;

/// A script takes itself off the PATH first, so that a version manager's own wrapper, which looks the name up again,
/// does not come back to it.
const LEAVE_PATH: &str = r#"#!/bin/sh
own=":${0%/*}:" rest=":$PATH:"
case $rest in *"$own"*) rest="${rest%%"$own"*}:${rest#*"$own"}" ;; esac
rest=${rest#:}
PATH=${rest%:}
"#;

/// What an agent is to be started with.
pub struct Wrapping {
    pub program: &'static str,
    pub flags: Vec<String>,
    /// Each way to write the name of those flags.
    pub names: &'static [&'static str],
    /// A shell test that holds when a script starts the agent with a base URL that the flags do not allow for.
    pub has_own_url: String,
}

/// A private folder for one run, which is removed when dropped.
#[derive(Default)]
pub struct Scratch {
    root: Option<tempfile::TempDir>,
    /// The folders of the scripts. Each wrapper has its own.
    pub on_path: Vec<PathBuf>,
}

impl Scratch {
    /// The folder, which only this user can enter.
    pub fn folder(&mut self) -> io::Result<PathBuf> {
        let make = || tempfile::Builder::new().prefix("loopfuse-").permissions(Permissions::from_mode(0o700)).tempdir();
        let root = self.root.take().map_or_else(make, Ok)?;
        Ok(self.root.insert(root).path().to_owned())
    }

    /// Writes a file that only this user can read and run.
    pub fn write(&mut self, folder: &str, name: &str, text: &str) -> io::Result<PathBuf> {
        let folder = self.folder()?.join(folder);
        fs::create_dir_all(&folder)?;
        let path = folder.join(name);
        OpenOptions::new().write(true).create_new(true).mode(0o700).open(&path)?.write_all(text.as_bytes())?;
        Ok(path)
    }

    /// Adds the script that stands in for an agent.
    pub fn wrap(&mut self, Wrapping { program, flags, has_own_url, .. }: &Wrapping) -> io::Result<()> {
        let flags = flags.iter().map(|flag| quote(flag)).collect::<Vec<_>>().join(" ");
        let script = format!(
            r#"{LEAVE_PATH}if {has_own_url}; then
  echo "loopfuse: this {program} may not be protected, since it has settings of its own. Start it with loopfuse run itself." >&2
  exec {program} "$@"
fi
exec {program} {flags} "$@"
"#
        );
        self.put_on_path(program, program, &script)
    }

    /// Adds a script that fails in an agent's place, and says `why`.
    pub fn refuse(&mut self, program: &str, why: &str) -> io::Result<()> {
        let script = format!("#!/bin/sh\nprintf 'loopfuse: %s\\n' {} >&2\nexit 2\n", quote(why));
        self.put_on_path("refused", program, &script)
    }

    fn put_on_path(&mut self, folder: &str, program: &str, script: &str) -> io::Result<()> {
        let path = self.write(folder, program, script)?;
        self.on_path.extend(path.parent().map(Path::to_owned));
        Ok(())
    }
}

/// A shell test for whether a script's arguments hold any of `texts`. Each argument has a space on either side.
pub fn arguments_hold(texts: &[String]) -> String {
    let patterns: Vec<_> = texts.iter().map(|text| format!("*{}*", quote(text))).collect();
    format!(r#"case " $* " in {}) true ;; *) false ;; esac"#, patterns.join("|"))
}

/// The values of a flag that has these `names`, written as `-f VALUE`, `-f=VALUE` or `-fVALUE`.
pub fn values<'a>(arguments: &'a [String], names: &[&str]) -> Vec<&'a str> {
    let (mut values, mut arguments) = (Vec::new(), arguments.iter().take_while(|argument| *argument != "--"));
    while let Some(argument) = arguments.next() {
        match argument.split_once('=') {
            Some((name, value)) if names.contains(&name) => values.push(value),
            _ if names.contains(&argument.as_str()) => values.extend(arguments.next().map(String::as_str)),
            _ => values
                .extend(argument.split_at_checked(2).filter(|(name, _)| names.contains(name)).map(|(_, value)| value)),
        }
    }
    values
}
