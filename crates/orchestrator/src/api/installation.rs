//! What the builder fixes for good.

use tokio::runtime::Handle;

use crate::config::ConfigInputs;
use crate::project::Home;
use crate::strategy::Strategies;

/// What all operations on a project share. Nothing in it changes.
pub(super) struct Installation {
    pub(super) home: Home,
    pub(super) strategies: Strategies,
    pub(super) config_inputs: ConfigInputs,
    pub(super) runtime: Handle,
}
