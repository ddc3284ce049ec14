//! The plug-in traits, for isolating a session and for driving an agent, and the lists of those registered.

mod agent_driver;
mod isolation_strategy;
mod registry;
mod sweep;

pub(crate) use agent_driver::Drivers;
pub use agent_driver::{AgentDriver, AgentObserver, Enclosure, Invocation};
pub use isolation_strategy::IsolationStrategy;
pub(crate) use registry::Strategies;
pub use sweep::Sweep;
