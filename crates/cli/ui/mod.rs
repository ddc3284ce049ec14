//! The terminal. Answers go to stdout and status to stderr; colour and prompts need a terminal.

pub(crate) mod diff;
pub(crate) mod listing;
mod progress;
mod prompt;
pub(crate) mod relay;
mod stream;
pub(crate) mod summary;
pub(crate) mod text;

use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anstyle::{AnsiColor, Style};
use strawpot_orchestrator::{Choice, ConfigValue, Event, Frontend, Interrupt, Notice, Review, Step, Stream};

use self::progress::Progress;
use self::stream::Filter;
use self::text::{lines, one_line, printable, printable_json};
use crate::failure::Failure;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();

pub(crate) struct Ui {
    pub(crate) json: bool,
    interrupt: Interrupt,
    progress: Progress,
    /// For the stdout and the stderr of a session's programs.
    filters: Mutex<[Filter; 2]>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

// A closed pipe or a lost terminal must not end a session half-way, so write errors are dropped.

pub(crate) fn print_bytes(bytes: &[u8]) {
    let _ = try_print(bytes);
}

fn try_print(bytes: &[u8]) -> std::io::Result<()> {
    let mut stdout = stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

pub(crate) fn print_json(value: &impl serde::Serialize) {
    let json = serde_json::to_string_pretty(value).unwrap_or_default();
    print_bytes(format!("{}\n", printable_json(&json)).as_bytes());
}

/// Prints styled lines on stdout.
pub(crate) fn answer(text: &str) {
    let _ = anstream::stdout().write_all(format!("{}\n", printable(text)).as_bytes());
}

/// Prints styled lines on stderr, as they are.
pub(crate) fn remark(text: &str) {
    let _ = anstream::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}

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
        _ => "",
    };
    let text = lines(&notice.to_string()).replace('\n', "\n  ");
    format!("{YELLOW}note:{YELLOW:#} {}.{way_out}", text.trim_end_matches('.'))
}

/// The status lines for an event, if it is worth any.
fn describe(event: &Event<'_>) -> Option<String> {
    let announce = |name: &str, command: &str| format!("{DIM}{name}: {}{DIM:#}", one_line(command));
    Some(match event {
        Event::Started(session) | Event::Queued(session) => summary::started(session),
        Event::Repairing { session, attempt, of } => {
            let trouble = summary::detail(session).unwrap_or_default();
            format!("{}Fixing{YELLOW:#} {}, attempt {attempt} of {of}\n{trouble}", YELLOW.bold(), session.id)
        }
        Event::Working(Step::Setup(command)) => announce("setup", command),
        Event::Working(Step::Teardown(command)) => announce("teardown", command),
        Event::Working(Step::Verifying(command)) => announce("verify", command),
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

impl Ui {
    pub(crate) fn new(json: bool, interrupt: Interrupt) -> Self {
        Self { json, interrupt, progress: Progress::default(), filters: Mutex::default() }
    }

    pub(crate) fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Prints styled lines on stderr, wrapped and clear of the spinner.
    pub(crate) fn status(&self, text: &str) {
        let columns = rustix::termios::tcgetwinsize(stderr()).map_or(0, |size| usize::from(size.ws_col));
        let is_prose = |line: &str| {
            let plain = anstream::adapter::strip_str(line).to_string();
            columns > 0
                && ["note: ", "hint: ", "error: ", "Next: "].iter().any(|label| plain.starts_with(label))
        };
        let fit = |line: &str| if is_prose(line) { text::wrapped(line, columns) } else { line.to_owned() };
        let text = text.split('\n').map(fit).collect::<Vec<_>>().join("\n");
        self.progress.around(|| remark(&text));
    }

    pub(crate) fn is_at_terminal(&self) -> bool {
        !self.json && stdin().is_terminal() && stderr().is_terminal()
    }

    pub(crate) fn complain(&self, failure: &Failure) {
        self.status(&complaint(failure));
    }

    pub(crate) fn fail(&self, failure: &Failure) {
        self.complain(failure);
        if self.json {
            print_json(&failure.to_json());
        }
    }

    fn working(&self, step: Step<'_>) {
        match step {
            Step::Verifying(_) => self.progress.show("Verifying"),
            Step::Fetching => self.progress.show("Fetching"),
            Step::CheckingOut => self.progress.show("Checking out files"),
            Step::Copying => self.progress.show("Copying included files and submodules"),
            Step::Stopping => self.progress.show("Waiting for the session's processes to stop"),
            Step::Capturing => self.progress.show("Capturing the work"),
            Step::Removing => self.progress.show("Removing the environment"),
            // Landing can ask for a passphrase, which a spinner would draw over.
            _ => self.progress.hide(),
        }
    }
}

impl Frontend for Ui {
    fn event(&self, event: &Event<'_>) {
        if let Some(text) = describe(event) {
            self.status(&text);
        }
        match event {
            Event::Working(step) => self.working(*step),
            Event::Progress(text) => self.progress.update(one_line(text)),
            Event::Idle => self.progress.hide(),
            _ => {}
        }
    }

    fn output(&self, stream: Stream, bytes: &[u8]) {
        let to_stdout = stream == Stream::Stdout && !self.json;
        let to_terminal = if to_stdout { stdout().is_terminal() } else { stderr().is_terminal() };
        let filtered =
            to_terminal.then(|| lock(&self.filters)[usize::from(stream == Stream::Stderr)].styled(bytes));
        let bytes = filtered.as_ref().map_or(bytes, String::as_bytes);
        if to_stdout { print_bytes(bytes) } else { drop(stderr().write_all(bytes)) }
    }

    fn is_attended(&self) -> bool {
        self.is_at_terminal()
    }

    fn choose(&self, review: &Review<'_>) -> Choice {
        self.ask_what_to_do(review)
    }

    fn consent(&self, settings: &[ConfigValue]) -> bool {
        self.ask_for_trust(settings)
    }
}
