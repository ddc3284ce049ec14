//! Drafts: the commits that capture makes of what was left uncommitted.
//!
//! Nobody chose to commit those files, so only the last version of each may reach history.

use std::collections::{BTreeMap, BTreeSet};

use strawpot_git::{Authorship, Change, Commit, Oid, Repository, commit};

use super::message::Messages;
use super::refs::WorkRefs;
use super::rewrite;
use crate::model::Result;
use crate::store::{LockedSession, Record, Store};

/// A commit with `tree` for the work: on `head`, or in the place of the drafts there.
pub(crate) fn commit_files(
    repository: &Repository,
    store: &Store,
    record: &mut Record,
    head: Oid,
    tree: Oid,
) -> Result<Oid> {
    let messages = Messages::new(record, None);
    let existing = |parent| match existing_commit(repository, record, parent, tree)? {
        // An agent may mend nothing but the message.
        Some(known) if messages.has_better_than(repository, known)? => {
            Ok((!is_replaceable(repository, store, record, known, tree)?).then_some(known))
        }
        known => Result::Ok(known),
    };
    if let Some(known) = existing(head)? {
        return Ok(known);
    }
    let mut message = messages.for_draft();
    let mut parent = head;
    while is_replaceable(repository, store, record, parent, tree)? {
        let draft = commit::read(repository, parent)?;
        parent = draft.parents[0];
        message = messages.replacing(&String::from_utf8_lossy(&draft.message), message);
    }
    if let Some(known) = existing(parent)? {
        return Ok(known);
    }
    create(repository, record, tree, &[parent], &message)
}

/// Makes a commit, and notes it among the record's drafts.
pub(crate) fn create(
    repository: &Repository,
    record: &mut Record,
    tree: Oid,
    parents: &[Oid],
    message: &str,
) -> Result<Oid> {
    let draft = commit::create(repository, tree, parents, message, Authorship::Safekeeping)?;
    record.captured.drafts.push(draft);
    Ok(draft)
}

/// `head` or a known child of it, if that already has `tree`.
fn existing_commit(repository: &Repository, record: &Record, head: Oid, tree: Oid) -> Result<Option<Oid>> {
    for known in [record.start.snapshot, Some(head), record.captured.work].into_iter().flatten() {
        let commit = commit::read(repository, known)?;
        if commit.tree == tree && (known == head || commit.parents == [head]) {
            return Ok(Some(known));
        }
    }
    Ok(None)
}

/// The work, if it is a draft that one with `tree` may take the place of.
pub(crate) fn replaceable_top(
    repository: &Repository,
    store: &Store,
    record: &Record,
    tree: Oid,
) -> Result<Option<Commit>> {
    let work = record.work()?;
    let is_draft = is_replaceable(repository, store, record, work, tree)?;
    Ok(is_draft.then(|| commit::read(repository, work)).transpose()?)
}

/// Whether a draft with `tree` may take the place of `commit`.
fn is_replaceable(
    repository: &Repository,
    store: &Store,
    record: &Record,
    commit: Oid,
    tree: Oid,
) -> Result<bool> {
    if !record.captured.drafts.contains(&commit) || !may_be_remade(repository, record, commit)? {
        return Ok(false);
    }
    let builds_on_it = |other: &Record| other.start.borrowed.iter().any(|borrowed| borrowed.commit == commit);
    if !store.list(false)?.iter().any(builds_on_it) {
        return Ok(true);
    }
    // Another session builds on the draft, so it is only replaced to keep a deleted or reverted file out of history.
    let draft = commit::read(repository, commit)?;
    let before = repository.tree_of(draft.parents[0])?;
    Ok(!repository.changed_paths(before, draft.tree)?.is_subset(&repository.changed_paths(before, tree)?))
}

/// Whether `draft` has one parent, and has not gone anywhere beyond the session.
fn may_be_remade(repository: &Repository, record: &Record, draft: Oid) -> Result<bool> {
    let landed =
        record.landings.done.iter().map(|landing| landing.work).chain(record.target_tip(repository)?);
    for tip in landed.filter(|tip| repository.has_object(*tip)) {
        if repository.contains(tip, draft)? {
            return Ok(false);
        }
    }
    Ok(record.repair.merge != Some(draft)
        && commit::read(repository, draft)?.parents.len() == 1
        && !repository.is_published(draft)?)
}

/// Makes the work's history fit to land or be pushed. `message` replaces the drafts' own.
pub(crate) fn finish(
    repository: &Repository,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
    message: Option<&str>,
) -> Result<()> {
    remake_as_users(repository, work_refs, session, message)?;
    drop_outdated(repository, work_refs, session)
}

