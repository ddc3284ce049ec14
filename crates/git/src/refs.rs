//! Reading refs, and moving them only from their expected value.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use strawpot_fs::{kill_point, read_if_exists};

use crate::command::{Git, Running};
use crate::{Checkout, Error, Oid, Repository, Result, loose, ref_storage};

/// How long another process may hold one of git's locks before we give up.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// The full ref name of a branch: `refs/heads/main` for `main`.
pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// Whether `git branch` would accept the name. The branch need not exist.
pub fn is_valid_branch_name(branch: &str) -> bool {
    !branch.starts_with('-')
        && branch != "HEAD"
        && gix::validate::reference::name(branch_ref(branch).as_str().into()).is_ok()
}

/// What a ref must be for an update to go ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    /// The update is unconditional.
    Anything,
    /// The ref must not exist.
    Absent,
    /// The ref must point at this object.
    At(Oid),
}

impl From<Option<Oid>> for Expect {
    fn from(value: Option<Oid>) -> Self {
        value.map_or(Self::Absent, Self::At)
    }
}

/// One step of a ref transaction, for [`Repository::update_refs`].
#[derive(Clone, Debug)]
pub struct RefUpdate {
    pub(crate) name: String,
    pub(crate) new: Option<Oid>,
    expect: Expect,
}

impl RefUpdate {
    /// Creates or moves the ref with this full `name`.
    pub fn set(name: impl Into<String>, new: Oid, expect: Expect) -> Self {
        Self { name: name.into(), new: Some(new), expect }
    }

    /// Removes the ref with this full `name`, and its reflog.
    pub fn delete(name: impl Into<String>, expect: Expect) -> Self {
        Self { name: name.into(), new: None, expect }
    }
}

/// A ref transaction whose locks are held. If it is dropped, or we die, git releases the refs unchanged.
pub(crate) struct PreparedRefs {
    git: Git,
    running: Option<Running>,
    repository: Repository,
    names: Vec<String>,
}

impl PreparedRefs {
    /// The updates are on the disk when this returns.
    pub(crate) fn commit(mut self) -> Result<()> {
        kill_point("commit-refs");
        self.finish(b"commit\0")?;
        ref_storage::sync_refs(&self.repository, self.names.iter().map(String::as_str))
    }

    fn finish(&mut self, final_input: &[u8]) -> Result<()> {
        let Some(mut running) = self.running.take() else { return Ok(()) };
        if let Some(mut stdin) = running.child.stdin.take() {
            let _ = stdin.write_all(final_input);
        }
        let output = running.wait()?;
        if output.status.success() { Ok(()) } else { Err(self.git.failure(&output)) }
    }
}

impl Drop for PreparedRefs {
    fn drop(&mut self) {
        let _ = self.finish(b"");
    }
}

impl Repository {
    /// The object that a full ref name points at.
    pub fn read_ref(&self, name: &str) -> Result<Option<Oid>> {
        if !ref_storage::is_plain(self) {
            let found = self.git("rev-parse --quiet --verify --end-of-options").arg(name).run_optional()?;
            return found.map(|hex| Oid::parse(&hex)).transpose();
        }
        let gix = self.gix();
        let mut name = bstr::BString::from(name);
        for _ in 0..5 {
            let found =
                gix.try_find_reference(name.as_bstr()).map_err(|error| Error::unreadable(&name, error))?;
            match found.map(|reference| reference.detach().target) {
                None => return Ok(None),
                Some(gix::refs::Target::Object(id)) => return Ok(Some(Oid(id))),
                Some(gix::refs::Target::Symbolic(target)) => name = target.into_inner(),
            }
        }
        Err(Error::unreadable(name, "its symbolic refs go round in a circle"))
    }

    /// The commit that a local branch is at; `None` if there is no such branch, or the name is invalid.
    pub fn branch_tip(&self, branch: &str) -> Result<Option<Oid>> {
        if is_valid_branch_name(branch) { self.read_ref(&branch_ref(branch)) } else { Ok(None) }
    }

    /// The branch that HEAD names in `git_dir`; `None` if it is detached.
    pub fn head_branch(&self, git_dir: &Path) -> Result<Option<String>> {
        let target = if !ref_storage::is_plain(self) {
            self.query_git_dir(git_dir, "symbolic-ref --quiet HEAD")?
        } else {
            read_if_exists(&git_dir.join("HEAD"))?
                .and_then(|head| head.strip_prefix(b"ref:").map(<[u8]>::to_vec))
        };
        let branch = target.as_ref().and_then(|target| target.trim_ascii().strip_prefix(b"refs/heads/"));
        Ok(branch.map(|branch| branch.to_str_lossy().into_owned()))
    }

    /// The commit that HEAD is at in `git_dir`; `None` on a branch with no commit yet.
    pub fn head_commit(&self, git_dir: &Path) -> Result<Option<Oid>> {
        if !ref_storage::is_plain(self) {
            return self
                .query_git_dir(git_dir, "rev-parse --quiet --verify HEAD")?
                .map(|id| Oid::parse(&id))
                .transpose();
        }
        match self.head_branch(git_dir)? {
            Some(branch) => self.branch_tip(&branch),
            None => Ok(read_if_exists(&git_dir.join("HEAD"))?.and_then(|head| Oid::parse(&head).ok())),
        }
    }

