//! A session's branch, and the refs that keep its commits from `git gc`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use derive_new::new;
use strawpot_git::{Checkout, Expect, Oid, RefUpdate, Repository, branch_ref, commit};

use super::{fork, latest, rewrite};
use crate::model::{Error, LARGE_FILE, Result, Warning};
use crate::project::{Home, Project};
use crate::store::{LockedSession, Record};

/// Makes a commit a session's work: in its refs, on its branch and in its record.
#[derive(new)]
pub(crate) struct WorkRefs<'a> {
    project: &'a Project,
    home: &'a Home,
}

impl WorkRefs<'_> {
    /// For a commit that strawpot has made or remade. The record is changed but not saved.
    pub(crate) fn set_work(&self, session: &mut LockedSession, work: Oid) -> Result<()> {
        self.set_captured(session, work, Some(work), &[])
    }

    /// Pins `work` and `strays`, and puts the session's branch at `branch_to`, if that is given.
    /// The record is changed but not saved.
    pub(crate) fn set_captured(
        &self,
        session: &mut LockedSession,
        work: Oid,
        branch_to: Option<Oid>,
        strays: &[Oid],
    ) -> Result<()> {
        let repository = self.project.git()?;
        let record = &mut session.record;
        let previous = record.work()?;
        let new_strays: Vec<_> =
            strays.iter().copied().filter(|stray| !record.captured.strays.contains(stray)).collect();

        let pin = |name, commit| RefUpdate::set(name, commit, Expect::Anything);
        let mut updates: Vec<_> =
            new_strays.iter().map(|stray| pin(record.stray_ref(*stray), *stray)).collect();
        if work != previous {
            updates.push(pin(record.ref_name("work"), work));
            // The agent may have thrown away what an earlier run captured.
            if record.captured.work.is_some() && !repository.contains(work, previous)? {
                updates.push(pin(earlier_ref(record, previous), previous));
            }
        }
        if let Some(commit) = branch_to {
            updates.extend(branch_move(repository, record, commit)?);
        }
        repository.update_refs(&updates, "strawpot: capture")?;

        record.captured.strays.extend(new_strays);
        record.captured.work = Some(work);
        record.captured.branch_at = branch_to;
        let start = count_changes(repository, record, previous)?;
        if work != previous {
            record.warn(Warning::LargeFiles(large_files(repository, start, work)?));
            if start != work && branch_to == Some(work) && record.review_of.is_none() {
                session
                    .reporter
                    .tolerate("move strawpot/latest", latest::move_to(repository, self.home, work));
            }
        }
        Ok(())
    }
}

/// `None` if the session's branch is at `commit` already, or someone has it checked out elsewhere.
fn branch_move(repository: &Repository, record: &Record, commit: Oid) -> Result<Option<RefUpdate>> {
    let branch = record.branch()?;
    let tip = repository.branch_tip(branch)?;
    let is_elsewhere = |checkout: &Checkout| checkout.work_tree != record.environment.path;
    if tip == Some(commit) || repository.checkouts_of(branch)?.iter().any(is_elsewhere) {
        return Ok(None);
    }
    Ok(Some(RefUpdate::set(branch_ref(branch), commit, tip.into())))
}

/// Notes which files the work changes, which also depends on the target. `previous` is the work as it
/// was last counted. Returns the commit that the session's own begin after.
pub(crate) fn count_changes(repository: &Repository, record: &mut Record, previous: Oid) -> Result<Oid> {
    let work = record.work()?;
    if work == previous && (work == record.start_point()? || record.status.is_finished()) {
        return Ok(work);
    }
    let fork = fork::find(repository, record, work)?;
    // Work that someone merged by hand has no changes left, but its earlier count is still worth showing.
    let was_merged_by_hand =
        fork.commit == work && repository.contains(work, previous)? && previous != record.start_point()?;
    if !was_merged_by_hand {
        count_from(repository, record, fork.tree)?;
    }
    Ok(fork.commit)
}

/// Notes which files the work changes, after it has been moved or merged.
pub(crate) fn recount(repository: &Repository, record: &mut Record) -> Result<()> {
    let fork = fork::find(repository, record, record.work()?)?;
    count_from(repository, record, fork.tree)
}

/// Notes in which files the work differs from `tree`.
pub(super) fn count_from(repository: &Repository, record: &mut Record, tree: Oid) -> Result<()> {
    let changes = repository.diff_trees(tree, repository.tree_of(record.work()?)?)?;
    record.captured.counted_from = Some(tree);
    record.captured.files_changed = changes.into_iter().map(|change| change.path).collect();
    Ok(())
}

/// Gives a session without an environment other work, on its branch too if it has one. A ref keeps the old.
pub(super) fn replace_work(repository: &Repository, record: &mut Record, work: Oid) -> Result<()> {
    let previous = record.work()?;
    let pin = |name, commit| RefUpdate::set(name, commit, Expect::Anything);
    let mut updates = vec![pin(record.ref_name("work"), work), pin(earlier_ref(record, previous), previous)];
    if repository.branch_tip(record.branch()?)? == Some(previous) {
        updates.extend(branch_move(repository, record, work)?);
        record.captured.branch_at = Some(work);
    }
    repository.update_refs(&updates, "strawpot: undo")?;
    record.captured.work = Some(work);
    Ok(())
}

