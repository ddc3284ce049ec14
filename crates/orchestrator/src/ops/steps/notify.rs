//! Telling the user that a session needs them, or has ended: in the event log, and by `notify_command`.

use std::io::{self, Seek, Write};
use std::process::Command;
use std::time::Duration;

use derive_new::new;
use tokio::time::timeout;

use super::view::Viewer;
use crate::agent::launch::expand_home;
use crate::config::{ConfigSources, frozen};
use crate::host;
use crate::model::{EventKind, Exit, Notice, Session};
use crate::project::Project;
use crate::store::{LockedSession, Record, Waiter};

/// How long the session waits for the command. One that takes longer goes on by itself.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(new)]
pub(crate) struct Notifier<'a> {
    project: &'a Project,
    config_sources: ConfigSources<'a>,
    waiter: &'a Waiter,
    viewer: &'a Viewer<'a>,
}

impl Notifier<'_> {
    /// For a session that has come to rest. Its user is told once for each run of its agent.
    pub(crate) fn notify_at_rest(&self, session: &mut LockedSession) {
        if !std::mem::replace(&mut session.has_notified, true) {
            self.notify(&session.record);
        }
    }

    pub(crate) fn notify(&self, record: &Record) {
        let reporter = self.project.reporter.about(record);
        let session = self.viewer.view(record);
        if let Some(attention) = session.attention {
            reporter.log(EventKind::NeedsUser { attention });
        }
        // A delegate that needs nothing of the user is its lead's concern.
        if record.review_of.is_some() || (record.is_delegate() && session.attention.is_none()) {
            return;
        }
        let words = frozen::notify_command(self.config_sources, record.frozen_config());
        let words = reporter.tolerate("read the notify command", words).unwrap_or_default();
        let Some((program, arguments)) = words.split_first() else { return };
        let mut command = Command::new(expand_home(program));
        command.args(arguments);
        let how = match self.run(command, &session) {
            Ok(Some(exit)) if !exit.is_success() => exit.to_string(),
            Ok(_) => return,
            Err(error) => format!("cannot be run: {error}"),
        };
        // Only the program is named, since an argument may be a webhook's secret address.
        reporter.notice(Notice::CommandFailed { what: format!("The notify command `{program}`"), how });
    }

    /// `None` if it has not ended in time.
    fn run(&self, mut command: Command, session: &Session) -> io::Result<Option<Exit>> {
        // A file, because a pipe would block us if the command does not read.
        let mut input = tempfile::tempfile()?;
        input.write_all(&[serde_json::to_vec(session)?, b"\n".to_vec()].concat())?;
        input.rewind()?;
        host::set_apart(&mut command).current_dir(self.project.root()).stdin(input);
        self.waiter.block_on(async {
            let mut child = tokio::process::Command::from(command).spawn()?;
            Ok(timeout(PATIENCE, child.wait()).await.ok().transpose()?.map(Exit::from))
        })
    }
}
