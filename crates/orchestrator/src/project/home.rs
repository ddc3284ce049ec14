//! Where strawpot keeps things. docs/architecture.md has the map.

use std::path::{Path, PathBuf};

use crate::model::{Error, Result};

/// How the name of a bay's working directory starts.
const BAY: &str = "verify.";
/// In a bay's folder: the key of the session that had it last.
pub(crate) const BAY_OWNER: &str = "owner";

/// The paths of one project's state in strawpot's home.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    root: PathBuf,
    project_hash: String,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

impl Home {
    /// `STRAWPOT_HOME`, else `~/.strawpot`.
    pub(crate) fn default_root() -> Result<PathBuf> {
        match variable("STRAWPOT_HOME") {
            Some(root) => Ok(match (root.strip_prefix("~"), variable("HOME")) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => root,
            }),
            None => Ok(variable("HOME").ok_or(Error::NoHome)?.join(".strawpot")),
        }
    }

    /// Where Claude Code keeps the user's settings: `CLAUDE_CONFIG_DIR`, else `~/.claude`.
    pub(crate) fn claude_folder() -> Option<PathBuf> {
        match variable("CLAUDE_CONFIG_DIR") {
            Some(folder) => Some(Self::resolve(&strawpot_fs::in_home(&folder).unwrap_or(folder))),
            None => Some(Self::resolve(&variable("HOME")?).join(".claude")),
        }
    }

    /// `root` without links, as git will report the paths below it. It need not exist yet.
    pub(crate) fn resolve(root: &Path) -> PathBuf {
        let root = std::path::absolute(root).unwrap_or_else(|_| root.to_owned());
        let resolved = root.ancestors().find_map(|existing| {
            let mut resolved = existing.canonicalize().ok()?;
            resolved.extend(root.strip_prefix(existing).ok()?);
            Some(resolved)
        });
        resolved.unwrap_or(root)
    }

    pub(crate) fn new(root: PathBuf, project_hash: &str) -> Self {
        Self { root, project_hash: project_hash.to_owned() }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// Holds the working directory of each environment.
    pub(crate) fn worktrees(&self) -> PathBuf {
        self.root.join("worktrees").join(&self.project_hash)
    }

    /// Holds a folder for each session, with its record and its logs.
    pub(crate) fn sessions(&self) -> PathBuf {
        self.root.join("sessions").join(&self.project_hash)
    }

    /// For what the project's sessions share: locks, queues and trust.
    pub(crate) fn project(&self) -> PathBuf {
        self.root.join("projects").join(&self.project_hash)
    }

    /// Holds a lock file for each session that is in use.
    pub(crate) fn locks(&self) -> PathBuf {
        self.project().join("locks")
    }

    /// Holds a link from each short name to its session's id.
    pub(crate) fn names(&self) -> PathBuf {
        self.project().join("names")
    }

    /// Says up to when the repository's objects are known to be on the disk.
    pub(crate) fn sync_note(&self) -> PathBuf {
        self.project().join("objects-synced")
    }

    /// For a strategy's own data.
    pub(crate) fn store(&self, strategy: &str) -> PathBuf {
        self.project().join("store").join(strategy)
    }

    /// Holds a file for each tree that has passed a gate.
    pub(crate) fn passes(&self) -> PathBuf {
        self.project().join("passes")
    }

    /// Holds a folder for each bay of the gate, with its caches.
    pub(crate) fn bays(&self) -> PathBuf {
        self.project().join("bays")
    }

    /// The working directory of a bay. No session's key has a dot.
    pub(crate) fn bay_path(&self, number: usize) -> PathBuf {
        self.worktrees().join(format!("{BAY}{number}"))
    }

    /// The key of the session whose environment, or whose gate, has the working directory called `name`.
    pub(crate) fn owner_of(&self, name: &str) -> String {
        match name.strip_prefix(BAY).filter(|number| number.parse::<usize>().is_ok()) {
            Some(number) => {
                std::fs::read_to_string(self.bays().join(number).join(BAY_OWNER)).unwrap_or_default()
            }
            None => name.trim_end_matches(".verify").to_owned(),
        }
    }

    /// What holds no work, and is only waiting to be deleted.
    pub(crate) fn trash(&self) -> PathBuf {
        self.project().join("trash")
    }

    /// Holds a folder for each environment whose network is closed.
    pub(crate) fn gateways(&self) -> PathBuf {
        self.project().join("gateways")
    }

    /// Holds a named pipe for each waiter that wants to be woken.
    pub(crate) fn listeners(&self) -> PathBuf {
        self.project().join("listeners")
    }

    pub(crate) fn event_log(&self) -> PathBuf {
        self.project().join("events.jsonl")
    }

    /// Holds the claims on ports, of all projects.
    pub(crate) fn ports(&self) -> PathBuf {
        self.root.join("ports")
    }

    /// Creates one of these folders, for the user alone.
    pub(crate) fn ensure(&self, folder: &Path) -> Result<()> {
        strawpot_fs::create_private_dir(folder).map_err(Error::Home)
    }
}
