//! Changing the mirror as the far side has changed, around what was changed here. That side may be hostile.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use strawpot_fs::{
    Context as _, copy_file, lstat, lstat_within, make_room, read_if_exists, remove_within, rename, walk,
};
use strawpot_git::transfer::Staged;
use strawpot_git::{Change, Entry, EntryKind, Oid};
use strawpot_orchestrator::{StrategyError, StrategyResult};

use super::ledger::{Known, Stamp};
use super::state::State;
use super::{Mirror, OWN_FOLDER, Parcel, STAYING};

/// Whether `path` stays below the folder that it starts from.
pub(super) fn is_plain(path: &Path) -> bool {
    path.iter().next().is_some() && path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// Nothing may lead out of the mirror, into another git directory, or to a file that git here would obey.
pub(super) fn may_arrive(path: &Path) -> bool {
    // Some file systems ignore case, and some invisible characters too.
    let is_invisible = |letter| matches!(letter, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let is_like =
        |name: &OsStr, other| name.to_string_lossy().replace(is_invisible, "").eq_ignore_ascii_case(other);
    let inside = path.strip_prefix(".git").ok();
    let is_staying =
        |name: &OsStr| !name.is_ascii() || STAYING.split(' ').any(|staying| is_like(name, staying));
    is_plain(inside.unwrap_or(path))
        && !inside.unwrap_or(path).iter().any(|name| is_like(name, ".git"))
        && !inside.and_then(|inside| inside.iter().next()).is_some_and(is_staying)
}

impl Mirror<'_> {
    /// Makes the mirror show `commit`, the far side's state now that it has had the `parcel`.
    pub(crate) fn take_in(
        &mut self,
        commit: Oid,
        parcel: Option<&Parcel>,
        ends_setup: bool,
    ) -> StrategyResult<()> {
        if commit == self.seen() && parcel.is_none() && self.ledger.owed.is_empty() && !ends_setup {
            return Ok(());
        }
        if let Some(parcel) = parcel {
            self.ledger
                .paths
                .extend(parcel.stamps.iter().map(|(path, stamp)| (path.clone(), Known::from_stamp(*stamp))));
            (self.ledger.index, self.ledger.was_sent) = (parcel.index, true);
        }
        // First, or a file that we wrote just before a crash would pass for one that was changed here.
        self.pay_what_is_owed()?;

        let (earlier, state) = (State::read(&self.depot, self.seen())?, State::read(&self.depot, commit)?);
        let listing = state.text(&self.depot, "staged")?;
        let (staged, skipped) = (Staged::parse(&listing), state.skipped(&self.depot)?);
        if listing != earlier.text(&self.depot, "staged")? || skipped != earlier.skipped(&self.depot)? {
            self.write_index(&staged, &skipped)?;
        }
        if ends_setup {
            self.ledger.provided = state.provided(&self.depot)?;
        }
        let changes = std::mem::take(&mut self.ledger.owed)
            .into_iter()
            .chain(state.changes_since(&self.depot, &earlier)?);
        let changes = BTreeMap::from_iter(changes.map(|change| (change.path.clone(), change)));
        self.ledger.owed = changes.into_values().filter(|change| self.is_wanted(change)).collect();
        (self.ledger.seen, self.ledger.is_complete) = (commit, true);
        self.save()?;
        if !self.ledger.owed.is_empty() {
            self.pay_what_is_owed()?;
            self.save()?;
        }
        // Capture looks at the file of each entry that the agent has changed.
        self.fill_in(&Vec::from_iter(
            staged.changes.into_iter().map(|(path, _)| path).filter(|path| is_plain(path)),
        ))?;

        let Some(Change { path, .. }) = self.ledger.owed.first() else { return Ok(()) };
        Err(StrategyError::Unavailable {
            problem: format!(
                "{} was changed both here and in the container. Move this copy away to get the container's",
                self.top.join(path).display()
            ),
            remedy: "Both versions are intact.".to_owned(),
        })
    }

    fn is_wanted(&self, Change { path, after, .. }: &Change) -> bool {
        let was_never_there =
            after.is_none() && !self.is_checked_out_there(path) && !self.ledger.paths.contains_key(path);
        may_arrive(path) && !self.extent.hides(path) && (!was_never_there || path.starts_with(".git"))
    }

    /// Leaves only the paths that both sides have changed.
    fn pay_what_is_owed(&mut self) -> StrategyResult<()> {
        let mut owed = std::mem::take(&mut self.ledger.owed);
        // Deletions first, so that a file can take the place of a folder.
        owed.sort_by_key(|change| change.after.is_some());
        for change in &owed {
            let is_done = match change.after.filter(|entry| entry.kind != EntryKind::Submodule) {
                Some(entry) => self.write(&change.path, entry)?,
                None => self.delete(&change.path).map(|()| true)?,
            };
            self.ledger.owed.extend((!is_done).then(|| change.clone()));
        }
        self.sync(&Vec::from_iter(owed.into_iter().map(|change| change.path)))
    }

    /// What stays, because it was changed here, counts as new from now on.
    fn delete(&mut self, path: &Path) -> StrategyResult<()> {
        if self.clear(path)? {
            let folders = path
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.file_name().is_some_and(|name| name != ".git"));
            let is_kept = |folder: &Path| folder == Path::new(".git/refs");
            for folder in folders.take_while(|folder| !is_kept(folder)) {
                if lstat_within(self.top, folder)?.is_some() && fs::remove_dir(self.top.join(folder)).is_err()
                {
                    break;
                }
            }
        }
        self.ledger.paths.insert(path.to_owned(), Known::Absent);
        Ok(())
    }

    /// Removes all at and below `path`, unless some of it was changed here.
    fn clear(&mut self, path: &Path) -> StrategyResult<bool> {
        if lstat_within(self.top, path)?.is_none() {
            return Ok(true);
        }
        let mut files = Vec::new();
        walk(&self.top.join(path), |file, found| {
            files.extend(
                Stamp::of(found).map(|stamp| (file.strip_prefix(self.top).unwrap_or(file).to_owned(), stamp)),
            );
            Ok(true)
        })?;
        if files.iter().any(|(file, stamp)| self.ledger.stamp(file) != Some(*stamp)) {
            return Ok(false);
        }
        remove_within(self.top, &self.top.join(path))?;
        self.ledger.paths.extend(files.into_iter().map(|(file, _)| (file, Known::Absent)));
        Ok(true)
    }

    /// Returns false if something of this side's is in the way. No link is followed.
    fn write(&mut self, path: &Path, entry: Entry) -> StrategyResult<bool> {
        let (file, content) = (self.top.join(path), self.depot.read(entry.id)?);
        let here = self.stamp(path)?;
        if here.is_none() || !has_content(&file, entry.kind, &content) {
            if here.is_some() && here != self.ledger.stamp(path) && !gives_way(self.top, path)? {
                return Ok(false);
            }
            if here.is_none() && !self.make_way(path)? {
                return Ok(false);
            }
            // In one step, since a live diff may be reading it.
            let own = self.top.join(OWN_FOLDER);
            let draft = own.join("draft");
            remove_within(&own, &draft)?;
            create(&draft, entry.kind, &content).doing("write", &file)?;
            rename(&draft, &file)?;
        }
        self.ledger.paths.insert(path.to_owned(), Known::from_stamp(self.stamp(path)?));
        Ok(true)
    }

    /// Removes a folder at `path`, and a file in the place of a folder above it.
    fn make_way(&mut self, path: &Path) -> StrategyResult<bool> {
        for part in path.ancestors().filter(|part| !part.as_os_str().is_empty()) {
            if (part == path || self.stamp(part)?.is_some()) && !self.clear(part)? {
                return Ok(false);
            }
        }
        Ok(make_room(self.top, path)?)
    }
}

