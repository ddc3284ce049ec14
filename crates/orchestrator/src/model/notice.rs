//! What a user should know, although it stops nothing.

use std::path::PathBuf;

use super::merge_strategy::MergeStrategy;
use super::network::NetworkAccess;
use super::pull_request::ForgeError;
use super::text::{counted, some_of};

/// Something a user should know, although it stops nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    /// The session's base lacks some of the user's latest work.
    #[error("The session does not see {}", left_behind(*uncommitted, *unpushed))]
    LeftBehind {
        /// How many uncommitted changes the user's checkout has.
        uncommitted: usize,
        /// How many of the user's commits a `fresh` base lacks.
        unpushed: usize,
    },
    /// A `dirty` base could not include the user's changes to these paths.
    #[error("The session does not see your changes to {}", some_of(.0))]
    NotInSnapshot(Vec<PathBuf>),
    /// For a repair, the user's uncommitted changes to these paths were merged into the session.
    #[error("The session now has your uncommitted changes to {}, because its work has to fit them", some_of(.0))]
    GivenUserEdits(Vec<PathBuf>),
    /// At the start: the base has commits that the target lacks, and a merge would land those too.
    #[error("Landing by merge also brings {} from the base to {target}", counted(*commits, "commit"))]
    BringsCommits {
        /// How many such commits there are.
        commits: usize,
        /// The branch that the session is to land on.
        target: String,
    },
    /// This configured merge strategy would commit the user's own work, so it is replaced.
    #[error(
        "The merge strategy `{0}` becomes `local`, because the session starts from your uncommitted work"
    )]
    BecomesLocal(MergeStrategy),
    /// The session starts without a target, as from a detached HEAD. One can be named when merging.
    #[error("There is no branch to land on, so the work will stay on the session's branch")]
    NoTarget,
    /// The session starts under a read-only role.
    #[error("The role is read-only: nothing that this session changes will land")]
    NeverLands,
    /// These config keys are set, but have no effect on a session in the project itself.
    #[error("Without isolation, {} not used", if .0.len() == 1 { format!("{} is", .0.join("")) } else { format!("{} are", .0.join(", ")) })]
    UnusedWithoutIsolation(Vec<&'static str>),
    /// The fetch for a `fresh` base failed, so the base may be out of date.
    #[error("Starting from {base} as last fetched. {cause}")]
    FetchFailed {
        /// The remote-tracking branch, such as `origin/main`.
        base: String,
        /// Why the fetch failed.
        cause: String,
    },
    /// The caller stands in this folder, which the environment lacks.
    #[error("The session has no folder {}, so the agent starts above it", .0.display())]
    NoSubfolder(PathBuf),
    /// A folder in `symlink_directories` was passed over.
    #[error("{} is not linked: {why}", path.display())]
    NotLinked {
        /// The folder, relative to the top of the checkout.
        path: PathBuf,
        /// The reason, as the end of a sentence.
        why: &'static str,
    },
    /// These submodules could not be filled from the user's checkout.
    #[error("The project has no copy of the submodule {} at the right commit, so it is empty", some_of(.0))]
    EmptySubmodules(Vec<PathBuf>),
    /// Linked or copied dependencies point back at the user's checkout, so tests may run the wrong code.
    #[error("{} leads to the project's code, not the session's: {} points at {}", folder.display(), cause.display(), target.display())]
    RunsProjectCode {
        /// The Python environment or `node_modules` folder.
        folder: PathBuf,
        /// The file or link that points back, relative to the top of the environment.
        cause: PathBuf,
        /// The path in the user's checkout that `cause` names.
        target: PathBuf,
    },
    /// The `post-checkout` hook or a teardown command failed, and the session goes on.
    #[error("{what} {how}")]
    CommandFailed {
        /// Which command it was, as the start of a sentence.
        what: String,
        /// How the command ended, as the rest of that sentence.
        how: String,
    },
    /// A later run goes without this variable, because its secret value cannot be read from the config again.
    #[error("The variable {0} is no longer in the config, and its value was never stored")]
    VariableLost(String),
    /// The commit that landed has a stand-in author.
    #[error("git knows no user.name and user.email, so the commit is by strawpot@localhost")]
    NoIdentity,
    /// This session's files changed after they were captured for landing, so the session stays kept.
    #[error("Files changed in {0} while it was landing; that newer work is kept")]
    ChangedMeanwhile(String),
    /// The landing reverts changes to these paths that the user had not committed.
    #[error("The session takes back your uncommitted changes to {}", some_of(.0))]
    UndoesUserEdits(Vec<PathBuf>),
    /// Recovery found that the process running this session had died, and captured the work.
    #[error("Session {0} crashed; its work is kept")]
    Crashed(String),
    /// Recovery dealt with an update of a checkout that a crash had interrupted.
    #[error("A landing in {} was cut short, and is now {}", checkout.display(), if *completed { "complete" } else { "rolled back" })]
    LandingRecovered {
        /// The top of that checkout.
        checkout: PathBuf,
        /// Whether the update was finished, rather than rolled back.
        completed: bool,
    },
    /// A rollback skipped a file, so as not to overwrite someone's edit.
    #[error("{} was edited before the landing could be rolled back, so it may keep the session's change{}", path.display(), earlier.as_ref().map(|copy| format!("; the version from before is {}", copy.display())).unwrap_or_default())]
    LeftAlone {
        /// The file that was edited.
        path: PathBuf,
        /// A copy of the file from before the landing, if there is one.
        earlier: Option<PathBuf>,
    },
    /// A checkout may have switched to the target during the landing, and then has files from before it.
    #[error(
        "{} may have switched to {branch} while it moved. If `git status` there shows the landing taken back, do not commit that",
        checkout.display()
    )]
    SwitchedMeanwhile {
        /// The top of that checkout.
        checkout: PathBuf,
        /// The branch that was landed on.
        branch: String,
    },
    /// Cleaning up did not delete this session branch, because someone else is using it.
    #[error("The branch {0} stays, because it was moved or is checked out")]
    BranchStays(String),
    /// The isolation `auto` skipped a strategy that this host cannot provide.
    #[error("`auto` chose {chosen}, because {passed_over} cannot be had here. {cause}")]
    AutoPassedOver {
        /// The strategy that is tried next.
        chosen: String,
        /// The strategy that is unavailable.
        passed_over: String,
        /// What the host lacks, and how to get it.
        cause: String,
    },
    /// Confinement was on only by default, and is unavailable here. The text says why, and how to get it.
    #[error("The session is not confined, so it can write to your checkout by its full path. {0}")]
    NotConfined(String),
    /// The project was moved from this path, and its sessions' records were moved to match.
    #[error("This project was at {}; its sessions have followed it here", .0.display())]
    ProjectMoved(PathBuf),
    /// This agent's arguments have no place for the role's prompt, so the agent may never read it.
    #[error(
        "The command of {0} has no {{prompt}} or {{task}}, so the role's prompt is only in STRAWPOT_PROMPT"
    )]
    PromptNotPassed(String),
    /// At landing: the base had commits that the target lacked.
    #[error("{} from its base, {base}, {}", counted(*commits, "commit"), if *landed { "came along, and `undo` will leave that in place" } else { "did not come along" })]
    BaseAhead {
        /// What the base was called at the start.
        base: String,
        /// How many such commits there are.
        commits: usize,
        /// Whether those commits landed with the session's work.
        landed: bool,
    },
    /// The session rewrote history that the target has, and landing does not rewrite the target.
    #[error("The session rewrote or dropped {} of its base. {target} keeps what was in there, even what the session removed", counted(*commits, "commit"))]
    DroppedCommits {
        /// How many of the base's commits the work no longer contains.
        commits: usize,
        /// The branch that was landed on.
        target: String,
    },
    /// The agent checked out this branch, the target, and so bypassed landing.
    #[error("The agent switched to {0} itself, so what it committed is already there, unverified")]
    WorkedOnTarget(String),
    /// This merge strategy was asked for in a child session, which cannot open a pull request on its parent.
    #[error("The merge strategy `{0}` becomes `merge`, because a child session lands on its parent")]
    ChildMerges(MergeStrategy),
    /// The config's base is `fresh`, which this clone cannot provide.
    #[error("Starting from HEAD, because no remote has a default branch to be `fresh` from")]
    NothingFresh,
    /// A sentence from the isolation strategy. See [`Project::notice`](crate::Project::notice).
    #[error("{0}")]
    Strategy(String),
    /// A side task failed, and the operation goes on without it.
    #[error("Cannot {action}. {cause}")]
    Trouble {
        /// What could not be done, such as `read a role`.
        action: String,
        /// The error's message.
        cause: String,
    },
    /// Commits under the session's work were since removed from their branch, and landing does not bring them
    /// back.
    #[error("{} that the session built on {} no longer on its branch, and did not come along", counted(*commits, "commit"), if *commits == 1 { "is" } else { "are" })]
    BaseWithdrawn {
        /// How many commits were left out.
        commits: usize,
    },
    /// Recovery after a power cut rewrote damaged files in an environment.
    #[error("A power cut had damaged files of session {id}, which are now restored: {}", some_of(paths))]
    Restored {
        /// The session that the environment belongs to.
        id: String,
        /// The files that were restored.
        paths: Vec<PathBuf>,
    },
    /// After a power cut, commits that this session's agent made can no longer be read.
    #[error(
        "A power cut has destroyed commits of session {0} that git had not synced. Their changes remain as far as its files do"
    )]
    CommitsLost(String),
    /// Recovery after a power cut deleted this many unreadable git objects.
    #[error("A power cut had left {} unreadable in the repository, now removed. `git fsck` tells whether any is missed", counted(*.0, "object"))]
    DamagedObjects(usize),
    /// These environment variables named paths in the user's checkout, and were changed for the session.
    #[error("{} led into your checkout, and {} to the session's own files there", some_of(.0), if .0.len() == 1 { "leads" } else { "lead" })]
    VariablesRedirected(Vec<String>),
    /// These environment variables name files in the user's checkout, and were left as they are.
    #[error("{} still {} to a file of your checkout, and not to the session's own", some_of(.0), if .0.len() == 1 { "leads" } else { "lead" })]
    VariablesLeadOut(Vec<String>),
    /// These Python environments are active for the caller, and were taken out of the session's variables.
    #[error("The Python environment {} is not active in the session, because it imports your checkout's code", some_of(.0))]
    PythonDeactivated(Vec<PathBuf>),
    /// The environment lacks these hooks, so the agent's commits are not checked by them.
    #[error("The project's git hooks do not run on the session's own commits: {}", some_of(.0))]
    NoHooks(Vec<PathBuf>),
    /// These paths were to be copied into the environment, but are checkouts of their own.
    #[error("{} is not copied in, because it is another checkout", some_of(.0))]
    CheckoutsNotCopied(Vec<PathBuf>),
    /// A read-only role changed files in its own copy, which is the session with this id.
    #[error("What the read-only role wrote does not land. It is in the discarded session {0}")]
    ReviewWrote(String),
    /// A read-only role would normally get a copy of the files, which cannot be made from here.
    #[error(
        "From inside a confined session a read-only role shares its files, so what it writes becomes part of the work"
    )]
    ReviewShares,
    /// No free block of ports was found, so servers in the session may clash with others.
    #[error("Every block of ten ports is taken, so this session gets no STRAWPOT_PORT")]
    NoPorts,
    /// This agent is resumed without its earlier conversation.
    #[error("The earlier conversation of {agent} cannot be restored, so it starts a new one{}", if *has_recap { " that lists the earlier tasks" } else { "" })]
    ConversationLost {
        /// The configured agent's name.
        agent: String,
        /// Whether the agent is told what it was asked before.
        has_recap: bool,
    },
    /// This agent was given a message, or a task for the terminal, but its arguments have no place for one.
    #[error("The command of {0} has no {{task}}, so the task is only in STRAWPOT_TASK")]
    TaskNotPassed(String),
    /// The agent failed while a message was waiting. It gets that, and its work then waits for the user.
    #[error("The agent failed before it got your message, so its work will not land by itself")]
    FailedBeforeMessage,
    /// Nobody is notified, because the command's arguments cannot be read from the config again.
    #[error("`notify_command` is no longer in a trusted config, and its arguments were never stored")]
    NotifyCommandLost,
    /// A sentence from an [`AgentDriver`](crate::AgentDriver).
    #[error("{0}")]
    Agent(String),
    /// The session has commits of the user's that the remote lacks, and its pull request leaves them out.
    #[error("The pull request leaves out {} that {base} lacks", counted(*commits, "unpushed commit"))]
    UnpushedLeftOut {
        /// How many such commits there are.
        commits: usize,
        /// The remote's branch that the pull request is for.
        base: String,
    },
    /// The session's pull request has got this branch for its base, and so has the session.
    #[error("Its pull request is now for {0}")]
    NewBase(String),
    /// A session with a pull request is about to land in this repository instead.
    #[error(
        "Its pull request stays open, and what others have pushed there since its last run does not land"
    )]
    PastPullRequest,
    /// Others have pushed to this branch of the session's pull request.
    #[error("The session now has what others have pushed to {0}")]
    TookIn(String),
    /// Someone has force-pushed the pull request's branch to before this many of the session's commits.
    #[error("A force-push had dropped {} of the session's from its pull request, which it still has", counted(*.0, "commit"))]
    CommitsPutBack(usize),
    /// The session's pull request is over.
    #[error("Its pull request was {}, so further work goes into a new one", if *merged { "merged" } else { "closed" })]
    PullRequestEnded {
        /// Whether its base has its work.
        merged: bool,
    },
    /// A pull request for the session's branch was open already, and is now the session's.
    #[error("A pull request for {0} was already open, and has the work")]
    Adopted(String),
    /// The remote has someone else's branch of the session's name.
    #[error("The remote's {taken} is in the way, so the work is pushed as {chosen}")]
    OtherRemoteBranch {
        /// The name that the session would have had.
        taken: String,
        /// The name that it gets.
        chosen: String,
    },
    /// The forge could not be asked, and the operation goes on with git alone.
    #[error("Going on without the forge: {0}")]
    WithoutForge(ForgeError),
    /// `verify` was asked for, and the session has no such commands.
    #[error("There is nothing to verify: the session has no `session.verify`")]
    NothingToVerify,
    /// The gate is not run, since the very same files have passed it.
    #[error("These very files have passed verify before, so it is not run again")]
    AlreadyVerified,
    /// The wait to land is long, and verifying more sessions at once would shorten it.
    #[error(
        "It waits for others to be verified, since `session.verify_jobs` is {0}. If runs of your gate can \
         share a machine, a higher value verifies waiting sessions at the same time"
    )]
    FewVerifyJobs(usize),
    /// The gate has failed while other runs of it were under way, so that failure does not count yet.
    #[error("The gate failed while others ran beside it, so it is run again alone")]
    RetryingAlone,
    /// The same files have failed beside other runs, and then passed alone.
    #[error(
        "The gate passed alone, so it is flaky or its runs clash. Let it use the ports from $STRAWPOT_PORT \
         and no shared files, or lower `session.verify_jobs`"
    )]
    PassedAlone,
    /// Someone else has changed this branch since the gate began.
    #[error(
        "{0} has changed meanwhile, so the work is verified again. It can land once {0} stays as it is for one run"
    )]
    TargetMoved(String),
    /// The last run of the gate waits for the commits on this branch to stop.
    #[error(
        "{branch} keeps changing. Waiting for a pause in the commits there: verify needs about {seconds} s"
    )]
    AwaitingPause {
        /// The branch that the session is to land on.
        branch: String,
        /// How long a run takes.
        seconds: u64,
    },
    /// The gate has failed, and may have been misled by what it had built before.
    #[error("The run that failed had the caches of earlier runs")]
    FailedWarm,
    /// This session's process is suspended, and it has lost its place in the queue.
    #[error("Passing over {0}, whose strawpot is suspended")]
    PassingOver(String),
    /// This process was suspended, and others have gone ahead.
    #[error("Others went ahead while it was suspended, so it joins the queue again")]
    PassedOver,
    /// A session's process was suspended at a point where nobody can go ahead of it.
    #[error(
        "{session} is suspended (pid {pid}) at a point where it cannot be passed over. Continue it with `fg` or `kill -CONT {pid}`, or end it"
    )]
    BehindSuspended {
        /// The session that holds the queue up.
        session: String,
        /// The id of its process.
        pid: String,
    },
    /// Hosts were given for a session whose network is not an allow-list.
    #[error("The allowed hosts have no effect, since the session's network is `{0}`")]
    HostsUnused(NetworkAccess),
    /// The repository's config has gained hosts since the session began, and lacks trust.
    #[error("The new hosts in the repository's config are still refused, since it is not trusted")]
    HostsUntrusted,
    /// The user's own proxy is one that ours cannot go through.
    #[error("Listed hosts will not be reached, since `HTTPS_PROXY` or its kin name no HTTP or HTTPS proxy")]
    UnusableProxy,
    /// `hide` is set for a session that is not confined.
    #[error("Nothing is hidden, since the session is not confined. Set `confine = true`")]
    HideUnused,
    /// This agent calls a model, and the session has no network.
    #[error("{0} cannot reach its model, since the session's network is `none`")]
    NoModel(String),
    /// An agent has no key, but may have another way to log in.
    #[error("{problem}. {remedy}")]
    NoKey {
        /// Which variables are not set.
        problem: String,
        /// How to get a key, in full sentences.
        remedy: String,
    },
    /// The network is closed, but the proxy cannot stand in for these variables of an agent's.
    #[error("{agent} gets the real value of {}, since it has no `keys` for the proxy", variables.join(", "))]
    RealKeysPassed {
        /// The agent's name.
        agent: String,
        /// The names of the variables.
        variables: Vec<String>,
    },
    /// These included files had an agent's key, and the session's copies do not.
    #[error("Your key was taken out of the session's copy of {}", some_of(.0))]
    KeyTakenOut(Vec<PathBuf>),
    /// Something else listens on these ports of this machine, so they do not lead to the session.
    #[error("These ports are in use, and so do not lead to the session: {0:?}")]
    PortsTaken(Vec<u16>),
    /// An agent has asked for a session, whose role or cone would have loosened these settings.
    #[error("The session keeps the stricter {}, which an agent cannot loosen", .0.join(" and "))]
    KeptStrict(Vec<&'static str>),
    /// This agent has a role that delegates, and its driver has no way to give it the tools for that.
    #[error(
        "strawpot cannot tell {0} of the tools for delegating. Its MCP server must be `sh \"$STRAWPOT_MCP\"`"
    )]
    ToolsNotPassed(String),
    /// No agent is installed or configured, so the user's shell runs in the session.
    #[error("No agent was found, so this is your shell in the session. `exit` ends it")]
    ShellInstead,
}

fn left_behind(uncommitted: usize, unpushed: usize) -> String {
    let parts = [(uncommitted, "uncommitted change"), (unpushed, "unpushed commit")];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count, noun)).collect();
    format!("your {}", parts.join(" and "))
}
