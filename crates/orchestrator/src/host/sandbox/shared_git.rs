//! Letting a linked worktree commit, while the rest of the git directory it shares is read-only.
//!
//! Mounting single files read-only would not do: such a mount ends when the user's git replaces the
//! file, and it keeps no one from adding a `commondir` or a `config.worktree`. Mounting the whole
//! folder read-only would not do either: to delete any ref, as each cherry-pick and rebase does, git
//! creates `packed-refs.lock` in it. So the sandbox gets a stand-in, made of links to the real files.

use std::fs;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context, children};

use super::policy::Policy;
use crate::model::StrategyResult;

/// Only data lies in these.
const WRITABLE: &[&str] = &["lfs", "logs", "objects", "refs", "reftable", "rr-cache"];
/// Linked even if they are yet to appear.
const EXPECTED: &[&str] = &["index", "shallow"];
/// In the worktree's own git directory: what tells the host's git where to find config and hooks.
const POINTERS: &[&str] = &["commondir", "config.worktree", "gitdir", "locked"];
/// In the stand-in: the real folder, read-only.
const REAL: &str = "strawpot-real";
/// In the stand-in: where the lock on `packed-refs` is taken.
const LOCKS: &str = "strawpot-locks";
/// git follows this many links to find where a file's lock belongs, and any number to read the file.
const LINKS_FOLLOWED: usize = 5;

/// Adds the rules under which the worktree with `git_dir` can commit.
pub(super) fn allow_commits(policy: &mut Policy, common_dir: &Path, git_dir: &Path) -> StrategyResult<()> {
    // Whatever is missing could be neither protected nor created later.
    let (logs, config) = (common_dir.join("logs"), git_dir.join("config.worktree"));
    fs::create_dir_all(&logs).doing("create", &logs)?;
    fs::File::options().append(true).create(true).open(&config).doing("create", &config)?;

    policy.stand_in(common_dir);
    policy.alias(common_dir, &common_dir.join(REAL));
    let present = children(common_dir)?;
    let mut names: Vec<_> = present.iter().filter_map(|path| path.file_name()?.to_str()).collect();
    names.extend(EXPECTED);
    for name in names {
        let (path, real) = (common_dir.join(name), Path::new(REAL).join(name));
        match name {
            "packed-refs" => {}
            // git takes a link for a HEAD only if it starts like a ref.
            "HEAD" => policy.link(&Path::new("refs/..").join(real), &path),
            "worktrees" => policy.alias(&path, &path),
            _ if name.ends_with(".lock") => {}
            _ if WRITABLE.contains(&name) => policy.writable(&path),
            // Such as `hooks`, where it is kept elsewhere.
            _ if path.is_symlink() => {
                policy.read_only(&path);
                path.canonicalize().iter().for_each(|target| policy.link(target, &path));
            }
            _ => policy.link(&real, &path),
        }
    }
    divert_packed_refs_lock(policy, common_dir);

    policy.writable(git_dir);
    POINTERS.iter().for_each(|name| policy.read_only(&git_dir.join(name)));
    Ok(())
}

/// The lock can then be had, so loose refs can be deleted. Rewriting the file must still fail, or
/// `git pack-refs` would move refs to where only the sandbox has them: a folder takes its draft's name.
fn divert_packed_refs_lock(policy: &mut Policy, common_dir: &Path) {
    let locks = common_dir.join(LOCKS);
    policy.scratch(&locks);
    let mut chain: Vec<PathBuf> = vec![common_dir.join("packed-refs")];
    chain.extend((0..LINKS_FOLLOWED).map(|step| locks.join(format!("packed-refs-{step}"))));
    chain.iter().for_each(|link| policy.folder(&link.with_added_extension("new")));
    chain.push(common_dir.join(REAL).join("packed-refs"));
    chain.windows(2).for_each(|pair| policy.link(&pair[1], &pair[0]));
}
