//! `merge`: capturing a session afresh, and landing its work.

use derive_new::new;
use strawpot_git::Repository;

use super::steps::delivery::Delivery;
use super::steps::idle::IdleSessions;
use super::steps::notify::Notifier;
use super::steps::view::Viewer;
use crate::history::{base, follow_up, uncommitted};
use crate::landing::choice;
use crate::model::{Attention, Error, MergeOptions, MergeStrategy, Result, Session, State};
use crate::project::Project;
use crate::store::Record;
use crate::workspace::capture::Capturer;

#[derive(new)]
pub(crate) struct Merger<'a> {
    project: &'a Project,
    idle_sessions: &'a IdleSessions<'a>,
    capturer: &'a Capturer<'a>,
    delivery: &'a Delivery<'a>,
    notifier: &'a Notifier<'a>,
    viewer: &'a Viewer<'a>,
}

impl Merger<'_> {
    pub(crate) fn merge(&self, name: &str, options: &MergeOptions) -> Result<Session> {
        let mut session = self.idle_sessions.lock(name)?;
        let _span = session.record.enter_span();
        session.record.require_isolated()?;
        session.take_over()?;
        let repository = self.project.git()?;
        let record = &mut session.record;

        let into = options.into.as_deref().map(|into| base::existing_branch(repository, into)).transpose()?;
        let has_new_target = into.is_some() && into != record.target;
        if into.is_some() {
            record.target = into.clone();
            record.origin.branch = into;
        }
        if has_nothing_more_to_land(repository, record, options, has_new_target)? {
            return Ok(self.viewer.view(record));
        }
        let strategy = options.merge_strategy.unwrap_or(choice::for_merge(record));
        check_strategy(repository, record, strategy)?;

        record.keep_environment = options.keep;
        self.capturer.stop_and_capture(&mut session)?;
        // Whoever merges is there to be asked, and only needs calling back if the work is held.
        session.has_notified = true;
        self.delivery.apply_merge_strategy(&mut session, strategy, options)?;
        let merged = self.viewer.view(&session.record);
        if merged.attention == Some(Attention::Held) {
            self.notifier.notify(&session.record);
        }
        Ok(merged)
    }
}

/// A session that has ended lands again only if it was discarded, on a new target, or if its branch was reset.
fn has_nothing_more_to_land(
    repository: &Repository,
    record: &Record,
    options: &MergeOptions,
    has_new_target: bool,
) -> Result<bool> {
    if !record.status.is_closed() || record.state() == State::Discarded {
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
    let lands = !matches!(strategy, MergeStrategy::Ask | MergeStrategy::Branch | MergeStrategy::Discard);
    if lands && record.read_only {
        return Err(Error::ReadOnly(record.id.clone()));
    }
    if lands && !choice::has_destination(record, choice::resolve_auto(repository, record, strategy)) {
        return Err(Error::NoTarget(record.id.clone()));
    }
    uncommitted::refuse_to_commit(record, strategy)
}
