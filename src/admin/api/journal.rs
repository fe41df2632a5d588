//! Lists what operators have ordered.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::json;

use super::incidents::{self, MAX_LIMIT};
use super::input::Query;
use crate::admin::respond::{self, Refusal, Response};
use crate::store::{IncidentFilter, JournalEntry, Store};
use crate::telemetry::Incident;

const PARAMETERS: [&str; 10] =
    ["incident", "conversation", "owner", "session", "policy", "since", "until", "search", "limit", "offset"];

#[derive(Serialize)]
struct ShownOrder<'a> {
    #[serde(flatten)]
    entry: &'a JournalEntry,
    in_force: bool,
    /// Whose conversation it is, where the target is one's id.
    conversation: Option<Whose<'a>>,
}

#[derive(Serialize)]
struct Whose<'a> {
    incident: String,
    session: Option<&'a str>,
    owner: Option<&'a str>,
}

pub fn list(store: &Store, query: Option<&str>) -> Result<Response, Refusal> {
    let query = Query::parse(query, &PARAMETERS)?;
    let (filter, mut orders, listing) = (incidents::filter(&query)?, store.journal(), store.listing());
    if let Some(id) = query.word::<String>("incident")? {
        let incident = incidents::find(store, &id)?.incident;
        let conversation = incident.conversation.to_string();
        orders.retain(|entry| entry.is_about(incident.sessions().chain([&*conversation]), incident.owner_label()));
    }

    // Under each name that an order can have as its target, from the latest.
    let mut by_name: HashMap<String, Vec<&Incident>> = HashMap::new();
    for incident in listing.iter().map(|listed| &*listed.incident) {
        for name in incident.sessions().map(str::to_owned).chain([incident.conversation.to_string()]) {
            by_name.entry(name).or_default().push(incident);
        }
    }
    let named_by = |entry: &JournalEntry| -> &[&Incident] {
        let name = entry.target.as_ref().filter(|_| !entry.order.is_about_stop());
        name.and_then(|name| by_name.get(name)).map_or(&[], Vec::as_slice)
    };
    orders.retain(|entry| matches(&filter, entry, named_by(entry)));

    let standing: HashSet<_> = store.standing_orders().iter().map(|entry| entry.id).collect();
    let (offset, limit) = (query.offset()?, query.limit()?.min(MAX_LIMIT));
    let shown = orders.iter().skip(offset).take(limit).map(|entry| {
        let own = named_by(entry).first().filter(|one| Some(one.conversation.to_string()) == entry.target);
        let conversation = own.map(|incident| Whose {
            incident: incident.id.to_string(),
            session: incident.session.as_deref(),
            owner: incident.owner.as_deref(),
        });
        ShownOrder { entry, in_force: standing.contains(&entry.id), conversation }
    });
    respond::json(&json!({"orders": shown.collect::<Vec<_>>(), "total": orders.len(), "offset": offset}))
}

/// An order is known by its own words, and by the `incidents` of its target. A stop concerns every owner and session.
fn matches(filter: &IncidentFilter, entry: &JournalEntry, incidents: &[&Incident]) -> bool {
    let JournalEntry { signature, target, owner, .. } = entry;
    let (is_stop, target) = (entry.order.is_about_stop(), target.as_deref());
    let incidents = || incidents.iter().filter(|one| owner.as_deref().is_none_or(|only| only == one.owner_label()));
    let owners = || owner.as_deref().into_iter().chain(incidents().map(|one| one.owner_label()));
    let sessions = || target.into_iter().chain(incidents().flat_map(|one| one.sessions()));
    let has_policy = |policy: &str| {
        if is_stop { target.is_none_or(|own| own == policy) } else { incidents().any(|one| one.policy == policy) }
    };
    let has_word = |part: &str| {
        let remarks = [&signature.name, &signature.reason].into_iter().flatten().map(String::as_str);
        remarks.chain(owners()).chain(sessions()).any(|word| word.to_lowercase().contains(part))
    };
    filter.since.is_none_or(|since| signature.at >= since)
        && filter.until.is_none_or(|until| signature.at < until)
        && filter.owner.as_ref().is_none_or(|wanted| is_stop || owners().any(|name| name == wanted))
        && filter.session.as_ref().is_none_or(|wanted| is_stop || sessions().any(|name| name == wanted))
        && filter.conversation.is_none_or(|id| is_stop || incidents().any(|one| one.conversation == id))
        && filter.policy.as_deref().is_none_or(has_policy)
        && filter.search.as_ref().is_none_or(|part| has_word(&part.to_lowercase()))
}
