//! Guesses what a shell command does from the programs that it runs.

use memchr::memmem::{self, Finder};
use serde::{Deserialize, Serialize};

use super::commands::{CommandKind, CommandProfile, Commands, spaced};
use super::phrases::Terms;
use super::token::{Tokens, mix, word};
use super::{Effect, Fingerprint, Kind};

/// So many simple commands of a script are looked at.
const MOST_COMMANDS: usize = 64;

/// The bytes that [`split`] acts on.
static MEANINGFUL: [bool; 256] = {
    let (mut table, mut rest) = ([false; 256], b"\\\"'`<>&;|\n".as_slice());
    while let [byte, after @ ..] = rest {
        (table[*byte as usize], rest) = (true, after);
    }
    table
};

/// Programs, each alone or with its first argument, by what they do.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    show_file: Vec<String>,
    read: Vec<String>,
    edit: Vec<String>,
    editor: Vec<String>,
    wait: Vec<String>,
    advance: Vec<String>,
    restart: Vec<String>,
    enter: Vec<String>,
    print: Vec<String>,
    neutral: Vec<String>,
    prefix: Vec<String>,
    edit_code: Vec<String>,
    wait_code: Vec<String>,
}

/// The compiled lists of programs.
#[derive(Debug)]
pub struct Shell {
    show_file: Terms,
    read: Terms,
    edit: Terms,
    editor: Terms,
    wait: Terms,
    advance: Terms,
    restart: Terms,
    enter: Terms,
    print: Terms,
    neutral: Terms,
    prefix: Terms,
    edit_code: Vec<Finder<'static>>,
    wait_code: Vec<Finder<'static>>,
    pub(super) own: Commands,
}

/// What a command was found to do.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Command<'a> {
    /// [`Kind::Shell`] unless the command only reads or only edits.
    pub kind: Kind,
    pub effect: Effect,
    pub waits: bool,
    pub advances: bool,
    /// The path that it reads, if there is just one.
    pub target: Option<&'a str>,
    /// The target is searched or listed, and not shown.
    pub searches: bool,
    /// What is searched for.
    pub query: Option<&'a str>,
    /// What the operator has said about its commands.
    pub profile: CommandProfile,
    pub labels: Option<Labels>,
}

/// The text that a script prints beside its real commands, and the comments after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labels {
    /// The script without them.
    pub commands: Fingerprint,
    /// The number of words that are printed.
    pub printed_words: u32,
}

/// Where a command's output goes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Output {
    Shown,
    Logged,
    Saved,
}

impl Output {
    /// Reads the `text` after a `>`.
    fn to(text: &str) -> Self {
        // The path ends before the next `>` at the latest, so that no byte is read twice.
        match text.split([' ', ';', '|', '\n', '>']).next().unwrap_or_default() {
            "nul" | "NUL" | "$null" => Self::Shown,
            path if path.starts_with(['&', '=']) || path.starts_with("/dev/") => Self::Shown,
            path if path.rsplit('.').next() == Some("log") => Self::Logged,
            _ => Self::Saved,
        }
    }
}

impl Shell {
    pub fn new(programs: &'static Programs) -> Self {
        let finders = |texts: &'static [String]| texts.iter().map(Finder::new).collect();
        Self {
            show_file: Terms::new(&programs.show_file),
            read: Terms::new(programs.read.iter().chain(&programs.show_file)),
            edit: Terms::new(&programs.edit),
            editor: Terms::new(&programs.editor),
            wait: Terms::new(&programs.wait),
            advance: Terms::new(&programs.advance),
            restart: Terms::new(&programs.restart),
            enter: Terms::new(&programs.enter),
            print: Terms::new(&programs.print),
            neutral: Terms::new(programs.neutral.iter().chain(&programs.enter).chain(&programs.print)),
            prefix: Terms::new(&programs.prefix),
            edit_code: finders(&programs.edit_code),
            wait_code: finders(&programs.wait_code),
            own: Commands::default(),
        }
    }

