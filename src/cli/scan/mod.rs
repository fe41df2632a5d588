//! `loopfuse scan`: finds loops and spend in the logs that agents already keep.

mod files;
mod ledger;
mod screen;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use self::ledger::ScanTotals;
use super::failure::Failure;
use super::options::ConfigFile;
use super::replay::Replayer;
use super::replay::input::Conversation;
use super::replay::report::{Format, Reporter, ScanFields, count, printable};
use crate::engine::Detail;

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
pub struct ScanArgs {
    #[command(flatten)]
    config: ConfigFile,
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
pub fn scan(ScanArgs { config, format, since, mut explain, mut paths }: ScanArgs) -> Result<ExitCode, Failure> {
    let snapshot = config.load()?;
    // As in replay, `--explain` may stand before a path.
    if let Some(path) = explain.as_mut().filter(|id| Path::new(id).exists()) {
        paths.insert(0, std::mem::take(path).into());
    }
    let (files, faults) = files::find(&paths, since);
    let mut replayer = Replayer::new(&snapshot, Reporter::new(format, explain.is_some()), &files);
    for (place, problem) in &faults {
        replayer.complain(place, problem);
    }
    let (mut ledger, mut has_shown, mut empty_files) = (ScanTotals::since(since), false, Vec::new());
    let written = files.iter().try_for_each(|path| {
        let name = path.to_string_lossy();
        let has_any = replayer.read(&name, File::open(path), |replayer, conversation| {
            add(replayer, &mut ledger, explain.as_deref(), &name, conversation).map(|is_shown| has_shown |= is_shown)
        })?;
        empty_files.extend((!has_any).then_some(name));
        Ok(())
    });
    // Agents leave many of these behind, so they share one line.
    match &empty_files[..] {
        [] => {}
        [only] => replayer.remark(only, "this holds no conversation"),
        [first, rest @ ..] => {
            replayer.remark(first, &format!("this and {} hold no conversation", count(rest.len(), "other file")));
        }
    }
    if files.is_empty() && faults.is_empty() {
        super::tell(&files::nothing_found(&paths, since.is_some()));
    }
    let one_session = explain.filter(|id| !id.is_empty());
    let status = replayer.finish(|_, out| match written {
        Ok(()) if format == Format::Text && one_session.is_none() => screen::write(out, &ledger, !paths.is_empty()),
        written => written,
    })?;
    match one_session.filter(|_| !has_shown) {
        Some(id) => Err(Failure::Usage(format!("no session in these logs has the id `{}`", printable(&id)))),
        None => Ok(status),
    }
}

/// Adds a conversation of `file` to the ledger, unless another is to be explained. Says whether it was shown.
fn add(
    replayer: &mut Replayer<'_>,
    ledger: &mut ScanTotals,
    explain: Option<&str>,
    file: &str,
    conversation: &Conversation<'_>,
) -> io::Result<bool> {
    let (name, logged) = (conversation.name(), conversation.logged);
    let session = logged.map_or(&*name, |log| if log.session.is_empty() { file } else { &log.session });
    if !explain.is_none_or(|wanted| name.starts_with(wanted) || session.ends_with(wanted)) || !ledger.covers(logged) {
        return Ok(false);
    }
    // The trace shows where each loop ends.
    let (outcome, policy) = replayer.judge.judge(file, conversation, Detail::Explained);
    let cost = ledger.add(session, logged, &outcome, &policy);
    let has_loop = !outcome.interventions.is_empty();
    if replayer.report.format == Format::Text && explain.is_none_or(|id| id.is_empty() && !has_loop) {
        return Ok(false);
    }
    replayer
        .show(conversation, &outcome, Some(ScanFields { agent: logged.map(|logged| logged.agent), cost }))
        .map(|()| true)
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
