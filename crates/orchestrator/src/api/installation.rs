//! What the builder fixes for good.

use tokio::runtime::Handle;

use crate::config::ConfigInputs;
use crate::strategy::{Drivers, Forges, Strategies};

/// What all operations share, on whichever project. Nothing in it changes.
pub(super) struct Installation {
    pub(super) strategies: Strategies,
    pub(super) drivers: Drivers,
    pub(super) forges: Forges,
    pub(super) config_inputs: ConfigInputs,
    pub(super) runtime: Handle,
}
