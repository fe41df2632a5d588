//! Who is spending now: recent sessions and their owners, looping or not.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::incidents::{self, MAX_LIMIT};
use super::input::Query;
use super::summary::MAX_OWNERS;
use crate::admin::respond::{self, Refusal, Response};
use crate::conversation::Moment;
use crate::store::{Account, BudgetInForce, IncidentFilter, JournalEntry, Records, SessionTotals, Spender, Store};
use crate::telemetry::{self, NO_OWNER, Timestamp, round_dollars};

const PARAMETERS: [&str; 7] = ["owner", "session", "search", "since", "sort", "limit", "offset"];

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sort {
    #[default]
    Cost,
    Rate,
}

#[derive(Default, Serialize)]
struct UsageSums {
    /// `None` if nothing that was used has a price.
    cost: Option<f64>,
    /// Some model has no price, so the cost is not exact.
    unpriced: bool,
    tokens: u64,
    steps: u64,
    cost_per_hour: f64,
    tokens_per_hour: f64,
}

#[derive(Serialize)]
struct SessionRow<'a> {
    id: String,
    session: Option<&'a str>,
    parent_session: Option<&'a str>,
    owner: Option<&'a str>,
    model: &'a str,
    #[serde(flatten)]
    sums: UsageSums,
    started_at: Option<Timestamp>,
    updated_at: Timestamp,
    budgets: Vec<LimitUse>,
    /// The operator's order that halts it.
    order: Option<&'a JournalEntry>,
}

#[derive(Serialize)]
struct OwnerRow<'a> {
    owner: &'a str,
    #[serde(flatten)]
    group: Group,
    budgets: Vec<LimitUse>,
    /// That of its latest call which had one.
    #[serde(skip)]
    budget: Option<BudgetInForce>,
}

#[derive(Serialize)]
struct Group {
    sessions: usize,
    /// The part of the tokens that came with no session's name.
    unnamed_tokens: u64,
    #[serde(flatten)]
    sums: UsageSums,
}

/// How much of one limit is used. Time is in seconds.
#[derive(Serialize)]
struct LimitUse {
    of: &'static str,
    limit: f64,
    used: f64,
    #[serde(rename = "share")]
    fraction: f64,
    resets_at: Option<Timestamp>,
}

pub async fn list(store: &Store, query: Option<&str>) -> Result<Response, Refusal> {
    let query = Query::parse(query, &PARAMETERS)?;
    let (filter, sort) = (incidents::filter(&query)?, query.word("sort")?.unwrap_or_default());
    let (offset, limit, now) = (query.offset()?, query.limit()?.min(MAX_LIMIT), telemetry::now());
    let (mut all, is_complete) = store.recent_sessions(now).await;
    all.retain(|one| matches(&filter, one));

    let owners = by_owner(&all, sort);
    let mut named: Vec<_> = all.iter().filter(|one| is_named(one)).map(|one| (UsageSums::of([one]), one)).collect();
    named.sort_by(|(a, one), (b, other)| b.rank(a, sort).then(one.id.cmp(&other.id)));
    let shown: Vec<_> = named.into_iter().skip(offset).take(limit).collect();

    let (of_sessions, of_owners) = (&store.tables.sessions, &store.tables.owners);
    let keys = shown.iter().filter_map(|(_, one)| of_sessions.missing(one.about.session_budget?.account));
    let keys: Vec<_> = keys.chain(owners.iter().filter_map(|one| of_owners.missing(one.budget?.account))).collect();
    let is_complete = store.load_without_deadline(&keys).await && is_complete;

    let standing = store.standing_orders();
    let sessions = shown.into_iter().map(|(sums, SessionTotals { id, about, balance, .. })| SessionRow {
        id: id.to_string(),
        session: names(about).next(),
        parent_session: names(about).nth(1),
        owner: about.owner.as_deref(),
        model: &about.model,
        sums,
        started_at: balance.began.map(Timestamp::from),
        updated_at: balance.latest.into(),
        budgets: shares(of_sessions, about.session_budget, now),
        order: standing.iter().find(|order| order.is_about(names(about), owner_label(about))),
    });
    let owners = owners.into_iter().map(|owner| OwnerRow { budgets: shares(of_owners, owner.budget, now), ..owner });
    let group = Group::of(&Vec::from_iter(&all));
    respond::json(&json!({
        "sessions": sessions.collect::<Vec<_>>(),
        "total": group.sessions,
        "offset": offset,
        "owners": owners.collect::<Vec<_>>(),
        "all": group,
        "complete": is_complete,
    }))
}

