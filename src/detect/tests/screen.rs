//! The screen, and the `stall` detector that reads it.

use super::*;

/// Searches that differ only in the order and choice of `words`, and that all get `answer`.
fn reworded(chat: Chat, words: [&str; 4], joint: &str, answer: &str) -> Chat {
    chat.times(24, |chat, n| {
        let query = [n % 4, n / 4 % 4, (n / 16 + n + 1) % 4].map(|place| words[place]).join(joint);
        chat.call("kb", &json!({"q": query}), answer)
    })
}

fn in_chinese(chat: Chat) -> Chat {
    reworded(chat, ["退款", "政策", "规则", "退货"], "", "这里什么也没有，请换个说法")
}

fn stall(chat: &Chat) -> Option<&Finding> {
    chat.steps.iter().flat_map(|step| &step.findings).find(|finding| finding.cause.name() == "stall")
}

#[test]
fn reworded_search_is_warned_about_in_any_script_with_its_reasons_and_never_halted() {
    for chat in [in_chinese(chat()), reworded(chat(), ["возврат", "правила", "денег", "товара"], " ", "Здесь пусто")]
    {
        let reason = &stall(&chat).unwrap().reason;
        assert!(reason.starts_with("The run looks stuck (") && reason.contains("the results keep ending"), "{reason}");
        assert_eq!(chat.halt(), None);
    }
}

#[test]
fn operator_may_let_it_halt_or_bring_other_weights() {
    assert_eq!(in_chinese(configured("detectors.stall.halt = 6").unwrap()).halt().unwrap().1, "stall");
    let calm = in_chinese(configured("detectors.stall.weights = { bias = -1.0, signals = {} }").unwrap());
    assert_eq!((stall(&calm), calm.steps[23].score), (None, 27));
    let unknown = configured("detectors.stall.weights = { bias = 0.0, signals.luck = [1.0, 1.0, 0.0] }");
    assert!(unknown.err().unwrap().starts_with("detectors.stall.weights.signals.luck: is no signal"));
}

#[test]
fn score_stays_low_while_results_are_new_and_starts_afresh_with_a_human() {
    let reading = chat().times(30, |chat, n| chat.bash(&format!("cat {}", word(n)), &listing(20 * n..20 * n + 20)));
    assert!(reading.steps.iter().all(|step| step.score < 10));
    let mut stuck = in_chinese(chat());
    stuck.says("I found nothing.", "Then read the handbook.").bash("cat handbook", &listing(0..20));
    assert!(stuck.steps[23].score > 80 && stuck.steps[25].score < 10);
}

#[test]
fn second_pass_over_a_list_is_no_rewording() {
    let pass = |chat: Chat, term: &'static str| {
        chat.times(12, |chat, n| chat.call("scan", &json!({"for": term, "in": word(n)}), "clean"))
    };
    assert_eq!(pass(pass(chat(), "keys"), "tokens").ladder(), QUIET);
}

#[test]
fn new_edits_that_end_in_one_error_score_higher_than_those_that_get_on() {
    let score = |error: fn(usize) -> usize| {
        let shown = |n: usize| listing(n * 9..n * 9 + 9) + &listing(error(n) + 900..error(n) + 906);
        chat().times(14, |chat, n| chat.call("edit", &json!({"new": word(n)}), &shown(n))).steps[13].score
    };
    assert!(score(|_| 0) > 3 * score(|n| 9 * n));
}
