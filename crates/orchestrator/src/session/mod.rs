//! Sessions as data: what is recorded, where, and who may change it.

mod agents;
mod held;
pub(crate) mod name;
mod record;
mod state;
pub(crate) mod store;
mod view;

pub use agents::AgentRun;
pub(crate) use agents::{AgentEntry, any_alive, names_of_agents};
pub(crate) use held::Held;
pub(crate) use record::{FORMAT, Group, Landing, Launched, Pending, Record, SESSION_REFS, Since, Stage};
pub use state::{Gap, Reason, State};
pub use view::{Forecast, Session};
