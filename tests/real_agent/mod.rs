//! Real agents, against a scripted model server. These tests are opt-in: docs/agents.md has the command.

mod model;
mod protocols;
mod sealed;
mod sessions;
mod stage;
