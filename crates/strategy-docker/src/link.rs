//! The `copy` transfer for an image with git: the container as the far side of `strawpot-remote`.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bollard::errors::Error as ApiError;
use bollard::models::ExecConfig;
use strawpot_orchestrator::{Created, Exit, Project, StrategyResult};
use strawpot_remote::{Channel, Contact, Extent, Fault, Found, Link, Remote};

use crate::container::exec::{DETACH_KEYS, Exec, resize};
use crate::container::{Container, is_running, make};
use crate::engine::status;
use crate::paths::HOME;
use crate::process::{REMOVED, STOPPED, out_of_memory};

/// At its limit of processes a container has no room for the shell that would stop them.
const STOP_LIMIT: Duration = Duration::from_secs(25);

fn remote_of(container: &Container) -> Remote {
    Remote::new(Arc::new(container.clone()), &container.environment, container.folder.clone())
}

impl Container {
    /// Set if its work travels as git objects, rather than as archives of the whole volume.
    pub(crate) fn remote(&self) -> Option<Remote> {
        self.blueprint.uses_git.then(|| remote_of(self))
    }
}

/// For a new container that runs. `None` if it cannot do its part, and so needs a whole checkout here.
pub(crate) async fn create(container: &mut Container, project: &Project) -> StrategyResult<Option<Created>> {
    let remote = remote_of(container);
    // The history is kept in HOME, which other sessions must not share.
    let shares_home =
        container.blueprint.mounts.iter().any(|mount| Path::new(HOME).starts_with(&mount.target));
    if shares_home || !has_tools(&remote).await {
        return Ok(None);
    }
    container.blueprint.uses_git = true;
    container.save().await?;
    let volumes = container.blueprint.volumes_in_workspace().map(Into::into).collect();
    remote.create(project, Extent { history: None, volumes }).await.map(Some)
}

/// An image with no shell gives no answer, and what then fails says so.
async fn has_tools(remote: &Remote) -> bool {
    remote.missing_tools().await.is_ok_and(|missing| missing.is_empty())
}

/// Sends what was changed here, to a container that then runs.
pub(crate) async fn send(
    container: &mut Container,
    remote: &Remote,
    project: &Project,
) -> StrategyResult<()> {
    let was_running = container.inspect().await?.as_ref().is_some_and(is_running);
    if !was_running {
        revive(container, project).await?;
    }
    Ok(remote.send(project, !was_running).await.map(drop)?)
}

pub(crate) async fn fetch(
    container: &mut Container,
    remote: &Remote,
    project: &Project,
) -> StrategyResult<()> {
    match remote.fetch(project).await {
        Ok(Found::Workspace) => return Ok(()),
        Ok(Found::Nothing) => {}
        Err(Fault::Gone(_)) => revive(container, project).await?,
        Err(fault) => return Err(fault.into()),
    }
    Ok(remote.send(project, true).await.map(drop)?)
}

/// The container goes on running, since its work can only be read through it.
pub(crate) async fn stop(container: &Container, remote: &Remote) -> StrategyResult<()> {
    match tokio::time::timeout(STOP_LIMIT, remote.stop()).await {
        Ok(Ok(())) => Ok(()),
        _ => container.stop().await,
    }
}

async fn revive(container: &mut Container, project: &Project) -> StrategyResult<()> {
    let _alone = container.lock().await?;
    make::restore(container, project).await?;
    container.start().await
}

#[async_trait]
impl Link for Container {
    async fn open(&self, command: &[String], has_terminal: bool) -> Result<Channel, Fault> {
        let config = ExecConfig {
            cmd: Some(command.to_vec()),
            tty: Some(has_terminal),
            detach_keys: has_terminal.then(|| DETACH_KEYS.to_owned()),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            ..Default::default()
        };
        let Exec { id, output, input } =
            Exec::start(self, config).await.map_err(|error| self.fault(&error))?;
        let (reader, mut tasks) = output.into_stdout();
        let container = self.clone();
        let resize = move |rows, columns| {
            let (container, id) = (container.clone(), id.clone());
            tasks.spawn(async move { resize(&container, &id, (rows, columns)).await });
        };
        Ok(Channel { input: Box::new(input), output: Box::new(reader), resize: Box::new(resize) })
    }

    fn contact(&self) -> &Contact {
        &self.engine.contact
    }

    fn has_lasting_storage(&self) -> bool {
        true
    }

    async fn autopsy(&self) -> Result<(Exit, String), String> {
        Err(STOPPED.to_owned())
    }

    fn out_of_memory(&self) -> String {
        out_of_memory(self)
    }

    fn image(&self) -> (String, &'static str) {
        (self.blueprint.image.name.clone(), "`docker.image`, `docker.dockerfile`")
    }
}

impl Container {
    fn fault(&self, error: &ApiError) -> Fault {
        // A local engine that does not even take a connection is off. On a remote one the process may well be running.
        let is_off = !self.blueprint.endpoint.is_remote() && !matches!(error, ApiError::RequestTimeoutError);
        match status(error) {
            Some(404) => Fault::Gone(REMOVED.to_owned()),
            Some(409) => Fault::Gone(STOPPED.to_owned()),
            None if is_off => Fault::Gone(STOPPED.to_owned()),
            _ => Fault::Cut(self.failed("run a command in", error)),
        }
    }
}