fn has_content(file: &Path, kind: EntryKind, content: &[u8]) -> bool {
    if kind == EntryKind::Symlink {
        return file.read_link().is_ok_and(|target| target.as_os_str().as_bytes() == content);
    }
    let is_like_it = |found: fs::Metadata| {
        found.is_file()
            && found.len() == content.len() as u64
            && (found.mode() & 0o100 != 0) == (kind == EntryKind::Executable)
    };
    file.symlink_metadata().is_ok_and(is_like_it) && fs::read(file).is_ok_and(|found| found == content)
}

fn create(file: &Path, kind: EntryKind, content: &[u8]) -> std::io::Result<()> {
    if kind == EntryKind::Symlink {
        return symlink(OsStr::from_bytes(content), file);
    }
    let mode = if kind == EntryKind::Executable { 0o755 } else { 0o644 };
    fs::File::options().write(true).create_new(true).mode(mode).open(file)?.write_all(content)
}

/// Whether this machine's version of a file below `top` can go, though both sides have changed it. What git
/// rewrites on any command can. So can a branch, once another holds its commit, which capture then saves.
pub fn gives_way(top: &Path, path: &Path) -> strawpot_fs::Result<bool> {
    const ROUTINE: &[&str] =
        &[".git/COMMIT_EDITMSG", ".git/ORIG_HEAD", ".git/index", ".git/logs/HEAD", ".git/logs/refs/heads"];
    const BRANCHES: &str = ".git/refs/heads";
    if !path.starts_with(BRANCHES) || !lstat_within(top, path)?.is_some_and(|found| found.is_file()) {
        return Ok(ROUTINE.iter().any(|routine| path.starts_with(routine)));
    }
    let line = read_if_exists(&top.join(path))?.unwrap_or_default();
    let Ok(commit) = String::from_utf8_lossy(&line).parse::<Oid>() else { return Ok(false) };
    let aside: PathBuf = top.join(BRANCHES).join(format!("host-{commit}"));
    if lstat(&aside)?.is_none() {
        copy_file(&top.join(path), &aside)?;
        strawpot_fs::sync(&aside)?;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_arrives_outside_the_mirror_or_where_git_would_obey_it() {
        for path in [
            "file",
            "a/.gitignore",
            "config",
            "caf\u{e9}",
            "\u{e9}.git/file",
            ".git/HEAD",
            ".git/refs/heads/config",
            ".git/annex/x",
        ] {
            assert!(may_arrive(path.as_ref()), "{path}");
        }
        let outside = ["", "/etc/passwd", "../file", "a/../../file", ".git", ".git/../../file"];
        let obeyed =
            [".git/config", ".git/CONFIG", ".git/con\u{200c}fig", ".git/hoo\u{212a}s/x", ".git/commondir"];
        let own = [
            ".git/objects/info/alternates",
            ".git/strawpot-mirror/ledger.json",
            "a/.git/config",
            ".GIT/config",
            ".g\u{200c}it/config",
        ];
        for path in [&outside[..], &obeyed, &own].concat() {
            assert!(!may_arrive(path.as_ref()), "{path}");
        }
    }
}
