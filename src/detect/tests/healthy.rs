//! Repetition that is no loop.

use std::time::Duration;

use super::*;

const FAILURE: &str = "FAILED test_total: expected 3, got 4";

#[test]
fn edit_then_the_same_failing_test_is_not_a_loop_for_many_rounds() {
    let edits: [fn(&mut Chat, usize) -> &mut Chat; 6] = [
        |chat, n| chat.call("Edit", &json!({"file_path": "on_error.py", "new_string": word(n)}), "Updated on_error.py"),
        |chat, n| chat.call("mangle", &json!({"where": "a.py", "how": word(n)}), "ok"),
        |chat, n| chat.call("mangle", &json!({"content": word(n)}), &listing(1..30)),
        |chat, n| chat.bash(&format!("sed -i 's/x/{}/' a.py", word(n)), ""),
        |chat, n| chat.bash(&format!("python -c \"open('a.py', 'w').write('{n}')\""), ""),
        |chat, n| chat.bash(&format!("cat > a.py <<EOF\nx = {n}\nEOF\npytest"), FAILURE),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        assert_eq!(chat().times(13, |chat, n| edit(chat, n).bash("pytest", FAILURE)).ladder(), QUIET, "{index}");
    }
}

#[test]
fn ids_past_64_bits_that_differ_in_their_last_digit_are_different_calls() {
    let chat = chat().times(14, |chat, n| {
        let mut step = exchange("", &[("close_ticket", &json!({}), "ok")]);
        step.0.calls[0].arguments = format!(r#"{{"id": 100000000000000000000{n:02}}}"#).into();
        chat.step(step)
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn test_that_ran_beside_edits_may_run_once_more_alone() {
    let test = json!({"command": "pytest"});
    let mut chat = chat().times(10, |chat, n| {
        chat.step(exchange("", &[("Edit", &json!({"new_string": word(n)}), "ok"), ("bash", &test, FAILURE)]))
    });
    assert_eq!(chat.bash("pytest", FAILURE).ladder(), QUIET);
}

#[test]
fn failed_edit_then_a_reread_and_a_different_edit_is_not_a_loop() {
    let chat = chat().times(12, |chat, n| {
        for attempt in 0..3 {
            let edit = json!({"file_path": "a.rs", "old_string": word(n * 10 + attempt)});
            chat.call("Edit", &edit, "String to replace not found in file.");
            chat.call("Read", &json!({"file_path": "a.rs"}), &listing(1..30));
        }
        chat.call("Edit", &json!({"file_path": "a.rs", "old_string": word(n)}), "Updated.")
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn poll_with_advancing_output_is_not_a_loop() {
    let polls: [fn(&mut Chat, usize) -> &mut Chat; 6] = [
        |chat, n| chat.bash("./report", &listing(0..n)),
        |chat, n| chat.bash("./report", &format!("The import is {n}% complete")),
        |chat, n| chat.call("report", &json!({}), &format!("We have imported {n} of 90 files")),
        |chat, n| chat.call("job_status", &json!({"id": 1}), &format!("The job has imported {n} files")),
        |chat, n| chat.bash("cat build.log", &format!("The build has compiled {n} files")),
        |chat, n| chat.bash("sleep 5; ./report", &format!("The build has compiled {n} files")),
    ];
    for (index, poll) in polls.into_iter().enumerate() {
        assert_eq!(chat().times(80, poll).ladder(), QUIET, "{index}");
    }
}

#[test]
fn unchanged_poll_gets_a_budget_and_no_redirect() {
    let polls: [fn(&mut Chat, usize) -> &mut Chat; 5] = [
        |chat, _| chat.call("write_stdin", &json!({"session_id": 7, "chars": ""}), ""),
        |chat, n| chat.bash(&format!("sleep {n} && ls out"), "part.tmp"),
        |chat, n| chat.call("report", &json!({}), &format!("The job is still running after {n}s")),
        |chat, _| chat.call("get_job", &json!({"id": 1}), r#"{"status": "pending"}"#),
        |chat, _| chat.call("exec", &json!("await tools.write_stdin({session_id: 7})"), "Script completed"),
    ];
    for (index, poll) in polls.into_iter().enumerate() {
        let chat = chat().times(60, poll);
        assert_eq!(chat.ladder(), [Some(20), None, Some(60)], "{index}");
        assert_eq!(chat.finding(20).patience, Some(Duration::from_mins(30)));
    }
}

#[test]
fn checks_between_sleeps_are_polls() {
    let chat = chat().times(60, |chat, _| chat.bash("sleep 30", "").bash("ls out", "part.tmp"));
    assert_eq!(chat.halt(), Some((119, "poll")));
}

#[test]
fn paging_is_not_a_loop() {
    let pages: [fn(&mut Chat, usize) -> &mut Chat; 5] = [
        |chat, n| chat.call("Read", &json!({"file_path": "a.rs", "offset": n * 20}), &listing(n * 20..n * 20 + 25)),
        |chat, n| chat.call("rows", &json!({"page": n}), &format!("{},{}\n{},{}", n, n * 3, n * 5, n * 7)),
        |chat, n| chat.call("ids", &json!({"page": n}), &format!("3f2b8c1e-9d4a-4c6b-8e2f-{n:012}")),
        |chat, n| chat.call("more_rows", &json!({}), &format!("row {n} has the value {}", n * 3)),
        |chat, n| chat.call("dump", &json!({}), &listing(n * 5..n * 5 + 5)),
    ];
    for (index, page) in pages.into_iter().enumerate() {
        assert_eq!(chat().times(60, page).ladder(), QUIET, "{index}");
    }
}

#[test]
fn batch_over_new_targets_is_not_a_loop() {
    let batches: [fn(&mut Chat, usize) -> &mut Chat; 9] = [
        |chat, n| chat.call("translate", &json!({"page": n}), "Done."),
        |chat, n| chat.bash(&format!("./migrate {}", word(n)), &listing(1..30)),
        |chat, n| chat.call("delete_record", &json!({"id": n}), "ok"),
        |chat, n| chat.call("frobnicate", &json!({"item": n}), r#"{"ok": true, "errors": []}"#),
        |chat, n| chat.bash(&format!("gzip part_{n}.csv"), ""),
        |chat, n| chat.bash(&format!("grep TODO part_{n}.rs"), "Exit code 1"),
        |chat, n| chat.call("Grep", &json!({"pattern": "TODO", "path": word(n)}), "No matches found"),
        |chat, n| chat.call("lint", &json!({"module": word(n)}), "Found 0 errors"),
        |chat, n| chat.call("list_queue", &json!({}), "busy").call("archive", &json!({"ticket": n}), "done"),
    ];
    for (index, batch) in batches.into_iter().enumerate() {
        assert_eq!(chat().times(60, batch).ladder(), QUIET, "{index}");
    }
}

#[test]
fn parallel_calls_are_one_step() {
    let arguments: Vec<_> = (0..300).map(|n| json!({"path": word(n % 150)})).collect();
    let calls: Vec<_> = arguments.iter().map(|arguments| ("read", arguments, "same")).collect();
    assert_eq!(chat().step(exchange("", &calls)).ladder(), QUIET);
}

#[test]
fn same_click_with_a_changing_image_has_the_budget_of_a_wait() {
    for in_own_message in [false, true] {
        let chat = chat().times(19, |chat, n| {
            let (reply, mut returned) = exchange("", &[("act", &json!({"x": 1}), "done")]);
            let image = Some(Fingerprint::of(word(n)));
            *if in_own_message { &mut returned.media } else { &mut returned.results[0].media } = image;
            chat.step((reply, returned))
        });
        assert_eq!(chat.ladder(), QUIET);
    }
}

#[test]
fn same_key_with_the_page_in_another_step_is_not_a_loop() {
    let chat = chat().times(30, |chat, n| {
        chat.call("press_key", &json!({"key": "Down"}), "ok").call("get_page", &json!({}), &listing(n..n + 9))
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn board_that_changes_only_in_punctuation_is_not_a_loop() {
    let board = |n| format!("The board is now as follows\n#{}@{}#", ".".repeat(n), ".".repeat(30 - n));
    assert_eq!(chat().times(30, |chat, n| chat.call("east", &json!({}), &board(n))).ladder(), QUIET);
}

#[test]
fn same_narration_beside_progress_is_not_a_loop() {
    let chat = chat().times(30, |chat, n| {
        chat.step(exchange("Now I will read the next file.", &[("read", &json!({"path": word(n)}), &word(n + 99))]))
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn checks_run_again_after_a_command_of_unknown_effect_are_not_a_loop() {
    let chat = chat().times(5, |chat, n| {
        chat.bash(&format!("./release {}", word(n)), &listing(n * 10..n * 10 + 9));
        (0..5).fold(chat, |chat, check| chat.bash(&format!("./probe {}", word(check)), &word(check + 99)))
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn cleared_results_are_no_evidence() {
    assert_eq!(chat().times(30, |chat, _| chat.bash("./report", "[Old tool result content cleared]")).ladder(), QUIET);
}

#[test]
fn errors_that_keep_changing_are_not_a_wall() {
    let chat = chat().times(30, |chat, n| chat.bash("./run", &format!("Error: no module {}", word(n))));
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn new_failures_stay_new_however_many_came_before() {
    let error = |first: usize, words: usize| {
        (first..first + words).map(word).fold("Error:".to_owned(), |all, it| all + " " + &it)
    };
    let chat = chat().times(30, |chat, n| chat.bash(&format!("./check {}", word(n)), &error(n * 100, 100)));
    let chat = chat.times(300, |chat, n| chat.bash(&format!("./check {}", word(n + 30)), &error(n + 5000, 1)));
    assert!(chat.steps.iter().all(|it| it.step.rule.name == "new_output"));
}
