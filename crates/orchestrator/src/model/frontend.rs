//! What the library tells, and asks, whoever presents it.

use strawpot_git::FileStat;

use super::config_source::ConfigValue;
use super::error::Result;
use super::notice::Notice;
use super::session::Session;

/// Its methods are called off the async threads, and may block. The defaults are silent and cautious.
pub trait Frontend: Send + Sync {
    fn event(&self, _event: &Event<'_>) {}

    /// What an unattended agent, `setup` or `teardown` printed.
    fn output(&self, _stream: Stream, _bytes: &[u8]) {}

    /// Whether a person is at a terminal, which an agent may then take over.
    fn is_attended(&self) -> bool {
        false
    }

    /// Asked, when attended, under the merge strategy `ask`.
    fn choose(&self, _review: &Review<'_>) -> Choice {
        Choice::Keep
    }

    /// Asked, when attended, before the repository's settings are first used.
    fn consent(&self, _settings: &[ConfigValue]) -> bool {
        false
    }
}

pub(crate) struct Silent;

impl Frontend for Silent {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Work that waits for a decision.
#[non_exhaustive]
pub struct Review<'a> {
    pub session: &'a Session,
    pub changes: &'a [FileStat],
    pub patch: &'a dyn Fn() -> Result<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    Merge,
    Keep,
    Discard,
}

#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The environment is there, and `setup` or the agent is about to run.
    Started(&'a Session),
    /// The session cannot start yet; its `detail` says what it waits for.
    Queued(&'a Session),
    /// The conflict or failed verify in the session's `detail` goes back to its agent.
    Repairing {
        session: &'a Session,
        attempt: u32,
        of: u32,
    },
    /// Something that may take a while has begun. It lasts until the next event.
    Working(Step<'a>),
    /// How far the present step has come.
    Progress(&'a str),
    Idle,
    /// Other sessions are ahead in the target's queue; `holder` has the turn.
    Waiting {
        target: &'a str,
        holder: &'a str,
        ahead: usize,
    },
    Notice(&'a Notice),
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a> {
    Fetching,
    CheckingOut,
    Copying,
    Setup(&'a str),
    Stopping,
    Capturing,
    Landing,
    Verifying(&'a str),
    Teardown(&'a str),
    Removing,
}
