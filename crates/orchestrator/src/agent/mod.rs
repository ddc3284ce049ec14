//! Launching and supervising an agent, and the user's shell commands.

pub(crate) mod commands;
pub(crate) mod follower;
pub(crate) mod keys;
mod knowledge;
pub(crate) mod launch;
pub(crate) mod launcher;
mod lines;
pub(crate) mod network;
pub(crate) mod output;
pub(crate) mod rejoiner;
mod report_file;
pub(crate) mod runner;
mod tally;
pub(crate) mod template;
mod terminal_watch;
pub(crate) mod tools;
mod translator;
mod typist;
