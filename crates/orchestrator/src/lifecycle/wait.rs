//! Watching a session that another process runs.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use strawpot_fs::{Context as _, lstat};

use crate::context::Context;
use crate::session::{Held, Record, any_alive};
use crate::{Error, Result, Session, State, Stream};

const POLL: Duration = Duration::from_millis(25);

impl Context {
    /// The record with this `uid`, which has the name `id` unless it has been archived.
    fn reload(&self, id: &str, uid: &str) -> Result<Record> {
        let current = self.load(id)?.filter(|record| record.uid == uid);
        let record = current.map_or_else(|| self.load(&format!("{id}@{uid}")), |record| Ok(Some(record)))?;
        record.ok_or_else(|| Error::UnknownSession { name: id.to_owned(), nearest: None })
    }

    /// The record, if neither strawpot nor an agent is at work on the session. A crash is recovered.
    fn at_rest(&self, id: &str, uid: &str) -> Result<Option<Record>> {
        let key = self.reload(id, uid)?.key;
        let held = self.try_lock(&key)?.map(|lock| Held::resume(self, &key, lock)).transpose()?.flatten();
        let held = match held.filter(|held| held.record.uid == uid) {
            Some(held) if !held.record.is_at_rest() => held.recover()?,
            held => held,
        };
        let record = held.map(|held| held.record.clone());
        Ok(record.filter(|record| !record.state.is_underway() && !any_alive(self, record)))
    }

    /// `None` if `give_up` came first.
    pub(super) fn wait_for_end(
        &self,
        id: &str,
        uid: &str,
        give_up: impl Fn() -> bool,
    ) -> Result<Option<Record>> {
        while !give_up() {
            if let Some(record) = self.at_rest(id, uid)? {
                return Ok(Some(record));
            }
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    pub(crate) fn wait(&self, name: &str) -> Result<Session> {
        let Record { id, uid, .. } = self.find(name)?;
        let ended = self.wait_for_end(&id, &uid, || self.interrupt.is_raised())?;
        Ok(ended.ok_or(Error::Interrupted)?.view(self))
    }

    /// Until a queued session has its environment, or says what it waits for.
    pub(crate) fn wait_until_begun(&self, name: &str) -> Result<Session> {
        let Record { id, uid, .. } = self.find(name)?;
        for round in 1_u64.. {
            let record = self.reload(&id, &uid)?;
            if record.state != State::Queued || record.detail.is_some() || self.interrupt.is_raised() {
                break;
            }
            // Now and then, in case the supervisor has died.
            if round % 100 == 0 {
                self.at_rest(&id, &uid)?;
            }
            std::thread::sleep(POLL / 5);
        }
        Ok(self.reload(&id, &uid)?.view(self))
    }

    /// Gives the log to the frontend. With `follow`, also what is added until the session ends.
    pub(crate) fn replay_log(&self, name: &str, follow: bool) -> Result<()> {
        let record = self.find(name)?;
        let log = self.log_of(&record);
        self.pass_on(&mut File::open(super::output::earlier(&log)).ok(), &log)?;
        let mut open = None;
        loop {
            let ended =
                !follow || self.interrupt.is_raised() || self.at_rest(&record.id, &record.uid)?.is_some();
            // A log that has grown too large is renamed, and another begins.
            let named = lstat(&log)?.map(|found| found.ino());
            self.pass_on(&mut open, &log)?;
            if named.is_some()
                && named != open.as_ref().and_then(|file: &File| file.metadata().ok()).map(|file| file.ino())
            {
                open = File::open(&log).ok();
                self.pass_on(&mut open, &log)?;
            }
            if ended {
                return Ok(());
            }
            std::thread::sleep(2 * POLL);
        }
    }

    fn pass_on(&self, file: &mut Option<File>, log: &Path) -> Result<()> {
        let Some(file) = file else { return Ok(()) };
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = file.read(&mut buffer).doing("read", log)? {
            self.frontend.output(Stream::Stdout, &buffer[..count]);
        }
        Ok(())
    }
}
