//! The emergency stop: who is stopped, and the file that makes it outlast a restart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{OpenError, folder};
use crate::telemetry::{Metrics, Timestamp};

const FILE: &str = "emergency-stop.json";
const VERSION: u32 = 1;
const GLOBAL: &str = "global";
const POLICY: &str = "policy:";

/// The last order for one scope. Orders compare by time, and at a tie the stop wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Order {
    at: Timestamp,
    active: bool,
}

/// The last order for each scope: all traffic, or one policy. A lifted stop stays as an order, so that it outranks
/// the older stop that another replica may still hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Stops(pub(super) BTreeMap<String, Order>);

impl Stops {
    /// Whether traffic under `policy` is stopped. With `None`, whether all traffic is.
    pub fn covers(&self, policy: Option<&str>) -> bool {
        self.active().any(|scope| scope == GLOBAL || policy.is_some_and(|_| scope.strip_prefix(POLICY) == policy))
    }

    /// Whether any traffic is stopped.
    pub fn any(&self) -> bool {
        self.active().next().is_some()
    }

    /// The policies that have a stop of their own.
    pub fn policies(&self) -> impl Iterator<Item = &str> {
        self.active().filter_map(|scope| scope.strip_prefix(POLICY))
    }

    fn active(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, order)| order.active).map(|(scope, _)| scope.as_str())
    }

    fn set(&mut self, policy: Option<&str>, active: bool, now: Timestamp) {
        let scope = policy.map_or_else(|| GLOBAL.to_owned(), |name| format!("{POLICY}{name}"));
        let at = self.0.get(&scope).map_or(now, |last| now.after(last.at));
        self.0.insert(scope, Order { at, active });
    }

    /// The orders that `other` lacks or has an older version of.
    pub(super) fn newer_than(&self, other: &Self) -> Self {
        let newer = self.0.iter().filter(|(scope, order)| other.0.get(*scope) < Some(order));
        Self(newer.map(|(scope, order)| (scope.clone(), *order)).collect())
    }

    /// Takes in the newer orders of `other`, and says whether there were any.
    fn merge(&mut self, other: &Self) -> bool {
        let Self(newer) = other.newer_than(self);
        let changed = !newer.is_empty();
        self.0.extend(newer);
        changed
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    stops: Stops,
}

/// This process's stops, and the means to change them.
pub struct StopSwitch {
    stops: watch::Sender<Stops>,
    path: Option<PathBuf>,
    is_saved: AtomicBool,
    metrics: Arc<Metrics>,
}

impl StopSwitch {
    /// Fails on a file that cannot be reached or makes no sense, since it may stand for a stop.
    pub fn open(state_dir: Option<&Path>, metrics: Arc<Metrics>) -> Result<Self, OpenError> {
        let path = state_dir.map(|dir| dir.join(FILE));
        let mut stops = Stops::default();
        if let Some(path) = &path {
            match read(path) {
                Ok(saved) => stops = saved,
                Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
                Err(cause) => return Err(OpenError::Stops { path: path.clone(), cause }),
            }
        }
        let switch = Self { stops: watch::Sender::default(), path, is_saved: AtomicBool::new(true), metrics };
        switch.change(|current| current.merge(&stops));
        Ok(switch)
    }

    pub fn watch(&self) -> watch::Receiver<Stops> {
        self.stops.subscribe()
    }

    /// Whether a restart would find the stops as they are now.
    pub fn is_saved(&self) -> bool {
        self.is_saved.load(Ordering::Relaxed)
    }

    /// Sets or lifts a stop at once, then saves it. Says whether it was saved.
    pub async fn set(&self, policy: Option<&str>, active: bool) -> bool {
        self.change(|stops| {
            stops.set(policy, active, Timestamp::now());
            true
        });
        self.save().await
    }

    /// Takes in the orders that other replicas were given.
    pub async fn merge(&self, other: &Stops) {
        if self.change(|stops| stops.merge(other)) {
            self.save().await;
        }
    }

    fn change(&self, edit: impl FnOnce(&mut Stops) -> bool) -> bool {
        self.stops.send_if_modified(|stops| {
            let before: Vec<String> = stops.active().map(str::to_owned).collect();
            let changed = edit(stops);
            if stops.active().ne(&before) {
                self.metrics.emergency_stop(stops.any());
                let policies = stops.policies().collect::<Vec<_>>().join(", ");
                tracing::warn!(all_traffic = stops.covers(None), policies, "the emergency stop changed");
            }
            changed
        })
    }

