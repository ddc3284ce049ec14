//! Job control for an interactive agent, done as a shell does it.
//!
//! The agent's group has the terminal, so Ctrl-C, Ctrl-Z and resizes reach it and not us. When it
//! stops, we stop too, which gives the user their shell back.

use std::convert::Infallible;
use std::io::{self, stdin};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow, Signal, killpg};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use rustix::process::{WaitId, WaitIdOptions, waitid};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::Instant;

use crate::model::Exit;

/// Lends the terminal to an agent, and takes it back.
pub(super) struct Foreground {
    child_changed: tokio::signal::unix::Signal,
    /// The terminal's modes, while the agent has it from us.
    lent: Option<Termios>,
    /// When to wake the stopped agent. It is kept here because the waiting future can be dropped.
    resume_at: Option<Instant>,
}

impl Foreground {
    pub(super) fn prepare(command: &mut tokio::process::Command) -> io::Result<Self> {
        let foreground =
            Self { child_changed: signal(SignalKind::child())?, lent: modes_if_ours(), resume_at: None };
        if foreground.lent.is_some() {
            #[allow(unsafe_code)]
            // SAFETY: between fork and exec the closure only makes system calls, and descriptor 0
            // is the terminal that the child has inherited. Taking it here, and not from the parent
            // afterwards, means that the agent never runs in the background.
            unsafe {
                command.pre_exec(|| {
                    give_terminal(BorrowedFd::borrow_raw(0), Pid::this());
                    Ok(())
                });
            }
        }
        Ok(foreground)
    }

    /// Stops this process whenever the agent is stopped, and wakes the agent when this process is woken.
    pub(super) async fn follow_stops(&mut self, agent: Pid) -> Infallible {
        loop {
            if let Some(deadline) = self.resume_at {
                tokio::time::sleep_until(deadline).await;
                self.resume_at = None;
                self.lent = modes_if_ours();
                if self.lent.is_some() {
                    give_terminal(stdin().as_fd(), agent);
                }
                let _ = killpg(agent, Signal::SIGCONT);
            }
            self.child_changed.recv().await;
            let Some(pid) = rustix::process::Pid::from_raw(agent.as_raw()) else { continue };
            let Ok(Some(status)) = waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::NOHANG)
            else {
                continue;
            };
            // After `bg` and `fg`, the terminal is ours and the agent only stopped for want of it.
            let wants_terminal = [Signal::SIGTTIN, Signal::SIGTTOU]
                .iter()
                .any(|signal| status.stopping_signal() == Some(*signal as _));
            let mut pause = Duration::ZERO;
            if !(wants_terminal && modes_if_ours().is_some()) {
                self.take_back();
                let _ = killpg(getpgrp(), Signal::SIGTSTP);
                // Another of our threads may take the signal, so give it time to stop this one too.
                pause = Duration::from_millis(50);
            }
            self.resume_at = Some(Instant::now() + pause);
        }
    }

    /// An agent that was killed had no chance to put the terminal's modes back.
    pub(super) fn ended(&mut self, exit: Exit) {
        if let Some(modes) = self.take_back().filter(|_| !exit.is_success()) {
            let _ = tcsetattr(stdin(), SetArg::TCSADRAIN, &modes);
        }
    }

    fn take_back(&mut self) -> Option<Termios> {
        self.lent.take().inspect(|_| give_terminal(stdin().as_fd(), getpgrp()))
    }
}

impl Drop for Foreground {
    fn drop(&mut self) {
        self.take_back();
    }
}

/// The terminal's modes, if this process is in its foreground.
fn modes_if_ours() -> Option<Termios> {
    tcgetattr(stdin()).ok().filter(|_| tcgetpgrp(stdin()) == Ok(getpgrp()))
}

/// SIGTTOU is blocked meanwhile, or the call would stop a caller that is in the background.
fn give_terminal(terminal: BorrowedFd<'_>, group: Pid) {
    if let Ok(previous) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) {
        let _ = tcsetpgrp(terminal, group);
        let _ = previous.thread_set_mask();
    }
}
