//! Running `pr_command` for a branch that has just been pushed.

use std::process::{Command, Stdio};

use strawpot_git::Repository;

use crate::agent::runner::session_variables;
use crate::history::fork;
use crate::history::message::Messages;
use crate::model::{Blocker, Exit, LandingResult, Notice, Reason, Result, abridged, fill_placeholders};
use crate::project::Project;
use crate::store::format::Route;
use crate::store::{LockedSession, Record};
use crate::strategy::{Forges, Proposal};

const STDERR_SHOWN: usize = 2000;
/// GitHub takes 256 characters in a title and 65,536 in a body.
const TITLE_BYTES: usize = 250;
const BODY_BYTES: usize = 60_000;

/// Opens the pull request, or adopts the one that is open. Returns its URL, which is empty if nobody told it.
pub(super) fn open(
    project: &Project,
    forges: &Forges,
    session: &LockedSession,
    route: &Route,
    message: Option<&str>,
) -> LandingResult<String> {
    let record = &session.record;
    let mut proposal = propose(project.git()?, record, route, message)?;
    let forge = forges.of_command(&proposal.command);
    forge.inspect(|forge| forge.prepare(&mut proposal));

    let folder = record.source_folder(project);
    let (program, arguments) = proposal.command.split_first().map_or(("", &[][..]), |(it, rest)| (it, rest));
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).stdin(Stdio::null());
    command.envs(session_variables(project, record, &record.environment));
    for variable in strawpot_git::REPOSITORY_VARIABLES {
        command.env_remove(variable);
    }
    let failed = |how: String| {
        let detail = format!("Its branch is pushed to {}, but `{program}` {how}", route.remote);
        Blocker::new(Reason::LandFailed, detail.trim_end())
    };
    let output = command.output().map_err(|error| failed(format!("cannot be run: {error}")))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() {
        return Ok(last_url(&stdout).or(last_url(&stderr)).unwrap_or_default());
    }
    let both = format!("{stdout}\n{stderr}");
    let Some(rest) = after_already_open(&both) else {
        return Err(failed(format!("{}\n{stderr:.STDERR_SHOWN$}", Exit::from(output.status))).into());
    };
    session.reporter.notice(Notice::Adopted(route.branch.clone()));
    Ok(last_url(rest).or_else(|| forge?.find(folder, &proposal.head).ok()).unwrap_or_default())
}

/// What a command has said after it told that the branch has a pull request already.
fn after_already_open(said: &str) -> Option<&str> {
    let (before, rest) = said.split_once("already exists")?;
    let names_a_request = before.rsplit('\n').next()?.contains("request");
    let has_number = last_url(rest).is_some_and(|url| url.ends_with(|last: char| last.is_ascii_digit()));
    (names_a_request || has_number).then_some(rest)
}

fn last_url(text: &str) -> Option<String> {
    text.split_whitespace().rfind(|word| word.contains("://")).map(str::to_owned)
}

/// The title and the body are those of the commit that a squash would make.
fn propose(
    repository: &Repository,
    record: &Record,
    route: &Route,
    message: Option<&str>,
) -> Result<Proposal> {
    let work = record.work()?;
    let known = record.start.upstream.into_iter().chain([fork::find(repository, record, work)?.commit]);
    let commits = repository.commits_since(work, &Vec::from_iter(known))?;
    let messages = Messages::new(record, message);
    let described = messages.describe(repository, &commits)?;
    let is_known = described.is_some() || route.branch != record.branch()?;
    let message = described.unwrap_or_else(|| messages.for_draft()).replace('\0', "");
    let (title, body) = message.trim().split_once('\n').unwrap_or((message.trim(), ""));
    let (title, body) = (abridged(title, TITLE_BYTES), abridged(body.trim(), BODY_BYTES));
    let head = route.qualified_head(repository);
    let values = [
        ("base_branch", route.base.as_str()),
        ("session_branch", &route.branch),
        ("head", &head),
        ("session_id", &record.id),
        ("message", &message),
        ("title", &title),
        ("body", &body),
    ];
    let command = fill(&record.config.session.pr_command, &values);
    Ok(Proposal { command, branch: route.branch.clone(), head, text: is_known.then_some((title, body)) })
}

/// A word after `-c` is a script, in which what an agent or a stranger wrote must do nothing.
fn fill(command: &[String], values: &[(&str, &str)]) -> Vec<String> {
    let is_active = |letter: char| !letter.is_alphanumeric() && !".,:/@#%+=_-".contains(letter);
    let inert: Vec<_> = values.iter().map(|(name, value)| (*name, value.replace(is_active, " "))).collect();
    let inert: Vec<_> = inert.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let fill_word = |(at, word): (usize, &String)| {
        let flag = command[..at].last().and_then(|before| before.strip_prefix('-'));
        let is_script =
            flag.is_some_and(|flag| flag.contains('c') && flag.chars().all(|it| "ceilux".contains(it)));
        fill_placeholders(word, if is_script { &inert } else { values })
    };
    command.iter().enumerate().map(fill_word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_whole_as_an_argument_and_inert_in_a_script() {
        let command = ["sh", "-ec", "echo '{title}'", "-desc", "{title}"].map(str::to_owned);
        let filled = fill(&command, &[("title", "fix: `a` '$(b)\n")]);
        assert_eq!([&filled[2], &filled[4]], ["echo 'fix:  a     b  '", "fix: `a` '$(b)\n"]);
    }

    #[test]
    fn only_a_pull_request_that_exists_is_adopted() {
        for (said, is_open) in [
            ("Another open merge request already exists for this source branch: !3", true),
            ("already exists: https://forge.example/pr/3", true),
            ("Sending request\nlabel already exists, see https://forge.example/help", false),
        ] {
            assert_eq!(after_already_open(said).is_some(), is_open, "{said}");
        }
    }
}
