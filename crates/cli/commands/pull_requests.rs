//! Open pull requests for listings, which never wait for the forge.

use std::time::Duration;

use strawpot_orchestrator::{Orchestrator, Result, Session};

use crate::failure::Outcome;
use crate::outcome::Code;
use crate::supervisors::in_background;

/// How old an answer may be before a command has the forge asked again.
pub(super) const FRESH: Duration = Duration::from_secs(10);
/// The same for `watch`, which is open all day and must leave most of the rate limit to its user.
pub(super) const FRESH_WHILE_WATCHING: Duration = Duration::from_secs(60);

/// If any is older than `max_age`, another process asks the forge, and the next listing has the answer.
pub(super) async fn from_cache(strawpot: &Orchestrator, max_age: Duration) -> Result<Vec<Session>> {
    let open = strawpot.pull_requests(max_age).await?;
    if open.are_stale {
        // If it cannot start, the next listing tries again.
        let _ = in_background(strawpot, &["ask-forge", &max_age.as_secs().to_string()]);
    }
    Ok(open.sessions)
}

pub(super) async fn ask(strawpot: &Orchestrator, seconds: u64) -> Outcome {
    strawpot.refresh_pull_requests(Duration::from_secs(seconds)).await?;
    Ok(Code::Done)
}
