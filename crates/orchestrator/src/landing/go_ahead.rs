//! The last look before work leaves a session.

use crate::model::{Blocker, LandingResult};
use crate::store::{LockedSession, Waiter};

/// The queue and `verify` take long enough for the user to stop the session, or send its agent a message.
pub(super) fn require_go_ahead(waiter: &Waiter, session: &LockedSession) -> LandingResult<()> {
    if waiter.should_stop(&session.record) {
        Err(Blocker::interrupted().into())
    } else if session.owes_a_turn() {
        Err(Blocker::unread_message().into())
    } else {
        Ok(())
    }
}
