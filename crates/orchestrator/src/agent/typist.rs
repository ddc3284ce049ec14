//! Typing messages into an interactive agent's terminal, so that the agent gets them and nothing else does.

use std::sync::Arc;

use crate::model::{Activity, Terminal, without_controls};
use crate::store::{Mailbox, Message};

/// A terminal holds about this much input. The rest of a long message follows as that is read.
const INPUT_BYTES: usize = 1000;

pub(super) struct Typist {
    terminal: Arc<dyn Terminal>,
    mailbox: Mailbox,
    /// Typed, and still in the mailbox because the agent has not read it.
    unread: Option<Message>,
    /// Set once the agent has shown that it reads nothing while it works.
    waits_for_turns_end: bool,
    /// Set if a message cannot be taken out of the mailbox, and would be typed again and again.
    is_stuck: bool,
    has_typed: bool,
}

impl Typist {
    pub(super) fn new(terminal: Arc<dyn Terminal>, mailbox: Mailbox) -> Self {
        Self {
            terminal,
            mailbox,
            unread: None,
            waits_for_turns_end: false,
            is_stuck: false,
            has_typed: false,
        }
    }

    /// Sees what has become of the last message. `activity` is what the agent is doing now.
    pub(super) fn check(&mut self, activity: Option<Activity>) {
        self.note_if_read();
        if self.unread.is_some() && matches!(activity, Some(Activity::Working | Activity::Waiting)) {
            // Left there, it would be the answer to the agent's next prompt.
            self.terminal.drop_unread();
            self.unread = None;
            self.waits_for_turns_end = activity == Some(Activity::Working);
        }
        self.waits_for_turns_end &= activity == Some(Activity::Working);
    }

    /// Types the oldest message, if there is one and the last has been read. Returns whether it has.
    pub(super) fn type_next(&mut self) -> bool {
        let may_type = self.unread.is_none() && !self.waits_for_turns_end && !self.is_stuck;
        let message = may_type.then(|| self.mailbox.oldest()).flatten();
        let Some(message) = message.filter(|message| self.terminal.enter(&keys_of(message)).is_ok()) else {
            return false;
        };
        (self.unread, self.has_typed) = (Some(message), true);
        self.note_if_read();
        true
    }

    /// For an agent that has ended. What it has not read would go to the user's shell, and be run there.
    pub(super) fn end(&mut self) {
        self.note_if_read();
        if self.has_typed {
            self.terminal.drop_unread();
        }
    }

    fn note_if_read(&mut self) {
        let is_read =
            |message: &mut Message| self.terminal.unread() < keys_of(message).len().clamp(1, INPUT_BYTES);
        if let Some(message) = self.unread.take_if(is_read) {
            self.is_stuck = message.remove().is_err();
        }
    }
}

fn keys_of(message: &Message) -> String {
    without_controls(&message.text).trim_end().to_owned()
}
