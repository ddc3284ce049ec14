//! The commit by which the far side gets what has changed here. `scripts/unpack.sh` reads it. Its tree has:
//!
//! ```text
//! put/N/     the files to write in folder number N. No tree can hold a `.git`, so each has a number of its own.
//! gone/N/    those to delete there
//! staged/    what the agent's index is to be, if that changes
//! unseen     in the first parcel: the base's files that are not to be checked out
//! old        in the first parcel: the files that are to look older than the base's
//! ```

use std::path::{Path, PathBuf};

use strawpot_fs::read_if_exists;
use strawpot_git::transfer::{self, Staged};
use strawpot_git::{Entry, EntryKind, Oid};
use strawpot_orchestrator::StrategyResult;

use super::ledger::{Known, Stamp};
use super::state::State;
use super::{INDEX, Mirror};

pub(crate) struct Parcel {
    pub(crate) commit: Oid,
    /// Has the commit, and all else that the far side lacks.
    pub(crate) pack: PathBuf,
    /// By their numbers.
    pub(crate) folders: Vec<PathBuf>,
    /// Whether it makes the workspace.
    pub(crate) is_first: bool,
    /// What the files in it, and the index, were like here.
    pub(super) stamps: Vec<(PathBuf, Option<Stamp>)>,
    pub(super) index: Option<Stamp>,
}

