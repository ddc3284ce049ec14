//! Making the container: for a new environment, and again if someone has removed it.

use std::path::{Path, PathBuf};

use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::CreateContainerOptions;
use strawpot_fs::{Context as _, create_private_dir};
use strawpot_orchestrator::{Environment, Project, StrategyResult, blocking};

use super::blueprint::Blueprint;
use super::handle::{Container, folder_of, remove_container};
use super::provision::{known_passwd, provision};
use crate::engine::found;
use crate::paths::{HOME, LINK, RELAY_FILES, fits_inside};
use crate::plan::Plan;
use crate::settings::{MountSource, Transfer, unusable};
use crate::store::Store;
use crate::{image, network};

/// Exists while the container is being made.
const UNFINISHED_FILE: &str = "unfinished";

/// Saves the blueprint, so that whatever is made from here on can be found and destroyed.
pub(crate) async fn register(
    plan: Plan,
    project: &Project,
    environment: &Environment,
) -> StrategyResult<Container> {
    let repository = project.require_repository()?;
    let hash = project.hash();
    let environment = environment.clone();
    let container = blocking(move || {
        let store = Store::at(&environment.store);
        let engine = plan.engine.clone();
        store.remember(engine.endpoint())?;
        let sealed = environment.outside_the_cone(&repository)?;
        let blueprint = Blueprint::new(plan, &environment, &store.claim()?, &hash, sealed);
        create_private_dir(&folder_of(&environment))?;
        let container = Container::new(engine, blueprint, &environment);
        write_git_config(&container)?;
        make_mount_points(&container)?;
        if container.blueprint.forwarded.is_some() {
            network::make_folders(&container)?;
        }
        Ok(container)
    })
    .await?;
    container.save().await?;
    Ok(container)
}

/// Docker Desktop shows mounted files as root's, and git then refuses them. launch.sh tells it not to,
/// but a git older than 2.38 believes only a file. This one leaves `~/.gitconfig` to the user.
fn write_git_config(container: &Container) -> strawpot_fs::Result<()> {
    if container.transfer() == Transfer::Copy {
        return Ok(());
    }
    let folder = container.home().join(".config/git");
    let file = folder.join("config");
    // To name each nested repository by a prefix takes git 2.46.
    let written =
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, "[safe]\n\tdirectory = *\n"));
    written.doing("write", &file)
}

/// The engine would make the mount points as root, and then they could not be used or deleted.
fn make_mount_points(container: &Container) -> strawpot_fs::Result<()> {
    let make = |folder: &Path| std::fs::create_dir_all(folder).doing("create", folder);
    let workspace = &container.blueprint.workspace;
    make(workspace)?;
    container.blueprint.workspace_mount_points().try_for_each(|folder| make(&workspace.join(folder)))?;
    if container.transfer() == Transfer::Copy {
        return Ok(());
    }
    make(&container.home())?;
    for mount in &container.blueprint.mounts {
        let Ok(place) = mount.target.strip_prefix(HOME).map(|rest| container.home().join(rest)) else {
            continue;
        };
        if matches!(&mount.source, MountSource::Path(source) if !source.is_dir()) {
            make(place.parent().unwrap_or(&place))?;
            std::fs::write(&place, "").doing("create", &place)?;
        } else {
            make(&place)?;
        }
    }
    Ok(())
}

/// Makes the container, and starts it.
pub(crate) async fn launch(container: &mut Container, project: &Project) -> StrategyResult<()> {
    make(container, project).await?;
    container.start().await
}

/// `create` had only a forecast of the links, and the container must see no folder but theirs.
pub(crate) async fn settle_links(
    container: &mut Container,
    project: &Project,
    linked: &[PathBuf],
) -> StrategyResult<()> {
    if container.blueprint.in_use {
        return Ok(());
    }
    if let Some(folder) = linked.iter().find(|folder| !fits_inside(folder)) {
        return Err(unusable(format!(
            "a container cannot have {} at that path; move it from `worktree.symlink_directories` to `worktree.include`",
            folder.display()
        )));
    }
    if container.blueprint.linked != linked {
        remove_container(&container.engine, &container.name).await?;
        container.blueprint.linked = linked.to_vec();
        make(container, project).await?;
        container.start().await?;
    }
    container.blueprint.in_use = true;
    container.save().await
}

/// Makes the container again, because its mounts name the project's old place. Its volumes stay.
pub(crate) async fn relocate(
    container: &mut Container,
    project: &Project,
    objects: Vec<PathBuf>,
) -> StrategyResult<()> {
    container.blueprint.workspace = container.environment.path.clone();
    container.blueprint.objects = objects;
    container.blueprint.linked = container.environment.provisions.linked.clone();
    container.save().await?;
    remove_container(&container.engine, &container.name).await?;
    make(container, project).await
}

async fn make(container: &mut Container, project: &Project) -> StrategyResult<()> {
    container.set_mark(UNFINISHED_FILE, true).await?;
    let passwd = known_passwd(container).await?;
    let mut own = Vec::from_iter(passwd.clone().map(|passwd| (passwd, "/etc/passwd")));
    if container.blueprint.forwarded.is_some() {
        own.push((Store::at(&container.environment.store).relay(), RELAY_FILES));
        own.push((container.link_folder(), LINK));
    }
    let request = container.blueprint.request(&container.name, &container.home(), &own);
    let options = CreateContainerOptions { name: Some(container.name.clone()), ..Default::default() };
    let created = container.engine.api.create_container(Some(options), request).await;
    // A limit that the engine cannot enforce is only a warning to it.
    for warning in created.map_err(|error| container.failed("create", &error))?.warnings {
        project.notice(format!("The Docker engine warns: {warning}")).await;
    }
    provision(container, passwd.is_some()).await?;
    container.set_mark(UNFINISHED_FILE, false).await
}

/// Makes the container again if it is gone, as after `docker container prune`. The caller holds the lock.
/// Returns the container's state, or `None` if it had to be made again.
pub(crate) async fn restore(
    container: &mut Container,
    project: &Project,
) -> StrategyResult<Option<ContainerInspectResponse>> {
    match container.inspect().await? {
        Some(_) if container.has_mark(UNFINISHED_FILE).await => {
            remove_container(&container.engine, &container.name).await?
        }
        Some(found) => return Ok(Some(found)),
        None => {}
    }
    let mut notice = "The session's container had been removed, so it is made anew".to_owned();
    if container.transfer() == Transfer::Copy {
        let volume = found(container.engine.api.inspect_volume(&container.name).await);
        if volume.map_err(|error| container.engine.failed("look for the session's volume", &error))?.is_none()
        {
            // First, or the new and empty volume would pass for one in which all was deleted.
            container.forget_ledger().await?;
            notice += ". Its volume is gone too, so its files are as they were last fetched";
        }
    }
    project.notice(notice + ".").await;
    if image::look_up(&container.engine, &container.blueprint.image.id).await?.is_none() {
        let recipe = image::choose_for(&container.environment, project.top()).await?;
        container.blueprint.image =
            image::obtain(recipe, &container.engine, project, &Store::at(&container.environment.store))
                .await?;
        container.save().await?;
    }
    make(container, project).await?;
    Ok(None)
}
