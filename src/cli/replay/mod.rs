//! `loopfuse replay`: judges recorded conversations with the proxy's own code.

mod explain;
pub mod input;
mod judge;
mod records;
pub mod report;

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Stderr, StdoutLock, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};

use self::input::Conversation;
use self::judge::Judge;
use self::report::{Format, Reporter, ScanFields, printable};
use super::options::ConfigFile;
use super::{Failure, check_output, tell};
use crate::config::Snapshot;
use crate::engine::Replayed;

const STANDARD_INPUT: &str = "-";

/// The arguments of `loopfuse replay`.
#[derive(clap::Args)]
pub struct ReplayArgs {
    #[command(flatten)]
    config: ConfigFile,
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

/// Replays every file.
pub fn replay(args: ReplayArgs) -> Result<ExitCode, Failure> {
    let snapshot = args.config.load()?;
    snapshot.policies.profile_warnings().for_each(|warning| tell(&warning));
    let mut replayer = Replayer::new(&snapshot, Reporter::new(args.format, args.explain), &args.files);
    let written = args.files.iter().try_for_each(|path| {
        if path != STANDARD_INPUT {
            return replayer.replay(&path.to_string_lossy(), File::open(path));
        }
        if io::stdin().is_terminal() {
            tell("reading conversations from the terminal; name a file instead, or end with Ctrl-D");
        }
        replayer.replay("stdin", Ok(io::stdin().lock()))
    });
    replayer.finish(|report, out| written.and_then(|()| report.finish(out)))
}

/// Reads files for `replay` and `scan`. Only the output can make it fail: faults in the input are reported and passed.
pub struct Replayer<'a, O = StdoutLock<'static>, E = Stderr> {
    pub judge: Judge<'a>,
    pub report: Reporter,
    progress: ProgressBar,
    out: O,
    errors: E,
    all_read: bool,
}

impl<'a> Replayer<'a> {
    pub fn new(snapshot: &'a Snapshot, report: Reporter, files: &[PathBuf]) -> Self {
        let (judge, progress) = (Judge::new(snapshot), progress_bar(files));
        Self { judge, report, progress, out: io::stdout().lock(), errors: io::stderr(), all_read: true }
    }
}

impl<O: Write, E: Write> Replayer<'_, O, E> {
    fn replay(&mut self, name: &str, input: io::Result<impl Read>) -> io::Result<()> {
        let has_any = self.read(name, input, |this, conversation| {
            let (replayed, _) = this.judge.judge(name, conversation, this.report.detail);
            this.show(conversation, &replayed, None)
        })?;
        // No fault, since all of it was read, but often the trace of a failed export.
        if !has_any {
            self.remark(name, "this holds no conversation");
        }
        Ok(())
    }

    /// Gives `take` each conversation in the file `name`. False if it holds none, and no fault either.
    pub fn read(
        &mut self,
        name: &str,
        input: io::Result<impl Read>,
        mut take: impl FnMut(&mut Self, &Conversation<'_>) -> io::Result<()>,
    ) -> io::Result<bool> {
        let Ok(input) = input.map_err(|error| self.complain(name, &error.to_string())) else { return Ok(true) };
        input::read(name, self.progress.wrap_read(input), &mut |item| {
            let conversation = item.map_err(|(place, problem)| self.complain(&place, &problem));
            conversation.map_or(Ok(()), |conversation| take(self, conversation))
        })
    }

    pub fn show(
        &mut self,
        conversation: &Conversation<'_>,
        replayed: &Replayed,
        spend: Option<ScanFields>,
    ) -> io::Result<()> {
        self.progress.suspend(|| self.report.add(&mut self.out, conversation, replayed, spend))
    }

    pub fn complain(&mut self, place: &str, problem: &str) {
        self.all_read = false;
        self.remark(place, problem);
    }

    pub fn remark(&mut self, place: &str, problem: &str) {
        // With standard error gone, the exit status is all that is left to say it with.
        let _ = self.progress.suspend(|| writeln!(self.errors, "{}", printable(&format!("{place}: {problem}"))));
    }

    /// Has the `totals` written. The status is a failure unless all input was read.
    pub fn finish(mut self, totals: impl FnOnce(&Reporter, &mut O) -> io::Result<()>) -> Result<ExitCode, Failure> {
        self.progress.finish_and_clear();
        self.judge.summary().iter().for_each(|line| tell(line));
        check_output(totals(&self.report, &mut self.out))?;
        Ok(if self.all_read { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Drawn on standard error, and only if that is a terminal.
fn progress_bar(files: &[PathBuf]) -> ProgressBar {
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
