//! Carries out operators' orders: halts, releases, marks and the emergency stop.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::orders::{Halt, HaltedCaller, JournalEntry, OrderKind, session_halt_id, session_of};
use super::tables::ONLY;
use super::{Account, Balance, Listed, OperatorHalt, Store};
use crate::conversation::{ConversationId, Fingerprint, Position};
use crate::detect::Rung;
use crate::policy::{EventKind, StoredEvent};
use crate::telemetry::{self, Incident, IncidentStatus, Mark, Signature, Timestamp, clip_name};

/// The digits in a conversation's id.
const ID_DIGITS: usize = 16;

/// `name` as a conversation's id, if it is written like one.
pub fn parse_id(name: &str) -> Option<ConversationId> {
    name.parse().ok().filter(|_| name.len() == ID_DIGITS)
}

/// What a halt or a release is about.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// A conversation's id or a session's name.
    pub name: &'a str,
    /// Limits it to the session that one owner calls so.
    pub owner: Option<&'a str>,
}

impl Target<'_> {
    fn conversation(self) -> Option<ConversationId> {
        parse_id(self.name).filter(|_| self.owner.is_none())
    }

    /// A name that is written like an id may still be a session's, so it stands for both.
    fn halt_ids(self) -> impl Iterator<Item = Fingerprint> {
        self.conversation().map(|id| id.0).into_iter().chain([session_halt_id(self.name, self.owner)])
    }
}

/// Why a release or a resume was not carried out.
#[derive(Debug, PartialEq, Eq)]
pub enum NotLifted {
    /// It is neither halted nor in a loop.
    Nothing,
    /// An operator halted the whole session with this name.
    SessionHalted(String),
    /// Its owner's budget is spent, and resets at this time.
    OwnerBudget(Timestamp),
    /// The order that it names is not the one in force, which is this, if there is any.
    OtherOrder(Option<Fingerprint>),
}

impl Store {
    /// Sets or lifts the emergency stop of one policy or of all traffic. It lifts only the order that is `meant`, if any.
    pub fn set_stop(
        &self,
        policy: Option<&str>,
        active: bool,
        meant: Option<Fingerprint>,
        signature: Signature,
    ) -> Result<(), NotLifted> {
        self.check_meant(meant, OrderKind::Stop, policy, None)?;
        let at =
            self.enter(if active { OrderKind::Stop } else { OrderKind::Resume }, policy, None, signature).signature.at;
        self.tables.stops.edit(ONLY, |stops| {
            stops.get_or_insert_default().set(policy, active, at);
            true
        });
        Ok(())
    }

    /// Halts a conversation, or all those of a session, seen yet or not. Gives the ids of the order, and of the
    /// incidents that it halted.
    pub fn halt(&self, target: Target<'_>, signature: Signature) -> (Fingerprint, Vec<Fingerprint>) {
        let latest = self.latest_incidents(target);
        let own = latest.iter().map(|one| &one.incident).find(|one| Some(one.conversation) == target.conversation());
        if let Some(incident) = own {
            let singled_out = StoredEvent { at: incident.history, kind: EventKind::SingledOut, round: 0 };
            self.add_event(incident.conversation, singled_out, telemetry::now());
        }
        let entry = self.enter(OrderKind::Halt, Some(target.name), target.owner, signature);
        for id in target.halt_ids() {
            let caller = own.map(|incident| HaltedCaller::new(incident.credential, incident.session.as_deref()));
            self.set_halt(id, Halt { at: entry.signature.at, held: true, caller });
        }
        (entry.id, latest.iter().map(|listed| listed.incident.id).collect())
    }

