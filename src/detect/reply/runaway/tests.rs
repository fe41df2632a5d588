use base64::Engine;

use super::*;
use crate::conversation::Fingerprint;
use crate::wire::json::quote;

const INTRO: &str = "I looked at the failing test first, and then at the module that it covers.\n";

fn random(seed: usize, below: usize) -> usize {
    usize::try_from(Fingerprint::of(seed.to_string()).0 % below as u64).unwrap()
}

/// Words that do not repeat, `chars` characters of them.
fn passage(chars: usize, alphabet: &str) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    (0..chars).map(|at| if at % 7 == 6 { ' ' } else { alphabet[random(at, alphabet.len())] }).collect()
}

fn lines(line: impl Fn(usize) -> String) -> String {
    (1..=1500).map(line).collect()
}

/// How many characters of `body` are written, after an introduction, when it is found to run away.
fn cut_after(body: &str, request: &str) -> Option<usize> {
    let (text, mut watch) = (format!("{INTRO}{body}"), Runaway::default());
    let request = Passages::of(request.as_bytes());
    let mut runs_away = |end| watch.check(&text[..end], |passage| request.holds(passage), &RunawaySettings::default());
    body.char_indices().position(|(at, _)| runs_away(INTRO.len() + at))
}

#[track_caller]
fn assert_cut(body: &str, within: usize) {
    let cut = cut_after(body, "{}");
    assert!(cut.is_some_and(|chars| (3000..=within).contains(&chars)), "{cut:?}: {}", tail(body, 80));
}

#[test]
fn every_period_is_cut_within_4000_characters_or_four_periods() {
    for alphabet in ["abcdefghijklmnopqrstuvwxyz", "={}();|0123456789", "天地玄黄宇宙洪荒日月盈昃"] {
        for period in [1, 2, 3, 7, 50, 383, 384, 914, 999, 1000, 1001, 1100, 1500, 1999, 2000] {
            assert_cut(&passage(period, alphabet).repeat(12_000 / period), 4000.max(4 * period));
        }
    }
}

#[test]
fn long_block_is_cut_soon_after_three_and_a_half_periods() {
    for period in [2001, 3200, 8000] {
        assert_cut(&passage(period, "abcdefghijklmnopqrstuvwxyz").repeat(32), period * 7 / 2 + 3072);
    }
    assert_eq!(cut_after(&passage(3200, "abcdefghijklmnopqrstuvwxyz").repeat(3), "{}"), None);
}

#[test]
fn a_counter_does_not_hide_the_repetition() {
    assert_cut(&lines(|n| format!("{n}. Let me check the file again.\n")), 4000);
    assert_cut(&lines(|n| format!("Step {n}: retry. ")), 4000);
    assert_cut(&lines(|n| format!("Attempt {} of 3 failed, so I wait (try {n}). ", n * 5)), 4000);
    assert_cut(&lines(|n| format!("第{n}次：我需要再检查一下这个文件。")), 4000);
    assert_cut(&quote(&lines(|n| format!("Note {n}: the build is still failing.\n"))), 4000);
}

#[test]
fn a_counter_in_a_long_period_is_cut_within_four_periods() {
    for period in [500, 1200, 1990] {
        let words = passage(period, "abcdefghijklmnopqrstuvwxyz");
        assert_cut(
            &(1..20).flat_map(|n| [format!(" Round {n}. "), words.clone()]).collect::<String>(),
            4000.max(4 * period),
        );
    }
}

#[test]
fn words_that_take_turns_do_not_hide_the_repetition() {
    let (openers, verbs) = (["Wait", "Hmm", "Actually", "No"], ["check", "verify", "read"]);
    let line = |n| format!("{}, I should {} the config once more. ", openers[random(n, 4)], verbs[random(n + 9999, 3)]);
    assert_cut(&lines(line), 4000);
}

#[test]
fn irregular_white_space_and_punctuation_are_cut() {
    assert_cut(&passage(9000, " \n\t"), 4000);
    assert_cut(&passage(9000, ".!?, "), 4000);
}

