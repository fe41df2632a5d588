//! Browser, phone and game agents: the action among thoughts, and the answer among chatter.

use super::*;

const CHECKOUT: &str = "Checkout\nYour basket has a kettle and two cups\nTotal 12 EUR";

fn thought(n: usize) -> String {
    format!("The {} attempt did not register, so I press it again.", word(n))
}

/// Step `n` of an agent that is sent its history, `page` and a counter in one message. The button's number shifts.
fn browse<'a>(chat: &'a mut Chat, n: usize, page: &str) -> &'a mut Chat {
    let reply = json!({"memory": thought(n), "action": [{"click": {"index": 40 + 7 * n}}]}).to_string();
    let history = (1..=n).map(|n| format!("{}\nClicked Next\n", thought(n))).collect::<Vec<_>>().concat();
    let message =
        format!("Finish the order.\n{history}Step {} of 100\n{page}\n[{}]<button>Next</button>", n + 1, 47 + 7 * n);
    let nudge = (n > 20).then(|| format!("You have acted alike {n} times.").into());
    let user = std::iter::once(message.into()).chain(nudge).collect();
    chat.step((
        exchange(&reply, &[]).0,
        Returned { user, media: Some(Fingerprint::of(word(n))), ..Returned::default() },
    ))
}

#[test]
fn dead_button_is_halted_under_retold_history_shifting_numbers_and_new_screenshots() {
    // The first click is on a page that no step has shown.
    assert_eq!(chat().times(12, |chat, n| browse(chat, n, CHECKOUT)).halt(), Some((9, "repeat")));
}

#[test]
fn nudge_beside_a_retold_history_is_no_news() {
    let chat = chat().times(30, |chat, n| browse(chat, n, &format!("{CHECKOUT}\n{}", word(n.min(18)))));
    assert_eq!(chat.steps[20].step.rule.name, "same_result");
    assert!(chat.halt().is_some());
}

#[test]
fn retold_line_is_known_once_it_is_no_longer_the_last() {
    let chat = chat().times(12, |chat, n| {
        let history = (1..=n).map(|n| format!("\n{} Result: pressed", thought(n))).collect::<Vec<_>>().concat();
        chat.says(&format!("{}\nAction: press", thought(n)), &format!("<history>{history}</history>\n{CHECKOUT}"))
    });
    assert!(matches!(chat.halt(), Some((..=11, "repeat"))));
}

#[test]
fn price_score_or_page_that_moves_is_progress() {
    for label in ["Price:", "Score", "Page"] {
        let chat = chat().times(19, |chat, n| browse(chat, n, &format!("{CHECKOUT}\n{label} {n}")));
        assert_eq!(chat.ladder(), QUIET, "{label}");
    }
}

#[test]
fn counter_is_learnt_from_moving_whatever_the_model_does() {
    let run = |status: fn(usize) -> String| {
        chat().times(16, |chat, n| {
            chat.call("click", &json!({"on": word(n.min(5))}), &format!("{}\n{CHECKOUT}", status(n)))
        })
    };
    assert_eq!(run(|n| format!("Zug {}/90, {} credits", n + 30, 900 - 17 * n)).halt(), Some((12, "repeat")));
    assert_eq!(run(|n| format!("Zug {}/90, score {n}", n + 30)).ladder(), QUIET);
}

