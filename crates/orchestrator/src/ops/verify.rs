//! `verify`: running a session's gate without landing.

use derive_new::new;

use super::steps::idle::IdleSessions;
use super::steps::leads::Leads;
use super::steps::readiness::{self, Readiness};
use super::steps::view::Viewer;
use crate::history::refs::WorkRefs;
use crate::landing::land::Lander;
use crate::model::{
    Blocker, Halt, LandingResult, MergeOptions, MergeStrategy, Notice, Reason, Result, Session, Transition,
};
use crate::project::Project;
use crate::store::{LockedSession, Store};
use crate::workspace::capture::Capturer;

#[derive(new)]
pub(crate) struct Checker<'a> {
    project: &'a Project,
    store: &'a Store,
    work_refs: &'a WorkRefs<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    capturer: &'a Capturer<'a>,
    leads: &'a Leads<'a>,
    lander: &'a Lander<'a>,
    viewer: &'a Viewer<'a>,
}

impl Checker<'_> {
    /// A failure is in the session's `verified`. What keeps the gate from running at all is an error.
    pub(crate) fn verify(&self, name: &str, commands: Vec<String>, is_fresh: bool) -> Result<Session> {
        let mut session = self.idle_sessions.lock_or_visit(name)?;
        let _span = session.record.enter_span();
        session.record.require_isolated()?;
        if !session.is_visit() {
            session.take_over()?;
        }
        self.leads.commit_target_of(&session.record)?;
        self.capturer.capture_in_place(&mut session)?;
        let options =
            MergeOptions { verify: commands, allow_out_of_scope: true, is_fresh, ..MergeOptions::default() };
        let before = session.record.landings.clone();
        let ran = self.run_gate(&mut session, &options);
        let is_own_gate = options.verify.is_empty();
        match ran {
            Ok(false) => {
                session.reporter.notice(Notice::NothingToVerify);
                session.record.landings.verified = None;
            }
            Ok(true)
                if is_own_gate
                    && session.record.status.reason() == Some(Reason::VerifyFailed)
                    && !session.is_visit() =>
            {
                session.change(Transition::Park(Blocker::requested()))?;
            }
            _ => {}
        }
        let verified = self.viewer.view(&session.record);
        // Other commands that pass say nothing of the session's own.
        if ran.is_ok() && !is_own_gate && !session.record.config.session.verify.is_empty() {
            session.record.landings.restore_verdict(before);
        }
        session.save()?;
        match ran {
            Ok(_) | Err(Halt::Blocked(Blocker { reason: Reason::VerifyFailed, .. })) => Ok(verified),
            Err(halt) => Err(halt.into_error(&session.record.id)),
        }
    }

    fn run_gate(&self, session: &mut LockedSession, options: &MergeOptions) -> LandingResult<bool> {
        let (repository, strategy) = (self.project.git()?, MergeStrategy::Ask);
        match readiness::judge(repository, self.store, self.work_refs, session, strategy, options)? {
            Readiness::Blocked(blocker) if blocker.reason != Reason::Requested => Err(blocker.into()),
            _ => self.lander.dry_run(session, options),
        }
    }
}
