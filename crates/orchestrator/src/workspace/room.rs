//! For environments that may have to wait for a place to run in, and that may lose it.

use std::path::PathBuf;

use strawpot_fs::{remove_within, write_synced};

use super::conversations;
use super::isolation::Isolation;
use crate::environment::{Environment, Room};
use crate::model::{Notice, Reporter, Result, StrategyError, Transition};
use crate::store::{LockedSession, Record};

/// For the environment that a session is making. While it waits, it shows as queued.
pub(super) fn wait_as_queued(isolation: &Isolation<'_>, session: &mut LockedSession) -> Result<()> {
    let (record, reporter) = (session.record.clone(), session.reporter.clone());
    let waited = keep_trying(isolation, &reporter, &record, &record.environment, |sentence| {
        session.change_and_save(Transition::WaitForRoom(sentence.to_owned()))
    });
    if session.record.status != record.status {
        session.change_and_save(Transition::ReturnTo(record.status))?;
    }
    waited.map(drop)
}

/// Returns once processes can start in `environment`.
pub(crate) fn wait(
    isolation: &Isolation<'_>,
    reporter: &Reporter,
    record: &Record,
    environment: &Environment,
) -> Result<()> {
    if keep_trying(isolation, reporter, record, environment, |_| Ok(()))? != Room::Renewed {
        return Ok(());
    }
    if environment.name != record.environment.name {
        return Err(StrategyError::other("The environment that verify ran in was lost").into());
    }
    reporter.tolerate("restore the agent's conversation", conversations::restore(isolation, record));
    Ok(write_synced(&setup_due(record), b"")?)
}

/// Before an agent runs in a session again. If its environment has lost what `setup` made, that is to run again.
pub(crate) fn wake(isolation: &Isolation<'_>, session: &mut LockedSession) -> Result<()> {
    wait(isolation, &session.reporter, &session.record, &session.record.environment)?;
    let mark = setup_due(&session.record);
    if mark.exists() {
        session.record.setup.has_succeeded &= session.record.config.session.setup.is_empty();
        session.save()?;
        remove_within(&session.record.folder, &mark)?;
    }
    Ok(())
}

/// For a session that has just been stopped and captured. Its place may now be given to another.
pub(crate) fn let_rest(isolation: &Isolation<'_>, session: &LockedSession) {
    let record = &session.record;
    if record.files.are_remote && record.status.environment_is_ready() && record.captured.gaps.is_empty() {
        let rested = conversations::save(isolation, record).and_then(|()| isolation.let_rest(record));
        session.reporter.tolerate("save the agent's conversation", rested);
    }
}

/// A file, since `exec` cannot change the record.
fn setup_due(record: &Record) -> PathBuf {
    record.folder.join("setup-due")
}

/// Each new reason for waiting is announced, and given to `on_waiting` as a sentence.
fn keep_trying(
    isolation: &Isolation<'_>,
    reporter: &Reporter,
    record: &Record,
    environment: &Environment,
    mut on_waiting: impl FnMut(&str) -> Result<()>,
) -> Result<Room> {
    let mut announced = String::new();
    isolation.make_room(record, environment, |what| {
        if what != announced {
            let sentence = format!("It waits for {what}");
            on_waiting(&sentence)?;
            reporter.notice(Notice::Strategy(sentence + "."));
            announced = what;
        }
        Ok(())
    })
}
