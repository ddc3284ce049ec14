//! `session.json`, all of it. A change here that an older strawpot would misread needs a new [`FORMAT`].
//!
//! The file is flat, and some of its keys have older names than the fields that hold them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strawpot_fs::raw;
use strawpot_git::{Entry, Oid};

use crate::config::Config;
use crate::environment::{Elsewhere, Environment};
use crate::model::{
    Awaiting, Blocker, EnvironmentState, Exit, Gap, MergeStrategy, Outcome, Phase, Reason, RunStep, State,
    Status, Warning,
};

pub(crate) const FORMAT: u64 = 1;
/// The same, for a delegate or a session with a closed network, hidden paths or remote files. An older strawpot
/// would land it past its lead's files, run it unguarded, or take the files that are not here for deleted.
pub(super) const GUARDED_FORMAT: u64 = 2;
pub(super) const RECORD_FILE: &str = "session.json";

/// All that is known of a session. Changing the saved one takes a [`LockedSession`](super::LockedSession).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(super) format: u64,
    pub(crate) id: String,
    pub(crate) uid: String,
    /// The name of the record's folder: the id, or `id@uid` once the id has been used again.
    #[serde(skip)]
    pub(crate) key: String,
    /// The folder with the record, the logs and the saved files.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
    /// Whether the user chose the id.
    pub(crate) named: bool,
    /// A short name from the task, for a session whose id was generated.
    #[serde(default)]
    pub(crate) name: Option<String>,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    #[serde(flatten)]
    pub(crate) status: Status,

    #[serde(flatten)]
    pub(crate) origin: Origin,
    #[serde(flatten)]
    pub(crate) start: Start,
    /// The branch that the work is to land on.
    pub(crate) target: Option<String>,
    pub(crate) parent: Option<Parent>,
    pub(crate) group: Option<Group>,
    /// The ids and uids of the sessions whose work this one starts from.
    pub(crate) after: Vec<(String, String)>,
    /// For the copy in which `exec` runs a read-only role: the key of the session that it shows.
    pub(crate) review_of: Option<String>,
    pub(crate) read_only: bool,
    /// The commit message that the user gave.
    pub(crate) message: Option<String>,

    pub(crate) environment: Environment,
    /// Set while the second environment, in which `verify` runs, may exist.
    pub(crate) verify_environment: Option<Environment>,
    /// The first of that environment's ten ports.
    #[serde(default)]
    pub(crate) verify_port: Option<u16>,
    /// Whether the environment stays, whatever becomes of the work.
    #[serde(rename = "keep")]
    pub(crate) keep_environment: bool,
    /// Whether the session is walled off from the project, by a private repository or by confinement.
    #[serde(rename = "private")]
    pub(crate) is_walled_off: bool,
    /// The first of the session's ten ports.
    pub(crate) port: Option<u16>,
    #[serde(flatten)]
    pub(crate) files: Files,
    #[serde(flatten)]
    pub(crate) setup: Setup,

    #[serde(flatten)]
    pub(crate) runs: Runs,
    #[serde(flatten)]
    pub(crate) captured: Captured,
    #[serde(flatten)]
    pub(crate) landings: Landings,
    pub(crate) repair: Repair,
    #[serde(default)]
    pub(crate) warnings: Vec<Warning>,

    /// How often it has been changed while its agent ran.
    #[serde(default)]
    pub(super) visits: u64,

    /// The digest of the settings that were trusted for this session alone.
    pub(crate) consent: Option<String>,
    /// The settings as they were at the start, without secrets.
    pub(crate) config: Config,
}

/// Where the user stood when starting the session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// By this, a project that has been moved finds its sessions.
    #[serde(rename = "root", with = "raw")]
    pub(crate) project_root: PathBuf,
    #[serde(rename = "origin", with = "raw")]
    pub(crate) checkout: PathBuf,
    #[serde(rename = "origin_branch")]
    pub(crate) branch: Option<String>,
    #[serde(with = "raw")]
    pub(crate) subfolder: PathBuf,
}

/// The commits that the session did not make itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Start {
    /// `None` for a session without isolation.
    pub(crate) base: Option<Oid>,
    pub(crate) base_name: Option<String>,
    /// For a `dirty` base: the user's uncommitted work, as a commit on the base.
    pub(crate) snapshot: Option<Oid>,
    #[serde(default)]
    pub(crate) borrowed: Vec<Borrowed>,
    /// How long the target's reflog was at the start.
    #[serde(default)]
    pub(crate) target_moves: usize,
    /// The latest commit of the remote's target that the work has got. The local target may lack it.
    #[serde(default)]
    pub(crate) upstream: Option<Oid>,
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

