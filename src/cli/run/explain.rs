//! `run --explain`: a line for each model call, with the verdict on the step that it shows.

use crate::engine::Judged;
use crate::policy::Verdict;

/// Such as `run 3fa2c1 step 4: click, progress no (same_result) -> warn (repeat): The same …`.
pub fn line(call: &Judged, verdict: Option<&Verdict>) -> String {
    let fold = call.fold();
    let step = match fold.timeline.steps().next_back() {
        _ if call.judgement.is_side_call() => "a summary or a title, which is no step".to_owned(),
        _ if call.is_blind() => "still no step can be followed, so a loop would not be seen".to_owned(),
        None => "no step yet".to_owned(),
        Some(step) => format!(
            "run {:.6} step {}: {}, progress {} ({})",
            call.conversation.to_string(),
            step.number,
            step.tool.as_deref().unwrap_or("text"),
            step.progress.map_or("unknown", |is_made| if is_made { "yes" } else { "no" }),
            step.reason.as_deref().unwrap_or_default(),
        ),
    };
    let action = verdict.map(|Verdict { finding, .. }| {
        format!(" -> {} ({}): {}", finding.rung.as_str(), finding.cause.name(), finding.reason)
    });
    // A tool's name is the model's choice, and must not drive the terminal.
    (step + &action.unwrap_or_default()).replace(char::is_control, " ")
}
