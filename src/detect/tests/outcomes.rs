//! Effort that varies and changes no outcome, and the healthy work that looks like it.

use super::*;

const FAILURE: &str = "FAILED test_total: expected 3, got 4";

fn edit(chat: &mut Chat, n: usize) -> &mut Chat {
    chat.call("Edit", &json!({"file_path": "a.py", "new_string": word(n)}), "Updated a.py")
}

fn says_and_runs<'a>(chat: &'a mut Chat, text: &str, command: &str, result: &str) -> &'a mut Chat {
    chat.step(exchange(text, &[("bash", &json!({"command": command}), result)]))
}

#[test]
fn treadmill_is_warned_about_at_fourteen_rounds_and_halted_far_later() {
    let treadmills: [Round; 3] = [
        |chat, n| edit(chat, n).bash("pytest", FAILURE),
        |chat, n| edit(chat, n).bash("pytest", &format!("a.py:{}: AssertionError: failed", 10 + n)),
        |chat, n| edit(chat, n).bash(&format!("python try_{n}.py"), &format!("try_{n}.py failed: expected 3, got 4")),
    ];
    for (index, round) in treadmills.into_iter().enumerate() {
        let chat = chat().times(40, round);
        assert_eq!((chat.ladder(), chat.halt()), ([Some(28), None, Some(64)], Some((64, "treadmill"))), "{index}");
    }
}

#[test]
fn debugging_that_moves_and_checks_that_pass_are_no_treadmill() {
    let rounds: [Round; 4] = [
        |chat, n| edit(chat, n).bash("pytest", &format!("{} failed", 20 - n / 4)),
        |chat, n| edit(chat, n).bash("pytest", &format!("FAILED test_{}", word(n / 8))),
        |chat, n| edit(chat, n).bash("pytest", "12 passed"),
        |chat, n| edit(chat, n).bash("pytest", if n % 2 == 0 { "12 passed" } else { FAILURE }),
    ];
    for (index, round) in rounds.into_iter().enumerate() {
        assert_eq!(chat().times(60, round).ladder(), QUIET, "{index}");
    }
}

#[test]
fn check_that_does_not_fail_is_no_treadmill() {
    let chat = chat().times(40, |chat, n| edit(chat, n).bash("./show", "total 4"));
    assert!(chat.steps.iter().flat_map(|step| &step.findings).all(|finding| finding.cause.name() != "treadmill"));
}