fn earlier_ref(record: &Record, work: Oid) -> String {
    record.ref_name(format_args!("earlier-{}", work.short()))
}

/// The files past [`LARGE_FILE`] that the commits after `start` bring into history.
fn large_files(repository: &Repository, start: Oid, work: Oid) -> Result<Vec<PathBuf>> {
    let is_only_commit = commit::read(repository, work)?.parents == [start];
    let commits = if is_only_commit { vec![work] } else { repository.commits_since(work, &[start])? };
    let mut large = BTreeSet::new();
    for id in commits {
        let commit = commit::read(repository, id)?;
        let Some((first, merged)) = commit.parents.split_first() else { continue };
        for change in rewrite::own_changes(repository, commit.tree, *first, merged)? {
            if change.after.and_then(|entry| repository.size_of(entry.id)) > Some(LARGE_FILE) {
                large.insert(change.path);
            }
        }
    }
    Ok(Vec::from_iter(large))
}

/// Makes a new session's branch, and pins its base and any snapshot, in one step.
pub(crate) fn create(repository: &Repository, record: &Record) -> Result<()> {
    let base = record.base()?;
    let branch = record.branch()?;
    let mut updates = vec![
        RefUpdate::set(record.ref_name("base"), base, Expect::Absent),
        RefUpdate::set(branch_ref(branch), base, Expect::Absent),
    ];
    if let Some(snapshot) = record.start.snapshot {
        updates.push(RefUpdate::set(record.ref_name("snapshot"), snapshot, Expect::Absent));
    }
    match repository.update_refs(&updates, "strawpot: start") {
        Err(strawpot_git::Error::RefMoved { .. }) => {
            Err(Error::BranchInUse { wanted: branch.to_owned(), existing: branch.to_owned() })
        }
        result => Ok(result?),
    }
}

/// Fails if there is a branch called `wanted`, or one whose name would be a folder of it.
pub(crate) fn require_free_branch(repository: &Repository, wanted: &str) -> Result<()> {
    for existing in Path::new(wanted).ancestors().filter_map(Path::to_str) {
        if repository.branch_tip(existing)?.is_some() {
            return Err(Error::BranchInUse { wanted: wanted.to_owned(), existing: existing.to_owned() });
        }
    }
    Ok(())
}

/// Points one of the session's refs at `commit`. `reason` goes in the reflog.
pub(crate) fn pin(
    repository: &Repository,
    record: &Record,
    name: &str,
    commit: Oid,
    reason: &str,
) -> Result<()> {
    Ok(repository.update_refs(&[RefUpdate::set(record.ref_name(name), commit, Expect::Anything)], reason)?)
}

/// Gives a finished session its branch back, under another name if someone has taken that one.
pub(crate) fn restore_branch(repository: &Repository, record: &mut Record) -> Result<()> {
    let work = record.work()?;
    let mut branch = record.branch()?.to_owned();
    let belongs_to_namesake = record.key != record.id && !branch.ends_with(&record.uid);
    if belongs_to_namesake || repository.branch_tip(&branch)?.is_some_and(|tip| tip != work) {
        branch = format!("{branch}-{}", record.uid);
    }
    if repository.branch_tip(&branch)? != Some(work) {
        repository
            .update_refs(&[RefUpdate::set(branch_ref(&branch), work, Expect::Absent)], "strawpot: restore")?;
    }
    record.environment.branch = Some(branch);
    record.captured.branch_at = Some(work);
    Ok(())
}

/// Gives the branch of a session without an environment another name, if that is free.
pub(crate) fn rename_branch(repository: &Repository, record: &mut Record, name: &str) -> Result<()> {
    let (old, work) = (record.branch()?, record.work()?);
    let may_move = repository.branch_tip(old)? == Some(work) && repository.checkouts_of(old)?.is_empty();
    if may_move && require_free_branch(repository, name).is_ok() {
        let updates = [
            RefUpdate::set(branch_ref(name), work, Expect::Absent),
            RefUpdate::delete(branch_ref(old), Expect::At(work)),
        ];
        repository.update_refs(&updates, "strawpot: rename")?;
        record.environment.branch = Some(name.to_owned());
    }
    Ok(())
}

/// Deletes all of the session's own refs, but not its branch.
pub(crate) fn delete_all(project: &Project, record: &Record) -> Result<()> {
    if !record.is_isolated() {
        return Ok(());
    }
    let repository = project.git()?;
    let refs = repository.list_refs(&record.ref_name(""))?;
    let deletions: Vec<_> =
        refs.into_iter().map(|(name, commit)| RefUpdate::delete(name, Expect::At(commit))).collect();
    Ok(repository.update_refs(&deletions, "strawpot: forget")?)
}
