//! Finds the action in the reply of an agent that writes its calls as text.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::action::{first_keyed_call, holds_prose};
use super::{Action, Effect, Fingerprint, Knowledge, Sample};

/// A reply of up to this size may be a command with no markup, as in a game.
const BARE_COMMAND_BYTES: usize = 80;
/// So much of a reply with no markup stands for its action on the screen.
const SAMPLED_BYTES: usize = 256;
/// The key or tag that says that a reply is no plain answer.
const ACTION: &str = "action";
/// So many fields beside it may be thoughts.
const MOST_FIELDS: usize = 16;

/// How plainly a reply without structured calls asks for something to be run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Markup {
    /// Not at all, or by a code block amid prose.
    #[default]
    None,
    /// It ends in a code block or a command, as an answer to a human may too.
    Code,
    /// It spells out a call.
    Call,
}

/// The action in `text`. Without any markup, the whole text stands in for it.
pub fn read(text: &str, knowledge: &Knowledge) -> (Action, Markup) {
    let text = text.trim();
    let forms = [python_repr, function_tag, json_call, labelled, element];
    if let Some(action) = forms.iter().find_map(|form| form(text, knowledge)) {
        return (action, Markup::Call);
    }
    if let Some(action) = note(text, knowledge) {
        return (action, Markup::None);
    }
    let Some((block, after)) = last_block(text, "```", "```").or_else(|| last_block(text, "<code>", "</code>")) else {
        if let Some(command) = closing_command(text, knowledge) {
            return (Action::of_value("", command.into(), knowledge), Markup::Code);
        }
        // All replies without an action share one shape, so that rewording is no progress. A short line may be a command.
        let call = Fingerprint::of(text);
        let other_details = if text.len() <= BARE_COMMAND_BYTES { call } else { Fingerprint::default() };
        return (
            Action {
                call,
                other_details,
                sample: Sample::of_text(&text[..text.floor_char_boundary(SAMPLED_BYTES)]),
                ..Action::default()
            },
            Markup::None,
        );
    };
    let language = block.split_once('\n').filter(|(language, _)| is_name(language));
    let code = language.map_or(block, |(_, code)| code).trim();
    let markup = if matches!(after.trim_start(), "" | "<end_code>") { Markup::Code } else { Markup::None };
    (Action::of_value("", code.into(), knowledge), markup)
}

/// The command that follows a reply's thoughts: in a tag that names an action, after `Action:`, or a function call alone
/// in the last line or element.
fn closing_command<'a>(text: &'a str, knowledge: &Knowledge) -> Option<&'a str> {
    let keys = &knowledge.built_in.written.commands;
    let in_tag = |piece: &'a str| {
        let (tag, content) = piece.split_once('>')?;
        let tag = tag.trim_matches('|').to_ascii_lowercase();
        (tag == ACTION || keys.contains(&tag)).then_some(content)
    };
    let labelled = || after_label(text).filter(|rest| !rest.trim().contains('\n'));
    let last_piece = || {
        let in_element = text.strip_suffix('>').and_then(|text| text.rsplit_once("</"));
        let in_element = in_element.and_then(|(inner, name)| inner.rsplit_once(&format!("<{name}>")));
        in_element.map(|(_, content)| content).or(text.lines().next_back()).map(str::trim)
    };
    let is_function_call =
        |piece: &&str| piece.ends_with(')') && piece.split_once('(').is_some_and(|(name, _)| is_name(name));
    let command = text.rsplit('<').find_map(in_tag).or_else(labelled).or_else(|| last_piece().filter(is_function_call));
    command.map(str::trim).filter(|command| !command.is_empty())
}

/// What the last block holds, and what follows it.
fn last_block<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    let end = find_last(text, close)?;
    let start = find_last(&text[..end], open)?;
    Some((&text[start + open.len()..end], &text[end + close.len()..]))
}

fn find(text: &str, mark: &str) -> Option<usize> {
    memmem::find(text.as_bytes(), mark.as_bytes())
}

