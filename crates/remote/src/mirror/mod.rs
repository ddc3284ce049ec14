//! The environment's folder on this machine. It has the refs, the files that have changed, and those with
//! git's rules. Every other file is known to be as it was checked out, and is only written if someone needs it.
//!
//! The agent writes on the far side; strawpot and the user write here. A ledger of what both last agreed on
//! tells who changed what, so that neither side's work is overwritten. Everything here blocks.

mod arrivals;
mod extent;
mod ledger;
mod parcel;
mod state;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, create_private_dir, lstat_within, make_room, remove_within, write_synced};
use strawpot_git::transfer::{self, Depot, Staged};
use strawpot_git::{Entry, EntryKind, Oid, PrivateRepository, Repository, Sharing, SubmoduleState, in_cone};
use strawpot_orchestrator::{Environment, Export, GitDirectory, StrategyError, StrategyResult};

pub use self::arrivals::gives_way;
pub use self::extent::Extent;
use self::ledger::{Known, Ledger, Stamp};
pub(crate) use self::parcel::Parcel;
use self::state::State;

/// The names in the far side's git directory that never come home. git on this machine would obey some of them.
pub(crate) const STAYING: &str =
    "objects index hooks config config.worktree commondir info shallow lfs modules strawpot-mirror";
/// Holds the ledger, and is the depot.
const OWN_FOLDER: &str = ".git/strawpot-mirror";
const INDEX: &str = ".git/index";
const RULE_FILES: [&str; 3] = [".gitattributes", ".gitignore", ".gitmodules"];

pub(crate) struct Mirror<'a> {
    project: &'a Repository,
    environment: &'a Environment,
    top: &'a Path,
    /// The commit that was checked out.
    base: Oid,
    extent: Extent,
    depot: Depot,
    ledger: Ledger,
}

impl<'a> Mirror<'a> {
    pub(crate) fn create(
        project: &'a Repository,
        environment: &'a Environment,
        extent: &Extent,
    ) -> StrategyResult<()> {
        let (mut mirror, files) = Self::make(project, environment, extent)?;
        transfer::fetch_missing(project, &files)?;
        // The far side has none of the project's filters, so it gets those files as they are checked out here.
        let paths = Vec::from_iter(files.iter().map(|(path, _)| path.as_path()));
        let are_filtered = transfer::are_filtered(project, mirror.top, &paths)?;
        let filtered = files.iter().zip(are_filtered).filter(|(_, is_filtered)| *is_filtered);
        for path in mirror.check_out(filtered.map(|(file, _)| file.clone()).collect())? {
            mirror.ledger.paths.remove(&path);
        }
        mirror.save()
    }

    /// In place of one that someone has deleted. The far side has it all, so that was no change to send.
    pub(crate) fn replace_lost(
        project: &'a Repository,
        environment: &'a Environment,
        extent: &Extent,
    ) -> StrategyResult<Self> {
        remove_within(&environment.path, &environment.path.join(".git"))?;
        let (mut mirror, _) = Self::make(project, environment, extent)?;
        for (path, stamp) in mirror.scan()?.into_iter().filter(|(path, _)| path.starts_with(".git")) {
            if arrivals::may_arrive(&path) {
                remove_within(mirror.top, &mirror.top.join(path))?;
            } else {
                mirror.ledger.paths.insert(path, Known::Copy(stamp));
            }
        }
        (mirror.ledger.was_sent, mirror.ledger.is_complete) = (true, false);
        mirror.save().map(|()| mirror)
    }

    /// `None` if it has been deleted.
    pub(crate) fn open(
        project: &'a Repository,
        environment: &'a Environment,
        extent: Extent,
    ) -> StrategyResult<Option<Self>> {
        let (top, base) = (&environment.path, environment.require_commit()?);
        let Some(ledger) = Ledger::load(&top.join(OWN_FOLDER))? else { return Ok(None) };
        Ok(Some(Self {
            project,
            environment,
            top,
            base,
            extent,
            depot: Depot::open(&top.join(OWN_FOLDER))?,
            ledger,
        }))
    }