    pub fn read<'a>(&self, script: &'a str) -> Command<'a> {
        let holds = |finders: &[Finder]| finders.iter().any(|finder| finder.find(script.as_bytes()).is_some());
        let mut command = Command { kind: Kind::Read, ..Command::default() };
        let (mut rest, mut piped, mut files, mut only_edits) = (script, false, 0, true);
        let mut writes = false;
        let (mut programs, mut entered, mut printed, mut restarts) = (0, 0, 0, false);
        let (mut labels, mut is_labelled) = (Labels::default(), false);
        for _ in 0..MOST_COMMANDS {
            if rest.is_empty() {
                break;
            }
            let (simple, output, after) = split(rest);
            writes |= output == Output::Saved;
            let mut words = self.without_prefixes(simple).split_ascii_whitespace();
            let pipes_on = rest[simple.len()..].starts_with('|');
            if let Some(program) = words.next() {
                let program = word(program.rsplit('/').next().unwrap_or(program));
                let pair = mix(program, word(words.clone().next().unwrap_or_default().trim_start_matches('-')));
                let among = |terms: &Terms| terms.has(program) || terms.has(pair);
                if among(&self.editor) {
                    return Command { kind: Kind::Edit, effect: Effect::Writes, ..Command::default() };
                }
                let own = self.profile(simple);
                command.profile = command.profile.or(own);
                let is_label = self.print.has(program) && !pipes_on && !simple.contains(['$', '`', '>', '*']);
                is_labelled |= labels.take_in(simple, is_label);
                // To keep a log of a program changes nothing, but to put given text into one does.
                let saves = output != Output::Shown && (among(&self.print) || among(&self.show_file));
                let does = |kind, terms| own.kind.map_or_else(|| among(terms), |own| own == kind);
                let edits = saves || does(CommandKind::Edit, &self.edit);
                writes |= edits;
                only_edits &= !simple.contains("<<") || !simple.contains(['&', ';', '|']);
                only_edits &= edits || among(&self.neutral);
                command.waits |= does(CommandKind::Wait, &self.wait);
                restarts |= among(&self.restart);
                programs += 1;
                entered += u32::from(self.enter.has(program));
                printed += u32::from(self.print.has(program));
                command.advances |= !piped && among(&self.advance);
                let reads = does(CommandKind::Read, &self.read);
                if !reads && !among(&self.neutral) {
                    command.kind = Kind::Shell;
                } else if !piped && reads {
                    command.searches = !among(&self.show_file);
                    command.query = query(simple, words.clone()).filter(|_| command.searches);
                    command.target = words.rfind(|text| text.contains(['.', '/']));
                    files += 1;
                }
            }
            piped = pipes_on;
            rest = after;
        }
        // A move to another directory changes what the same commands mean.
        if !rest.is_empty() || (entered > 0 && entered == programs && !writes) {
            (command.kind, only_edits) = (Kind::Shell, false);
        }
        if command.kind == Kind::Shell {
            writes = writes || holds(&self.edit_code);
            command.waits = command.waits || (!writes && holds(&self.wait_code));
        }
        // A pause after a restart gives each attempt time, and waits for no earlier one.
        command.waits &= !restarts || command.profile.kind == Some(CommandKind::Wait);
        let only_prints = printed > 0 && printed + entered == programs && !script.contains(['$', '`', '>', '*']);
        if writes {
            command.kind = if only_edits { Kind::Edit } else { Kind::Shell };
            command.effect = Effect::Writes;
        } else if only_prints {
            command.effect = Effect::OnlyPrints;
        }
        command.target = command.target.filter(|_| files == 1 && command.kind == Kind::Read);
        command.labels =
            (is_labelled && !writes && !only_prints && rest.is_empty() && !script.contains("<<")).then_some(labels);
        command
    }

    /// The first command of `script` that does some work, as a profile would name it.
    pub fn main_command(&self, script: &str) -> Option<String> {
        let mut rest = script;
        (0..MOST_COMMANDS).find_map(|_| {
            let (simple, _, after) = split(rest);
            rest = after;
            let command = self.without_prefixes(simple);
            let program = word(command.split_ascii_whitespace().next()?);
            (!self.neutral.has(program) && !self.wait.has(program)).then(|| spaced(command))
        })
    }

    fn profile(&self, simple: &str) -> CommandProfile {
        if self.own.is_empty() {
            CommandProfile::default()
        } else {
            self.own.find([simple, self.without_prefixes(simple)])
        }
    }

    /// A simple command from its program on.
    fn without_prefixes<'a>(&self, simple: &'a str) -> &'a str {
        let mut rest = simple.trim_ascii_start();
        while let Some(prefix) = rest.split_ascii_whitespace().next().filter(|text| self.is_prefix(text)) {
            rest = rest[prefix.len()..].trim_ascii_start();
        }
        // `cmd /c "echo a"` quotes its command, which may be several.
        if simple.contains([';', '&', '|']) { rest } else { rest.trim_start_matches('"') }
    }

    fn is_prefix(&self, text: &str) -> bool {
        text.contains('=') || text.starts_with(|first: char| first.is_ascii_digit()) || self.prefix.has_word(text)
    }
}

