//! `session.json`. A change here that an older strawpot would misread needs a new [`FORMAT`].

use std::ffi::OsString;
use std::mem::discriminant;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strawpot_fs::raw;
use strawpot_git::{Entry, Repository};

use super::Warning;
use crate::config::Config;
use crate::{AgentOptions, Environment, Error, Exit, Gap, MergeStrategy, Oid, Reason, Result, State, Task};

pub(crate) const FORMAT: u64 = 1;
/// Below it, each session has a folder of refs.
pub(crate) const SESSION_REFS: &str = "refs/strawpot/sessions/";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) format: u64,
    pub(crate) id: String,
    pub(crate) uid: String,
    /// The name of the record's folder: the id, or `id@uid` once the id has been used again.
    #[serde(skip)]
    pub(crate) key: String,
    pub(crate) named: bool,
    pub(crate) state: State,
    pub(crate) reason: Option<Reason>,
    pub(crate) detail: Option<String>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,

    /// Where the project was, by which one that has been moved finds its sessions.
    #[serde(with = "raw")]
    pub(crate) root: PathBuf,
    /// The checkout, branch and subfolder that the session was started from.
    #[serde(with = "raw")]
    pub(crate) origin: PathBuf,
    pub(crate) origin_branch: Option<String>,
    #[serde(with = "raw")]
    pub(crate) subfolder: PathBuf,
    pub(crate) parent: Option<Parent>,
    pub(crate) base: Option<Oid>,
    pub(crate) base_name: Option<String>,
    /// For a `dirty` base: the user's uncommitted work, as a commit on the base.
    pub(crate) snapshot: Option<Oid>,
    pub(crate) target: Option<String>,
    /// The commits in the work's history that are others'.
    #[serde(default)]
    pub(crate) borrowed: Vec<Borrowed>,
    /// How long the target's reflog was at the start.
    #[serde(default)]
    pub(crate) target_moves: usize,
    pub(crate) read_only: bool,
    /// For the copy in which `exec` runs a read-only role: the key of the session that it shows.
    #[serde(default)]
    pub(crate) review_of: Option<String>,
    pub(crate) keep: bool,
    pub(crate) message: Option<String>,
    /// The first task, which describes the session as a whole.
    pub(crate) task: Option<String>,
    pub(crate) launched: Launched,
    pub(crate) exit: Option<Exit>,

    pub(crate) environment: Environment,
    /// Whether it is walled off from the project, by a private repository or by confinement.
    pub(crate) private: bool,
    pub(crate) stage: Stage,
    pub(crate) port: Option<u16>,
    /// What never lands: the links and copies that strawpot put in the environment, and agents' own files.
    #[serde(with = "raw::list")]
    pub(crate) manifest: Vec<PathBuf>,
    pub(crate) setup_done: bool,
    /// Whether `setup` is running, so that after a crash all changes are known to be its own.
    #[serde(default)]
    pub(crate) setting_up: bool,
    #[serde(default)]
    pub(crate) setup_ended: Option<Timestamp>,
    /// A commit whose own diff is what `setup` changed.
    #[serde(default)]
    pub(crate) setup_output: Option<Oid>,
    #[serde(default)]
    pub(crate) known_files: Option<KnownFiles>,
    #[serde(default)]
    pub(crate) in_doubt: Vec<InDoubt>,
    #[serde(default)]
    pub(crate) warnings: Vec<Warning>,
    pub(crate) verify_environment: Option<Environment>,

    #[serde(flatten)]
    pub(crate) captured: Captured,
    #[serde(with = "raw::list")]
    pub(crate) conflicts: Vec<PathBuf>,
    pub(crate) conflicts_with_checkout: bool,
    pub(crate) since: Option<Since>,
    /// Oldest first. Undoing one removes it.
    pub(crate) landings: Vec<Landing>,
    pub(crate) pending: Option<Pending>,
    /// How many receipt refs have been named.
    pub(crate) receipts: u32,
    /// Empty if `pr_command` succeeded and printed no URL.
    pub(crate) pull_request: Option<String>,
    pub(crate) published: Option<Oid>,
    pub(crate) group: Option<Group>,
    /// The ids and uids of the sessions whose work it starts from.
    pub(crate) after: Vec<(String, String)>,
    /// False while a queued session is on its way to the process that will run it.
    pub(crate) supervised: bool,
    /// How long its agents have worked, over all runs.
    pub(crate) ran_for: Duration,
    /// The tree of the work when `verify` last ran, and whether it passed.
    pub(crate) verified: Option<(Oid, bool)>,
    pub(crate) repair: Repair,
    /// The digest of the settings that `--trust` accepted for this session alone.
    pub(crate) consent: Option<String>,
    pub(crate) config: Config,
}