    /// Tries again to save what could not be saved, as after a full disk.
    pub async fn catch_up(&self) {
        if !self.is_saved() && self.write_file().await.is_ok() {
            tracing::info!("the emergency stop has now been saved");
        }
    }

    async fn save(&self) -> bool {
        let saved = self.write_file().await;
        saved.inspect_err(|error| tracing::error!(%error, "cannot save the emergency stop in the state folder")).is_ok()
    }

    async fn write_file(&self) -> io::Result<()> {
        let (path, stops) = (self.path.clone(), self.stops.borrow().clone());
        let write = move || write(&path.ok_or_else(|| io::Error::other("there is no such folder"))?, stops);
        let saved = tokio::task::spawn_blocking(write).await.map_err(io::Error::other).flatten();
        self.is_saved.store(saved.is_ok(), Ordering::Relaxed);
        saved
    }
}

fn read(path: &Path) -> io::Result<Stops> {
    let saved: Saved = serde_json::from_slice(&fs::read(path)?)?;
    if saved.version != VERSION {
        return Err(io::Error::other(format!("format version {} is not supported", saved.version)));
    }
    Ok(saved.stops)
}

fn write(path: &Path, mut stops: Stops) -> io::Result<()> {
    folder::replace(path, || {
        // Another process, or a later order in this one, may have written in the meantime.
        stops.merge(&read(path).unwrap_or_default());
        Ok(serde_json::to_vec_pretty(&Saved { version: VERSION, stops })?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ordered(policy: Option<&str>, active: bool, at: u64) -> Stops {
        let mut stops = Stops::default();
        stops.set(policy, active, Timestamp(at));
        stops
    }

    #[test]
    fn a_scoped_stop_covers_only_its_policy() {
        let covered = |stops: Stops| [None, Some("global"), Some("other")].map(|policy| stops.covers(policy));
        assert_eq!(covered(ordered(Some("global"), true, 1)), [false, true, false]);
        assert_eq!(covered(ordered(None, true, 1)), [true; 3]);
        assert_eq!(covered(ordered(None, false, 1)), [false; 3]);
    }

    #[test]
    fn the_later_order_wins_and_a_tie_stops() {
        for (lifted_at, stopped) in [(4, true), (5, true), (6, false)] {
            let (stop, lift) = (ordered(None, true, 5), ordered(None, false, lifted_at));
            let (mut one, mut other) = (stop.clone(), lift.clone());
            one.merge(&lift);
            other.merge(&stop);
            assert_eq!((one.covers(None), other.covers(None)), (stopped, stopped));
        }
    }

    #[test]
    fn a_replica_with_a_slow_clock_can_lift_a_stop() {
        let stop = ordered(None, true, 1000);
        let mut stops = stop.clone();
        stops.set(None, false, Timestamp(10));
        assert!(!stops.merge(&stop));
        assert!(!stops.any());
    }

    #[tokio::test]
    async fn processes_that_share_a_folder_keep_each_others_stops() {
        let folder = tempfile::tempdir().unwrap();
        let open = || StopSwitch::open(Some(folder.path()), Metrics::new()).unwrap();
        let (one, other) = (open(), open());
        assert!(one.set(Some("a"), true).await);
        assert!(other.set(Some("b"), true).await);
        assert_eq!(open().watch().borrow().policies().collect::<Vec<_>>(), ["a", "b"]);
    }

    /// A loop of links stands in for a folder without permissions, which would not keep root out.
    #[test]
    fn a_folder_that_cannot_be_entered_does_not_fail_open() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("state");
        std::os::unix::fs::symlink(&folder, &folder).unwrap();
        assert!(matches!(StopSwitch::open(Some(&folder), Metrics::new()), Err(OpenError::Stops { .. })));
    }

    #[test]
    fn a_file_that_makes_no_sense_does_not_fail_open() {
        let folder = tempfile::tempdir().unwrap();
        for contents in ["{", r#"{"version": 2, "stops": {}}"#] {
            fs::write(folder.path().join(FILE), contents).unwrap();
            assert!(matches!(StopSwitch::open(Some(folder.path()), Metrics::new()), Err(OpenError::Stops { .. })));
        }
    }
}