/// The drafts in the work's history that have gone nowhere yet, or the copies that a rewrite has made of them.
/// Parents come first.
pub(crate) fn in_work(repository: &Repository, record: &Record) -> Result<Vec<Oid>> {
    let (drafts, work) = (&record.captured.drafts, record.work()?);
    if drafts.iter().all(|draft| *draft == work) {
        return Ok(drafts.clone());
    }
    let mut lineages = BTreeSet::new();
    for draft in drafts.iter().filter(|draft| repository.has_object(**draft)) {
        lineages.insert(commit::read(repository, *draft)?.lineage());
    }
    let mut found = Vec::new();
    for id in repository.commits_since(work, &rewrite::others_commits(repository, record)?)? {
        found.extend(lineages.contains(&commit::read(repository, id)?.lineage()).then_some(id));
    }
    Ok(found)
}

/// What has become of the drafts in `remade`, which is the work with other messages.
pub(crate) fn counterparts(repository: &Repository, record: &Record, remade: Oid) -> Result<Vec<Oid>> {
    let others = rewrite::others_commits(repository, record)?;
    let (drafts, before) = (in_work(repository, record)?, repository.commits_since(record.work()?, &others)?);
    let pairs = before.into_iter().zip(repository.commits_since(remade, &others)?);
    Ok(pairs.filter(|(old, _)| drafts.contains(old)).map(|(_, new)| new).collect())
}

/// Capture commits without signing, and with or without an identity. This makes those commits
/// the user's own, if they are not already just what the user would have made.
fn remake_as_users(
    repository: &Repository,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
    message: Option<&str>,
) -> Result<()> {
    let record = &session.record;
    let drafts = &record.captured.drafts;
    let mut is_needed = commit::is_signing_on(repository) || message.is_some();
    for draft in drafts.iter().filter(|draft| repository.has_object(**draft)) {
        is_needed |= commit::read(repository, *draft)?.has_stand_in_author();
    }
    if !is_needed || drafts.is_empty() {
        return Ok(());
    }
    let mut remade = Vec::new();
    let others = rewrite::others_commits(repository, record)?;
    let work = rewrite::each_commit(repository, record.work()?, &others, |id, commit, parents| {
        if drafts.contains(&id) {
            let own_message = String::from_utf8_lossy(&commit.message);
            let new = commit::create(
                repository,
                commit.tree,
                parents,
                message.unwrap_or(&own_message),
                Authorship::User,
            )?;
            remade.push(new);
            Ok(new)
        } else if parents == commit.parents {
            Ok(id)
        } else {
            Ok(commit::recreate(repository, commit, commit.tree, parents, Authorship::User)?)
        }
    })?;
    work_refs.set_work(session, work)?;
    session.record.captured.drafts = remade;
    Ok(())
}

/// A draft cannot be replaced once someone has committed on top of it. This takes from history
/// the versions that only such a draft brought there, and that the work no longer has.
pub(crate) fn drop_outdated(
    repository: &Repository,
    work_refs: &WorkRefs<'_>,
    session: &mut LockedSession,
) -> Result<()> {
    let work = session.record.work()?;
    let tree_of_work = repository.tree_of(work)?;
    let others = rewrite::others_commits(repository, &session.record)?;
    let mut outdated = BTreeMap::<_, Vec<_>>::new();
    for id in buried_drafts(repository, &session.record)? {
        let draft = commit::read(repository, id)?;
        // What a merge changed in a file is no reason to take the draft's own side of it away.
        let mut merged = BTreeSet::new();
        for later in repository.commits_since(work, &[others.as_slice(), &[id]].concat())? {
            let later = commit::read(repository, later)?;
            if later.parents.len() > 1 {
                merged.extend(repository.changed_paths(draft.tree, later.tree)?);
            }
        }
        let own = repository.changed_paths(repository.tree_of(draft.parents[0])?, draft.tree)?;
        for Change { path, before, after } in repository.diff_trees(draft.tree, tree_of_work)? {
            if before.is_some() && own.contains(&path) && (after.is_none() || !merged.contains(&path)) {
                outdated.entry(path).or_default().push(before);
            }
        }
    }
    let cleaned = rewrite::without_versions(repository, work, &others, &outdated, Authorship::User)?;
    if cleaned != work {
        work_refs.set_work(session, cleaned)?;
        session.save()?;
    }
    Ok(())
}

/// Those of [`in_work`] that are below the work, and may still be remade.
fn buried_drafts(repository: &Repository, record: &Record) -> Result<Vec<Oid>> {
    let mut buried = Vec::new();
    for id in in_work(repository, record)? {
        buried.extend((id != record.work()? && may_be_remade(repository, record, id)?).then_some(id));
    }
    Ok(buried)
}