    /// Lifts the operator's halt of `target` and no other. Where there is none, it lifts what loops and budgets have
    /// brought about, but for an owner's budget. Gives the ids of the incidents that this released.
    pub fn release(
        &self,
        target: Target<'_>,
        meant: Option<Fingerprint>,
        signature: Signature,
    ) -> Result<Vec<Fingerprint>, NotLifted> {
        self.check_meant(meant, OrderKind::Halt, Some(target.name), target.owner)?;
        let mut latest = self.latest_incidents(target);
        let held: Vec<_> = target.halt_ids().filter(|id| self.is_halted(*id)).collect();
        let is_conversation = latest.iter().any(|one| Some(one.incident.conversation) == target.conversation());
        let lifts_session_halt = !held.is_empty() && !is_conversation;
        if let Some(session) = latest.iter().find_map(|one| one.halted_session.clone()).filter(|_| !lifts_session_halt)
        {
            return Err(NotLifted::SessionHalted(session));
        }
        latest.retain(|one| {
            let has_own_order = one.operator_halt == Some(OperatorHalt::Conversation) && !is_conversation;
            is_unresolved(one.status()) && !has_own_order
        });
        let resets_at =
            |one: &Listed| one.incident.resets_at.filter(|at| *at > signature.at && one.incident.is_halted());
        let spent_until = latest.iter().find_map(resets_at);
        latest.retain(|one| !held.is_empty() || resets_at(one).is_none());
        if held.is_empty() && latest.is_empty() {
            return Err(spent_until.map_or(NotLifted::Nothing, NotLifted::OwnerBudget));
        }
        let at = self.enter(OrderKind::Release, Some(target.name), target.owner, signature).signature.at;
        for id in &held {
            self.set_halt(*id, Halt { at, held: false, caller: None });
        }
        if lifts_session_halt {
            return Ok(self.settle_after_session_halt(target));
        }
        let mut ids: Vec<_> = latest.iter().map(|one| one.incident.id).collect();
        let has_spent_budget = |incident: &Incident| !held.is_empty() && incident.is_held_by_budget();
        latest.retain(|one| is_unresolved(one.incident.status) && !has_spent_budget(&one.incident));
        for one in &latest {
            self.release_loop(&one.incident);
        }
        ids.extend(self.release_sessions(&latest));
        Ok(ids)
    }

    /// Says whether an incident's halt was right.
    pub fn mark(&self, id: Fingerprint, mut mark: Mark) {
        self.edit_incident(id, |incident| {
            if let Some(earlier) = &incident.mark {
                mark.signature.at = mark.signature.at.after(earlier.signature.at);
            }
            incident.add_mark(Some(mark));
        });
    }

    /// What operators have ordered, newest first.
    pub fn journal(&self) -> Vec<JournalEntry> {
        let mut entries = self.tables.journal.select(|_, entry| Some(entry.clone()));
        entries.sort_by_key(|entry| Reverse((entry.signature.at, entry.id)));
        entries
    }

    /// The orders behind the stops and halts that are in force, newest first. One target may have several.
    pub fn standing_orders(&self) -> Vec<JournalEntry> {
        let (stops, mut lifted) = (self.stops().borrow().clone(), HashSet::new());
        let stands = |entry: &JournalEntry| match (entry.order, entry.target.as_deref()) {
            (OrderKind::Stop, None) => stops.covers(None),
            (OrderKind::Stop, Some(policy)) => stops.policies().any(|stopped| stopped == policy),
            (OrderKind::Halt, Some(name)) => {
                Target { name, owner: entry.owner.as_deref() }.halt_ids().all(|id| self.is_halted(id))
            }
            _ => false,
        };
        let mut orders = self.journal();
        orders.retain(|entry| {
            let target = (entry.order.is_about_stop(), entry.target.clone(), entry.owner.clone());
            if matches!(entry.order, OrderKind::Resume | OrderKind::Release) {
                lifted.insert(target);
                return false;
            }
            stands(entry) && !lifted.contains(&target)
        });
        orders
    }

    fn check_meant(
        &self,
        meant: Option<Fingerprint>,
        order: OrderKind,
        target: Option<&str>,
        owner: Option<&str>,
    ) -> Result<(), NotLifted> {
        let wanted = (order, target.map(clip_name), owner.map(clip_name));
        let is_wanted = |entry: &JournalEntry| (entry.order, entry.target.as_deref(), entry.owner.as_deref()) == wanted;
        let standing = meant.and_then(|_| self.standing_orders().into_iter().find(is_wanted)).map(|entry| entry.id);
        if standing == meant { Ok(()) } else { Err(NotLifted::OtherOrder(standing)) }
    }

