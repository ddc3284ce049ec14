//! What is said about a session's network.

use strawpot_orchestrator::{NetworkAccess, Session};

use super::style::{CYAN, YELLOW};
use crate::text::one_line;

/// How many refused hosts a summary names. Its JSON has more.
const SHOWN: usize = 10;

/// `None` for an open network.
pub(super) fn access(session: &Session) -> Option<&'static str> {
    match session.network {
        NetworkAccess::Open => None,
        NetworkAccess::Allowlist => Some("an allow-list"),
        _ => Some("no network"),
    }
}

/// The hosts that were refused, and the line that would allow them.
pub(super) fn refusals(session: &Session) -> Vec<String> {
    let (shown, rest) = session.blocked_hosts.split_at(session.blocked_hosts.len().min(SHOWN));
    if shown.is_empty() {
        return Vec::new();
    }
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    let mut text = vec![format!("{YELLOW}Refused hosts:{YELLOW:#} {}{more}", one_line(&shown.join(", ")))];
    let new: Vec<_> = shown.iter().filter(|host| !session.allowed_hosts.contains(host)).collect();
    if !new.is_empty() {
        // A list replaces any earlier one, so the line has what is allowed already.
        let all: Vec<_> = session.allowed_hosts.iter().chain(new).collect();
        let line = one_line(&format!("network.allow = {all:?}"));
        text.push(format!(
            "To allow them, pass `--allow-host` to `start` or `resume`, or set {CYAN}{line}{CYAN:#}"
        ));
    }
    text
}
