//! Starting a team's task from the work of those that it comes after.

use strawpot_git::{Authorship, Expect, Merged, RefUpdate, branch_ref};

use super::queued::STOPPED_EARLY;
use crate::frontend::some_of;
use crate::session::{Borrowed, Held};
use crate::{Exit, MergeStrategy, Oid, Reason, Result, State};

impl Held<'_> {
    /// Waits for the sessions that this one comes after, and moves its base to their work.
    /// Returns why it must be skipped, if it must.
    pub(super) fn follow_predecessors(&mut self) -> Result<Option<String>> {
        let (context, after) = (self.context, self.record.after.clone());
        let mut start: Option<Oid> = None;
        for (id, uid) in &after {
            let Some(ended) = context.wait_for_end(id, uid, || context.should_stop(&self.record))? else {
                return Ok(Some(STOPPED_EARLY.to_owned()));
            };
            // Under the merge strategy `discard`, that is how a success ends.
            let is_a_trial = ended.config.session.merge_strategy == MergeStrategy::Discard
                && ended.exit.is_some_and(Exit::is_success);
            if ended.state == State::Skipped
                || (ended.state == State::Discarded && !is_a_trial)
                || ended.reason.is_some_and(|reason| reason != Reason::Requested)
            {
                let how = ended.reason.map_or_else(|| ended.state.to_string(), |reason| reason.to_string());
                return Ok(Some(format!("It comes after {id}, which did not succeed ({how})")));
            }
            if ended.read_only {
                continue;
            }
            let work = match ended.landings.last().and_then(|last| Some((last.commit?, &last.branch))) {
                Some((commit, target)) => Borrowed::new(commit, branch_ref(target)),
                None => Borrowed::new(ended.work()?, branch_ref(ended.branch()?)),
            };
            // Should that work be discarded or replaced later, it must not land with this session's.
            self.record.borrow(ended.all_borrowed());
            if work.commit != ended.start_point()? && ended.snapshot.is_none() {
                self.record.borrow([work.clone()]);
            }
            start = Some(match self.joined(start.unwrap_or(work.commit), work.commit)? {
                Ok(commit) => commit,
                Err(paths) => {
                    return Ok(Some(format!(
                        "The work that it comes after conflicts in {}",
                        some_of(&paths)
                    )));
                }
            });
            // Work that holds the user's uncommitted edits must stay as uncommitted as they are.
            if ended.snapshot.is_some() && self.record.snapshot.is_none() {
                self.record.snapshot = ended.snapshot;
                self.record.config.session.merge_strategy = ended.config.session.merge_strategy;
            }
        }
        start.map_or(Ok(()), |start| self.start_from(start)).map(|()| None)
    }

    /// A commit with the changes of both, or the paths in which they conflict.
    fn joined(&self, one: Oid, other: Oid) -> Result<std::result::Result<Oid, Vec<std::path::PathBuf>>> {
        let repository = self.repository()?;
        Ok(Ok(match repository.merge_base(one, other)? {
            Some(base) if base == one => other,
            Some(base) if base == other => one,
            _ => match repository.merge_commits(one, other)? {
                Merged::Conflict(paths) => return Ok(Err(paths)),
                Merged::Clean(tree) => {
                    let message = format!("Join the work that session {} starts from", self.record.id);
                    repository.commit(tree, &[one, other], &message, Authorship::User)?
                }
            },
        }))
    }

    fn start_from(&mut self, start: Oid) -> Result<()> {
        let (repository, record) = (self.repository()?, &mut self.record);
        let updates = if record.snapshot.is_some() {
            vec![RefUpdate::set(record.ref_name("snapshot"), start, Expect::Anything)]
        } else {
            // A skipped session's branch is gone. One that has moved holds someone's commits.
            let expected = repository.branch_tip(record.branch()?)?.and(record.base);
            vec![
                RefUpdate::set(record.ref_name("base"), start, Expect::Anything),
                RefUpdate::set(branch_ref(record.branch()?), start, expected.into()),
            ]
        };
        repository.update_refs(&updates, "strawpot: start")?;
        (record.captured.work, record.captured.branch_at) = (None, None);
        if record.snapshot.is_some() {
            record.snapshot = Some(start);
        } else {
            (record.base, record.environment.commit) = (Some(start), Some(start));
            record.base_name =
                Some(record.after.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>().join(" + "));
        }
        Ok(())
    }
}
