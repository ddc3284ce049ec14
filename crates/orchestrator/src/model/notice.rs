//! What a user should know, although it stops nothing.

use std::path::PathBuf;

use super::merge_strategy::MergeStrategy;
use super::text::{counted, some_of};

/// Something a user should know, although it stops nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    #[error("The session does not see {}", left_behind(*uncommitted, *unpushed))]
    LeftBehind { uncommitted: usize, unpushed: usize },
    #[error("The session does not see your changes to {}", some_of(.0))]
    NotInSnapshot(Vec<PathBuf>),
    #[error("The session now has your uncommitted changes to {}, because its work has to fit them", some_of(.0))]
    GivenUserEdits(Vec<PathBuf>),
    #[error("Landing by merge also brings {} from the base to {target}", counted(*commits, "commit"))]
    BringsCommits { commits: usize, target: String },
    #[error(
        "The merge strategy `{0}` becomes `local`, because the session starts from your uncommitted work"
    )]
    BecomesLocal(MergeStrategy),
    #[error("There is no branch to land on, so the work will stay on the session's branch")]
    NoTarget,
    #[error("The role is read-only: nothing that this session changes will land")]
    NeverLands,
    #[error("Without isolation, {} not used", if .0.len() == 1 { format!("{} is", .0.join("")) } else { format!("{} are", .0.join(", ")) })]
    UnusedWithoutIsolation(Vec<&'static str>),
    #[error("Starting from {base} as last fetched. {cause}")]
    FetchFailed { base: String, cause: String },
    #[error("The session has no folder {}, so the agent starts above it", .0.display())]
    NoSubfolder(PathBuf),
    #[error("{} is not linked: {why}", path.display())]
    NotLinked { path: PathBuf, why: &'static str },
    #[error("The project has no copy of the submodule {} at the right commit, so it is empty", some_of(.0))]
    EmptySubmodules(Vec<PathBuf>),
    #[error("{} leads to the project's code, not the session's: {} points at {}", folder.display(), cause.display(), target.display())]
    RunsProjectCode { folder: PathBuf, cause: PathBuf, target: PathBuf },
    #[error("{what} {how}")]
    CommandFailed { what: String, how: String },
    #[error("The variable {0} is no longer in the config, and its value was never stored")]
    VariableLost(String),
    #[error("git knows no user.name and user.email, so the commit is by strawpot@localhost")]
    NoIdentity,
    #[error("Files changed in {0} while it was landing; that newer work is kept")]
    ChangedMeanwhile(String),
    #[error("The session takes back your uncommitted changes to {}", some_of(.0))]
    UndoesUserEdits(Vec<PathBuf>),
    #[error("Session {0} crashed; its work is kept")]
    Crashed(String),
    #[error("A landing in {} was cut short, and is now {}", checkout.display(), if *completed { "complete" } else { "rolled back" })]
    LandingRecovered { checkout: PathBuf, completed: bool },
    #[error("{} was edited before the landing could be rolled back, so it may keep the session's change{}", path.display(), earlier.as_ref().map(|copy| format!("; the version from before is {}", copy.display())).unwrap_or_default())]
    LeftAlone { path: PathBuf, earlier: Option<PathBuf> },
    #[error(
        "{} may have switched to {branch} while it moved. If `git status` there shows the landing taken back, do not commit that",
        checkout.display()
    )]
    SwitchedMeanwhile { checkout: PathBuf, branch: String },
    #[error("The branch {0} stays, because it was moved or is checked out")]
    BranchStays(String),
    #[error("`auto` chose {chosen}, because {passed_over} cannot be had here. {cause}")]
    AutoPassedOver { chosen: String, passed_over: String, cause: String },
    #[error("The session is not confined, so it can write to your checkout by its full path. {0}")]
    NotConfined(String),
    #[error("This project was at {}; its sessions have followed it here", .0.display())]
    ProjectMoved(PathBuf),
    #[error(
        "The command of {0} has no {{prompt}} or {{task}}, so the role's prompt is only in STRAWPOT_PROMPT"
    )]
    PromptNotPassed(String),
    #[error("{} from its base, {base}, {}", counted(*commits, "commit"), if *landed { "came along, and `undo` will leave that in place" } else { "did not come along" })]
    BaseAhead { base: String, commits: usize, landed: bool },
    #[error("The session rewrote or dropped {} of its base. {target} keeps what was in there, even what the session removed", counted(*commits, "commit"))]
    DroppedCommits { commits: usize, target: String },
    #[error("The agent switched to {0} itself, so what it committed is already there, unverified")]
    WorkedOnTarget(String),
    #[error("The merge strategy `{0}` becomes `merge`, because a child session lands on its parent")]
    ChildMerges(MergeStrategy),
    #[error("Starting from HEAD, because no remote has a default branch to be `fresh` from")]
    NothingFresh,
    /// From the isolation strategy.
    #[error("{0}")]
    Strategy(String),
    #[error("Cannot {action}. {cause}")]
    Trouble { action: String, cause: String },
    #[error("{} that the session built on {} no longer on its branch, and did not come along", counted(*commits, "commit"), if *commits == 1 { "is" } else { "are" })]
    BaseWithdrawn { commits: usize },
    #[error("A power cut had damaged files of session {id}, which are now restored: {}", some_of(paths))]
    Restored { id: String, paths: Vec<PathBuf> },
    #[error(
        "A power cut has destroyed commits of session {0} that git had not synced. Their changes remain as far as its files do"
    )]
    CommitsLost(String),
    #[error("A power cut had left {} unreadable in the repository, now removed. `git fsck` tells whether any is missed", counted(*.0, "object"))]
    DamagedObjects(usize),
    #[error("{} led into your checkout, and {} to the session's own files there", some_of(.0), if .0.len() == 1 { "leads" } else { "lead" })]
    VariablesRedirected(Vec<String>),
    #[error("{} still {} to a file of your checkout, and not to the session's own", some_of(.0), if .0.len() == 1 { "leads" } else { "lead" })]
    VariablesLeadOut(Vec<String>),
    #[error("The Python environment {} is not active in the session, because it imports your checkout's code", some_of(.0))]
    PythonDeactivated(Vec<PathBuf>),
    #[error("The project's git hooks do not run on the session's own commits: {}", some_of(.0))]
    NoHooks(Vec<PathBuf>),
    #[error("{} is not copied in, because it is another checkout", some_of(.0))]
    CheckoutsNotCopied(Vec<PathBuf>),
    #[error("What the read-only role wrote does not land. It is in the discarded session {0}")]
    ReviewWrote(String),
    #[error(
        "From inside a confined session a read-only role shares its files, so what it writes becomes part of the work"
    )]
    ReviewShares,
    #[error("Every block of ten ports is taken, so this session gets no STRAWPOT_PORT")]
    NoPorts,
}

fn left_behind(uncommitted: usize, unpushed: usize) -> String {
    let parts = [(uncommitted, "uncommitted change"), (unpushed, "unpushed commit")];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(*count, noun)).collect();
    format!("your {}", parts.join(" and "))
}
