//! Deciding what becomes of captured work: `merge`, `discard`, and the end of every run.

use std::path::PathBuf;

use strawpot_git::{RefUpdate, branch_ref};

use crate::context::Context;
use crate::frontend::some_of;
use crate::session::{Held, Landing, Record, Stage};
use crate::{
    Choice, Error, Gap, MergeOptions, MergeStrategy, Notice, Reason, Result, Review, Session, State,
};

/// Why work stays where it is.
pub(crate) struct Hold {
    pub(crate) reason: Reason,
    pub(crate) detail: Option<String>,
    pub(crate) conflicts: Vec<PathBuf>,
    pub(crate) with_checkout: bool,
}

impl Hold {
    pub(crate) fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: Some(detail.into()), ..Self::requested() }
    }

    pub(crate) fn conflict(with: &str, conflicts: Vec<PathBuf>) -> Self {
        let detail = if conflicts.is_empty() {
            format!("It conflicts with {with}")
        } else {
            format!("It conflicts with {with} in {}", some_of(&conflicts))
        };
        Self { conflicts, ..Self::new(Reason::Conflict, detail) }
    }

    fn requested() -> Self {
        Self { reason: Reason::Requested, detail: None, conflicts: Vec::new(), with_checkout: false }
    }
}

impl Context {
    pub(crate) fn merge(&self, name: &str, options: &MergeOptions) -> Result<Session> {
        let mut held = self.hold(name)?;
        held.record.base()?;
        held.clear_stop_request()?;
        let record = &mut held.record;
        let strategy = options.merge_strategy.unwrap_or(record.landing_strategy());
        let lands = !matches!(strategy, MergeStrategy::Ask | MergeStrategy::Branch | MergeStrategy::Discard);
        let into = options.into.as_deref().map(|into| self.existing_branch(into)).transpose()?;
        let elsewhere = into.is_some() && into != record.target;
        if into.is_some() {
            (record.target, record.origin_branch) = (into.clone(), into);
        }
        if record.state.is_finished() && record.state != State::Discarded && record.stage == Stage::Gone {
            let last = record.landings.last();
            let asks_for_commit = elsewhere || options.merge_strategy.is_some_and(MergeStrategy::commits);
            if asks_for_commit && last.is_some_and(|landing| landing.commit.is_none()) {
                return Err(held.wrong_state("committed while its changes are in your checkout"));
            }
            if !elsewhere && !last.map_or(Ok(false), |landing| self.was_dropped(landing))? {
                return Ok(held.view());
            }
        }
        if lands && record.read_only {
            return Err(Error::ReadOnly(record.id.clone()));
        }
        if lands && !record.can_land_by(self.resolve_auto(record, strategy)?) {
            return Err(Error::NoTarget(record.id.clone()));
        }
        held.refuse_to_commit_user_work(strategy)?;
        held.record.keep = options.keep;
        held.stop_and_capture()?;
        held.conclude(strategy, options)?;
        Ok(held.view())
    }

    fn resolve_auto(&self, record: &Record, strategy: MergeStrategy) -> Result<MergeStrategy> {
        let may_be_pushed = record.parent.is_none() && record.snapshot.is_none();
        Ok(match strategy {
            MergeStrategy::Auto if may_be_pushed && self.project.git()?.default_remote().is_some() => {
                MergeStrategy::Pr
            }
            MergeStrategy::Auto => MergeStrategy::Local,
            other => other,
        })
    }

    /// Whether the branch has been reset, so that it no longer has the landing's commit.
    fn was_dropped(&self, landing: &Landing) -> Result<bool> {
        let repository = self.project.git()?;
        let Some((commit, tip)) = landing.commit.zip(repository.branch_tip(&landing.branch)?) else {
            return Ok(false);
        };
        Ok(!repository.still_contains(tip, commit)?)
    }

    /// With `force`, what no commit can hold is destroyed.
    pub(crate) fn discard(&self, name: &str, force: bool) -> Result<Session> {
        let mut held = self.hold(name)?;
        if !held.record.is_isolated() && held.record.state == State::Open {
            held.record.set_state(State::Done, None);
            held.remove_environment()?;
            return Ok(held.view());
        }
        held.record.base()?;
        let children = self.outstanding_children(&held.record)?;
        if !children.is_empty() {
            return Err(Error::HasChildren { id: held.record.id.clone(), children });
        }
        held.clear_stop_request()?;
        held.stop_and_capture()?;
        let gaps = held.record.captured.gaps.clone();
        if !gaps.is_empty() && !force && held.record.stage == Stage::Ready {
            held.save()?;
            return Err(Error::WouldLoseWork { id: held.record.id.clone(), gaps });
        }
        let state = match held.record.state {
            State::Landed | State::Published | State::Unchanged | State::Skipped
                if held.record.stage == Stage::Gone || held.settled_state()?.is_some() =>
            {
                held.record.state
            }
            _ => State::Discarded,
        };
        held.record.captured.strays.clear();
        held.record.keep = false;
        held.record.set_state(state, None);
        held.remove_environment_whatever_it_holds()?;
        Ok(held.view())
    }
}

