//! The plug-in trait for ways of isolating a session, and the list of those that are registered.

mod agent_driver;
mod isolation_strategy;
mod registry;
mod sweep;

pub(crate) use agent_driver::Drivers;
pub use agent_driver::{AgentDriver, AgentObserver, Enclosure, Invocation};
pub use isolation_strategy::IsolationStrategy;
pub(crate) use registry::Strategies;
pub use sweep::Sweep;
