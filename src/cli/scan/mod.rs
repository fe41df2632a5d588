//! `loopfuse scan`: finds loops and spend in the logs that agents already keep.

mod files;
mod ledger;
mod screen;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use indicatif::ProgressBar;

use self::ledger::Ledger;
use super::failure::Failure;
use super::replay::input::{self, Conversation, Found};
use super::replay::judge::Judge;
use super::replay::progress_bar;
use super::replay::report::{Format, Name, Report, Spend, count, printable};
use crate::config::{Flags, Source};
use crate::engine::Detail;
use crate::wire::json::Json;

const MORE: &str = "\
With no path, it reads the logs of Claude Code, Codex, Gemini CLI and mini-swe-agent in their usual places. It also \
reads what `opencode export` prints, ATIF trajectories, and files compressed with gzip, zstd or xz. It sends nothing, unless the settings name a reviewer.

Examples:
  loopfuse scan
  loopfuse scan --since 7d
  loopfuse scan --explain 4f2a91c0
  loopfuse scan --format json runs/";

/// The arguments of `loopfuse scan`.
#[derive(clap::Args)]
#[command(after_help = MORE)]
pub struct Args {
    /// Read settings from this TOML or YAML file [env: LOOPFUSE_CONFIG] [default: ~/.config/loopfuse/config.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Only what happened in this last stretch of time, such as 7d, or since this date in UTC, such as 2026-01-31
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Duration>,
    /// Show every step of the session with this id, or the start or end of it [default: of each conversation with a loop]
    #[arg(long, value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    explain: Option<String>,
    /// Log files, or folders to search for them
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// Scans every log. The status is a failure unless all were read.
pub fn scan(Args { config, format, since, mut explain, mut paths }: Args) -> Result<ExitCode, Failure> {
    let snapshot = Source::new(config, Flags::default()).load()?;
    // As in replay, `--explain` may stand before a path.
    if let Some(path) = explain.as_mut().filter(|id| Path::new(id).exists()) {
        paths.insert(0, std::mem::take(path).into());
    }
    let (files, faults) = files::find(&paths, since);
    let mut scan = Scan {
        judge: Judge::new(&snapshot),
        report: Report::new(format, if explain.is_some() { Detail::Explained } else { Detail::Verdicts }),
        format,
        explain,
        ledger: Ledger::since(since),
        progress: progress_bar(&files),
        out: io::stdout().lock(),
        all_read: true,
        shown: 0,
        empty_files: Vec::new(),
    };
    for (place, problem) in &faults {
        scan.complain(place, problem);
    }
    let written = files.iter().try_for_each(|path| scan.file(path));
    scan.progress.finish_and_clear();
    match &scan.empty_files[..] {
        [] => {}
        [only] => scan.remark(only, "this holds no conversation"),
        [first, rest @ ..] => {
            scan.remark(first, &format!("this and {} hold no conversation", count(rest.len(), "other file")));
        }
    }
    scan.judge.summary().iter().for_each(|line| super::tell(line));
    if files.is_empty() && faults.is_empty() {
        super::tell(&files::nothing_found(&paths, since.is_some()));
    }
    match written.and_then(|()| scan.finish(&paths)) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::Io("cannot write the output", error)),
        _ => match scan.explain {
            Some(id) if scan.shown == 0 && !id.is_empty() => {
                Err(Failure::Usage(format!("no session in these logs has the id `{}`", printable(&id))))
            }
            _ => Ok(if scan.all_read { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        },
    }
}

/// One run of the command. Its methods fail only when the output does.
struct Scan<'a, O> {
    judge: Judge<'a>,
    report: Report,
    format: Format,
    explain: Option<String>,
    ledger: Ledger,
    progress: ProgressBar,
    out: O,
    all_read: bool,
    /// How many conversations were printed.
    shown: usize,
    /// Agents leave many of these behind, so they share one line.
    empty_files: Vec<String>,
}

impl<O: Write> Scan<'_, O> {
    fn file(&mut self, path: &Path) -> io::Result<()> {
        let name = path.to_string_lossy();
        let input = match File::open(path) {
            Ok(file) => self.progress.wrap_read(file),
            Err(error) => {
                self.complain(&name, &error.to_string());
                return Ok(());
            }
        };
        input::read(&name, input, &mut |found| {
            match found {
                Found::Conversation(conversation) => return self.conversation(&name, &conversation),
                Found::Fault(place, problem) => self.complain(&place, &problem),
                Found::Empty => self.empty_files.push(name.to_string()),
            }
            Ok(())
        })
    }

    fn conversation(&mut self, file: &str, conversation: &Conversation<'_>) -> io::Result<()> {
        let Conversation { ref place, ref recorded, logged, .. } = *conversation;
        let id = recorded.id.and_then(Json::as_str).map_or_else(|| place.clone(), String::from);
        let session = logged.map_or(id.as_str(), |log| if log.session.is_empty() { file } else { &log.session });
        let is_wanted = |wanted: &str| id.starts_with(wanted) || session.ends_with(wanted);
        if !self.explain.as_deref().is_none_or(is_wanted) || !self.ledger.covers(logged) {
            return Ok(());
        }
        // The trace shows where each loop ends.
        let (replayed, policy) = self.judge.judge(file, conversation, Detail::Explained);
        let cost = self.ledger.add(session, logged, &replayed, &policy);
        let has_loop = !replayed.interventions.is_empty();
        if self.format == Format::Text && self.explain.as_ref().is_none_or(|id| id.is_empty() && !has_loop) {
            return Ok(());
        }
        self.shown += 1;
        let name = recorded.id.map_or(Name::Place(place), Name::Id);
        let spend = Spend { agent: logged.map(|logged| logged.agent), cost };
        self.progress.suspend(|| self.report.add(&mut self.out, name, &replayed, Some(spend)))
    }

    fn finish(&mut self, paths: &[PathBuf]) -> io::Result<()> {
        let is_one_session = self.explain.as_ref().is_some_and(|id| !id.is_empty());
        if self.format == Format::Json || is_one_session {
            return Ok(());
        }
        screen::write(&mut self.out, &self.ledger, !paths.is_empty())
    }

    fn complain(&mut self, place: &str, problem: &str) {
        self.all_read = false;
        self.remark(place, problem);
    }

    fn remark(&self, place: &str, problem: &str) {
        let _ = self.progress.suspend(|| writeln!(io::stderr(), "{}", printable(&format!("{place}: {problem}"))));
    }
}

/// The moment that `text` names, as the time since 1970.
fn parse_since(text: &str) -> Result<Duration, String> {
    let ago = || Some(SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?).unwrap_or(UNIX_EPOCH));
    let dated =
        [text.to_owned(), format!("{text}T00:00:00")].iter().find_map(|it| humantime::parse_rfc3339_weak(it).ok());
    let moment =
        dated.or_else(ago).ok_or("expected a length of time such as 7d or 12h, or a date such as 2026-01-31")?;
    Ok(moment.duration_since(UNIX_EPOCH).unwrap_or_default())
}
