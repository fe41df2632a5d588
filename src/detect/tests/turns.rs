//! Human turns, machine-made messages, and repetition across finished turns.

use super::*;

fn call_then<'a>(chat: &'a mut Chat, user: &str) -> &'a mut Chat {
    let (reply, returned) = exchange("", &[("bash", &json!({"command": "make"}), "Error 2")]);
    chat.step((reply, Returned { user: vec![user.into()], ..returned }))
}

#[test]
fn echo_is_reported_across_turns() {
    let chat = chat().times(8, |chat, _| chat.says("You are welcome! Have a great day.", "Thank you!"));
    assert_eq!(chat.ladder(), PLAINEST);
    assert!(chat.finding(3).across_turns);
    assert_eq!(
        (chat.steps[0].step.speaker, chat.steps[1].step.speaker),
        (Speaker::Human, Speaker::Repeated { last_said: 1 })
    );
}

#[test]
fn echo_of_blank_messages_is_a_loop() {
    assert_eq!(chat().times(8, |chat, _| chat.says("", "")).ladder(), PLAINEST);
}

#[test]
fn auto_continue_that_redoes_the_same_work_is_reported_across_turns() {
    let chat = chat().times(9, |chat, n| chat.bash("ls", "a.rs").says(&word(n), &format!("Continue (round {n})")));
    assert_eq!(chat.ladder(), [Some(8), Some(12), Some(18)]);
    assert!(chat.steps.iter().flat_map(|step| &step.findings).all(|finding| finding.across_turns));
}

#[test]
fn auto_continue_with_new_work_is_not_a_loop() {
    let chat = chat().times(20, |chat, n| chat.bash(&word(n), "").says("That part is done as well.", "continue"));
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn same_answer_to_different_questions_is_not_a_loop() {
    let chat =
        chat().times(20, |chat, n| chat.says("That reading is within the normal range.", &format!("It reads {n}")));
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn human_turn_starts_the_counts_afresh_but_leaves_its_own_step_as_it_was() {
    let mut chat = chat().times(3, |chat, _| chat.bash("make", "Error 2"));
    call_then(&mut chat, "I have fixed the makefile.");
    let chat = chat.times(3, |chat, _| chat.bash("make", "Error 2"));
    let found: Vec<_> = chat.steps.iter().map(|step| step.findings.len()).collect();
    assert_eq!(found, [0, 0, 1, 1, 0, 0, 1]);
    assert_eq!(chat.finding(7).since, 5);
}

#[test]
fn reminders_do_not_reset_a_loop() {
    let chat = chat().times(8, |chat, n| call_then(chat, &format!("<system-reminder>{}</system-reminder>", word(n))));
    assert_eq!((chat.ladder(), chat.steps[0].step.speaker), (PLAINEST, Speaker::Machine));
}

#[test]
fn unknown_status_line_resets_a_loop_only_once() {
    let chat = chat().times(9, |chat, n| call_then(chat, &format!("You have used {n} steps.")));
    assert_eq!(chat.ladder(), [Some(4), Some(6), Some(9)]);
}

#[test]
fn text_after_a_halt_is_human_only_if_new() {
    let Chat { mut detectors, knowledge, .. } = chat();
    let mut turn =
        |text: &str| detectors.user_turn(0, &Returned { user: vec![text.into()], ..Returned::default() }, &knowledge);
    assert_eq!(turn("Fix the build."), Speaker::Human);
    assert_eq!(turn("Fix the build."), Speaker::Repeated { last_said: 0 });
    assert_eq!(turn("Tool call error: no call was found"), Speaker::Machine);
    assert_eq!(turn("<system-reminder>Be brief.</system-reminder>\nTry clang."), Speaker::Human);
}

#[test]
fn one_message_that_is_answered_in_ever_new_words_is_a_loop() {
    let run =
        |message: &'static str, answer: fn(usize) -> String| chat().times(30, |chat, n| chat.says(&answer(n), message));
    let declines = |n| {
        format!(
            "That is the {} notice once more, {}",
            word(n),
            ["so I wait.", "and needs nothing.", "which I ignore."][n % 3]
        )
    };
    assert!(matches!(run("You may not resume this session.", declines).halt(), Some((..=21, "text"))));
    let new_each_time = |n| format!("Try {} with {} and {}.", word(n), word(n + 40), word(n + 80));
    assert_eq!(run("Please give me one more recipe.", new_each_time).ladder(), QUIET);
}
