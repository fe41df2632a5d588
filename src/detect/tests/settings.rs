//! What each setting changes, and which values are refused.

use super::*;

fn stuck(toml: &str) -> Chat {
    configured(toml).unwrap().times(30, |chat, _| chat.call("mcp__db__count_rows", &json!({}), "none"))
}

#[test]
fn thresholds_move_the_whole_ladder() {
    assert_eq!(stuck("detectors.repeat = { warn = 10, halt = 20 }").ladder(), [Some(10), Some(17), Some(20)]);
    assert_eq!(stuck("detectors.repeat = { warn = 2, halt = 3 }").ladder(), [Some(2), None, Some(3)]);
}

#[test]
fn tool_thresholds_go_by_the_most_specific_pattern() {
    let toml = "[tools]\n'mcp__*' = { warn = 4, halt = 9 }\nmcp__db__count_rows = { halt = 25 }\nother = { warn = 2 }";
    assert_eq!(stuck(toml).ladder(), [Some(4), Some(22), Some(25)]);
    assert_eq!(stuck("tools.'mcp__*'.warn = 12").ladder(), [Some(12), None, Some(13)]);
}

#[test]
fn tool_with_halt_zero_is_only_warned_about_by_any_detector() {
    assert_eq!(stuck("tools.'*rows'.halt = 0").ladder(), [Some(3), None, None]);
    let cycle = configured("tools.bash.halt = 0").unwrap().times(20, |chat, _| chat.bash("a", "x").bash("b", "y"));
    assert_eq!(cycle.ladder(), [Some(5), None, None]);
}

#[test]
fn detector_can_be_capped_or_turned_off() {
    let capped = stuck("detectors.repeat.max_rung = 'redirect'");
    assert_eq!((capped.ladder(), capped.finding(9).steps_left), ([Some(3), Some(5), None], None));
    assert_eq!(stuck("detectors.repeat.enabled = false").ladder(), QUIET);
}

#[test]
fn call_is_forgotten_outside_the_window() {
    let run = |toml| {
        let chat = configured(toml).unwrap().times(4, |chat, n| {
            (0..4).fold(chat.bash("make", "Error 2"), |chat, m| chat.bash(&format!("cat {n}_{m}.rs"), &word(n * 9 + m)))
        });
        chat.ladder()[0]
    };
    assert_eq!((run(""), run("detectors.repeat.window = 5")), (Some(16), None));
}

#[test]
fn profile_says_which_arguments_identify_a_call() {
    for toml in ["tools.probe.identity = ['host']", "tools.probe.ignore = ['why']"] {
        let chat = configured(toml).unwrap();
        assert_eq!(
            chat.times(8, |chat, n| chat.call("probe", &json!({"host": "a", "why": word(n)}), "up")).ladder(),
            PLAINEST
        );
    }
}

#[test]
fn profile_can_make_a_tool_a_wait() {
    assert_eq!(stuck("tools.'*count*'.kind = 'wait'").ladder(), [Some(20), None, None]);
}

#[test]
fn own_noise_and_phrases_are_used() {
    let run =
        |toml| configured(toml).unwrap().times(8, |chat, n| chat.bash("./a", &format!("hi {}", word(n)))).ladder();
    assert_eq!((run(""), run(r"noise.patterns = ['hi \w+']")), (QUIET, PLAINEST));
    assert_eq!(stuck("results.running = ['none']").ladder(), [Some(20), None, None]);
}

#[test]
fn calls_alone_count_when_the_pattern_rule_is_on() {
    let on = || configured("detectors.call_pattern.enabled = true").unwrap();
    assert_eq!(on().times(7, |chat, n| chat.bash("./a", &word(n))).ladder(), [Some(4), Some(5), Some(7)]);
    let pattern = on().times(2, |chat, n| chat.bash("./a", &word(n)).bash("./b", &word(n + 9)));
    assert_eq!(pattern.finding(4).reason, "A pattern of 2 calls has run 2 times in a row.");
}

#[test]
fn equal_text_beside_progress_can_warn_but_never_halts() {
    let chat = configured("detectors.text = { despite_progress = true, similarity = 1.0 }").unwrap();
    let narrate = |text| move |n| exchange(text, &[("read", &json!({"path": word(n)}), &word(n + 99))]);
    let chat = chat.times(12, |chat, n| chat.step(narrate("Next.")(n)));
    let chat = chat.times(20, |chat, n| chat.step(narrate("Now I will read the next file.")(n + 12)));
    assert_eq!(chat.ladder(), [Some(15), None, None]);
}

#[test]
fn caps_count_the_calls_of_one_turn() {
    for toml in ["detectors.call_cap.per_turn = 10", "tools.bash.max_per_turn = 10"] {
        let mut chat = configured(toml).unwrap().times(7, |chat, n| chat.bash(&word(n), ""));
        chat.says("Done.", "Now the rest.");
        assert_eq!(chat.times(10, |chat, n| chat.bash(&word(n), "")).ladder(), [Some(16), None, Some(18)]);
    }
}

#[test]
fn presets_bracket_the_default() {
    let ladder = |toml| stuck(toml).ladder();
    assert_eq!(ladder(include_str!("../../../config/presets/strict.toml")), [Some(3), Some(4), Some(6)]);
    assert_eq!(ladder(include_str!("../../../config/presets/lenient.toml")), [Some(5), Some(11), Some(14)]);
}

#[test]
fn bad_value_is_refused_with_its_key() {
    let cases = [
        ("detectors.repeat.warn = 1", "detectors.repeat.warn: must be 2 or more"),
        ("detectors.repeat.halt = 2", "detectors.repeat.halt: must be at least warn (3), or 0 for never"),
        ("detectors.no_progress.wall_warn = 0", "detectors.no_progress.wall_warn: must be 2 or more"),
        ("detectors.cycle.max_period = 999", "detectors.cycle.max_period: must be from 2 to 64"),
        ("detectors.text.similarity = nan", "detectors.text.similarity: must be from 0.75 to 1"),
        ("detectors.poll.patience = '0s'", "detectors.poll.patience: must be longer than 0s"),
        ("detectors.call_cap.per_turn = 0", "detectors.call_cap.per_turn: must be 1 or more"),
        (
            "detectors.recurrence = { warn = 9, halt = 1 }",
            "detectors.recurrence.halt: must be at least warn (9), or 0 for never",
        ),
        ("tools.bash = { warn = 5, halt = 4 }", "tools.bash.halt: must not be below warn"),
        ("messages.machine = ['*']", "messages.machine[0]: this pattern would match every message"),
    ];
    for (toml, message) in cases {
        assert_eq!(configured(toml).err().as_deref(), Some(message));
    }
    assert!(configured("noise.patterns = ['(']").err().unwrap().starts_with("noise.patterns[0]: "));
}
