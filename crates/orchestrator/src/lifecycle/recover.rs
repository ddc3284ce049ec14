//! Cleaning up after a strawpot that died. Every command does this first. It never lands anything.

use strawpot_git::{LeftAlone, branch_ref};

use super::Hold;
use crate::context::Context;
use crate::session::store::names_in;
use crate::session::{Held, Stage, any_alive};
use crate::{Notice, Reason, Result, State};

impl Context {
    /// A lock file that nobody holds marks a session that was left half done, so the cost follows
    /// the number of sessions in use, not the number of records.
    pub(crate) fn recover(&self) {
        let has_restarted = match self.mend_repository() {
            // A confined caller cannot write there.
            Err(crate::Error::Home(_)) => false,
            mended => {
                self.tolerate(|| "check the repository after the machine's restart".to_owned(), mended)
                    == Some(true)
            }
        };
        self.tolerate(|| "recover an interrupted landing".to_owned(), self.recover_checkouts(false));
        for key in names_in(&self.home.locks()).unwrap_or_default() {
            let recover = || match self
                .try_lock(&key)?
                .map(|lock| Held::resume(self, &key, lock))
                .transpose()?
                .flatten()
            {
                Some(held) => held.recover().map(drop),
                None => Ok(()),
            };
            match recover() {
                // Listing sessions reports these.
                Err(
                    crate::Error::DamagedRecord { .. }
                    | crate::Error::NewerFormat { .. }
                    | crate::Error::Home(_),
                ) => {}
                result => drop(self.tolerate(|| format!("recover session {key}"), result)),
            }
        }
        if has_restarted {
            self.mend_environments();
        }
    }

    pub(crate) fn recover_checkouts(&self, wait: bool) -> Result<()> {
        let Some(repository) = self.project.repository() else { return Ok(()) };
        for recovered in repository.recover_checkout_updates(wait)? {
            self.notice(Notice::LandingRecovered {
                checkout: recovered.checkout,
                completed: recovered.completed,
            });
            self.announce_left_alone(recovered.left_alone);
        }
        Ok(())
    }

    pub(crate) fn announce_left_alone(&self, files: LeftAlone) {
        files.into_iter().for_each(|(path, earlier)| self.notice(Notice::LeftAlone { path, earlier }));
    }
}

impl Held<'_> {
    /// Brings the session to rest, unless its agent lives on. `None` if nothing of it was worth keeping.
    pub(crate) fn recover(mut self) -> Result<Option<Self>> {
        if self.record.awaits_supervisor() || any_alive(self.context, &self.record) {
            return Ok(Some(self));
        }
        if self.record.is_isolated() {
            self.repository()?.clear_ref_locks(&self.record.ref_folder())?;
            if !self.record.is_at_rest() {
                self.stop_processes()?;
                self.repository()?.clear_ref_locks(&branch_ref(self.record.branch()?))?;
            }
        }
        self.remove_verify_environment()?;
        if self.record.pending.is_some() {
            self.context.recover_checkouts(true)?;
            self.settle_pending()?;
            self.save()?;
        }
        match (self.record.stage, self.record.state) {
            (Stage::Creating, State::Running) => return self.roll_back().map(|()| None),
            (Stage::Creating | Stage::Gone, State::Queued) => {
                let state = if self.record.is_isolated() { State::Kept } else { State::Done };
                self.record.set_state(state, Some(Reason::Crashed));
                self.record.detail = Some("strawpot ended before the session could start".to_owned());
                self.finish_removal()?;
            }
            (Stage::Creating | Stage::Removing, _) => self.finish_removal()?,
            (Stage::Ready, State::Running | State::Done) if !self.record.is_isolated() => {
                self.record.set_state(State::Done, Some(Reason::Crashed));
                self.remove_environment()?;
            }
            (_, State::Running | State::Queued) => {
                if std::mem::take(&mut self.record.setting_up) {
                    let noted = self.mend_after_reboot().and_then(|()| self.note_setups_changes());
                    self.context.tolerate(|| "list the files that setup wrote".to_owned(), noted);
                }
                self.stop_and_capture()?;
                self.keep(Hold::new(Reason::Crashed, "strawpot ended before the session did"))?;
                self.context.notice(Notice::Crashed(self.record.id.clone()));
            }
            (Stage::Ready, state) if state.is_finished() && !self.record.keep => {
                self.finish_unless_edited()?
            }
            _ => {}
        }
        Ok(Some(self))
    }
}
