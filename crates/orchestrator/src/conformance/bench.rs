//! One case's repository, home and orchestrator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use super::case::{Verdict, same};
use crate::api::{Builder, Orchestrator};
use crate::model::{
    self, AgentOptions, Frontend, MergeStrategy, Protection, Reason, Session, StartOptions, State, Stream,
};

const REPOSITORY: &str = "
    git init -q -b main . && git config user.name User && git config user.email user@example.com
    git config commit.gpgsign false
    printf '%s\\n' 1 2 3 4 5 6 7 8 9 10 > f
    mkdir -p pkg/a pkg/b && echo a > pkg/a/file && echo b > pkg/b/file
    printf '%s\\n' notes/ node_modules/ .env > .gitignore
    git add -A && git commit -qm first";

#[derive(Default)]
struct Transcript(Mutex<[Vec<u8>; 2]>);

impl Frontend for Transcript {
    fn output(&self, stream: Stream, bytes: &[u8]) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[usize::from(stream == Stream::Stderr)]
            .extend(bytes);
    }
}

pub(super) struct Bench {
    pub(super) strawpot: Orchestrator,
    pub(super) project: PathBuf,
    home: PathBuf,
    transcript: Arc<Transcript>,
    runtime: tokio::runtime::Handle,
}

pub(super) fn agent(script: &str) -> AgentOptions {
    AgentOptions { command: vec!["sh".into(), "-ec".into(), script.into()], ..AgentOptions::default() }
}

/// A session named `s` that runs `script` and merges.
pub(super) fn session(script: &str) -> StartOptions {
    StartOptions {
        agent: agent(script),
        name: Some("s".to_owned()),
        merge_strategy: Some(MergeStrategy::Merge),
        ..StartOptions::default()
    }
}

fn shell(directory: &Path, script: &str) -> Result<String, String> {
    let mut command = Command::new("sh");
    for variable in strawpot_git::REPOSITORY_VARIABLES {
        command.env_remove(variable);
    }
    let output =
        command.args(["-ec", script]).current_dir(directory).output().map_err(|error| error.to_string())?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(format!("`{script}` failed: {}", text(&output.stderr)))
    }
}

impl Bench {
    pub(super) fn new(
        builder: Builder,
        folder: &Path,
        runtime: tokio::runtime::Handle,
    ) -> Result<Self, String> {
        let (project, home, transcript) =
            (folder.join("project"), folder.join("home"), Arc::<Transcript>::default());
        for folder in [&project, &home] {
            std::fs::create_dir_all(folder).map_err(|error| error.to_string())?;
        }
        shell(&project, REPOSITORY)?;
        let strawpot = runtime
            .block_on(builder.home(&home).frontend(transcript.clone()).open(&project))
            .map_err(|error| error.to_string())?;
        Ok(Self { strawpot, project, home, transcript, runtime })
    }

    pub(super) fn protection(&self) -> Result<Protection, String> {
        self.strawpot.default_protection().ok_or_else(|| "the builder has no strategy".to_owned())
    }

    /// Runs `script` in the project, as the user.
    pub(super) fn sh(&self, script: &str) -> Result<String, String> {
        shell(&self.project, script)
    }

    /// Sets the user's own config.
    pub(super) fn configure(&self, toml: &str) -> Verdict {
        std::fs::write(self.home.join("config.toml"), toml).map_err(|error| error.to_string())
    }

    pub(super) fn wait<T>(&self, operation: impl Future<Output = model::Result<T>>) -> Result<T, String> {
        self.runtime.block_on(operation).map_err(|error| error.to_string())
    }

    /// What has been printed on stdout and stderr since the last call.
    pub(super) fn output(&self) -> [String; 2] {
        let taken = std::mem::take(&mut *self.transcript.0.lock().unwrap_or_else(PoisonError::into_inner));
        taken.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn ends(
        &self,
        operation: impl Future<Output = model::Result<Session>>,
        state: State,
        reason: Option<Reason>,
    ) -> Result<Session, String> {
        let session = self.wait(operation)?;
        if (session.state, session.reason) == (state, reason) {
            return Ok(session);
        }
        Err(format!(
            "expected {state} {reason:?}, found {} {:?}: {:?}; output: {:?}",
            session.state,
            session.reason,
            session.detail,
            self.output()
        ))
    }

    pub(super) fn lands(&self, options: StartOptions) -> Result<Session, String> {
        self.ends(self.strawpot.start(options), State::Landed, None)
    }

    pub(super) fn is_kept(&self, options: StartOptions, reason: Reason) -> Result<Session, String> {
        self.ends(self.strawpot.start(options), State::Kept, Some(reason))
    }

    /// Every case ends by checking that discarding its sessions leaves nothing behind.
    pub(super) fn clean_up(&self) -> Verdict {
        for session in
            self.wait(self.strawpot.sessions(true))?.iter().filter(|session| session.base.is_some())
        {
            self.wait(self.strawpot.discard(session.handle(), true))?;
            same!(session.path.exists(), false);
        }
        same!(self.sh("git fsck --no-dangling 2>&1; git worktree list | wc -l | tr -d ' '")?, "1");
        same!(self.sh("git for-each-ref refs/heads/strawpot | grep -v /latest || true")?, "");
        Ok(())
    }
}
