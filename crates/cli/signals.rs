//! SIGINT, SIGTERM, SIGQUIT and SIGHUP become a request to stop, which the lifecycle honours at a safe point.

use std::io::{IsTerminal, stdout};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::sys::signal::{SigHandler, Signal};
use strawpot_orchestrator::Interrupt;
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Command;

/// How often to look whether the terminal is still there.
const TERMINAL_CHECK: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub(crate) struct Signals {
    pub(crate) interrupt: Interrupt,
    first: Arc<OnceLock<i32>>,
}

impl Signals {
    /// A command for which nothing listens is simply ended by a signal.
    pub(crate) fn listen_for(&self, command: &Command) -> std::io::Result<()> {
        let at_terminal = stdout().is_terminal();
        // `attach` has lent the terminal to tmux, and must take it back.
        if command.must_finish_cleanly() || (at_terminal && matches!(command, Command::Attach { .. })) {
            self.listen()?;
        }
        let only_shows = matches!(
            command,
            Command::Watch | Command::Attach { .. } | Command::Logs { .. } | Command::Wait { .. }
        );
        if at_terminal && only_shows {
            self.end_with_terminal();
        }
        Ok(())
    }

    /// No SIGHUP comes to a process that ignores it, or that its shell has disowned.
    fn end_with_terminal(&self) {
        let signals = self.clone();
        tokio::spawn(async move {
            while stdout().is_terminal() {
                tokio::time::sleep(TERMINAL_CHECK).await;
            }
            signals.receive(Signal::SIGHUP as i32);
        });
    }

    fn receive(&self, number: i32) {
        self.first.get_or_init(|| number);
        self.interrupt.raise();
    }

    fn listen(&self) -> std::io::Result<()> {
        let hangup = (!hangups_are_ignored()).then_some(Signal::SIGHUP);
        for number in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT]
            .into_iter()
            .chain(hangup)
            .map(|signal| signal as i32)
        {
            let mut stream = signal(SignalKind::from_raw(number))?;
            let signals = self.clone();
            tokio::spawn(async move {
                stream.recv().await;
                signals.receive(number);
            });
        }
        Ok(())
    }

    pub(crate) fn received(&self) -> Option<i32> {
        self.first.get().copied()
    }
}

/// As under `nohup`. The only way to ask is to set a disposition and see which one it replaces.
fn hangups_are_ignored() -> bool {
    #[allow(unsafe_code)]
    // SAFETY: ignoring a signal installs no handler, and the one it replaces is compared, never called.
    let previous = unsafe { nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigIgn) };
    matches!(previous, Ok(SigHandler::SigIgn))
}