impl Mirror<'_> {
    /// Writes the file `pack`. `None` if there is nothing to send.
    pub(crate) fn pack_changes(&mut self, pack: &Path) -> StrategyResult<Option<Parcel>> {
        let (is_first, index) = (!self.was_sent(), self.stamp(INDEX.as_ref())?);
        let stamps = if is_first { self.all_that_differs_from_the_base()? } else { self.changes()? };
        let staged = self.staged_tree(index)?;
        if stamps.is_empty() && staged.is_none() {
            // Only the times in the index have changed.
            self.ledger.index = index;
            return self.save().map(|()| None);
        }
        self.sync(&Vec::from_iter(stamps.iter().map(|(path, _)| path.clone())))?;

        let mut folders = vec![PathBuf::from(".git")];
        let mut entries = self.store(&stamps, &mut folders)?;
        entries.extend(staged.map(|id| ("staged".into(), Entry { kind: EntryKind::Folder, id })));
        if is_first {
            entries.extend(self.first_lists(&stamps)?);
        }
        let (depot, repository) = (&self.depot, self.depot.repository());
        let entries = entries.iter().map(|(path, entry)| (path.as_path(), Some(*entry)));
        let tree = repository.tree_with(transfer::empty_tree(repository), entries)?;
        let commit = depot.commit(tree, Some(self.seen()))?;

        let (mut wanted, mut known) = (vec![commit, self.base], Vec::new());
        if let Some(git_files) = repository.entry_at(tree, "put/0".as_ref())? {
            wanted.extend(depot.commits_named_in(git_files.id)?);
        }
        if !is_first {
            known = depot.commits_named_in(State::read(depot, self.seen())?.tree(depot, "git"))?;
            known.extend([self.seen(), self.base]);
        }
        let shallow = read_if_exists(&self.top.join(".git/shallow"))?.unwrap_or_default();
        let shallow =
            Vec::from_iter(String::from_utf8_lossy(&shallow).lines().filter_map(|id| id.parse().ok()));
        depot.pack(&wanted, &known, &shallow, pack)?;
        Ok(Some(Parcel { commit, pack: pack.to_owned(), folders, is_first, stamps, index }))
    }

    fn all_that_differs_from_the_base(&self) -> StrategyResult<Vec<(PathBuf, Option<Stamp>)>> {
        let (here, base) = (self.scan()?, self.project.tree_of(self.base)?);
        let mut all = Vec::new();
        for path in self.ledger.paths.keys().filter(|path| !here.contains_key(*path)) {
            let is_in_base =
                self.project.entry_at(base, path)?.is_some_and(|entry| entry.kind != EntryKind::Folder);
            all.extend(is_in_base.then(|| (path.clone(), None)));
        }
        let differing = here
            .into_iter()
            .filter(|(path, stamp)| self.ledger.paths.get(path) != Some(&Known::CheckedOut(*stamp)));
        all.extend(differing.map(|(path, stamp)| (path, Some(stamp))));
        Ok(all)
    }

    /// The index as a tree, if it says something else here than there. It has the stamp `index`.
    fn staged_tree(&self, index: Option<Stamp>) -> StrategyResult<Option<Oid>> {
        if self.was_sent() && index == self.ledger.index {
            return Ok(None);
        }
        let (depot, repository) = (&self.depot, self.depot.repository());
        let staged = Staged::read(depot, &self.top.join(INDEX), self.base)?;
        if staged == Staged::parse(&State::read(depot, self.seen())?.text(depot, "staged")?) {
            return Ok(None);
        }
        // Of a file that was staged and then changed again, the staged version never came home.
        let is_here = |entry: &Entry| entry.kind == EntryKind::Submodule || repository.has_object(entry.id);
        let changes = staged.changes.iter().filter(|(_, entry)| entry.as_ref().is_none_or(is_here));
        let changes = changes.map(|(path, entry)| (path.as_path(), *entry));
        Ok(Some(repository.tree_with(repository.tree_of(self.base)?, changes)?))
    }

    /// Stores the files, and returns their places in the parcel. It adds to the `folders` as needed.
    fn store(
        &self,
        stamps: &[(PathBuf, Option<Stamp>)],
        folders: &mut Vec<PathBuf>,
    ) -> StrategyResult<Vec<(PathBuf, Entry)>> {
        let present = stamps.iter().filter(|(_, stamp)| stamp.is_some());
        let mut stored = self
            .depot
            .store_files(&Vec::from_iter(present.map(|(path, _)| self.top.join(path))))?
            .into_iter();
        let (anything, mut entries) = (self.depot.store(b"")?, Vec::new());
        for (path, stamp) in stamps {
            let (list, entry) =
                if stamp.is_some() { ("put", stored.next()) } else { ("gone", Some(anything)) };
            let folder = path.ancestors().find(|folder| folder.ends_with(".git")).unwrap_or(Path::new(""));
            let number = folders.iter().position(|known| known == folder).unwrap_or_else(|| {
                folders.push(folder.to_owned());
                folders.len() - 1
            });
            let inside = path.strip_prefix(folder).ok().filter(|inside| !inside.as_os_str().is_empty());
            entries.extend(
                inside.map(|inside| Path::new(list).join(number.to_string()).join(inside)).zip(entry),
            );
        }
        Ok(entries)
    }

    fn first_lists(&self, stamps: &[(PathBuf, Option<Stamp>)]) -> StrategyResult<[(PathBuf, Entry); 2]> {
        let base = self.project.tree_of(self.base)?;
        let (mut unseen, mut old) = (Vec::new(), Vec::new());
        if !self.environment.sparse.is_empty() || !self.volumes().is_empty() {
            let all = transfer::list_files(self.project, self.base)?.into_iter().map(|(path, _)| path);
            unseen.extend(all.filter(|path| !self.is_checked_out_there(path)));
        }
        for (path, _) in stamps.iter().filter(|(path, stamp)| stamp.is_some() && !path.starts_with(".git")) {
            let is_copy = self.project.entry_at(base, path)?.is_none() && !self.top.join(path).is_symlink();
            old.extend(is_copy.then(|| path.clone()));
        }
        let list = |paths: Vec<PathBuf>| {
            let records = paths.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"].concat());
            self.depot.store(&Vec::from_iter(records))
        };
        Ok([("unseen".into(), list(unseen)?), ("old".into(), list(old)?)])
    }
}
