//! Launching and supervising an agent, and the user's shell commands.

pub(crate) mod commands;
pub(crate) mod launch;
pub(crate) mod output;
pub(crate) mod runner;
pub(crate) mod template;
