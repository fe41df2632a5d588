use serde_json::{Value, json};

use super::*;

/// A conversation whose one call gave the same result `repeats` times.
fn stuck(repeats: usize) -> Value {
    let step = |number| {
        let id = format!("call_{number}");
        let call = json!({"id": id, "type": "function", "function": {"name": "fetch", "arguments": "{\"page\": 1}"}});
        [
            json!({"role": "assistant", "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": "denied"}),
        ]
    };
    std::iter::once(json!({"role": "user", "content": "Get the café 😀"})).chain((0..repeats).flat_map(step)).collect()
}

fn named(id: impl Into<Value>) -> Value {
    json!({"id": id.into(), "messages": stuck(1)})
}

/// Standard output and standard error.
fn replay(config: &str, format: Format, input: impl AsRef<[u8]>) -> (String, String) {
    report(config, Reporter::new(format, false), input)
}

fn report(config: &str, report: Reporter, input: impl AsRef<[u8]>) -> (String, String) {
    let snapshot = Snapshot::from_toml(config).unwrap();
    let progress = ProgressBar::hidden();
    let mut replay =
        Replayer { judge: Judge::new(&snapshot), report, progress, out: vec![], errors: vec![], all_read: true };
    replay.replay("f", Ok(input.as_ref())).unwrap();
    replay.report.finish(&mut replay.out).unwrap();
    assert_eq!(replay.all_read, replay.errors.is_empty() || replay.errors.ends_with(b"holds no conversation\n"));
    (String::from_utf8(replay.out).unwrap(), String::from_utf8(replay.errors).unwrap())
}

/// The values of one key in the JSON output, and standard error.
fn column(key: &str, config: &str, input: impl AsRef<[u8]>) -> (Value, String) {
    let (out, errors) = replay(config, Format::Json, input);
    (out.lines().map(|line| line.parse::<Value>().unwrap()[key].take()).collect(), errors)
}

fn ids(input: impl AsRef<[u8]>) -> (Value, String) {
    column("id", "", input)
}

#[test]
fn layout_and_encoding_make_no_difference() {
    let (one, two) = (named("é😀"), named(2));
    let lines = format!("{one}\n{two}\n");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for input in [
        format!("{one}{two}").into_bytes(),
        format!("\u{feff}\r\n{one}\r\n\r\n\u{feff}  {two}").into_bytes(),
        format!("{one:#}\n{two:#}").into_bytes(),
        format!("[{one},{two}]").into_bytes(),
        format!("{:#}", json!([one, two])).into_bytes(),
        utf16(&format!("\u{feff}{lines}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{lines}"), u16::to_be_bytes),
    ] {
        assert_eq!(ids(input), (json!(["é😀", 2]), String::new()));
    }
}

#[test]
fn a_conversation_without_an_id_goes_by_its_place() {
    let list = stuck(1);
    assert_eq!(ids(format!("{list}\n\n[{list},{list}]")).0, json!(["f:1", "f:3", "f:3#2"]));
}

#[test]
fn an_id_keeps_its_type_and_its_digits() {
    let (out, _) =
        replay("", Format::Json, "{\"messages\": [], \"id\": [\n  123456789012345678901234567890,\n  \"a b\"\n]}");
    let id = r#"[123456789012345678901234567890,"a b"]"#;
    assert_eq!(out, format!("{{\"id\":{id},\"steps\":0,\"first_warning\":null,\"halt\":null,\"events\":[]}}\n"));
}

#[test]
fn a_line_cut_anywhere_spares_the_lines_after_it() {
    let whole = json!({"id": 1.5, "ok": true, "messages": stuck(1)}).to_string();
    for (cut, newline) in (2..whole.len()).flat_map(|cut| [(cut, "\n"), (cut, "\r\n")]) {
        for after in [vec![], vec![2], vec![2, 3]] {
            let rest: String = after.iter().flat_map(|&id| [newline.to_owned(), named(id).to_string()]).collect();
            let input = [&whole.as_bytes()[..cut], rest.as_bytes()].concat();
            let shown = String::from_utf8_lossy(&input);
            assert_eq!(ids(&input), (json!(after), "f:1: the JSON that starts here is cut short\n".into()), "{shown}");
        }
    }
}

#[test]
fn pretty_printed_json_is_read_up_to_its_fault() {
    let cut = format!("{:#}\n{{\n  \"id\": 2,\n{:#}", named(1), named(3));
    let (ids, errors) = ids(&cut);
    let line = cut.lines().position(|line| line.contains("\"id\": 2")).unwrap();
    let expected = format!(
        "f: nothing from line {line} on can be read: not valid JSON: key must be a string at line {}, column 1\n",
        line + 2
    );
    assert_eq!((ids, errors), (json!([1]), expected));
}

