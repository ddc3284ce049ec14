//! The plug-in trait for ways of isolating a session, and the list of those that are registered.

mod isolation_strategy;
mod registry;
mod sweep;

pub use isolation_strategy::IsolationStrategy;
pub(crate) use registry::Strategies;
pub use sweep::Sweep;