#[test]
fn action_is_found_among_new_thoughts() {
    let forms: [fn(String) -> String; 6] = [
        |thought| format!("{thought}<|ACTION|>go east<|END|>"),
        |thought| format!("<think>{thought}</think><answer>do(action=\"Tap\", element=[9,7])</answer>"),
        |thought| format!("{thought}\nclick('12')"),
        |thought| format!("{thought}\nAction: go east"),
        |thought| format!(r#"{{"musing": "{thought}", "action": "tap", "x": 4}}"#),
        |thought| format!(r#"{{"musing": "{thought}", "action": {{"type": "tap", "x": 4}}}}"#),
    ];
    for form in forms {
        let chat = chat().times(8, |chat, n| chat.says(&form(thought(n)), "You are in a cellar."));
        assert_eq!(chat.ladder(), PLAINEST, "{}", form(String::new()));
    }
    let output = |n| json!({"state": {"memory": thought(n), "goal": thought(n + 1)}, "action": [{"tap": {"x": 4}}]});
    assert_eq!(chat().times(8, |chat, n| chat.call("Output", &output(n), CHECKOUT)).ladder(), PLAINEST);
}

#[test]
fn prose_after_the_action_is_its_argument() {
    let reply = |n| format!(r#"{{"action": "mail", "body": "{}"}}"#, thought(n));
    assert_eq!(chat().times(20, |chat, n| chat.says(&reply(n), "Sent.")).ladder(), QUIET);
}

#[test]
fn page_in_a_message_after_the_call_is_its_result() {
    let run = |page: fn(usize) -> String| {
        chat().times(12, |chat, n| {
            let (reply, returned) = exchange("", &[("click", &json!({"mark": 4}), "")]);
            chat.step((reply, Returned { user: vec![page(n).into()], ..returned }))
        })
    };
    assert_eq!(run(|_| CHECKOUT.to_owned()).halt(), Some((9, "repeat")));
    let paging = run(|n| format!("{CHECKOUT}\nItems from {}", n * 20));
    assert_eq!((paging.ladder(), paging.steps[11].step.speaker), (QUIET, Speaker::Nobody));
}

#[test]
fn new_bytes_of_a_screenshot_are_weak_evidence() {
    let run = |text: &'static str, image: fn(usize) -> usize, key: fn(usize) -> usize| {
        chat().times(70, |chat, n| {
            let (reply, mut returned) = exchange("", &[("press", &json!({"key": word(key(n))}), text)]);
            returned.results[0].media = Some(Fingerprint::of(word(image(n))));
            chat.step((reply, returned))
        })
    };
    assert_eq!(run("", |_| 0, |_| 0).halt(), Some((8, "repeat")));
    assert_eq!(run(CHECKOUT, |n| n, |_| 0).halt(), Some((8, "repeat")));
    assert_eq!(run("Pressed.", |n| n, |_| 0).halt(), Some((60, "poll")));
    assert_eq!(run("", |n| n, |n| n / 2 % 3).ladder(), QUIET);
}

/// A page of `rows` numbered links.
fn links(rows: usize) -> String {
    (0..rows).map(|row| format!("[{row}]<a>{}</a>\n", word(row))).collect::<Vec<_>>().concat()
}

fn clicks(page: impl Fn(usize) -> String) -> Chat {
    chat().times(12, |chat, n| chat.call("click", &json!({"on": "Save"}), &page(n)))
}

#[test]
fn harness_tally_of_the_elements_is_no_news_but_other_counts_are() {
    let page =
        |shown: usize| move |n: usize| format!("2 links, {shown} shown, {} in all\n{}", 90 + n * n % 23, links(20));
    assert_eq!(clicks(page(20)).ladder(), [Some(4), Some(5), Some(8)]);
    assert_eq!(clicks(page(21)).ladder(), QUIET);
}

#[test]
fn word_of_waiting_on_a_full_page_does_not_make_a_click_a_poll() {
    assert_eq!(clicks(|_| links(60) + "Waiting for reply").halt(), Some((8, "repeat")));
    assert_eq!(clicks(|_| links(3) + "Waiting for reply").ladder(), QUIET);
}

#[test]
fn money_beside_a_budget_is_a_counter() {
    let chat = chat().times(16, |chat, n| {
        let spent = format!("You have used ${}.17, and have ${}.83 to go.", 3 * n, 99 - 3 * n);
        chat.call("click", &json!({"on": word(n.min(5))}), &format!("{spent}\n{CHECKOUT}"))
    });
    assert_eq!(chat.halt(), Some((12, "repeat")));
}

#[test]
fn marks_before_the_models_words_go_with_them() {
    let chat = chat().times(12, |chat, n| {
        let history = (1..=n).map(|n| format!("[x] {n}: [x] {n}: {}\n", thought(n))).collect::<Vec<_>>().concat();
        chat.says(&format!("{}\nAction: press", thought(n)), &format!("{history}{CHECKOUT}"))
    });
    assert!(matches!(chat.halt(), Some((..=10, "repeat"))));
}

#[test]
fn long_way_back_is_not_halted_but_pacing_is() {
    let walk = |room: fn(usize) -> usize| {
        chat().times(40, |chat, n| {
            let way = if room(n) > room(n - 1) { "east" } else { "west" };
            chat.says(&format!("Action: {way}"), &format!("Observation: {}", listing(room(n) * 9..room(n) * 9 + 3)))
        })
    };
    assert_eq!(walk(|n| n.min(40 - n)).ladder()[1..], [None, None]);
    assert!(walk(|n| (n % 6).min(6 - n % 6)).halt().is_some());
}
