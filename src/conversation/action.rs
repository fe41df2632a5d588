//! A call reduced to its identity and to what it is likely to do.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::profile::{NAME_BYTES, Tool, bare_name, name_words, reportable_name};
use super::shell::{Command, Labels};
use super::terminal::typed_lines;
use super::token::{Class, Tokens, mix};
use super::words::Words;
use super::{Call, CommandProfile, Fingerprint, Kind, Knowledge, Sample};

/// So much of a call's text is read word by word.
const READ_BYTES: usize = 512;
/// A call with more numbers than this points at no element of a page.
const MOST_NUMBERS: usize = 16;

/// One call, structured or written as text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "the facts are independent of each other")]
pub struct Action {
    /// The tool's name; empty for an action written as bare code.
    pub tool: String,
    /// The hash of the call's id.
    pub id: Fingerprint,
    /// The tool and the arguments that identify the call.
    pub call: Fingerprint,
    /// The same without the numbers that act as cursors, limits or delays.
    pub shape: Fingerprint,
    pub kind: Kind,
    pub effect: Effect,
    /// The call sleeps or waits.
    pub waits: bool,
    /// The same call is meant to give a new result each time.
    pub advances: bool,
    /// The operator has said so, and has set no count at which it halts. Even an equal result is then work done.
    pub always_advances: bool,
    /// It is a note to self: it changes nothing, and its remarks are its content.
    pub is_note: bool,
    /// The path that is read, searched or edited.
    pub target: Option<Fingerprint>,
    /// The target is searched or listed, and not shown.
    pub searches: bool,
    /// The words of the call, which are nothing new when its result repeats them.
    pub own_words: Words,
    /// Its words as the screen reads them.
    pub sample: Sample,
    /// What may name its subject and is not among those words: numbers that are no cursors, and the end of a long text.
    pub other_details: Fingerprint,
    /// The file that it writes, as far as that can be told.
    pub written_file: Option<Fingerprint>,
    /// The words of what it searches for, without figures.
    pub query: Words,
    /// How the last lines of its script begin. It is absent where the call is no script.
    pub typed: Option<Words>,
    pub labels: Option<Labels>,
    /// What the operator has said about its commands.
    pub command_profile: CommandProfile,
    /// A short call without its numbers, and those numbers, any of which may be that of an element.
    pub numbered: Option<(Fingerprint, Vec<u32>)>,
}

/// What a call is known to do to the world.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    #[default]
    Unknown,
    /// It changes something.
    Writes,
    /// It only prints its own text.
    OnlyPrints,
    /// It is a call of an unknown tool without arguments, as one that hands over to another agent is.
    HandsOver,
    /// It types nothing, and so only shows the terminal again.
    Idles,
}

impl Action {
    /// Whether the call is known to change something.
    pub fn writes(&self) -> bool {
        self.effect == Effect::Writes
    }

