//! Loops in which something that does not matter keeps changing.

use super::*;

#[track_caller]
fn assert_halted(rounds: &[Round]) {
    for (index, &round) in rounds.iter().enumerate() {
        assert!(chat().times(14, round).halt().is_some(), "{index}");
    }
}

/// Each of these calls may be about something else than the last, so none is proof.
#[track_caller]
fn assert_only_warned(rounds: &[Round]) {
    for (index, &round) in rounds.iter().enumerate() {
        assert!(matches!(chat().times(14, round).ladder(), [Some(_), None, None]), "{index}");
    }
}

#[test]
fn reminders_after_a_result_are_no_part_of_it() {
    let details = |n| format!("<environment_details>{n}% of the context is used</environment_details>");
    let written = chat().times(8, |chat, n| {
        let reply = exchange("<read_file><path>a.rs</path></read_file>", &[]).0;
        chat.step((reply, Returned { user: vec!["fn main() {}".into(), details(n).into()], ..Returned::default() }))
    });
    assert_eq!(written.ladder(), PLAINEST);
    assert_eq!(chat().times(8, |chat, n| chat.bash("./run", &format!("hi\n{}", details(n)))).ladder(), PLAINEST);
}

#[test]
fn figures_that_wobble_count_steps_name_things_or_spend_a_budget_are_noise() {
    assert_halted(&[
        |chat, n| chat.bash("./run", &format!("Nothing happened, at a load of {}", n * 7 % 11)),
        |chat, n| chat.bash("./run", &format!("Nothing happened for visitor {n} in lane {}", n + 50)),
        |chat, n| chat.bash("./run", &format!("Nothing happened in job {}", n * 17)),
        |chat, n| chat.bash("./run", &format!("Nothing happened. You have {} turns left", 50 - n)),
        |chat, n| chat.call("send", &json!({}), &format!("Sent as message {}", n * 17)),
    ]);
}

#[test]
fn renumbered_elements_of_a_page_are_noise() {
    assert_halted(&[|chat, n| {
        let page: Vec<_> = (0..30).map(|link| format!("link {} [ref=e{}]", word(link), n * 30 + link)).collect();
        chat.call("navigate", &json!({}), &page.join("\n"))
    }]);
}

#[test]
fn remarks_do_not_make_a_call_new_unless_they_are_all_of_it() {
    let remarked = chat().times(8, |chat, n| chat.call("weather", &json!({"city": "Oslo", "reason": word(n)}), "Rain"));
    assert_eq!(remarked.ladder(), PLAINEST);
    assert_eq!(chat().times(19, |chat, n| chat.call("ponder", &json!({"thought": word(n)}), "ok")).ladder(), QUIET);
}

#[test]
fn restarting_launching_and_waiting_for_what_is_over_are_not_polls() {
    assert_halted(&[
        |chat, _| chat.bash("pkill app; ./app & sleep 2; curl localhost", "Failed to connect"),
        |chat, n| chat.call("trigger_build", &json!({}), &format!(r#"{{"build": {n}, "status": "queued"}}"#)),
        |chat, _| chat.call("TaskOutput", &json!({"id": 1}), "<status>completed</status>"),
    ]);
}

#[test]
fn walls_are_recognised_by_status_code_and_in_other_languages() {
    for refusal in [r#"{"status": 401}"#, "Zugriff verweigert", "登录失败：请重试", "Ошибка входа"] {
        let chat = chat().times(11, |chat, n| chat.call("login", &json!({"password": word(n)}), refusal));
        assert_eq!(chat.finding(6).reason, "5 attempts have failed in the same few ways.", "{refusal}");
    }
}

#[test]
fn edit_refused_in_words_that_it_also_holds_is_a_wall() {
    assert_only_warned(&[
        |chat, n| chat.call("edit", &json!({"new": format!("error {}", word(n))}), "Error: the file is locked"),
        |chat, n| chat.call("create", &json!({"name": word(n)}), r#"{"created": false, "reason": "denied"}"#),
    ]);
}

#[test]
fn words_that_come_back_from_the_call_are_no_news() {
    assert_halted(&[|chat, n| chat.bash(&format!("echo 'All done: {}'", word(n)), &format!("All done: {}", word(n)))]);
    assert_only_warned(&[
        |chat, n| chat.call(&word(n), &json!({}), &format!("Error: no tool {}", word(n))),
        |chat, n| {
            let hits = format!("These are the results of your search for {}\n{}", word(n), listing(1..9));
            chat.call("search", &json!({"query": word(n)}), &hits)
        },
    ]);
}

#[test]
fn keeping_a_log_is_no_change() {
    assert_only_warned(&[|chat, n| chat.bash(&format!("make > {0}.log; tail {0}.log", word(n)), "Error 2")]);
}

#[test]
fn clicks_in_new_places_that_leave_the_screen_as_it_was_bring_nothing() {
    assert_halted(&[|chat, n| {
        let (reply, mut returned) = exchange("", &[("computer", &json!({"type": "click", "x": n}), "")]);
        returned.results[0].media = Some(Fingerprint(7));
        chat.step((reply, returned))
    }]);
}
