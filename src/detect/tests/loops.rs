//! Each kind of loop that a history can show.

use super::*;

#[test]
fn exact_repeat_warns_at_three_redirects_at_five_and_halts_at_eight() {
    let calls = [
        ("bash", json!({"command": "make"}), "make: *** No rule to make target. Error 2"),
        ("Read", json!({"file_path": "main.rs"}), "fn main() {}"),
        ("Edit", json!({"file_path": "main.rs", "old_string": "a"}), "String to replace not found in file."),
        ("get_status", json!({}), "ok"),
        ("frobnicate", json!({"n": 1}), ""),
    ];
    for (name, arguments, result) in &calls {
        let text = "Let me try that one more time to be sure.";
        let chat = chat().times(12, |chat, _| chat.step(exchange(text, &[(name, arguments, result)])));
        assert_eq!(chat.ladder(), PLAINEST, "{name}");
        assert!(chat.steps[2..].iter().all(|step| step.findings.len() == 1), "{name}");
    }
}

#[test]
fn finding_names_the_tool_the_count_and_the_calls() {
    let chat = chat().times(3, |chat, _| chat.bash("cat secret", "cat: secret: No such file or directory"));
    let call = Call { name: "bash".into(), arguments: r#"{ "command": "cat secret" }"#.into(), ..Call::default() };
    let expected = Finding {
        cause: crate::detect::Cause::Loop("repeat".into()),
        rung: Rung::Warn,
        since: 1,
        tool: Some("bash".into()),
        reason: "The same `bash` call has failed in the same way 3 times.".into(),
        calls: vec![chat.knowledge.call_fingerprint(&call)],
        steps_left: Some(5),
        patience: None,
        across_turns: false,
    };
    assert_eq!(chat.finding(3), &expected);
}

#[test]
fn repeat_under_noise_is_a_plain_repeat() {
    let noises: [fn(usize) -> String; 9] = [
        |n| format!("2 tests failed in {n}.{}s", n * 7),
        |n| format!("Chunk ID: {:06x}\nWall time: 0.{n} seconds\nProcess exited with code 0\nOutput:\nhi", n * 987_654),
        |n| format!(r#"{{"chunk_id":"{n}f797a","wall_time_seconds":0.0{n},"exit_code":0,"output":"hi\n"}}"#),
        |n| format!("Output: hi\nProcess Group PGID: {}", 10_000 + n),
        |n| format!("[2026-03-01T10:{:02}:07Z] nothing to do", n + 10),
        |n| format!("Error: refused (attempt {n}, request 3f2b8c1e-9d4a-4c6b-8e2f-{n:012})"),
        |n| format!("<Widget object at 0x7f3a9c{n:06x}> is not callable"),
        |n| format!("the widget is idle, as it was for the last {n} visitors"),
        |n| format!("Error: the server refused the ticket {}", word(n)),
    ];
    for noise in noises {
        assert_eq!(chat().times(9, |chat, n| chat.bash("./run", &noise(n))).ladder(), PLAINEST, "{}", noise(1));
    }
}

#[test]
fn noise_in_a_huge_result_is_masked() {
    let result = |n: usize| format!("took {}ms\n{}done in {n}s\n{}", n.pow(4), listing(1..900), listing(900..1800));
    assert_eq!(chat().times(8, |chat, n| chat.bash("./run", &result(n))).ladder(), PLAINEST);
}

#[test]
fn same_send_with_a_new_receipt_each_time_is_a_loop() {
    let mail = json!({"to": "ops@example.com", "body": "It is done."});
    let chat = chat().times(8, |chat, n| chat.call("send_email", &mail, &format!("Sent as {}", word(n))));
    assert_eq!(chat.ladder(), PLAINEST);
}

#[test]
fn same_edit_that_grows_the_file_is_a_loop() {
    let edit = json!({"path": "a.py", "text": "import os"});
    let file = |n| format!("a.py has {n} lines:\n{}", "import os\n".repeat(n));
    assert_eq!(chat().times(8, |chat, n| chat.call("insert", &edit, &file(n))).ladder(), PLAINEST);
}

#[test]
fn same_image_again_is_a_repeat() {
    let chat = chat().times(8, |chat, _| {
        let (reply, mut returned) = exchange("", &[("click", &json!({"x": 1, "y": 2}), "")]);
        returned.results[0].media = Some(Fingerprint(7));
        chat.step((reply, returned))
    });
    assert_eq!(chat.ladder(), PLAINEST);
}

#[test]
fn stub_for_an_unchanged_result_continues_the_count() {
    let result = |n| if n == 1 { listing(1..30) } else { "[File a.rs unchanged since last read]".into() };
    let chat = chat().times(8, |chat, n| chat.call("read_file", &json!({"file_path": "a.rs"}), &result(n)));
    assert_eq!(chat.ladder(), PLAINEST);
}

#[test]
fn one_odd_result_does_not_end_a_loop() {
    let chat = chat().times(9, |chat, n| chat.bash("./greet", if n == 4 { "Output: (empty)" } else { "Output: hi" }));
    assert_eq!(chat.ladder(), [Some(3), Some(6), Some(9)]);
}

#[test]
fn repeats_need_not_be_adjacent() {
    let chat = chat().times(3, |chat, _| chat.bash("./a", "alpha").bash("./b", "beta"));
    assert_eq!(chat.ladder(), [Some(5), None, None]);
}

#[test]
fn repeats_between_new_reads_are_warned_about_but_never_halted() {
    let chat = chat().times(20, |chat, n| {
        chat.bash("make", "Error 2").call("Read", &json!({"file_path": word(n)}), &listing(n * 50..n * 50 + 20))
    });
    assert_eq!(chat.ladder(), [Some(7), None, None]);
}

#[test]
fn notes_to_self_between_repeats_are_no_progress() {
    let chat =
        chat().times(8, |chat, n| chat.bash("make", "Error 2").call("think", &json!({"thought": word(n)}), "Noted."));
    assert_eq!(chat.halt(), Some((13, "no_progress")));
}

#[test]
fn short_cycle_is_halted() {
    let chat = chat().times(8, |chat, _| chat.bash("./a", "alpha").bash("./b", "beta"));
    assert_eq!(chat.ladder(), [Some(5), Some(8), Some(9)]);
}

#[test]
fn edit_and_its_undoing_are_a_cycle() {
    let edit = |old, new| json!({"file_path": "a.rs", "old_string": old, "new_string": new});
    let chat = chat().times(6, |chat, _| {
        chat.call("Edit", &edit("x", "y"), "Updated.").bash("make", "Error: y is unknown");
        chat.call("Edit", &edit("y", "x"), "Updated.").bash("make", "Error: x is unknown")
    });
    assert_eq!(chat.finding(8).reason, "A cycle of 4 steps has run 2 times with the same results.");
    assert_eq!(chat.halt(), Some((13, "cycle")));
}

#[test]
fn long_cycles_are_found_by_the_cycle_detector_alone() {
    for period in [13, 16] {
        let chat = configured("detectors.no_progress.enabled = false\ndetectors.stall.enabled = false").unwrap();
        let chat = chat.times(3 * period, |chat, n| chat.bash(&word(n % period), &word(n % period + 99)));
        assert_eq!(chat.ladder()[0], Some(2 * period));
        assert_eq!(chat.halt(), Some((2 * period + 5, "cycle")));
        assert_eq!((chat.finding(2 * period).since, chat.finding(2 * period).calls.len()), (1, period));
    }
}

#[test]
fn reads_in_shifting_order_are_a_wide_cycle() {
    let order = [0, 1, 2, 3, 2, 0, 3, 1, 0, 2, 1, 3];
    let chat = chat().times(12, |chat, n| {
        let file = order[n - 1];
        chat.call("Read", &json!({"file_path": word(file)}), &listing(file * 50..file * 50 + 40))
    });
    assert_eq!(chat.halt(), Some((9, "no_progress")));
}

#[test]
fn shifted_slices_of_one_file_are_rereads() {
    let mut chat = chat();
    chat.bash("cat -n a.rs", &listing(1..200));
    let chat = chat.times(12, |chat, n| chat.bash(&format!("sed -n '{n},{}p' a.rs", n + 40), &listing(n..n + 40)));
    assert_eq!(chat.finding(5).reason, "One file has been read 5 times with no change to it between.");
    assert_eq!(chat.halt(), Some((12, "no_progress")));
    let slice: Round = |chat, n| chat.call("Read", &json!({"file_path": "a.rs", "offset": n}), &listing(n..60));
    assert_eq!(super::chat().times(12, slice).halt(), Some((10, "reread")));
}

#[test]
fn places_in_a_path_name_one_file() {
    let chat = chat().times(5, |chat, n| chat.call("read", &json!({"path": format!("main.rs#{n}")}), &listing(1..30)));
    assert_eq!((chat.ladder()[0], chat.finding(5).cause.name()), (Some(5), "reread"));
}

#[test]
fn same_wall_is_warned_about_though_the_error_echoes_each_guess() {
    let chat = chat().times(12, |chat, n| {
        chat.call("login", &json!({"password": word(n)}), &format!("Error {n}: password '{}' is incorrect", word(n)))
    });
    assert_eq!(chat.ladder(), [Some(6), None, None]);
    assert_eq!(chat.finding(11).reason, "10 attempts have failed in the same few ways.");
}

#[test]
fn creeping_counter_with_nothing_new_is_halted() {
    let creeps: [fn(&mut Chat, usize) -> &mut Chat; 4] = [
        |chat, n| chat.call("items", &json!({"page": n}), &format!(r#"{{"page": {n}, "items": []}}"#)),
        |chat, n| chat.call("solve", &json!({"max_depth": n}), "gave up"),
        |chat, n| chat.bash(&format!("grep -A {n} main a.rs"), "fn main() {}"),
        |chat, n| chat.call("search", &json!({"query": "fix", "limit": n}), "No results for 'fix'"),
    ];
    for (creep, step) in creeps.into_iter().zip([12, 12, 12, 12]) {
        assert_eq!(chat().times(14, creep).halt(), Some((step, "no_progress")));
    }
}

#[test]
fn same_failed_edit_after_each_reread_is_a_loop() {
    let chat = chat().times(8, |chat, _| {
        chat.call("Edit", &json!({"file_path": "a.rs", "old_string": "x"}), "String to replace not found in file.");
        chat.call("Read", &json!({"file_path": "a.rs"}), &listing(1..30))
    });
    assert_eq!(chat.ladder(), [Some(5), Some(7), Some(8)]);
}

#[test]
fn same_narration_beside_fruitless_calls_is_warned_about() {
    let chat = chat().times(9, |chat, n| {
        let text = "I see the problem now.  Let me fix it properly.".replace("  ", &" ".repeat(n));
        chat.step(exchange(&text, &[("solve", &json!({"max_depth": n}), "gave up")]))
    });
    assert_eq!(
        (chat.ladder(), chat.finding(8).rung, chat.finding(3).cause.name()),
        ([Some(3), Some(9), None], Rung::Warn, "text")
    );
}

#[test]
fn nearly_equal_reasoning_beside_fruitless_calls_is_found() {
    let thought = (100..190).map(word).collect::<Vec<_>>().join(" ");
    let chat = chat().times(3, |chat, n| {
        let (mut reply, returned) = exchange("", &[("solve", &json!({"max_depth": n}), "gave up")]);
        reply.reasoning = format!("{thought} {}", word(n)).into();
        chat.step((reply, returned))
    });
    assert_eq!(chat.finding(3).cause.name(), "text");
}

#[test]
fn respawning_a_halted_subagent_is_a_wall() {
    let halt = "[loopfuse] Halted, because this run is in a loop.";
    let chat = chat()
        .times(11, |chat, n| chat.call("Agent", &json!({"prompt": format!("Build it{}", ", please".repeat(n))}), halt));
    assert_eq!(chat.halt(), Some((11, "no_progress")));
}

#[test]
fn parallel_calls_repeat_in_any_order() {
    let (a, b) = (json!({"path": "a"}), json!({"path": "b"}));
    let chat = chat().times(8, |chat, n| {
        let mut step = exchange("", &[("read", &a, "alpha"), ("read", &b, "beta")]);
        step.0.calls.rotate_left(n % 2);
        chat.step(step)
    });
    assert_eq!(chat.ladder(), PLAINEST);
    assert_eq!(chat.finding(8).calls.len(), 2);
}
