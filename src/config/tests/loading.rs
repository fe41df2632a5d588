use std::time::Duration;

use super::{load, refusal};
use crate::config::{Flags, Snapshot, Source};
use crate::policy::Mode;

fn source(file: &str, variables: &[(&str, &str)]) -> Source {
    let variables = variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    Source { file: Some(file.into()), variables, ..Source::default() }
}

fn from_variables(variables: &[(&str, &str)]) -> Result<Snapshot, String> {
    source("test.toml", variables).load_content(b"").map_err(|error| error.to_string())
}

#[test]
fn no_file_is_needed() {
    let snapshot = Source::default().load().unwrap();
    assert_eq!(snapshot.settings.listen.to_string(), "127.0.0.1:8484");
    assert_eq!(snapshot.settings.admin.listen.to_string(), "127.0.0.1:9484");
    assert_eq!(snapshot.default_policy().settings.mode, Mode::Enforce);
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let mut source = source("test.toml", &[("LOOPFUSE_LISTEN", "2"), ("LOOPFUSE_ADMIN__LISTEN", "localhost:2")]);
    source.flags = Flags { listen: Some("[::1]:3".into()), ..Flags::default() };
    let settings = source.load_content(b"listen = 1\n[admin]\nlisten = 1\nsecret = 'kept'").unwrap().settings;

    assert_eq!(settings.listen.to_string(), "[::1]:3");
    assert_eq!(settings.admin.listen.to_string(), "127.0.0.1:2");
    assert_eq!(settings.admin.secret.unwrap().expose(), "kept");
}