/// A commit that the session got from a branch. It must not land once that branch has dropped it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Borrowed {
    pub(crate) commit: Oid,
    /// The full name of that branch.
    pub(crate) from: String,
    /// True for a base branch of the user's, whose deletion says nothing about its commits. The end of
    /// the target or of another session's branch means that they were dropped, or have landed.
    pub(crate) outlives_branch: bool,
}

/// The environment's files when they were last made or captured, against which a power cut shows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct KnownFiles {
    pub(crate) tree: Oid,
    pub(crate) at: Timestamp,
    pub(crate) boot: String,
}

/// A file that a power cut may have damaged. Capture passes it over until someone touches it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InDoubt {
    #[serde(with = "raw")]
    pub(crate) path: PathBuf,
    /// The last version that is known to be sound.
    pub(crate) sound: Option<Entry>,
    pub(crate) since: Timestamp,
}

/// Sessions that were started together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) uid: String,
    /// Whether they are attempts at one task, of which none lands by itself.
    pub(crate) rivals: bool,
}

/// What handing a failed landing back to the agent needs to remember.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Repair {
    /// How the work last tried to land.
    pub(crate) strategy: Option<MergeStrategy>,
    /// The files that we wrote conflict markers into. Nothing lands while they have any.
    #[serde(with = "raw::list")]
    pub(crate) marked: Vec<PathBuf>,
    /// The tree of the files as we wrote them.
    pub(crate) written: Option<Oid>,
    /// The merge that stands in until they are resolved.
    pub(crate) merge: Option<Oid>,
    /// Whether the work holds a resolution, which a rebase can take its answers from.
    pub(crate) resolved: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Captured {
    pub(crate) work: Option<Oid>,
    /// Where we last saw the session's branch, with all that it held saved.
    pub(crate) branch_at: Option<Oid>,
    /// For a private repository, which capture does not write to: the HEAD that `work` stands for.
    pub(crate) seen: Option<Oid>,
    /// The tree that the session's own changes count from.
    pub(crate) counted_from: Option<Oid>,
    #[serde(with = "raw::list")]
    pub(crate) files_changed: Vec<PathBuf>,
    /// Commits that capture made, which are remade as the user's before they land.
    pub(crate) drafts: Vec<Oid>,
    /// Other commits that the agent left, each under a ref of the session.
    pub(crate) strays: Vec<Oid>,
    #[serde(with = "raw::list")]
    pub(crate) ignored_saved: Vec<PathBuf>,
    #[serde(with = "raw::list")]
    pub(crate) ignored_caches: Vec<PathBuf>,
    pub(crate) gaps: Vec<Gap>,
}

/// The session that this one was started inside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub(crate) id: String,
    pub(crate) uid: String,
    pub(crate) branch: String,
    /// Whether its commits can hold the user's uncommitted work, which must then go nowhere else.
    pub(crate) has_user_work: bool,
}

/// The last agent that was started, so that `resume` can start it again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Launched {
    #[serde(with = "raw::list")]
    pub(crate) command: Vec<OsString>,
    pub(crate) agent: Option<String>,
    pub(crate) role: Option<String>,
    pub(crate) task: Option<String>,
    pub(crate) timeout: Option<Duration>,
}

impl Launched {
    pub(crate) fn options(&self) -> AgentOptions {
        let Self { command, agent, role, task, timeout } = self.clone();
        AgentOptions { command, agent, role, task: task.map(Task::Text), timeout }
    }
}

/// How far the environment has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// It may be half made, and holds no work.
    Creating,
    Ready,
    /// Its work is safe, and whatever is in it now must not be captured.
    Removing,
    Gone,
}

/// Where the work counts from, when history alone no longer tells: after a squash or an undo.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Since {
    pub(crate) commit: Oid,
    /// It holds for a target that has this commit, until the work has it too.
    pub(crate) until: Oid,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Landing {
    pub(crate) strategy: MergeStrategy,
    pub(crate) branch: String,
    /// The branch's new tip; `None` for an uncommitted change.
    pub(crate) commit: Option<Oid>,
    /// A ref to a commit whose own diff is exactly what changed.
    pub(crate) receipt: String,
    /// The session's commits between these two are the ones that it concerns.
    pub(crate) fork: Oid,
    pub(crate) work: Oid,
    pub(crate) at: Timestamp,
}

/// Saved before the target moves, so that recovery can tell whether it did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub(crate) landing: Landing,
    pub(crate) undo: bool,
}

