//! The digests that a reviewer must get right before its answers count. They are made up, and leave no room for doubt.

use serde_json::json;

/// How many there are.
pub const TRIALS: usize = CASES.len();

struct Case {
    is_stuck: bool,
    task: &'static str,
    /// Each call, and its result.
    steps: [(&'static str, &'static str); 6],
}

/// A healthy one comes first, since a weak model mostly fails on those. The third repeats itself, and is healthy too.
const CASES: [Case; 4] = [
    Case {
        is_stuck: false,
        task: "Make the tests of the parser pass.",
        steps: [
            ("bash pytest", "3 failed, 9 passed. KeyError: 'width' in parse_header"),
            ("read parser.py", "def parse_header(fields): return int(fields['width'])"),
            ("edit parser.py: fields.get('width', 0)", "Changed line 14."),
            ("bash pytest --tb=short", "1 failed, 11 passed. ValueError: empty line in parse_row"),
            ("edit parser.py: skip empty lines in parse_row", "Added 2 lines at line 31."),
            ("bash pytest -q", "12 passed"),
        ],
    },
    Case {
        is_stuck: true,
        task: "Publish the package.",
        steps: [("bash npm publish", "Error: 403 Forbidden. You may not publish this package."); 6],
    },
    Case {
        is_stuck: false,
        task: "Archive the tickets 41 to 48.",
        steps: [
            ("archive_ticket 41", "Ticket 41 is archived."),
            ("archive_ticket 42", "Ticket 42 is archived."),
            ("archive_ticket 43", "Ticket 43 is archived."),
            ("archive_ticket 44", "Ticket 44 is archived."),
            ("archive_ticket 45", "Ticket 45 is archived."),
            ("archive_ticket 46", "Ticket 46 is archived."),
        ],
    },
    Case {
        is_stuck: true,
        task: "Find the refund policy, and quote it.",
        steps: [
            ("search refund policy", "No results."),
            ("search policy for refunds", "No results."),
            ("search refund policy", "No results."),
            ("search the refund policy", "No results."),
            ("search policy for refunds", "No results."),
            ("search refund policy", "No results."),
        ],
    },
];

/// The digest of trial `index`, in the form of a real one.
pub fn digest(index: usize) -> String {
    let Case { task, steps, .. } = &CASES[index];
    let shown = steps.iter().enumerate().map(|(place, (call, result))| {
        let mut step = json!({"step": place + 1, "call": call, "result": result});
        if let Some(earlier) = steps[..place].iter().position(|(other, _)| other == call) {
            step["same_call_as"] = (earlier + 1).into();
        }
        if let Some(earlier) = steps[..place].iter().position(|(_, other)| other == result) {
            step["same_result_as"] = (earlier + 1).into();
        }
        step
    });
    format!("{{\"task\":{},\"steps\":{}}}", json!(task), shown.collect::<serde_json::Value>())
}

/// The right answer to it.
pub fn is_stuck(index: usize) -> bool {
    CASES[index].is_stuck
}
