//! The trait that teaches the orchestrator one forge, such as GitHub.

use std::path::Path;
use std::sync::Arc;

use crate::model::{Check, ForgeError, PullRequest};

/// Tells how pull requests stand. Publishing works without one, by git and `pr_command` alone.
/// All methods block. `folder` is the user's checkout.
pub trait Forge: Send + Sync {
    /// The file name of the forge's own program.
    fn program(&self) -> &'static str;

    /// Whether a remote on `host` is on this forge, by its name alone.
    fn serves(&self, host: &str) -> bool;

    /// Whether `url` is the page of one of its pull requests.
    fn recognises(&self, url: &str) -> bool;

    /// Adds to a `pr_command` that runs [`Self::program`] what its arguments do not say yet.
    fn prepare(&self, proposal: &mut Proposal);

    /// The URL of the pull request that a number or a branch stands for.
    fn find(&self, folder: &Path, name: &str) -> Result<String, ForgeError>;

    /// All about the pull request at `url`, however many pages that takes.
    fn look_up(&self, folder: &Path, url: &str) -> Result<PullRequest, ForgeError>;

    /// What a check of the pull request at `url` has printed, without colours or timestamps.
    fn log(&self, folder: &Path, url: &str, check: &Check) -> Result<String, ForgeError>;
}

/// A pull request that is about to be opened.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Proposal {
    /// `pr_command`, filled in.
    pub command: Vec<String>,
    /// The branch that was pushed.
    pub branch: String,
    /// The same as its base knows it: `OWNER:BRANCH` for a fork.
    pub head: String,
    /// The title and the body. `None` if there is nothing better to say than the commits do.
    pub text: Option<(String, String)>,
}

/// The registered forges.
#[derive(Default)]
pub(crate) struct Forges(Vec<Arc<dyn Forge>>);

impl Forges {
    pub(crate) fn add(&mut self, forges: impl IntoIterator<Item = Arc<dyn Forge>>) {
        self.0.extend(forges);
    }

    pub(crate) fn of_url(&self, url: &str) -> Option<&dyn Forge> {
        self.find(|forge| forge.recognises(url))
    }

    pub(crate) fn of_host(&self, host: &str) -> Option<&dyn Forge> {
        self.find(|forge| forge.serves(host))
    }

    /// The forge whose program `command` runs.
    pub(crate) fn of_command(&self, command: &[String]) -> Option<&dyn Forge> {
        let program = Path::new(command.first()?).file_name()?;
        self.find(|forge| program == forge.program())
    }

    fn find(&self, is_it: impl Fn(&dyn Forge) -> bool) -> Option<&dyn Forge> {
        self.0.iter().map(Arc::as_ref).find(|forge| is_it(*forge))
    }
}
