//! Blocking an operation's thread until something happens, or the operation is interrupted.

use std::time::{Duration, Instant};

use derive_new::new;
use tokio::runtime::Handle;

use super::bell::{Bell, Listener};
use super::format::Record;
use crate::model::{Error, Interrupt, Result};

/// How a wait ended.
pub(crate) enum Waited<T> {
    Done(T),
    Interrupted,
    TimedOut,
}

impl<T> Waited<T> {
    pub(crate) fn done(self) -> Option<T> {
        if let Self::Done(value) = self { Some(value) } else { None }
    }

    /// `None` if time was up, and an error if the wait was interrupted.
    pub(crate) fn unless_interrupted(self) -> Result<Option<T>> {
        if let Self::Interrupted = self { Err(Error::Interrupted) } else { Ok(self.done()) }
    }
}

/// One operation's interrupt, and the ways of waiting that obey it.
#[derive(Clone, new)]
pub(crate) struct Waiter {
    runtime: Handle,
    interrupt: Interrupt,
}

impl Waiter {
    /// For a wait that must come to its end, so that a session can be brought to rest.
    pub(crate) fn uninterruptible(&self) -> Self {
        Self { runtime: self.runtime.clone(), interrupt: Interrupt::default() }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Whether this operation was interrupted, or another has asked for the session to stop.
    pub(crate) fn should_stop(&self, record: &Record) -> bool {
        self.is_interrupted() || record.stop_request_file().exists()
    }

    /// Fails with [`Error::Interrupted`] if the session [`Self::should_stop`].
    pub(crate) fn fail_if_stopped(&self, record: &Record) -> Result<()> {
        if self.should_stop(record) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Lets some time pass, and then does as [`Self::fail_if_stopped`].
    pub(crate) fn pause(&self, record: &Record, length: Duration) -> Result<()> {
        self.wait_for(deadline_in(Some(length)), std::future::pending::<()>());
        self.fail_if_stopped(record)
    }

    /// From now on, rings of `bell` reach the returned listener.
    pub(crate) fn listen(&self, bell: &Bell) -> Listener {
        let _in_runtime = self.runtime.enter();
        bell.listen()
    }

    /// Runs `future` to its end.
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Runs `future` until it ends, `deadline` passes or the operation is interrupted.
    pub(crate) fn wait_for<T>(
        &self,
        deadline: Option<Instant>,
        future: impl Future<Output = T>,
    ) -> Waited<T> {
        let time_is_up = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
                None => std::future::pending().await,
            }
        };
        self.block_on(async {
            tokio::select! {
                biased;
                () = self.interrupt.raised() => Waited::Interrupted,
                value = future => Waited::Done(value),
                () = time_is_up => Waited::TimedOut,
            }
        })
    }

    /// Calls `check` now, and again whenever `bell` wakes us, until it gives a value.
    pub(crate) fn until<T>(
        &self,
        bell: &Bell,
        patience: Option<Duration>,
        mut check: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Waited<T>> {
        let deadline = deadline_in(patience);
        // Most waits are over at once, and need no listener.
        if let Some(value) = check()? {
            return Ok(Waited::Done(value));
        }
        let mut listener = self.listen(bell);
        loop {
            if let Some(value) = check()? {
                return Ok(Waited::Done(value));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(Waited::TimedOut);
            }
            if let Waited::Interrupted = self.wait_for(deadline, listener.wake()) {
                return Ok(Waited::Interrupted);
            }
        }
    }
}

/// The moment at which `limit`, counted from now, is over. `None` means never.
pub(crate) fn deadline_in(limit: Option<Duration>) -> Option<Instant> {
    limit.and_then(|limit| Instant::now().checked_add(limit))
}