    /// The latest incident of each conversation that `target` stands for.
    fn latest_incidents(&self, target: Target<'_>) -> Vec<Listed> {
        let is_meant = |incident: &Incident| {
            let is_owners = target.owner.is_none_or(|owner| clip_name(owner) == incident.owner_label());
            let is_in_session = is_owners && incident.sessions().any(|name| name == clip_name(target.name));
            is_in_session || Some(incident.conversation) == target.conversation()
        };
        self.listing().into_iter().filter(|one| one.superseded_by.is_none() && is_meant(&one.incident)).collect()
    }

    /// Closes the incidents that nothing but a session's halt had halted. Gives the ids of those that may go on.
    fn settle_after_session_halt(&self, target: Target<'_>) -> Vec<Fingerprint> {
        let mut ids = Vec::new();
        for Listed { incident, .. } in self.latest_incidents(target).iter().filter(|one| one.operator_halt.is_none()) {
            let is_halted = incident.status == IncidentStatus::Halted;
            if is_halted && !incident.is_ordered(Rung::Halt) {
                continue;
            }
            if is_halted {
                self.set_status(incident.id, IncidentStatus::Released, telemetry::now().into());
            }
            ids.push(incident.id);
        }
        ids
    }

    /// Starts again the counts of whole sessions that are behind the `released` incidents, and releases whatever else
    /// those have halted. Gives these incidents' ids.
    fn release_sessions(&self, released: &[Listed]) -> Vec<Fingerprint> {
        let cause_of = |incident: &Incident| {
            let session = session_of(incident.credential, incident.session_at_fault.as_deref()?);
            Some((session, incident.is_held_by_budget()))
        };
        let (causes, now): (HashSet<_>, _) =
            (released.iter().filter_map(|one| cause_of(&one.incident)).collect(), telemetry::now());
        for &(session, is_budget) in &causes {
            if is_budget {
                self.tables.sessions.replace(session, Account::new(now, Balance::default()));
            } else {
                self.add_event(
                    ConversationId(session),
                    self.next_release(ConversationId(session), Position::default()),
                    now,
                );
            }
        }
        let mut others = self.listing();
        others.retain(|Listed { incident, superseded_by, .. }| {
            let is_halted = incident.status == IncidentStatus::Halted && superseded_by.is_none();
            is_halted && cause_of(incident).is_some_and(|cause| causes.contains(&cause))
        });
        for one in &others {
            self.release_loop(&one.incident);
        }
        others.iter().map(|one| one.incident.id).collect()
    }

    fn release_loop(&self, incident: &Incident) {
        let now = telemetry::now();
        self.add_event(incident.conversation, self.next_release(incident.conversation, incident.history), now);
        self.set_status(incident.id, IncidentStatus::Released, now.into());
    }

    fn set_halt(&self, id: Fingerprint, halt: Halt) {
        self.tables.halts.edit(id, |record| {
            let Halt { at, caller, .. } = record.take().unwrap_or_default();
            *record = Some(Halt { at: halt.at.after(at), caller: halt.caller.or(caller), ..halt });
            true
        });
    }

    /// Enters an order in the journal and the log.
    fn enter(
        &self,
        order: OrderKind,
        target: Option<&str>,
        owner: Option<&str>,
        mut signature: Signature,
    ) -> JournalEntry {
        signature.at = signature.at.after(self.journal().first().map(|entry| entry.signature.at).unwrap_or_default());
        let [target, owner] = [target, owner].map(|name| name.map(|name| clip_name(name).to_owned()));
        let entry = JournalEntry { id: Fingerprint::default(), signature, order, target, owner }.with_id();
        entry.log();
        self.tables.journal.merge(entry.id, entry.clone());
        entry
    }
}

fn is_unresolved(status: IncidentStatus) -> bool {
    matches!(status, IncidentStatus::Open | IncidentStatus::Halted)
}
