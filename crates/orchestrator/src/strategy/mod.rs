//! The plug-in traits, for isolating a session, driving an agent and asking a forge, and the lists of those registered.

mod agent_driver;
mod forge;
mod isolation_strategy;
mod registry;
mod sweep;

pub(crate) use agent_driver::Drivers;
pub use agent_driver::{AgentDriver, AgentObserver, Enclosure, Invocation, ProxiedKey};
pub(crate) use forge::Forges;
pub use forge::{Forge, Proposal};
pub use isolation_strategy::IsolationStrategy;
pub(crate) use registry::Strategies;
pub use sweep::Sweep;
