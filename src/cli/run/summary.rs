//! The closing lines of a run.

use crate::policy::Mode;
use crate::telemetry::{Incident, Totals};

/// The most loops that are described.
pub const DESCRIBED: usize = 5;

const NO_TRAFFIC: &str = "no model calls came through, so nothing was protected. The command must take its base URL \
                          from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL: remove any that its code \
                          or settings fix, or set that to the variable's value.";

/// The totals, then a line on each of `incidents`, which come newest first.
pub fn lines(totals: &Totals, incidents: &[Incident]) -> Vec<String> {
    if totals.model_requests == 0 && totals.uninspected > 0 {
        return vec![format!("nothing was protected: {} relayed without inspection", totals.uninspected)];
    }
    if totals.model_requests == 0 {
        return vec![NO_TRAFFIC.to_owned()];
    }
    let counts = [
        (totals.warnings, "warned"),
        (totals.redirects, "redirected"),
        (totals.halts, "halted"),
        (totals.observed_warnings, "would have been warned"),
        (totals.observed_redirects, "would have been redirected"),
        (totals.observed_halts, "would have been halted"),
        (totals.recovered, "recovered"),
    ];
    let loops: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    let loops = if loops.is_empty() { "no loops".to_owned() } else { format!("loops: {}", loops.join(", ")) };
    let calls = if totals.model_requests == 1 { "call" } else { "calls" };
    let blind = match totals.uninspected {
        0 => String::new(),
        count => format!("; {count} relayed without inspection"),
    };
    let head = format!("{} model {calls}; {loops}{blind}", totals.model_requests);
    std::iter::once(head).chain(incidents.iter().rev().map(describe)).collect()
}

fn describe(incident: &Incident) -> String {
    let observed = if incident.mode == Mode::Observe { " (observed only)" } else { "" };
    // A reason holds tool names, which the model chose and which must not drive the terminal.
    let reason = incident.reason.replace(char::is_control, " ");
    format!("{}{observed} by {}: {reason}", incident.action.as_str(), incident.detector)
}