    /// This call, known by the `element` behind each of its numbers that has one.
    pub(super) fn pointing_at(&self, element: impl Fn(u32) -> Option<Fingerprint>) -> Cow<'_, Self> {
        match &self.numbered {
            Some((rest, numbers)) if numbers.iter().any(|&number| element(number).is_some()) => {
                let parts = numbers.iter().map(|&number| element(number).unwrap_or(Fingerprint(number.into())));
                let call = parts.fold(*rest, Fingerprint::then);
                Cow::Owned(Self { call, shape: call, other_details: call, ..self.clone() })
            }
            _ => Cow::Borrowed(self),
        }
    }

    /// Reads a call whose arguments are JSON or free text.
    pub(super) fn new(name: &str, arguments: &str, knowledge: &Knowledge) -> Self {
        Self::of_value(name, parse(arguments), knowledge)
    }

    /// The [`call`](Self::call) that [`new`](Self::new) would give, without the rest of the work.
    pub(super) fn identity(name: &str, arguments: &str, knowledge: &Knowledge) -> Fingerprint {
        let tool = knowledge.tools.find(&name[..name.floor_char_boundary(NAME_BYTES)]);
        Fingerprint::of(name).then(canonical(&identifying(parse(arguments), &tool, knowledge)))
    }

    pub(super) fn of_value(name: &str, arguments: Value, knowledge: &Knowledge) -> Self {
        let short = &name[..name.floor_char_boundary(NAME_BYTES)];
        let (tool, lists) = (knowledge.tools.find(short), &knowledge.built_in.arguments);
        let arguments = identifying(arguments, &tool, knowledge);
        let script = script(&arguments, &lists.command);
        let command = effects(short, &tool, &arguments, script.as_deref(), knowledge);
        // An error may name a tool that was made up.
        let mut words = Words::default();
        if command.kind == Kind::Other {
            name_words(short).for_each(|word| words.push(word));
        }
        let name = Fingerprint::of(name);
        // The numbers in a lookup name what it is about; those in a command, search or path pick a part.
        let slices = command.kind == Kind::Read && (script.is_some() || command.searches || command.target.is_some());
        let other_details = command.query.map_or(Fingerprint::default(), figures);
        let mut shape = Shape { knowledge, slices, words, other_details, left: READ_BYTES };
        let own = knowledge.tools.find_own(short);
        let (advances, halt) = (own.get(|profile| profile.advances), own.get(|profile| profile.halt));
        let written_file = || command.target.map(file_fingerprint).or_else(|| first_file_names(script.as_deref()?));
        Self {
            tool: reportable_name(short).to_owned(),
            id: Fingerprint::default(),
            call: name.then(canonical(&arguments)),
            shape: name.then(Fingerprint(shape.of(&arguments, false))),
            kind: command.kind,
            effect: command.effect,
            waits: command.waits,
            advances: command.advances,
            always_advances: command.profile.advances.or(advances) == Some(true)
                && command.profile.halt.or(halt).is_none(),
            is_note: command.kind == Kind::Read
                && tool.get(|profile| profile.ignore.as_ref()).is_some_and(Vec::is_empty),
            target: command.target.map(file_fingerprint),
            searches: command.searches,
            own_words: shape.words,
            sample: Sample::of_call(short, &arguments),
            other_details: shape.other_details,
            written_file: if command.effect == Effect::Writes { written_file() } else { None },
            query: command.query.map(query_words).unwrap_or_default(),
            typed: script.as_deref().map(typed_lines),
            labels: command.labels,
            command_profile: command.profile,
            numbered: if shape.left > 0 { split_numbers(name, &arguments.to_string()) } else { None },
        }
    }

    /// The command by which a profile would name a call with these `arguments`, if it runs any.
    pub(super) fn main_command(name: &str, arguments: &str, knowledge: &Knowledge) -> Option<String> {
        let is_shell = matches!(knowledge.tools.find(name).get(|profile| profile.kind), Some(Kind::Shell) | None);
        let arguments = is_shell.then(|| parse(arguments))?;
        knowledge.shell.main_command(&script(&arguments, &knowledge.built_in.arguments.command)?)
    }
}

impl Call<'_> {
    /// The tool and all the arguments, however they are spelt. Unlike [`Action::call`], no setting affects it.
    pub fn content(&self) -> Fingerprint {
        Fingerprint::of(&*self.name).then(canonical(&parse(&self.arguments)))
    }
}

fn parse(arguments: &str) -> Value {
    let arguments = arguments.trim();
    match serde_json::from_str(arguments) {
        // Some servers encode the arguments twice.
        Ok(Value::String(inner)) => serde_json::from_str(&inner).unwrap_or(Value::String(inner)),
        Ok(Value::Null) => Value::Object(Map::new()),
        Ok(value) if has_rounded_number(&value) => Value::String(arguments.to_owned()),
        Ok(value) => value,
        Err(_) if arguments.is_empty() => Value::Object(Map::new()),
        Err(_) => Value::String(arguments.to_owned()),
    }
}

/// The arguments that identify a call of `tool`.
fn identifying(mut arguments: Value, tool: &Tool, knowledge: &Knowledge) -> Value {
    if let Value::Object(fields) = &mut arguments {
        // Remarks with nothing beside them are the point of the call.
        let remarks = &knowledge.built_in.arguments.remark[..];
        let remarks = if fields.keys().any(|key| !remarks.contains(key)) { remarks } else { &[] };
        fields.retain(|key, _| tool.identifies(key, remarks));
        // A catch-all tool has a list of the real calls, beside thoughts under any name.
        let lists_calls = fields.get("action").is_some_and(|calls| first_keyed_call(calls).is_some());
        if lists_calls && tool.get(|profile| profile.identity.as_ref().or(profile.ignore.as_ref())).is_none() {
            fields.retain(|key, value| key == "action" || !holds_prose(value));
        }
    }
    arguments
}

/// The tool of the first call in a list such as `[{"click": {"index": 4}}]`, as browser agents write them.
pub(super) fn first_keyed_call(calls: &Value) -> Option<&String> {
    calls.as_array()?.first()?.as_object().filter(|call| call.len() == 1)?.keys().next()
}

/// Whether `value` is or holds a sentence: three words or more, or as much in a script without spaces.
pub(super) fn holds_prose(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            text.split_whitespace().nth(2).is_some()
                || text.chars().filter(|letter| !letter.is_ascii()).nth(7).is_some()
        }
        Value::Array(items) => items.iter().any(holds_prose),
        Value::Object(fields) => fields.values().any(holds_prose),
        _ => false,
    }
}

