//! The library's front door: the orchestrator, its builder, and how an operation is run.

mod builder;
mod events;
mod installation;
mod leads;
mod operation;
mod orchestrator;
mod wiring;

pub use builder::Builder;
pub use events::Events;
pub use orchestrator::Orchestrator;