/// Searching forwards is the faster way, even for the last match.
fn find_last(text: &str, mark: &str) -> Option<usize> {
    memmem::find_iter(text.as_bytes(), mark).last()
}

/// Only what looks like a tool's name may be kept and shown as one.
fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// `Calling tools:` and a Python list of calls, each with a fresh id.
fn python_repr(text: &str, knowledge: &Knowledge) -> Option<Action> {
    let start = find(text, "Calling tools:\n[")?;
    let calls = text[start..].split("{'id': ").filter_map(|call| call.split_once("'function': {'name': '"));
    let calls: Vec<_> = calls.map(|(_, call)| call).collect();
    let (name, _) = calls.first()?.split_once('\'').filter(|(name, _)| is_name(name))?;
    Some(Action::of_value(name, calls.concat().into(), knowledge))
}

/// `<function=name><parameter=key>value</parameter>`, or the same with `<invoke name="…">`.
fn function_tag(text: &str, knowledge: &Knowledge) -> Option<Action> {
    let (start, open) = ["<function=", "<invoke name="].iter().find_map(|open| Some((find(text, open)?, open)))?;
    let (name, body) = text[start + open.len()..].split_once('>')?;
    let name = Some(name.trim_matches('"')).filter(|name| is_name(name))?;
    let mut fields = Map::new();
    for (key, value) in body.split("<parameter").skip(1).filter_map(|parameter| parameter.split_once('>')) {
        let key = key.trim_start_matches(" name").trim_matches(['=', '"']);
        let value = value.split_once("</parameter>").map_or(value, |(value, _)| value);
        // A second call's arguments must not replace the first's.
        let key = if fields.contains_key(key) { format!("{key}{}", fields.len()) } else { key.to_owned() };
        fields.insert(key, value.into());
    }
    let action = if fields.is_empty() {
        Action::new(name, body.split_once("</").map_or(body, |(arguments, _)| arguments), knowledge)
    } else {
        Action::of_value(name, Value::Object(fields), knowledge)
    };
    Some(action)
}

/// A JSON object that names a tool or lists commands: the whole reply, in `<tool_call>` tags, or in a code block.
fn json_call(text: &str, knowledge: &Knowledge) -> Option<Action> {
    let tagged = || find(text, "<tool_call>").and_then(|start| text.get(start + text[start..].find('{')?..));
    let fenced = || last_block(text, "```", "```").and_then(|(block, _)| block.strip_prefix("json"));
    let json = text.starts_with('{').then_some(text).or_else(tagged).or_else(fenced)?;
    let Value::Object(mut fields) = serde_json::Deserializer::from_str(json).into_iter().next()?.ok()? else {
        return None;
    };
    let lists = &knowledge.built_in.written;
    if let Some(action) = lists.name.iter().find_map(|key| keyed_calls(fields.get(key)?, knowledge)) {
        return Some(action);
    }
    let name =
        lists.name.iter().find_map(|key| Some(fields.get(key)?.as_str()?.to_owned())).filter(|name| is_name(name));
    let action = match (name, lists.arguments.iter().find_map(|key| fields.get(key).cloned())) {
        (Some(name), Some(arguments)) => Action::of_value(&name, arguments, knowledge),
        _ if fields.contains_key(ACTION) && !lists.commands.iter().any(|key| fields.contains_key(key)) => {
            among_thoughts(json, fields, knowledge)?
        }
        _ => match lists.commands.iter().find_map(|key| fields.remove(key))? {
            Value::Array(commands) if commands.is_empty() => {
                Action { effect: Effect::Idles, ..Action::of_value("", "wait".into(), knowledge) }
            }
            Value::Array(commands) => Action::of_value("", script(&commands, knowledge), knowledge),
            command => Action::of_value("", command, knowledge),
        },
    };
    Some(action)
}

