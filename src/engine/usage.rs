//! Counts each reply to its session, with or without a budget, for operators to see.

use std::sync::Arc;
use std::time::Duration;

use super::Judged;
use super::owners::owner_account;
use crate::conversation::{Fingerprint, Moment};
use crate::policy::SessionBudget;
use crate::store::{Balance, BudgetInForce, SessionUsage, Spender, Tally};
use crate::telemetry::clip_name;

const DAY: Duration = Duration::from_hours(24);

impl Judged {
    pub(super) fn count_usage(&self, tally: Tally, is_unpriced: bool, now: Moment) {
        let (who, store) = (&self.who, &self.engine.store);
        let of_owner = who.ids.scope.0.and(who.owner_label());
        let id = match who.session_names().next() {
            Some(_) => who.session_names().fold(of_owner, Fingerprint::and),
            // Traffic without a name never ends, and would add up for ever.
            None => Fingerprint::of(who.owner_label()).and((now.unix_seconds() / DAY.as_secs()).to_le_bytes()),
        };
        store.tables.usage.edit(id, |record| {
            let usage = record.get_or_insert_with(|| {
                SessionUsage::new(Spender {
                    session: who.session.as_deref().map(|name| clip_name(name).to_owned()),
                    parent_session: who.parent_session.as_deref().map(|name| clip_name(name).to_owned()),
                    owner: who.owner.as_deref().map(|name| clip_name(name).to_owned()),
                    ..Spender::default()
                })
            });
            self.describe(Arc::make_mut(&mut usage.about));
            usage.add(store.process, Balance { tally, began: Some(self.began), latest: now }, is_unpriced);
            true
        });
    }

    /// Notes what applies to this call. A budget that another policy sets still applies to that policy's calls.
    fn describe(&self, spender: &mut Spender) {
        let (settings, policy) = (&self.policy().settings, Fingerprint::of(&self.policy().name));
        let of_session = self.who.ids.session.filter(|_| settings.session_budget.is_set());
        let of_session =
            of_session.map(|account| BudgetInForce { policy, limits: settings.session_budget, account, ends: None });
        let of_owner = self.owner_use.as_ref().map(|owner| BudgetInForce {
            policy,
            limits: SessionBudget {
                tokens: settings.owner_budget.tokens,
                cost: settings.owner_budget.cost,
                ..SessionBudget::default()
            },
            account: owner_account(self.who.owner.as_deref(), &owner.term),
            ends: Some(owner.term.ends()),
        });
        let is_anothers = |budget: &BudgetInForce| budget.policy != policy;
        spender.session_budget = of_session.or(spender.session_budget.filter(is_anothers));
        spender.owner_budget = of_owner.or(spender.owner_budget.filter(is_anothers));
        clip_name(&self.envelope.model).clone_into(&mut spender.model);
    }
}
