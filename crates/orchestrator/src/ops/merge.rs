//! `merge`: capturing a session afresh, and landing its work.

use derive_new::new;
use strawpot_git::Repository;

use super::steps::delivery::Delivery;
use super::steps::idle::IdleSessions;
use super::steps::notify::Notifier;
use super::steps::view::Viewer;
use crate::history::fork::Purpose;
use crate::history::part::Part;
use crate::history::{base, follow_up, landed, refs, uncommitted};
use crate::landing::choice;
use crate::model::MergeStrategy::{Auto, Pr};
use crate::model::{
    Attention, Blocker, Error, MergeOptions, MergeStrategy, Notice, Reason, Result, Session, State, some_of,
};
use crate::project::Project;
use crate::store::format::Publication;
use crate::store::{LockedSession, Record, Waiter};
use crate::workspace::capture::Capturer;

#[derive(new)]
pub(crate) struct Merger<'a> {
    project: &'a Project,
    waiter: &'a Waiter,
    idle_sessions: &'a IdleSessions<'a>,
    capturer: &'a Capturer<'a>,
    delivery: &'a Delivery<'a>,
    notifier: &'a Notifier<'a>,
    viewer: &'a Viewer<'a>,
}

impl Merger<'_> {
    pub(crate) fn merge(&self, name: &str, options: &MergeOptions) -> Result<Session> {
        let mut session = if options.keep {
            self.idle_sessions.lock_or_visit(name)?
        } else {
            self.idle_sessions.lock(name)?
        };
        let _span = session.record.enter_span();
        session.record.require_isolated()?;
        if !session.is_visit() {
            session.take_over()?;
        }
        let repository = self.project.git()?;
        let record = &mut session.record;

        let has_new_target = retarget(repository, record, options.into.as_deref())?;
        if has_nothing_more_to_land(repository, record, options, has_new_target)? {
            return Ok(self.viewer.view(record));
        }
        let strategy = options.merge_strategy.unwrap_or(choice::for_merge(record));
        check_strategy(repository, record, strategy)?;
        let strategy = choice::resolve_auto(repository, record, strategy);
        if !options.only.is_empty() && (!strategy.lands() || strategy == Pr) {
            return Err(Error::CannotLandPart(strategy));
        }
        if strategy != Pr {
            // Before capture adds later edits to what someone may have squashed by hand.
            landed::note_if_squashed(repository, record)?;
        }
        if strategy != Pr && strategy.lands() && record.has_pull_request() {
            session.reporter.notice(Notice::PastPullRequest);
        }
        self.capturer.put_to_rest(&mut session)?;
        let part = match Part::of(self.project, &session.record, &options.only, Purpose::of(strategy)) {
            Ok(part) => part,
            Err(error) => return session.save().and(Err(error)),
        };

        // Whoever merges is there to be asked, and only needs calling back if the work is held.
        session.has_notified = true;
        if session.is_visit() || part.is_some() {
            self.land_and_go_on(&mut session, strategy, options, part.as_ref())?;
        } else {
            session.record.keep_environment = options.keep;
            let was_ready = session.record.status.reason() == Some(Reason::Requested);
            self.delivery.apply_merge_strategy(&mut session, strategy, options)?;
            let was_cut_short = session.record.status.reason() == Some(Reason::Interrupted);
            if was_ready && was_cut_short && self.waiter.is_interrupted() {
                // Its work is no less ready for that, and a later merge of all must find it.
                session.park(Blocker::requested())?;
            }
        }
        let merged = self.viewer.view(&session.record);
        if merged.attention == Some(Attention::Held) && merged.state == State::Kept {
            self.notifier.notify(&session.record);
        }
        Ok(merged)
    }

    /// Lands the work of an agent that is still there, or a `part` of any work.
    fn land_and_go_on(
        &self,
        session: &mut LockedSession,
        strategy: MergeStrategy,
        options: &MergeOptions,
        part: Option<&Part>,
    ) -> Result<()> {
        if !strategy.lands() {
            return session.save().and(Err(Error::Busy(session.record.id.clone())));
        }
        let is_in_scope = |part: &Part| part.paths.iter().all(|path| session.record.environment.covers(path));
        let allow_out_of_scope = options.allow_out_of_scope || part.is_some_and(is_in_scope);
        let options = MergeOptions { allow_out_of_scope, ..options.clone() };
        if !session.is_visit() && session.record.status.is_finished() {
            // Its rest must not count as discarded or published, however the landing ends.
            self.delivery.park(session, Blocker::requested())?;
        }
        let before = session.record.landings.clone();
        let landed = self.delivery.land_so_far(session, strategy, &options, part);
        if part.is_some() {
            session.record.landings.restore_verdict(before);
        }
        // A part that cannot land says nothing of the whole, so the session stays as it is.
        if session.is_visit() || landed.is_err() {
            session.save()?;
            return landed.map_err(|halt| halt.into_error(&session.record.id));
        }
        let record = &mut session.record;
        refs::recount(self.project.git()?, record)?;
        let paths = some_of(part.map_or(&[][..], |part| &part.paths));
        let place = match &record.target {
            Some(target) if strategy.commits() => format!("on {target}"),
            _ => "in your checkout, uncommitted".to_owned(),
        };
        let detail = format!("Its changes to {paths} have landed {place}. This is the rest");
        session.park(Blocker::new(Reason::Requested, detail))
    }
}

/// Returns whether the target is now another one.
fn retarget(repository: &Repository, record: &mut Record, into: Option<&str>) -> Result<bool> {
    let Some(into) = into else { return Ok(false) };
    let into = Some(base::existing_branch(repository, into)?);
    let is_new = into != record.target;
    if is_new && record.landings.published.is_some() {
        // Its pull request is for the old target, so it is to get another.
        (record.landings.published, record.landings.publication) = (None, Some(Publication::default()));
    }
    (record.target, record.origin.branch) = (into.clone(), into);
    Ok(is_new)
}

/// A session that has ended lands again only if it was discarded, on a new target, if its branch was reset,
/// or instead of its pull request.
fn has_nothing_more_to_land(
    repository: &Repository,
    record: &Record,
    options: &MergeOptions,
    has_new_target: bool,
) -> Result<bool> {
    let lands_here = options.merge_strategy.is_some_and(|it| it.lands() && ![Pr, Auto].contains(&it));
    let goes_round_review = record.state() == State::Published && lands_here;
    if !record.status.is_closed() || record.state() == State::Discarded || goes_round_review {
        return Ok(false);
    }
    let Some(last) = record.landings.last() else { return Ok(!has_new_target) };
    if last.commit.is_none() && (has_new_target || options.merge_strategy.is_some_and(MergeStrategy::commits))
    {
        return Err(record.wrong_state("committed while its changes are in your checkout"));
    }
    Ok(!has_new_target && !follow_up::was_reset(repository, record)?)
}

/// Refuses a strategy that cannot or must not land this session.
fn check_strategy(repository: &Repository, record: &Record, strategy: MergeStrategy) -> Result<()> {
    let lands = strategy.lands();
    if lands && record.read_only {
        return Err(Error::ReadOnly(record.id.clone()));
    }
    if lands && !choice::has_destination(record, choice::resolve_auto(repository, record, strategy)) {
        return Err(Error::NoTarget(record.id.clone()));
    }
    uncommitted::refuse_to_commit(record, strategy)
}