/// The action in the `fields` of `json`, with its arguments beside it. Prose that the model wrote before it is thought,
/// and so is any beside an action that holds its own arguments.
fn among_thoughts(json: &str, mut fields: Map<String, Value>, knowledge: &Knowledge) -> Option<Action> {
    let place = |key: &str| find(json, &format!("\"{key}\""));
    let action = fields.remove(ACTION).filter(|action| !action.is_null())?;
    let action_at = place(ACTION);
    let thoughts: Vec<_> = fields
        .iter()
        .take(MOST_FIELDS)
        .filter(|(key, value)| holds_prose(value) && (!action.is_string() || place(key) < action_at))
        .map(|(key, _)| key.clone())
        .collect();
    fields.retain(|key, _| !thoughts.contains(key));
    if let Some(name) = action.as_str().filter(|name| is_name(name)) {
        return Some(Action::of_value(name, Value::Object(fields), knowledge));
    }
    fields.insert(ACTION.to_owned(), action);
    Some(Action::of_value("", Value::Object(fields), knowledge))
}

/// A list of calls, of which the first names the tool.
fn keyed_calls(calls: &Value, knowledge: &Knowledge) -> Option<Action> {
    let name = first_keyed_call(calls).filter(|name| is_name(name))?;
    Some(Action::of_value(name, calls.clone(), knowledge))
}

/// A list of commands as one script. An empty one only lets time pass.
fn script(commands: &[Value], knowledge: &Knowledge) -> Value {
    let keys = &knowledge.built_in.arguments.command;
    let line = |command: &Value| {
        let text = command.as_str().or_else(|| keys.iter().find_map(|key| command.get(key)?.as_str()));
        text.map_or_else(|| command.to_string(), str::to_owned)
    };
    let script = commands.iter().map(line).collect::<Vec<_>>().join("\n");
    if script.trim().is_empty() { "wait".into() } else { script.into() }
}

/// A note to self, such as `think[…]`.
fn note(text: &str, knowledge: &Knowledge) -> Option<Action> {
    let text = text.trim_start_matches(['>', ' ']);
    let opens = |name: &&String| text.strip_prefix(name.as_str()).is_some_and(|rest| rest.starts_with(['[', ':']));
    let name = knowledge.built_in.written.notes.iter().find(opens)?;
    (!text.contains('\n')).then(|| Action::of_value(name, text.into(), knowledge))
}

/// What follows the last `Action:` or `Action 3:` that opens a line.
fn after_label(text: &str) -> Option<&str> {
    let labels = memmem::find_iter(text.as_bytes(), "Action").filter(|&at| at == 0 || text[..at].ends_with('\n'));
    let is_numbering = |letter: char| letter == ' ' || letter.is_ascii_digit();
    labels.filter_map(|at| text[at + "Action".len()..].trim_start_matches(is_numbering).strip_prefix(':')).last()
}

/// A line `Action: name`, then `Action Input: …`; or `Action: name[input]`.
fn labelled(text: &str, knowledge: &Knowledge) -> Option<Action> {
    let rest = after_label(text)?.trim_start();
    if let Some(action) = json_call(rest, knowledge) {
        return Some(action);
    }
    let (name, arguments) = rest.split_once("Action Input:").or_else(|| rest.split_once(['[', '(']))?;
    is_name(name.trim()).then(|| Action::new(name.trim(), arguments, knowledge))
}

/// A closing XML element that is named like a tool, with an element per argument.
fn element(text: &str, knowledge: &Knowledge) -> Option<Action> {
    let (inner, name) = text.strip_suffix('>')?.rsplit_once("</")?;
    if !is_name(name) || knowledge.tools.find(name).get(|profile| profile.kind).is_none() {
        return None;
    }
    let start = inner.find(&format!("<{name}>"))?;
    let body = inner[start + name.len() + 2..].trim();
    let (mut fields, mut rest) = (Map::new(), body);
    while let Some((key, after)) = rest.strip_prefix('<').and_then(|rest| rest.split_once('>'))
        && let Some((value, after)) = after.split_once(&format!("</{key}>"))
        && !fields.contains_key(key)
    {
        fields.insert(key.to_owned(), value.into());
        rest = after.trim_start();
    }
    let arguments = if rest.is_empty() { Value::Object(fields) } else { body.into() };
    Some(Action::of_value(name, arguments, knowledge))
}
