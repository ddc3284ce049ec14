//! A session as callers see it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use strawpot_git::Oid;

use super::merge_strategy::MergeStrategy;
use super::network::NetworkAccess;
use super::pull_request::PullRequestStatus;
use super::queue::QueueStage;
use super::report::{Activity, Usage};
use super::state::{Attention, Gap, Reason, State};

/// A session as it was when it was looked up. It serialises to the JSON that scripts read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Session {
    /// Its name. A later session may take it once this one has finished; see [`Self::handle`].
    pub id: String,
    /// A short name from the words of its task, if its id was generated. Commands take it in place of the id.
    pub name: Option<String>,
    /// Never used for another session. Commands take it in place of the id.
    pub uid: String,
    /// Whether a later session has taken the id, so that only the uid names this one.
    pub archived: bool,
    /// Where the session stands.
    pub state: State,
    /// Why it is [`State::Kept`], or why a [`State::Done`] session failed.
    pub reason: Option<Reason>,
    /// More about the reason, for people.
    pub detail: Option<String>,
    /// Why it needs its user, if it does. A delegate does not while a lead above it runs.
    pub attention: Option<Attention>,
    /// Whether it went to the background, and nobody has waited for it or acted on it since.
    pub unseen: bool,
    /// Whether its agent has gone on elsewhere after its strawpot died, and nobody has taken it up since.
    /// [`Orchestrator::detach`](crate::Orchestrator::detach) or `run_queued` then ends it by its merge strategy.
    pub unsupervised: bool,
    /// The name of the agent that ran last, not counting those from `exec`.
    pub agent: Option<String>,
    /// What its agent is doing, while one runs that tells.
    pub activity: Option<Activity>,
    /// The last thing that its agent said: a question, an answer, or what it asks permission for.
    pub last_message: Option<String>,
    /// Whether that was said in the present or the last run, rather than in an earlier one.
    pub spoke_in_last_run: bool,
    /// The id of the conversation that a resume continues.
    pub conversation: Option<String>,
    /// What its agents have used, over all their runs.
    pub usage: Option<Usage>,
    /// For a session that has delegated: the same, with what its delegates and theirs have used.
    pub total_usage: Option<Usage>,
    /// What its agent asked to do in its last run, and was not allowed to.
    pub refused_permissions: Vec<String>,
    /// How many messages have been sent that its agent has yet to get.
    pub pending_messages: usize,
    /// Whether its last run had a terminal or, while it is queued, whether its next is to get one.
    pub interactive: bool,
    /// The top of its project's main checkout.
    #[serde(serialize_with = "lossy")]
    pub project: PathBuf,
    /// The name of its isolation strategy.
    pub isolation: String,
    /// The working directory, whether or not it is still there.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Whether its environment has yet to be removed.
    pub has_environment: bool,
    /// Whether its processes see the user's checkout and strawpot's records read-only.
    pub confined: bool,
    /// How much of the network its processes have.
    pub network: NetworkAccess,
    /// The hosts from `network.allow` and `--allow-host`, beside those of its agent.
    pub allowed_hosts: Vec<String>,
    /// The hosts that its proxy has refused and not let through since, each as an entry for `network.allow`.
    pub blocked_hosts: Vec<String>,
    /// Whether its git directory is its own, and so has the project's branches as they were at the start.
    pub private_repository: bool,
    /// What the strategy tells about the environment. Only a lookup of one session fills it.
    pub environment: BTreeMap<String, String>,
    /// The branch for its work, which may have been deleted since. `None` without isolation.
    pub branch: Option<String>,
    /// The commit that it starts from. `None` without isolation.
    pub base: Option<Oid>,
    /// What the base was called at the start.
    pub base_name: Option<String>,
    /// For a `dirty` base, the commit that holds the user's uncommitted work.
    pub snapshot: Option<Oid>,
    /// The branch that its work is to land on, if there is one.
    pub target: Option<String>,
    /// The captured commit; `None` if nothing has been changed.
    pub work: Option<Oid>,
    /// The agent's exit code in its last run, unless a signal ended it.
    pub exit_code: Option<i32>,
    /// The signal that ended the agent's last run, if one did.
    pub signal: Option<i32>,
    /// The paths that its work changes, as last captured or as a forecast found them.
    #[serde(serialize_with = "lossy_list")]
    pub files_changed: Vec<PathBuf>,
    /// The conflicting paths that keep its work from landing.
    #[serde(serialize_with = "lossy_list")]
    pub conflicts: Vec<PathBuf>,
    /// Whether those conflicts are with uncommitted or untracked files, rather than with commits.
    pub conflicts_with_checkout: bool,
    /// Whether a repair has merged a conflict into its files, which is not yet resolved.
    pub repair_unfinished: bool,
    /// The folders of its sparse cone; empty for the whole tree.
    #[serde(serialize_with = "lossy_list")]
    pub sparse_paths: Vec<PathBuf>,
    /// The changed paths that lie outside that cone.
    #[serde(serialize_with = "lossy_list")]
    pub out_of_scope: Vec<PathBuf>,
    /// What is to become of its work. [`Self::landed_by`] tells what did.
    pub merge_strategy: MergeStrategy,
    /// How the last landing was made.
    pub landed_by: Option<MergeStrategy>,
    /// The commit that the last landing made the target's tip, if it committed anything.
    pub landed_commit: Option<Oid>,
    /// The URL of its pull request, if `pr_command` printed one.
    pub pull_request: Option<String>,
    /// The branch of the remote that its work was last pushed to.
    pub pushed_to: Option<String>,
    /// How that pull request stood when its forge was last asked.
    pub pull_request_status: Option<PullRequestStatus>,
    /// Why the forge could not be asked the last time, if it could not.
    pub forge_trouble: Option<String>,
    /// The message that its agent has proposed for the work.
    pub commit_message: Option<String>,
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
    /// The first task that it was given.
    pub task: Option<String>,
    /// The role of its last run.
    pub role: Option<String>,
    /// Whether it has a read-only role, so that its work never lands.
    pub read_only: bool,
    /// The uid of the session that this one was started inside.
    pub parent: Option<String>,
    /// The id of that session, if this one is its delegate.
    pub lead: Option<String>,
    /// The name of the attempts or the team that it was started with.
    pub group: Option<String>,
    /// Whether it is one of several attempts, and waits to be picked.
    pub attempt: bool,
    /// The ids of the sessions whose work it starts from.
    pub after: Vec<String>,
    /// Whether `verify` passed on the work as last captured; `None` if it has not run on that.
    pub verified: Option<bool>,
    /// What failed, if `verify` did.
    pub verify_failure: Option<String>,
    /// How long its agents have worked, over the runs that have ended.
    pub seconds: f64,
    /// What landing would meet. Unless a forecast was asked for it has at most `behind` and its place in line.
    #[serde(flatten)]
    pub forecast: Forecast,
    /// The first of the ten ports that are set aside for it, which its processes find in `STRAWPOT_PORT`.
    pub port: Option<u16>,
    /// Each run of an agent in it, ended or not.
    pub agents: Vec<AgentRun>,
    /// The folder with the record, the logs and the saved files.
    #[serde(serialize_with = "lossy")]
    pub record: PathBuf,
    /// When its work last landed.
    pub landed_at: Option<Timestamp>,
    /// When it was started or queued.
    pub created_at: Timestamp,
    /// When its record was last saved.
    pub updated_at: Timestamp,
}

