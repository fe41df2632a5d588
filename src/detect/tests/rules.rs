//! An example of each progress rule, and the table of them in the docs.

use std::fmt::Write as _;

use super::*;
use crate::detect::progress::{NO_CALL, RULES, SWITCHED_OFF};

fn read<'a>(chat: &'a mut Chat, arguments: &Value, result: &str) -> &'a mut Chat {
    chat.call("Read", arguments, result)
}

fn failed_edit<'a>(chat: &'a mut Chat, old: &str) -> &'a mut Chat {
    chat.call("Edit", &json!({"file_path": "a.rs", "old_string": old}), "Error: the string to replace was not found")
}

/// For each rule, a conversation whose last step it decides.
fn example(rule: &str, chat: &mut Chat) {
    let (file, page) = (json!({"file_path": "a.rs"}), listing(1..30));
    match rule {
        "no_result" => chat.bash("./report", "[Old tool result content cleared]"),
        "new_text" => {
            let mut hand_over = |first: usize| {
                let essay = (first..first + 100).map(word).collect::<Vec<_>>().join(" ");
                chat.step(exchange(&essay, &[("transfer_to_editor", &json!({}), "Transferred")]));
            };
            hand_over(100);
            hand_over(200);
            chat
        }
        "set_to_advance" => {
            *chat = configured("tools.migrate.advances = true").unwrap();
            chat.call("migrate", &json!({}), "Moved 500 rows.").call("migrate", &json!({}), "Moved 500 rows.")
        }
        "read_to_mend_edit" => read(failed_edit(read(chat, &file, &page), "x"), &file, &page),
        "same_result" => chat.bash("./report", "12 rows in 0.31s").bash("./report", "12 rows in 0.29s"),
        "dead_terminal" => chat.bash("ls", "$ cat 'a\n> ls\n>").bash("pwd", "$ cat 'a\n> ls\n> pwd\n>"),
        "only_label_changed" => chat.bash("ls; echo alpha", "a.rs\nalpha").bash("ls; echo bravo", "a.rs\nbravo"),
        "only_prints" => chat.bash("echo 'All done'", "All done"),
        "edit_refused" => failed_edit(failed_edit(chat, "x"), "y"),
        "new_edit_error" => failed_edit(chat, "x"),
        "edit_moved" => {
            let edit = |line: u32| json!({"path": "a.rs", "text": "x", "line": line});
            chat.call("insert", &edit(3), &page).call("insert", &edit(4), &page)
        }
        "new_edit" => chat.bash("make", "Error 2").bash("sed -i s/x/y/ a.c && make", "Error 2"),
        "listed_target_failed" => {
            chat.bash("cat hosts", "alpha\nbravo");
            chat.bash("./telnet alpha", "Error: refused").bash("./telnet bravo", "Error: refused")
        }
        "same_failure" => {
            chat.bash("./login alpha", "Error: alpha is wrong").bash("./login bravo", "Error: bravo is wrong")
        }
        "empty_in_new_place" | "empty_again" => {
            let path = if rule == "empty_again" { "src" } else { "docs" };
            chat.call("Grep", &json!({"pattern": "alpha", "path": "src"}), "No matches for alpha");
            chat.call("Grep", &json!({"pattern": "alpha.*", "path": path}), "No matches for alpha.*")
        }
        "new_output" => read(chat, &file, &page),
        "status_changed" => chat.call("move", &json!({}), "#@..#\n#...#").call("move", &json!({}), "#...#\n#@..#"),
        "walking_back" => {
            chat.bash("east", "A hall").bash("east", "A cellar").bash("west", "A yard").bash("west", "A hall")
        }
        "reported_success" => {
            chat.call("translate", &json!({"page": 1}), "Done.").call("translate", &json!({"page": 2}), "Done.")
        }
        "only_times_differ" => {
            chat.call("bench", &json!({"max": 1}), "elapsed 3.5s").call("bench", &json!({"max": 2}), "elapsed 2.5s")
        }
        "only_numbers_moved" => {
            chat.call("solve", &json!({"max_depth": 1}), "gave up").call("solve", &json!({"max_depth": 2}), "gave up")
        }
        "known_answer_for_new_subject" => {
            chat.call("get_config", &json!({"host": "a"}), &page).call("get_config", &json!({"host": "b"}), &page)
        }
        "known_output" => chat.bash("cat a.rs", &page).bash("grep let a.rs", &page),
        "inconclusive_look" => {
            chat.call("get_order", &json!({"id": "a"}), "shipped").call("get_order", &json!({"id": "b"}), "shipped")
        }
        "new_action" => chat.bash("gzip a.csv", "").bash("gzip b.csv", ""),
        "no_call" => chat.says("It is done.", "Thanks."),
        _ => panic!("the rule {rule} has no example"),
    };
}

fn last_rule(example_of: &str) -> &'static crate::detect::progress::Rule {
    let mut chat = chat();
    example(example_of, &mut chat);
    chat.steps.last().unwrap().step.rule
}

#[test]
fn each_rule_decides_its_example() {
    for rule in RULES.iter().chain([&NO_CALL]) {
        assert_eq!(last_rule(rule.name).name, rule.name);
    }
}

#[test]
fn without_its_rule_each_example_is_judged_otherwise() {
    let (_always_holds, others) = RULES.split_last().unwrap();
    for rule in others {
        SWITCHED_OFF.set(rule.name);
        assert_ne!(last_rule(rule.name).progress, rule.progress, "{}", rule.name);
    }
}

#[test]
fn the_table_in_the_docs_is_current() {
    let mut table = "| Reason | Progress | When |\n|---|---|---|\n".to_owned();
    for rule in RULES.iter().chain([&NO_CALL]) {
        let progress = rule.progress.as_str();
        writeln!(table, "| `{}` | {progress} | {} |", rule.name, rule.sentence).unwrap();
    }
    let docs = include_str!("../../../docs/detectors.md");
    assert!(docs.contains(&format!("\n\n{table}\n")), "put this table into docs/detectors.md:\n{table}");
}
