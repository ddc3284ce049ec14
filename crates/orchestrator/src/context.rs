//! What every operation needs at hand.
//!
//! The lifecycle is straight-line blocking code (files, locks and git) on a thread of tokio's
//! blocking pool. It reaches the async strategies through [`Context::block_on`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::home::Home;
use crate::{
    Error, Event, Frontend, Interrupt, IsolationStrategy, Notice, Project, Protection, Result, Step,
};

pub(crate) const AUTO: &str = "auto";

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) home: Home,
    pub(crate) project: Project,
    pub(crate) strategies: Vec<Arc<dyn IsolationStrategy>>,
    /// The strategies that `auto` tries, in order.
    pub(crate) automatic: Vec<&'static str>,
    pub(crate) defaults: Vec<String>,
    /// The folder of the user's own Claude Code settings, if those are to be read.
    pub(crate) claude_home: Option<PathBuf>,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) frontend: Arc<dyn Frontend>,
    pub(crate) interrupt: Interrupt,
    pub(crate) runtime: tokio::runtime::Handle,
}

/// Tells the frontend when its step is over.
pub(crate) struct Working<'a>(&'a Context);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.frontend.event(&Event::Idle);
    }
}

impl Context {
    pub(crate) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub(crate) fn strategy(&self, name: &str) -> Result<&dyn IsolationStrategy> {
        let found = self.strategies.iter().find(|strategy| strategy.name() == name);
        found.map(Arc::as_ref).ok_or_else(|| Error::UnknownStrategy {
            name: name.to_owned(),
            known: self.strategies.iter().map(|strategy| strategy.name().to_owned()).collect(),
        })
    }

    /// What an `isolation` setting promises: for `auto`, no more than its last resort.
    pub(crate) fn protection(&self, isolation: &str) -> Option<Protection> {
        let name = if isolation == AUTO { self.automatic.last()? } else { isolation };
        self.strategy(name).ok().map(IsolationStrategy::protection)
    }

    pub(crate) fn notice(&self, notice: Notice) {
        self.frontend.event(&Event::Notice(&notice));
    }

    /// Reports a failure that must not stop what is under way.
    pub(crate) fn tolerate<T>(&self, action: impl FnOnce() -> String, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| self.notice(Notice::Trouble { action: action(), cause: error.to_string() }))
            .ok()
    }

    pub(crate) fn working(&self, step: Step<'_>) -> Working<'_> {
        tracing::info!("{}", step.name());
        self.frontend.event(&Event::Working(step));
        Working(self)
    }

    /// The same, for a caller who stands in `directory` of this project.
    pub(crate) fn at(&self, directory: &Path) -> Result<Self> {
        let project = Project::find(directory, self.frontend.clone())?;
        project.repository().iter().for_each(|git| git.note_syncs_in(self.home.sync_note()));
        Ok(Self { project, ..self.clone() })
    }

    /// The checkout whose config applies here: inside a session, never the one that its agent can edit.
    pub(crate) fn config_top(&self) -> PathBuf {
        let inside = self.project.top().starts_with(self.home.worktrees());
        if inside { self.project.root() } else { self.project.top() }.to_owned()
    }

    /// Whether git vouches that `path`, in the checkout at `top`, did not come with the repository.
    pub(crate) fn is_untracked(&self, top: &Path, path: &Path) -> Result<bool> {
        let Some(repository) = self.project.repository() else { return Ok(false) };
        match repository.checkouts()?.iter().find(|checkout| checkout.work_tree == top) {
            Some(checkout) => Ok(!repository.tracks(checkout, path)?),
            None => Ok(false),
        }
    }
}

impl Step<'_> {
    /// For the log, which gets no commands: they may hold secrets.
    fn name(&self) -> &'static str {
        match self {
            Self::Fetching => "fetch",
            Self::CheckingOut => "create",
            Self::Copying => "prepare",
            Self::Setup(_) => "setup",
            Self::Stopping => "stop",
            Self::Capturing => "capture",
            Self::Landing => "land",
            Self::Verifying(_) => "verify",
            Self::Teardown(_) => "teardown",
            Self::Removing => "destroy",
        }
    }
}