/// The session that this one was started inside.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub(crate) id: String,
    pub(crate) uid: String,
    pub(crate) branch: String,
    /// Whether its commits can hold the user's uncommitted work, which must then go nowhere else.
    pub(crate) has_user_work: bool,
    /// Whether its agent has asked for this session, as a delegate.
    #[serde(default)]
    pub(crate) is_lead: bool,
}

/// Sessions that were started together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) uid: String,
    /// Whether they are attempts at one task, of which none lands by itself.
    #[serde(rename = "rivals")]
    pub(crate) are_attempts: bool,
}

/// What is known about the files in the environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Files {
    /// The links and copies that strawpot put in the environment, and the agents' own files.
    #[serde(rename = "manifest", with = "raw::list")]
    pub(crate) never_land: Vec<PathBuf>,
    #[serde(rename = "known_files")]
    pub(crate) known: Option<KnownFiles>,
    #[serde(default)]
    pub(crate) in_doubt: Vec<InDoubt>,
    /// See [`Created::is_remote`](crate::Created::is_remote).
    #[serde(default)]
    pub(crate) are_remote: bool,
}

/// The environment's files when they were last made or captured. Damage by a power cut shows against them.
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

/// What `setup` has done in the present environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    #[serde(rename = "setup_done")]
    pub(crate) has_succeeded: bool,
    /// When its first run ended.
    #[serde(rename = "setup_ended")]
    pub(crate) ended_at: Option<Timestamp>,
    /// A commit whose own diff is what `setup` changed.
    #[serde(rename = "setup_output")]
    pub(crate) output: Option<Oid>,
}

/// The runs of the session's main agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Runs {
    /// The first task describes the session as a whole.
    #[serde(rename = "task")]
    pub(crate) first_task: Option<String>,
    #[serde(rename = "launched")]
    pub(crate) last: Launched,
    /// How the last run ended; `None` until it has.
    pub(crate) exit: Option<Exit>,
    #[serde(rename = "ran_for")]
    pub(crate) total_time: Duration,
    /// The latest tasks and messages after the first, abridged, for an agent that has lost its conversation.
    #[serde(default)]
    pub(crate) later_tasks: Vec<String>,
    /// Whether the agent has had a message since it was given the task of [`Self::last`].
    #[serde(default)]
    pub(crate) has_later_message: bool,
    /// What the session was asked after it had landed or been pushed. That describes its work from then on.
    #[serde(default)]
    pub(crate) follow_up: Option<String>,
    /// Set while a resume waits for its supervisor.
    #[serde(default)]
    pub(crate) resumption: Option<Resumption>,
    /// An agent that began before this is not followed again after a crash: its run is over, or was cut short.
    #[serde(default)]
    pub(crate) counts_from: Option<Timestamp>,
    /// Set while the session is parked only because its agent ended with nobody there to apply the merge strategy.
    #[serde(default)]
    pub(crate) awaits_delivery_since: Option<Timestamp>,
}

/// A resume that has been checked, and whose environment is ready.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Resumption {
    /// The status once its environment was ready. It goes back to that if its agent never runs.
    pub(crate) at_rest: Status,
    pub(crate) opening: Opening,
    /// Whether the agent starts a new conversation.
    pub(crate) is_fresh: bool,
}

/// What a resumed agent is told first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Opening {
    /// The task of [`Runs::last`], if there is one.
    Task,
    /// The oldest message in the mailbox.
    Message,
    /// Only to go on: its conversation has a later request than that task.
    GoOn,
    /// What blocked the session when it was `held`, and the user's advice on that.
    Repair { held: Status, advice: Option<String> },
}

/// How an agent was started, so that `resume` can start it again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Launched {
    #[serde(with = "raw::list")]
    pub(crate) command: Vec<OsString>,
    pub(crate) agent: Option<String>,
    pub(crate) role: Option<String>,
    pub(crate) task: Option<String>,
    pub(crate) timeout: Option<Duration>,
    #[serde(default)]
    pub(crate) interactive: bool,
}

