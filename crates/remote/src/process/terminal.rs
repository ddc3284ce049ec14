//! Lending the user's terminal to a process that has one of its own elsewhere.
//!
//! Ours is raw meanwhile, so every key, Ctrl-C included, is for the one over there to interpret.

use std::io::{IsTerminal, stdin, stdout};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use strawpot_orchestrator::{Io, StrategyError, StrategyResult};
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Plain text, a visible cursor, no mouse reports and no bracketed paste.
const PLAIN_SCREEN: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l";
/// With `h` it enters the alternate screen, and with `l` it leaves.
const ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049";

/// The user's terminal, which is raw until this is dropped.
pub struct Terminal {
    /// The modes to go back to.
    modes: Option<Termios>,
    on_alternate_screen: bool,
}

impl Terminal {
    /// Whether a process with this `io` is to have one.
    pub fn is_for(io: &Io) -> bool {
        matches!(io, Io::Terminal) && stdin().is_terminal() && stdout().is_terminal()
    }

    /// Its rows and columns.
    pub fn size() -> (u16, u16) {
        tcgetwinsize(stdout()).map_or((24, 80), |size| (size.ws_row, size.ws_col))
    }

    /// Tells of each change of its size from now on.
    pub fn resizes() -> StrategyResult<Signal> {
        signal(SignalKind::window_change()).map_err(StrategyError::other)
    }

    /// Makes it raw.
    pub fn take() -> StrategyResult<Self> {
        let modes = tcgetattr(stdin()).map_err(StrategyError::other)?;
        let mut raw = modes.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw).map_err(StrategyError::other)?;
        Ok(Self { modes: Some(modes), on_alternate_screen: false })
    }

    /// For all that the process writes to it.
    pub fn observe(&mut self, output: &[u8]) {
        let mut switches = output.windows(ALTERNATE_SCREEN.len() + 1).rev();
        if let Some(last) = switches.find_map(|window| window.strip_prefix(ALTERNATE_SCREEN)) {
            self.on_alternate_screen = last == b"h";
        }
    }

    /// Gives the keys back.
    pub fn restore_modes(&mut self) {
        if let Some(modes) = self.modes.take() {
            let _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
        }
    }

    /// For a process that had no chance to. Leaving a screen that was never entered would move the cursor.
    pub async fn reset_screen(self) {
        let leave = if self.on_alternate_screen { [ALTERNATE_SCREEN, b"l"].concat() } else { Vec::new() };
        let mut screen = tokio::io::stdout();
        let _ = screen.write_all(&[&leave, PLAIN_SCREEN].concat()).await;
        let _ = screen.flush().await;
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.restore_modes();
    }
}
