//! The one integration binary. Each test has its own HOME and repository, and runs the real command.

mod agents;
mod bad_input;
mod bases;
mod commands;
mod concurrency;
mod config;
mod conformance;
mod crash;
mod docker;
mod environments;
mod fleet;
mod gc;
mod landing;
mod overlay;
mod property;
mod pull_requests;
mod repositories;
mod roles;
mod soak;
mod stopping;
mod subagents;
mod support;
mod terminal;
mod trust;
mod undo;
