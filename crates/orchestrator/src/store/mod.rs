//! What is kept in strawpot's home: records, locks, logs, messages, tickets and ports.

pub(crate) mod agent_runs;
mod bell;
pub(crate) mod delegates;
mod event_log;
mod forge_cache;
pub(crate) mod format;
mod index;
mod locked;
mod locks;
pub(crate) mod log;
mod mailbox;
pub(crate) mod passes;
pub(crate) mod ports;
mod queues;
mod record;
mod records;
pub(crate) mod short_names;
mod tickets;
mod waiter;

pub(crate) use bell::Bell;
pub(crate) use event_log::{EventLog, EventReader};
pub(crate) use forge_cache::ForgeCache;
pub(crate) use format::Record;
pub(crate) use index::Summary;
pub(crate) use locked::LockedSession;
pub(crate) use locks::{LOCK_PATIENCE, Locks};
pub(crate) use mailbox::{Mailbox, Message};
pub(crate) use queues::{Place, Queues, interruption_blocks};
pub(crate) use record::{SESSION_REFS, UNSEEN_FILE};
pub(crate) use records::{Store, names_in, write_record};
pub(crate) use tickets::{Build, Holder, Note};
pub(crate) use waiter::{Waited, Waiter, deadline_in};
