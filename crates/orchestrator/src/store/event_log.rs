//! The project's event log: one line of JSON for each event of any session, from any process.

use super::bell::Bell;
use super::log::{Log, LogReader};
use super::waiter::Waiter;
use crate::model::{EventSink, Result, SessionEvent};
use crate::project::Home;

const EVENTS_LIMIT: u64 = 4 << 20;

pub(crate) struct EventLog(Log);

impl EventLog {
    pub(crate) fn new(home: &Home) -> Self {
        Self(Log { path: home.event_log(), limit: EVENTS_LIMIT, bell: Bell::events(home) })
    }

    /// A reader of the events that come after this call.
    pub(crate) fn reader(&self) -> Result<EventReader> {
        Ok(EventReader {
            bell: self.0.bell.clone(),
            log: self.0.reader_from_end()?,
            unfinished_line: Vec::new(),
        })
    }
}

impl EventSink for EventLog {
    fn append(&self, event: &SessionEvent) {
        if let Ok(mut line) = serde_json::to_vec(event) {
            line.push(b'\n');
            // In one write, so that the lines of several processes do not mix.
            self.0.writer().append(&line);
        }
    }
}

pub(crate) struct EventReader {
    bell: Bell,
    log: LogReader,
    unfinished_line: Vec<u8>,
}

impl EventReader {
    /// Waits for more events. `None` if the wait was interrupted.
    pub(crate) fn next_events(&mut self, waiter: &Waiter) -> Result<Option<Vec<SessionEvent>>> {
        let bell = self.bell.clone();
        let waited =
            waiter.until(&bell, None, || Ok(Some(self.read_new()?).filter(|events| !events.is_empty())))?;
        Ok(waited.done())
    }

    /// Passes over a line that a crash cut short, or that only a newer strawpot understands.
    fn read_new(&mut self) -> Result<Vec<SessionEvent>> {
        let mut bytes = std::mem::take(&mut self.unfinished_line);
        self.log.read_new(|piece| bytes.extend(piece))?;
        let mut lines = bytes.split(|byte| *byte == b'\n');
        self.unfinished_line = lines.next_back().unwrap_or_default().to_vec();
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }
}
