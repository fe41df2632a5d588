//! `loopfuse replay`: judges recorded conversations with the proxy's own code.

mod explain;
pub mod input;
pub mod judge;
mod records;
pub mod report;

#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};

use self::input::{Conversation, Found};
use self::judge::Judge;
use self::report::{Format, Name, Report, printable};
use super::failure::Failure;
use crate::config::{Flags, Source};
use crate::engine::Detail;

const STANDARD_INPUT: &str = "-";

/// The arguments of `loopfuse replay`.
#[derive(clap::Args)]
pub struct Args {
    /// Read settings from this TOML or YAML file [env: LOOPFUSE_CONFIG] [default: ~/.config/loopfuse/config.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show why each step did or did not count, and at a halt the setting that would have let the run go on
    #[arg(long)]
    explain: bool,
    /// JSON or JSON Lines of request bodies, checkpoints, lists of messages or agents' logs; `-` is standard input
    #[arg(value_name = "FILE", default_value = STANDARD_INPUT)]
    files: Vec<PathBuf>,
}

/// Replays every file. The status is a failure unless all input was read.
pub fn replay(args: Args) -> Result<ExitCode, Failure> {
    let snapshot = Source::new(args.config, Flags::default()).load()?;
    snapshot.profile_warnings().for_each(|warning| super::tell(&warning));
    let mut replay = Replay {
        judge: Judge::new(&snapshot),
        report: Report::new(args.format, if args.explain { Detail::Explained } else { Detail::Verdicts }),
        progress: progress_bar(&args.files),
        out: io::stdout().lock(),
        errors: io::stderr(),
        all_read: true,
    };
    let written = args.files.iter().try_for_each(|path| replay.file(path));
    replay.progress.finish_and_clear();
    replay.judge.summary().iter().for_each(|line| super::tell(line));
    match written.and_then(|()| replay.report.finish(&mut replay.out)) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::Io("cannot write the output", error)),
        _ if replay.all_read => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::FAILURE),
    }
}

/// One run of the command. Its methods fail only when the output does: faults in the input are reported and passed.
struct Replay<'a, O, E> {
    judge: Judge<'a>,
    report: Report,
    progress: ProgressBar,
    out: O,
    errors: E,
    all_read: bool,
}

impl<O: Write, E: Write> Replay<'_, O, E> {
    fn file(&mut self, path: &Path) -> io::Result<()> {
        if path == STANDARD_INPUT {
            if io::stdin().is_terminal() {
                super::tell("reading conversations from the terminal; name a file instead, or end with Ctrl-D");
            }
            return self.input("stdin", io::stdin().lock());
        }
        let name = path.to_string_lossy();
        match File::open(path) {
            Ok(file) => return self.input(&name, file),
            Err(error) => self.complain(&name, &error),
        }
        Ok(())
    }

    fn input(&mut self, name: &str, input: impl Read) -> io::Result<()> {
        input::read(name, self.progress.wrap_read(input), &mut |found| {
            match found {
                Found::Conversation(conversation) => return self.conversation(name, &conversation),
                Found::Fault(place, problem) => self.complain(&place, &problem),
                // No fault, since all of it was read, but often the trace of a failed export.
                Found::Empty => self.remark(name, &"this holds no conversation"),
            }
            Ok(())
        })
    }

    fn conversation(&mut self, file: &str, conversation: &Conversation<'_>) -> io::Result<()> {
        let name = conversation.recorded.id.map_or(Name::Place(&conversation.place), Name::Id);
        let (replayed, _) = self.judge.judge(file, conversation, self.report.detail);
        self.progress.suspend(|| self.report.add(&mut self.out, name, &replayed, None))
    }

    fn complain(&mut self, place: &str, problem: &dyn Display) {
        self.all_read = false;
        self.remark(place, problem);
    }

    fn remark(&mut self, place: &str, problem: &dyn Display) {
        // With standard error gone, the exit status is all that is left to say it with.
        let _ = self.progress.suspend(|| writeln!(self.errors, "{}", printable(&format!("{place}: {problem}"))));
    }
}

/// Drawn on standard error, and only if that is a terminal.
pub fn progress_bar(files: &[PathBuf]) -> ProgressBar {
    if files.iter().any(|path| path == STANDARD_INPUT) && io::stdin().is_terminal() {
        return ProgressBar::hidden();
    }
    let size = |path: &PathBuf| path.metadata().ok().filter(std::fs::Metadata::is_file).map(|file| file.len());
    let (bar, template) = match files.iter().map(size).sum() {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
    };
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
}
