//! Listing delegates below their leads.

use strawpot_orchestrator::Session;

/// Moves each delegate to just below its lead, and otherwise keeps the order.
pub(crate) fn arrange(sessions: &mut Vec<Session>) {
    let positions = |session: &Session| {
        let line = [leads_of(sessions, session), vec![session]].concat();
        Vec::from_iter(line.iter().map(|member| sessions.iter().position(|it| it.uid == member.uid)))
    };
    if sessions.iter().any(|session| session.lead.is_some()) {
        let mut arranged = sessions.clone();
        arranged.sort_by_cached_key(positions);
        *sessions = arranged;
    }
}

/// What goes before the name of `session` among the [arranged](arrange) `sessions`, such as `│ └ `.
pub(crate) fn branches(sessions: &[Session], session: &Session) -> String {
    let leads = leads_of(sessions, session);
    let branch = |member: &Session| {
        let last = sessions.iter().rfind(|it| it.lead.is_some() && it.parent == member.parent);
        match (member.uid == session.uid, last.is_some_and(|last| last.uid == member.uid)) {
            (true, true) => "└ ",
            (true, false) => "├ ",
            (false, true) => "  ",
            (false, false) => "│ ",
        }
    };
    leads.into_iter().chain([session]).skip(1).map(branch).collect()
}

/// Those of its leads that are among the `sessions`, from the topmost down.
fn leads_of<'a>(sessions: &'a [Session], session: &Session) -> Vec<&'a Session> {
    let lead_of = |session: &Session| {
        let uid = session.parent.as_ref().filter(|_| session.lead.is_some())?;
        sessions.iter().find(|it| it.uid == *uid)
    };
    let mut leads: Vec<_> =
        std::iter::successors(lead_of(session), |it| lead_of(it)).take(sessions.len()).collect();
    leads.reverse();
    leads
}