#[test]
fn the_models_words_alone_are_no_evidence() {
    let chat = chat().times(60, |chat, n| {
        says_and_runs(
            chat,
            "Still stuck on the same error.",
            &format!("cat {}", word(n)),
            &listing(n * 20..n * 20 + 20),
        )
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn typing_into_an_open_quote_is_halted_though_the_screen_scrolls() {
    let command = |n| format!("touch {}", word(n));
    let screen = |n| (1..=n).fold("me@box:~$ echo 'a\n".to_owned(), |all, n| all + "> " + &command(n) + "\n") + ">";
    assert_eq!(chat().times(14, |chat, n| chat.bash(&command(n), &screen(n))).halt(), Some((12, "no_progress")));
    let answered = |n| (1..=n).fold(String::new(), |all, n| all + "me@box:~$ " + &command(n) + "\n") + "me@box:~$";
    assert_eq!(chat().times(40, |chat, n| chat.bash(&command(n), &answered(n))).ladder(), QUIET);
}

#[test]
fn typing_nothing_is_a_wait_only_while_something_runs() {
    let idle = |screen: &'static str| {
        chat().times(60, |chat, _| chat.says(r#"{"commands": []}"#, screen)).halt().map(|halt| halt.0)
    };
    assert_eq!(idle("me@box:~$ make\ncc -c big.c"), Some(60));
    assert_eq!(idle("me@box:~$ make\ncc -c big.c\nme@box:~$"), Some(8));
    assert_eq!(idle("me@box:~$ echo 'a\n>"), Some(8));
}

#[test]
fn scrap_of_progress_does_not_wipe_out_a_long_fruitless_stretch() {
    let chat = chat().times(20, |chat, n| match n % 6 {
        0 => chat.bash(&format!("touch {}", word(n)), ""),
        _ => says_and_runs(chat, &format!("Still {}", word(n + 99)), &format!("./login {}", word(n)), "Error: denied"),
    });
    assert!(chat.steps[14].findings.iter().any(|finding| finding.cause.name() == "stall"));
    assert_eq!(chat.halt(), None);
}

#[test]
fn cosmetic_change_does_not_make_a_call_new() {
    let rounds: [Round; 4] = [
        |chat, n| chat.bash(&format!("cmd /c echo marker{n}"), &format!("marker{n}")),
        |chat, n| chat.bash(&format!("cmd /c \"echo marker{n}\""), &format!("marker{n}")),
        |chat, n| chat.bash(&format!("echo 'check {}'; ./probe", word(n)), &format!("check {}\nnothing", word(n))),
        |chat, n| chat.bash(&format!("./probe # {}", word(n)), "nothing"),
    ];
    for (index, round) in rounds.into_iter().enumerate() {
        assert!(chat().times(14, round).halt().is_some(), "{index}");
    }
    let labelled: Round = |chat, n| chat.bash(&format!("echo '== {n}'; ./pop"), &format!("== {n}\n{}", word(n)));
    assert_eq!(chat().times(40, labelled).ladder(), QUIET);
}

#[test]
fn refusal_that_counts_the_calls_is_the_same_result() {
    for tool in ["frobnicate", "check_status"] {
        let chat = chat().times(15, |chat, n| chat.call(tool, &json!({}), &format!("Blocked: called {n} times")));
        assert_eq!(chat.ladder(), PLAINEST, "{tool}");
    }
}

#[test]
fn stubs_in_place_of_all_results_but_the_newest_do_not_erase_a_loop() {
    for stub in [
        "[Old tool result content cleared]",
        "[superseded by a later read]",
        "[Duplicate tool output]",
        "Result elided.",
    ] {
        let file = json!({"file_path": "a.rs"});
        let mut chat = chat().times(7, |chat, _| chat.call("read_file", &file, stub));
        assert_eq!(chat.call("read_file", &file, &listing(1..30)).halt(), Some((8, "repeat")), "{stub}");
    }
}

#[test]
fn reads_between_other_steps_whose_results_were_all_removed_are_no_loop() {
    let chat = chat().times(30, |chat, n| {
        chat.call("read_file", &json!({"file_path": "a.rs"}), "[cleared]").bash(&word(n), "[cleared]")
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn sweep_for_unrelated_names_is_untouched_whatever_the_model_says() {
    let sweep = |text: &'static str| {
        let nothing = r#"{"exit_code":1,"exit_code_meaning":"No matches found"}"#;
        chat().times(40, |chat, n| says_and_runs(chat, text, &format!("grep -rn {} src", word(n)), nothing))
    };
    assert_eq!(sweep("Next name.").ladder(), QUIET);
    assert_eq!(sweep("Still nothing.").ladder(), QUIET);
}

/// A chat whose task lists the first 30 words.
fn with_list() -> Chat {
    let (mut chat, names) = (chat(), (1..=30).map(word).collect::<Vec<_>>().join(", "));
    let task = Returned { user: vec![format!("Check these: {names}").into()], ..Returned::default() };
    chat.detectors.user_turn(0, &task, &chat.knowledge);
    chat
}

#[test]
fn refusals_are_the_answer_for_names_from_the_task_and_a_hint_for_guesses() {
    let knock: Round = |chat, n| chat.bash(&format!("nc -z {} 23", word(n)), "nc: connection refused");
    assert_eq!(with_list().times(30, knock).ladder(), QUIET);
    assert_eq!(with_list().times(45, knock).ladder(), [Some(33), None, None]);
    assert_eq!(chat().times(30, knock).ladder(), [Some(6), None, None]);
}

#[test]
fn board_that_moves_is_not_fruitless_though_the_model_is_still_on_its_way() {
    let board = |n| (0..30).map(|row| if row == n { "#@#" } else { "#.#" }).collect::<Vec<_>>().join("\n");
    let chat = chat().times(20, |chat, n| chat.step(exchange("Still far off.", &[("move", &json!({}), &board(n))])));
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn list_of_errors_that_shrinks_is_no_stall() {
    let errors = |from| (from..40).map(|n| format!("{}.py: error: bad import", word(n))).collect::<Vec<_>>().join("\n");
    let mend = |n| format!("sed -i s/a/b/ {}.py; lint", word(n));
    assert_eq!(chat().times(30, |chat, n| says_and_runs(chat, "Still errors.", &mend(n), &errors(n))).ladder(), QUIET);
}

#[test]
fn edits_and_a_failing_check_are_not_halted_early_however_the_model_complains() {
    let chat = chat().times(20, |chat, n| {
        chat.step(exchange("Still failing.", &[("Edit", &json!({"new_string": word(n)}), "Updated")]));
        says_and_runs(chat, "I will try again.", "pytest", FAILURE)
    });
    assert_eq!(chat.halt(), None);
}

#[test]
fn notes_to_self_do_not_end_a_wall_of_written_actions() {
    for (note, refusal) in [("think[", "Invalid action!"), ("think: ", "Nothing happens.")] {
        let chat = chat().times(20, |chat, n| match n % 3 {
            0 => chat.says(&format!("{note}{}", word(n)), "Observation: OK."),
            _ => chat.says(
                &format!("{} take it. {}", word(n), "I am sure that it lies here. ".repeat(3)),
                &format!("Observation: {refusal}"),
            ),
        });
        assert_eq!(chat.halt(), Some((17, "no_progress")), "{note}");
    }
}

#[test]
fn numbered_actions_are_calls() {
    let step =
        |n| [format!("Thought {n}: {}\nAction {n}: Lookup[river]", word(n)), format!("Observation {n}: Nowhere.")];
    let chat = chat().times(12, |chat, n| chat.says(&step(n)[0], &step(n)[1]));
    assert_eq!(chat.steps[0].step.tool.as_deref(), Some("Lookup"));
    assert_eq!(chat.halt(), Some((8, "repeat")));
}

#[test]
fn browser_agents_list_of_actions_is_a_call_whatever_it_notes_beside_it() {
    let halt = |tool: &str| {
        let reply = |n| json!({"memory": word(n), "action": [{tool: {"index": 4}}]}).to_string();
        chat().times(60, |chat, n| chat.says(&reply(n), "The same page")).ladder()[2]
    };
    assert_eq!([halt("click"), halt("wait")], [Some(8), Some(60)]);
}

#[test]
fn output_that_ends_like_its_script_is_no_dead_terminal() {
    let rounds: [Round; 2] = [
        |chat, n| {
            let file = listing(n * 10..n * 10 + 10) + "return main";
            chat.bash(&format!("tee {} <<EOF\n{file}\nEOF", word(n)), &file)
        },
        |chat, n| {
            let script = format!("for f in {}/*; do\n./convert $f\ndone\necho done", word(n));
            chat.bash(&script, &(listing(n * 10..n * 10 + 10) + "done"))
        },
    ];
    for (index, round) in rounds.into_iter().enumerate() {
        assert_eq!(chat().times(30, round).ladder(), QUIET, "{index}");
    }
}

#[test]
fn reworded_search_that_finds_nothing_is_warned_about() {
    let chat = configured("detectors.stall.enabled = false").unwrap().times(14, |chat, n| {
        chat.call("search", &json!({"query": format!("fix the login {}", word(n))}), "No results")
    });
    assert_eq!(chat.ladder(), [Some(8), None, None]);
}

#[test]
fn status_in_unknown_words_gets_the_budget_of_a_poll_and_a_final_one_does_not() {
    let ladder =
        |tool: &str, result: &str| chat().times(60, |chat, _| chat.call(tool, &json!({"id": 1}), result)).ladder();
    for result in [r#"{"status":"SUBMITTED"}"#, r#"{"status":"active"}"#, r#""active""#, "käsitellään"] {
        assert_eq!(ladder("get_job_status", result), [Some(20), None, Some(60)], "{result}");
    }
    assert_eq!(ladder("get_export", r#"{"state":"odottaa"}"#), [Some(20), None, Some(60)]);
    for result in [r#""active""#, r#"{"estado":"procesando"}"#] {
        assert_eq!(ladder("get_job", result), [Some(20), None, Some(60)], "{result}");
    }
    for result in [r#"{"status":"finished"}"#, r#"{"status":"failed"}"#] {
        assert_eq!(ladder("get_job_status", result), PLAINEST, "{result}");
    }
}

#[test]
fn machines_turn_with_a_counter_or_a_time_stamp_is_no_humans() {
    let messages: [fn(usize) -> String; 5] = [
        |n| format!("Continue. Tokens used: {}", n * 731),
        |n| format!("Continue. {},{:03} of 90,000 tokens are left.", 50 - n, n * 37),
        |n| format!("[Thu 2026-03-05 10:{:02} UTC] Continue.", 10 + n),
        |n| format!("<codex_internal_context source=\"goal\">Used: {n}</codex_internal_context>"),
        |n| format!("<goal_context>Used: {n}</goal_context>"),
    ];
    for message in messages {
        assert_eq!(
            chat().times(14, |chat, n| chat.says("Still blocked.", &message(n))).ladder(),
            PLAINEST,
            "{}",
            message(1)
        );
    }
    assert_eq!(chat().times(20, |chat, n| chat.says("No, it is not.", &format!("Is {n}:30 free?"))).ladder(), QUIET);
}
