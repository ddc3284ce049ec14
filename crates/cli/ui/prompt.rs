//! The two questions that strawpot asks. Ctrl-C and the end of input give the safe answer.

use std::io::{Write, stdin};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{FlushArg, tcflush};
use strawpot_orchestrator::{Choice, ConfigValue, Review};

use super::text::{one_line, setting};
use super::{BOLD, Ui, diff};

impl Ui {
    fn read_answer(&self, question: &str) -> Option<String> {
        self.progress.hide();
        let _ = write!(anstream::stderr(), "{question} ");
        // Polled, because a blocking read would not notice a signal.
        while !self.interrupt.is_raised() {
            let input = stdin();
            if poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], 50_u8).is_ok_and(|ready| ready > 0)
            {
                let mut line = [0; 256];
                match nix::unistd::read(&input, &mut line) {
                    Ok(count @ 1..) => {
                        return Some(String::from_utf8_lossy(&line[..count]).trim().to_lowercase());
                    }
                    _ => break,
                }
            }
        }
        self.status("");
        None
    }

    pub(super) fn ask_what_to_do(&self, review: &Review<'_>) -> Choice {
        let session = review.session;
        // Keys that were meant for the agent must not answer for the user.
        let _ = tcflush(stdin(), FlushArg::TCIFLUSH);
        self.status(&format!("\n{}", diff::short_stat(review.changes)));
        super::summary::warnings(session).for_each(|warning| self.status(&format!("  {warning}")));
        let place = if session.snapshot.is_some() {
            "your checkout".to_owned()
        } else {
            one_line(session.target.as_deref().unwrap_or_default())
        };
        let question = format!(
            "{BOLD}m{BOLD:#}erge into {place}, {BOLD}k{BOLD:#}eep for later, {BOLD}v{BOLD:#}iew the diff, or {BOLD}d{BOLD:#}iscard? [m/K/v/d]"
        );
        loop {
            match self.read_answer(&question).as_deref() {
                None | Some("" | "k" | "keep") => return Choice::Keep,
                Some("m" | "merge") => return Choice::Merge,
                Some("d" | "discard") => return Choice::Discard,
                Some("v" | "view" | "diff" | "view diff") => match (review.patch)() {
                    Ok(patch) => self.status(&diff::patch(&patch)),
                    Err(error) => self.complain(&error.into()),
                },
                Some(_) => {}
            }
        }
    }

    pub(super) fn ask_for_trust(&self, settings: &[ConfigValue]) -> bool {
        let list: String = settings.iter().map(|value| format!("\n  {}", setting(value))).collect();
        self.status(&format!("This repository has settings that run commands or weaken your own:{list}"));
        matches!(self.read_answer("Trust them until they change? [y/N]").as_deref(), Some("y" | "yes"))
    }
}
