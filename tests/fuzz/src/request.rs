//! A request through its reader, the fold and every edit.

use crate::policy::{EventKind, Fold, FoldInputs, Folded};
use crate::steer::rewrite::{Changes, Notes};
use crate::wire::{Api, Head, Request, Stamp, Unreadable};
use crate::{Input, POLICY, is_json};

/// The mode byte of an input that is a request.
pub const MODE: u8 = b'Q';

const TARGET: &str = "/v1/models/m:generateContent";
const TEXT: &str = "A \"note\"\\\n";

pub fn check(api: Api, input: &Input<'_>) {
    let Ok(request) = read(api, input.body, 0) else { return };
    let Folded { fold, boundaries } = Folded::onto(Fold::default(), &request, inputs());
    if input.is_on(0) {
        for boundary in boundaries {
            let again = read(api, input.body, boundary.offset).expect("what was readable stays so after a known part");
            assert_eq!((again.history(), &again.envelope), (request.history(), &request.envelope));
            if let Some(resumed) = Folded::resume(&boundary, &again, inputs()) {
                assert_eq!(outcome(&resumed.fold), outcome(&fold), "the memo changed the outcome");
                assert_eq!(resumed.fold.splices.notes, fold.splices.notes);
            }
        }
    }
    if input.is_on(1) {
        let halt = api.text_reply(&request.envelope, TEXT, Stamp::default());
        assert!(request.envelope.is_stream() || is_json(halt.as_bytes()), "the halt message is not JSON");
    }
    // A request may follow any run, so it may follow its own.
    let fold = if input.is_on(4) { fold.as_ref().clone().followed_by(&request, None, inputs()).into() } else { fold };
    check_edits(&request, &fold, input);
}

fn check_edits(request: &Request<'_>, fold: &Fold, input: &Input<'_>) {
    let none = Changes::with(Notes::None);
    assert_eq!(none.apply(request, TARGET, fold, &POLICY).body, None, "a request changed with nothing to change");

    let mut fold = fold.clone();
    fold.apply(&EventKind::Note { text: TEXT.to_owned() });
    let changes = Changes {
        notes: Notes::All,
        temperature_steps: input.is_on(2).into(),
        fallback_model: input.is_on(2),
        drop_thinking: input.is_on(3),
        include_usage: input.is_on(5),
    };
    let Some(edited) = changes.apply(request, TARGET, &fold, &POLICY).body else { return };
    let shown = String::from_utf8_lossy(&edited);
    assert!(is_json(&edited) || !is_json(request.body), "the edits broke the JSON: {shown}");
    assert!(read(request.api, &edited, 0).is_ok(), "the edits made the request unreadable: {shown}");
}

fn read(api: Api, body: &[u8], known: usize) -> Result<Request<'_>, Unreadable> {
    Head::read(api, TARGET, body)?.finish(known)
}

fn inputs() -> FoldInputs<'static> {
    FoldInputs { policy: &POLICY, events: &[] }
}

fn outcome(fold: &Fold) -> impl PartialEq + std::fmt::Debug {
    (fold.outline.steps, fold.outline.position, fold.splices.own_items.clone(), fold.ladder.finding().cloned())
}
