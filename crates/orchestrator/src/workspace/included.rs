//! Which of the user's ignored files a session gets copies of.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use strawpot_fs::{Context, children, copy_tree, lstat, lstat_within, remove_within, walk};
use strawpot_git::{Checkout, Repository, hooks, status};

use super::hidden::Hidden;
use super::packages;
use super::provision::may_be_build_output;
use super::saved_ignored::is_cache;
use crate::model::{Notice, Result};
use crate::project::{Home, Project};
use crate::store::{LockedSession, Record};

/// The checkout that the session was started from or, if that is gone, the main one.
pub(super) fn source_checkout(project: &Project, record: &Record) -> Result<Option<Checkout>> {
    let main = project.git()?.main_checkout();
    Ok(project.checkout_at(&record.origin.checkout)?.or_else(|| main.cloned()))
}

/// What `.worktreeinclude` and `include` ask for, the agent's local files, and the project's hooks.
pub(super) fn find(
    project: &Project,
    home: &Home,
    session: &LockedSession,
    is_for_agent: bool,
    runs_on_host: bool,
) -> Result<Vec<PathBuf>> {
    let record = &session.record;
    if !record.is_isolated() {
        return Ok(Vec::new());
    }
    let repository = project.git()?;
    let Some(source) = source_checkout(project, record)? else { return Ok(Vec::new()) };
    let settings = &record.config.worktree;

    let mut found = Vec::new();
    if !settings.include.is_empty() {
        found.extend(status::ignored_matching(&source, &settings.include)?);
    }
    if runs_on_host {
        found.extend(ignored_hooks(repository, &source)?);
    }
    if is_for_agent {
        found.extend(local_files(record, &source)?);
    }
    found.retain(|path| !settings.symlink_directories.iter().any(|linked| path.starts_with(linked)));
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));

    let top = &source.work_tree;
    let checkouts = linked_checkouts(top, &found, home.root())?;
    let hidden = Hidden::of(&record.environment, top);
    let skipped = checkouts.iter().map(PathBuf::as_path).chain(home.root().strip_prefix(top).ok());
    let kept = split_around(top, found, &Vec::from_iter(skipped.chain(hidden.in_checkout())))?;
    if !checkouts.is_empty() && is_for_agent {
        session.reporter.notice(Notice::CheckoutsNotCopied(checkouts));
    }
    Ok(kept)
}

/// A tool such as husky writes hooks into an ignored folder, which a relative `core.hooksPath` names.
fn ignored_hooks(repository: &Repository, source: &Checkout) -> Result<Vec<PathBuf>> {
    let is_inside =
        |path: &PathBuf| path.is_relative() && path.iter().all(|name| name != ".." && name != ".git");
    let Some(folder) = hooks::configured_path(repository).filter(is_inside) else { return Ok(Vec::new()) };
    let folder: PathBuf = folder.components().filter(|part| part.as_os_str() != ".").collect();
    let is_a_folder = lstat_within(&source.work_tree, &folder)?.is_some_and(|found| found.is_dir());
    if folder.as_os_str().is_empty() || !is_a_folder {
        return Ok(Vec::new());
    }
    let names = children(&source.work_tree.join(&folder))?;
    let paths: Vec<_> = names.iter().filter_map(|path| Some(folder.join(path.file_name()?))).collect();
    Ok(status::ignored_among(source, &paths)?)
}

/// The user's own, ignored instructions for the session's agent, in whichever folder they are.
fn local_files(record: &Record, source: &Checkout) -> Result<Vec<PathBuf>> {
    let expected = record.config.agents.iter().filter(|(name, _)| may_run_agent(record, name));
    let names: BTreeSet<_> = expected.flat_map(|(_, agent)| &agent.local_files).collect();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for ignored in status::ignored_paths(source)? {
        // `.claude` may be ignored whole, where only `.claude/settings.local.json` is wanted.
        let within_ignored = |name: &PathBuf| {
            let start =
                name.ancestors().find(|start| !start.as_os_str().is_empty() && ignored.ends_with(start))?;
            let rest = name.strip_prefix(start).ok()?;
            Some(PathBuf::from_iter(ignored.components().chain(rest.components())))
        };
        found.extend(names.iter().filter_map(|name| within_ignored(name)));
    }
    found.retain(|path| matches!(lstat_within(&source.work_tree, path), Ok(Some(_))));
    Ok(found)
}

/// Whether the configured agent `name` works in the session. Where none has been chosen yet, any may.
fn may_run_agent(record: &Record, name: &str) -> bool {
    match (&record.runs.last.agent, record.runs.last.command.first()) {
        (Some(chosen), _) => chosen.eq_ignore_ascii_case(name),
        (None, Some(program)) => Path::new(program).ends_with(name),
        (None, None) => record.config.agent.as_ref().is_none_or(|chosen| chosen.eq_ignore_ascii_case(name)),
    }
}

