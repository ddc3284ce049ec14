//! The project's git hooks, run in the gate's environment as git would run them for a commit or a push.

use std::collections::BTreeMap;
use std::ffi::OsString;

use strawpot_git::{Oid, Repository, commit, hooks};

use crate::agent::commands::{Commands, FailedCommand};
use crate::agent::output::Show;
use crate::agent::runner::Limit;
use crate::environment::Environment;
use crate::model::{MergeOptions, Result, Step, Warning};
use crate::project::Project;
use crate::store::{LockedSession, Record};

const PRE_COMMIT: &str = "pre-commit";
const COMMIT_MSG: &str = "commit-msg";
const PRE_PUSH: &str = "pre-push";

/// Each script starts with this. `$1` is a `core.hooksPath` that the environment does not know yet.
const PREAMBLE: &str = r#"set -e; [ -z "$1" ] || git config core.hooksPath "$1"; shift
    file=$(git rev-parse --git-path STRAWPOT_HOOK_INPUT)
    stage() { git reset -q --hard "$1"; git reset -q --soft "$1^"; }"#;

/// What lands is what `diff` showed, so a hook's own changes go back to the session and not into the commit.
const RUN_PRE_COMMIT: &str = r#"stage "$1"; git hook run pre-commit
    git diff --cached --quiet "$1" || {
        git diff --cached --unified=1 "$1" | tail -n 17
        echo 'The hook changes these files. Make the same changes in the work:'
        git diff --cached --name-only "$1" | head -n 20 | tr '\n' ' '; exit 1; }"#;

const RUN_COMMIT_MSG: &str = r#"stage "$1"; git cat-file commit "$1" | sed '1,/^$/d' > "$file"
    git hook run commit-msg -- "$file" && grep -q . "$file" || {
        git log -1 --format='The message was: %s' "$1"
        echo 'The agent can propose another, and so can `strawpot merge --message`.'; exit 1; }"#;
const READ_MESSAGE: &str = r#"cat "$file""#;

/// A private repository lacks the branch. `git hook run` takes input since 2.40. Git LFS uploads with the real
/// push, from the project's store.
const RUN_PRE_PUSH: &str = r#"printf '%s\n' "$3" > "$file"; export GIT_LFS_SKIP_PUSH=1
    [ -z "$4" ] || git update-ref "$4" HEAD '' 2> /dev/null || true
    [ "$(git rev-parse -q --verify "$4")" != "$(git rev-parse HEAD)" ] || git symbolic-ref HEAD "$4"
    case $(git hook run -h 2>&1) in *to-stdin*) exec git hook run --to-stdin="$file" pre-push -- "$1" "$2"; esac
    exec "$(git rev-parse --git-path hooks)/pre-push" "$1" "$2" < "$file""#;

/// The hooks that are to run.
#[derive(Default)]
pub(super) struct Hooks {
    /// Each hook's name and arguments.
    runs: Vec<(&'static str, Input)>,
}

enum Input {
    Commit(Oid),
    Push([String; 4]),
}

/// The messages that `commit-msg` has changed, by their commits.
pub(super) type NewMessages = BTreeMap<Oid, String>;

impl Hooks {
    /// Those for `commits` of ours, if the session runs them.
    pub(super) fn for_commits(
        project: &Project,
        record: &Record,
        commits: &[Oid],
        options: &MergeOptions,
    ) -> Result<Self> {
        let mut runs = Vec::new();
        if are_wanted(record, options) && !commits.is_empty() {
            let names = installed(project, record, &[PRE_COMMIT, COMMIT_MSG])?;
            for commit in commits {
                runs.extend(names.iter().map(|name| (*name, Input::Commit(*commit))));
            }
        }
        Ok(Self { runs })
    }

    /// The one for a push. Its `input` is the remote's name and address, a line that says what moves, and the
    /// branch to run on, which may be empty.
    pub(super) fn for_push(project: &Project, record: &Record, input: [String; 4]) -> Result<Self> {
        let run = installed(project, record, &[PRE_PUSH])?.pop();
        Ok(Self { runs: Vec::from_iter(run.map(|hook| (hook, Input::Push(input)))) })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Runs them until one refuses. They leave the environment at another commit.
    pub(super) fn run(&self, shell: &Shell<'_>) -> Result<std::result::Result<NewMessages, FailedCommand>> {
        let mut messages = NewMessages::new();
        for (name, input) in &self.runs {
            let _working = shell.session.reporter.working(Step::Hook(name));
            let ran = match input {
                Input::Push(arguments) => shell.run(name, RUN_PRE_PUSH, arguments, Show::Nothing)?,
                Input::Commit(id) => {
                    let script = if *name == PRE_COMMIT { RUN_PRE_COMMIT } else { RUN_COMMIT_MSG };
                    shell.run(name, script, &[id.to_string()], Show::Nothing)?
                }
            };
            if let Err(refusal) = ran {
                return Ok(Err(refusal));
            }
            if let (COMMIT_MSG, Input::Commit(id)) = (*name, input) {
                match shell.run(name, READ_MESSAGE, &[], Show::ToCaller)? {
                    Ok(message) if message.trim() == commit::message(shell.repository, *id)? => {}
                    Ok(message) => drop(messages.insert(*id, message.trim().to_owned())),
                    Err(failure) => return Ok(Err(failure)),
                }
            }
        }
        Ok(Ok(messages))
    }
}

/// Runs the scripts in one environment.
pub(super) struct Shell<'a> {
    pub(super) repository: &'a Repository,
    pub(super) commands: &'a Commands<'a>,
    pub(super) session: &'a LockedSession,
    pub(super) environment: &'a Environment,
    pub(super) is_on_host: bool,
    pub(super) limit: Limit<'a>,
}

impl Shell<'_> {
    /// Returns the script's output, or how the hook `name` has failed.
    fn run(
        &self,
        name: &str,
        script: &str,
        arguments: &[String],
        show: Show,
    ) -> Result<std::result::Result<String, FailedCommand>> {
        let folder =
            hooks::configured_path(self.repository).filter(|path| path.is_relative() && !self.is_on_host);
        let mut command = ["sh", "-c", &format!("{PREAMBLE}\n{script}"), name].map(OsString::from).to_vec();
        command.push(folder.unwrap_or_default().into());
        command.extend(arguments.iter().map(OsString::from));
        let (ending, output) =
            self.commands.run(&self.session.record, self.environment, &command, self.limit, show)?;
        Ok(if ending.is_success() {
            Ok(output)
        } else {
            Err(FailedCommand { command: name.to_owned(), ending, output })
        })
    }
}

/// Whether the commit hooks are to run, if there are any.
pub(super) fn are_wanted(record: &Record, options: &MergeOptions) -> bool {
    record.config.session.commit_hooks && !options.skip_hooks
}

fn installed(project: &Project, record: &Record, names: &[&'static str]) -> Result<Vec<&'static str>> {
    Ok(hooks::that_check(project.git()?, record.source_folder(project), names)?)
}

/// For `commits` of ours that have left the session: says so if the project has hooks that they did not meet.
pub(super) fn warn_if_skipped(project: &Project, record: &mut Record, commits: &[Oid]) -> Result<()> {
    let mut skipped = Vec::new();
    if !record.config.session.commit_hooks && !commits.is_empty() {
        skipped = installed(project, record, &[PRE_COMMIT, COMMIT_MSG])?;
    }
    record.warn(Warning::HooksSkipped(skipped.into_iter().map(str::to_owned).collect()));
    Ok(())
}
