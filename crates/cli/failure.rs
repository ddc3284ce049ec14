//! An error states the fact; this adds the way out.

use std::io;

use strawpot_orchestrator::{Error, ErrorKind, Reason, State, StrategyError};

use crate::outcome::Code;
use crate::text::{brief, one_line, setting};

/// How a command ends: with an exit code, or with a failure that is still to be printed.
pub(crate) type Outcome = Result<Code, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Code,
    pub(crate) code: &'static str,
    pub(crate) message: String,
    /// Lines to show under the message.
    pub(crate) details: Vec<String>,
    pub(crate) hint: Option<String>,
}

impl Failure {
    pub(crate) fn usage(code: &'static str, message: impl Into<String>) -> Self {
        Self { exit: Code::Usage, code, message: message.into(), details: Vec::new(), hint: None }
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        let message = [std::slice::from_ref(&self.message), &self.details].concat().join("\n");
        serde_json::json!({ "error": { "code": self.code, "message": message, "hint": self.hint } })
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self { exit: Code::Failure, ..Self::usage("io", error.to_string()) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error.kind() {
            ErrorKind::Usage => Code::Usage,
            ErrorKind::HeldBack => Code::HeldBack,
            _ => Code::Failure,
        };
        let details = match &error {
            Error::Untrusted(settings) => settings.iter().map(setting).collect(),
            Error::WouldLoseWork { gaps, .. } => gaps.iter().map(|gap| one_line(&gap.to_string())).collect(),
            _ => Vec::new(),
        };
        Self {
            exit,
            code: error.code(),
            message: brief(&error.to_string()),
            details,
            hint: hint(&error).as_deref().map(brief),
        }
    }
}

fn did_you_mean(nearest: Option<&String>) -> String {
    nearest.map(|name| format!("Did you mean `{name}`? ")).unwrap_or_default()
}

fn hint(error: &Error) -> Option<String> {
    let hint = match error {
        Error::NotARepository(_) => "Run `git init` and commit, or work in this folder itself with `--isolation none`.".into(),
        Error::NoCommits => "Make a first commit, or work in this folder itself with `--isolation none`.".into(),
        Error::UnknownRevision(_) => "`--base` takes head, fresh, dirty, or a branch, tag or commit.".into(),
        Error::UnknownBranch { nearest, name } => format!("{}`git branch {name}` creates it.", did_you_mean(nearest.as_ref())),
        Error::NoRemoteDefault => "Use `--base head`, or set one with `git remote set-head origin --auto`.".into(),
        Error::NoRemote => "Add one with `git remote add`, or use `--merge-strategy merge`.".into(),
        Error::CheckoutPaused(_) => "Finish or abort it first, or use `--base head`.".into(),
        Error::WouldCommitUserWork(_) => "Use `--merge-strategy local`, or commit your work and start from there.".into(),
        Error::BadSparsePath { nearest, .. } => format!("{}Sparse paths are committed folders, named from the top of the repository.", did_you_mean(nearest.as_ref())),
        Error::LocalElsewhere(_) => "Switch to that branch, or leave out `--into`.".into(),
        Error::NeedsIsolation { .. } => "Leave it out, or use `--isolation worktree`.".into(),
        Error::UnknownStrategy { known, .. } => format!("This strawpot has {}.", known.join(", ")),
        Error::UnknownAgent { nearest, known, .. } => format!("{}There are {}; or give any command after `--`.", did_you_mean(nearest.as_ref()), known.join(", ")),
        Error::UnknownRole { nearest, known, .. } => format!("{}There are {}.", did_you_mean(nearest.as_ref()), known.join(", ")),
        Error::NoAgent(_) => "Install one, or give any command after `--`: strawpot start -- make fmt".into(),
        Error::TaskNeeded(_) => "Give it one with `--task`, or set its `command`.".into(),
        Error::TaskTooLong { .. } => "Put the details in a file, and let the task tell the agent to read it.".into(),
        Error::InvalidName(_) => "Use up to 64 lower-case letters, digits, - and _, starting with a letter or digit, and not `latest`.".into(),
        Error::NameInUse(id) => format!("Choose another name, or see that session with `strawpot show {id}`."),
        Error::InvalidBranch(_) | Error::BranchInUse { .. } => "Choose another `--name`, or change `session.branch_template`.".into(),
        Error::BranchCheckedOut { .. } => "Switch that checkout to another branch first.".into(),
        Error::PathInUse(_) => "Move it away, or choose another `--name`.".into(),
        Error::UnknownSession { nearest: None, .. } => "`strawpot sessions --all` lists them. For another project's, add `-C DIR`.".into(),
        Error::UnknownSession { nearest, .. } => format!("{}`strawpot sessions --all` lists them.", did_you_mean(nearest.as_ref())),
        Error::AmbiguousSession { .. } | Error::SessionNeeded => "Name it in full; `strawpot sessions` lists them.".into(),
        Error::UnknownTeam { known, .. } if known.is_empty() => "Add a [teams.NAME] with `tasks` to .strawpot/config.toml.".into(),
        Error::UnknownTeam { nearest, known, .. } => format!("{}There are {}.", did_you_mean(nearest.as_ref()), known.join(", ")),
        Error::UnknownGroup { nearest, .. } => format!("{}`strawpot start --attempts 3 --name NAME` starts some.", did_you_mean(nearest.as_ref())),
        Error::CannotFollow { id, .. } => format!("Resume or merge what it comes after, then `strawpot resume {id}`."),
        Error::RivalLanded { id, landed } => format!("`strawpot undo {landed}` takes that back; `strawpot merge {id}` lands both."),
        Error::NotAnAttempt(id) => format!("`strawpot merge {id}` lands it."),
        Error::NothingToFix(id) => format!("For a conflict that is only forecast, run `strawpot sync {id}` first. Without `--fix`, its agent just runs again."),
        Error::ConflictsWithEdits(id) => format!("Commit or move your side of it, then `strawpot merge {id}`."),
        Error::MovedWhileRunning { .. } => "Let it end, or move the project back. Its work is kept either way.".into(),
        Error::AlreadyUndone(id) => format!("`strawpot merge {id}` lands it again."),
        Error::NamesakeLanded { uid, .. } => format!("`strawpot undo {uid}` takes that one back."),
        Error::Unreachable(id) => format!("Talk to it where it runs, or end it with `strawpot stop {id}` and send again."),
        Error::NoFeedback(id) => format!("`strawpot send {id} TEXT` asks its agent for something else."),
        Error::NoSuchChange { id, .. } => format!("`strawpot diff {id} --name-only` lists its files. Paths count from where you are."),
        Error::CannotLandPart(_) => "Add `--merge-strategy squash` or `local`, or leave out `--only`.".into(),
        Error::CannotPush(_) => "No agent has run. Sort that out, or choose another `--merge-strategy`.".into(),
        Error::Blocked { id, reason: Reason::Conflict, .. } => format!("Nothing was changed. Once no agent runs in it, `strawpot sync {id}` holds the conflict for `strawpot resume {id} --fix`."),
        Error::Blocked { id, .. } => format!("`strawpot diff {id}` shows its work. Run the same command once that is sorted out."),
        Error::Busy(id) => format!("Wait for it, or end it with `strawpot stop {id}`. While its agent is idle, `strawpot merge {id} --keep` lands the work so far."),
        Error::WrongState { state: State::Published, .. } => "Close or revert its pull request instead.".into(),
        Error::WrongState { id, action: "synced", .. } => format!("`strawpot resume {id}` goes on with it."),
        Error::WrongState { id, state: State::Landed, .. } => format!("First take it back with `strawpot undo {id}`."),
        Error::WrongState { id, .. } => format!("`strawpot show {id}` tells where it stands."),
        Error::NotIsolated(_) => "Its changes are already in your folder.".into(),
        Error::NoEnvironment(id) => format!("`strawpot diff {id}` shows its work, and `strawpot show {id}` what can be done with it."),
        Error::NoTarget(id) => format!("Name one: strawpot merge {id} --into BRANCH"),
        Error::ReadOnly(id) => format!("`strawpot diff {id}` shows what it changed."),
        Error::CannotNest(id) => format!("Run another agent in it with `strawpot exec {id}`."),
        Error::UndoBlocked { .. } => "Nothing was changed. Clear that up, then run the same command again.".into(),
        Error::WouldLoseWork { id, .. } => format!("Move it out of `strawpot path {id}`, or destroy it with `strawpot discard {id} --force`."),
        Error::HasChildren { children, .. } => format!("Merge or discard {} first.", children.join(", ")),
        Error::Config(problem) | Error::Strategy(StrategyError::Config(problem)) => did_you_mean(Some(problem.nearest.as_ref()?)),
        Error::Untrusted(_) => "If they are what you expect, run `strawpot trust`, or pass `--trust` for one run.".into(),
        Error::NoHome | Error::Home(_) => "Set STRAWPOT_HOME to a folder that you can write to.".into(),
        Error::DamagedRecord { .. } => "Its work is still on its branch, and under refs/strawpot/sessions/.".into(),
        Error::NewerFormat { .. } => "Upgrade strawpot. The file has not been touched.".into(),
        Error::Strategy(StrategyError::Unavailable { remedy, .. }) => remedy.clone(),
        Error::Strategy(StrategyError::NoSuchProgram(_)) => "Install it, or give its full path. For a shell line, use: -- sh -c '...'".into(),
        Error::Git(strawpot_git::Error::TooOld { .. } | strawpot_git::Error::NotInstalled(_)) => "Install git 2.38 or newer, and put it first on PATH.".into(),
        _ => return None,
    };
    Some(hint.trim_end().to_owned())
}
