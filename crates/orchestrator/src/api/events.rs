//! Following a project's event log from async code.

use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::model::{Interrupt, RaiseOnDrop, Result, SessionEvent, on_own_thread};
use crate::store::{EventReader, Waiter};

/// How many events are read ahead of the caller.
const READ_AHEAD: usize = 256;

/// The events of a project's sessions, from [`Orchestrator::events`](super::Orchestrator::events).
///
/// The log keeps at least its last 4 MiB. A follower that falls further behind can miss events.
pub struct Events {
    receiver: mpsc::Receiver<Result<SessionEvent>>,
    _stop_reading: RaiseOnDrop,
}

impl Events {
    /// Reads on a thread of its own, until the value is dropped or `interrupt` is raised.
    pub(super) fn follow(mut reader: EventReader, runtime: &Handle, interrupt: Interrupt) -> Self {
        let (sender, receiver) = mpsc::channel(READ_AHEAD);
        let interrupt = Interrupt::following([interrupt]);
        let waiter = Waiter::new(runtime.clone(), interrupt.clone());
        runtime.spawn(on_own_thread(move || {
            while let Some(read) = reader.next_events(&waiter).transpose() {
                match read {
                    Ok(events) => {
                        events.into_iter().try_for_each(|event| sender.blocking_send(Ok(event)).ok())?
                    }
                    Err(error) => return sender.blocking_send(Err(error)).ok(),
                }
            }
            Some(())
        }));
        Self { receiver, _stop_reading: RaiseOnDrop(interrupt) }
    }

    /// Waits for the next event. `None` once the orchestrator's [`Interrupt`] has been raised.
    /// If the future is dropped, no event is lost.
    pub async fn next(&mut self) -> Result<Option<SessionEvent>> {
        self.receiver.recv().await.transpose()
    }
}
