//! `pick`: landing one of several attempts, and discarding the others.

use derive_new::new;

use super::discard::Discarder;
use super::merge::Merger;
use super::steps::view::Viewer;
use super::stop::Stopper;
use crate::model::{Error, MergeOptions, Reporter, Result, Session, State};
use crate::store::{Record, Store};

#[derive(new)]
pub(crate) struct Picker<'a> {
    reporter: &'a Reporter,
    store: &'a Store,
    merger: &'a Merger<'a>,
    stopper: &'a Stopper<'a>,
    discarder: &'a Discarder<'a>,
    viewer: &'a Viewer<'a>,
}

impl Picker<'_> {
    /// The chosen attempt comes first. The others are only discarded once it has landed.
    pub(crate) fn pick(&self, name: &str, options: &MergeOptions) -> Result<Vec<Session>> {
        let chosen = self.store.find(name)?;
        if !chosen.is_attempt() {
            return Err(Error::NotAnAttempt(chosen.id));
        }
        let landed = self.others(&chosen)?.into_iter().find(|other| other.state() == State::Landed);
        if let Some(landed) = landed.filter(|_| chosen.state() != State::Landed) {
            return Err(Error::RivalLanded {
                id: chosen.lookup_name().to_owned(),
                landed: landed.lookup_name().to_owned(),
            });
        }
        let picked = self.merger.merge(chosen.lookup_name(), options)?;
        let has_landed = matches!(picked.state, State::Landed | State::Published | State::Unchanged);
        let mut sessions = vec![picked];
        if has_landed {
            sessions.extend(self.others(&chosen)?.iter().map(|other| self.discard(other)));
        }
        Ok(sessions)
    }

    fn others(&self, chosen: &Record) -> Result<Vec<Record>> {
        let mut records = self
            .store
            .select(|other| other.group.as_ref() == chosen.group.as_ref().map(|group| &group.name))?;
        records.retain(|other| other.group == chosen.group && other.uid != chosen.uid);
        Ok(records)
    }

    /// An attempt that cannot be discarded is reported, and stays as it is.
    fn discard(&self, attempt: &Record) -> Session {
        let as_it_was = self.viewer.view(attempt);
        if attempt.status.is_finished() {
            return as_it_was;
        }
        let stop_and_discard = || {
            if attempt.state().is_underway() {
                self.stopper.stop(attempt.lookup_name())?;
            }
            self.discarder.discard(attempt.lookup_name(), false)
        };
        self.reporter
            .about(attempt)
            .tolerate(format_args!("discard {}", attempt.id), stop_and_discard())
            .unwrap_or(as_it_was)
    }
}
