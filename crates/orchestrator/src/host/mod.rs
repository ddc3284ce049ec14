//! Processes on this machine: what a strategy uses unless it runs them somewhere else.

mod background;
mod child;
mod descriptor;
mod gateway;
mod lineage;
mod mark;
mod process;
mod roster;
mod sandbox;
mod stopping;
mod table;
mod terminal;

pub use background::set_apart;
pub(crate) use background::{spawn_detached, spawn_with_pipes};
pub(crate) use gateway::close_gateway;
pub use gateway::{Lease, join_gateway};
pub use process::{is_alive, require_program, spawn, spawn_with_git};
pub(crate) use process::{is_suspended, own_id};
pub use sandbox::require_confinement;
pub(crate) use sandbox::{is_confined_in, probe_closed_network, probe_confinement};
pub use stopping::stop;
pub(crate) use stopping::{GRACE, processes, wind_down};
