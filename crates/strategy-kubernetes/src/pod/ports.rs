//! Having the session's ten ports on this machine's loopback lead to the same ones in its pod.

use std::net::Ipv4Addr;
use std::time::Duration;

use strawpot_remote::Fault;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Pod;

/// Another of the session's processes may have a port for now.
const BETWEEN_TRIES: Duration = Duration::from_secs(1);

impl Pod {
    /// They are forwarded until the result is dropped.
    pub(crate) fn forward_ports(&self) -> JoinSet<()> {
        self.environment.provisions.ports.clone().map(|port| self.clone().listen(port)).collect()
    }

    async fn listen(self, port: u16) {
        let mut connections = JoinSet::new();
        loop {
            if let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
                while let Ok((client, _)) = listener.accept().await {
                    while connections.try_join_next().is_some() {}
                    connections.spawn(self.clone().carry(client, port));
                }
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    }

    /// After any failure the client is hung up on, as by a server that is not there.
    async fn carry(self, mut client: TcpStream, port: u16) -> Result<(), Fault> {
        let forward = |api| async { self.api(api).portforward(&self.plan.name, &[port]).await };
        let Ok(mut forwarder) = self.cluster.call_once("forward a port", |_| false, forward).await? else {
            return Ok(());
        };
        if let Some(mut server) = forwarder.take_stream(port) {
            let _ = client.set_nodelay(true);
            let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        }
        forwarder.abort();
        Ok(())
    }
}
