//! Writing to a private repository on its agent's behalf, while none of its processes run.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use strawpot_fs::{Context, lstat_within, make_room, remove_within};

use super::{PrivateRepository, alternates_line};
use crate::{Error, Oid, Repository, Result, branch_ref, tool_data};

/// Creates a file in place of whatever is at `path`, never through a link that the agent left below `root`.
fn create_replacing(root: &Path, path: &Path) -> Result<File> {
    if lstat_within(root, path)?.is_some() {
        remove_within(root, &root.join(path))?;
    }
    if !make_room(root, path)? {
        return Err(Error::UnsafePath { path: root.join(path) });
    }
    Ok(File::create_new(root.join(path)).doing("create", &root.join(path))?)
}

/// Sets `branches` in a private repository that has `base`, and puts HEAD on the first.
pub fn advance(repository: &Repository, git_dir: &Path, branches: &[(&str, Oid)], base: Oid) -> Result<()> {
    let Some((head_branch, tip)) = branches.first() else { return Ok(()) };
    // A repository that borrows no objects needs its own copy of the new ones.
    if lstat_within(git_dir, "objects/info/alternates".as_ref())?.is_none() {
        let scratch = tempfile::tempdir().doing("create a folder in", &std::env::temp_dir())?;
        let pack = scratch.path().join("new.pack");
        let git =
            repository.git("pack-objects --quiet --revs --stdout").input(format!("{tip}\n^{base}\n").into());
        git.run_into(File::create(&pack).doing("create", &pack)?)?;
        repository.git("index-pack").arg(&pack).run()?;
        for extension in ["pack", "idx"] {
            let mut copy =
                create_replacing(git_dir, format!("objects/pack/pack-{tip}.{extension}").as_ref())?;
            fs::File::open(pack.with_extension(extension))
                .and_then(|mut file| std::io::copy(&mut file, &mut copy))
                .and_then(|_| copy.sync_data())
                .doing("copy", &pack)?;
        }
    }
    let refs = branches.iter().map(|(branch, commit)| (branch_ref(branch), format!("{commit}\n")));
    let head = ("HEAD".to_owned(), format!("ref: {}\n", branch_ref(head_branch)));
    for (name, content) in refs.chain([head]) {
        let mut file = create_replacing(git_dir, name.as_ref())?;
        file.write_all(content.as_bytes()).and_then(|()| file.sync_data()).doing("write in", git_dir)?;
    }
    Ok(())
}

impl PrivateRepository {
    /// Points the private repository at the project's objects and config again, after the project has moved.
    pub fn relocate(&self) -> Result<()> {
        let config = self.repository.common_dir().join("config");
        if tool_data::filter_folders(&self.repository)?
            .iter()
            .any(|name| self.git_dir.join(name).is_symlink())
        {
            tool_data::link_filter_folders(&self.repository, &self.git_dir, self.repository.common_dir())?;
        }
        self.replace_line("objects/info/alternates", b"/", &alternates_line(&self.repository))?;
        self.replace_line(
            "config",
            b"\tpath = \"",
            &crate::config::line("path", config.as_os_str().as_encoded_bytes()),
        )
    }

    /// Replaces the first line that begins with `start`, if there is one.
    fn replace_line(&self, name: &str, start: &[u8], line: &[u8]) -> Result<()> {
        let text = super::import::read_untrusted(&self.git_dir, name)?;
        let mut lines: Vec<_> = text.split_inclusive(|byte| *byte == b'\n').collect();
        let Some(old) = lines.iter_mut().find(|old| old.starts_with(start)) else { return Ok(()) };
        *old = line;
        let mut draft = create_replacing(&self.git_dir, "strawpot-draft".as_ref())?;
        let file = self.git_dir.join(name);
        draft.write_all(&lines.concat()).and_then(|()| draft.sync_data()).doing("write", &file)?;
        Ok(strawpot_fs::rename(&self.git_dir.join("strawpot-draft"), &file)?)
    }
}