/// The hash of the tool `name` and its `arguments` without their numbers, and those numbers.
fn split_numbers(name: Fingerprint, arguments: &str) -> Option<(Fingerprint, Vec<u32>)> {
    let (mut rest, mut numbers) = (name, Vec::new());
    for piece in arguments.as_bytes().chunk_by(|one, other| one.is_ascii_digit() == other.is_ascii_digit()) {
        match str::from_utf8(piece).ok().and_then(|digits| digits.parse().ok()) {
            Some(number) => numbers.push(number),
            None => rest = rest.and(piece),
        }
    }
    (1..=MOST_NUMBERS).contains(&numbers.len()).then_some((rest, numbers))
}

/// The command in a call: text, or the words of a program and its arguments.
fn script<'a>(arguments: &'a Value, keys: &[String]) -> Option<Cow<'a, str>> {
    let text = |value: &'a Value| match value {
        Value::String(text) => Some(Cow::Borrowed(text.as_str())),
        Value::Array(items) => match items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?[..] {
            [_, .., "-c" | "-lc" | "-Command" | "/c", script] => Some(Cow::Borrowed(script)),
            // A first item with a space is no program, so each item is a whole command.
            ref all => Some(Cow::Owned(all.join(if all.first()?.contains(' ') { "\n" } else { " " }))),
        },
        _ => None,
    };
    arguments.as_str().map(Cow::Borrowed).or_else(|| keys.iter().find_map(|key| text(arguments.get(key)?)))
}

fn effects<'a>(
    name: &str,
    tool: &Tool,
    arguments: &'a Value,
    script: Option<&'a str>,
    knowledge: &Knowledge,
) -> Command<'a> {
    let lists = &knowledge.built_in.arguments;
    let text = |key: &String| arguments.get(key)?.as_str();
    let operation = tool.get(|profile| profile.operation.as_ref());
    let operation = operation.and_then(|key| text(key).or_else(|| lists.operation.iter().find_map(text)));
    let kind = operation
        .and_then(|operation| knowledge.tools.find(operation).get(|profile| profile.kind))
        .or_else(|| tool.get(|profile| profile.kind));
    let advances = tool.get(|profile| profile.advances);
    let hints = |text: &str| text.len() <= NAME_BYTES && name_words(text).any(|word| knowledge.advancing.has(word));
    if let (Some(Kind::Shell) | None, Some(script)) = (kind, script) {
        let command = knowledge.shell.read(script);
        let hinted = || hints(script) || (kind.is_none() && hints(bare_name(name)));
        let advances = command.profile.advances.or(advances);
        return Command {
            advances: advances.unwrap_or_else(|| command.advances || (command.effect != Effect::Writes && hinted())),
            ..command
        };
    }
    let carries_content = || lists.content.iter().any(|key| arguments.get(key).is_some());
    let kind = kind.unwrap_or_else(|| if carries_content() { Kind::Edit } else { Kind::Other });
    let file = tool.get(|profile| profile.target.as_ref()).into_iter().chain(&lists.file).find_map(text);
    let hinted = || hints(operation.unwrap_or(bare_name(name))) || (kind != Kind::Edit && file.is_some_and(hints));
    Command {
        kind,
        effect: match kind {
            Kind::Edit => Effect::Writes,
            Kind::Other if arguments.as_object().is_some_and(Map::is_empty) => Effect::HandsOver,
            _ => Effect::Unknown,
        },
        waits: kind == Kind::Wait || (kind != Kind::Edit && asks_to_wait(arguments)),
        advances: advances.unwrap_or_else(hinted),
        target: file,
        searches: arguments.is_string() || lists.search.iter().any(|key| arguments.get(key).is_some()),
        query: lists.search.iter().find_map(text),
        ..Command::default()
    }
}

fn query_words(query: &str) -> Words {
    let mut words = Words::default();
    let tokens = Tokens::new(&query.as_bytes()[..query.len().min(READ_BYTES)]);
    tokens.filter(|token| token.class != Class::Number).for_each(|token| words.push(token.hash));
    words
}

/// The numbers in a search, which may be the id that is looked for.
fn figures(query: &str) -> Fingerprint {
    let tokens = Tokens::new(&query.as_bytes()[..query.len().min(READ_BYTES)]);
    Fingerprint(tokens.filter(|token| token.class == Class::Number).fold(0, |hash, token| mix(hash, token.hash)))
}

/// The names such as `src/main.rs` in the first line of `script` that has any.
fn first_file_names(script: &str) -> Option<Fingerprint> {
    let is_extension =
        |text: &str| (1..=4).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_name = |piece: &&str| piece.rsplit_once('.').is_some_and(|(_, end)| is_extension(end));
    let names = |line: &str| {
        line.split([' ', '"', '\'', '>', ';']).filter(is_name).map(file_fingerprint).reduce(Fingerprint::then)
    };
    script[..script.floor_char_boundary(READ_BYTES)].lines().find_map(names)
}