/// What the last capture found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Captured {
    /// The commit with all of the session's files.
    pub(crate) work: Option<Oid>,
    /// Where we last saw the session's branch, with all that it held saved.
    pub(crate) branch_at: Option<Oid>,
    /// For a private repository, which capture does not write to: the HEAD that `work` stands for.
    #[serde(rename = "seen")]
    pub(crate) private_head: Option<Oid>,
    /// Another branch that the agent has moved to, if that has commits of its own and of nobody else.
    #[serde(default)]
    pub(crate) agents_branch: Option<String>,
    /// The tree that the session's own changes count from.
    pub(crate) counted_from: Option<Oid>,
    /// Sorted.
    #[serde(with = "raw::list")]
    pub(crate) files_changed: Vec<PathBuf>,
    /// Commits that capture made, which are remade as the user's before they land.
    pub(crate) drafts: Vec<Oid>,
    /// Commits of the agent's that we have squashed into one of ours, and whose messages still count.
    #[serde(default)]
    pub(crate) folded: Vec<Oid>,
    /// Commits that the agent left outside the work, each under a ref of the session.
    pub(crate) strays: Vec<Oid>,
    #[serde(with = "raw::list")]
    pub(crate) ignored_saved: Vec<PathBuf>,
    #[serde(with = "raw::list")]
    pub(crate) ignored_caches: Vec<PathBuf>,
    pub(crate) gaps: Vec<Gap>,
    /// Only known to the process that made the capture.
    #[serde(skip)]
    pub(crate) scan: Option<Scan>,
}

/// When capture began to read the files, and which of them it found to be ignored.
#[derive(Clone, Debug)]
pub(crate) struct Scan {
    pub(crate) began: SystemTime,
    pub(crate) ignored: Vec<PathBuf>,
    pub(crate) elsewhere: Option<Elsewhere>,
}

/// What has become of the work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Landings {
    /// Oldest first. Undoing one removes it.
    #[serde(rename = "landings")]
    pub(crate) done: Vec<Landing>,
    pub(crate) pending: Option<Pending>,
    pub(crate) since: Option<Since>,
    /// How many receipt refs have been named.
    pub(crate) receipts: u32,
    /// The pull request's URL. It is empty if `pr_command` succeeded and printed none.
    pub(crate) pull_request: Option<String>,
    /// The last commit on the pull request's branch that the work has had: what we pushed, or took in.
    pub(crate) published: Option<Oid>,
    /// Set from the first try to publish, until the work lands in another way.
    #[serde(default)]
    pub(crate) publication: Option<Publication>,
    /// The tree of the work when `verify` last ran, and whether it passed.
    pub(crate) verified: Option<(Oid, bool)>,
    /// What failed then, if anything did.
    #[serde(default)]
    pub(crate) verify_failure: Option<String>,
}

/// What is known of the pull request that the work goes into.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Publication {
    /// Where the work was pushed.
    pub(crate) route: Option<Route>,
    /// The commits on that branch which others have made. No push may drop them.
    pub(crate) others: Vec<Oid>,
    /// The drafts that have been pushed. Their messages are ours, and say nothing new.
    pub(crate) drafts: Vec<Oid>,
    pub(crate) first_pushed_at: Option<Timestamp>,
    pub(crate) last_pushed_at: Option<Timestamp>,
    /// The agent has been given the pull request's comments up to this time.
    pub(crate) offered_at: Option<Timestamp>,
    /// The same, as of its last run that ended well.
    pub(crate) feedback_at: Option<Timestamp>,
    /// If an earlier pull request of the session's has been merged: when that got its last push.
    pub(crate) merged_as_of: Option<Timestamp>,
    /// Whether the user has discarded the session, and so wants to hear no more of its pull request.
    pub(crate) is_dismissed: bool,
}

/// From where a pull request comes, and where it goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Route {
    /// The remote that has its commits.
    pub(crate) remote: String,
    /// For someone else's fork, which is no remote of the user's: its path on the host of `remote`.
    pub(crate) fork: Option<String>,
    pub(crate) branch: String,
    pub(crate) base_remote: String,
    pub(crate) base: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Landing {
    pub(crate) strategy: MergeStrategy,
    pub(crate) branch: String,
    /// The branch's new tip; `None` for an uncommitted change.
    pub(crate) commit: Option<Oid>,
    /// A ref to a commit whose own diff is exactly what changed.
    pub(crate) receipt: String,
    /// What landed are the session's commits after `fork`, up to `work`.
    pub(crate) fork: Oid,
    pub(crate) work: Oid,
    pub(crate) at: Timestamp,
    /// Whether the session goes on: only a part of its work has landed, or its agent is still there.
    #[serde(default)]
    pub(crate) is_interim: bool,
}

/// Saved before the target moves, so that recovery can tell whether it did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub(crate) landing: Landing,
    #[serde(rename = "undo")]
    pub(crate) is_undo: bool,
}

/// Where the work counts from, when history alone no longer tells: after a squash or an undo.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Since {
    pub(crate) commit: Oid,
    /// The squash or the undo, ours or not. `commit` applies to a target that has this one, until the work has it too.
    pub(crate) until: Oid,
}

