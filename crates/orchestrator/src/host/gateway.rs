//! The gateway of an environment whose network is closed. It is started with the first process there.

use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use strawpot_fs::{FileLock, create_private_dir};
use strawpot_network::gateway::Control;

use super::background::set_apart;
use crate::environment::{Environment, Uplink, blocking};
use crate::model::{Notice, StrategyError, StrategyResult, on_own_thread};
use crate::project::Project;

/// Keeps a gateway running. Hold it for as long as the process that it was taken for.
#[derive(Debug)]
pub struct Lease {
    _lease: strawpot_network::gateway::Lease,
}

/// Gives the environment's gateway what `uplink` allows, before a process starts there.
///
/// `start_relay` is only awaited if no gateway runs. It starts [`Uplink::helper`] as a relay inside the
/// environment, and returns the connection to that.
pub async fn join_gateway(
    project: &Project,
    environment: &Environment,
    uplink: Uplink,
    start_relay: impl Future<Output = StrategyResult<UnixStream>>,
) -> StrategyResult<Lease> {
    let (folder, grant) = (environment.gateway.clone(), uplink.grant.clone());
    let (alone, running) = blocking(move || {
        create_private_dir(&folder)?;
        Ok((FileLock::acquire(&folder.join("starter"))?, Control(&folder).lease(grant).ok()))
    })
    .await?;
    if let Some(lease) = running {
        return Ok(Lease { _lease: lease });
    }
    let link = start_relay.await?;
    let (folder, reporter) = (environment.gateway.clone(), project.reporter.clone());
    blocking(move || {
        let mut program = Command::new(&uplink.helper);
        set_apart(&mut program);
        let started = Control(&folder).start(program, &uplink.setup, link, uplink.grant);
        let (gateway, lease) = started
            .map_err(|cause| StrategyError::other(format!("The network's gateway cannot start: {cause}")))?;
        reap_later(gateway);
        drop(alone);
        if !lease.taken_ports.is_empty() {
            reporter.notice(Notice::PortsTaken(lease.taken_ports.clone()));
        }
        Ok(Lease { _lease: lease })
    })
    .await
}

/// Ends the gateway, and with it every stand-in for a key.
pub(crate) async fn close_gateway(environment: &Environment) {
    if environment.network.is_closed() {
        let folder = environment.gateway.clone();
        let _ = on_own_thread(move || Control(&folder).close()).await;
    }
}

/// For a helper that may end before we do, or long after.
pub(super) fn reap_later(mut helper: Child) {
    let _ = std::thread::Builder::new().spawn(move || helper.wait());
}