impl Held<'_> {
    pub(super) fn refuse_to_commit_user_work(&self, strategy: MergeStrategy) -> Result<()> {
        if self.record.would_commit_user_work(strategy) {
            Err(Error::WouldCommitUserWork(strategy))
        } else {
            Ok(())
        }
    }

    /// Applies `strategy` to freshly captured work, unless something holds it back.
    pub(super) fn conclude(&mut self, strategy: MergeStrategy, options: &MergeOptions) -> Result<()> {
        if !self.is_fit_to_land(strategy, options)? {
            return Ok(());
        }
        let strategy = match self.context.resolve_auto(&self.record, strategy)? {
            MergeStrategy::Discard => return self.finish(State::Discarded),
            MergeStrategy::Ask if !self.context.frontend.is_attended() => {
                return self.keep(Hold::requested());
            }
            strategy if self.record.read_only || !self.record.can_land_by(strategy) => MergeStrategy::Branch,
            MergeStrategy::Ask => return self.ask(options),
            other => other,
        };
        if strategy == MergeStrategy::Branch {
            self.keep(Hold::requested())?;
            self.drop_outdated_drafts()?;
            if let Err(hold) = self.leave_withdrawn_behind(strategy, options)? {
                return self.keep(hold);
            }
            return if self.record.keep { Ok(()) } else { self.remove_environment() };
        }

        self.record.repair.strategy = Some(strategy);
        self.record.keep |= !self.record.captured.gaps.is_empty();
        let landed =
            if strategy == MergeStrategy::Pr { self.publish(options) } else { self.land(strategy, options) };
        match landed.unwrap_or_else(|error| Err(Hold::new(Reason::LandFailed, error.to_string()))) {
            Ok(state) if !self.record.keep && self.may_have_been_edited() => {
                self.record.set_state(state, None);
                self.save()?;
                self.finish_unless_edited()
            }
            Ok(state) => self.finish(state),
            Err(hold) => self.keep(hold),
        }
    }

    /// Tries freshly captured work against its target and `verify`, and keeps it either way.
    pub(super) fn rehearse(&mut self) -> Result<()> {
        if !self.is_fit_to_land(MergeStrategy::Ask, &MergeOptions::default())? {
            return Ok(());
        }
        let tried =
            self.try_landing().unwrap_or_else(|error| Err(Hold::new(Reason::LandFailed, error.to_string())));
        self.keep(tried.err().unwrap_or_else(Hold::requested))
    }

    /// If it is not, the session has been kept or, with nothing to land, finished.
    fn is_fit_to_land(&mut self, strategy: MergeStrategy, options: &MergeOptions) -> Result<bool> {
        if let Some(hold) = self.obstacle(options)? {
            return self.keep(hold).map(|()| false);
        }
        let dropped = strategy == MergeStrategy::Discard;
        if !dropped {
            self.announce_dropped_commits()?;
        }
        let unresolved = if dropped { Vec::new() } else { self.unresolved()? };
        let outside = self.record.out_of_scope();
        match self.settled_state()? {
            _ if !unresolved.is_empty() => {
                let detail = format!("It still has conflict markers in {}", some_of(&unresolved));
                self.keep(Hold { conflicts: unresolved, ..Hold::new(Reason::Conflict, detail) })?;
            }
            Some(State::Unchanged) if self.record.keep => self.keep(Hold::requested())?,
            Some(state) => self.finish(state)?,
            None if dropped || outside.is_empty() || options.allow_out_of_scope => return Ok(true),
            None => {
                let detail = format!("It changed files outside its sparse cone: {}", some_of(&outside));
                self.keep(Hold::new(Reason::OutOfScope, detail))?;
            }
        }
        Ok(false)
    }

    fn obstacle(&self, options: &MergeOptions) -> Result<Option<Hold>> {
        let waived = options.allow_incomplete || self.record.stage == Stage::Gone;
        let gaps: Vec<_> = self
            .record
            .captured
            .gaps
            .iter()
            .filter(|gap| gap.taints_work() || !waived)
            .map(Gap::to_string)
            .collect();
        if !gaps.is_empty() {
            return Ok(Some(Hold::new(Reason::IncompleteCapture, format!("It has {}", gaps.join("; and ")))));
        }
        let children = self.context.outstanding_children(&self.record)?;
        Ok((!children.is_empty()).then(|| {
            Hold::new(Reason::ChildOutstanding, format!("It waits for its child {}", children.join(", ")))
        }))
    }

    /// The state that the session ends in if it has nothing left to land.
    pub(super) fn settled_state(&self) -> Result<Option<State>> {
        let (record, work) = (&self.record, self.record.work()?);
        Ok(match self.context.fork_point(record, work)?.commit == work {
            _ if record.published == Some(work) && record.state == State::Published => Some(State::Published),
            true if record.landings.is_empty() && record.captured.files_changed.is_empty() => {
                Some(State::Unchanged)
            }
            true => Some(State::Landed),
            false => None,
        })
    }

    /// The work is saved as kept first, so that nothing depends on the answer ever coming.
    fn ask(&mut self, options: &MergeOptions) -> Result<()> {
        self.keep(Hold::requested())?;
        self.slot = None;
        let (repository, (before, after)) =
            (self.repository()?, self.context.changed_trees(&self.record, false)?);
        let patch = || Ok(repository.patch(before, after)?);
        let review =
            Review { session: &self.view(), changes: &repository.diffstat(before, after)?, patch: &patch };
        let strategy = match self.context.frontend.choose(&review) {
            Choice::Keep => return Ok(()),
            Choice::Merge => self.record.usual_landing(),
            Choice::Discard => MergeStrategy::Discard,
        };
        self.stop_and_capture()?;
        self.conclude(strategy, options)
    }

    pub(crate) fn keep(&mut self, hold: Hold) -> Result<()> {
        if self.record.state.is_finished() && self.record.stage == Stage::Gone {
            self.restore_branch()?;
        }
        self.record.set_state(State::Kept, Some(hold.reason));
        (self.record.detail, self.record.conflicts) = (hold.detail, hold.conflicts);
        self.record.conflicts_with_checkout = hold.with_checkout;
        self.save()
    }

    /// Gives a finished session its branch back, under another name if someone has taken that one.
    pub(crate) fn restore_branch(&mut self) -> Result<()> {
        let (repository, work) = (self.repository()?, self.record.work()?);
        let mut branch = self.record.branch()?.to_owned();
        let is_taken =
            |branch: &str| Ok::<_, Error>(repository.branch_tip(branch)?.is_some_and(|tip| tip != work));
        if self.record.key != self.record.id && !branch.ends_with(&self.record.uid) || is_taken(&branch)? {
            branch = format!("{branch}-{}", self.record.uid);
        }
        if repository.branch_tip(&branch)? != Some(work) {
            repository.update_refs(
                &[RefUpdate::set(branch_ref(&branch), work, None.into())],
                "strawpot: restore",
            )?;
        }
        self.record.environment.branch = Some(branch);
        self.record.captured.branch_at = Some(work);
        Ok(())
    }

    /// The work is where it was meant to go, so a failure to clean up is only reported.
    fn finish(&mut self, state: State) -> Result<()> {
        self.record.set_state(state, None);
        if self.record.stage == Stage::Gone {
            // Until the branch is gone too, recovery has work to do.
            self.record.stage = Stage::Removing;
        } else if self.record.keep {
            return self.save();
        }
        self.save()?;
        let (id, removed) = (self.record.id.clone(), self.remove_environment());
        self.context
            .tolerate(|| format!("clean up after session {id}; the next command tries again"), removed);
        Ok(())
    }

    /// Finishes a landed session, unless its environment has changed since it was captured.
    pub(super) fn finish_unless_edited(&mut self) -> Result<()> {
        let work = self.record.work()?;
        if !self.record.keep {
            self.stop_and_capture()?;
        }
        // A look that failed shows no edit. The session has landed, and that gap keeps its environment.
        let has_new_gap = self.record.captured.gaps.iter().any(|gap| !matches!(gap, Gap::Failed(_)));
        if self.record.keep
            || (self.record.work()? == work && !has_new_gap)
            || self.record.stage == Stage::Gone
        {
            return self.finish(self.record.state);
        }
        self.context.notice(Notice::ChangedMeanwhile(self.record.id.clone()));
        self.keep(self.obstacle(&MergeOptions::default())?.unwrap_or_else(Hold::requested))
    }
}
