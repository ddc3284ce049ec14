//! A session as callers see it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use strawpot_git::Oid;

use super::merge_strategy::MergeStrategy;
use super::state::{Gap, Reason, State};

/// A session as callers see it. Its JSON is what `--json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Session {
    pub id: String,
    /// Never used for another session. Commands take it in place of the id.
    pub uid: String,
    /// Whether a later session has taken the id, so that only the uid names this one.
    pub archived: bool,
    pub state: State,
    pub reason: Option<Reason>,
    /// More about the reason, for people.
    pub detail: Option<String>,
    pub isolation: String,
    /// The working directory, whether or not it is still there.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub has_environment: bool,
    pub confined: bool,
    /// Whether its git directory is its own, and so has the project's branches as they were at the start.
    pub private_repository: bool,
    /// What the strategy tells about the environment. Only a lookup of one session fills it.
    pub environment: BTreeMap<String, String>,
    pub branch: Option<String>,
    pub base: Option<Oid>,
    /// What the base was called at the start.
    pub base_name: Option<String>,
    /// For a `dirty` base, the commit that holds the user's uncommitted work.
    pub snapshot: Option<Oid>,
    pub target: Option<String>,
    /// The captured commit; `None` if nothing has been changed.
    pub work: Option<Oid>,
    /// The agent's, for its last run.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    #[serde(serialize_with = "lossy_list")]
    pub files_changed: Vec<PathBuf>,
    #[serde(serialize_with = "lossy_list")]
    pub conflicts: Vec<PathBuf>,
    /// Whether those conflicts are with uncommitted or untracked files, rather than with commits.
    pub conflicts_with_checkout: bool,
    /// Whether a repair has merged a conflict into its files, which is not yet resolved.
    pub repair_unfinished: bool,
    #[serde(serialize_with = "lossy_list")]
    pub sparse_paths: Vec<PathBuf>,
    #[serde(serialize_with = "lossy_list")]
    pub out_of_scope: Vec<PathBuf>,
    pub merge_strategy: MergeStrategy,
    /// How the last landing was made, and the commit that it made the target's tip.
    pub landed_by: Option<MergeStrategy>,
    pub landed_commit: Option<Oid>,
    pub pull_request: Option<String>,
    /// What the captured commit does not hold.
    #[serde(serialize_with = "sentences")]
    pub not_captured: Vec<Gap>,
    /// Ignored files that the session wrote. Copies are in `ignored/` in the record's folder.
    #[serde(serialize_with = "lossy_list")]
    pub ignored_saved: Vec<PathBuf>,
    /// Cache folders that the session wrote, which are not saved.
    #[serde(serialize_with = "lossy_list")]
    pub ignored_caches: Vec<PathBuf>,
    /// Refs to other commits that the agent left.
    pub saved_refs: Vec<String>,
    /// What else its user should know, in sentences.
    pub warnings: Vec<String>,
    pub task: Option<String>,
    pub role: Option<String>,
    pub read_only: bool,
    /// The uid of the session that this one was started inside.
    pub parent: Option<String>,
    /// The name of the attempts or the team that it was started with.
    pub group: Option<String>,
    /// Whether it is one of several attempts, and waits to be picked.
    pub attempt: bool,
    /// The ids of the sessions whose work it starts from.
    pub after: Vec<String>,
    /// Whether `verify` passed on the work as last captured; `None` if it has not run on that.
    pub verified: Option<bool>,
    /// How long its agents have worked, over the runs that have ended.
    pub seconds: f64,
    #[serde(flatten)]
    pub forecast: Forecast,
    pub port: Option<u16>,
    pub agents: Vec<AgentRun>,
    /// The folder with the record, the logs and the saved files.
    #[serde(serialize_with = "lossy")]
    pub record: PathBuf,
    /// When its work last landed.
    pub landed_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

/// A session's work as it is now, and what landing it would meet. Only
/// [`Orchestrator::forecast`](crate::Orchestrator::forecast) and `compare` fill it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    pub lines_added: Option<u64>,
    pub lines_removed: Option<u64>,
    /// The sessions with the same target that it conflicts with. Attempts at one task do not count.
    pub conflicts_with: Vec<String>,
    /// The paths in which it conflicts with the target's commits.
    #[serde(serialize_with = "lossy_list")]
    pub conflicts_with_target: Vec<PathBuf>,
    /// The paths in which it conflicts with the user's uncommitted, untracked or ignored files.
    #[serde(serialize_with = "lossy_list")]
    pub conflicts_with_edits: Vec<PathBuf>,
    /// How many are ahead of it in the landing queue, if it is there.
    pub queue_position: Option<usize>,
}

/// One run of an agent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AgentRun {
    pub name: String,
    pub role: Option<String>,
    pub running: bool,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub started_at: Timestamp,
}

impl Session {
    /// What to call it in a command.
    pub fn handle(&self) -> &str {
        if self.archived { &self.uid } else { &self.id }
    }
}

fn lossy<S: Serializer>(path: &std::path::Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

fn lossy_list<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

fn sentences<S: Serializer>(gaps: &[Gap], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(gaps.iter().map(Gap::to_string))
}
