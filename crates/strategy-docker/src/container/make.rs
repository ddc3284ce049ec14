//! Making the container: for a new environment, and again if someone has removed it.

use std::path::{Path, PathBuf};

use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::CreateContainerOptions;
use strawpot_fs::{Context as _, create_private_dir};
use strawpot_orchestrator::{Environment, Project, StrategyResult, blocking};

use super::{Blueprint, Container, folder_of, remove_container};
use crate::engine::found;
use crate::image;
use crate::paths::{HOME, fits_inside};
use crate::plan::Plan;
use crate::settings::{MountSource, Settings, Transfer, unusable};
use crate::store::Store;

/// Exists while the container is being made.
const UNFINISHED_FILE: &str = "unfinished";

impl Container {
    /// Saves the blueprint, so that whatever is made from here on can be found and destroyed.
    pub(crate) async fn register(
        plan: Plan,
        project: &Project,
        environment: &Environment,
    ) -> StrategyResult<Self> {
        let (repository, hash, environment) =
            (project.require_repository()?, project.hash(), environment.clone());
        let container = blocking(move || {
            let (store, engine) = (Store::at(&environment.store), plan.engine.clone());
            store.remember(engine.endpoint())?;
            let sealed = environment.outside_the_cone(&repository)?;
            let blueprint = Blueprint::new(plan, &environment, &store.claim()?, &hash, sealed);
            create_private_dir(&folder_of(&environment))?;
            let container = Self::new(engine, blueprint, &environment);
            container.write_git_config()?;
            container.make_mount_points()?;
            Ok(container)
        })
        .await?;
        container.save().await?;
        Ok(container)
    }

    /// Docker Desktop shows mounted files as root's, and git then refuses them. launch.sh tells it not to,
    /// but a git older than 2.38 believes only a file. This one leaves `~/.gitconfig` to the user.
    fn write_git_config(&self) -> strawpot_fs::Result<()> {
        if self.transfer() == Transfer::Copy {
            return Ok(());
        }
        let folder = self.home().join(".config/git");
        let file = folder.join("config");
        // To name each nested repository by a prefix takes git 2.46.
        let written = std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(&file, "[safe]\n\tdirectory = *\n"));
        written.doing("write", &file)
    }

    /// The engine would make them itself, but as root, and then they could not be used or deleted.
    fn make_mount_points(&self) -> strawpot_fs::Result<()> {
        let make = |folder: &Path| std::fs::create_dir_all(folder).doing("create", folder);
        let workspace = &self.blueprint.workspace;
        make(workspace)?;
        self.blueprint.workspace_mount_points().try_for_each(|folder| make(&workspace.join(folder)))?;
        if self.transfer() == Transfer::Copy {
            return Ok(());
        }
        make(&self.home())?;
        for mount in &self.blueprint.mounts {
            let Ok(place) = mount.target.strip_prefix(HOME).map(|rest| self.home().join(rest)) else {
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

    fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    /// Makes and starts it while the files are checked out. With links to send, it waits to learn which.
    pub(crate) async fn launch(&mut self, project: &Project) -> StrategyResult<()> {
        if self.transfer() == Transfer::Copy && !self.blueprint.linked.is_empty() {
            return Ok(());
        }
        self.make(project).await?;
        self.start().await
    }

    /// `create` had only a forecast of the links, and the container must see no folder but theirs.
    pub(crate) async fn settle_links(&mut self, project: &Project, linked: &[PathBuf]) -> StrategyResult<()> {
        if self.blueprint.in_use {
            return Ok(());
        }
        if let Some(folder) = linked.iter().find(|folder| !fits_inside(folder)) {
            return Err(unusable(format!(
                "a container cannot have {} at that path; move it from `worktree.symlink_directories` to `worktree.include`",
                folder.display()
            )));
        }
        let has_waited = self.transfer() == Transfer::Copy && !self.blueprint.linked.is_empty();
        if has_waited || self.blueprint.linked != linked {
            remove_container(&self.engine, &self.name).await?;
            self.blueprint.linked = linked.to_vec();
            self.make(project).await?;
            self.start().await?;
        }
        self.blueprint.in_use = true;
        self.save().await
    }

    /// Its mounts name the project's old place, so it is made again. Its volumes stay.
    pub(crate) async fn relocate(&mut self, project: &Project, objects: Vec<PathBuf>) -> StrategyResult<()> {
        self.blueprint.workspace = self.environment.path.clone();
        (self.blueprint.objects, self.blueprint.linked) =
            (objects, self.environment.provisions.linked.clone());
        self.save().await?;
        remove_container(&self.engine, &self.name).await?;
        self.make(project).await
    }

    async fn make(&mut self, project: &Project) -> StrategyResult<()> {
        self.set_mark(UNFINISHED_FILE, true).await?;
        let passwd = self.known_passwd().await?;
        let request = self.blueprint.request(&self.name, &self.home(), passwd.as_deref());
        let options = CreateContainerOptions { name: Some(self.name.clone()), ..Default::default() };
        let created = self.engine.api.create_container(Some(options), request).await;
        // A limit that the engine cannot enforce is only a warning to it.
        for warning in created.map_err(|error| self.failed("create", &error))?.warnings {
            project.notice(format!("The Docker engine warns: {warning}")).await;
        }
        self.furnish(passwd.is_some()).await?;
        self.set_mark(UNFINISHED_FILE, false).await
    }

    /// Makes it again if it is gone, as after `docker container prune`. The caller holds the lock.
    /// Returns its state, unless it is new.
    pub(crate) async fn restore(
        &mut self,
        project: &Project,
    ) -> StrategyResult<Option<ContainerInspectResponse>> {
        match self.inspect().await? {
            Some(_) if self.has_mark(UNFINISHED_FILE).await => {
                remove_container(&self.engine, &self.name).await?
            }
            Some(found) => return Ok(Some(found)),
            None => {}
        }
        let mut notice = "The session's container had been removed, so it is made anew".to_owned();
        if self.transfer() == Transfer::Copy {
            let volume = found(self.engine.api.inspect_volume(&self.name).await);
            if volume.map_err(|error| self.engine.failed("look for the session's volume", &error))?.is_none()
            {
                // First, or the new and empty volume would pass for one in which all was deleted.
                crate::copy::forget_volume(self).await?;
                notice += ". Its volume is gone too, so its files are as they were last fetched";
            }
        }
        project.notice(notice + ".").await;
        if image::look_up(&self.engine, &self.blueprint.image.id).await?.is_none() {
            let (settings, top) = (Settings::read(&self.environment.settings)?, project.top().to_owned());
            let recipe = blocking(move || image::choose(&settings, &top, &mut Vec::new())).await?;
            self.blueprint.image =
                image::obtain(recipe, &self.engine, project, &Store::at(&self.environment.store)).await?;
            self.save().await?;
        }
        self.make(project).await.map(|()| None)
    }
}
