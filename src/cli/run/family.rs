//! Ends the command and all that it has started.
//!
//! The command shares this process's group, to keep the terminal, so the group cannot be signalled. A process belongs to
//! it by descent or, where its parent has gone, by a variable that it has inherited.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};
use tokio::time::{Instant, sleep};

/// Holds the ids of all the runs that a process is inside.
const VARIABLE: &str = "LOOPFUSE_RUN_ID";
/// How long processes may take to save their work and go.
const PATIENCE: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Family {
    id: String,
    /// Each member seen, with the time of its start, since an id may be used again.
    members: HashSet<(Pid, u64)>,
}

impl Family {
    /// Marks `command` with the random `id`.
    pub fn of(command: &mut Command, id: &str) -> Self {
        let outer = std::env::var(VARIABLE).map(|ids| ids + ",").unwrap_or_default();
        command.env(VARIABLE, outer + id);
        Self { id: id.to_owned(), members: HashSet::new() }
    }

    /// Whether a member that runs `program` is still there.
    pub fn has_living(&mut self, program: &str) -> bool {
        // An installer may name the file after its version.
        let is_it = |path: &Path| {
            path.file_stem().is_some_and(|name| name == program)
                || path.parent().is_some_and(|folder| folder.ends_with(format!("{program}/versions")))
        };
        let runs_it = |process: &&Process| process.exe().is_some_and(is_it);
        processes().is_some_and(|system| self.living(&system).iter().any(runs_it))
    }

    /// Asks each member once to end, and kills those that do not.
    pub async fn end(&mut self) {
        let (began, mut asked) = (Instant::now(), HashSet::new());
        while began.elapsed() < PATIENCE * 2 {
            let Some(system) = processes() else { return };
            let living = self.living(&system);
            if living.is_empty() {
                return;
            }
            for process in living {
                if began.elapsed() >= PATIENCE {
                    process.kill();
                } else if asked.insert(process.pid()) {
                    process.kill_with(Signal::Term);
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// The members, parents first, so that a script does not replace a child that has ended.
    fn living<'a>(&mut self, system: &'a System) -> Vec<&'a Process> {
        let own = Pid::from_u32(std::process::id());
        let line = |process: &'a Process| {
            std::iter::successors(Some(process), |process| system.process(process.parent()?))
                .take(system.processes().len())
        };
        let is_known = |process: &Process| {
            process.parent() == Some(own)
                || process
                    .environ()
                    .iter()
                    .filter_map(|it| it.to_str()?.strip_prefix(VARIABLE))
                    .any(|ids| ids.contains(&self.id))
                || self.members.contains(&(process.pid(), process.start_time()))
        };
        let is_living = |process: &&Process| process.status() != ProcessStatus::Zombie;
        let mut living: Vec<_> =
            system.processes().values().filter(is_living).filter(|process| line(process).any(is_known)).collect();
        living.sort_by_cached_key(|process| line(process).count());
        self.members.extend(living.iter().map(|process| (process.pid(), process.start_time())));
        living
    }
}

fn processes() -> Option<System> {
    let mut system = System::new().ok()?;
    let wanted =
        ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always).with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    Some(system)
}
