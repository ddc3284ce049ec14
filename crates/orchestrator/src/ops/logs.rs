//! `logs`: replaying and following what a session has printed, and recording what its terminal shows.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use strawpot_fs::FileLock;

use super::steps::watch::Watcher;
use crate::model::{Frontend, Result, Stream};
use crate::project::Home;
use crate::store::log::Log;
use crate::store::{Record, Waiter};

/// How long a terminal's recorder may take over the last words of a session that has ended.
const RECORDER_PATIENCE: Duration = Duration::from_secs(2);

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
    let mut read_until = |patience, is_over: &dyn Fn() -> Result<bool>| {
        waiter.until(&log.bell, patience, || {
            // Asked first, so that the last words are read too.
            let is_over = is_over()?;
            reader.read_new(|bytes| frontend.output(Stream::Stdout, bytes))?;
            Ok(is_over.then_some(()))
        })
    };
    read_until(None, &|| Ok(!follow || watcher.if_ended(&record.id, &record.uid)?.is_some()))?;
    if follow || !record.state().is_underway() {
        let file = recorder_lock(record);
        read_until(Some(RECORDER_PATIENCE), &|| {
            Ok(!file.exists() || FileLock::try_acquire(&file)?.is_some())
        })?;
    }
    Ok(())
}

/// Adds `input` to the session's log, until it ends.
pub(crate) fn record(home: &Home, record: &Record, input: impl Read) {
    let _recording = FileLock::try_acquire(&recorder_lock(record));
    Log::of_output(home, record).writer().append_all(input);
}

fn recorder_lock(record: &Record) -> PathBuf {
    record.folder.join("recording")
}
