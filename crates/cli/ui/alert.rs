//! Calling the user back through their terminal, which may be behind other windows.

use std::io::{IsTerminal, Write, stderr};

use strawpot_orchestrator::Session;

use super::listing::gist;
use super::standing::Standing;
use crate::text::clipped;

/// Says where the session stands, in a desktop notification if the terminal has those, and else with its bell.
pub(crate) fn alert(session: &Session) {
    if stderr().is_terminal() {
        let text =
            format!("{}: {}. {}", session.label(), Standing::of(session).words, clipped(&gist(session), 120));
        let _ = stderr().write_all(sequence(|name| std::env::var(name).ok(), text.trim_end()).as_bytes());
    }
}

/// `text` must have no control character.
fn sequence(variable: impl Fn(&str) -> Option<String>, text: &str) -> String {
    let notification = match variable("TERM_PROGRAM").as_deref() {
        Some("iTerm.app" | "WezTerm") => format!("\x1b]9;strawpot: {text}\x1b\\"),
        Some("ghostty" | "WarpTerminal") => {
            format!("\x1b]777;notify;strawpot;{}\x1b\\", text.replace(';', ","))
        }
        _ if variable("TERM").as_deref() == Some("xterm-kitty") => format!("\x1b]99;;strawpot: {text}\x1b\\"),
        _ if variable("WT_SESSION").is_some() => format!("\x1b]9;strawpot: {text}\x1b\\"),
        _ => String::new(),
    };
    // tmux passes on the bell, but no notification.
    let needs_bell = notification.is_empty() || variable("TMUX").is_some();
    notification + if needs_bell { "\x07" } else { "" }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_terminal_gets_what_it_understands() {
        for (name, value, expected) in [
            ("TERM_PROGRAM", "WezTerm", "\x1b]9;strawpot: a;b\x1b\\"),
            ("TERM_PROGRAM", "ghostty", "\x1b]777;notify;strawpot;a,b\x1b\\"),
            ("TERM", "xterm-kitty", "\x1b]99;;strawpot: a;b\x1b\\"),
            ("TERM", "xterm", "\x07"),
        ] {
            assert_eq!(super::sequence(|asked| (asked == name).then(|| value.to_owned()), "a;b"), expected);
        }
    }
}
