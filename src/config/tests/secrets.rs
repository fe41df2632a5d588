use crate::config::{Config, Source};

fn load(toml: &str) -> Result<Config, String> {
    let variables = [("KEY", "se${sa}me"), ("BLANK", ""), ("HOOK", "http://hooks.test/token")];
    let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let source = Source { file: Some("test.toml".into()), variables, ..Source::default() };
    source.load_content(toml.as_bytes()).map(|snapshot| snapshot.settings).map_err(|error| error.to_string())
}

fn admin_secret(written: &str) -> Result<String, String> {
    Ok(load(&format!("admin.secret = '{written}'"))?.admin.secret.unwrap().expose().to_owned())
}

#[test]
fn a_variable_is_filled_into_every_secret_once() {
    let toml =
        "admin.secret = '${KEY}'\nstore.url = 'redis://:${KEY}@h'\nwebhooks = [{ url = '${HOOK}', secret = '${KEY}' }]";
    let settings = load(toml).unwrap();
    let secrets = [&settings.admin.secret, &settings.store.url, &settings.webhooks[0].secret];
    assert_eq!(secrets.map(|it| it.as_ref().unwrap().expose()), ["se${sa}me", "redis://:se${sa}me@h", "se${sa}me"]);
    assert_eq!(settings.webhooks[0].url.uri(), "http://hooks.test/token");
}

#[test]
fn a_secrets_file_reads_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let saved: [&[u8]; 4] = [b"key", b"key\n", b"\xef\xbb\xbfkey\r\n", b"\xff\xfek\0e\0y\0\r\0\n\0"];
    for bytes in saved {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(admin_secret(&format!("${{file:{}}}", file.path().display())).unwrap(), "key");
    }
}

#[test]
fn other_dollar_signs_are_text() {
    for (written, secret) in [("pa$$word", "pa$$word"), ("$ecret", "$ecret"), ("a$${KEY}", "a${KEY}")] {
        assert_eq!(admin_secret(written).unwrap(), secret);
    }
}

#[test]
fn a_reference_that_leads_nowhere_is_never_the_secret() {
    let cases = [
        ("${ABSENT}", "the variable ABSENT is not set"),
        ("${BLANK}", "BLANK is empty"),
        ("${file:absent}", "cannot read absent: No such file"),
        ("${KEY:-default}", "expected ${NAME} or ${file:PATH}"),
        ("${KEY", "expected ${NAME} or ${file:PATH}"),
        ("$KEY", "looks like a variable"),
        ("$(KEY)", "looks like a variable"),
    ];
    for (written, cause) in cases {
        let error = admin_secret(written).unwrap_err();
        assert!(error.starts_with(&format!("test.toml: admin.secret: {cause}")), "{error}");
    }
}