#[test]
fn variables_are_read_as_their_settings_type() {
    let snapshot = from_variables(&[
        ("LOOPFUSE_ADMIN__SECRET", "007"),
        ("LOOPFUSE_CHECKPOINTS__ENABLED", "true"),
        ("LOOPFUSE_LIMITS__INSPECT_BYTES", "2 MiB"),
        ("LOOPFUSE_SERVER__DRAIN", "1m 5s"),
        ("LOOPFUSE_BUDGET__STEPS", "40"),
        ("LOOPFUSE_WEBHOOKS", r#"[{"url": "http://hooks.test/a"}]"#),
    ])
    .unwrap();

    assert_eq!(snapshot.settings.admin.secret.as_ref().unwrap().expose(), "007");
    assert!(snapshot.settings.checkpoints.enabled);
    assert_eq!(snapshot.settings.limits.inspect_bytes, 2_097_152);
    assert_eq!(snapshot.settings.server.drain, Duration::from_secs(65));
    assert_eq!(snapshot.default_policy().settings.budget.steps, Some(40));
    assert_eq!(snapshot.settings.webhooks[0].url.uri(), "http://hooks.test/a");
}

#[test]
fn variables_that_kubernetes_adds_and_empty_ones_are_ignored() {
    let variables = [
        ("LOOPFUSE_PORT", "tcp://10.0.0.1:8484"),
        ("LOOPFUSE_ADMIN_SERVICE_HOST", "10.0.0.1"),
        ("LOOPFUSE_PORT_8484_TCP_ADDR", "10.0.0.1"),
        ("LOOPFUSE_UPSTREAM", ""),
    ];
    assert_eq!(from_variables(&variables).unwrap().hash, load("").hash);
}

#[test]
fn a_wrong_variable_is_named() {
    let cases = [
        ("LOOPFUSE_MOED", "observe", "unknown variable; did you mean LOOPFUSE_MODE?"),
        ("LOOPFUSE_ADMIN_SECRET", "s", "unknown variable; did you mean LOOPFUSE_ADMIN__SECRET?"),
        ("LOOPFUSE_ADMIN__SECERT", "s", "admin.secert: unknown key; did you mean `secret`?"),
        ("LOOPFUSE_CHECKPOINTS__ENABLED", "maybe", "checkpoints.enabled: expected true or false, found text"),
    ];
    for (name, value, message) in cases {
        assert_eq!(from_variables(&[(name, value)]).unwrap_err(), format!("{name}: {message}"));
    }
}

#[test]
fn a_fault_is_laid_at_the_source_that_made_it() {
    let mut source = source("test.toml", &[("LOOPFUSE_SERVER__WORKERS", "2")]);
    let error = source.load_content(b"server.drain = 'soon'").unwrap_err();
    assert_eq!(error.to_string(), "test.toml: server.drain: expected a duration such as \"30s\" or \"15m\"");

    source.flags.upstream = Some("models.test".into());
    let error = source.load_content(b"upstream = 'http://models.test'").unwrap_err();
    assert_eq!(error.to_string(), "--upstream: upstream: expected a URL that begins with http:// or https://");
}

#[test]
fn a_fault_in_a_file_names_its_key() {
    let cases = [
        ("upstraem = 'x'", "upstraem: unknown key; did you mean `upstream`?"),
        ("[ladder]\nnotise = true", "ladder.notise: unknown key; did you mean `notice`?"),
        ("[log]\ncolour = true", "log.colour: unknown key; expected one of `format`, `level`"),
        ("mode = 'obsreve'", "mode: unknown value; did you mean `observe`?"),
        ("budget.steps = -1", "budget.steps: expected a whole number, not negative or huge"),
        ("limits.conversations = 0", "limits.conversations: must be more than zero"),
        ("server.tls.cert_file = 'c'", "server.tls: the key `key_file` is missing"),
        ("upstream = 'http://h:99999'", "upstream: the URL's port is not a number from 0 to 65535"),
        ("[[webhooks]]\nurl = 'http://h'\naction = []", "webhooks[0].action: unknown key; did you mean `actions`?"),
    ];
    for (toml, message) in cases {
        assert_eq!(refusal(toml), message);
    }
}

#[test]
fn a_missing_file_is_an_error() {
    let error = source("no/such.toml", &[]).load().unwrap_err();
    assert_eq!(error.to_string(), "no/such.toml: cannot read the config file: No such file or directory (os error 2)");
}

#[test]
fn no_error_repeats_a_secret() {
    let cases = [
        ("a.toml", "[admin]\nsecret = hunter2"),
        ("a.toml", "admin = 'hunter2'"),
        ("a.toml", "admin.secret = ['hunter2']"),
        ("a.toml", "store.url = 'http://:hunter2@h'"),
        ("a.toml", "upstream = 'http://me:hunter2@h'"),
        ("a.toml", "[[policies]]\nname = 'a'\nmatch.credential = 'hunter2'"),
        ("a.yaml", "admin:\n  secret: \"hunter2\n"),
        ("a.yaml", "admin:\n  secret: hunter2\n  secret: hunter2\n"),
        ("a.yaml", "admin:\n  secret: *hunter2\n"),
    ];
    for (file, text) in cases {
        let error = source(file, &[]).load_content(text.as_bytes()).unwrap_err().to_string();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn secrets_are_hidden_when_settings_are_shown() {
    let snapshot = load(
        "upstream = 'http://h/v1?key=hunter2'
         admin.secret = 'hunter2'
         store.url = 'redis://:hunter2@h'
         webhooks = [{ url = 'https://h/hunter2', secret = 'hunter2' }]
         policies = [{ name = 'a', match.header.authorization = 'Bearer hunter2' }]",
    );
    let shown = snapshot.shown(snapshot.default_policy());
    assert!(!shown.to_string().contains("hunter2"), "{shown}");
    assert_eq!(shown["upstream"], "http://h/v1?<hidden>");
}

#[test]
fn every_way_of_saving_a_file_loads_alike() {
    let toml = "mode = 'observe'\n[wording]\nhint = '''\na\nb'''\n";
    let yaml = "mode: observe\nadmin:\n  # secret: x\nroutes:\nwording:\n  hint: |-\n    a\n    b\n";
    let expected = load(toml).hash;
    assert_ne!(expected, load("").hash);

    for (name, text) in [("a.toml", toml), ("a.yaml", yaml), ("a.yml", yaml), ("A.YML", yaml), ("config", toml)] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into(), windows.into_bytes(), utf16] {
            assert_eq!(source(name, &[]).load_content(&bytes).unwrap().hash, expected, "{name}");
        }
    }
}

#[test]
fn a_yaml_file_of_comments_gives_the_defaults() {
    assert_eq!(source("a.yaml", &[]).load_content(b"# nothing yet\n").unwrap().hash, load("").hash);
}

#[test]
fn shown_settings_load_back_unchanged() {
    let snapshot = load("mode = 'observe'\nbudget.time = '90m'\n[[policies]]\nname = 'a'\nmatch.model = 'M*'");
    let yaml = serde_saphyr::to_string(&snapshot.shown(snapshot.default_policy())).unwrap();
    assert_eq!(source("a.yaml", &[]).load_content(yaml.as_bytes()).unwrap().hash, snapshot.hash);
}

#[test]
fn only_settings_read_at_start_up_need_a_restart() {
    let changed = load("listen = 1\nmode = 'observe'\nupstream = 'http://h'\nadmin.secret = 's'\nserver.drain = '1s'");
    assert_eq!(changed.settings.needing_restart(&load("").settings), ["listen", "admin"]);
}

#[test]
fn quoted_numbers_and_booleans_are_read() {
    assert_eq!(
        load("budget.steps = '40'\ncheckpoints.enabled = 'true'").hash,
        load("budget.steps = 40\ncheckpoints.enabled = true").hash
    );
}

#[test]
fn yaml_under_another_name_is_told_what_to_do() {
    let refusal = source("config", &[]).load_content(b"mode: observe").unwrap_err().to_string();
    assert!(refusal.ends_with("(if this is YAML, end the file's name with .yaml)"), "{refusal}");
}
