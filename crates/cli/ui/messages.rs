//! The wording of failures, notices and events.

use strawpot_orchestrator::{Event, NetworkAccess, Notice, Step};

use super::style::{CYAN, DIM, RED, YELLOW};
use super::summary;
use crate::failure::Failure;
use crate::text::{lines, one_line};

/// A failure's message, followed by its details and its hint.
pub(crate) fn complaint(failure: &Failure) -> String {
    let mut text = format!("{}error:{RED:#} {}", RED.bold(), lines(&failure.message).replace('\n', "\n  "));
    text.extend(failure.details.iter().map(|detail| format!("\n  {detail}")));
    text.extend(failure.hint.iter().map(|hint| format!("\n{CYAN}hint:{CYAN:#} {}", one_line(hint))));
    text
}

fn note(notice: &Notice) -> String {
    let way_out = match notice {
        Notice::LeftBehind { .. } => " Use `--base dirty` to start from your checkout as it is.",
        Notice::BringsCommits { .. } => " `squash` and `rebase` land only the session's own.",
        Notice::RunsProjectCode { .. } => " Install it in `setup` instead of linking or copying it.",
        Notice::EmptySubmodules(_) => " Run `git submodule update --init` in the project, or in `setup`.",
        Notice::UndoesUserEdits(_) => " `strawpot undo` restores them.",
        Notice::PythonDeactivated(_) => " Make one of the session's own in `setup`.",
        Notice::Crashed(_) => " `strawpot sessions` lists it.",
        Notice::HostsUntrusted => " `strawpot trust` lets them through.",
        Notice::HostsUnused(NetworkAccess::Open) => " Set `network.access = \"allowlist\"`.",
        Notice::AlreadyVerified => " `strawpot verify --fresh` runs it anyway.",
        Notice::FailedWarm => " `strawpot verify --fresh` rules those out.",
        _ => "",
    };
    let text = lines(&notice.to_string()).replace('\n', "\n  ");
    format!("{YELLOW}note:{YELLOW:#} {}.{way_out}", text.trim_end_matches('.'))
}

/// The status lines for an event, if the event is worth any.
pub(crate) fn describe(event: &Event<'_>) -> Option<String> {
    let announce = |name: &str, command: &str| format!("{DIM}{name}: {}{DIM:#}", one_line(command));
    Some(match event {
        Event::Started(session) | Event::Queued(session) => summary::started(session),
        Event::Repairing { session, attempt, of } => {
            let trouble = summary::detail(session).unwrap_or_default();
            format!(
                "{}Fixing{YELLOW:#} {}, attempt {attempt} of {of}\n{trouble}",
                YELLOW.bold(),
                session.label()
            )
        }
        Event::Working(Step::Setup(command)) => announce("setup", command),
        Event::Working(Step::Teardown(command)) => announce("teardown", command),
        Event::Working(Step::Verifying(command)) => announce("verify", command),
        Event::Working(Step::Hook(name)) => announce("hook", name),
        Event::Waiting { target, holder, ahead } => {
            let others = if *ahead > 1 { format!(", and {} more", ahead - 1) } else { String::new() };
            format!(
                "{DIM}Waiting to land on {}, behind {}{others}{DIM:#}",
                one_line(target),
                one_line(holder)
            )
        }
        Event::Notice(notice) => note(notice),
        _ => return None,
    })
}
