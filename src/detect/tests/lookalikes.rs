//! Healthy work whose results read like failures, noise or old news.

use super::*;

#[track_caller]
fn assert_quiet(rounds: &[Round]) {
    for (index, &round) in rounds.iter().enumerate() {
        assert_eq!(chat().times(19, round).ladder(), QUIET, "{index}");
    }
}

/// Every round after the first few must hold a step that is progress, and not merely one that is no evidence.
#[track_caller]
fn assert_progress(rounds: &[Round]) {
    assert_quiet(rounds);
    assert_each_round_gains(rounds);
}

#[track_caller]
fn assert_each_round_gains(rounds: &[Round]) {
    for (index, &round) in rounds.iter().enumerate() {
        let mut chat = chat().times(4, round);
        for number in 5..20 {
            let before = chat.steps.len();
            let steps = &round(&mut chat, number).steps[before..];
            assert!(steps.iter().any(|it| it.step.rule.progress.is_made()), "{index}, round {number}");
        }
    }
}

fn essay(number: usize) -> String {
    (number * 100..number * 100 + 100).map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn edit_that_reports_success_first_or_repeats_its_own_words_has_not_failed() {
    assert_quiet(&[
        |chat, n| chat.call("edit", &json!({"new": word(n)}), "Edit applied. Linter errors:\na.py: unused import"),
        |chat, n| chat.call("set_state", &json!({"id": n, "to": "rejected"}), &format!("Claim {n} is now rejected")),
        |chat, n| chat.bash(&format!("git commit -m 'Fix error in {}'", word(n)), "[main] Fix error in it"),
    ]);
}

#[test]
fn edits_in_argument_lists_powershell_and_replace_blocks_are_progress() {
    assert_each_round_gains(&[
        |chat, n| {
            let script = format!("sed -i s/x/{}/ a.py && pytest", word(n));
            chat.call("shell", &json!({"command": ["bash", "-lc", script]}), "1 failed")
        },
        |chat, n| chat.bash(&format!("'{}' | Set-Content a.py; pytest", word(n)), "1 failed"),
        |chat, n| chat.says(&format!("```\n<<<<<<< SEARCH\nx\n=======\n{}\n>>>>>>> REPLACE\n```", word(n)), "1 failed"),
    ]);
}

#[test]
fn quantity_that_keeps_moving_one_way_is_progress() {
    assert_progress(&[
        |chat, n| chat.call("migrate", &json!({}), &format!("Moved a batch, and {} rows are left", 90 - n)),
        |chat, n| chat.call("delete_old", &json!({}), &format!("Deleted 100 messages, {} left", 2000 - 100 * n)),
        |chat, n| chat.bash("./fit", &format!("The mean squared error is now 0.{:03}", 999 - 7 * n)),
        |chat, n| chat.bash("./copy", &format!("So far we have copied {},{:03} bytes", n * 7 / 10, n * 700 % 1000)),
    ]);
}

#[test]
fn lone_rising_figure_is_progress_only_as_a_named_amount() {
    assert_progress(&[|chat, n| chat.call("migrate", &json!({}), &json!({"processed": 500 * n}).to_string())]);
    let ticking: Round =
        |chat, n| chat.call("sync", &json!({}), &json!({"result": "no change", "ticks": 113 * n}).to_string());
    assert_eq!(chat().times(9, ticking).ladder(), PLAINEST);
}

#[test]
fn grid_of_figures_that_changes_is_progress() {
    assert_progress(&[|chat, n| chat.call("play", &json!({}), &format!("2 4 8 {}\n0 0 2 4\n8 2 0 0", n * 7 % 23))]);
}

#[test]
fn same_edit_that_names_something_else_each_time_is_progress() {
    assert_progress(&[|chat, n| chat.call("undo", &json!({}), &format!("Undid: {}", &essay(n)[..48]))]);
}

#[test]
fn waiting_is_recognised_by_its_call_or_its_result() {
    assert_quiet(&[
        |chat, _| chat.call("shell", &json!({"command": ["bash", "-lc", "sleep 60; ls"]}), "part.tmp"),
        |chat, _| chat.bash("timeout /t 30 >nul & dir", "part.tmp"),
        |chat, _| chat.call("computer", &json!({"type": "wait"}), "ok"),
        |chat, _| chat.call("get_messages", &json!({"wait_seconds": 60}), "[]"),
        |chat, _| chat.bash("gh pr checks", "Exit code 8\nbuild\tpending"),
        |chat, _| chat.call("get_video", &json!({}), r#"{"status": "transcoding"}"#),
        |chat, _| chat.call("get_video", &json!({}), "视频正在处理中，请稍后"),
        |chat, _| (0..5).fold(chat.bash("sleep 60", ""), |chat, n| chat.bash(&format!("ls {}", word(n)), &word(n))),
    ]);
}

#[test]
fn lookups_of_different_things_may_all_have_one_answer() {
    assert_quiet(&[
        |chat, n| chat.call("get_order", &json!({"id": n.to_string()}), "shipped"),
        |chat, n| chat.call("query", &json!({"query": format!("SELECT x FROM t WHERE id = {n}")}), "shipped"),
        |chat, n| chat.call("find_contact", &json!({"name": word(n)}), "No results"),
        |chat, n| chat.call("get_config", &json!({"host": word(n)}), &listing(1..30)),
        |chat, n| chat.bash(&format!("docker exec app disable {}", word(n)), &listing(1..30)),
    ]);
}

#[test]
fn list_that_shrinks_after_each_new_call_is_not_a_loop() {
    assert_quiet(&[|chat, n| chat.call("click", &json!({"row": word(n)}), &listing(n..40))]);
}

#[test]
fn times_count_where_they_are_the_answer_or_tell_log_lines_apart() {
    assert_quiet(&[
        |chat, n| chat.call("bench", &json!({"max_workers": n}), &format!("elapsed {n}.5s")),
        |chat, n| {
            let page: Vec<_> = (10..40).map(|second| format!("10:{n:02}:{second} GET /health 200")).collect();
            chat.call("read", &json!({"path": "app.log", "offset": n * 30}), &page.join("\n"))
        },
    ]);
}

#[test]
fn data_that_mentions_failure_is_not_a_wall() {
    assert_quiet(&[
        |chat, n| chat.call("get_stats", &json!({"service": word(n)}), &format!("{} requests, {n} errors", n * 90)),
        |chat, n| chat.call("fit", &json!({"alpha": n}), &format!("Error: 0.{n}")),
        |chat, n| chat.call("meter", &json!({"id": n}), "Usage recorded."),
    ]);
}

#[test]
fn results_that_the_client_removed_are_no_evidence() {
    assert_quiet(&[
        |chat, _| chat.call("computer", &json!({"action": "scroll"}), ""),
        |chat, _| chat.call("computer", &json!({"action": "click"}), "").call("take_screenshot", &json!({}), ""),
        |chat, _| chat.call("next_page", &json!({}), "[Earlier page removed to save space]"),
    ]);
}

#[test]
fn same_commands_in_a_new_directory_are_progress() {
    assert_progress(&[|chat, n| chat.bash(&format!("cd {}", word(n)), "").bash("git pull", "").bash("make", "ok")]);
}

#[test]
fn long_new_text_beside_a_handover_is_progress() {
    fn hand_over<'a>(chat: &'a mut Chat, text: &str) -> &'a mut Chat {
        chat.step(exchange(text, &[("transfer_to_editor", &json!({}), "Transferred")]))
    }
    assert_progress(&[|chat, n| hand_over(chat, &essay(n))]);
    assert!(chat().times(9, |chat, _| hand_over(chat, &essay(1))).halt().is_some());
}

#[test]
fn new_text_inside_a_template_is_no_echo() {
    assert_quiet(&[|chat, n| chat.says(&[essay(50), essay(n), essay(51)].join("\n"), "next")]);
}

#[test]
fn turns_that_repeat_their_calls_but_wait_or_give_new_answers_are_only_warned_about() {
    let turns: [Round; 2] = [
        |chat, n| chat.bash("cat outline.md", "Ten chapters").says(&essay(n), "continue"),
        |chat, _| chat.bash("sleep 120; ls", "part.tmp").says("Not yet.", "continue"),
    ];
    for turn in turns {
        assert!(matches!(chat().times(19, turn).ladder(), [Some(_), None, None]));
    }
}
