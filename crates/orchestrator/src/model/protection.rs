//! How much a strategy protects.

/// What a strategy keeps out of an agent's reach. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Protection {
    /// The agent works in the project itself. Nothing is captured or landed.
    Nothing,
    /// The user's files.
    Files,
    /// Refs, config, hooks and the stash.
    Repository,
    /// The host's files, processes and network.
    Host,
}
