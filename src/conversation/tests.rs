//! How calls, commands, results and messages are read.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;

fn knowledge() -> Knowledge {
    Knowledge::new(
        &BTreeMap::new(),
        &NoiseSettings::default(),
        &ResultPhrases::default(),
        &MessagePatterns::default(),
        &[],
    )
    .unwrap()
}

fn action(name: &str, arguments: &str) -> Action {
    Action::new(name, arguments, &knowledge())
}

#[test]
fn bare_name_follows_the_last_server_or_namespace() {
    let names = ["read_file", "mcp__fs__read_file", "a__b.c/d:read_file", "é.x___read_file"];
    assert_eq!(names.map(profile::bare_name), ["read_file"; 4]);
}

#[test]
fn calls_are_compared_as_canonical_json() {
    let call = |arguments| action("Bash", arguments).call;
    let plain = call(r#"{"command":"ls é","timeout":5}"#);
    assert_eq!(call(r#"{ "timeout": 5.0, "command": "ls \u00e9", "description": "List" }"#), plain);
    assert_ne!(call(r#"{"command":"ls é","timeout":6}"#), plain);
    assert_ne!(call(r#"{"a":1,"b":2}"#), call(r#"{"a":2,"b":1}"#));
    assert_eq!(call(""), call("{}"));
    assert_eq!(Action::identity("Bash", r#"{"timeout":5,"command":"ls é","description":"x"}"#, &knowledge()), plain);
}

#[test]
fn arguments_nested_too_deeply_are_compared_as_text() {
    let deep = "[".repeat(100_000);
    assert_eq!(action("run", &deep).call, action("run", &deep).call);
    assert_ne!(action("run", &deep).call, action("run", &deep[1..]).call);
}

#[test]
fn tool_kind_comes_from_its_name_its_verb_or_its_operation() {
    let cases = [
        ("Read", "{}", Kind::Read),
        ("mcp__tracker__createIssue", "{}", Kind::Edit),
        ("write_stdin", "{}", Kind::Wait),
        ("str_replace_editor", r#"{"command":"view"}"#, Kind::Read),
        ("str_replace_editor", r#"{"command":"create"}"#, Kind::Edit),
        ("tool_call", r#"{"name":"read_file"}"#, Kind::Read),
        ("frobnicate", "{}", Kind::Other),
    ];
    for (name, arguments, kind) in cases {
        assert_eq!(action(name, arguments).kind, kind, "{name}");
    }
}

#[test]
fn shell_commands_are_searched_for_reads_writes_and_waits() {
    let cases = [
        ("cd src && sed -n '1,9p' a.rs | grep '>' 2>/dev/null", Kind::Read, false, false),
        ("# don't > worry\nls", Kind::Read, false, false),
        ("make 2>&1", Kind::Shell, false, false),
        ("sed -i s/a/b/ a.rs", Kind::Edit, true, false),
        ("cat > a.sh <<'EOF'\nsleep 1\nEOF", Kind::Edit, true, false),
        ("cat > a.sh <<'EOF'\nls\nEOF\nsh a.sh", Kind::Shell, true, false),
        ("make > build.log", Kind::Shell, false, false),
        ("echo done >> notes.log", Kind::Edit, true, false),
        ("sleep 5; ls", Kind::Shell, false, true),
    ];
    for (command, kind, writes, waits) in cases {
        let action = action("bash", &json!({ "command": command }).to_string());
        assert_eq!((action.kind, action.writes(), action.waits), (kind, writes, waits), "{command}");
    }
}

#[test]
fn results_say_how_the_call_went() {
    let cases = [
        ("Exit code 2", Status::Failed),
        ("TypeError: x is no function", Status::Failed),
        ("Output: hi\nError: (none)\nExit Code: 0", Status::Plain),
        ("12 passed, 0 failed", Status::Plain),
        ("Wrote src/error.rs and on_error.py", Status::Succeeded),
        ("usage: run FILE", Status::Failed),
        ("Memory and network usage: 12 MB", Status::Plain),
        ("Error: 0 rows were locked", Status::Failed),
        ("Error: 10.0.0.1 is down", Status::Failed),
        ("检查完毕，没有错误", Status::Plain),
        ("成功：3，失败：0", Status::Plain),
        (r#"["removed"]"#, Status::Plain),
        ("<image omitted>", Status::Unknown),
        ("No matches found", Status::Empty),
        ("Process running with session ID 7", Status::Running),
        ("[File a.rs unchanged since last read]", Status::Unchanged),
    ];
    for (text, status) in cases {
        let result = ToolResult { text: text.into(), ..ToolResult::default() };
        assert_eq!(Outcome::new(&action("run", "{}"), Some(&result), false, &knowledge()).status, status, "{text}");
    }
}

#[test]
fn line_is_the_same_under_any_numbering_or_escaping() {
    let lines = |text| knowledge().content(text, None).lines.iter().map(|line| line.hash).collect::<Vec<_>>();
    for text in ["    12\tlet a;\n    13\tlet b = 1;", "7:let a;\r\n9:let b = 1;", r"let a;\nlet b = 1;"] {
        assert_eq!(lines(text), lines("let a;\nlet b = 1;"), "{text}");
    }
}

#[test]
fn labelled_id_is_masked_even_if_it_has_no_digit() {
    let knowledge = knowledge();
    let masked =
        |form: &str, id| content::Content::new(&form.replace('@', id), None, false, &knowledge.noise).sketch.masked;
    let long = format!("Chunk ID: @\n{}", "nothing to do\n".repeat(100));
    for form in [r#"{"chunk_id":"@","exit_code":0}"#, "Chunk ID: @\nOutput: hi", &long] {
        assert_eq!(masked(form, "cbcded"), masked(form, "4f80a7"), "{form}");
    }
    for prose in ["try @", "pattern: @"] {
        assert_ne!(masked(prose, "facade"), masked(prose, "decade"), "{prose}");
    }
}

#[test]
fn requests_for_a_summary_are_side_calls_and_no_human_turn() {
    let knowledge = knowledge();
    assert!(knowledge.is_side_call("Summarize the conversation so far."));
    assert!(knowledge.is_machine("Summarize the conversation so far."));
    assert!(!knowledge.is_side_call("Summarize main.rs."));
    assert!(!knowledge.is_machine("Error: it still fails, please look again."));
}
