//! One branch of a remote: looking at it, and pushing to it without overwriting what we have not seen.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;

use crate::command::{Git, without_credentials};
use crate::{Error, Oid, Repository, Result, branch_ref, hooks, remote};

const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const FETCH_LIMIT: Duration = Duration::from_secs(600);

/// Whether git may ask for a password or a passphrase, if there is a terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prompting {
    /// The user has asked for a push, and expects it.
    Allowed,
    /// For a look that can be done without.
    Never,
}

/// How a push ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Pushed {
    /// The branch is at the commit.
    Done,
    /// Someone else has changed the branch since we looked, and nothing was done.
    Raced,
    /// The remote lets nobody rewrite the branch.
    OnlyFastForwards,
}

/// A branch of another repository, which need not exist.
#[derive(Clone)]
pub struct RemoteBranch<'a> {
    repository: &'a Repository,
    /// A remote's name, or an address.
    remote: String,
    /// The same for reading. It differs from `remote` where that pushes elsewhere than it fetches from.
    source: String,
    name: String,
    prompting: Prompting,
}

impl<'a> RemoteBranch<'a> {
    /// The branch where `remote` fetches from.
    pub fn fetched_from(repository: &'a Repository, remote: &str, name: &str, prompting: Prompting) -> Self {
        Self { repository, remote: remote.into(), source: remote.into(), name: name.into(), prompting }
    }

    /// The branch where `remote` pushes to.
    pub fn pushed_to(repository: &'a Repository, remote: &str, name: &str, prompting: Prompting) -> Self {
        let address = remote::push_address(repository, remote);
        let branch = Self::fetched_from(repository, remote, name, prompting);
        if address == remote::address(repository, remote) {
            branch
        } else {
            Self { source: address, ..branch }
        }
    }

    /// What a `pre-push` hook gets when the ref `local`, at `commit`, replaces `seen`: the remote's name and
    /// address, without credentials, and the line that says what moves.
    pub fn hook_input(&self, local: &str, commit: Oid, seen: Option<Oid>) -> [String; 3] {
        let old =
            seen.map_or_else(|| self.repository.hash_kind().null().to_string(), |seen| seen.to_string());
        [
            without_credentials(&self.remote),
            without_credentials(&remote::push_address(self.repository, &self.remote)),
            format!("{local} {commit} {} {old}", branch_ref(&self.name)),
        ]
    }

    /// Where the branch is now. Its commits are then here, and the ref `pin` keeps those that had to be fetched.
    pub fn fetch(&self, pin: &str) -> Result<Option<Oid>> {
        let Some(tip) = self.tip()? else { return Ok(None) };
        if self.repository.read_ref(pin)? != Some(tip) {
            let refspec = format!("+{}:{pin}", branch_ref(&self.name));
            remote::fetch_with(self.repository, &self.source, Some(&refspec), |git| {
                self.run(git, FETCH_LIMIT)
            })?;
        }
        // It may have been rewritten between the two requests.
        if self.repository.has_object(tip) { Ok(Some(tip)) } else { self.repository.read_ref(pin) }
    }

    /// Where the branch is now. Nothing is fetched.
    pub fn tip(&self) -> Result<Option<Oid>> {
        Ok(self.list(&[branch_ref(&self.name)])?.remove(&self.name))
    }

    /// The name of the remote's default branch, if it has one.
    pub fn default_name(&self) -> Result<Option<String>> {
        let head = remote::head_of(self.repository, &self.source, |git| self.run(git, ANSWER_LIMIT))?;
        Ok(head.map(|(branch, _)| branch))
    }

    /// Whether the remote has any branch at all.
    pub fn has_any(&self) -> Result<bool> {
        let git = self.repository.git("ls-remote --heads --").arg(&self.source);
        Ok(!self.run(git, ANSWER_LIMIT)?.is_empty())
    }

    /// Another branch that rules this one out: git cannot have both `a` and `a/b`.
    pub fn in_the_way(&self) -> Result<Option<String>> {
        let above = Path::new(&self.name).ancestors().skip(1).filter_map(Path::to_str).map(branch_ref);
        let patterns: Vec<_> = above.chain([format!("{}/*", branch_ref(&self.name))]).collect();
        Ok(self.list(&patterns)?.into_keys().next())
    }

    /// A name like this branch's that the remote can take.
    pub fn free_name(&self) -> Result<String> {
        let stem = if self.in_the_way()?.is_some() { self.name.replace('/', "-") } else { self.name.clone() };
        let taken = self.list(&[format!("{}-*", branch_ref(&stem))])?;
        Ok((2..)
            .map(|number| format!("{stem}-{number}"))
            .find(|name| !taken.contains_key(name))
            .unwrap_or(stem))
    }

    /// Asks whether the remote would let us push at all. Nothing is sent.
    pub fn try_push(&self, commit: Oid) -> Result<()> {
        let git = self.repository.git("push --quiet --dry-run --force --no-verify --no-follow-tags --");
        match self.run(git.arg(&self.remote).arg(self.refspec(commit)), ANSWER_LIMIT) {
            // Only a person could have answered that.
            Err(Error::Failed { message, .. }) if message.contains("terminal prompts disabled") => Ok(()),
            tried => tried.map(drop),
        }
    }

    /// Puts the branch at `commit`, if it is still at `seen`. No upstream is written to the config.
    /// The `pre-push` hook would check the user's checkout from here, so it is the caller's to run.
    pub fn push(&self, commit: Oid, seen: Option<Oid>) -> Result<Pushed> {
        if hooks::uploads_to_lfs(self.repository) {
            self.repository.git("lfs push").arg(&self.remote).oid(commit).may_prompt().run()?;
        }
        let is_rewrite =
            seen.map_or(Ok(false), |seen| self.repository.contains(commit, seen).map(|has| !has))?;
        let seen = seen.map(|seen| seen.to_string()).unwrap_or_default();
        let git = self.repository.git("push --quiet --no-verify --no-follow-tags").with_hooks().may_prompt();
        let git = git.arg(format!("--force-with-lease={}:{seen}", branch_ref(&self.name)));
        let Err(error) = git.arg("--").arg(&self.remote).arg(self.refspec(commit)).run() else {
            return Ok(Pushed::Done);
        };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| error.to_string().contains(phrase));
        if says(&["(stale info)", "but expected", "incorrect old value", "reference already exists"]) {
            Ok(Pushed::Raced)
        } else if is_rewrite && says(&["non-fast-forward", "force-push", "force push"]) {
            Ok(Pushed::OnlyFastForwards)
        } else {
            Err(error)
        }
    }

    fn refspec(&self, commit: Oid) -> String {
        format!("{commit}:{}", branch_ref(&self.name))
    }

    fn list(&self, patterns: &[String]) -> Result<BTreeMap<String, Oid>> {
        let git = self.repository.git("ls-remote --heads --").arg(&self.source).args(patterns);
        let listing = self.run(git, ANSWER_LIMIT)?;
        let branches = listing.lines().filter_map(|line| line.split_once_str("\trefs/heads/"));
        branches.map(|(id, name)| Ok((name.to_str_lossy().into_owned(), Oid::parse(id)?))).collect()
    }

    fn run(&self, git: Git, limit: Duration) -> Result<Vec<u8>> {
        if self.prompting == Prompting::Allowed { git.may_prompt() } else { git }.run_fetch_step(limit)
    }
}
