//! All that strawpot knows about forges. Each is asked through its own program, which has the user's login.
//!
//! Give [`forges`] to [`Builder::forges`](strawpot_orchestrator::Builder::forges).

#![warn(missing_docs)]

mod github;
mod gitlab;
mod page;
mod program;
mod reply;
mod words;

use std::sync::Arc;

use strawpot_orchestrator::Forge;

/// GitHub through `gh`, and GitLab through `glab`.
pub fn forges() -> Vec<Arc<dyn Forge>> {
    vec![Arc::new(github::GitHub), Arc::new(gitlab::GitLab)]
}
