//! The handle that names an environment to its strategy.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strawpot_fs::{create_private_dir, remove_if_small, remove_within, rename};
use strawpot_git::{EntryKind, FileTimes, Oid, Repository};

use crate::model::{NetworkAccess, StrategyError, StrategyResult, name};
use crate::project::Home;

/// About as many files as can be deleted before anyone notices the wait.
const DELETED_AT_ONCE: usize = 1000;

/// The handle of an environment: plain data, saved before anything is created.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Environment {
    /// Letters, digits and dashes; never used for another session's environment.
    pub name: String,
    /// The working directory, as this host sees it.
    #[serde(with = "strawpot_fs::raw")]
    pub path: PathBuf,
    /// The commit to check out; `None` under [`Protection::Nothing`](crate::Protection::Nothing).
    pub commit: Option<Oid>,
    /// The project's branch for this session, already at `commit`; `None` for a detached HEAD.
    pub branch: Option<String>,
    /// The folders of a sparse cone; empty for the whole tree.
    #[serde(with = "strawpot_fs::raw::list")]
    pub sparse: Vec<PathBuf>,
    /// The strategy's config table.
    pub settings: serde_json::Value,
    /// Whether [`host::spawn`](crate::host::spawn) confines its processes.
    pub confine: bool,
    /// How much of the network its processes may have. It is only ever closed for a strategy that
    /// [`closes_networks`](crate::IsolationStrategy::closes_networks).
    #[serde(default)]
    pub network: NetworkAccess,
    /// The files and folders of this host that a confined process cannot read.
    #[serde(default, with = "strawpot_fs::raw::list")]
    pub(crate) hidden: Vec<PathBuf>,
    /// A folder for the strategy's own data on this project. It need not exist yet.
    #[serde(skip)]
    pub store: PathBuf,
    /// What the environment gets from the user's checkout. Only `create`, `import` and `spawn` are told.
    #[serde(skip)]
    pub provisions: Provisions,
    /// strawpot's home.
    #[serde(skip)]
    pub(crate) home: PathBuf,
    /// The folder that strawpot made to hold the project's environments.
    #[serde(skip)]
    pub(crate) worktrees: PathBuf,
    /// Where large folders wait to be deleted.
    #[serde(skip)]
    pub(crate) trash: PathBuf,
    /// The folder that has its gateway's socket, if its network is closed.
    #[serde(skip)]
    pub(crate) gateway: PathBuf,
}

/// What the orchestrator links or copies into an environment, after the strategy has created it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Provisions {
    /// The checkout that the session was started from.
    pub source: PathBuf,
    /// For `create`: the ignored files and folders of `source` that are to be copied in.
    pub included: Vec<PathBuf>,
    /// The folders that the links of `symlink_directories` lead to. For `create` it is a forecast.
    pub linked: Vec<PathBuf>,
    /// For `create`: every tracked file must have the present time, as in a fresh checkout. A build
    /// cache that trusts times would take an older one for already built.
    pub fresh_times: bool,
    /// For `create`, with [`Self::fresh_times`]: the time that each file is to have instead, so that a warm
    /// gate builds only what has changed. Leaving the present time is slower, but safe.
    pub times: Option<FileTimes>,
    /// The ports of this host that are the environment's own, from `STRAWPOT_PORT` on.
    pub ports: Range<u16>,
}

impl Environment {
    pub(crate) fn new(name: String, path: PathBuf) -> Self {
        Self {
            name,
            path,
            commit: None,
            branch: None,
            sparse: Vec::new(),
            settings: serde_json::Value::Null,
            confine: false,
            network: NetworkAccess::Open,
            hidden: Vec::new(),
            store: PathBuf::new(),
            provisions: Provisions::default(),
            home: PathBuf::new(),
            worktrees: PathBuf::new(),
            trash: PathBuf::new(),
            gateway: PathBuf::new(),
        }
    }

    /// Tells the handle which folders it may delete in. That is never taken from a record's word.
    pub(crate) fn place_in(&mut self, home: &Home, strategy: &str) {
        self.home = home.root().to_owned();
        self.worktrees = home.worktrees();
        self.store = home.store(strategy);
        self.trash = home.trash();
        self.gateway = home.gateways().join(&self.name);
    }

    /// [`Self::commit`], which is set under every strategy that protects anything.
    pub fn require_commit(&self) -> StrategyResult<Oid> {
        self.commit.ok_or_else(|| StrategyError::other("there is no commit to check out"))
    }

    /// The outermost tracked folders that the sparse cone leaves out. This blocks.
    pub fn outside_the_cone(&self, repository: &Repository) -> StrategyResult<Vec<PathBuf>> {
        let Some(commit) = self.commit.filter(|_| !self.sparse.is_empty()) else { return Ok(Vec::new()) };
        let mut outside = Vec::new();
        let mut pending = vec![(PathBuf::new(), repository.tree_of(commit)?)];
        while let Some((parent, tree)) = pending.pop() {
            for (name, entry) in repository.list_tree(tree)? {
                let folder = parent.join(name);
                if entry.kind != EntryKind::Folder || self.sparse.contains(&folder) {
                    continue;
                }
                if self.sparse.iter().any(|inside| inside.starts_with(&folder)) {
                    pending.push((folder, entry.id));
                } else {
                    outside.push(folder);
                }
            }
        }
        Ok(outside)
    }

    /// Deletes the working directory. It refuses any that strawpot did not make, follows no link
    /// and crosses no mount. This blocks, but leaves most of a large one for later.
    pub fn remove_files(&self) -> StrategyResult<()> {
        self.throw_away(&self.worktrees, &self.path, DELETED_AT_ONCE)
    }

    /// Whether the working directory lies where strawpot makes them, and so may be moved or deleted.
    pub fn is_ours(&self) -> bool {
        self.path.parent() == Some(&self.worktrees) && self.path.file_name().is_some()
    }

    /// Like [`Self::remove_files`], for something in [`Self::store`].
    pub fn remove_stored(&self, path: &Path) -> StrategyResult<()> {
        self.throw_away(&self.store, path, DELETED_AT_ONCE)
    }

    /// Like [`Self::remove_stored`], for what is known to be slow to delete.
    pub fn remove_stored_later(&self, path: &Path) -> StrategyResult<()> {
        self.throw_away(&self.store, path, 1)
    }

    /// Deletes `path`, which must lie in `owned`. If it has more than `at_once` files, it goes to the trash.
    fn throw_away(&self, owned: &Path, path: &Path, at_once: usize) -> StrategyResult<()> {
        if !remove_if_small(owned, path, at_once)? {
            let place = self.trash.join(name::new_uid());
            if create_private_dir(&self.trash).and_then(|()| rename(path, &place)).is_err() {
                remove_within(owned, path)?;
            }
        }
        Ok(())
    }

    /// Whether `path` is among the files that the sparse cone checks out.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        strawpot_git::in_cone(&self.sparse, path)
    }
}