/// A session's work as it is now, and what landing it would meet. Only
/// [`Orchestrator::forecast`](crate::Orchestrator::forecast) and `compare` fill it.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// How many lines the work adds; `None` if that was not measured.
    pub lines_added: Option<u64>,
    /// How many lines the work removes; `None` if that was not measured.
    pub lines_removed: Option<u64>,
    /// The sessions with the same target that it conflicts with. Attempts at one task do not count.
    pub conflicts_with: Vec<String>,
    /// The paths in which it conflicts with the target's commits.
    #[serde(serialize_with = "lossy_list")]
    pub conflicts_with_target: Vec<PathBuf>,
    /// The paths in which it conflicts with the user's uncommitted, untracked or ignored files.
    #[serde(serialize_with = "lossy_list")]
    pub conflicts_with_edits: Vec<PathBuf>,
    /// How many commits its target has that the work lacks. For a pull request, that is the remote's branch.
    pub behind: Option<usize>,
    /// Whether its target has got the work in another way, as by a squash by hand.
    pub already_landed: bool,
    /// How many are ahead of it in the landing queue, if it is there.
    pub queue_position: Option<usize>,
    /// What it is doing there. One that is suspended has this even once it has lost its place.
    pub queue_stage: Option<QueueStage>,
    /// The sessions ahead of it whose work it is being verified on top of, in their order.
    pub on_top_of: Vec<String>,
}

/// What a session is called, and little else.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionName {
    /// As [`Session::id`].
    pub id: String,
    /// As [`Session::name`].
    pub name: Option<String>,
    /// As [`Session::group`].
    pub group: Option<String>,
    /// Where it stands.
    pub state: State,
}

/// One run of an agent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AgentRun {
    /// The configured agent's name, or that of the program that ran instead.
    pub name: String,
    /// The role that it ran under, if any.
    pub role: Option<String>,
    /// Whether its process is still alive.
    pub running: bool,
    /// `None` while it runs, if a signal ended it, or if its end was never recorded.
    pub exit_code: Option<i32>,
    /// The signal that ended it, if one did.
    pub signal: Option<i32>,
    /// When this run began.
    pub started_at: Timestamp,
}

impl Session {
    /// [`Self::last_message`], unless a later run has said nothing.
    pub fn answer(&self) -> Option<&str> {
        self.last_message.as_deref().filter(|_| self.spoke_in_last_run)
    }

    /// The name that operations find this session by: its id, or its uid once the id has been reused.
    pub fn handle(&self) -> &str {
        if self.archived { &self.uid } else { &self.id }
    }

    /// The name to show people: its short name, or else its [`Self::handle`]. Operations take either.
    pub fn label(&self) -> &str {
        self.name.as_deref().unwrap_or(self.handle())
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