#[test]
fn tables_code_and_data_pass() {
    let states = ["open", "closed", "merged"];
    let bytes: Vec<u8> = (0..30_000).map(|n| u8::try_from(random(n, 256)).unwrap()).collect();
    let healthy = [
        lines(|n| format!("| {n} | pending review | nobody assigned yet |\n")),
        lines(|n| format!("{n},Example Customer,{},north\n", states[random(n, 3)])),
        lines(|n| format!("def test_case_{n}():\n    assert compute({n}) is not None\n\n")),
        lines(|n| format!("INSERT INTO users VALUES ({n}, 'guest', 'active');\n")),
        lines(|n| format!("- id: {n}\n  kind: widget\n  state: active\n")),
        quote(&lines(|n| format!("{{\"id\": {n}, \"state\": \"waiting for review\"}},\n"))),
        lines(|n| format!("Order {} was shipped to the warehouse today.\n", random(n, 90_000))),
        lines(|n| format!("- Checked module{n} and found no problems in it.\n")),
        lines(|n| format!("{n}, ")),
        lines(|n| format!("{}\nSection {}\n", "=".repeat(120), Fingerprint::of(n.to_string()))),
        passage(20_000, "#. "),
        base64::engine::general_purpose::STANDARD.encode(bytes),
    ];
    for body in healthy {
        assert_eq!(cut_after(&body, "{}"), None, "{}", tail(&body, 80));
    }
}

#[test]
fn a_list_of_answers_passes_unless_it_goes_round() {
    let moods = ["positive", "negative", "neutral"];
    assert_eq!(cut_after(&lines(|n| format!("{}\n", moods[random(n, 3)])), "{}"), None);
    assert_eq!(cut_after(&lines(|n| format!("{n}. The review is {}.\n", moods[random(n, 2)])), "{}"), None);
    assert_eq!(cut_after(&quote(&lines(|n| format!("Review {n} is {}.\n", moods[random(n, 3)]))), "{}"), None);
    assert_cut(&lines(|n| format!("{n}. The review is {}.\n", moods[n % 3])), 4000);
}

#[test]
fn repetition_that_ends_in_time_passes() {
    let rest = passage(5000, "abcdefghijklmnopqrstuvwxyz");
    assert_eq!(cut_after(&format!("{}{rest}", "-".repeat(3000)), "{}"), None);
    assert_eq!(cut_after(&format!("{}{rest}", "All work and no play. ".repeat(125)), "{}"), None);
    assert_eq!(cut_after(&format!("{}\n{}", passage(1500, "abcdefgh").repeat(3), rest), "{}"), None);
}

#[test]
fn text_copied_from_the_request_passes_however_it_is_escaped() {
    let file = "say(\"é\\n\")\n".repeat(2000);
    let numbered: String =
        file.lines().zip(1..).flat_map(|(line, n)| [format!("{n:6}\t{line}"), "\n".into()]).collect();
    for request in [quote(&file), quote(&file).replace('é', "\\u00e9"), quote(&quote(&file)), quote(&numbered)] {
        assert_eq!(cut_after(&file, &request), None);
        assert_eq!(cut_after(&quote(&file), &request), None);
    }
    let counted = lines(|n| format!("This is line {n} of the fixture.\n"));
    assert_eq!(cut_after(&counted, &quote(&counted)), None);
}

#[test]
fn a_copy_that_outruns_its_source_is_cut() {
    assert_eq!(cut_after(&"0".repeat(50_000), &quote(&"0".repeat(5000))), Some(5256));
}

#[test]
fn a_copy_is_found_wherever_it_lies_in_a_long_request() {
    let file = "All work and no play.\n".repeat(300);
    for lead in (0..300).step_by(7).chain([60_000, 65_530, 131_000]) {
        let request = Passages::of(quote(&format!("{}\n{file}", passage(lead, "abcdefgh\n"))).as_bytes());
        assert!(request.holds(&file), "after {lead} characters");
        assert!(!request.holds(&file.repeat(2)) && !request.holds(&file.replace("play", "rest")));
    }
}
