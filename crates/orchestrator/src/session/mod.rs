//! Sessions as data: what is recorded, where, and who may change it.

mod agents;
mod held;
pub(crate) mod name;
mod record;
mod state;
pub(crate) mod store;
mod view;
mod warning;

pub use agents::AgentRun;
pub(crate) use agents::{AgentEntry, any_alive, copy_agents_to_reviewed, names_of_agents};
pub(crate) use held::Held;
pub(crate) use record::{
    Borrowed, FORMAT, Group, InDoubt, KnownFiles, Landing, Launched, Pending, Record, SESSION_REFS, Since,
    Stage,
};
pub use state::{Gap, Reason, State};
pub use view::{Forecast, Session};
pub(crate) use warning::{LARGE_FILE, Warning};