    /// Also returns the files that the far side checks out.
    fn make(
        project: &'a Repository,
        environment: &'a Environment,
        extent: &Extent,
    ) -> StrategyResult<(Self, Vec<(PathBuf, Entry)>)> {
        let (top, base, cone) = (&environment.path, environment.require_commit()?, &environment.sparse);
        let git_dir = top.join(".git");
        std::fs::create_dir_all(&git_dir).doing("create", &git_dir)?;
        let private = PrivateRepository::new(project, &environment.name, &git_dir);
        private.create(environment.branch.as_deref(), base, !cone.is_empty(), Sharing::Objects)?;
        if let Some(count) = extent.history {
            transfer::cut_history(project, &git_dir, base, count)?;
        }
        if !cone.is_empty() {
            write_synced(&git_dir.join("info/sparse-checkout"), &transfer::cone_patterns(cone))?;
        }

        let depot = Depot::create(project, &top.join(OWN_FOLDER))?;
        let ledger = Ledger::new(state::origin(&depot, base)?);
        let mut mirror = Self { project, environment, top, base, extent: extent.clone(), depot, ledger };
        let (files, outside): (Vec<_>, Vec<_>) =
            transfer::list_files(project, base)?.into_iter().partition(|(path, _)| in_cone(cone, path));
        let outside = Vec::from_iter(outside.into_iter().map(|(path, _)| path));
        mirror.write_index(&Staged::default(), &outside)?;
        let is_needed = |(path, entry): &&(PathBuf, Entry)| {
            entry.kind == EntryKind::Submodule || RULE_FILES.iter().any(|name| path.ends_with(name))
        };
        mirror.check_out(files.iter().filter(is_needed).cloned().collect())?;
        Ok((mirror, files))
    }

    pub(crate) fn depot(&self) -> &Depot {
        &self.depot
    }

    pub(crate) fn volumes(&self) -> &[PathBuf] {
        &self.extent.volumes
    }

    /// The state that both sides have before anything has happened.
    pub(crate) fn origin(&self) -> Oid {
        self.ledger.origin
    }

    /// The far side's state as it was last fetched.
    pub(crate) fn seen(&self) -> Oid {
        self.ledger.seen
    }

    pub(crate) fn was_sent(&self) -> bool {
        self.ledger.was_sent
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.ledger.is_complete
    }

    /// The far side has lost its workspace, and is to get all that is here.
    pub(crate) fn start_over(&mut self) -> StrategyResult<()> {
        if !self.is_complete() {
            return Err(StrategyError::other(
                "Both the session's workspace and its folder here are gone. Discard it and resume it, to go on from what was last captured",
            ));
        }
        (self.ledger.was_sent, self.ledger.seen) = (false, self.origin());
        self.save()
    }

    /// Checks out the files at and below `paths` that are not here yet.
    pub(crate) fn fill_in(&mut self, paths: &[PathBuf]) -> StrategyResult<()> {
        let mut pending = Vec::new();
        let tree = self.project.tree_of(self.base)?;
        for path in paths {
            let whole = path.as_os_str().is_empty().then_some(Entry { kind: EntryKind::Folder, id: tree });
            pending.extend(whole.or(self.project.entry_at(tree, path)?).map(|entry| (path.clone(), entry)));
        }
        let mut files = Vec::new();
        while let Some((path, entry)) = pending.pop() {
            if entry.kind == EntryKind::Folder {
                pending.extend(
                    self.project.list_tree(entry.id)?.into_iter().map(|(name, it)| (path.join(name), it)),
                );
            } else {
                files.push((path, entry));
            }
        }
        if self.check_out(files)?.is_empty() { Ok(()) } else { self.save() }
    }