/// The linked checkouts at or below `paths`, outside strawpot's `home`. A copy of one would still be tied to
/// the original's git directory.
fn linked_checkouts(top: &Path, paths: &[PathBuf], home: &Path) -> Result<Vec<PathBuf>> {
    let mut checkouts = Vec::new();
    for path in paths {
        walk(&top.join(path), |folder, found| {
            let is_checkout =
                found.is_dir() && matches!(lstat(&folder.join(".git")), Ok(Some(link)) if link.is_file());
            checkouts.extend(folder.strip_prefix(top).ok().filter(|_| is_checkout).map(Path::to_owned));
            Ok(found.is_dir() && !is_checkout && folder != home && !is_cache(folder))
        })?;
    }
    Ok(checkouts)
}

/// Splits the folders among `paths`, so that they hold nothing that is to be `skipped`.
fn split_around(top: &Path, mut paths: Vec<PathBuf>, skipped: &[&Path]) -> Result<Vec<PathBuf>> {
    let mut kept = Vec::new();
    while let Some(path) = paths.pop() {
        if skipped.iter().any(|skipped| path.starts_with(skipped)) {
            continue;
        }
        if skipped.iter().any(|skipped| skipped.starts_with(&path)) {
            paths.extend(
                children(&top.join(&path))?.iter().filter_map(|child| Some(path.join(child.file_name()?))),
            );
        } else {
            kept.push(path);
        }
    }
    kept.sort();
    Ok(kept)
}

/// Among the copies at and below `path`, puts its content in the place of each link that leads out of
/// the `session`. It would dangle there, or let the agent write to the user's own file.
pub(super) fn replace_outward_links(
    project: &Path,
    session: &Path,
    path: &Path,
    hidden: &Hidden<'_>,
) -> Result<()> {
    replace_links_except(project, session, path, hidden, &[project, session])
}

/// No link is followed to a folder that holds one of those that we are `within`, which would never end.
fn replace_links_except(
    project: &Path,
    session: &Path,
    path: &Path,
    hidden: &Hidden<'_>,
    within: &[&Path],
) -> Result<()> {
    let mut links = Vec::new();
    walk(&session.join(path), |file, found| {
        links.extend(file.strip_prefix(session).ok().filter(|_| found.is_symlink()).map(Path::to_owned));
        // The links in a cache are its tool's business, such as a virtual environment's to its interpreter.
        Ok(found.is_dir() && !is_cache(file))
    })?;
    for link in links {
        let content = project.join(&link).canonicalize();
        let Some(content) = content.ok().filter(|content| !hidden.touches(content)) else { continue };
        let copy = session.join(&link);
        let stays_inside = copy.canonicalize().is_ok_and(|target| target.starts_with(session));
        // A full path to a folder works from anywhere, and often names a large one.
        let is_shared_folder = content.is_dir() && copy.read_link().is_ok_and(|target| target.is_absolute());
        let holds_us = within.iter().any(|folder| folder.starts_with(&content));
        if !stays_inside && !is_shared_folder && !holds_us && (content.is_file() || content.is_dir()) {
            remove_within(session, &copy)?;
            copy_tree(&content, &copy)?;
            replace_links_except(project, session, &link, hidden, &[within, &[&content]].concat())?;
        }
    }
    Ok(())
}

/// Changes whenever one of the user's files at or below `paths` does. Of a cache it sees only whether
/// packages have been added or removed.
pub(super) fn fingerprint(repository: &Repository, top: &Path, paths: &[PathBuf]) -> Result<String> {
    let mut watched = Vec::new();
    for path in paths {
        walk(&top.join(path), |file, found| {
            let is_cache = found.is_dir() && is_cache(file);
            if is_cache && !may_be_build_output(repository, file) {
                watched.extend(packages::folders(file)?);
            }
            watched.extend(file.is_file().then(|| file.to_owned()));
            Ok(!is_cache)
        })?;
    }
    let facts = |file: &PathBuf| {
        (file.metadata().and_then(|found| Ok((found.len(), found.modified()?))).ok(), file.clone())
    };
    Ok(format!("{:?}", Vec::from_iter(watched.iter().map(facts))))
}

/// Dates the files among `copies` from before the checkout that `began` then. A build of the user's
/// may have written them since, and they would pass for up to date with the checkout's sources.
pub(super) fn backdate(top: &Path, copies: &[PathBuf], began: SystemTime) -> Result<()> {
    let earlier = began - Duration::from_secs(2);
    for copy in copies {
        walk(&top.join(copy), |file, found| {
            if found.is_file() && found.modified().is_ok_and(|time| time > earlier) {
                File::open(file)
                    .and_then(|opened| opened.set_modified(earlier))
                    .doing("set the time of", file)?;
            }
            Ok(true)
        })?;
    }
    Ok(())
}
