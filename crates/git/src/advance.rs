//! Moving an environment's HEAD on its agent's behalf, while none of its processes run.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use strawpot_fs::{Context, lstat_within, make_room, remove_within};

use crate::command::Git;
use crate::{Error, Oid, Repository, Result, branch_ref};

/// Makes a new file below a folder that an agent has had, never through one of its links.
fn replace(root: &Path, path: &Path) -> Result<File> {
    if lstat_within(root, path)?.is_some() {
        remove_within(root, &root.join(path))?;
    }
    if !make_room(root, path)? {
        return Err(Error::UnsafePath { path: root.join(path) });
    }
    Ok(File::create_new(root.join(path)).doing("create", &root.join(path))?)
}

impl Repository {
    /// Puts the HEAD of a linked worktree on `branch`, leaving its files and index alone.
    pub fn return_to_branch(&self, git_dir: &Path, branch: &str) -> Result<()> {
        if self.head_branch(git_dir)?.as_deref() != Some(branch) {
            Git::new(git_dir, "symbolic-ref HEAD").env("GIT_DIR", git_dir).arg(branch_ref(branch)).run()?;
        }
        Ok(())
    }

    /// Sets `branches` in a private repository that has `base`, and puts HEAD on the first.
    pub fn advance_private(&self, git_dir: &Path, branches: &[(&str, Oid)], base: Oid) -> Result<()> {
        let Some((own, tip)) = branches.first() else { return Ok(()) };
        if lstat_within(git_dir, "objects/info/alternates".as_ref())?.is_none() {
            let scratch = tempfile::tempdir().doing("create a folder in", &std::env::temp_dir())?;
            let pack = scratch.path().join("new.pack");
            let git =
                self.git("pack-objects --quiet --revs --stdout").input(format!("{tip}\n^{base}\n").into());
            git.run_into(File::create(&pack).doing("create", &pack)?)?;
            self.git("index-pack").arg(&pack).run()?;
            for extension in ["pack", "idx"] {
                let mut copy = replace(git_dir, format!("objects/pack/pack-{tip}.{extension}").as_ref())?;
                fs::File::open(pack.with_extension(extension))
                    .and_then(|mut file| std::io::copy(&mut file, &mut copy))
                    .doing("copy", &pack)?;
            }
        }
        let refs = branches.iter().map(|(branch, commit)| (branch_ref(branch), format!("{commit}\n")));
        for (name, content) in refs.chain([("HEAD".to_owned(), format!("ref: {}\n", branch_ref(own)))]) {
            let mut file = replace(git_dir, name.as_ref())?;
            file.write_all(content.as_bytes()).and_then(|()| file.sync_data()).doing("write in", git_dir)?;
        }
        Ok(())
    }
}
