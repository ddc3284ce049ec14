//! Codex at a terminal. Its hooks are skipped until the user has trusted them, so the title and the screen
//! tell what it does. Only `notify` tells its conversation and what it has said.

use serde_json::Value;
use strawpot_orchestrator::{Activity, AgentObserver, Enclosure, Invocation, Report, Screen};

use super::{CONFIG, config};
use crate::arguments::Arguments;
use crate::progress::text;
use crate::screen::{last_rows_have, rows_upwards, shows_dialog, title_has_spinner};

/// The input line has a status line or two below it, and may itself be a few rows long.
const INPUT_ROWS: usize = 8;

/// Reports its last argument, which Codex adds. Those before are the user's own `notify`, which it then runs.
const NOTIFY: &str =
    r#"for event; do :; done; printf '%s\n' "$event" >> "$STRAWPOT_REPORT"; [ $# = 1 ] || exec "$@""#;

/// Codex has one `notify` only. Where the user's cannot be found and called by ours, it stays.
pub(super) fn add_notify(invocation: &mut Invocation) {
    let users = if invocation.enclosure == Enclosure::Container { Some(Vec::new()) } else { users_notify() };
    let mut arguments = Arguments(invocation);
    let may_be_overridden = arguments.has(&["-p", "--profile"])
        || arguments.find(&CONFIG).iter().any(|setting| setting.value.starts_with("notify="));
    if let Some(users) = users.filter(|_| !may_be_overridden) {
        let command = ["/bin/sh", "-c", NOTIFY, "sh"].map(str::to_owned).into_iter().chain(users);
        // A list of strings in JSON is one in TOML too.
        arguments.add(&["-c", &format!("notify={}", Value::from_iter(command))]);
    }
}

/// `None` if the user's config is there and cannot be understood.
fn users_notify() -> Option<Vec<String>> {
    config::users()?.get("notify").map_or(Some(Vec::new()), |notify| notify.clone().try_into().ok())
}

pub(super) struct Terminal;

impl AgentObserver for Terminal {
    fn hook(&mut self, event: &Value, report: &mut Report) {
        if event["type"] == "agent-turn-complete" {
            report.activity = Some(Activity::Idle);
            report.conversation = text(&event["thread-id"]).or(report.conversation.take());
            report.last_message = text(&event["last-assistant-message"]).or(report.last_message.take());
        }
    }

    fn screen(&mut self, screen: &Screen, report: &mut Report) -> Option<Activity> {
        let mut last_rows = rows_upwards(screen).take(INPUT_ROWS);
        if screen.title.contains("Action Required") {
            Some(Activity::Waiting)
        } else if title_has_spinner(screen) || last_rows_have(screen, INPUT_ROWS, "esc to interrupt)") {
            Some(Activity::Working)
        } else if shows_dialog(screen) {
            Some(Activity::Waiting)
        } else if last_rows.any(|row| row.starts_with('›')) {
            Some(Activity::Idle)
        } else {
            // Until it has drawn something, the screen has only what earlier programs left.
            report.activity?;
            // As it quits, it prints how to come back.
            let farewell =
                rows_upwards(screen).take(INPUT_ROWS).find_map(|row| row.strip_prefix("codex resume "));
            report.conversation = farewell.map(str::to_owned).or(report.conversation.take());
            // With nothing else to go by, the title has lost its spinner or its call for action.
            (!screen.title.is_empty()).then_some(Activity::Idle)
        }
    }

    /// Nothing tells when a turn begins, so the end of the last one says nothing about now.
    fn without_screen(&mut self, report: &mut Report) -> Option<Activity> {
        report.activity = None;
        None
    }

    fn tells_when_idle(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_title_tells_first_and_then_the_screen() {
        let input = "› Ask Codex to do anything\n  ? for shortcuts";
        for (title, text, expected) in [
            ("[ ! ] Action Required | p", input, Some(Activity::Waiting)),
            ("⠋ p", input, Some(Activity::Working)),
            ("p", &format!("◦ Working (1s • esc to interrupt)\n{input}"), Some(Activity::Working)),
            ("p", "› 1. Trust and continue\n  2. Back\n  enter continue · esc back", Some(Activity::Waiting)),
            ("p", input, Some(Activity::Idle)),
            ("p", "codex resume stale", None),
        ] {
            assert_eq!(
                Terminal.screen(&Screen::new(title, text), &mut Report::default()),
                expected,
                "{title} {text}"
            );
        }
    }
}