/// Whether an argument such as `wait_seconds` makes the call a long poll.
fn asks_to_wait(arguments: &Value) -> bool {
    let is_wait = |(key, value): (&String, &Value)| key.starts_with("wait") && value.as_f64() > Some(0.0);
    arguments.as_object().is_some_and(|fields| fields.iter().any(is_wait))
}

/// `./main.rs#42` and `main.rs:100-120` are one file.
fn file_fingerprint(path: &str) -> Fingerprint {
    let path = path.trim_matches(['"', '\'']).trim_start_matches("./");
    let is_place = |place: &str| place.bytes().all(|byte| byte.is_ascii_digit() || b"L-,:".contains(&byte));
    let place = path.match_indices(['#', ':']).rev().take(2).filter(|(at, _)| is_place(&path[at + 1..])).last();
    Fingerprint::of(place.map_or(path, |(at, _)| &path[..at]))
}

/// Whether `value` has a number past 64 bits, whose last digits the parser has dropped. They may be all that tells two ids apart.
fn has_rounded_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64() && number.as_f64().is_some_and(|size| size.abs() >= i64::MAX as f64),
        Value::Array(items) => items.iter().any(has_rounded_number),
        Value::Object(fields) => fields.values().any(has_rounded_number),
        _ => false,
    }
}

/// The hash of a JSON value, whatever its key order and spelling. The parser has bounded its depth.
fn canonical(value: &Value) -> Fingerprint {
    match value {
        Value::Null => Fingerprint(0),
        Value::Bool(value) => Fingerprint(1 + u64::from(*value)),
        Value::Number(number) => {
            let text = number.to_string();
            Fingerprint(3).and(text.strip_suffix(".0").unwrap_or(&text))
        }
        Value::String(text) => Fingerprint::of(text),
        Value::Array(items) => items.iter().fold(Fingerprint(4), |hash, item| hash.then(canonical(item))),
        Value::Object(fields) => {
            Fingerprint(fields.iter().map(|(key, value)| canonical(value).and(key).0).fold(5, u64::wrapping_add))
        }
    }
}

/// Hashes arguments without their cursors, and gathers their words.
struct Shape<'a> {
    knowledge: &'a Knowledge,
    /// Any bare number is a cursor.
    slices: bool,
    words: Words,
    other_details: Fingerprint,
    /// How many more bytes may be read word by word.
    left: usize,
}

impl Shape<'_> {
    fn of(&mut self, value: &Value, is_cursor: bool) -> u64 {
        match value {
            Value::Number(_) if is_cursor => 0,
            Value::String(text) if is_cursor && text.bytes().all(|byte| byte.is_ascii_digit()) => 0,
            Value::String(text) => self.of_text(text.as_bytes()),
            Value::Array(items) => items.iter().fold(0, |hash, item| mix(hash, self.of(item, is_cursor))),
            Value::Object(fields) => fields.iter().fold(0, |sum: u64, (key, value)| {
                let is_cursor = name_words(key).any(|word| self.knowledge.cursors.has(word));
                match self.of(value, is_cursor) {
                    0 => sum,
                    hash => sum.wrapping_add(Fingerprint(hash).and(key).0),
                }
            }),
            other => {
                self.other_details = self.other_details.then(canonical(other));
                canonical(other).0
            }
        }
    }

    fn of_text(&mut self, text: &[u8]) -> u64 {
        let (read, unread) = text.split_at(text.len().min(self.left));
        self.left -= read.len();
        if !unread.is_empty() {
            self.other_details = self.other_details.and(unread);
        }
        self.words.make_room(read.len());
        // A new comment does not make a new command.
        let lines = read.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"# "));
        lines.fold(Fingerprint::of(unread).0, |hash, line| self.of_line(hash, line))
    }

    fn of_line(&mut self, mut hash: u64, line: &[u8]) -> u64 {
        let mut previous = 0;
        let mut tokens = Tokens::new(line);
        while let Some(token) = tokens.next() {
            self.words.push(token.hash);
            let in_a_name = token.gap == u64::from(b'_')
                || token.gap == u64::from(b'/')
                || token.gap == u64::from(b'=')
                || matches!(tokens.rest(), [b'.' | b'_' | b'/', ..]);
            let is_cursor =
                token.class == Class::Number && ((self.slices && !in_a_name) || self.knowledge.cursors.has(previous));
            if !is_cursor {
                hash = mix(hash, token.hash.wrapping_add(token.gap));
            }
            previous = token.hash;
        }
        hash
    }
}
