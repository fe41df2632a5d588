//! The terminal that the command shares with this process.

use std::io::{self, IsTerminal as _, Write as _};

use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

/// Ends what full-screen programs turn on: held output, their own screen, a scrolling region, colours, a hidden cursor,
/// reports of the mouse, focus and pastes, and two encodings of keys. The cursor stays where it is.
const RESET: &str = "\x1b[?2026l\x1b7\x1b[?1049l\x1b7\x1b[r\x1b8\x1b[0m\x1b[?25h\
                     \x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[<99u\x1b[>4m\n";

/// The modes that it had before the command started.
pub struct Terminal(Termios);

impl Terminal {
    /// `None` unless a user can both type to the command and see it.
    pub fn find() -> Option<Self> {
        let modes = tcgetattr(io::stdin()).ok().filter(|_| io::stdout().is_terminal() && is_in_foreground())?;
        modes.local_modes.contains(LocalModes::ICANON).then_some(Self(modes))
    }

    /// Undoes what a command that was ended has left behind.
    pub fn restore(&self) {
        if has_screen() {
            _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
            _ = io::stdout().write_all(RESET.as_bytes());
        }
    }
}

/// Whether the command reads single keys, as an interactive screen does.
pub fn has_screen() -> bool {
    is_in_foreground() && tcgetattr(io::stdin()).is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
}

/// Whether what is typed goes to this process and the command.
pub fn is_in_foreground() -> bool {
    let group = std::fs::File::open("/dev/tty").ok().and_then(|terminal| tcgetpgrp(terminal).ok());
    group == Some(rustix::process::getpgrp())
}
