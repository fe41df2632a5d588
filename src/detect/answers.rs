//! Pairs a step's calls with what the world answered, wherever the harness has put that.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::progress::ACKNOWLEDGEMENT_WORDS;
use super::step::Style;
use crate::conversation::{
    Action, Answer, Asked, Chatter, Fingerprint, Knowledge, Outcome, Reply, Returned, Status, StepNumber, ToolResult,
    reportable_name,
};

/// A tool's result of up to this size leaves it to the next message to say what happened.
const ACKNOWLEDGEMENT_BYTES: usize = 120;

/// What a run has shown of how its answers arrive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Answers {
    pub chatter: Chatter,
    /// The latest step's calls were followed by user text that may be a page.
    had_message: bool,
    /// The latest call, if it gave an image.
    screen: Option<Screen>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Screen {
    call: Fingerprint,
    /// The first and the latest image since that call has been repeated.
    first: Fingerprint,
    latest: Fingerprint,
}

/// A step's calls, each with what it gave.
pub struct Answered<'a> {
    pub calls: Vec<(Cow<'a, Action>, Outcome)>,
    /// The user text was part of the result, and so is nobody's turn.
    pub takes_user_text: bool,
    /// That result, without the harness's chatter.
    pub message: Option<String>,
}

impl Answers {
    pub fn read<'a>(
        &mut self,
        number: StepNumber,
        style: Style,
        reply: &'a Reply,
        returned: &Returned<'_>,
        knowledge: &Knowledge,
    ) -> Answered<'a> {
        let takes_user_text = self.is_message_the_result(style, returned, knowledge);
        let mut actions: Vec<_> = reply.actions().map(|action| self.chatter.resolve(action)).collect();
        let Some(mut last) = actions.pop().filter(|_| style != Style::Finished) else {
            return Answered { calls: Vec::new(), takes_user_text, message: None };
        };
        let calls = Fingerprint::of_unordered(actions.iter().chain([&last]).map(|action| action.call));
        let asked = Asked { number, reply, calls, knowledge };
        let mut results = pair(&reply.calls, &returned.results);
        let result = results.pop().flatten();
        let answer = if takes_user_text {
            let mut answer = self.chatter.read_message(&returned.user, returned.is_rebuilt, asked);
            let own =
                if style == Style::Calls { result.map_or(&[][..], std::slice::from_ref) } else { &returned.results };
            let texts = own.iter().map(|result| &*result.text).chain([&*answer.text]).filter(|text| !text.is_empty());
            answer.text = texts.collect::<Vec<_>>().join("\n");
            answer.is_page |= style == Style::Calls;
            Some(answer)
        } else {
            result.filter(|_| actions.is_empty()).map(|result| self.chatter.read_result(&result.text, &last, asked))
        };

        let outcome = self.read_last(&last, result, answer.as_ref(), returned.media, knowledge);
        // Any change in a page counts, as it does for a click.
        if outcome.is_page {
            last.to_mut().advances = true;
        }
        let with_outcome = |(action, result): (Cow<'a, Action>, Option<&ToolResult<'_>>)| {
            let outcome = Outcome::new(&action, result, false, knowledge);
            (action, outcome)
        };
        let calls = actions.into_iter().zip(results).map(with_outcome).chain([(last, outcome)]).collect();
        Answered { calls, takes_user_text, message: answer.filter(|_| takes_user_text).map(|answer| answer.text) }
    }

    /// A human seldom speaks after each of two calls in a row whose tools say next to nothing. A browser does.
    fn is_message_the_result(&mut self, style: Style, returned: &Returned<'_>, knowledge: &Knowledge) -> bool {
        let longest = returned.results.iter().map(|result| result.text.trim().len()).max().unwrap_or(0);
        // One line beside a result is a status line.
        let may_be_a_page = |text: &str| longest == 0 || text.contains('\n');
        let has_message = style == Style::Calls
            && longest <= ACKNOWLEDGEMENT_BYTES
            && returned.user.iter().filter_map(|text| knowledge.human_part(text)).any(may_be_a_page);
        let is_second = std::mem::replace(&mut self.had_message, has_message);
        style == Style::TextAction || returned.is_rebuilt || (has_message && is_second)
    }

    /// The outcome of the last call, whose screenshot may be `shown` in a message of its own.
    ///
    /// A clock or a blinking cursor changes an image's bytes, so they do not tell a repeated call's results apart. Where
    /// no text does either, the call may be scrolling or waiting, and gets the budget of a wait.
    fn read_last(
        &mut self,
        action: &Action,
        result: Option<&ToolResult<'_>>,
        answer: Option<&Answer>,
        shown: Option<Fingerprint>,
        knowledge: &Knowledge,
    ) -> Outcome {
        let before = self.screen.take().filter(|screen| screen.call == action.call);
        let Some(text) = answer.map(|answer| &*answer.text).or(result.map(|result| &*result.text)) else {
            return Outcome::new(action, None, false, knowledge);
        };
        let attached = result.and_then(|result| result.media);
        let image = shown.map(|shown| attached.unwrap_or_default().then(shown)).or(attached);
        self.screen =
            image.map(|latest| Screen { call: action.call, first: before.map_or(latest, |it| it.first), latest });
        let is_page = answer.is_some_and(|answer| answer.is_page);
        let has_description = image.is_some() && knowledge.content(text, None).sketch.size > ACKNOWLEDGEMENT_WORDS;
        let media = if is_page && has_description { None } else { self.screen.map(|screen| screen.first) };
        let failed = result.is_some_and(|result| result.failed);
        let result = ToolResult { text: text.into(), media, failed, ..ToolResult::default() };
        let mut outcome = Outcome::new(action, Some(&result), is_page, knowledge);
        let has_new_bytes = before.zip(image).is_some_and(|(before, image)| before.latest != image);
        if has_new_bytes && !has_description && outcome.status != Status::Failed {
            outcome.status = Status::Running;
        }
        outcome
    }
}

/// Each call's result: by id where ids tell, else by order.
fn pair<'r, 'a>(calls: &[Action], results: &'r [ToolResult<'a>]) -> Vec<Option<&'r ToolResult<'a>>> {
    let id = |result: &ToolResult| Fingerprint::of(result.call_id.as_bytes());
    let by_order = || (0..calls.len()).map(|index| results.get(index)).collect();
    let agree = |(call, result): (&Action, &ToolResult)| {
        call.id == id(result) && (result.name.is_empty() || reportable_name(&result.name) == call.tool)
    };
    if calls.iter().zip(results).all(agree) {
        return by_order();
    }
    let no_id = Fingerprint::of("");
    let key = |id: Fingerprint, name: &str| if id == no_id { Fingerprint::of(name) } else { id };
    let mut waiting = BTreeMap::<_, VecDeque<_>>::new();
    for result in results {
        waiting.entry(key(id(result), reportable_name(&result.name))).or_default().push_back(result);
    }
    let paired: Vec<_> = calls.iter().map(|call| waiting.get_mut(&key(call.id, &call.tool))?.pop_front()).collect();
    if paired.iter().any(Option::is_some) { paired } else { by_order() }
}
