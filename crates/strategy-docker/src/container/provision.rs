//! What a new container needs before its user can work in it: an account, folders, and copies.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use strawpot_fs::{Context as _, read_if_exists};
use strawpot_orchestrator::{StrategyResult, blocking};

use super::archive::{download, upload};
use super::blueprint::is_cache;
use super::handle::Container;
use crate::error::unavailable;
use crate::paths::{HOME, WORKSPACE};
use crate::settings::{Ids, MountSource, Transfer, User};
use crate::store::Store;

const PASSWD: &str = "/etc/passwd";

/// The name and ids of each account.
fn accounts(passwd: &str) -> impl Iterator<Item = (&str, Ids)> {
    passwd.lines().filter_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, uid, gid, ..] => Some((name, Ids { uid: uid.parse().ok()?, gid: gid.parse().ok()? })),
        _ => None,
    })
}

fn remembered_passwd(container: &Container) -> PathBuf {
    Store::at(&container.environment.store)
        .accounts(&format!("{}-{}", container.blueprint.image.id, container.blueprint.user))
}

/// The passwd file that an earlier container of this image was given. Mounting it saves two slow requests.
pub(super) async fn known_passwd(container: &Container) -> StrategyResult<Option<PathBuf>> {
    if container.transfer() == Transfer::Copy {
        return Ok(None);
    }
    let remembered = remembered_passwd(container);
    let own = container.folder.join("passwd");
    blocking(move || {
        let Some(content) = read_if_exists(&remembered)? else { return Ok(None) };
        std::fs::write(&own, content).doing("write", &own)?;
        Ok(Some(own))
    })
    .await
}

/// Uploads the account, the folders and the read-only copies that a new container lacks.
///
/// `has_passwd` says that the file from [`known_passwd`] is mounted.
pub(super) async fn provision(container: &mut Container, has_passwd: bool) -> StrategyResult<()> {
    let (ids, passwd) = match container.blueprint.ids {
        Some(ids) if has_passwd || ids.uid == 0 => (ids, None),
        _ => account(container).await?,
    };
    let folders = users_folders(container).await?;
    let copies = container.blueprint.copies();
    if passwd.is_none() && folders.is_empty() && copies.is_empty() {
        return Ok(());
    }
    upload(container, "/", move |archive| {
        if let Some(passwd) = passwd {
            archive.add_text(Path::new(PASSWD), &passwd)?;
        }
        folders.iter().try_for_each(|folder| archive.add_folder(folder, ids))?;
        copies.iter().try_for_each(|(source, place)| archive.add_read_only(source, place))
    })
    .await
}

/// The user's ids, and a new passwd file if the image has no account for them. ssh, Node and
/// others fail without one.
async fn account(container: &mut Container) -> StrategyResult<(Ids, Option<String>)> {
    let read = download(container, PASSWD, |archive| {
        let (mut archive, mut text) = (tar::Archive::new(archive), String::new());
        let entry = archive.entries().ok().and_then(|mut entries| entries.next()?.ok());
        let file = entry.filter(|entry| entry.header().entry_type().is_file());
        Ok(file.and_then(|file| file.take(1 << 20).read_to_string(&mut text).ok()).map(|_| text))
    });
    // A missing passwd file can be added. One that is a link or not text is left alone.
    let passwd = read.await?.unwrap_or_else(|| Some(String::new()));
    let ids = match &container.blueprint.user {
        User::Ids(ids) => *ids,
        User::Named(name) => {
            let account = accounts(passwd.as_deref().unwrap_or_default()).find(|(known, _)| known == name);
            let (_, ids) = account.ok_or_else(|| {
                unavailable(
                    format!("The image {} has no user named {name}", container.blueprint.image.name),
                    "Set `docker.user` to one that it has, or to numbers such as \"1000:1000\".",
                )
            })?;
            container.blueprint.ids = Some(ids);
            container.save().await?;
            ids
        }
    };
    let Some(mut passwd) = passwd else { return Ok((ids, None)) };
    let is_new = !accounts(&passwd).any(|(_, known)| known.uid == ids.uid);
    if is_new {
        passwd = passwd.lines().flat_map(|line| [line, "\n"]).collect();
        passwd += &format!("strawpot:x:{}:{}::{HOME}:/bin/sh\n", ids.uid, ids.gid);
    }
    let store = Store::at(&container.environment.store);
    let file = remembered_passwd(container);
    let content = passwd.clone();
    blocking(move || store.write_once(&file, content.as_bytes())).await?;
    Ok((ids, is_new.then_some(passwd)))
}

/// The folders that the engine makes for root, and that must be the user's. A volume that we did
/// not make keeps its owner.
async fn users_folders(container: &Container) -> StrategyResult<BTreeSet<PathBuf>> {
    let mut folders = BTreeSet::new();
    if container.transfer() == Transfer::Copy {
        folders.extend([WORKSPACE, HOME].map(PathBuf::from));
        let mounts = &container.blueprint.mounts;
        let above = mounts.iter().flat_map(|mount| mount.target.ancestors().skip(1));
        let is_mounted = |folder: &Path| mounts.iter().any(|mount| folder.starts_with(&mount.target));
        folders.extend(
            above.filter(|folder| folder.starts_with(HOME) && !is_mounted(folder)).map(Path::to_owned),
        );
    }
    for mount in container.blueprint.mounts.iter().filter(|mount| mount.writable) {
        let MountSource::Volume(name) = &mount.source else { continue };
        let volume = container.engine.api.inspect_volume(name).await;
        if is_cache(
            &volume
                .map_err(|error| container.engine.failed(&format!("inspect the volume {name}"), &error))?,
        ) {
            folders.insert(mount.target.clone());
        }
    }
    Ok(folders)
}
