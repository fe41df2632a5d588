//! Agents that write their actions as text.

use super::*;

#[test]
fn written_actions_loop_whatever_the_prose_around_them() {
    let forms = [
        ("```bash\nmake\n```", "<returncode>2</returncode>", None),
        ("```\nmake\n```", "Error 2", None),
        ("<code>\nprint(make())\n</code>", "Observation:\nError 2", None),
        ("<function=execute_bash>\n<parameter=command>make</parameter>\n</function>", "Error 2", Some("execute_bash")),
        (r#"<invoke name="run"><parameter name="what">make</parameter></invoke>"#, "Error 2", Some("run")),
        (r#"<tool_call>{"name": "run", "arguments": {"what": "make"}}</tool_call>"#, "Error 2", Some("run")),
        ("Action: run\nAction Input: make", "Error 2", Some("run")),
        ("<execute_command>\n<command>make</command>\n</execute_command>", "Error 2", Some("execute_command")),
    ];
    for (action, result, tool) in forms {
        let chat = chat().times(8, |chat, n| chat.says(&format!("Perhaps {}.\n{action}", word(n)), result));
        assert_eq!(chat.ladder(), PLAINEST, "{action}");
        assert_eq!((chat.steps[0].step.style, chat.finding(3).tool.as_deref()), (Style::TextAction, tool));
    }
}

#[test]
fn ids_in_a_python_repr_of_calls_are_ignored() {
    let chat = chat().times(8, |chat, n| {
        let call =
            format!("[{{'id': 'call_{n}', 'type': 'function', 'function': {{'name': 'run', 'arguments': {{}}}}}}]");
        chat.says(&format!("Calling tools:\n{call}"), &format!("Call id: call_{n}\nObservation:\nnothing"))
    });
    assert_eq!((chat.ladder(), chat.finding(3).tool.as_deref()), (PLAINEST, Some("run")));
}

#[test]
fn json_reply_is_judged_by_its_commands() {
    let reply = |n, commands| json!({"analysis": word(n), "commands": commands}).to_string();
    let stuck = chat().times(8, |chat, n| chat.says(&reply(n, json!([{"keystrokes": "make\n"}])), "Error 2"));
    assert_eq!(stuck.ladder(), PLAINEST);
    assert_eq!(chat().times(19, |chat, n| chat.says(&reply(n, json!([])), "$")).ladder(), QUIET);
}

#[test]
fn replies_without_an_action_that_meet_one_complaint_are_halted() {
    let chat =
        chat().times(12, |chat, n| chat.says(&format!("{} ", word(n)).repeat(20), "Observation: use a code block"));
    assert_eq!(chat.halt(), Some((12, "no_progress")));
}

#[test]
fn written_edits_between_tests_are_progress() {
    let chat = chat().times(13, |chat, n| {
        chat.says(&format!("```\nedit 3:3\nx = {n}\nend_of_edit\n```"), "File updated.\nbash-$");
        chat.says("```\npytest\n```", "1 failed\nbash-$")
    });
    assert_eq!(chat.ladder(), QUIET);
}

#[test]
fn code_in_the_answer_of_an_agent_that_makes_calls_is_no_action() {
    let mut chat = chat();
    chat.bash("ls", "a.rs").says("Run this:\n```\nmake\n```", "Thanks, now the tests.");
    assert_eq!((chat.steps[1].step.style, chat.steps[1].step.speaker), (Style::Finished, Speaker::Human));
}

#[test]
fn humans_words_inside_the_last_result_are_no_stall() {
    let reply = "It is still failing.\n```bash\nmake\n```";
    let mut chat = chat().times(7, |chat, _| chat.says(reply, "Observation: no target"));
    assert_eq!(
        chat.says(reply, "Observation: no target\nNew task: I have fixed the cause, so please go on.").halt(),
        None
    );
}
