//! Stopping a session's processes, from inside its supervisor or from outside.

use std::time::Duration;

use strawpot_fs::{remove_within, write_synced};

use super::Hold;
use crate::context::Context;
use crate::session::{Held, Stage, Warning};
use crate::{Error, Reason, Result, Session, State, Step};

/// Long enough for a supervisor to wait out a stubborn agent, and then capture.
const PATIENCE: Duration = Duration::from_secs(30);

impl Context {
    pub(crate) fn stop(&self, name: &str) -> Result<Session> {
        let record = self.find(name)?;
        self.tolerate(|| "stop the session's reviewers".to_owned(), self.stop_reviews_of(&record));
        let lock = match self.try_lock(&record.key)? {
            Some(lock) => lock,
            None => {
                write_synced(&self.stop_request(&record), b"")?;
                let Some(lock) = self.wait_for_lock(&record.key, PATIENCE, |_| false)? else {
                    // The supervisor is suspended. It finds the request when it wakes.
                    self.block_on(self.strategy(&record.config.isolation)?.stop(&record.environment))?;
                    return Err(Error::Busy(record.id));
                };
                lock
            }
        };
        let Some(mut held) = Held::resume(self, &record.key, lock)? else {
            // It had not started, so its supervisor rolled it back.
            return Ok(Session {
                state: State::Skipped,
                has_environment: false,
                detail: None,
                ..record.view(self)
            });
        };
        held.clear_stop_request()?;
        if held.record.awaits_supervisor() {
            held.skip(super::queued::STOPPED_EARLY.to_owned())?;
        } else if held.record.stage == Stage::Ready {
            let was_live = matches!(held.record.state, State::Running | State::Open);
            if held.record.is_isolated() {
                held.stop_and_capture()?;
            }
            match (was_live, held.record.is_isolated()) {
                (true, true) => held.keep(Hold::new(Reason::Interrupted, "It was stopped"))?,
                (true, false) => {
                    held.record.set_state(State::Done, Some(Reason::Interrupted));
                    held.remove_environment()?;
                }
                (false, _) => held.save()?,
            }
        }
        Ok(held.view())
    }
}

impl Held<'_> {
    pub(crate) fn clear_stop_request(&self) -> Result<()> {
        let request = self.context.stop_request(&self.record);
        if request.exists() {
            remove_within(&self.folder(), &request)?;
        }
        Ok(())
    }

    pub(super) fn stop_processes(&mut self) -> Result<()> {
        // A full disk can refuse the gate's file, and must not keep the agents alive.
        let closed = self.close_gate();
        if self.record.stage == Stage::Ready {
            let _working = self.context.working(Step::Stopping);
            let running = self.context.block_on(self.strategy()?.processes(&self.record.environment));
            if !running.is_empty() {
                self.record.warn(Warning::StoppedProcesses(running));
            }
            self.context.block_on(self.strategy()?.stop(&self.record.environment))?;
        }
        closed
    }

    pub(crate) fn stop_and_capture(&mut self) -> Result<()> {
        let stopped = self.stop_processes();
        self.capture_after(stopped)
    }
}