/// What handing a failed landing back to the agent needs to remember.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Repair {
    /// The merge strategy that was last applied to the work, or that its present run is to apply.
    pub(crate) strategy: Option<MergeStrategy>,
    /// The files that we wrote conflict markers into. Nothing lands while they have any.
    #[serde(with = "raw::list")]
    pub(crate) marked: Vec<PathBuf>,
    /// The tree of the files as we wrote them.
    pub(crate) written: Option<Oid>,
    /// The merge commit that stands in until the conflicts are resolved.
    pub(crate) merge: Option<Oid>,
    /// Whether the work holds a resolution, which a rebase can take its answers from.
    pub(crate) resolved: bool,
    /// Set while a merge is written in the environment, so that recovery can finish that.
    #[serde(default)]
    pub(crate) arrival: Option<Arrival>,
}

/// The work, joined with others' commits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Arrival {
    /// The work before.
    pub(crate) from: Oid,
    /// It has the work's own side of each conflict.
    pub(crate) commit: Oid,
    /// The tree with the conflicts' markers.
    pub(crate) files: Oid,
    /// The local branch that the commits come from, if any, with its tip.
    pub(crate) local: Option<(String, Oid)>,
}

/// A [`Status`] as the file has it.
#[derive(Serialize, Deserialize)]
struct FlatStatus {
    state: State,
    reason: Option<Reason>,
    detail: Option<String>,
    #[serde(with = "raw::list")]
    conflicts: Vec<PathBuf>,
    conflicts_with_checkout: bool,
    supervised: bool,
    #[serde(default)]
    setting_up: bool,
    stage: EnvironmentState,
}

impl Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let flat = FlatStatus {
            state: self.state(),
            reason: self.reason(),
            detail: self.detail().map(str::to_owned),
            conflicts: self.blocker().map(|blocker| blocker.conflicts.clone()).unwrap_or_default(),
            conflicts_with_checkout: self.blocker().is_some_and(|blocker| blocker.is_with_checkout),
            supervised: !self.needs_supervisor(),
            setting_up: *self.phase() == Phase::Running(RunStep::Setup),
            stage: self.environment(),
        };
        flat.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let flat = FlatStatus::deserialize(deserializer)?;
        let phase = match flat.state {
            State::Queued if !flat.supervised => Phase::Queued(Awaiting::Supervisor),
            State::Queued => Phase::Queued(flat.detail.map_or(Awaiting::Environment, Awaiting::Others)),
            State::Running if flat.setting_up => Phase::Running(RunStep::Setup),
            State::Running => Phase::Running(RunStep::Work),
            State::Open => Phase::Open,
            State::Kept => Phase::Parked(Blocker {
                reason: flat.reason.unwrap_or(Reason::Requested),
                detail: flat.detail,
                conflicts: flat.conflicts,
                is_with_checkout: flat.conflicts_with_checkout,
            }),
            State::Landed => Phase::Finished(Outcome::Landed),
            State::Published => Phase::Finished(Outcome::Published),
            State::Unchanged => Phase::Finished(Outcome::Unchanged),
            State::Discarded => Phase::Finished(Outcome::Discarded),
            State::Done => Phase::Finished(Outcome::Done { failure: flat.reason, detail: flat.detail }),
            State::Skipped => Phase::Finished(Outcome::Skipped { why: flat.detail }),
        };
        Ok(Self::from_parts(phase, flat.stage))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_status_of_format_1_is_read_and_written_back_the_same() {
        for differences in [
            json!({ "state": "queued", "supervised": false }),
            json!({ "state": "queued", "stage": "creating" }),
            json!({ "state": "queued", "detail": "It waits for a" }),
            json!({ "state": "running", "stage": "ready" }),
            json!({ "state": "running", "stage": "ready", "setting_up": true }),
            json!({ "state": "open", "stage": "ready" }),
            json!({ "state": "kept", "reason": "conflict", "detail": "d", "conflicts": ["f"], "conflicts_with_checkout": true }),
            json!({ "state": "landed", "stage": "removing" }),
            json!({ "state": "published" }),
            json!({ "state": "unchanged" }),
            json!({ "state": "discarded" }),
            json!({ "state": "done", "reason": "crashed", "detail": "d" }),
            json!({ "state": "skipped", "detail": "d" }),
        ] {
            let mut stored = json!({
                "reason": null, "detail": null, "conflicts": [], "conflicts_with_checkout": false,
                "supervised": true, "setting_up": false, "stage": "gone",
            });
            stored.as_object_mut().unwrap().extend(differences.as_object().unwrap().clone());
            let status: Status = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(serde_json::to_value(status).unwrap(), stored);
        }
    }
}
