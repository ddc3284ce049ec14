//! Importing a private repository's commits into the project.
//!
//! Its refs are read as text, and its objects pass through a pack that is checked like a stranger's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use strawpot_fs::{Context, children, lstat_within, walk};

use super::{START_FILE, alternates_line, is_partial, lines_of};
use crate::checkout::paused_by_files;
use crate::command::line_to_path;
use crate::quarantine::Quarantine;
use crate::reflog::Reflog;
use crate::tool_data::unknown_data;
use crate::{Error, Oid, Repository, Result, WorkState, objects};

const LARGEST_FILE: u64 = 256 << 20;

/// The content of a regular file below `git_dir`; empty for anything else. A link could lead to the
/// host's files, and a pipe would hang us.
pub(super) fn read_untrusted(git_dir: &Path, name: impl AsRef<Path>) -> Result<Vec<u8>> {
    let file = git_dir.join(&name);
    let mut content = Vec::new();
    if lstat_within(git_dir, name.as_ref())?.is_some_and(|found| found.is_file()) {
        match fs::File::open(&file).and_then(|opened| opened.take(LARGEST_FILE).read_to_end(&mut content)) {
            // A running agent's git has just removed it.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            read => drop(read.doing("read", &file)?),
        }
    }
    Ok(content)
}

/// The refs below `folder`, which ends in a slash, by the rest of their names.
fn refs_in(git_dir: &Path, folder: &str) -> Result<BTreeMap<Vec<u8>, Oid>> {
    let mut found = BTreeMap::new();
    let top = Path::new(folder.trim_end_matches('/'));
    let mut loose = Vec::new();
    if lstat_within(git_dir, top)?.is_some() {
        walk(&git_dir.join(top), |file, metadata| {
            let is_ref = metadata.is_file() && file.extension().is_none_or(|extension| extension != "lock");
            loose.extend(file.strip_prefix(git_dir).ok().filter(|_| is_ref).map(Path::to_owned));
            Ok(true)
        })?;
    }
    for file in loose {
        let name = file.as_os_str().as_encoded_bytes().strip_prefix(folder.as_bytes()).unwrap_or_default();
        found.extend(Oid::parse(&read_untrusted(git_dir, &file)?).ok().map(|id| (name.to_vec(), id)));
    }
    // Packed refs are read last, as in git: a ref that is being packed is here before its own file goes.
    for (id, name) in
        read_untrusted(git_dir, "packed-refs")?.lines().filter_map(|line| line.split_once_str(" "))
    {
        if let Some((name, id)) = name.strip_prefix(folder.as_bytes()).zip(Oid::parse(id).ok()) {
            found.entry(name.to_vec()).or_insert(id);
        }
    }
    Ok(found)
}

/// The git directories of the worktrees that were added, relative to `git_dir`.
fn added_worktrees(git_dir: &Path) -> Result<Vec<PathBuf>> {
    let is_there = lstat_within(git_dir, "worktrees".as_ref())?.is_some_and(|found| found.is_dir());
    let all = if is_there { children(&git_dir.join("worktrees"))? } else { Vec::new() };
    Ok(all.iter().filter_map(|folder| Some(folder.strip_prefix(git_dir).ok()?.to_owned())).collect())
}

