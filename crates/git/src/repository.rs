//! Finding and opening a repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bstr::ByteSlice;
use strawpot_fs::{Context, read_if_exists};

use crate::command::{Git, line_to_path, require_recent_git, to_path};
use crate::commit::Identity;
use crate::config::{Config, entries_of};
use crate::history::WalkedCommits;
use crate::objects::ScratchObjects;
use crate::{Change, Checkout, Error, Oid, Operation, Result, checkout, objects};

/// A repository, as seen from the folder it was found in. Cheap to clone.
#[derive(Clone)]
pub struct Repository(Arc<Inner>);

struct Inner {
    common_dir: PathBuf,
    main: Option<Checkout>,
    /// The checkout that the repository was found from.
    here: Option<Checkout>,
    config: Config,
    gix: gix::ThreadSafeRepository,
    merge_bases: Mutex<BTreeMap<[Oid; 2], Oid>>,
    walked_commits: WalkedCommits,
    recent_diffs: Mutex<BTreeMap<[Oid; 2], Vec<Change>>>,
    /// The file given to [`Repository::note_syncs_in`].
    sync_note: OnceLock<PathBuf>,
    /// Whose name git has put on the last commit that it made for us.
    identity: Mutex<Option<Identity>>,
    /// Set in a view from [`Repository::with_scratch_objects`].
    scratch: Option<ScratchObjects>,
}

impl std::fmt::Debug for Repository {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Repository").field(&self.0.common_dir).finish()
    }
}

impl Repository {
    /// The repository that holds `directory`, if any. `GIT_DIR` and similar variables are ignored.
    pub fn discover(directory: &Path) -> Result<Option<Self>> {
        std::thread::scope(|scope| {
            let version_check = scope.spawn(require_recent_git);
            let found = Self::find_with_git(directory);
            version_check.join().unwrap_or(Ok(())).and(found)
        })
    }

    fn find_with_git(directory: &Path) -> Result<Option<Self>> {
        let mut probe = Git::new(directory, "rev-parse --is-inside-work-tree --show-cdup --absolute-git-dir");
        let output = probe.output()?;
        if !output.status.success() {
            let absent = output.stderr.contains_str("not a git repository (or any");
            return if absent { Ok(None) } else { Err(probe.failure(&output)) };
        }
        let canonical = |path: PathBuf| path.canonicalize().doing("resolve", &path);
        let (work_tree, git_dir) =
            match output.stdout.strip_prefix(b"true\n").and_then(|rest| rest.split_once_str("\n")) {
                Some((up, git_dir)) => (Some(canonical(directory.join(to_path(up)))?), line_to_path(git_dir)),
                None => (None, line_to_path(&Git::new(directory, "rev-parse --absolute-git-dir").run()?)),
            };
        let git_dir = canonical(git_dir)?;
        let common_dir = match read_if_exists(&git_dir.join("commondir"))? {
            Some(relative) => canonical(git_dir.join(line_to_path(&relative)))?,
            None => git_dir.clone(),
        };
        Self::open(common_dir, work_tree.map(|work_tree| Checkout { work_tree, git_dir })).map(Some)
    }

    pub(crate) fn open(common_dir: PathBuf, here: Option<Checkout>) -> Result<Self> {
        let config = Config::read(&common_dir, config_directory(&common_dir, here.as_ref()))?;
        let main_work_tree = match (&here, config.values.get("core.worktree")) {
            (Some(here), _) if here.git_dir == common_dir => Some(here.work_tree.clone()),
            _ if config.values.get("core.bare").is_some_and(|bare| is_true(bare)) => None,
            (_, Some(configured)) => common_dir.join(to_path(configured)).canonicalize().ok(),
            _ => common_dir.parent().filter(|_| common_dir.ends_with(".git")).map(Path::to_owned),
        };
        let main = main_work_tree.map(|work_tree| Checkout { work_tree, git_dir: common_dir.clone() });
        Self::from_parts(common_dir, main, here, config, None)
    }

    /// The same repository and checkouts with git's config read again, at the cost of one `git config`.
    ///
    /// A `Repository` reads the config once, so a long-lived caller needs this to see a new remote.
    #[doc(hidden)]
    pub fn reopen(&self) -> Result<Self> {
        let Inner { common_dir, main, here, sync_note, .. } = &*self.0;
        let config = Config::read(common_dir, config_directory(common_dir, here.as_ref()))?;
        let reopened = Self::from_parts(common_dir.clone(), main.clone(), here.clone(), config, None)?;
        if let Some(file) = sync_note.get() {
            reopened.note_syncs_in(file.clone());
        }
        Ok(reopened)
    }

