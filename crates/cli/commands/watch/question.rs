//! The line at the bottom that asks for a yes, a reply or a task.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::actions::Action;
use crate::text::lines;

pub(super) struct Question {
    pub(super) label: String,
    purpose: Purpose,
    pub(super) typed: String,
}

pub(super) enum Purpose {
    Confirm(Action),
    /// For the session with this uid.
    Reply(String),
    Task,
}

pub(super) enum Answer {
    Open(Question),
    Given(Action),
    Cancelled,
}

impl Question {
    pub(super) fn new(label: String, purpose: Purpose, typed: String) -> Self {
        Self { label, purpose, typed }
    }

    pub(super) fn takes_text(&self) -> bool {
        !matches!(self.purpose, Purpose::Confirm(_))
    }

    pub(super) fn paste(&mut self, text: &str) {
        if self.takes_text() {
            self.typed += &lines(&text.replace("\r\n", "\n").replace('\r', "\n"));
        }
    }

    pub(super) fn press(mut self, key: KeyEvent) -> Answer {
        let with_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match (key.code, with_control) {
            _ if !self.takes_text() => {
                let agrees = matches!(key.code, KeyCode::Char('y' | 'Y')) && !with_control;
                return if agrees { self.submit() } else { Answer::Cancelled };
            }
            (KeyCode::Enter, _) => return self.submit(),
            (KeyCode::Esc, _) | (KeyCode::Char('c'), true) => return Answer::Cancelled,
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(self.typed.pop()),
            (KeyCode::Char('u'), true) => self.typed.clear(),
            (KeyCode::Char('w'), true) => {
                self.typed.truncate(self.typed.trim_end().rfind(' ').map_or(0, |at| at + 1))
            }
            (KeyCode::Char(c), false) => self.typed.push(c),
            _ => {}
        }
        Answer::Open(self)
    }

    fn submit(self) -> Answer {
        let text = Some(self.typed).filter(|text| !text.trim().is_empty());
        match (self.purpose, text) {
            (Purpose::Confirm(action), _) => Answer::Given(action),
            (Purpose::Reply(uid), Some(text)) => Answer::Given(Action::Reply { uid, text }),
            (Purpose::Reply(_), None) => Answer::Cancelled,
            (Purpose::Task, task) => Answer::Given(Action::Start { task }),
        }
    }
}
