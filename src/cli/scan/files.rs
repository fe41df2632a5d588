//! Finds the log files: under the given paths, or where each agent keeps them.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use walkdir::WalkDir;

/// Where an agent keeps its logs.
struct LogFolder {
    /// The variable that moves the agent's folder.
    variable: &'static str,
    /// That folder's usual place in the home folder.
    usual: &'static str,
    /// The logs' folder in it.
    logs: &'static str,
    /// What the path of a log has, and those of the other files there have not.
    sign: &'static str,
}

const PLACES: [LogFolder; 7] = [
    LogFolder { variable: "CLAUDE_CONFIG_DIR", usual: ".claude", logs: "projects", sign: ".jsonl" },
    LogFolder { variable: "XDG_CONFIG_HOME", usual: ".config", logs: "claude/projects", sign: ".jsonl" },
    LogFolder { variable: "CODEX_HOME", usual: ".codex", logs: "sessions", sign: ".jsonl" },
    LogFolder { variable: "CODEX_HOME", usual: ".codex", logs: "archived_sessions", sign: ".jsonl" },
    LogFolder { variable: "GEMINI_CLI_HOME", usual: "", logs: ".gemini/tmp", sign: "/chats/" },
    LogFolder { variable: "XDG_CONFIG_HOME", usual: ".config", logs: "mini-swe-agent", sign: ".traj.json" },
    LogFolder { variable: "HOME", usual: "", logs: "Library/Application Support/mini-swe-agent", sign: ".traj.json" },
];

/// What agents keep beside their logs.
const NOT_LOGS: [&str; 3] = [".meta.json", "sessions-index.json", "/logs.json"];

impl LogFolder {
    fn folder(&self) -> Option<PathBuf> {
        let named = std::env::var_os(self.variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        Some(named.or_else(|| Some(std::env::home_dir()?.join(self.usual)))?.join(self.logs))
    }
}

/// The files, oldest first so that a reply counts for the session that made it and not for one that copied it; and each
/// place that could not be searched, with the cause. Files last written before `since` are left out.
pub fn find(paths: &[PathBuf], since: Option<Duration>) -> (Vec<PathBuf>, Vec<(String, String)>) {
    let roots: Vec<(PathBuf, &str)> = if paths.is_empty() {
        PLACES.iter().filter_map(|place| Some((place.folder().filter(|it| it.is_dir())?, place.sign))).collect()
    } else {
        paths.iter().map(|path| (path.clone(), "")).collect()
    };
    let (mut files, mut faults) = (Vec::new(), Vec::new());
    for (root, sign) in roots {
        for entry in WalkDir::new(&root).follow_links(true) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if entry.depth() == 0 || entry.file_type().is_file() && may_be_log(entry.path(), sign) => {
                    let written =
                        entry.metadata().ok().and_then(|it| it.modified().ok()?.duration_since(UNIX_EPOCH).ok());
                    if written.is_none() || written >= since {
                        files.push((written, entry.into_path()));
                    }
                }
                Ok(_) => {}
                Err(error) => {
                    let place = error.path().unwrap_or(&root).display().to_string();
                    faults.extend(error.io_error().map(|cause| (place, cause.to_string())));
                }
            }
        }
    }
    files.sort();
    files.dedup();
    (files.into_iter().map(|(_, path)| path).collect(), faults)
}

fn may_be_log(path: &Path, sign: &str) -> bool {
    let path = path.to_string_lossy();
    let plain = [".gz", ".zst", ".xz"].iter().find_map(|ending| path.strip_suffix(ending)).unwrap_or(&path);
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| plain.ends_with(ending));
    plain.contains(sign) && ends_with_any(&[".json", ".jsonl", ".ndjson"]) && !ends_with_any(&NOT_LOGS)
}

/// What to tell a user whose search has found no file.
pub fn nothing_found(paths: &[PathBuf], has_since: bool) -> String {
    let when = if has_since { " from that time" } else { "" };
    if !paths.is_empty() {
        return format!("found no .json or .jsonl file{when} there");
    }
    format!(
        "found no logs{when} of Claude Code, Codex, Gemini CLI or mini-swe-agent in their usual places. Name a file or \
         folder; for OpenCode, save what `opencode export` prints"
    )
}
