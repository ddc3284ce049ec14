//! Lending the user's terminal to a process that has one of its own in the container.
//!
//! Ours is raw meanwhile, so every key, Ctrl-C included, is for the one over there to interpret.

use std::convert::Infallible;
use std::io::{stdin, stdout};

use bollard::query_parameters::ResizeExecOptions;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use strawpot_orchestrator::{StrategyError, StrategyResult};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::container::Container;
use crate::container::exec::Exec;

/// Plain text, a visible cursor, no mouse reports and no bracketed paste.
const PLAIN_SCREEN: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l";
/// With `h` it enters the alternate screen, and with `l` it leaves.
const ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049";

pub(super) struct Terminal {
    /// The modes to go back to.
    modes: Option<Termios>,
    resizes: Option<Signal>,
    on_alternate_screen: bool,
}

impl Terminal {
    /// The process waits for a line from us, so that it starts at the right size.
    pub(super) async fn take(container: &Container, exec: &mut Exec) -> StrategyResult<Self> {
        let resizes = signal(SignalKind::window_change()).map_err(StrategyError::other)?;
        resize(container, &exec.id).await;
        // If this fails, so does reading the announcement, which tells more.
        let _ = exec.input.write_all(b"\n").await;
        let _ = exec.input.flush().await;
        let modes = tcgetattr(stdin()).map_err(StrategyError::other)?;
        let mut raw = modes.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw).map_err(StrategyError::other)?;
        Ok(Self { modes: Some(modes), resizes: Some(resizes), on_alternate_screen: false })
    }

    pub(super) fn resizes(&mut self) -> Option<Signal> {
        self.resizes.take()
    }

    pub(super) fn observe(&mut self, output: &[u8]) {
        let mut switches = output.windows(ALTERNATE_SCREEN.len() + 1).rev();
        if let Some(last) = switches.find_map(|window| window.strip_prefix(ALTERNATE_SCREEN)) {
            self.on_alternate_screen = last == b"h";
        }
    }

    pub(super) fn restore_modes(&mut self) {
        if let Some(modes) = self.modes.take() {
            let _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
        }
    }

    /// For a process that had no chance to. Leaving a screen that was never entered would move the cursor.
    pub(super) async fn reset_screen(self, screen: &mut tokio::fs::File) {
        let leave = if self.on_alternate_screen { [ALTERNATE_SCREEN, b"l"].concat() } else { Vec::new() };
        let _ = screen.write_all(&[&leave, PLAIN_SCREEN].concat()).await;
        let _ = screen.flush().await;
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore_modes();
    }
}

pub(super) async fn follow(resizes: Option<Signal>, container: &Container, exec: &str) -> Infallible {
    if let Some(mut resizes) = resizes {
        while resizes.recv().await.is_some() {
            resize(container, exec).await;
        }
    }
    std::future::pending().await
}

async fn resize(container: &Container, exec: &str) {
    if let Ok(size) = tcgetwinsize(stdout()) {
        let size = ResizeExecOptions { h: size.ws_row.into(), w: size.ws_col.into() };
        let _ = container.engine.api.resize_exec(exec, size).await;
    }
}
