//! Fills in `${NAME}` and `${file:PATH}` in the settings that hold secrets.

use std::path::Path;

use serde_json::Value;

use super::error::Problem;
use super::file;
use super::layers::Tree;

const SYNTAX: &str = "expected ${NAME} or ${file:PATH}; write $${ for the characters themselves";

/// Replaces every reference in the secrets of `tree`. One that leads nowhere is an error, and never the secret itself.
pub(super) fn fill_in(tree: &mut Tree, variables: &[(String, String)]) -> Result<(), Problem> {
    for (section, key) in [
        ("admin", "secret"),
        ("admin", "read_secret"),
        ("guardrail", "secret"),
        ("store", "url"),
        ("reviewer", "api_key"),
    ] {
        if let Some(Value::String(secret)) = tree.get_mut(section).and_then(|section| section.get_mut(key)) {
            *secret = filled(secret, variables).map_err(|why| Problem::at(&format!("{section}.{key}"), why))?;
        }
    }
    let policies = tree.get_mut("policies").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, policy) in policies.enumerate() {
        if let Some(Value::String(secret)) = policy.pointer_mut("/reviewer/api_key") {
            let blame = |why| Problem::at("reviewer.api_key", why).within("policies", index);
            *secret = filled(secret, variables).map_err(blame)?;
        }
    }
    let webhooks = tree.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
    for (index, webhook) in webhooks.enumerate() {
        for key in ["url", "secret"] {
            if let Some(Value::String(secret)) = webhook.get_mut(key) {
                *secret = filled(secret, variables).map_err(|why| Problem::at(key, why).within("webhooks", index))?;
            }
        }
    }
    Ok(())
}

fn filled(secret: &str, variables: &[(String, String)]) -> Result<String, String> {
    if is_reference_in_another_style(secret) {
        return Err("looks like a variable that was not filled in; write ${NAME}".to_owned());
    }
    let (mut filled, mut rest) = (String::new(), secret);
    while let Some((before, after)) = rest.split_once("${") {
        filled.push_str(before);
        if before.ends_with('$') {
            filled.push('{');
            rest = after;
        } else {
            let (reference, after) = after.split_once('}').ok_or(SYNTAX)?;
            filled.push_str(&look_up(reference, variables)?);
            rest = after;
        }
    }
    Ok(filled + rest)
}

/// The value without the white space around it, such as the line break that ends a file.
fn look_up(reference: &str, variables: &[(String, String)]) -> Result<String, String> {
    let (source, value) = if let Some(path) = reference.strip_prefix("file:") {
        (path, file::read_text(Path::new(path)).map_err(|error| format!("cannot read {path}: {error}"))?)
    } else if is_name(reference) {
        let set = variables.iter().find(|(name, _)| name == reference);
        (reference, set.ok_or_else(|| format!("the variable {reference} is not set"))?.1.clone())
    } else {
        return Err(SYNTAX.to_owned());
    };
    match value.trim() {
        "" => Err(format!("{source} is empty")),
        value => Ok(value.to_owned()),
    }
}

/// A shell's `$NAME` or Kubernetes' `$(NAME)`, which anyone who has seen the file could guess.
fn is_reference_in_another_style(secret: &str) -> bool {
    let name = secret.strip_prefix('$').map(|rest| rest.trim_start_matches('(').trim_end_matches(')'));
    name.is_some_and(|name| is_name(name) && !name.contains(char::is_lowercase))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
