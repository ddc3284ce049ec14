//! Settling what a session's container will be, before anything of it exists.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use strawpot_git::Repository;
use strawpot_network::gateway::Port;
use strawpot_orchestrator::{Environment, Project, StrategyResult, blocking};

use crate::engine::{Endpoint, Engine, Engines, Traits};
use crate::error::unavailable;
use crate::image::{self, Image};
use crate::network;
use crate::paths::{fits_inside, locate};
use crate::settings::{Ids, MountSource, Pids, Settings, Transfer, User, unusable};
use crate::store::Store;

pub(crate) struct Plan {
    pub(crate) engine: Engine,
    pub(crate) traits: Traits,
    /// The paths of its mounts are real ones.
    pub(crate) settings: Settings,
    pub(crate) image: Image,
    pub(crate) user: User,
    pub(crate) transfer: Transfer,
    /// The project's object folders.
    pub(crate) objects: Vec<PathBuf>,
    /// Set if the container needs a gateway: the ports which that forwards.
    pub(crate) forwarded: Option<Vec<Port>>,
    pub(crate) notices: Vec<String>,
}

impl Plan {
    pub(crate) async fn make(
        engines: &Engines,
        project: &Project,
        environment: &Environment,
    ) -> StrategyResult<Self> {
        let (repository, top) = (project.require_repository()?, environment.provisions.source.clone());
        let mut settings = Settings::read(&environment.settings)?;
        let access = environment.network;
        let (settings, endpoint, forwarded, recipe, objects, mut notices) = blocking(move || {
            let mut notices = Vec::new();
            let endpoint = Endpoint::find(settings.host.clone())?;
            resolve_mounts(&mut settings, &top, &repository, &endpoint, &mut notices)?;
            let forwarded = network::close(access, &mut settings, &endpoint, &mut notices)?;
            let recipe = image::choose(&settings, access, &top, &mut notices)?;
            Ok((settings, endpoint, forwarded, recipe, repository.object_dirs()?, notices))
        })
        .await?;
        if endpoint.is_in_the_clear() {
            notices.push(format!(
                "{endpoint} has no TLS, so your code and variables cross the network unencrypted."
            ));
        }
        if settings.network.0 == "host" {
            notices.push(
                "With `network = \"host\"` the agent can reach all that listens on the engine's host.".into(),
            );
        }
        let engine = engines.at(&endpoint)?;
        let traits = engine.traits().await?;
        if traits.ignores_limits {
            if settings.cpus.is_some() || settings.memory.is_some() || settings.pids != Pids::DEFAULT {
                return Err(unavailable(
                    format!("The engine at {endpoint} cannot enforce `cpus`, `memory` or `pids`"),
                    "A rootless engine needs cgroup v2 and systemd for that. Give it those, or set no limit.",
                ));
            }
            notices.push("This engine cannot limit the number of processes in the container.".to_owned());
        }

        // Who, in a container, the files of this host belong to. Podman can keep our ids.
        let is_root_inside = traits.rootless && !traits.podman && !endpoint.is_remote();
        let us = if is_root_inside { Ids::ROOT } else { Ids::ours() };
        let user = settings.user.clone().unwrap_or(User::Ids(us));
        let obstacle = if endpoint.is_remote() {
            Some("the engine is remote")
        } else if !matches!(user, User::Ids(ids) if ids.uid == us.uid) {
            Some("`user` is not the owner of the session's files")
        } else if traits.remaps_users {
            Some("the engine remaps users")
        } else if environment.store.to_str().is_none() || !objects.iter().all(|folder| fits_inside(folder)) {
            Some("the path of the project or of strawpot's home cannot be used in a container")
        } else {
            None
        };
        let transfer = match (settings.transfer, obstacle) {
            (Some(Transfer::Bind), Some(obstacle)) => {
                return Err(unusable(format!("`transfer` must be \"copy\" or \"auto\", since {obstacle}")));
            }
            (Some(transfer), _) => transfer,
            (None, Some(_)) => Transfer::Copy,
            (None, None) => Transfer::Bind,
        };
        let image = image::obtain(recipe, &engine, project, &Store::at(&environment.store)).await?;
        Ok(Self { engine, traits, settings, image, user, transfer, objects, forwarded, notices })
    }

    /// For a container with no files, mounts or ports. `None` if the engine has no image for it yet.
    pub(crate) async fn for_trial(
        engines: &Engines,
        project: &Project,
        environment: &Environment,
    ) -> StrategyResult<Option<Self>> {
        let mut settings = Settings::read(&environment.settings)?;
        let access = environment.network;
        let (endpoint, forwarded) = blocking(move || {
            let endpoint = Endpoint::find(settings.host.clone())?;
            let forwarded = network::close(access, &mut settings, &endpoint, &mut Vec::new())?;
            Ok((endpoint, forwarded))
        })
        .await?;
        let recipe = image::choose_for(environment, &environment.provisions.source).await?;
        let image = image::at_hand(&recipe, &engines.at(&endpoint)?, &Store::at(&environment.store)).await?;
        let Some(image) = image.filter(|_| forwarded.is_some()) else { return Ok(None) };
        let mut bare = environment.clone();
        let kept = |key| environment.settings[key].clone();
        bare.settings =
            serde_json::json!({ "image": image.name, "host": kept("host"), "user": kept("user") });
        let plan = Self::make(engines, project, &bare).await?;
        Ok(Some(Self { transfer: Transfer::Bind, objects: Vec::new(), ..plan }))
    }
}

fn resolve_mounts(
    settings: &mut Settings,
    top: &Path,
    repository: &Repository,
    endpoint: &Endpoint,
    notices: &mut Vec<String>,
) -> StrategyResult<()> {
    for mount in &mut settings.mounts {
        let MountSource::Path(source) = &mut mount.source else { continue };
        let written = source.clone();
        let refuse = |why: &str| unusable(format!("`mounts` cannot have {}: {why}", written.display()));
        *source = locate(top, &written).canonicalize().map_err(|error| refuse(&error.to_string()))?;
        let git_dir =
            repository.common_dir().canonicalize().unwrap_or_else(|_| repository.common_dir().to_owned());
        let is_socket = source.metadata().is_ok_and(|found| found.file_type().is_socket());
        if source.to_str().is_none() {
            return Err(refuse("its path is not UTF-8"));
        } else if mount.writable && (git_dir.starts_with(&*source) || source.starts_with(&git_dir)) {
            return Err(refuse("with :rw the agent could write to the project's git directory"));
        } else if endpoint.is_remote() && (mount.writable || is_socket) {
            return Err(refuse("a remote engine can only be sent a read-only copy; use a named volume"));
        } else if is_socket {
            notices.push(format!("The agent can use the socket {}, read-only or not.", source.display()));
        }
    }
    Ok(())
}
