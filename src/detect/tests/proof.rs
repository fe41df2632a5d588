//! Only proof halts: one attempt, or variations of it, with the same outcome.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::conversation::Status;

const FAILURE: &str = "FAILED test_total: expected 3, got 4";

/// A tool's name and its arguments.
type Made = (&'static str, Value);

/// The ways in which a batch makes its call about one target.
const CALLS: [fn(&str) -> Made; 12] = [
    |name| ("http_get", json!({"url": format!("https://{name}.example.com/admin")})),
    |name| ("bash", json!({"command": format!("curl -s -o /dev/null -w '%{{http_code}}' https://example.com/{name}")})),
    |name| ("bash", json!({"command": format!("sleep 1; ./probe --host={name}")})),
    |name| ("bash", json!({"command": format!("grep '{name}' orders.log")})),
    |name| ("bash", json!({"command": format!("./audit {} {name}", "--with-a-long-option ".repeat(40))})),
    |name| ("mark_order", json!({"order": name, "state": "closed"})),
    |name| ("update_row", json!({"path": "orders.csv", "key": name})),
    |name| ("write_file", json!({"path": format!("{name}.txt"), "content": "hello"})),
    |name| ("read_file", json!({"path": format!("logs/{name}.txt")})),
    |name| ("search", json!({"query": format!("invoices of {name}")})),
    |name| ("frobnicate", json!({"ids": [name.parse::<u64>().map_or(json!(name), Value::from)]})),
    |name| ("查询", json!({"名称": name})),
];

/// Distinct names, in several scripts or as numbers.
fn targets() -> impl Strategy<Value = Vec<String>> {
    let forms = vec!["[a-z]{4,9}", "[а-я]{4,9}", "[一-龥]{2,4}", "[ا-ي]{4,7}", "[1-9][0-9]{2,6}", "[A-Z]{3}-[0-9]{4}"];
    select(forms)
        .prop_flat_map(|form| prop::collection::btree_set(form, 24..70))
        .prop_map(Vec::from_iter)
        .prop_shuffle()
}

/// Text in any script, with or without the words that the built-in lists know.
fn text(known: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece = prop_oneof![3 => select(known).prop_map(str::to_owned), 1 => "\\PC{0,30}", 1 => "[a-z ]{0,300}"];
    prop::collection::vec(piece, 0..4).prop_map(|pieces| pieces.join(" "))
}

fn answer() -> impl Strategy<Value = String> {
    text(&[
        r#"{"status": 200}"#,
        r#"{"status": 403, "error": "forbidden"}"#,
        "Marked as failed",
        "Error: permission denied",
        "Exit code 1",
        "No results",
        "still running",
        "Fehler: Zugriff verweigert",
        "错误：拒绝访问",
        "ok",
    ])
}

fn narration() -> impl Strategy<Value = Vec<String>> {
    let known = &["Is it still up?", "I continue to the next.", "Stuck on the same error, so I try again.", "还是不行"];
    prop::collection::vec(text(known), 1..4)
}

/// A batch, perhaps with one constant call before each item, in which the model says each of `said` in turn.
fn batch(call: usize, targets: &[String], answer: &str, said: &[String], logs_in: bool) -> Chat {
    chat().times(targets.len(), |chat, number| {
        let (text, (tool, arguments)) = (&said[number % said.len()], CALLS[call](&targets[number - 1]));
        if logs_in {
            chat.step(exchange(text, &[("whoami", &json!({}), "auditor")]));
        }
        chat.step(exchange(text, &[(tool, &arguments, answer)]))
    })
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn constant_answer_over_distinct_targets_is_at_most_warned_about(
        call in 0..CALLS.len(), targets in targets(), answer in answer(), said in narration(), logs_in: bool,
    ) {
        prop_assert_eq!(&batch(call, &targets, &answer, &said, logs_in).ladder()[1..], [None, None]);
    }

    #[test]
    fn narration_changes_neither_redirect_nor_halt(steps in prop::collection::vec(0..8_usize, 40..90), said in narration()) {
        let run = |said: &[String]| {
            chat().times(steps.len(), |chat, n| {
                let (command, result) = match steps[n - 1] {
                    0 | 1 => (format!("sed -i s/x/{}/ a.py && pytest", word(n)), "3 passed".to_owned()),
                    2 => (format!("./probe {}", word(n)), "200".to_owned()),
                    3 => (format!("./probe {}", word(n)), "Error: refused".to_owned()),
                    4 => (format!("grep {} a.py", word(n)), String::new()),
                    5 => (format!("./solve --depth {n}"), "gave up".to_owned()),
                    6 => ("make".to_owned(), FAILURE.to_owned()),
                    _ => (format!("cat {}.py", word(n)), listing(n * 9..n * 9 + 9)),
                };
                chat.step(exchange(&said[n % said.len()], &[("bash", &json!({"command": command}), &result)]))
            })
        };
        prop_assert_eq!(&run(&said).ladder()[1..], &run(&[String::new()]).ladder()[1..]);
    }

    #[test]
    fn narration_over_a_healthy_batch_draws_no_warning(
        call in select(vec![0, 1, 5, 7, 10]), targets in targets(), said in narration(),
        answer in select(vec!["200", r#"{"status": 200}"#, r#"{"status_code": 201}"#, "3 passed in 0.12s"]),
    ) {
        prop_assert_eq!(batch(call, &targets, answer, &said, false).ladder(), QUIET);
    }
}

#[test]
fn every_pair_of_two_short_lists_is_a_distinct_target() {
    let chat =
        chat().times(64, |chat, n| chat.bash(&format!("./may {} {}", word(n / 8), word(n % 8)), "Error: denied"));
    assert_eq!(chat.ladder(), [Some(6), None, None]);
}

#[test]
fn batch_that_tries_each_item_twice_is_not_halted() {
    let chat = chat().times(60, |chat, n| chat.bash(&format!("./probe {}", word(n / 2)), "Error: refused"));
    assert_eq!(chat.ladder()[1..], [None, None]);
}

#[test]
fn one_attempt_with_ever_more_options_is_halted() {
    let command = |n: usize| (0..n).fold("./deploy web".to_owned(), |command, flag| command + " --" + &word(flag));
    let chat = chat().times(12, |chat, n| chat.bash(&command(n), "Error: permission denied"));
    assert_eq!(
        (chat.ladder(), chat.finding(11).reason.as_str()),
        ([Some(6), Some(8), Some(11)], "10 attempts have failed in the same few ways.")
    );
}

#[test]
fn only_the_listed_http_statuses_are_failures() {
    let knowledge = chat().knowledge;
    for (text, has_failed) in
        [(r#"{"status": 200}"#, false), ("status code 201", false), ("status 403", true), ("exit status 200", true)]
    {
        let result = ToolResult { text: text.into(), ..ToolResult::default() };
        let outcome = crate::conversation::Outcome::new(
            &crate::conversation::Action::default(),
            Some(&result),
            false,
            &knowledge,
        );
        assert_eq!(outcome.status == Status::Failed, has_failed, "{text}");
    }
}

#[test]
fn tool_that_is_set_to_advance_may_always_give_one_answer_but_not_one_error() {
    let ladder = |config: &str, answer: &str| {
        configured(config).unwrap().times(70, |chat, _| chat.call("migrate", &json!({}), answer)).ladder()
    };
    assert_eq!(ladder("tools.migrate.advances = true", "Migrated 500 rows, of which 2 failed."), QUIET);
    assert_eq!(ladder("tools.migrate.advances = true", "Error: the table is locked"), PLAINEST);
    assert_eq!(ladder("tools.migrate = { advances = true, halt = 8 }", "Migrated 500 rows."), PLAINEST);
}

#[test]
fn edits_beside_one_failing_test_are_halted_only_if_they_keep_to_the_same_files() {
    let edits: [fn(&str, &str) -> Made; 3] = [
        |file, new| ("Edit", json!({"file_path": file, "new_string": new})),
        |file, new| ("bash", json!({"command": format!("sed -i 's/log.info/{new}/' {file}")})),
        |file, new| ("apply_patch", json!({"input": format!("*** Begin Patch\n*** Update File: {file}\n+{new}")})),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        let halt = |file: fn(usize) -> usize| {
            let chat = chat().times(60, |chat, n| {
                let (tool, arguments) = edit(&format!("src/part_{}.py", file(n)), &word(n));
                chat.call(tool, &arguments, "Updated.").bash("pytest", FAILURE)
            });
            chat.halt().map(|(step, detector)| (step, detector.to_owned()))
        };
        assert_eq!((halt(|n| n), halt(|n| n / 3)), (None, None), "{index}");
        assert_eq!(halt(|_| 1), Some((64, "treadmill".to_owned())), "{index}");
    }
}

#[test]
fn agent_that_turns_to_another_call_is_not_halted_for_its_earlier_repeats() {
    let mut chat = chat();
    chat.bash("cat a.rs", &listing(1..30));
    let mut chat = chat.times(7, |chat, _| chat.bash("make", "Error 2"));
    assert_eq!(chat.bash("cat a.rs", &listing(1..30)).bash("cat b.rs", &listing(30..60)).halt(), None);
}

#[test]
fn text_that_an_editor_echoes_is_no_proof_but_a_shells_commands_are() {
    let halt = |line: fn(usize) -> String| {
        let screen = |n| (1..=n).fold(listing(0..9), |all, n| all + "\n" + &line(n));
        chat().times(30, |chat, n| chat.bash(&line(n), &screen(n))).ladder()[2]
    };
    assert_eq!(halt(|n| format!("{} is a line of prose", word(n))), None);
    assert_eq!(halt(|n| format!("ls {}", word(n))), Some(12));
}

#[test]
fn success_with_a_count_that_rises_by_one_is_progress() {
    assert_eq!(
        chat().times(30, |chat, n| chat.bash("./work", &format!("Processed batch {n} of the backlog"))).ladder(),
        QUIET
    );
}
