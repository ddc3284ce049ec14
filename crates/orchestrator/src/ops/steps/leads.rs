//! What a lead and its delegates need of each other: room for one more, the lead's work so far, and a common end.

use derive_new::new;
use strawpot_fs::FileLock;

use super::recovery::Recovery;
use crate::model::{Error, Result, counted};
use crate::store::{LockedSession, Locks, Record, Store, delegates};
use crate::workspace::capture::Capturer;
use crate::workspace::changes::{BranchState, LiveChanges};
use crate::workspace::isolation::Isolation;

#[derive(new)]
pub(crate) struct Leads<'a> {
    store: &'a Store,
    locks: &'a Locks<'a>,
    isolation: &'a Isolation<'a>,
    changes: &'a LiveChanges<'a>,
    capturer: &'a Capturer<'a>,
    recovery: &'a Recovery<'a>,
}

impl Leads<'_> {
    /// Fails unless `lead` may have one more unfinished delegate. Nobody takes that place until the lock is dropped.
    pub(crate) fn reserve_place(&self, lead: &Record) -> Result<FileLock> {
        let leads = [vec![lead.clone()], delegates::above(self.store, lead)].concat();
        let lock = FileLock::acquire(&leads.last().unwrap_or(lead).folder.join("delegating"))?;
        for lead in &leads {
            let limit = lead.config.session.delegation.max_delegates;
            if delegates::below(self.store, lead).iter().filter(|it| !it.status.is_finished()).count()
                >= limit
            {
                return Err(Error::NotAllowed(format!(
                    "{} may have at most {} (session.max_delegates). Merge or discard one first",
                    lead.id,
                    counted(limit, "unfinished delegate")
                )));
            }
        }
        Ok(lock)
    }

    /// Fails unless a session with so many leads above it may delegate in turn.
    pub(crate) fn require_depth(&self, record: &Record) -> Result<()> {
        let limit = record.config.session.delegation.max_delegation_depth;
        if delegates::above(self.store, record).len() < limit {
            return Ok(());
        }
        Err(Error::NotAllowed(format!(
            "Delegates may be {} deep (session.max_delegation_depth), so this session cannot be a lead",
            counted(limit, "level")
        )))
    }

    /// Fails unless the `lead`'s agent runs, and is to go on. Otherwise nothing would stop a new delegate with it.
    pub(crate) fn require_at_work(&self, lead: &Record) -> Result<()> {
        if lead.stop_request_file().exists() || !self.isolation.has_live_agent(lead) {
            return Err(Error::NotAllowed(format!("No agent runs in {}, so it cannot delegate", lead.id)));
        }
        Ok(())
    }

    /// Puts all that `lead` has done so far on its branch, committed or not. Its agent goes on.
    pub(crate) fn commit_work_of(&self, lead: &Record) -> Result<()> {
        delegates::begin(lead)?;
        // This takes no lock, and so does not wait for the landings that are under way.
        match self.changes.branch_state(lead)? {
            BranchState::HasAll => return Ok(()),
            BranchState::NeedsCapture => {}
            // Its next capture would take what has landed on the branch for reverted.
            BranchState::Left => {
                let (id, branch) = (&lead.id, lead.branch()?);
                return Err(Error::NotAllowed(format!(
                    "The lead {id} has left its branch. In its folder, `git switch {branch}` goes back, \
                    and `git switch -C {branch}` moves the branch to where it is now"
                )));
            }
        }
        let Some(mut session) = self.lock(lead)? else { return Ok(()) };
        self.recovery.settle_cut_short(&mut session)?;
        self.capturer.capture_in_place(&mut session)?;
        session.save()?;
        match session.record.captured.gaps.iter().find(|gap| gap.taints_work()) {
            Some(gap) => {
                Err(Error::NotAllowed(format!("The lead {} has {gap}. Sort that out first", lead.id)))
            }
            None => Ok(()),
        }
    }

    /// The same for the lead of `record`, if it has one and is to land on that one's branch.
    pub(crate) fn commit_target_of(&self, record: &Record) -> Result<()> {
        let lead =
            delegates::lead_of(self.store, record).filter(|lead| lead.environment.branch == record.target);
        lead.map_or(Ok(()), |lead| self.commit_work_of(&lead))
    }

    /// Asks whoever runs, verifies or lands a delegate below `lead` to stop, and does not wait for that.
    pub(crate) fn ask_delegates_to_stop(&self, lead: &Record) -> Result<()> {
        let (mut below, in_use) = (delegates::below(self.store, lead), self.locks.keys()?);
        below.retain(|it| it.state().is_underway() || in_use.contains(&it.key));
        below.iter().try_for_each(|it| self.locks.request_stop(it))
    }

    /// `None` if someone else has it between two runs, which is just after a capture.
    fn lock(&self, lead: &Record) -> Result<Option<LockedSession>> {
        let is_at_work = |record: &Record| self.isolation.has_live_agent(record);
        while is_at_work(lead) {
            match self.locks.visit(lead, is_at_work) {
                // Another capture has it, and waits for a landing's gate.
                Err(Error::Busy(_)) => {}
                visit => return visit,
            }
        }
        let session = self.locks.try_open(&lead.key)?;
        let mut session = session.filter(|it| it.record.uid == lead.uid && it.record.is_at_rest());
        session.iter_mut().try_for_each(LockedSession::lock_out_exec)?;
        Ok(session)
    }
}
