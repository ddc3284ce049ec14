//! `inbox`: the sessions that need their user, and the projects that have any.

use std::path::PathBuf;

use super::steps::view::Viewer;
use crate::model::{Result, Session};
use crate::project::Home;
use crate::store::{Record, Store, UNSEEN_FILE, names_in};

/// The most pressing first, and of those the oldest.
pub(crate) fn sessions(store: &Store, viewer: &Viewer<'_>) -> Result<Vec<Session>> {
    let records = store.all()?.into_iter().filter(may_need_user);
    let mut sessions: Vec<_> = records.map(|record| viewer.view(&record)).collect();
    sessions.retain(|session| session.attention.is_some());
    sessions.sort_by_key(|session| session.attention);
    Ok(sessions)
}

/// Those that have finished in the background. It reads no other record.
pub(crate) fn finished(home: &Home, store: &Store, viewer: &Viewer<'_>) -> Result<Vec<Session>> {
    let unseen = store.keys()?.into_iter().filter(|key| home.sessions().join(key).join(UNSEEN_FILE).exists());
    let records =
        unseen.filter_map(|key| store.load(&key).ok()?).filter(|record| record.status.is_finished());
    Ok(records.map(|record| viewer.view(&record)).collect())
}

/// Where each project of the home was, that has a session which is unfinished or unseen.
pub(crate) fn projects(home: &Home, store: &Store) -> Result<Vec<PathBuf>> {
    let mut roots = Vec::new();
    for hash in names_in(&home.root().join("sessions"))? {
        let store = store.of_project(Home::new(home.root().to_owned(), &hash));
        let keys = store.keys().unwrap_or_default();
        let mut records = keys.iter().rev().filter_map(|key| store.load(key).ok()?);
        roots.extend(records.find(may_need_user).map(|record| record.origin.project_root));
    }
    roots.sort();
    Ok(roots)
}

fn may_need_user(record: &Record) -> bool {
    !record.status.is_closed() || record.unseen_file().exists()
}
