//! The `copy` transfer without git: keeping a whole checkout here and the container's volume in step.
//!
//! The agent writes there; strawpot and the user write here. A ledger of what both sides last
//! agreed on tells who changed what, so that neither side's work is overwritten.

mod apply;
mod ledger;
mod receive;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use strawpot_fs::{create_private_dir, lstat_within, remove_within};
use strawpot_orchestrator::{Project, StrategyError, StrategyResult, blocking};

use self::ledger::{Agreed, Folder, Ledger, Outline, Stamp};
use crate::container::archive::{download, upload};
use crate::container::exec::Exec;
use crate::container::{Container, is_running, make};
use crate::error::unavailable;
use crate::paths::WORKSPACE;
use crate::settings::Ids;

/// A file that changes while the engine reads it spoils the archive.
const TRIES_WHILE_RUNNING: usize = 3;

fn folder_of(container: &Container) -> Folder {
    let hidden = container.blueprint.volumes_in_workspace().map(PathBuf::from).collect();
    Folder { top: container.blueprint.workspace.clone(), hidden }
}

async fn load(container: &Container) -> StrategyResult<Ledger> {
    let file = container.ledger_file();
    blocking(move || Ledger::load(file)).await
}

/// Brings the container's changes here.
pub(crate) async fn fetch(container: &mut Container, project: &Project) -> StrategyResult<()> {
    let _alone = container.lock().await?;
    fetch_locked(container, project).await
}

async fn fetch_locked(container: &mut Container, project: &Project) -> StrategyResult<()> {
    let top = container.blueprint.workspace.clone();
    if !tokio::fs::try_exists(&top).await.unwrap_or(true) {
        // The volume has it all, so a folder that someone deleted is not a change to send.
        container.forget_ledger().await?;
        blocking(move || Ok(create_private_dir(&top)?)).await?;
    }
    let state = make::restore(container, project).await?;
    let mut tries = if state.as_ref().is_some_and(is_running) { TRIES_WHILE_RUNNING } else { 1 };
    let stopped_at = state.filter(|state| !is_running(state)).and_then(|state| state.state?.finished_at);
    let mut ledger = load(container).await?;
    if stopped_at.is_some() && ledger.fetched_after == stopped_at {
        return Ok(());
    }
    let (folder, store) = (folder_of(container), container.folder.clone());
    let staging = store.join("incoming");
    let arrivals = loop {
        let (folder, store, staging) = (folder.clone(), store.clone(), staging.clone());
        let received = download(container, WORKSPACE, move |archive| {
            remove_within(&store, &staging)?;
            create_private_dir(&staging)?;
            Ok(receive::receive(archive, &folder, &staging)?)
        });
        tries -= 1;
        match received.await {
            Ok(Some(arrivals)) => break arrivals,
            Err(StrategyError::File(_)) if tries > 0 => {}
            Ok(None) => return Err(StrategyError::other("The session's container has just been removed")),
            Err(error) => return Err(error),
        }
    };
    blocking(move || {
        let applied = apply::apply(arrivals, &folder, &mut ledger);
        ledger.fetched_after = stopped_at.filter(|_| applied.as_ref().is_ok_and(Vec::is_empty));
        ledger.save()?;
        remove_within(&store, &staging)?;
        match applied?.first() {
            None => Ok(()),
            Some(path) => Err(unavailable(
                format!(
                    "{} was changed both here and in the container. Move this copy away to get the container's",
                    folder.top.join(path).display()
                ),
                "Both versions are intact.",
            )),
        }
    })
    .await
}

/// Sends what was changed here, if anything was.
pub(crate) async fn send(container: &mut Container, project: &Project) -> StrategyResult<()> {
    let _alone = container.lock().await?;
    let (mut ledger, mut changes) = changes_here(container).await?;
    if changes.is_empty() {
        return Ok(());
    }
    if ledger.entries.is_empty() {
        make::restore(container, project).await?;
    } else {
        // First, so that a file that the agent has changed too is noticed and not overwritten.
        fetch_locked(container, project).await?;
        (ledger, changes) = changes_here(container).await?;
    }
    ledger.sending = true;
    let mut ledger = blocking(move || ledger.save().map(|()| ledger)).await?;

    let (present, deleted): (Vec<_>, Vec<_>) = changes.into_iter().partition(|(_, exists)| *exists);
    let deleted: Vec<_> = deleted.into_iter().map(|(path, _)| path).collect();
    if !deleted.is_empty() {
        container.start().await?;
        delete(container, &deleted).await?;
    }
    let (top, owner) =
        (container.blueprint.workspace.clone(), container.blueprint.ids.unwrap_or_else(Ids::ours));
    let (sealed, as_of) = (container.blueprint.sealed.clone(), ledger.loaded_at);
    let sending = upload(container, WORKSPACE, move |archive| {
        let mut sent = Vec::new();
        for (path, _) in present {
            let Some(metadata) = lstat_within(&top, &path)? else { continue };
            // The engine makes those itself, and may have them mounted read-only.
            if !sealed.contains(&path) {
                archive.add(&top.join(&path), &metadata, &path, metadata.mode(), owner)?;
            }
            let agreed = Agreed::new(&top.join(&path), Stamp::of(&metadata), Outline::of(&metadata), as_of);
            sent.push((path, agreed));
        }
        Ok(sent)
    });
    ledger.entries.extend(sending.await?);
    for path in &deleted {
        ledger.entries.remove(path);
    }
    ledger.sending = false;
    blocking(move || ledger.save()).await
}

/// Each path that differs from the ledger, parents first, with whether it exists.
async fn changes_here(container: &Container) -> StrategyResult<(Ledger, Vec<(PathBuf, bool)>)> {
    let (ledger, folder) = (load(container).await?, folder_of(container));
    blocking(move || {
        let here = folder.scan()?;
        let changed = here.iter().filter(|(path, stamp)| ledger.here(path) != Some(**stamp));
        let deleted = ledger.entries.keys().filter(|path| !here.contains_key(*path));
        let changes =
            changed.map(|(path, _)| (path.clone(), true)).chain(deleted.map(|path| (path.clone(), false)));
        let changes = changes.collect();
        Ok((ledger, changes))
    })
    .await
}

/// Deletes paths in the workspace of a running container, which the API has no request for.
async fn delete(container: &Container, paths: &[PathBuf]) -> StrategyResult<()> {
    let mut outermost: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
    outermost.sort();
    outermost.dedup_by(|later, earlier| later.starts_with(earlier));
    for batch in outermost.chunks(200) {
        let command =
            ["rm", "-rf", "--"].map(OsStr::new).into_iter().chain(batch.iter().map(|path| path.as_os_str()));
        let ran = Exec::run(container, &command.collect::<Vec<_>>()).await;
        if let (why, false) = ran.map_err(|error| container.failed("delete files in", &error))? {
            return Err(StrategyError::other(format!(
                "Cannot delete files in the container: {}",
                why.trim()
            )));
        }
    }
    Ok(())
}
