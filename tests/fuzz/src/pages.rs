//! A run whose results are user messages, through the reading of its actions and pages, and the reviewer's digest. The
//! input is the task, and then each reply and the message after it, with a form feed between any two.

use crate::conversation::{Passage, RawReply, RebuiltMessage, Returned};
use crate::policy::{Fold, FoldInputs, RawStep};
use crate::{Input, POLICY, is_json};

pub const SEPARATOR: &str = "\u{c}";

pub fn check(input: &Input<'_>) {
    let text = String::from_utf8_lossy(input.body);
    // The task follows no reply.
    let texts: Vec<_> = std::iter::once("").chain(text.split(SEPARATOR)).collect();
    let (mut fold, mut earlier) = (Fold::default(), None::<RebuiltMessage>);
    for [said, shown] in texts.as_chunks().0 {
        let reply = RawReply { text: (*said).into(), ..RawReply::default() };
        let returned = Returned { user: vec![(*shown).into()], is_rebuilt: input.is_on(0), ..Returned::default() };
        let message = RebuiltMessage::new(&returned);
        let mut step = RawStep::default();
        if let Some(earlier) = earlier {
            message.succeeds(&earlier.answered(Passage::all_of(&reply, &POLICY.knowledge).into_iter()));
            step.reply = Some(reply);
        }
        (earlier, step.returned, step.anchor) = (Some(message), returned, Some(0..0));
        fold.push(step, false, FoldInputs { policy: &POLICY, events: &[] });
    }
    assert!(is_json(fold.digest().as_bytes()), "the digest is not JSON");
}
