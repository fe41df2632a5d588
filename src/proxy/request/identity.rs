//! Reads who is calling from a request's head.

use http::HeaderMap;
use percent_encoding::percent_decode_str;

use crate::config::Clients;
use crate::conversation::Scope;
use crate::engine::{Names, Origin, Who};
use crate::proxy::exchange::Exchange;

/// The headers in which clients and load balancers number a request. The first one present counts.
const REQUEST_ID_HEADERS: [&str; 4] = ["x-request-id", "x-client-request-id", "x-correlation-id", "x-amzn-trace-id"];

/// The caller of `exchange`, who has these `scopes`, and whose body names the session `in_body`, if any.
pub fn who(exchange: &mut Exchange, scopes: (Scope, Vec<Scope>), in_body: Option<&str>) -> Who {
    let policy = exchange.policy();
    let (snapshot, headers) = (&exchange.snapshot, &exchange.head.headers);
    if let Some(name) = Clients::name_for_hook(headers) {
        exchange.shared().store.mark_proxied(name, exchange.began);
    }
    let label = exchange.label().map(|label| percent_decode_str(label).decode_utf8_lossy());
    let names = names(headers, label.as_deref(), in_body, &snapshot.settings.clients);
    let owner = exchange.team.as_deref().or_else(|| snapshot.owner(&policy, headers));
    let mut who = Who::new(scopes, &Names { owner, ..names });
    (who.origin, who.keeps_excerpts) = (origin(headers), snapshot.settings.incidents.excerpts);
    who
}

/// The names in `headers`, then the `label` of the base URL, then the session `in_body`.
fn names<'a>(
    headers: &'a HeaderMap,
    label: Option<&'a str>,
    in_body: Option<&'a str>,
    clients: &'a Clients,
) -> Names<'a> {
    let (parent, agents) = (clients.parent_session(headers), clients.agents(headers).collect::<Vec<_>>());
    let given_name = clients.own_session(headers);
    // Codex's main thread bears the name of its session.
    let is_own_name = |agent: &&str| !clients.sessions(headers).any(|session| session == *agent);
    Names {
        sessions: clients.sessions(headers).chain(label).chain(in_body).collect(),
        // A name that the user gave comes before the client's own, which changes with each restart.
        wider_session: given_name.or(label).or(parent),
        given_name,
        is_one_run: clients.is_one_run,
        is_sub_agent: parent.is_some() || agents.iter().any(is_own_name),
        agents,
        owner: None,
    }
}

fn origin(headers: &HeaderMap) -> Origin {
    let header =
        |name: &'static str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    Origin {
        user_agent: header("user-agent"),
        request_id: REQUEST_ID_HEADERS.into_iter().find_map(header),
        // W3C Trace Context: a version, the trace's id, the parent's id and flags.
        trace_id: header("traceparent").and_then(|parent| parent.split('-').nth(1).map(str::to_owned)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(headers: &[(&'static str, &str)], label: Option<&str>) -> Who {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap())).collect();
        Who::new(Default::default(), &names(&headers, label, None, &Clients::default()))
    }

    #[test]
    fn own_header_names_the_session_before_the_clients_and_the_label() {
        let headers = [("x-claude-code-session-id", "client"), ("x-loopfuse-session", "équipe")];
        assert_eq!(caller(&headers, Some("label")).session.as_deref(), Some("équipe"));
        assert_eq!(caller(&headers[..1], Some("label")).session.as_deref(), Some("client"));
        assert_eq!(caller(&[], Some("label")).session.as_deref(), Some("label"));
    }

    #[test]
    fn sub_agent_shares_the_session_but_is_another_agent() {
        let [parent, child] = ["s", "child"].map(|thread| caller(&[("session-id", "s"), ("thread-id", thread)], None));
        assert_eq!((parent.session, parent.is_sub_agent, child.is_sub_agent), (child.session, false, true));
    }
}
