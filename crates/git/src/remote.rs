//! Talking to remotes.

use std::process::Stdio;
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use crate::{Error, Oid, Repository, Result, branch_ref};

#[doc(hidden)]
impl Repository {
    fn remotes(&self) -> impl Iterator<Item = &str> {
        self.config_keys().filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".url"))
    }

    /// `origin`, or else the first remote there is.
    pub fn default_remote(&self) -> Option<String> {
        self.remotes().find(|name| *name == "origin").or_else(|| self.remotes().next()).map(str::to_owned)
    }

    /// Where `git push` would send work that is meant for `branch`.
    pub fn push_remote(&self, branch: &str) -> Option<String> {
        let keys = [
            format!("branch.{branch}.pushremote"),
            "remote.pushdefault".to_owned(),
            format!("branch.{branch}.remote"),
        ];
        let configured =
            keys.iter().filter_map(|key| self.config(key)?.to_str().ok()).find(|name| *name != ".");
        configured.map(str::to_owned).or_else(|| self.default_remote())
    }

    /// Pushes without forcing, and without writing an upstream to the config.
    pub fn push(&self, remote: &str, commit: Oid, branch: &str) -> Result<()> {
        let git = self.git("push --quiet --no-follow-tags --").with_hooks().may_prompt();
        git.arg(remote).arg(format!("{commit}:{}", branch_ref(branch))).run().map(drop)
    }

    /// The branch that `remote`'s HEAD names, as last seen, else `main` or `master` if it has one.
    pub fn remote_default_branch(&self, remote: &str) -> Result<Option<String>> {
        let prefix = format!("refs/remotes/{remote}/");
        let head =
            self.git("symbolic-ref --quiet").arg(format!("{prefix}HEAD")).run_optional()?.unwrap_or_default();
        for branch in
            head.trim_ascii().to_str_lossy().strip_prefix(&prefix).into_iter().chain(["main", "master"])
        {
            if self.read_ref(&format!("{prefix}{branch}"))?.is_some() {
                return Ok(Some(branch.to_owned()));
            }
        }
        Ok(None)
    }

    /// Updates the remote-tracking branches, or gives up after `limit`.
    pub fn fetch(&self, remote: &str, limit: Duration) -> Result<()> {
        match self.fetch_once(remote, limit) {
            // Another fetch, such as an editor's, has moved the same branch.
            Err(Error::Failed { message, .. }) if message.contains("cannot lock ref") => {
                self.fetch_once(remote, limit)
            }
            fetched => fetched,
        }
    }

    fn fetch_once(&self, remote: &str, limit: Duration) -> Result<()> {
        let options =
            "fetch --quiet --no-tags --no-write-fetch-head --no-auto-maintenance --no-recurse-submodules --";
        let mut git = self.git(options).arg(remote);
        let mut child = git.spawn(Stdio::null())?;
        let deadline = Instant::now() + limit;
        while child.try_wait().map_err(Error::NotInstalled)?.is_none() {
            if Instant::now() > deadline {
                // The whole group, transport included; on SIGTERM git removes its locks.
                let group = rustix::process::Pid::from_child(&child);
                let _ = rustix::process::kill_process_group(group, rustix::process::Signal::TERM);
                let _ = rustix::process::kill_process_group(group, rustix::process::Signal::CONT);
                let _ = child.wait();
                return Err(Error::Failed {
                    command: "fetch".to_owned(),
                    message: format!("no answer in {} s", limit.as_secs()),
                });
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        let output = child.wait_with_output().map_err(Error::NotInstalled)?;
        if output.status.success() { Ok(()) } else { Err(git.failure(&output)) }
    }
}