/// The names by which it can be halted, from its own.
fn names(spender: &Spender) -> impl Iterator<Item = &str> {
    [&spender.session, &spender.parent_session].into_iter().flatten().map(String::as_str)
}

fn is_named(session: &SessionTotals) -> bool {
    names(&session.about).next().is_some()
}

fn owner_label(spender: &Spender) -> &str {
    spender.owner.as_deref().unwrap_or(NO_OWNER)
}

fn matches(filter: &IncidentFilter, SessionTotals { about, balance, .. }: &SessionTotals) -> bool {
    let has_word = |part: String| {
        names(about).chain([owner_label(about), &about.model]).any(|name| name.to_lowercase().contains(&part))
    };
    filter.owner.as_ref().is_none_or(|owner| owner == owner_label(about))
        && filter.session.as_ref().is_none_or(|session| names(about).any(|name| name == session))
        && filter.since.is_none_or(|since| Timestamp::from(balance.latest) >= since)
        && filter.search.as_deref().map(str::to_lowercase).is_none_or(has_word)
}

fn by_owner(all: &[SessionTotals], sort: Sort) -> Vec<OwnerRow<'_>> {
    let mut groups: BTreeMap<&str, Vec<&SessionTotals>> = BTreeMap::new();
    for session in all {
        groups.entry(owner_label(&session.about)).or_default().push(session);
    }
    let owners = groups.into_iter().map(|(owner, sessions)| {
        let latest =
            sessions.iter().filter(|one| one.about.owner_budget.is_some()).max_by_key(|one| one.balance.latest);
        let budget = latest.and_then(|one| one.about.owner_budget);
        OwnerRow { owner, group: Group::of(&sessions), budgets: Vec::new(), budget }
    });
    let mut owners: Vec<_> = owners.collect();
    owners.sort_by(|a, b| b.group.sums.rank(&a.group.sums, sort));
    owners.truncate(MAX_OWNERS);
    owners
}

/// What the account of `budget` in `table` holds against each of its limits.
fn shares(table: &Records<Account>, budget: Option<BudgetInForce>, now: Moment) -> Vec<LimitUse> {
    let Some(BudgetInForce { limits, account, ends, .. }) = budget else { return Vec::new() };
    let is_over = ends.is_some_and(|ends| ends <= now);
    let used = table.read(account, Account::balance).filter(|_| !is_over).unwrap_or_default().used(now);
    let resets_at = ends.filter(|_| !is_over).map(Timestamp::from);
    let measures = limits.limits().map(|limit| limit.measure(&used));
    measures
        .map(|(of, limit, used)| LimitUse { of, limit, used, fraction: round_dollars(used / limit), resets_at })
        .collect()
}

impl Group {
    fn of(sessions: &[&SessionTotals]) -> Self {
        let unnamed = || sessions.iter().copied().filter(|one| !is_named(one));
        Self {
            sessions: sessions.len() - unnamed().count(),
            unnamed_tokens: UsageSums::of(unnamed()).tokens,
            sums: UsageSums::of(sessions.iter().copied()),
        }
    }
}

impl UsageSums {
    fn of<'a>(sessions: impl IntoIterator<Item = &'a SessionTotals>) -> Self {
        let (mut sums, mut cost) = (Self::default(), 0.0);
        for SessionTotals { balance, tokens_per_hour, cost_per_hour, has_unpriced, .. } in sessions {
            cost += f64::from(balance.tally.cost);
            sums.unpriced |= has_unpriced;
            sums.tokens = sums.tokens.saturating_add(balance.tally.tokens);
            sums.steps += u64::from(balance.tally.steps);
            sums.cost_per_hour += cost_per_hour;
            sums.tokens_per_hour += tokens_per_hour;
        }
        Self {
            cost: (cost > 0.0 || !sums.unpriced).then(|| round_dollars(cost)),
            cost_per_hour: round_dollars(sums.cost_per_hour),
            tokens_per_hour: sums.tokens_per_hour.round(),
            ..sums
        }
    }

    /// Tokens decide where dollars do not.
    fn rank(&self, other: &Self, sort: Sort) -> std::cmp::Ordering {
        let by_cost = self.cost.unwrap_or_default().total_cmp(&other.cost.unwrap_or_default());
        let by_use = by_cost.then(self.tokens.cmp(&other.tokens));
        let by_rate = self.cost_per_hour.total_cmp(&other.cost_per_hour);
        match sort {
            Sort::Cost => by_use,
            Sort::Rate => by_rate.then(self.tokens_per_hour.total_cmp(&other.tokens_per_hour)).then(by_use),
        }
    }
}
