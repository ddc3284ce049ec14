//! The input and output of a command that strawpot runs for itself, beside an environment's processes.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

/// See [`open_pipes`](crate::IsolationStrategy::open_pipes). Dropping them ends the command's input.
pub struct Pipes {
    pub(crate) input: Box<dyn AsyncWrite + Send + Unpin>,
    pub(crate) output: Box<dyn AsyncRead + Send + Unpin>,
    _tasks: JoinSet<()>,
}

impl Pipes {
    /// `tasks` are those that keep the two going, and end with them.
    pub fn new(
        input: impl AsyncWrite + Send + Unpin + 'static,
        output: impl AsyncRead + Send + Unpin + 'static,
        tasks: JoinSet<()>,
    ) -> Self {
        Self { input: Box::new(input), output: Box::new(output), _tasks: tasks }
    }
}

impl std::fmt::Debug for Pipes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Pipes")
    }
}