/// Reads the state of the private repository at `git_dir`. Afterwards this repository has every
/// commit that the state names, though no ref on them.
pub fn import(repository: &Repository, git_dir: &Path, scratch: &Path) -> Result<WorkState> {
    if !strawpot_fs::lstat(git_dir)?.is_some_and(|found| found.is_dir()) {
        return Ok(WorkState::default());
    }
    if git_dir.join("reftable").exists() {
        return Err(Error::unreadable("the session's refs", "they were moved to a reftable"));
    }
    let refs = refs_in(git_dir, "refs/")?;
    let head_text = read_untrusted(git_dir, "HEAD")?;
    let branch = head_text.trim_ascii().strip_prefix(b"ref: refs/heads/");
    let head = match branch {
        Some(branch) => refs.get(&[b"heads/", branch].concat()).copied(),
        None => Oid::parse(&head_text).ok(),
    };
    let at_start: BTreeSet<_> =
        read_untrusted(git_dir, START_FILE)?.lines().filter_map(|id| Oid::parse(id).ok()).collect();

    let log = Reflog::from_file(&read_untrusted(git_dir, "logs/HEAD")?);
    let mut others: BTreeSet<_> = log.detached_commits_left().collect();
    others.extend(Reflog::from_file(&read_untrusted(git_dir, "logs/refs/stash")?).values());
    // Tags, notes and the stash, and whatever other tools keep under refs of their own.
    let is_a_copy =
        |name: &[u8]| ["remotes/", "prefetch/", "bisect/"].iter().any(|start| name.starts_with_str(start));
    others.extend(refs.iter().filter(|(name, _)| !is_a_copy(name)).map(|(_, id)| *id));
    let mut worktrees = Vec::new();
    for added in added_worktrees(git_dir)? {
        others.extend(Oid::parse(&read_untrusted(git_dir, added.join("HEAD"))?));
        let link = line_to_path(&read_untrusted(git_dir, added.join("gitdir"))?);
        worktrees.extend(link.parent().map(Path::to_owned));
    }
    others.retain(|id| !at_start.contains(id) && Some(*id) != head);

    let missing: Vec<_> =
        head.iter().chain(&others).copied().filter(|id| !repository.has_object(*id)).collect();
    if !missing.is_empty() {
        others.extend(import_commits(repository, git_dir, &missing, &at_start, scratch)?);
        others.retain(|id| !at_start.contains(id) && Some(*id) != head);
    }
    let is_commit =
        |id: &Oid| repository.gix().find_header(id.0).is_ok_and(|header| header.kind().is_commit());
    if head.is_some_and(|head| !is_commit(&head)) {
        return Err(Error::unreadable(
            "the session's HEAD",
            "the commit that it names is missing or damaged",
        ));
    }
    Ok(WorkState {
        head,
        branch: branch.map(|branch| branch.to_str_lossy().into_owned()),
        paused: paused_by_files(git_dir),
        left_behind: others.into_iter().filter(is_commit).collect(),
        worktrees,
        made_here: log.made_here().collect(),
        visited: log.visited().collect(),
        tool_data: unknown_data(git_dir)?,
    })
}

/// Copies the history of `wanted`, down to `known`. Returns `wanted` peeled to commits.
fn import_commits(
    repository: &Repository,
    git_dir: &Path,
    wanted: &[Oid],
    known: &BTreeSet<Oid>,
    scratch: &Path,
) -> Result<Vec<Oid>> {
    let quarantine = Quarantine::of_objects(repository, git_dir, scratch)?;
    let here = quarantine.git_dir();
    let alternates = alternates_line(repository);
    fs::write(here.join("objects/info/alternates"), alternates).doing("write in", here)?;
    let peeled = wanted.iter().flat_map(|id| format!("{id}^{{commit}}\n").into_bytes()).collect();
    let kinds = quarantine.git("cat-file --batch-check").input(peeled).run()?;
    let commits = kinds.lines().filter_map(|line| Oid::parse(line.split_once_str(" commit ")?.0).ok());
    let commits: Vec<_> = commits.collect();
    let mut revisions = lines_of(&commits);
    for id in known.iter().filter(|id| repository.has_object(**id)) {
        revisions.extend(format!("^{id}\n").bytes());
    }
    let pack = here.join("incoming.pack");
    let git = quarantine.git("pack-objects --quiet --revs --local --stdout");
    let git = git.args(is_partial(repository).then_some("--missing=allow-any")).input(revisions);
    git.run_into(fs::File::create(&pack).doing("create", &pack)?)?;

    // `--strict` would also ask for the files that a partial clone is right to lack.
    let receive = match is_partial(repository) {
        true => repository.git("index-pack --stdin --fsck-objects"),
        false => objects::receiver(repository, objects::count_in_pack(&pack)?).arg("--strict"),
    };
    receive.run_on(fs::File::open(&pack).doing("read", &pack)?).map(|()| commits)
}
