//! Ends the command and all that it has started.
//!
//! The command shares this process's group, to keep the terminal, so the group cannot be signalled. A process belongs to
//! it by descent or, where its parent has gone, by a variable that it has inherited.

use std::collections::HashSet;
use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};
use tokio::time::{Instant, sleep};

const VARIABLE: &str = "LOOPFUSE_RUN_ID";
/// How long processes may take to save their work and go.
const PATIENCE: Duration = Duration::from_secs(3);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Family {
    /// The variable and its value, as an environment holds them.
    mark: OsString,
    /// Each member seen, with the time of its start, since an id may be used again.
    members: HashSet<(Pid, u64)>,
}

impl Family {
    /// Marks `command` with the random `id`.
    pub fn of(command: &mut Command, id: &str) -> Self {
        command.env(VARIABLE, id);
        Self { mark: format!("{VARIABLE}={id}").into(), members: HashSet::new() }
    }

    /// Asks each member once to end, and kills those that do not.
    pub async fn end(mut self) {
        let (began, mut asked) = (Instant::now(), HashSet::new());
        while began.elapsed() < PATIENCE * 2 {
            let Ok(mut system) = System::new() else { return };
            let wanted = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
            system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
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
                || process.environ().contains(&self.mark)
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
