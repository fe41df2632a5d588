//! Profiles of shell commands.

use super::*;

fn ladder(config: &str, command: &str) -> Ladder {
    configured(config).unwrap().times(60, |chat, _| chat.bash(command, "web 0/3 replicas")).ladder()
}

#[test]
fn command_that_is_named_a_wait_is_a_poll_wherever_it_stands_in_a_script() {
    let config = "commands.'./deployctl get *'.kind = 'wait'";
    for command in
        ["./deployctl get web", "cd ops &&  ./deployctl  get web | head", "ENV=prod timeout 60 ./deployctl get web"]
    {
        assert_eq!(ladder(config, command), [Some(20), None, Some(60)], "{command}");
    }
    assert_eq!(ladder(config, "./deployctl restart web"), PLAINEST);
}

#[test]
fn the_most_specific_pattern_sets_a_commands_thresholds() {
    let config = "commands.'./deployctl *' = { warn = 5, halt = 6 }\ncommands.'./deployctl get *'.halt = 0";
    assert_eq!(ladder(config, "./deployctl get web"), [Some(5), None, None]);
    assert_eq!(ladder(config, "./deployctl restart web"), [Some(5), None, Some(6)]);
}

#[test]
fn profile_that_cannot_work_is_named() {
    assert_eq!(
        configured("commands.make.halt = 1").err().unwrap(),
        "commands.make.halt: must be 2 or more, or 0 for never"
    );
}
