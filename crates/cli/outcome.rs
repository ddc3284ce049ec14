//! Exit codes.

use std::process::ExitCode;

use strawpot_orchestrator::{Reason, Session, State};

/// From least to most serious. Of several sessions, the most serious sets the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Code {
    Done,
    HeldBack,
    AgentFailed,
    Usage,
    Failure,
    /// The code of the command that `exec` ran.
    Passed(i32),
    Signal(i32),
}

const SIGINT: i32 = nix::sys::signal::Signal::SIGINT as i32;

impl Code {
    pub(crate) fn of(session: &Session) -> Self {
        match session.reason.filter(|_| matches!(session.state, State::Kept | State::Done)) {
            None if session.state == State::Skipped => Self::HeldBack,
            None | Some(Reason::Requested | Reason::Undone) => Self::Done,
            Some(Reason::Interrupted) if session.signal == Some(SIGINT) => Self::Signal(SIGINT),
            Some(
                Reason::SetupFailed
                | Reason::AgentFailed
                | Reason::Timeout
                | Reason::Interrupted
                | Reason::Crashed,
            ) => Self::AgentFailed,
            Some(_) => Self::HeldBack,
        }
    }
}

impl From<Code> for ExitCode {
    fn from(code: Code) -> Self {
        let number = match code {
            Code::Done => 0,
            Code::Failure => 1,
            Code::Usage => 2,
            Code::HeldBack => 3,
            Code::AgentFailed => 4,
            Code::Passed(code) => code,
            Code::Signal(signal) => 128 + signal,
        };
        u8::try_from(number).unwrap_or(1).into()
    }
}
