//! All that it takes to make a session's container, and to make it again. It holds no variable's value.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bollard::models::{
    self, ContainerCreateBody, HealthConfig, HostConfig, MountType, MountVolumeOptions, PortBinding,
};
use serde::{Deserialize, Serialize};
use strawpot_network::gateway::Port;
use strawpot_orchestrator::Environment;
use strawpot_remote::owner::{ENVIRONMENT_LABEL, OWNER_LABEL, PROJECT_LABEL};

use crate::engine::Endpoint;
use crate::image::Image;
use crate::paths::{HOME, WORKSPACE, fits_inside};
use crate::plan::Plan;
use crate::settings::{Ids, Mount, MountSource, Transfer, User};

pub(crate) const BLUEPRINT_FILE: &str = "container.json";

const KEEPER: &str = include_str!("keeper.sh");
/// Marks the volumes of `mounts`, which outlive their sessions.
const CACHE_LABEL: &str = "strawpot.cache";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Blueprint {
    pub(crate) endpoint: Endpoint,
    pub(crate) transfer: Transfer,
    /// For the `copy` transfer: whether git in the container does its part.
    #[serde(default)]
    pub(crate) uses_git: bool,
    pub(crate) image: Image,
    #[serde(with = "strawpot_fs::raw")]
    pub(crate) workspace: PathBuf,
    pub(super) user: User,
    /// The numbers of `user`, once they are known.
    pub(crate) ids: Option<Ids>,
    /// The user's own mounts.
    pub(crate) mounts: Vec<Mount>,
    /// What the links in the workspace lead to.
    #[serde(with = "strawpot_fs::raw::list")]
    pub(super) linked: Vec<PathBuf>,
    /// Whether the environment has been handed over, and so may hold work.
    pub(crate) in_use: bool,
    #[serde(with = "strawpot_fs::raw::list")]
    pub(super) objects: Vec<PathBuf>,
    /// The folders of the workspace that are to be empty and read-only.
    #[serde(with = "strawpot_fs::raw::list")]
    pub(crate) sealed: Vec<PathBuf>,
    /// Set if it has a gateway: the ports which that forwards.
    #[serde(default)]
    pub(crate) forwarded: Option<Vec<Port>>,
    labels: HashMap<String, String>,
    /// Without its mounts.
    host: HostConfig,
}

/// What the container and the volumes of an environment are called.
pub(crate) fn name_of(environment: &str) -> String {
    format!("strawpot-{environment}")
}

pub(super) fn volumes_of(container: &str) -> [String; 2] {
    [container.to_owned(), format!("{container}-home")]
}

impl Blueprint {
    pub(super) fn new(
        plan: Plan,
        environment: &Environment,
        owner: &str,
        project: &str,
        sealed: Vec<PathBuf>,
    ) -> Self {
        let Plan { engine, traits, settings, image, user, transfer, objects, mut forwarded, .. } = plan;
        let is_bound = transfer == Transfer::Bind;
        let mut security = vec!["no-new-privileges".to_owned()];
        // The other way to let it in is to relabel the user's own repository.
        security.extend(
            (traits.selinux && (is_bound || forwarded.is_some())).then(|| "label=disable".to_owned()),
        );
        let mut ports = HashMap::<_, Option<Vec<_>>>::new();
        // `verify` runs on no branch, and must not compete for a session's ports.
        let has_ports = environment.branch.is_some();
        forwarded.iter_mut().filter(|_| !has_ports).for_each(Vec::clear);
        for port in settings.ports.iter().filter(|_| has_ports) {
            let host_port = Some(port.outside.map(|port| port.to_string()).unwrap_or_default());
            let binding = PortBinding { host_ip: Some("127.0.0.1".to_owned()), host_port };
            ports.entry(port.inside.clone()).or_default().get_or_insert_default().push(binding);
        }
        let memory = settings.memory.map(|memory| memory.0);
        let host = HostConfig {
            cap_drop: Some(vec!["ALL".to_owned()]),
            security_opt: Some(security),
            init: Some(true),
            pids_limit: Some(settings.pids.0.into()),
            nano_cpus: settings.cpus.map(|cpus| cpus.0),
            memory,
            // It counts memory and swap together.
            memory_swap: memory,
            network_mode: Some(settings.network.0),
            port_bindings: Some(ports),
            userns_mode: (traits.podman && traits.rootless && is_bound).then(|| "keep-id".to_owned()),
            ..HostConfig::default()
        };
        let labels = [(OWNER_LABEL, owner), (ENVIRONMENT_LABEL, &environment.name), (PROJECT_LABEL, project)];
        Self {
            endpoint: engine.endpoint().clone(),
            transfer,
            uses_git: false,
            image,
            workspace: environment.path.clone(),
            ids: if let User::Ids(ids) = user { Some(ids) } else { None },
            user,
            mounts: settings.mounts,
            // A copy is only made once it is known what to copy.
            linked: environment
                .provisions
                .linked
                .iter()
                .filter(|folder| is_bound && fits_inside(folder))
                .cloned()
                .collect(),
            in_use: false,
            objects,
            // A change there is held all the same, where the API cannot name the folder.
            sealed: sealed.into_iter().filter(|folder| folder.to_str().is_some()).collect(),
            forwarded,
            labels: labels.map(|(label, value)| (label.to_owned(), value.to_owned())).into(),
            host,
        }
    }