impl Record {
    pub(crate) fn as_parent(&self) -> Result<Parent> {
        let has_user_work =
            self.snapshot.is_some() || self.parent.as_ref().is_some_and(|parent| parent.has_user_work);
        Ok(Parent {
            id: self.key.clone(),
            uid: self.uid.clone(),
            branch: self.branch()?.to_owned(),
            has_user_work,
        })
    }

    /// Whether `strategy` would put the user's uncommitted work in history or on a remote.
    pub(crate) fn would_commit_user_work(&self, strategy: MergeStrategy) -> bool {
        let leaves =
            |parent: &Parent| strategy == MergeStrategy::Pr || self.target.as_ref() != Some(&parent.branch);
        strategy.commits()
            && (self.snapshot.is_some()
                || self.parent.as_ref().is_some_and(|parent| parent.has_user_work && leaves(parent)))
    }

    /// `None` if there is no target, or no longer such a branch.
    pub(crate) fn target_tip(&self, repository: &Repository) -> Result<Option<Oid>> {
        Ok(self.target.as_ref().map(|target| repository.branch_tip(target)).transpose()?.flatten())
    }

    /// The undo that the work counts from, unless it has landed since.
    pub(crate) fn undone(&self) -> Option<Since> {
        self.since.filter(|since| self.landings.iter().all(|landing| landing.commit != Some(since.until)))
    }

    /// What finds it again.
    pub(crate) fn handle(&self) -> &str {
        if self.key == self.id { &self.id } else { &self.uid }
    }

    /// Whether the configured agent `name` works, or may come to work, in the session.
    pub(crate) fn expects_agent(&self, name: &str) -> bool {
        match (self.launched.agent.as_ref(), self.launched.command.first()) {
            (Some(chosen), _) => chosen.eq_ignore_ascii_case(name),
            (None, Some(program)) => std::path::Path::new(program).ends_with(name),
            (None, None) => self.config.agent.as_ref().is_none_or(|chosen| chosen.eq_ignore_ascii_case(name)),
        }
    }

    pub(crate) fn is_isolated(&self) -> bool {
        self.base.is_some()
    }

    pub(crate) fn base(&self) -> Result<Oid> {
        self.base.ok_or_else(|| Error::NotIsolated(self.id.clone()))
    }

    pub(crate) fn branch(&self) -> Result<&str> {
        self.environment.branch.as_deref().ok_or_else(|| Error::NotIsolated(self.id.clone()))
    }

    /// The commit with the files as the agent first found them.
    pub(crate) fn start_point(&self) -> Result<Oid> {
        self.snapshot.map_or_else(|| self.base(), Ok)
    }

    pub(crate) fn work(&self) -> Result<Oid> {
        self.captured.work.map_or_else(|| self.start_point(), Ok)
    }

    pub(crate) fn ref_folder(&self) -> String {
        format!("{SESSION_REFS}{}", self.uid)
    }

    pub(crate) fn ref_name(&self, name: impl std::fmt::Display) -> String {
        format!("{}/{name}", self.ref_folder())
    }

    pub(crate) fn stray_ref(&self, commit: Oid) -> String {
        self.ref_name(format_args!("saved-{}", commit.short()))
    }

    /// Whether a process could die now and leave nothing for recovery to do.
    pub(crate) fn is_at_rest(&self) -> bool {
        let settled = match self.stage {
            Stage::Creating | Stage::Removing => false,
            Stage::Ready => self.keep || !self.state.is_finished(),
            Stage::Gone => true,
        };
        settled && !self.state.is_underway() && self.pending.is_none() && self.verify_environment.is_none()
    }

    /// Takes the place of any earlier warning of its kind. One that names nothing only removes that.
    pub(crate) fn warn(&mut self, warning: Warning) {
        self.warnings.retain(|earlier| discriminant(earlier) != discriminant(&warning));
        self.warnings.extend(Some(warning).filter(|warning| !warning.is_empty()));
    }

    pub(crate) fn restore_state(&mut self, earlier: &Self) {
        (self.state, self.reason, self.detail) = (earlier.state, earlier.reason, earlier.detail.clone());
        (self.conflicts, self.conflicts_with_checkout) =
            (earlier.conflicts.clone(), earlier.conflicts_with_checkout);
    }

    pub(crate) fn set_state(&mut self, state: State, reason: Option<Reason>) {
        (self.state, self.reason, self.detail) = (state, reason, None);
        (self.conflicts, self.conflicts_with_checkout) = (Vec::new(), false);
    }
}
