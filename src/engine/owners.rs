//! The owners' accounts: one for each owner and period, whatever the key, the session or the process.

use super::{Engine, Judged, Missing};
use crate::conversation::{Fingerprint, Moment};
use crate::policy::{OwnerUse, Policy, Term};
use crate::store::{Account, Balance, Key};
use crate::telemetry::NO_OWNER;

pub(super) fn owner_account(owner: Option<&str>, term: &Term) -> Fingerprint {
    Fingerprint::of(owner.unwrap_or(NO_OWNER)).and(term.stored_name())
}

impl Engine {
    /// What `owner` has used of its present period, if `policy` gives owners a budget. The records that were
    /// [`Missing`] before have been `loaded`.
    pub fn owner_use(
        &self,
        owner: Option<&str>,
        policy: &Policy,
        now: Moment,
        loaded: &[Key],
    ) -> Result<Option<OwnerUse>, Missing> {
        let (budget, table) = (&policy.settings.owner_budget, &self.store.tables.owners);
        let Some(term) = policy.calendars.first().filter(|_| budget.is_set()).map(|calendar| calendar.term(now)) else {
            return Ok(None);
        };
        let id = owner_account(owner, &term);
        Missing::check(table.missing(id), loaded)?;
        let used = table.read(id, Account::balance).unwrap_or_default().used(now);
        self.metrics.owner_budget(owner, budget.share(&used), term.ends());
        Ok(Some(OwnerUse { used, term }))
    }
}

impl Judged {
    pub(super) fn book_to_owner(&self, more: Balance) {
        let (engine, owner) = (&self.engine, self.who.owner.as_deref());
        for calendar in &self.policy().calendars {
            let id = owner_account(owner, &calendar.term(more.latest));
            engine.store.tables.owners.spend(id, engine.store.process, more);
        }
        // This brings the metrics up to date.
        _ = engine.owner_use(owner, self.policy(), more.latest, &[]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Snapshot;

    /// The sample is the record of the owner `ads` for 2026-12-30, after two calls of a dollar each.
    #[test]
    fn stored_account_is_found_on_its_day_and_not_on_the_next() {
        let (key, json) = include_str!("../../tests/proxy/formats/owners-v1/record.txt").split_once(' ').unwrap();
        let snapshot = Snapshot::from_toml("owner_budget = { cost = 5, time_zone = 'UTC' }").unwrap();
        let metrics = crate::telemetry::Metrics::new();
        let store = crate::store::Store::in_memory(&snapshot.settings, &metrics);
        let id = key.strip_prefix("owner:").unwrap().parse().unwrap();
        store.tables.owners.merge(id, serde_json::from_str(json).unwrap());
        let engine = Engine::new(&snapshot.settings, store.into(), metrics);
        let spent = |at: &str| {
            let now = Moment(at.parse::<jiff::Timestamp>().unwrap().as_microsecond().cast_unsigned());
            engine.owner_use(Some("ads"), snapshot.default_policy(), now, &[]).unwrap().unwrap().used.cost.to_string()
        };
        assert_eq!([spent("2026-12-30T23:59:59Z"), spent("2026-12-31T00:00:00Z")], ["$2.00", "$0.00"]);
    }
}