    pub(crate) fn memory_limit(&self) -> Option<i64> {
        self.host.memory
    }

    /// The mount points in the workspace, relative to its top.
    pub(super) fn workspace_mount_points(&self) -> impl Iterator<Item = &Path> {
        self.volumes_in_workspace().chain(self.sealed.iter().map(PathBuf::as_path))
    }

    pub(crate) fn volumes_in_workspace(&self) -> impl Iterator<Item = &Path> {
        self.mounts.iter().filter_map(|mount| mount.target.strip_prefix(WORKSPACE).ok())
    }

    /// The files and folders of this host that are sent rather than mounted, each with its place.
    pub(super) fn copies(&self) -> Vec<(PathBuf, PathBuf)> {
        let linked = self.linked.iter().filter(|_| self.transfer == Transfer::Copy);
        let mounts = self.mounts.iter().filter_map(|mount| match &mount.source {
            MountSource::Path(source) if self.endpoint.is_remote() => {
                Some((source.clone(), mount.target.clone()))
            }
            _ => None,
        });
        linked.map(|folder| (folder.clone(), folder.clone())).chain(mounts).collect()
    }

    /// `home` is its HOME on this host. `own` are files and folders of ours to show, each with its place.
    pub(super) fn request(&self, name: &str, home: &Path, own: &[(PathBuf, &str)]) -> ContainerCreateBody {
        let mut mounts: Vec<_> = own.iter().map(|(source, place)| bind(source, place, false)).collect();
        match self.transfer {
            Transfer::Bind => {
                mounts.extend([bind(&self.workspace, WORKSPACE, true), bind(home, HOME, true)]);
                let shared: std::collections::BTreeSet<_> = self.objects.iter().chain(&self.linked).collect();
                mounts.extend(shared.into_iter().map(|folder| bind(folder, folder, false)));
            }
            Transfer::Copy => {
                let options = MountVolumeOptions {
                    no_copy: Some(true),
                    labels: Some(self.labels.clone()),
                    ..Default::default()
                };
                let volumes = volumes_of(name).into_iter().zip([WORKSPACE, HOME]);
                mounts.extend(volumes.map(|(name, target)| volume(name, target, true, options.clone())));
            }
        }
        for Mount { source, target, writable } in &self.mounts {
            match source {
                MountSource::Path(_) if self.endpoint.is_remote() => {}
                MountSource::Path(source) => mounts.push(bind(source, target, *writable)),
                MountSource::Volume(name) => {
                    let labels = Some([(CACHE_LABEL.to_owned(), "true".to_owned())].into());
                    mounts.push(volume(
                        name.clone(),
                        target,
                        *writable,
                        MountVolumeOptions { labels, ..Default::default() },
                    ));
                }
            }
        }
        mounts.extend(
            self.sealed
                .iter()
                .map(|folder| mount(MountType::TMPFS, Path::new(WORKSPACE).join(folder), false)),
        );
        ContainerCreateBody {
            image: Some(self.image.id.clone()),
            entrypoint: Some(["/bin/sh", "-c", KEEPER].map(str::to_owned).into()),
            cmd: Some(vec!["strawpot-keeper".to_owned()]),
            user: Some(self.user.to_string()),
            env: Some(vec![format!("HOME={HOME}")]),
            working_dir: Some(WORKSPACE.to_owned()),
            // The keeper idles by reading it.
            open_stdin: Some(true),
            // If anyone but us stops it, no agent may get to exit 0 and have half its work land.
            stop_signal: Some("SIGKILL".to_owned()),
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".to_owned()]), ..Default::default() }),
            exposed_ports: self.host.port_bindings.as_ref().map(|ports| ports.keys().cloned().collect()),
            labels: Some(self.labels.clone()),
            host_config: Some(HostConfig { mounts: Some(mounts), ..self.host.clone() }),
            ..Default::default()
        }
    }
}

pub(super) fn is_cache(volume: &models::Volume) -> bool {
    volume.labels.contains_key(CACHE_LABEL)
}

fn mount(kind: MountType, target: impl AsRef<Path>, writable: bool) -> models::Mount {
    let target = Some(target.as_ref().to_string_lossy().into_owned());
    models::Mount { typ: Some(kind), target, read_only: Some(!writable), ..Default::default() }
}

fn bind(source: &Path, target: impl AsRef<Path>, writable: bool) -> models::Mount {
    models::Mount {
        source: Some(source.to_string_lossy().into_owned()),
        ..mount(MountType::BIND, target, writable)
    }
}

fn volume(
    name: String,
    target: impl AsRef<Path>,
    writable: bool,
    options: MountVolumeOptions,
) -> models::Mount {
    models::Mount {
        source: Some(name),
        volume_options: Some(options),
        ..mount(MountType::VOLUME, target, writable)
    }
}
