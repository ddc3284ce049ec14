//! Sessions that have finished with nobody looking.

use strawpot_orchestrator::{Orchestrator, Result, Session};

/// The `unfinished` sessions, and those that have finished in the background.
pub(crate) async fn unfinished_or_unseen(
    strawpot: &Orchestrator,
    mut unfinished: Vec<Session>,
) -> Result<Vec<Session>> {
    let mut finished = strawpot.finished_unseen().await?;
    finished.retain(|session| unfinished.iter().all(|other| other.uid != session.uid));
    unfinished.append(&mut finished);
    Ok(unfinished)
}
