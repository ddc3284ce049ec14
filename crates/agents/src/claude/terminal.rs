//! Claude Code at a terminal. Its hooks are quick and exact, but none fires on an interrupt, on the answer
//! to a prompt, or before the folder is trusted. The screen tells of those, or else its status file.

use std::path::PathBuf;

use serde_json::Value;
use strawpot_orchestrator::{Activity, AgentObserver, Invocation, Report, Screen};

use super::status_file;
use crate::progress::{items, text, tool_call};
use crate::screen::{rows_upwards, shows_dialog, title_has_spinner};

/// How far above the input box its spinner may be, with a tip or a list of steps in between.
const SPINNER_ROWS: usize = 12;

pub(super) struct Terminal {
    workdir: PathBuf,
    /// What it last said, as opposed to asked permission for.
    said: Option<String>,
}

impl Terminal {
    pub(super) fn new(invocation: &Invocation) -> Self {
        Self { workdir: invocation.workdir.clone(), said: None }
    }

    fn forget_answered_prompt(&self, report: &mut Report) {
        if report.activity != Some(Activity::Waiting) {
            report.last_message.clone_from(&self.said);
        }
    }
}

impl AgentObserver for Terminal {
    fn hook(&mut self, input: &Value, report: &mut Report) {
        let Some(event) = input["hook_event_name"].as_str() else { return };
        // `/clear` changes it.
        report.conversation = text(&input["session_id"]).or(report.conversation.take());
        match event {
            "PermissionRequest" => {
                let question =
                    items(&input["tool_input"]["questions"]).find_map(|asked| text(&asked["question"]));
                let call = tool_call(&input["tool_name"], &input["tool_input"], &self.workdir);
                report.last_message = question.or(Some(format!("Asks permission: {call}")));
            }
            "Stop" | "StopFailure" => {
                report.activity = Some(Activity::Idle);
                self.said = text(&input["last_assistant_message"]).or_else(|| text(&input["error"]));
                report.last_message = self.said.clone();
            }
            // It also fires when the conversation is compacted, in the middle of a turn.
            "SessionStart" if input["source"] != "compact" => {
                report.activity = report.activity.or(Some(Activity::Idle));
            }
            _ => {}
        }
    }

    fn screen(&mut self, screen: &Screen, report: &mut Report) -> Option<Activity> {
        self.forget_answered_prompt(report);
        let rows: Vec<_> = rows_upwards(screen).collect();
        let Some(top) = top_of_input_box(&rows) else {
            return match report.activity {
                _ if shows_dialog(screen) => Some(Activity::Waiting),
                _ if title_has_spinner(screen) => Some(Activity::Working),
                Some(Activity::Working) if screen.title.starts_with('✳') => Some(Activity::Idle),
                _ => None,
            };
        };
        let is_working = title_has_spinner(screen)
            || rows[..top].iter().any(|row| row.contains("esc to interrupt"))
            || rows[top..].iter().take(SPINNER_ROWS).any(|row| is_spinner(row));
        Some(if is_working { Activity::Working } else { Activity::Idle })
    }

    fn without_screen(&mut self, report: &mut Report) -> Option<Activity> {
        self.forget_answered_prompt(report);
        status_file::activity(report.conversation.as_deref()?)
    }

    fn tells_when_idle(&self) -> bool {
        true
    }
}

/// The input box is a `❯` between the screen's last two rules. A dialog takes its place.
fn top_of_input_box(rows_upwards: &[&str]) -> Option<usize> {
    let mut rules = rows_upwards.iter().enumerate().filter(|(_, row)| row.starts_with("───"));
    let top = rules.nth(1)?.0;
    let first = rows_upwards[top - 1].strip_prefix('❯')?;
    let is_choice = first.trim_start().starts_with("1. ");
    (!is_choice).then_some(top)
}

/// Such as `✽ Thinking… (3s)`.
fn is_spinner(row: &str) -> bool {
    row.strip_prefix(['·', '✢', '✳', '✶', '✻', '✽', '*'])
        .is_some_and(|rest| rest.starts_with(' ') && rest.contains('…'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_the_screen_tells_what_it_does() {
        let input = "────\n❯ draft\n────\n  ⏸ manual mode on";
        let talk = "● It asks:\n ❯ 1. Yes\n esc to cancel\n✻ Brewed for 2s";
        for (text, expected) in [
            (format!("{talk}\n{input}"), Some(Activity::Idle)),
            (format!("✽ Effecting…\n  ⎿  Tip: plan\n{input}"), Some(Activity::Working)),
            (format!("{input} · esc to interrupt"), Some(Activity::Working)),
            (
                "❯ go\n────\n Bash command\n Do you want to proceed?\n ❯ 1. Yes\n   2. No".into(),
                Some(Activity::Waiting),
            ),
            (
                "────\n Trust this folder?\n ❯ No, exit\n enter to confirm · esc to cancel".into(),
                Some(Activity::Waiting),
            ),
            ("Paste code here >".into(), None),
        ] {
            let mut terminal = Terminal::new(&Invocation::default());
            assert_eq!(
                terminal.screen(&Screen::new("✳ Claude", &text), &mut Report::default()),
                expected,
                "{text}"
            );
        }
    }
}
