//! A closed network: the container has only loopback, and a relay in it hands sockets to a gateway on this machine.

pub(crate) mod relay_files;

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use strawpot_fs::Context as _;
use strawpot_network::gateway::{Port, listen_in};
use strawpot_network::helper::RELAY;
use strawpot_orchestrator::host::{Lease, join_gateway};
use strawpot_orchestrator::{NetworkAccess, Project, StrategyError, StrategyResult, Uplink, blocking};

use crate::container::Container;
use crate::container::exec::{Launched, launching};
use crate::engine::Endpoint;
use crate::error::unavailable;
use crate::paths::{LINK, RELAY_FILES, WORKSPACE};
use crate::process::start_exec;
use crate::settings::{Network, Settings, unusable};
use crate::store::Store;

const SOCKET: &str = "gateway";
const START_LIMIT: Duration = Duration::from_secs(60);
const OTHER_ENGINE: &str = "Use an engine that runs on this Linux machine itself, or another isolation. \
    `network.access = \"none\"` without `docker.ports` works on any engine.";

/// Takes the network and the ports out of `settings`, if `access` closes them. Returns the ports that a gateway
/// is to forward instead; `None` if the container needs no gateway. This blocks.
pub(crate) fn close(
    access: NetworkAccess,
    settings: &mut Settings,
    endpoint: &Endpoint,
    notices: &mut Vec<String>,
) -> StrategyResult<Option<Vec<Port>>> {
    if !access.is_closed() {
        return Ok(None);
    }
    match std::mem::replace(&mut settings.network, Network("none".to_owned())).0.as_str() {
        "bridge" => {}
        "none" => {
            let unused = "With `docker.network = \"none\"` nothing is reached, not even the listed hosts.";
            notices.extend((access == NetworkAccess::Allowlist).then(|| unused.to_owned()));
            return Ok(None);
        }
        other => {
            return Err(unavailable(
                format!(
                    "On the Docker network `{other}`, `network.access = \"{access}\"` cannot be enforced"
                ),
                "Leave one of the two out. A server's published port can go in `network.allow`.",
            ));
        }
    }
    if access == NetworkAccess::None && settings.ports.is_empty() {
        return Ok(None);
    }
    if endpoint.is_remote() || !cfg!(target_os = "linux") {
        return Err(unavailable(
            format!("The engine at {endpoint} cannot reach a proxy on this machine"),
            OTHER_ENGINE,
        ));
    }
    // Each stays taken until all are chosen.
    let mut free = Vec::new();
    let forward = |port: crate::settings::Port| {
        let inside = port.inside.strip_suffix("/tcp").and_then(|number| number.parse().ok());
        let inside =
            inside.ok_or_else(|| unusable("a closed network has no UDP, so `ports` cannot either"))?;
        let outside = match port.outside {
            Some(fixed) => fixed,
            None => {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(StrategyError::other)?;
                let chosen = listener.local_addr().map_err(StrategyError::other)?.port();
                free.push(listener);
                chosen
            }
        };
        Ok(Port { outside, inside })
    };
    settings.ports.drain(..).map(forward).collect::<StrategyResult<_>>().map(Some)
}

/// Makes the two folders that a container with a gateway mounts. Its user may be anyone. This blocks.
pub(crate) fn make_folders(container: &Container) -> strawpot_fs::Result<()> {
    [container.link_folder(), Store::at(&container.environment.store).relay()].iter().try_for_each(|folder| {
        std::fs::create_dir_all(folder).doing("create", folder)?;
        allow(folder, 0o755)
    })
}

fn allow(path: &Path, mode: u32) -> strawpot_fs::Result<()> {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).doing("open up", path)
}

/// For a process that is about to start. `None` if the container has no gateway.
pub(crate) async fn join(
    container: &mut Container,
    project: &Project,
    uplink: Option<Uplink>,
) -> StrategyResult<Option<Lease>> {
    let (Some(mut uplink), Some(ports)) = (uplink, &container.blueprint.forwarded) else { return Ok(None) };
    ports.iter().for_each(|port| uplink.forward(port.outside, port.inside));
    let (environment, helper) = (container.environment.clone(), uplink.helper().to_owned());
    join_gateway(project, &environment, uplink, start_relay(container, project, &helper)).await.map(Some)
}

async fn start_relay(
    container: &mut Container,
    project: &Project,
    helper: &Path,
) -> StrategyResult<UnixStream> {
    let (owned, helper) = (container.clone(), helper.to_owned());
    let (command, listener) = blocking(move || {
        make_folders(&owned)?;
        let command =
            relay_files::provide(&helper, &Store::at(&owned.environment.store).relay(), RELAY_FILES)?;
        let folder = owned.link_folder();
        let listener = listen_in(&folder, SOCKET).doing("listen in", &folder)?;
        listener.set_nonblocking(true).doing("listen in", &folder)?;
        allow(&folder.join(SOCKET), 0o666)?;
        Ok((command, listener))
    })
    .await?;
    let listener = tokio::net::UnixListener::from_std(listener).map_err(StrategyError::other)?;
    let socket = format!("{LINK}/{SOCKET}");
    let words = command.iter().map(String::as_str).chain(RELAY).chain([socket.as_str()]);
    let config = launching(WORKSPACE.as_ref(), &Vec::from_iter(words.map(AsRef::as_ref)), false);
    let mut exec = start_exec(container, project, config).await?;

    let complaint = async {
        let mut said = Vec::new();
        match exec.output.launched().await {
            Ok(Launched::Failed(why)) => return why,
            Ok(Launched::Missing) => return "the engine does not show it this machine's files".to_owned(),
            Ok(Launched::Running { .. }) | Err(_) => {}
        }
        while let Ok(Some((_, bytes))) = exec.output.next().await {
            said.extend(bytes.into_iter().take(1000_usize.saturating_sub(said.len())));
        }
        String::from_utf8_lossy(said.trim_ascii()).into_owned()
    };
    let why = tokio::select! {
        Ok((link, _)) = listener.accept() => return link.into_std().map_err(StrategyError::other),
        why = complaint => why,
        () = tokio::time::sleep(START_LIMIT) => "it does not answer".to_owned(),
    };
    let failure =
        unavailable(format!("The network's relay cannot run in the container: {why}"), OTHER_ENGINE);
    Err(crate::process::explain(container, failure).await)
}