#[test]
fn each_bad_line_is_reported_with_its_cause() {
    let text = format!("hello\n{{\"messages\": [1,]}}\n{{\"id\": 1}}\n{}\n", named(4));
    let (ids, errors) = ids([text.as_bytes(), b"{\"messages\": [], \"id\": \"caf\xe9\"}"].concat());
    assert_eq!(ids, json!([4]));
    assert_eq!(
        errors,
        "f:1: not valid JSON: expected value at line 1, column 1\n\
         f:2: not valid JSON: expected value at line 2, column 17\n\
         f:3: this is in no known format; expected a request or a list of messages of the OpenAI, \
         Anthropic, Gemini or Ollama API, an ATIF trajectory, or a log of Claude Code, Codex, Gemini CLI, OpenCode or \
         mini-swe-agent\n\
         f:5: not valid UTF-8 after 27 bytes; save the file as UTF-8\n"
    );
}

#[test]
fn an_array_that_never_closes_is_reported() {
    assert_eq!(
        ids(format!("[\n{},\n", named(1))),
        (json!([1]), "f:1: the list that starts here is cut short\n".into())
    );
}

#[test]
fn an_id_is_printed_the_same_however_it_was_escaped() {
    let line = |id: &str| replay("", Format::Json, format!(r#"{{"id": "{id}", "messages": []}}"#));
    assert_eq!(line(r"\u00e9"), line("é"));
}

#[test]
fn an_empty_file_is_pointed_out() {
    assert_eq!(ids("\n"), (json!([]), "f: this holds no conversation\n".into()));
}

#[test]
fn a_file_that_is_no_text_gets_one_line_of_advice() {
    for input in [&b"PK\x03\x04\0\n\x01\n\x02"[..], b"{\0}\0\n\0{\0}\0"] {
        assert_eq!(
            ids(input).1,
            "f: this is not UTF-8 text; if it is compressed, decompress it, or else save it as UTF-8\n"
        );
    }
}

#[test]
fn conversations_are_whole_wherever_a_read_ends() {
    for padding in (64 << 10) - 40..64 << 10 {
        let input =
            format!("{}{{\"id\": -1.5e3, \"ok\": true, \"messages\": [], \"a\": \"\\u00e9\"}}", " ".repeat(padding));
        assert_eq!(ids(input), (json!([-1500.0]), String::new()));
    }
}

#[test]
fn a_policy_that_matches_the_model_applies() {
    let config = "[[policies]]\nname = 'short'\nmatch.model = 'small-*'\nbudget.steps = 2";
    let body = |model| json!({"model": model, "messages": stuck(9)});
    assert_eq!(column("halt", config, format!("{}{}", body("small-1"), body("large-1"))).0, json!([2, 8]));
}

#[test]
fn text_shows_each_incident_and_the_total() {
    let input = format!("{}\n{}\n{}", json!({"id": "run\u{1b}[2J", "messages": stuck(20)}), stuck(4), stuck(2));
    insta::assert_snapshot!(replay("", Format::Text, input).0);
}

fn explained(config: &str, input: &Value) -> Value {
    report(config, Reporter::new(Format::Json, true), input.to_string()).0.parse().unwrap()
}

/// A conversation of shell commands and their results, which ends with an answer.
fn commands(steps: impl Iterator<Item = (String, &'static str)>) -> Value {
    let step = |(command, result): (String, &str)| {
        let function = json!({"name": "bash", "arguments": json!({"command": command}).to_string()});
        [
            json!({"role": "assistant", "tool_calls": [{"function": function}]}),
            json!({"role": "tool", "content": result}),
        ]
    };
    let (task, answer) = (json!({"role": "user", "content": "Go."}), json!({"role": "assistant", "content": "Done."}));
    std::iter::once(task).chain(steps.flat_map(step)).chain([answer]).collect()
}

#[test]
fn explanation_shows_each_step_with_its_reason_and_counts() {
    insta::assert_snapshot!(report("", Reporter::new(Format::Text, true), stuck(9).to_string()).0);
}

#[test]
fn trace_has_an_entry_for_every_step() {
    let line = explained("", &commands(std::iter::repeat_n(("make".to_owned(), "Error 2"), 2)));
    let expected = json!([
        {"step": 1, "progress": true, "reason": "new_output"},
        {"step": 2, "progress": false, "reason": "same_result"},
        {"step": 3, "progress": null, "reason": "no_call"},
    ]);
    let trace = line["trace"].as_array().unwrap();
    let judged = |step: &Value| json!({"step": step["step"], "progress": step["progress"], "reason": step["reason"]});
    assert_eq!((trace.iter().map(judged).collect::<Value>(), &line["suggestion"]), (expected, &Value::Null));
    assert!(trace[0]["score"].as_f64() < trace[1]["score"].as_f64() && trace[2]["score"].is_number());
    assert_eq!(trace[1]["averages"].as_array().unwrap().len(), line["signals"].as_array().unwrap().len());
}

#[test]
fn pasted_suggestion_lets_the_run_go_on() {
    let cycle = commands((0..30).map(|step| (format!("./{}", ["a", "b", "c"][step % 3]), "Error: no")));
    let polls = commands((0..70).map(|_| ("sleep 5; ls".to_owned(), "part.tmp")));
    let cases = [
        ("", stuck(20), "[tools.\"fetch\"]\nhalt = 24\n"),
        ("", stuck(8), "[tools.\"fetch\"]\nhalt = 16\n"),
        ("", polls, "[commands.\"ls\"]\nhalt = 74\n"),
        ("", cycle, "[commands.\"./a\"]\nhalt = 14\n"),
        ("[[policies]]\nname = 'all'\n", stuck(20), "[policies.tools.\"fetch\"]\nhalt = 24\n"),
    ];
    for (config, run, start) in cases {
        let suggestion = explained(config, &run)["suggestion"].as_str().unwrap().to_owned();
        assert!(suggestion.starts_with(start), "{suggestion}");
        let events = explained(&format!("{config}{suggestion}"), &run)["events"].take();
        assert!(events.as_array().unwrap().iter().all(|event| event["action"] == "warn"), "{events}");
    }
    assert_eq!(explained("budget.steps = 2", &stuck(2))["suggestion"], "[budget]\nsteps = 4\n");
}

#[test]
fn history_that_holds_a_halts_message_shows_that_halt() {
    let mut messages = json!(stuck(5));
    messages.as_array_mut().unwrap().push(json!({"role": "assistant", "content": "[loopfuse] Halted: a loop."}));
    let log = json!({"messages": messages});
    let line = explained("", &log);
    assert_eq!(line["halt"], 5);
    assert!(line["suggestion"].as_str().unwrap().ends_with("halt = 16\n"), "{line}");
    assert_eq!(explained(line["suggestion"].as_str().unwrap(), &log)["halt"], Value::Null);
}

#[test]
fn calls_that_the_hook_denied_are_no_progress_and_show_its_halt() {
    let mut messages = json!(stuck(7));
    let mut results = messages.as_array_mut().unwrap().iter_mut().rev().filter(|message| message["role"] == "tool");
    results.next().unwrap()["content"] = "[loopfuse] Halted: a loop.".into();
    results.next().unwrap()["content"] = "Hook error: [loopfuse] A loop. This call was not run.".into();
    let line = explained("", &json!({"messages": messages}));
    assert_eq!((&line["steps"], &line["halt"]), (&json!(5), &json!(5)));
    assert!(line["suggestion"].as_str().unwrap().ends_with("halt = 16\n"), "{line}");
}

#[test]
fn checkpoint_shows_its_halt_unless_the_settings_now_allow_the_run() {
    let checkpoint = |steps, halt: Value| json!({"id": "c", "status": "halted", "saved_at": "", "halt": halt, "request": {"messages": stuck(steps)}});
    let of_first_release = checkpoint(5, Value::Null);
    let line = explained("", &of_first_release);
    assert_eq!((&line["id"], &line["halt"]), (&json!("c"), &json!(5)));
    assert_eq!(explained(line["suggestion"].as_str().unwrap(), &of_first_release)["halt"], Value::Null);

    let by_budget = explained("", &checkpoint(2, json!({"detector": "budget", "reason": "It is used up."})));
    assert_eq!(
        by_budget["events"],
        json!([{"step": 2, "detector": "budget", "action": "halt", "reason": "It is used up."}])
    );
}

#[test]
fn an_endless_conversation_is_given_up_at_the_limit() {
    let endless = (&b"[\""[..]).chain(io::repeat(b'x'));
    let error = records::JsonValues::new(endless, 1 << 20).next().unwrap_err().to_string();
    assert!(error.starts_with("the conversation at line 1 is larger than 1 MiB"), "{error}");
}
