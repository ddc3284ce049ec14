//! `send`: getting a message to a session's agent, whatever state that is in.

use std::time::Duration;

use derive_new::new;
use serde::Serialize;

use super::resume::Resumer;
use super::steps::idle::IdleSessions;
use super::steps::recovery;
use super::steps::view::Viewer;
use crate::agent::launch::room_for_task;
use crate::model::{Error, Result, RunOptions, Session};
use crate::project::Home;
use crate::store::{Bell, Locks, Mailbox, Message, Record, Store, Waiter};
use crate::workspace::isolation::Isolation;

/// How long a sender stays to see its message typed.
const TYPING_PATIENCE: Duration = Duration::from_secs(2);

/// A message that has been accepted, and the session as it is then.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sent {
    /// How the message gets to the agent.
    pub delivery: Dispatch,
    /// The session that it was sent to.
    #[serde(flatten)]
    pub session: Session,
}

/// How a message gets to its agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Dispatch {
    /// The agent has it: it was typed into its terminal, or has begun a turn.
    Delivered,
    /// It is on the disk. The session's supervisor delivers it as soon as the agent can take it.
    Queued,
    /// The session had ended, and is now queued to be resumed with it. The caller must have that
    /// run, by [`Orchestrator::detach`](crate::Orchestrator::detach) or `run_queued`.
    Resumed,
}

#[derive(new)]
pub(crate) struct Sender<'a> {
    home: &'a Home,
    store: &'a Store,
    locks: &'a Locks<'a>,
    waiter: &'a Waiter,
    isolation: &'a Isolation<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    resumer: &'a Resumer<'a>,
    viewer: &'a Viewer<'a>,
}

impl Sender<'_> {
    /// After an error the message is gone, so that sending it again cannot deliver it twice.
    pub(crate) fn send(&self, record: &Record, text: &str) -> Result<Sent> {
        let room = room_for_task(&record.config, record.runs.last.role.as_deref())?;
        let message = Mailbox::of(record).post(text, room)?;
        let bell = Bell::changes(self.home, &record.key);
        let waited = self.waiter.until(&bell, None, || self.hand_over(record, &message));
        let mut delivery = match waited.and_then(|waited| waited.done().ok_or(Error::Interrupted)) {
            Ok(delivery) => delivery,
            Err(_) if !message.is_pending() => Dispatch::Delivered,
            Err(error) => return message.remove().and(Err(error)),
        };
        let view = || Ok::<_, Error>(self.viewer.view(&self.store.reload(&record.id, &record.uid)?));
        if delivery == Dispatch::Queued && view()?.interactive {
            let is_typed = || Ok((!message.is_pending()).then_some(Dispatch::Delivered));
            delivery = self.waiter.until(&bell, Some(TYPING_PATIENCE), is_typed)?.done().unwrap_or(delivery);
        }
        Ok(Sent { delivery, session: view()? })
    }

    /// `None` while another command has the session, or a supervisor is on its way.
    fn hand_over(&self, found: &Record, message: &Message) -> Result<Option<Dispatch>> {
        let record = self.store.reload(&found.id, &found.uid)?;
        if !message.is_pending() {
            return Ok(Some(Dispatch::Delivered));
        } else if Mailbox::of(&record).has_reception() {
            return Ok(Some(Dispatch::Queued));
        }
        let Some(session) = self.locks.try_open(&record.key)? else { return Ok(None) };
        if self.isolation.has_live_agent(&session.record) {
            return Err(Error::Unreachable(record.id));
        } else if recovery::awaits_supervisor(&session.record) || !message.is_pending() {
            return Ok(None);
        }
        self.resumer.enqueue(self.idle_sessions.settle(session)?, &RunOptions::default())?;
        Ok(Some(Dispatch::Resumed))
    }
}