impl Labels {
    /// Takes in a simple command, and tells whether it is a label or has a comment.
    fn take_in(&mut self, simple: &str, is_label: bool) -> bool {
        if is_label {
            self.printed_words += u32::try_from(Tokens::new(simple.as_bytes()).skip(1).count()).unwrap_or(0);
            return true;
        }
        let commented = split_comment(simple).filter(|(command, comment)| {
            let is_quoted = command.contains(['"', '\'']) && comment.contains(['"', '\'']);
            !is_quoted
        });
        self.commands = self.commands.and(commented.map_or(simple, |(command, _)| command).trim_ascii());
        commented.is_some()
    }
}

/// What stands before the first ` # ` in `simple`, and after it.
fn split_comment(simple: &str) -> Option<(&str, &str)> {
    simple.contains('#').then(|| simple.split_once(" # "))?
}

/// What the search `simple` looks for: its first quoted text, or else the first of its `arguments` that is no option.
fn query<'a>(simple: &'a str, mut arguments: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let quoted = simple.split(['"', '\'']).nth(1);
    quoted.or_else(|| arguments.find(|text| !text.starts_with(['-', '.', '/']) && !text.starts_with(char::is_numeric)))
}

/// The first simple command, where its output goes, and the rest. Comments and here-documents are passed over.
fn split(script: &str) -> (&str, Output, &str) {
    let bytes = script.as_bytes();
    let (mut quote, mut output, mut document, mut at) = (None, Output::Shown, None, 0);
    if script.trim_start_matches(' ').starts_with('#') {
        return ("", output, script.split_once('\n').map_or("", |(_, rest)| rest));
    }
    while let Some(&byte) = bytes.get(at) {
        if !MEANINGFUL[usize::from(byte)] {
            at += 1;
            continue;
        }
        let previous = at.checked_sub(1).map(|before| bytes[before]);
        match (quote, byte) {
            (_, b'\\') => at += 1,
            (Some(open), _) if open == byte => quote = None,
            (None, b'"' | b'\'' | b'`') => quote = Some(byte),
            (None, b'<') if previous == Some(b'<') => document = document.or(Some(at + 1)),
            (None, b'>') if !matches!(previous, Some(b'=' | b'-' | b'2' | b'>')) => {
                output = output.max(Output::to(script[at..].trim_start_matches('>').trim_start_matches(' ')));
            }
            (None, b'&') if previous == Some(b'>') => {}
            (None, b'\n') if let Some(start) = document => {
                return (&script[..at], output, after_document(&script[start..]));
            }
            (None, b';' | b'|' | b'&' | b'\n') if document.is_none() => {
                return (&script[..at], output, &script[at + 1..]);
            }
            _ => {}
        }
        at += 1;
    }
    (script, output, "")
}

/// What follows the here-document whose delimiter opens `text`.
fn after_document(text: &str) -> &str {
    let mut names = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let end = format!("\n{}\n", names.find(|name| !name.is_empty()).unwrap_or_default());
    memmem::find(text.as_bytes(), end.as_bytes()).map_or("", |at| &text[at + end.len()..])
}
