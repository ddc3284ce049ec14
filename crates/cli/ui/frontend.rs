//! The frontend of a session that has the terminal to itself.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::sync::Arc;

use strawpot_orchestrator::{Choice, ConfigValue, Event, Frontend, Notice, Review, Step, Stream, Terminal};

use super::messages::describe;
use super::mutex::lock;
use super::print::print_bytes;
use super::progress::Progress;
use super::prompt;
use super::terminal::Ui;
use crate::text::one_line;
use crate::tmux::Pane;

impl Ui {
    /// Tells of `event`, with `prefix` before what it says.
    pub(super) fn tell_of(&self, event: &Event<'_>, prefix: &str) {
        let may_repeat =
            matches!(event, Event::Notice(Notice::WithoutForge(_) | Notice::UnpushedLeftOut { .. }));
        if let Some(text) = describe(event)
            && (!may_repeat || lock(&self.noted).insert(text.clone()))
        {
            self.status(&format!("{prefix}{text}"));
        }
        match event {
            Event::Working(step) => show_step(&self.progress, *step),
            Event::Progress(text) => self.progress.update(one_line(text)),
            Event::Idle => self.progress.hide(),
            _ => {}
        }
    }
}

impl Frontend for Ui {
    fn event(&self, event: &Event<'_>) {
        self.tell_of(event, "");
    }

    fn output(&self, stream: Stream, bytes: &[u8]) {
        let to_stdout = stream == Stream::Stdout && !self.json;
        let to_terminal = if to_stdout { stdout().is_terminal() } else { stderr().is_terminal() };
        let filter = usize::from(stream == Stream::Stderr);
        let filtered = to_terminal.then(|| lock(&self.filters)[filter].styled(bytes));
        let bytes = filtered.as_ref().map_or(bytes, String::as_bytes);
        if to_stdout {
            print_bytes(bytes);
        } else {
            let _ = stderr().write_all(bytes);
        }
    }

    /// Where both streams end up in one place, it has just been shown as progress.
    fn answer(&self, text: &str) {
        let was_shown = self.json || (stdout().is_terminal() && stderr().is_terminal());
        if !was_shown {
            self.output(Stream::Stdout, text.as_bytes());
        }
    }

    fn terminal(&self) -> Option<Arc<dyn Terminal>> {
        Some(Arc::new(Pane::around_us()?))
    }

    fn is_attended(&self) -> bool {
        self.is_at_terminal()
    }

    fn choose(&self, review: &Review<'_>) -> Choice {
        prompt::ask_what_to_do(self, review)
    }

    fn consent(&self, settings: &[ConfigValue]) -> bool {
        prompt::ask_for_trust(self, settings)
    }
}

fn show_step(progress: &Progress, step: Step<'_>) {
    match step {
        Step::Verifying(_) | Step::Hook(_) => progress.show("Verifying"),
        Step::CheckingOut => progress.show("Checking out files"),
        Step::Copying => progress.show("Copying included files and submodules"),
        Step::Stopping => progress.show("Waiting for the session's processes to stop"),
        Step::Capturing => progress.show("Capturing the work"),
        Step::Removing => progress.show("Removing the environment"),
        // Fetching and landing can ask for a passphrase, which a spinner would draw over.
        _ => progress.hide(),
    }
}
