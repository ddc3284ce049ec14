//! `logs`: replaying and following what a session has printed.

use super::steps::watch::Watcher;
use crate::model::{Frontend, Result, Stream};
use crate::project::Home;
use crate::store::log::Log;
use crate::store::{Record, Waiter};

/// Gives the session's log to the frontend. With `follow`, also what is added until the session ends.
pub(crate) fn replay(
    home: &Home,
    watcher: &Watcher<'_>,
    waiter: &Waiter,
    frontend: &dyn Frontend,
    record: &Record,
    follow: bool,
) -> Result<()> {
    let log = Log::of_output(home, record);
    let mut reader = log.reader_from_start();
    waiter.until(&log.bell, None, || {
        // Asked first, so that the session's last words are read too.
        let has_ended = !follow || watcher.if_ended(&record.id, &record.uid)?.is_some();
        reader.read_new(|bytes| frontend.output(Stream::Stdout, bytes))?;
        Ok(has_ended.then_some(()))
    })?;
    Ok(())
}
