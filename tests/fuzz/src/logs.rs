//! An agent's log through its reader and the fold. The input is a JSON array of the log's records.

use crate::policy::{Fold, FoldInputs, Folded};
use crate::wire::json::Json;
use crate::wire::log_reader;
use crate::{Input, POLICY, is_json};

pub fn check(input: &Input<'_>) {
    let Ok(records) = Json::parse(input.body) else { return };
    let Some(mut reader) = records.elements().find_map(log_reader) else { return };
    let mut histories = Vec::new();
    records.elements().for_each(|record| reader.read(record, &mut histories));
    reader.finish(&mut histories);
    for history in &histories {
        let Ok(recorded) = history.recorded() else { continue };
        let body = recorded.request.body;
        assert!(is_json(body) || !is_json(input.body), "the rebuilt history is not JSON: {}", body.escape_ascii());
        Folded::onto(Fold::default(), &recorded.request, FoldInputs { policy: &POLICY, events: &[] });
    }
}
