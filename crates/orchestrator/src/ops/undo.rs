//! `undo`: taking back a session's last landing.

use derive_new::new;

use super::steps::idle::IdleSessions;
use super::steps::leads::Leads;
use super::steps::view::Viewer;
use crate::landing::catch_up::CatchUp;
use crate::landing::target::Targets;
use crate::landing::undo;
use crate::model::{Blocker, Error, Halt, Reason, Result, Session, State};
use crate::project::Project;
use crate::store::{Queues, Record, Store, Summary};

#[derive(new)]
pub(crate) struct Undoer<'a> {
    project: &'a Project,
    store: &'a Store,
    queues: &'a Queues<'a>,
    targets: &'a Targets<'a>,
    catch_up: &'a CatchUp<'a>,
    idle_sessions: &'a IdleSessions<'a>,
    leads: &'a Leads<'a>,
    viewer: &'a Viewer<'a>,
}

impl Undoer<'_> {
    /// Without a name, the most recent landing of any session.
    pub(crate) fn undo(&self, name: Option<&str>) -> Result<Session> {
        let mut session = match name {
            Some(name) => self.idle_sessions.lock(name)?,
            None => self.idle_sessions.lock(&self.uid_of_last_landed()?)?,
        };
        let _span = session.record.enter_span();
        let Some(landing) = session.record.landings.last().cloned() else {
            return Err(self.why_nothing_to_undo(&session.record)?);
        };
        session.take_over()?;
        self.leads.commit_target_of(&session.record)?;
        let undone = undo::take_back(self.project.git()?, self.queues, self.targets, &mut session, &landing);
        session.save()?;
        match undone {
            Ok(()) => {}
            Err(Halt::Failed(error)) => return Err(error),
            Err(Halt::Blocked(Blocker { detail, conflicts, .. })) => {
                let id = session.record.id.clone();
                return Err(Error::UndoBlocked { id, why: detail.unwrap_or_default(), paths: conflicts });
            }
        }
        if session.record.status.environment_is_ready() {
            let moved = self.catch_up.move_past_undo(&mut session);
            session.reporter.tolerate("bring the undo into the environment", moved);
        }
        Ok(self.viewer.view(&session.record))
    }

    fn uid_of_last_landed(&self) -> Result<String> {
        let landed = self.store.summaries()?.into_iter().filter_map(|it| Some((it.landed_at?, it.uid)));
        landed.max().map(|(_, uid)| uid).ok_or(Error::NothingToUndo)
    }

    fn why_nothing_to_undo(&self, record: &Record) -> Result<Error> {
        if record.status.reason() == Some(Reason::Undone) {
            return Ok(Error::AlreadyUndone(record.id.clone()));
        }
        let is_landed_namesake =
            |other: &Summary| other.key.split('@').next() == Some(&record.id) && other.landed_at.is_some();
        Ok(match self.store.select(is_landed_namesake)?.pop() {
            Some(earlier) => Error::NamesakeLanded { id: earlier.id, uid: earlier.uid },
            None if record.landings.published.is_some() => {
                Error::WrongState { id: record.id.clone(), state: State::Published, action: "undone" }
            }
            None if record.state() == State::Landed => Error::NothingToUndo,
            None => record.wrong_state("undone"),
        })
    }
}