    /// Writes those of the base's `files` of which nothing is known, and returns them.
    fn check_out(&mut self, mut files: Vec<(PathBuf, Entry)>) -> StrategyResult<Vec<PathBuf>> {
        files.retain(|(path, _)| self.is_checked_out_there(path) && !self.ledger.paths.contains_key(path));
        files.sort_by(|one, other| one.0.cmp(&other.0));
        files.dedup();
        let mut missing = Vec::new();
        for file in files {
            missing.extend(make_room(self.top, &file.0)?.then_some(file));
        }
        if missing.is_empty() {
            return Ok(Vec::new());
        }
        let own = self.top.join(OWN_FOLDER);
        let scratch = own.join("scratch");
        remove_within(&own, &scratch)?;
        create_private_dir(&scratch)?;
        transfer::check_out(self.project, self.top, &missing, &scratch)?;

        let written = Vec::from_iter(missing.into_iter().map(|(path, _)| path));
        for path in &written {
            self.ledger.paths.extend(self.stamp(path)?.map(|stamp| (path.clone(), Known::CheckedOut(stamp))));
        }
        self.sync(&written)?;
        Ok(written)
    }

    fn is_checked_out_there(&self, path: &Path) -> bool {
        in_cone(&self.environment.sparse, path) && !self.extent.hides(path)
    }

    pub(crate) fn export(&self) -> StrategyResult<Export> {
        let state = State::read(&self.depot, self.seen())?;
        let mut elsewhere =
            state.elsewhere(&self.depot, self.project.tree_of(self.base)?, &self.ledger.provided)?;
        let mut touched = BTreeSet::new();
        for (path, _) in self.changes()?.into_iter().filter(|(path, _)| !path.starts_with(".git")) {
            // Only the far side looks into other repositories, and it does not have this change yet.
            let outer =
                elsewhere.repositories.iter_mut().find(|(top, _)| path.starts_with(top) && path != **top);
            outer.into_iter().for_each(|(_, state)| *state = SubmoduleState::HoldsWork);
            let above_git = PathBuf::from_iter(path.iter().take_while(|name| *name != ".git"));
            if above_git != path {
                elsewhere.repositories.insert(above_git, SubmoduleState::HoldsWork);
            }
            touched.insert(path);
        }
        let changed_there =
            self.ledger.paths.iter().filter(|(_, known)| !matches!(known, Known::CheckedOut(_)));
        touched.extend(changed_there.map(|(path, _)| path.clone()));
        let is_inner = |path: &Path| {
            let is_repository =
                |folder| elsewhere.repositories.get(folder).is_some_and(|it| *it != SubmoduleState::Removed);
            path.iter().any(|name| name == ".git") || path.ancestors().skip(1).any(is_repository)
        };
        touched.retain(|path| !is_inner(path));

        let mut export = Export::new(self.top.to_owned(), GitDirectory::Private(self.top.join(".git")));
        (export.touched, export.elsewhere) = (Some(Vec::from_iter(touched)), Some(elsewhere));
        Ok(export)
    }

    fn write_index(&mut self, staged: &Staged, skipped: &[PathBuf]) -> StrategyResult<()> {
        staged.write(&self.depot, &self.top.join(INDEX), self.base, skipped)?;
        self.ledger.index = self.stamp(INDEX.as_ref())?;
        Ok(())
    }

    /// `None` unless a file or a link is there.
    fn stamp(&self, path: &Path) -> StrategyResult<Option<Stamp>> {
        Ok(lstat_within(self.top, path)?.as_ref().and_then(Stamp::of))
    }

    /// The ledger must never tell of a file that a power cut could take away: it would count as deleted.
    fn sync(&self, paths: &[PathBuf]) -> StrategyResult<()> {
        let with_folders = BTreeSet::from_iter(paths.iter().flat_map(|path| path.ancestors()));
        let real = with_folders.into_iter().map(|path| self.top.join(path)).filter(|path| !path.is_symlink());
        Ok(strawpot_fs::sync_in_bulk(&self.top.join(OWN_FOLDER), &Vec::from_iter(real))?)
    }

    fn save(&self) -> StrategyResult<()> {
        self.ledger.save(&self.top.join(OWN_FOLDER))
    }
}
