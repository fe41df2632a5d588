//! An incident as a message for Slack's incoming webhooks.

use serde_json::{Value, json};

use super::Incident;
use crate::detect::Rung;
use crate::wire::Dollars;

/// The message that `incident` reached the rung `action`.
pub fn message(incident: &Incident, action: Rung, link: Option<&str>) -> Value {
    let done = match action {
        Rung::Warn => "warned",
        Rung::Redirect => "redirected",
        Rung::Halt => "halted",
    };
    let would = if incident.is_enforced(action) { "" } else { "would have " };
    let whose = incident.owner.as_deref().map(|owner| format!(" of {}", code(owner))).unwrap_or_default();
    let event = incident.latest_event(action);

    let mut facts = vec![format!("model {}", code(&incident.model))];
    facts.extend(incident.session.as_deref().map(|session| format!("session {}", code(session))));
    facts.extend(incident.spend.tokens.map(|tokens| format!("{tokens} tokens")));
    facts.extend(incident.spend.cost.map(|cost| Dollars::from(cost).to_string()));

    let mut lines = vec![format!("*loopfuse {would}{done} an agent*{whose}")];
    lines.push(escape(event.map_or(&incident.reason, |event| &event.reason)));
    lines.extend(incident.excerpt.as_deref().map(code));
    lines.push(facts.join(" · "));
    lines.extend(link.map(|link| format!("<{}|Open the incident>", escape(link))));
    json!({"text": lines.join("\n"), "unfurl_links": false})
}

/// Slack makes mentions and links of what stands in angle brackets.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}

/// A name that a client chose, as code that it cannot break out of.
fn code(name: &str) -> String {
    format!("`{}`", escape(name).replace('`', "'"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Mode;
    use crate::telemetry::Timestamp;

    #[test]
    fn a_clients_names_can_mention_nobody() {
        let owner = Some("a` <!channel> & b".into());
        let incident = Incident { mode: Mode::Observe, owner, ..Incident::sample(1, Rung::Halt, 8, Timestamp(0)) };
        let message = message(&incident, Rung::Halt, Some("http://page/#/incidents/1"));
        assert_eq!(
            message["text"],
            "*loopfuse would have halted an agent* of `a' &lt;!channel&gt; &amp; b`\n\
             `bash` gave the same result 8 times.\n\
             model `model` · session `nightly`\n\
             <http://page/#/incidents/1|Open the incident>"
        );
    }
}
