//! The two questions that strawpot asks. Ctrl-C and the end of input give the safe answer.

use std::io::{Write, stdin};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{FlushArg, tcflush};
use strawpot_orchestrator::{Choice, ConfigValue, MergeStrategy, Review};

use super::style::BOLD;
use super::terminal::Ui;
use super::{diff, summary};
use crate::text::{one_line, setting};

/// Enough of the agent's answer to recall it. A preset's has just been shown whole.
const ANSWER_LINES: usize = 5;

fn read_answer(ui: &Ui, question: &str) -> Option<String> {
    ui.progress.hide();
    let _ = write!(anstream::stderr(), "{question} ");
    // Polled, because a blocking read would not notice a signal.
    while !ui.is_interrupted() {
        let input = stdin();
        if poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], 50_u8).is_ok_and(|ready| ready > 0) {
            let mut line = [0; 256];
            match nix::unistd::read(&input, &mut line) {
                Ok(count @ 1..) => {
                    return Some(String::from_utf8_lossy(&line[..count]).trim().to_lowercase());
                }
                _ => break,
            }
        }
    }
    ui.status("");
    None
}

pub(super) fn ask_what_to_do(ui: &Ui, review: &Review<'_>) -> Choice {
    let session = review.session;
    // Keys that were meant for the agent must not answer for the user.
    let _ = tcflush(stdin(), FlushArg::TCIFLUSH);
    ui.status(&format!("\n{}", diff::short_stat(review.changes)));
    summary::conversation(session, session.answer(), ANSWER_LINES).iter().for_each(|line| ui.status(line));
    for warning in summary::warnings(session) {
        ui.status(&format!("  {warning}"));
    }
    let place = if session.snapshot.is_some() {
        "your checkout".to_owned()
    } else if session.merge_strategy == MergeStrategy::Pr && session.pushed_to.is_some() {
        "its pull request".to_owned()
    } else {
        one_line(session.target.as_deref().unwrap_or_default())
    };
    let question = format!(
        "{BOLD}m{BOLD:#}erge into {place}, {BOLD}k{BOLD:#}eep for later, {BOLD}v{BOLD:#}iew the diff, or {BOLD}d{BOLD:#}iscard? [m/K/v/d]"
    );
    loop {
        match read_answer(ui, &question).as_deref() {
            None | Some("" | "k" | "keep") => return Choice::Keep,
            Some("m" | "merge") => return Choice::Merge,
            Some("d" | "discard") => return Choice::Discard,
            Some("v" | "view" | "diff" | "view diff") => match (review.patch)() {
                Ok(patch) => ui.status(&diff::patch(&patch)),
                Err(error) => ui.complain(&error.into()),
            },
            Some(_) => {}
        }
    }
}

pub(super) fn ask_for_trust(ui: &Ui, settings: &[ConfigValue]) -> bool {
    let list: String = settings.iter().map(|value| format!("\n  {}", setting(value))).collect();
    ui.status(&format!("This repository has settings that run commands or weaken your own:{list}"));
    matches!(read_answer(ui, "Trust them until they change? [y/N]").as_deref(), Some("y" | "yes"))
}