    /// A view that has all of the repository's objects, and puts new ones in a temporary folder, unsynced.
    /// They go with the view, so no ref or record may name them. Where there can be none, it is the repository.
    #[doc(hidden)]
    pub fn with_scratch_objects(&self) -> Self {
        let Inner { common_dir, main, here, config, .. } = &*self.0;
        let view = ScratchObjects::new(self.lasting()).and_then(|scratch| {
            Self::from_parts(common_dir.clone(), main.clone(), here.clone(), config.clone(), Some(scratch))
                .ok()
        });
        view.unwrap_or_else(|| self.clone())
    }

    /// The repository itself, if this is a view with scratch objects.
    #[doc(hidden)]
    pub fn lasting(&self) -> &Self {
        self.0.scratch.as_ref().map_or(self, |scratch| &scratch.lender)
    }

    fn from_parts(
        common_dir: PathBuf,
        main: Option<Checkout>,
        here: Option<Checkout>,
        config: Config,
        scratch: Option<ScratchObjects>,
    ) -> Result<Self> {
        let options = gix::open::Options::isolated().open_path_as_is(true).with_trust(gix::sec::Trust::Full);
        let mut gix = gix::ThreadSafeRepository::open_opts(&common_dir, options)
            .map_err(|error| Error::unreadable(common_dir.display(), error))?;
        if let Some(scratch) = &scratch {
            gix.objects = Arc::new(scratch.open()?);
        }
        Ok(Self(Arc::new(Inner {
            common_dir,
            main,
            here,
            config,
            gix,
            merge_bases: Mutex::default(),
            walked_commits: WalkedCommits::default(),
            recent_diffs: Mutex::default(),
            sync_note: OnceLock::new(),
            identity: Mutex::default(),
            scratch,
        })))
    }

    /// The git directory that all worktrees share.
    pub fn common_dir(&self) -> &Path {
        &self.0.common_dir
    }

    /// The main checkout's canonical path, or the git directory of a bare repository.
    pub fn root(&self) -> &Path {
        self.main_checkout().map_or(self.common_dir(), |main| &main.work_tree)
    }

    /// The checkout that is not a linked worktree; `None` if there is none, or git does not record where.
    pub fn main_checkout(&self) -> Option<&Checkout> {
        self.0.main.as_ref()
    }

    /// The checkout that the repository was found from.
    pub fn current_checkout(&self) -> Option<&Checkout> {
        self.0.here.as_ref()
    }

    /// The main checkout and every linked one, whether or not its folder is there.
    pub fn checkouts(&self) -> Result<Vec<Checkout>> {
        checkout::all_where(self, |_| Ok(true))
    }

    /// The checkouts that are on `branch`, or will return to it after a rebase or bisect.
    pub fn checkouts_of(&self, branch: &str) -> Result<Vec<Checkout>> {
        checkout::on_branch(self, branch)
    }

    /// What the checkout with this `git_dir` is in the middle of, if anything.
    pub fn paused_operation(&self, git_dir: &Path) -> Result<Option<Operation>> {
        checkout::paused_operation(self, git_dir)
    }

    /// The folders that hold the repository's objects: its own, and those that it borrows from.
    pub fn object_dirs(&self) -> Result<Vec<PathBuf>> {
        objects::dirs(self)
    }

    /// strawpot's folder in the git directory. It exists only while something is in it.
    pub(crate) fn strawpot_dir(&self) -> PathBuf {
        self.common_dir().join("strawpot")
    }

    /// A config value. Section and key are lower case.
    pub(crate) fn config(&self, key: &str) -> Option<&[u8]> {
        self.0.config.values.get(key).map(Vec::as_slice)
    }

    /// The config files that an `includeIf` includes here, but perhaps not in a git directory elsewhere.
    pub(crate) fn conditional_config(&self) -> &[PathBuf] {
        &self.0.config.conditional
    }

    /// The keys that may have another value, or none, in a session's folder.
    pub(crate) fn location_dependent_keys(&self) -> impl Iterator<Item = &str> {
        self.0.config.location_dependent.iter().map(String::as_str)
    }

    pub(crate) fn config_keys(&self) -> impl Iterator<Item = &str> {
        self.0.config.values.keys().map(String::as_str)
    }

    pub(crate) fn config_flag(&self, key: &str) -> bool {
        self.config(key).is_some_and(is_true)
    }

    /// A config value that is a path. `None` also for an optional one that does not exist.
    pub(crate) fn config_path(&self, key: &str) -> Option<PathBuf> {
        let value = self.config(key)?;
        if !matches!(value.first(), Some(b'~' | b'%' | b':')) {
            return Some(to_path(value));
        }
        // git keeps adding forms that it expands, such as `%(prefix)/` and `:(optional)`.
        let expanded = self.git("config --type=path --get").with_hook_settings().arg(key).run_optional();
        expanded.ok().flatten().map(|line| line_to_path(&line))
    }