    /// Asks git about the refs that belong to `git_dir` alone. A worktree that has just gone has none.
    pub(crate) fn query_git_dir(&self, git_dir: &Path, command: &str) -> Result<Option<Vec<u8>>> {
        match self.git(command).env("GIT_DIR", git_dir).run_optional() {
            Err(_) if !git_dir.join("HEAD").exists() => Ok(None),
            answer => answer,
        }
    }

    /// All refs whose name starts with `prefix`, which ends at a slash.
    pub fn list_refs(&self, prefix: &str) -> Result<Vec<(String, Oid)>> {
        let listing = self.git("for-each-ref --format=%(objectname)%20%(refname)").arg(prefix).run()?;
        let pairs = ByteSlice::lines(listing.as_slice()).filter_map(|line| line.split_once_str(" "));
        pairs.map(|(hex, name)| Ok((name.to_str_lossy().into_owned(), Oid::parse(hex)?))).collect()
    }

    /// The commit that any revision names, as the current checkout reads it.
    pub fn resolve_commit(&self, revision: &str) -> Result<Option<Oid>> {
        let parse = |revision: String| {
            let subcommand = "rev-parse --quiet --verify --end-of-options";
            let git =
                self.current_checkout().map_or_else(|| self.git(subcommand), |here| here.git(subcommand));
            let output = git.arg(revision).output()?;
            Ok::<_, Error>(Oid::parse(&output.stdout).ok().filter(|_| output.status.success()))
        };
        // In two steps, because a suffix would become part of the pattern in `:/text`.
        match parse(revision.to_owned())? {
            Some(object) => parse(format!("{object}^{{commit}}")),
            None => Ok(None),
        }
    }

    /// Applies all of `updates` or none.
    #[doc(hidden)]
    pub fn update_refs(&self, updates: &[RefUpdate], reason: &str) -> Result<()> {
        if updates.is_empty() { Ok(()) } else { self.prepare_refs(None, updates, reason)?.commit() }
    }

    /// Locks the refs, once all that they are to name is on the disk.
    ///
    /// If `checkout` is on one of the refs, git also locks and logs its HEAD.
    pub(crate) fn prepare_refs(
        &self,
        checkout: Option<&Checkout>,
        updates: &[RefUpdate],
        reason: &str,
    ) -> Result<PreparedRefs> {
        if updates.iter().any(|update| update.new.is_some()) {
            loose::sync_objects(self)?;
        }
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            let error = match self.try_prepare_refs(checkout, updates, reason) {
                Ok(prepared) => return Ok(prepared),
                Err(error) => error,
            };
            for update in updates {
                if update.expect != Expect::Anything && update.expect != self.read_ref(&update.name)?.into() {
                    return Err(Error::RefMoved { name: update.name.clone() });
                }
            }
            // A folder of refs can vanish under us when a neighbour deletes its last ref.
            let transient =
                ["File exists", "No such file", "is locked", "lock references", "unable to create directory"];
            let message = error.to_string();
            if Instant::now() > deadline || !transient.iter().any(|cause| message.contains(cause)) {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(5..40)));
        }
    }

    fn try_prepare_refs(
        &self,
        checkout: Option<&Checkout>,
        updates: &[RefUpdate],
        reason: &str,
    ) -> Result<PreparedRefs> {
        let null = self.hash_kind().null().to_string();
        let mut script = String::from("start\0");
        for RefUpdate { name, new, expect } in updates {
            let old = match expect {
                Expect::Anything => String::new(),
                Expect::Absent => null.clone(),
                Expect::At(old) => old.to_string(),
            };
            let new = new.map_or_else(|| null.clone(), |new| new.to_string());
            script.push_str(&format!("update {name}\0{new}\0{old}\0"));
        }
        script.push_str("prepare\0");

        let subcommand = "update-ref -z --stdin -m";
        let git = checkout.map_or_else(|| self.git(subcommand), |checkout| checkout.git(subcommand));
        // The caller may run other git commands while this one holds the locks, so a permit could deadlock.
        let mut git = git.arg(reason).without_permit();
        if ref_storage::is_reftable(self) {
            // All writers share one lock, for which git would wait only a tenth of a second.
            git = git.config(format!("reftable.lockTimeout={}", LOCK_TIMEOUT.as_millis()));
        }
        let mut running = git.spawn(Stdio::piped())?;
        let child = &mut running.child;
        let sent = child.stdin.as_mut().is_some_and(|stdin| stdin.write_all(script.as_bytes()).is_ok());
        let replies = child.stdout.as_mut().filter(|_| sent).map(BufReader::new);
        let ready = replies.is_some_and(|replies| {
            replies.lines().map_while(std::io::Result::ok).any(|line| line == "prepare: ok")
        });
        let names = updates.iter().map(|update| update.name.clone()).collect();
        let mut prepared = PreparedRefs { git, running: Some(running), repository: self.clone(), names };
        if ready {
            return Ok(prepared);
        }
        prepared.finish(b"")?;
        Err(Error::unreadable("git's reply", "it did not confirm the ref update"))
    }
}
