//! SIGINT, SIGTERM, SIGQUIT and SIGHUP become a request to stop, which the lifecycle honours at a safe point.

use std::sync::{Arc, OnceLock};

use nix::sys::signal::{SigHandler, Signal};
use strawpot_orchestrator::Interrupt;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Default)]
pub(crate) struct Signals {
    pub(crate) interrupt: Interrupt,
    first: Arc<OnceLock<i32>>,
}

impl Signals {
    pub(crate) fn listen(&self) -> std::io::Result<()> {
        let hangup = (!hangups_are_ignored()).then_some(Signal::SIGHUP);
        for number in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGQUIT]
            .into_iter()
            .chain(hangup)
            .map(|signal| signal as i32)
        {
            let mut stream = signal(SignalKind::from_raw(number))?;
            let (first, interrupt) = (self.first.clone(), self.interrupt.clone());
            tokio::spawn(async move {
                stream.recv().await;
                first.get_or_init(|| number);
                interrupt.raise();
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
