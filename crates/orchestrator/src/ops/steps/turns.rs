//! Giving a session's agent one more turn for each message that comes before the session is let go.

use derive_new::new;

use super::notify::Notifier;
use super::reopen::Reopener;
use super::run_session::SessionRunner;
use crate::agent::launch::Launch;
use crate::agent::launcher::{Launcher, Memory};
use crate::model::{AgentOptions, Blocker, MergeStrategy, Notice, Reason, Result, State, Task};
use crate::store::{LockedSession, Mailbox, Message, Record, Waiter, agent_runs};

#[derive(new)]
pub(crate) struct Turns<'a> {
    waiter: &'a Waiter,
    launcher: &'a Launcher<'a>,
    reopener: &'a Reopener<'a>,
    session_runner: &'a SessionRunner<'a>,
    notifier: &'a Notifier<'a>,
}

impl Turns<'_> {
    /// For a session whose run has ended: delivers its messages, and then tells its user how it stands.
    pub(crate) fn finish(&self, session: &mut LockedSession, mut strategy: MergeStrategy) -> Result<()> {
        while let Some(message) = self.next_message(session)? {
            if session.record.status.reason() == Some(Reason::AgentFailed) && session.record.is_isolated() {
                // The sender could not know of the failure, so nobody has accepted what that run left.
                session.reporter.notice(Notice::FailedBeforeMessage);
                strategy = MergeStrategy::Ask;
                session.record.repair.strategy = Some(strategy);
            }
            let taken = self.take_turn(session, &message, strategy);
            if message.is_pending() {
                // The agent never ran. The session is as it was, and the message waits for a resume.
                session.reporter.tolerate("deliver the message", taken);
                break;
            }
            taken?;
        }
        self.end(session);
        Ok(())
    }

    /// Leaves any messages for a later resume.
    pub(crate) fn end(&self, session: &mut LockedSession) {
        session.close_reception();
        self.notifier.notify_at_rest(session);
    }

    /// An agent that is about to get `message`, as an unattended task.
    pub(crate) fn launch_for(&self, record: &Record, message: &Message, memory: Memory) -> Result<Launch> {
        let task = Some(Task::Text(message.text.clone()));
        let options = AgentOptions { task, interactive: false, ..record.runs.last.to_options() };
        let (mut launch, _) = self.launcher.launch(record, &options, false, memory)?;
        launch.message = Some(message.clone());
        Ok(launch)
    }

    /// Messages stay for the next resume after a stop, when time is up, or if they can only be typed.
    fn next_message(&self, session: &mut LockedSession) -> Result<Option<Message>> {
        let record = &session.record;
        let was_cut_short = matches!(
            record.status.reason(),
            Some(Reason::Timeout | Reason::SetupFailed | Reason::Interrupted)
        ) && record.status.blocker() != Some(&Blocker::unread_message());
        if was_cut_short || self.waiter.should_stop(record) {
            return Ok(None);
        }
        let mailbox = Mailbox::of(record);
        if mailbox.oldest().is_none() {
            // A sender posts first and then asks for the reception, so one of us sees what the other did.
            session.close_reception();
        }
        let Some(message) = mailbox.oldest() else { return Ok(None) };
        if agent_runs::only_runs_at_terminal(&session.record, &agent_runs::own(&session.record)) {
            return Ok(None);
        }
        session.open_reception()?;
        Ok(Some(message))
    }

    fn take_turn(
        &self,
        session: &mut LockedSession,
        message: &Message,
        strategy: MergeStrategy,
    ) -> Result<()> {
        let launch = self.launch_for(&session.record, message, Memory::Continue)?;
        note_request(&mut session.record, &message.text);
        self.reopener.reopen(session)?;
        let before = session.record.status.clone();
        self.session_runner.run_again(session, before, |session| {
            self.session_runner.run_session(session, Some(&launch), strategy)
        })
    }
}

/// Notes a task or a message, before the session is reopened for it.
pub(crate) fn note_request(record: &mut Record, text: &str) {
    record.runs.note_task(text);
    if record.state() == State::Landed || record.landings.published.is_some() {
        record.runs.follow_up = Some(text.to_owned());
    }
    if record.state() == State::Landed {
        record.message = None;
    }
}
