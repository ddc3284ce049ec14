//! What the library tells, and asks, whoever presents it.

use std::sync::Arc;

use strawpot_git::FileStat;

use super::config_source::ConfigValue;
use super::error::Result;
use super::notice::Notice;
use super::session::Session;
use super::terminal::Terminal;

/// Shows the user what happens, and asks them what to do. Its methods are called off the async threads, and
/// may block. The defaults show nothing and agree to nothing.
pub trait Frontend: Send + Sync {
    /// Told of each step and notice as it happens.
    fn event(&self, _event: &Event<'_>) {}

    /// What an unattended agent, `setup` or `teardown` printed.
    fn output(&self, _stream: Stream, _bytes: &[u8]) {}

    /// An unattended agent's final answer, with a line break. It has been in the progress that
    /// [`Self::output`] got as [`Stream::Stderr`], so a frontend that shows both streams can leave it out.
    fn answer(&self, text: &str) {
        self.output(Stream::Stdout, text.as_bytes());
    }

    /// The terminal that an interactive agent is about to get, if it can be read and typed into.
    fn terminal(&self) -> Option<Arc<dyn Terminal>> {
        None
    }

    /// Whether a person is at a terminal, which an agent may then take over.
    fn is_attended(&self) -> bool {
        false
    }

    /// Decides what becomes of the work under [`MergeStrategy::Ask`](crate::MergeStrategy::Ask). Only asked
    /// when attended.
    fn choose(&self, _review: &Review<'_>) -> Choice {
        Choice::Keep
    }

    /// Whether the user trusts these settings of the repository. Only asked when attended; a yes is
    /// remembered.
    fn consent(&self, _settings: &[ConfigValue]) -> bool {
        false
    }
}

/// The frontend of a caller who has given none.
pub(crate) struct Silent;

impl Frontend for Silent {}

/// Which of a process's two outputs some bytes came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// Work that waits for a decision.
#[non_exhaustive]
pub struct Review<'a> {
    /// The session, which is already kept, so that no work depends on an answer.
    pub session: &'a Session,
    /// The session's own changes, file by file.
    pub changes: &'a [FileStat],
    /// Computes the same changes as a patch, for a user who asks to see them.
    pub patch: &'a dyn Fn() -> Result<Vec<u8>>,
}

/// The answer to a [`Review`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Choice {
    /// Land the work now.
    Merge,
    /// Decide later. The session stays kept.
    Keep,
    /// Drop the work. It can be brought back until the session is cleaned up.
    Discard,
}

/// What a [`Frontend`] is told while an operation runs. [`SessionEvent`](crate::SessionEvent) is the owned
/// form for other processes.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The environment is there, and `setup` or the agent is about to run.
    Started(&'a Session),
    /// The session cannot start yet; its `detail` says what it waits for.
    Queued(&'a Session),
    /// The conflict or failed verify in the session's `detail` goes back to its agent.
    Repairing {
        /// The session that is being repaired.
        session: &'a Session,
        /// Which attempt this is, counted from 1.
        attempt: u32,
        /// How many attempts are allowed.
        of: u32,
    },
    /// Something that may take a while has begun. It lasts until the next event.
    Working(Step<'a>),
    /// How far the present step has come.
    Progress(&'a str),
    /// The step that [`Self::Working`] announced is over.
    Idle,
    /// Other sessions are ahead in the queue to land. It is repeated while the wait lasts.
    Waiting {
        /// The branch that they are all to land on.
        target: &'a str,
        /// The session whose turn it is.
        holder: &'a str,
        /// How many sessions are ahead, `holder` included.
        ahead: usize,
    },
    /// Something to show the user, which needs no answer.
    Notice(&'a Notice),
    /// The session has taken its place in the queue to land. Whoever comes later lands later.
    #[non_exhaustive]
    InLine {
        /// The branch that it is to land on.
        target: &'a str,
        /// How many sessions there may be verified at once.
        jobs: usize,
    },
}

/// A part of an operation that may take long enough to deserve a progress display.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Step<'a> {
    /// Fetching from the remote, for a `fresh` base or a pull request.
    Fetching,
    /// The strategy is creating an environment.
    CheckingOut,
    /// Linking and copying files from the user's checkout into the environment.
    Copying,
    /// Running this `setup` command.
    Setup(&'a str),
    /// Ending the environment's processes.
    Stopping,
    /// Recording the environment's files as a commit.
    Capturing,
    /// Merging the work and updating the target, or opening the pull request.
    Landing,
    /// Running this `verify` command on the merged result.
    Verifying(&'a str),
    /// Running this `teardown` command.
    Teardown(&'a str),
    /// Deleting an environment.
    Removing,
    /// Running the project's git hook of this name, where `verify` runs.
    Hook(&'a str),
}