    /// The file that `core.<key>` names, or else the one called `default` in the user's folder for git.
    pub(crate) fn users_file(&self, key: &str, default: &str) -> PathBuf {
        if let Some(configured) = self.config_path(&format!("core.{key}")) {
            return self.root().join(configured);
        }
        let chosen = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
        let folder = chosen.map(PathBuf::from).or_else(|| strawpot_fs::in_home("~/.config".as_ref()));
        folder.unwrap_or_default().join("git").join(default)
    }

    /// The keys and values of the repository's own config file, as it is now.
    #[doc(hidden)]
    pub fn own_config(&self) -> Result<Vec<(String, Vec<u8>)>> {
        entries_of(&self.common_dir().join("config"))
    }

    /// Whether the disk's executable bits count.
    pub(crate) fn trusts_modes(&self) -> bool {
        self.config("core.filemode").is_none_or(is_true)
    }

    /// Names a file, outside the repository, that records when objects were last synced, to save work.
    #[doc(hidden)]
    pub fn note_syncs_in(&self, file: PathBuf) {
        let _ = self.0.sync_note.set(file);
    }

    pub(crate) fn sync_note(&self) -> &OnceLock<PathBuf> {
        &self.0.sync_note
    }

    pub(crate) fn gix(&self) -> gix::Repository {
        self.0.gix.to_thread_local()
    }

    pub(crate) fn merge_bases(&self) -> MutexGuard<'_, BTreeMap<[Oid; 2], Oid>> {
        self.0.merge_bases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn walked_commits(&self) -> &WalkedCommits {
        &self.0.walked_commits
    }

    pub(crate) fn recent_diffs(&self) -> MutexGuard<'_, BTreeMap<[Oid; 2], Vec<Change>>> {
        self.0.recent_diffs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn hash_kind(&self) -> gix::hash::Kind {
        self.0.gix.objects.object_hash()
    }

    pub(crate) fn null_id(&self) -> Oid {
        Oid(self.hash_kind().null())
    }

    pub(crate) fn git(&self, subcommand: &str) -> Git {
        self.with_our_objects(Git::new(self.root(), subcommand).env("GIT_DIR", self.common_dir()))
    }

    pub(crate) fn has_scratch_objects(&self) -> bool {
        self.0.scratch.is_some()
    }

    /// Where new objects go.
    pub(crate) fn folder_for_objects(&self) -> PathBuf {
        self.0
            .scratch
            .as_ref()
            .map_or_else(|| self.common_dir().join("objects"), |scratch| scratch.folder().to_owned())
    }

    pub(crate) fn identity(&self) -> MutexGuard<'_, Option<Identity>> {
        self.lasting().0.identity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For any command that may read or write the scratch objects of a view.
    pub(crate) fn with_our_objects(&self, git: Git) -> Git {
        match &self.0.scratch {
            Some(scratch) => git
                .env("GIT_OBJECT_DIRECTORY", scratch.folder())
                .config("core.looseCompression=0")
                .without_syncing(),
            None => git,
        }
    }

    /// For commands that read `.gitattributes`, which a bare repository only has in its worktrees.
    pub(crate) fn git_with_attributes(&self, subcommand: &str) -> Git {
        match (self.main_checkout(), self.current_checkout()) {
            (None, Some(here)) if here.work_tree.is_dir() => self.with_our_objects(here.git(subcommand)),
            _ => self.git(subcommand),
        }
    }
}

/// Where to run `git config`: in the main checkout, if it can be found without the config.
fn config_directory<'a>(common_dir: &'a Path, here: Option<&'a Checkout>) -> &'a Path {
    match here {
        Some(here) if here.git_dir == common_dir => &here.work_tree,
        _ => common_dir.parent().filter(|_| common_dir.ends_with(".git")).unwrap_or(common_dir),
    }
}

fn is_true(value: &[u8]) -> bool {
    !matches!(value.to_ascii_lowercase().as_slice(), b"" | b"0" | b"false" | b"no" | b"off")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reopening_sees_new_config_and_keeps_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let git = |command| Git::new(folder.path(), command).run().unwrap();
        git("init --quiet");
        let original = Repository::discover(folder.path()).unwrap().unwrap();
        original.note_syncs_in(folder.path().join("note"));
        git("config remote.added.url ../elsewhere");
        git("config hook.added.event reference-transaction");

        let reopened = original.reopen().unwrap();

        assert_eq!(original.config("remote.added.url"), None);
        assert_eq!(reopened.config("remote.added.url"), Some(&b"../elsewhere"[..]));
        assert_eq!(reopened.main_checkout(), original.main_checkout());
        assert_eq!(reopened.current_checkout(), original.current_checkout());
        assert_eq!(reopened.sync_note().get(), Some(&folder.path().join("note")));
        assert!(crate::no_hooks::disabling_settings().contains(&"hook.added.enabled=false".to_owned()));
    }
}
