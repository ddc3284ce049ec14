//! Real agents, against a scripted model server. Those tests are opt-in: docs/testing.md has the command.
//! The others play back what the real agents were recorded to print.

mod conversations;
#[cfg(target_os = "linux")]
mod leading;
mod play;
mod protocols;
#[cfg(target_os = "linux")]
mod proxied;
mod replay;
mod sealed;
mod sessions;
mod stage;
