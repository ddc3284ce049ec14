//! `inbox`: the sessions that need their user, and the projects that have any.

use std::path::PathBuf;

use strawpot_fs::write_synced;

use super::steps::view::Viewer;
use crate::model::{Result, Session};
use crate::project::Home;
use crate::store::{ForgeCache, Record, Store, UNSEEN_FILE, names_in};

/// The most pressing first, and of those the oldest.
pub(crate) fn sessions(store: &Store, viewer: &Viewer<'_>) -> Result<Vec<Session>> {
    let mut sessions = viewer.view_all(&Vec::from_iter(store.current()?.into_iter().filter(may_need_user)));
    sessions.retain(|session| session.attention.is_some());
    sessions.sort_by_key(|session| session.attention);
    Ok(sessions)
}

/// Those that have finished in the background. It reads no other record.
pub(crate) fn finished(home: &Home, store: &Store, viewer: &Viewer<'_>) -> Result<Vec<Session>> {
    let unseen =
        store.current_keys()?.into_iter().filter(|key| home.sessions().join(key).join(UNSEEN_FILE).exists());
    let records =
        unseen.filter_map(|key| store.load(&key).ok()?).filter(|record| record.status.is_finished());
    Ok(records.map(|record| viewer.view(&record)).collect())
}

/// Where each of the [`projects_with_work`] was, unless it is gone and has been dismissed.
pub(crate) fn projects(home: &Home, store: &Store) -> Result<Vec<PathBuf>> {
    let mut active = projects_with_work(home, store)?;
    active.retain(|(root, home)| root.exists() || !dismissed_file(home).exists());
    let mut roots: Vec<_> = active.into_iter().map(|(root, _)| root).collect();
    roots.sort();
    Ok(roots)
}

/// Keeps the projects whose folders are gone out of [`projects`], for as long as they are.
pub(crate) fn dismiss_missing_projects(home: &Home, store: &Store) -> Result<()> {
    for (_, home) in projects_with_work(home, store)?.iter().filter(|(root, _)| !root.exists()) {
        home.ensure(&home.project())?;
        write_synced(&dismissed_file(home), b"")?;
    }
    Ok(())
}

fn dismissed_file(home: &Home) -> PathBuf {
    home.project().join("dismissed")
}

/// The root and the home of each project that has a session which is unfinished, unseen or under review.
fn projects_with_work(home: &Home, store: &Store) -> Result<Vec<(PathBuf, Home)>> {
    let mut active = Vec::new();
    for hash in names_in(&home.root().join("sessions"))? {
        let home = Home::new(home.root().to_owned(), &hash);
        let store = store.of_project(home.clone());
        let keys = store.current_keys().unwrap_or_default();
        let mut records = keys.iter().rev().filter_map(|key| store.load(key).ok()?);
        active.extend(records.find(may_need_user).map(|record| (record.origin.project_root, home)));
    }
    Ok(active)
}

fn may_need_user(record: &Record) -> bool {
    !record.status.is_closed() || record.unseen_file().exists() || ForgeCache::may_be_open(record)
}
