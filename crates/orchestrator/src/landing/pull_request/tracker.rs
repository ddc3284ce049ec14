//! Looking at the remote, and bringing a session's work in line with what has happened there.

use derive_new::new;
use strawpot_git::{Oid, Prompting, Repository};

use super::ask::Asker;
use super::head::{self, Head};
use super::unpushed::{self, Unpushed};
use super::{merged, route};
use crate::history::fork::Fork;
use crate::history::refs;
use crate::landing::catch_up::CatchUp;
use crate::landing::incoming::{Incoming, OnConflict};
use crate::model::{Blocker, LandingResult, MergeStrategy, Notice, PullRequestState, Reason, Result, Step};
use crate::project::Project;
use crate::store::format::{Publication, Route};
use crate::store::{LockedSession, Record};

/// The remote as it was when we looked.
pub(crate) struct Seen {
    pub(super) route: Route,
    pub(super) head: Option<Oid>,
    pub(super) base: Option<Oid>,
    prompting: Prompting,
}

#[derive(new)]
pub(crate) struct Tracker<'a> {
    project: &'a Project,
    catch_up: &'a CatchUp<'a>,
    asker: &'a Asker<'a>,
}

impl Tracker<'_> {
    /// Makes freshly captured work fit to be pushed over what the remote has now. It stops at a conflict
    /// that it has marked, and goes on from there when it is called again.
    pub(crate) fn follow(
        &self,
        session: &mut LockedSession,
        on_conflict: OnConflict,
        prompting: Prompting,
    ) -> LandingResult<Seen> {
        let repository = self.project.git()?;
        let working = session.reporter.working(Step::Fetching);
        let told = self.asker.ask(&session.record).and_then(|answer| {
            answer.map_err(|error| session.reporter.notice(Notice::WithoutForge(error))).ok()
        });
        let (route, base) = route::follow_base(repository, session, told.as_ref(), prompting)?;
        let head = route.fetch_head(repository, &session.record, prompting)?;
        drop(working);

        let mut seen = Seen { route, head, base, prompting };
        note_upstream(repository, &mut session.record, base)?;
        if session.record.landings.published.is_none() {
            self.claim_branch(session, &mut seen)?;
        }
        if let Some(merged) = merged::up_to(repository, &session.record, told.as_ref(), seen.head)? {
            self.move_past_merge(session, &mut seen, merged, on_conflict)?;
        } else if let Some(published) = session.record.landings.published {
            let is_closed = told.is_some_and(|told| told.state == PullRequestState::Closed);
            self.take_in_head(session, &seen, published, on_conflict)?;
            if is_closed || seen.head.is_none() {
                session.reporter.notice(Notice::PullRequestEnded { merged: false });
                session.record.landings.pull_request = None;
            }
        }
        if session.record.repair.marked.is_empty() {
            self.leave_unpushed_behind(session, &seen, on_conflict)?;
        }
        note_upstream(repository, &mut session.record, base)?;
        refs::recount(repository, &mut session.record)?;
        session.save()?;
        Ok(seen)
    }

    /// Merges the pull request's base, as last fetched, into the work. Returns its name if that changed anything.
    pub(crate) fn merge_base_in(
        &self,
        session: &mut LockedSession,
        on_conflict: OnConflict,
    ) -> LandingResult<Option<String>> {
        let (repository, record) = (self.project.git()?, &session.record);
        let route = route::of(repository, record)?;
        let Some(tip) = repository.read_ref(&route.tracking_ref())? else {
            return self.catch_up.merge_target_in(session, MergeStrategy::Pr, on_conflict);
        };
        let incoming =
            Incoming::new(record, route.base_name(), tip, Fork::by_history(repository, record, tip)?)?;
        let has_changed = self.catch_up.take_in(session, &incoming, on_conflict)?;
        note_upstream(repository, &mut session.record, Some(tip))?;
        refs::recount(repository, &mut session.record)?;
        session.save()?;
        Ok(has_changed.then_some(incoming.name))
    }

    /// Before the first push: goes on from what the agent has pushed, or finds a name that nobody else has.
    fn claim_branch(&self, session: &mut LockedSession, seen: &mut Seen) -> Result<()> {
        let (repository, record) = (self.project.git()?, &mut session.record);
        record.landings.pull_request = None;
        if seen.head.is_none() && !record.landings.are_any() {
            adopt_agents_branch(repository, record, seen)?;
        }
        let branch = seen.route.head(repository, seen.prompting);
        let taken = match seen.head {
            None => branch.in_the_way()?,
            Some(tip) => {
                record.landings.published = head::pushed_by_agent(repository, record, tip, seen.base)?;
                record.landings.publication_mut().others =
                    head::not_made_here(repository, record, seen.base)?;
                let is_ours =
                    record.landings.published.is_some() || repository.contains(record.work()?, tip)?;
                (!is_ours).then(|| seen.route.branch.clone())
            }
        };
        if let Some(taken) = taken {
            let chosen = branch.free_name()?;
            if record.status.environment_is_gone() {
                refs::rename_branch(repository, record, &chosen)?;
            }
            (seen.route.branch, seen.head) = (chosen.clone(), None);
            if !record.landings.are_any() {
                session.reporter.notice(Notice::OtherRemoteBranch { taken, chosen });
            }
        }
        session.record.landings.publication_mut().route = Some(seen.route.clone());
        Ok(())
    }

    /// Puts what the session has done since the `merged` commit on the new base, for a new pull request.
    fn move_past_merge(
        &self,
        session: &mut LockedSession,
        seen: &mut Seen,
        merged: Oid,
        on_conflict: OnConflict,
    ) -> LandingResult<()> {
        let (repository, record) = (self.project.git()?, &session.record);
        let base = seen.base.ok_or_else(|| Blocker::new(Reason::LandFailed, route::no_base(&seen.route)))?;
        let fork = Fork::without(repository, record, Some(merged))?;
        let incoming = Incoming::new(record, seen.route.base_name(), base, fork)?;
        self.catch_up.take_in(session, &incoming, on_conflict)?;
        session.reporter.notice(Notice::PullRequestEnded { merged: true });

        let record = &mut session.record;
        let merged_as_of = record.landings.publication_mut().last_pushed_at.or(Some(record.created_at));
        record.landings.publication = Some(Publication { merged_as_of, ..Publication::default() });
        record.landings.published = None;
        record.message = None;
        record.captured.folded.clear();
        // The pull request may have been someone else's, from their own fork.
        seen.route = route::of(repository, record)?;
        seen.head = seen.route.fetch_head(repository, record, seen.prompting)?;
        Ok(self.claim_branch(session, seen)?)
    }

    fn take_in_head(
        &self,
        session: &mut LockedSession,
        seen: &Seen,
        published: Oid,
        on_conflict: OnConflict,
    ) -> LandingResult<()> {
        let (repository, record) = (self.project.git()?, &session.record);
        let Some(tip) = seen.head else { return Ok(()) };
        let head = Head { repository, record, published, tip, base: seen.base };
        let (others, (_, dropped)) = (head.others_commits()?, head.without_dropped()?);
        if let Some(fork) = head.fork()? {
            let incoming = Incoming::new(record, seen.route.head_name(), tip, fork)?;
            if self.catch_up.take_in(session, &incoming, on_conflict)? {
                session.reporter.notice(Notice::TookIn(incoming.name));
            }
            session.reporter.notices((dropped > 0).then_some(Notice::CommitsPutBack(dropped)));
        }
        session.record.landings.published = Some(tip);
        session.record.landings.publication_mut().others = others;
        Ok(())
    }

    /// Only the session's own commits are pushed. So if it has others that the remote lacks, it is moved off them.
    fn leave_unpushed_behind(
        &self,
        session: &mut LockedSession,
        seen: &Seen,
        on_conflict: OnConflict,
    ) -> LandingResult<()> {
        let (repository, record) = (self.project.git()?, &session.record);
        let pushed = record.landings.published;
        let Unpushed { commits, has_withdrawn } = unpushed::find(repository, record, seen.base)?;
        if commits == 0 {
            return Ok(());
        }
        let (name, onto) = match (pushed, seen.base) {
            (Some(pushed), _) => (seen.route.head_name(), pushed),
            (None, Some(base)) => (seen.route.base_name(), base),
            (None, None) if seen.route.base_branch(repository, seen.prompting).has_any()? => {
                return Err(Blocker::new(Reason::LandFailed, route::no_base(&seen.route)).into());
            }
            // An empty remote has nothing to build on.
            (None, None) => return self.catch_up.leave_withdrawn_behind(session, on_conflict),
        };
        let incoming = Incoming::new(record, name, onto, Fork::without(repository, record, pushed)?)?;
        if has_withdrawn {
            // Said first, since it also explains a conflict.
            session.reporter.notice(Notice::BaseWithdrawn { commits });
        } else {
            unpushed::require_independent(repository, record, &incoming, commits)?;
            session.reporter.notice(Notice::UnpushedLeftOut { commits, base: seen.route.base_name() });
        }
        self.catch_up.take_in(session, &incoming, on_conflict).map(drop)
    }
}

/// Makes a branch that the agent has made and pushed by itself the pull request's.
fn adopt_agents_branch(repository: &Repository, record: &Record, seen: &mut Seen) -> Result<()> {
    let Some(branch) = record.captured.agents_branch.clone() else { return Ok(()) };
    let route = Route { branch, ..seen.route.clone() };
    if let Some(tip) = route.fetch_head(repository, record, seen.prompting)?
        && head::pushed_by_agent(repository, record, tip, seen.base)? == Some(tip)
    {
        (seen.route, seen.head) = (route, Some(tip));
    }
    Ok(())
}

/// Notes how much of the remote's `base` the work has, so that none of that counts as the session's own.
fn note_upstream(repository: &Repository, record: &mut Record, base: Option<Oid>) -> Result<()> {
    if let Some(base) = base {
        record.start.upstream = repository.merge_base(base, record.work()?)?;
    }
    Ok(())
}
