//! From the names on a command line to their sessions.

use strawpot_orchestrator::{Orchestrator, Session};

use crate::failure::Failure;

/// The named sessions, each once. All names are looked up before any is acted on,
/// so that a typo changes nothing.
pub(super) async fn look_up(strawpot: &Orchestrator, names: &[String]) -> Result<Vec<Session>, Failure> {
    let mut sessions: Vec<Session> = Vec::new();
    for name in names {
        let session = strawpot.session(name).await?;
        if sessions.iter().all(|other| other.uid != session.uid) {
            sessions.push(session);
        }
    }
    Ok(sessions)
}
