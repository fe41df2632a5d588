use super::*;
use crate::detect::Rung;

const GAP: Duration = Duration::from_secs(20);

/// A session whose every event comes a second after the last.
#[derive(Default)]
struct Session {
    state: Succession,
    now: Duration,
}

impl Session {
    /// One request and, unless it is halted, its reply. Gives the rung's first letter.
    fn exchange(&mut self, asked: Requested, answered: Replied) -> char {
        self.now += Duration::from_secs(2);
        let asked = Requested { at: self.now.into(), ..asked };
        let rung = self.state.asked(&asked, &RecurrenceSettings::default(), GAP).map(|finding| finding.rung);
        if rung != Some(Rung::Halt) {
            let at = (self.now + Duration::from_secs(1)).into();
            self.state.answered(&asked, &Replied { conversation: asked.conversation, at, ..answered }, GAP);
        }
        rung.and_then(|rung| rung.as_str().chars().next()).unwrap_or('-')
    }

    /// A run of one step, with this `result` and these last `words`. Gives the letter of its last request.
    fn round(&mut self, id: u64, result: u64, words: u64) -> char {
        if self.exchange(first(id), Replied::default()) == 'h' {
            return 'H';
        }
        self.exchange(second(id, result), says(words))
    }
}

fn first(id: u64) -> Requested {
    Requested { conversation: ConversationId(Fingerprint(id)), ..Requested::default() }
}

fn second(id: u64, result: u64) -> Requested {
    Requested { steps: 1, trace: Fingerprint(result + 1), ..first(id) }
}

fn says(words: u64) -> Replied {
    Replied { last_words: Some(Fingerprint(words)), ..Replied::default() }
}

fn letters(count: u64, mut each: impl FnMut(&mut Session, u64) -> char) -> String {
    let mut session = Session::default();
    (1..=count).map(|id| each(&mut session, id)).collect()
}

#[test]
fn equal_rounds_are_warned_then_halted_and_then_refused_from_their_start() {
    assert_eq!(letters(17, |session, id| session.round(id, 0, 0)), "---wwwwwwwwwwwhHH");
}

#[test]
fn rounds_that_differ_or_wait_are_no_loop() {
    let quiet = "-".repeat(20);
    assert_eq!(letters(20, |session, id| session.round(id, id, 0)), quiet);
    assert_eq!(letters(20, |session, id| session.round(id, 0, id)), quiet);
    let scheduled = |session: &mut Session, id| {
        session.now += GAP;
        session.round(id, 0, 0)
    };
    assert_eq!(letters(20, scheduled), quiet);
    let own_task = |session: &mut Session, id| {
        session.exchange(Requested { opening: Fingerprint(id), ..first(id) }, Replied::default());
        session.exchange(Requested { opening: Fingerprint(id), ..second(id, 0) }, says(0))
    };
    assert_eq!(letters(20, own_task), quiet);
}

#[test]
fn a_pause_lifts_the_halt_of_rounds() {
    let mut session = Session::default();
    (1..=16).for_each(|id| _ = session.round(id, 0, 0));
    session.now += GAP;
    assert_eq!(session.round(17, 0, 0), '-');
}

#[test]
fn runs_that_overlap_never_count() {
    for shared_id in [false, true] {
        let overlapping = |session: &mut Session, id: u64| {
            let [one, other] = if shared_id { [0, 0] } else { [id * 2, id * 2 + 1] };
            session.exchange(first(one), Replied::default());
            session.exchange(first(other), Replied::default());
            session.exchange(second(one, 0), says(0)).max(session.exchange(second(other, 0), says(0)))
        };
        assert_eq!(letters(20, overlapping), "-".repeat(20));
    }
}

/// Agent `id`, started with `task`, gets `result` and hands on the task `id + 1`.
fn delegate(session: &mut Session, id: u64, task: u64, result: u64) -> char {
    session.exchange(Requested { task: Fingerprint(task), ..first(id) }, Replied::default());
    session.exchange(second(id, result), Replied { texts: vec![Fingerprint(id + 1)], ..Replied::default() })
}

#[test]
fn a_chain_of_agents_at_one_wall_is_halted_but_not_one_that_gets_on_or_is_no_chain() {
    assert_eq!(letters(5, |session, id| delegate(session, id, id, 0)), "--wwh");
    assert_eq!(letters(8, |session, id| delegate(session, id, id, id)), "--------");
    assert_eq!(letters(8, |session, id| delegate(session, id, 2, 0)), "--------");
}

#[test]
fn summaries_of_summaries_are_halted_unless_a_new_step_lies_between() {
    let compact = |session: &mut Session, asked| {
        session.exchange(Requested { is_continuation: true, is_side_call: true, ..asked }, says(0))
    };
    assert_eq!(letters(6, |session, id| compact(session, first(id))), "---wwh");
    assert_eq!(letters(6, |session, id| compact(session, second(id, 0))), "---wwh");
    assert_eq!(letters(8, |session, id| compact(session, second(id, id))), "--------");
}
