//! The gateway's own process.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::blocked::BlockedList;
use super::control::{Port, Request, Setup};
use super::link::Link;
use crate::proxy::{Proxy, Sandbox, Upstreams, accept_all, join};
use crate::rules::Destination;
use crate::wire::IS_BUSY;

/// How often a gateway that nobody holds asks whether anything still runs in its sandbox.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

struct Served {
    link: Link,
    blocked: BlockedList,
}

#[async_trait]
impl Sandbox for Served {
    async fn connect(&self, port: u16) -> Option<TcpStream> {
        if port == IS_BUSY { None } else { self.link.connect(port).await }
    }

    async fn note(&self, destination: &Destination, is_allowed: bool) {
        self.blocked.note(destination.entry(), is_allowed).await;
    }
}

pub(crate) fn run(
    setup: Setup,
    relay: std::os::unix::net::UnixStream,
    control: std::os::unix::net::UnixListener,
) -> io::Result<()> {
    // Out of reach of the terminal that started it, and of that terminal's end.
    let _ = nix::unistd::setsid();
    // No core dump may hold the keys.
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files });
    control.set_nonblocking(true)?;
    let blocked = BlockedList::open(setup.blocked_file.clone());
    let upstreams = if setup.ignores_upstream { Upstreams::none() } else { Upstreams::from_variables() };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let closer = runtime.block_on(async {
        let (link, listener) = Link::open(relay).await?;
        let proxy = Arc::new(Proxy::new(Arc::new(Served { link: link.clone(), blocked }), upstreams));
        if setup.has_proxy {
            let proxy = proxy.clone();
            tokio::spawn(accept_all(listener, move |client, place| proxy.clone().serve(client, place)));
        } else {
            drop(listener);
        }
        let mut taken_ports = Vec::new();
        for port in setup.ports {
            taken_ports.extend(forward(port, link.clone()).await.is_err().then_some(port.outside));
        }
        let answer = format!("{}\n", serde_json::to_string(&taken_ports)?);
        serve_until_needless(UnixListener::from_std(control)?, &link, &proxy, &answer).await
    });
    // The ports go first: whoever has asked us to close takes the end of their connection for that.
    runtime.shutdown_background();
    closer.map(drop)
}

async fn forward(port: Port, link: Link) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.outside)).await?;
    tokio::spawn(accept_all(listener, move |user, place| {
        let link = link.clone();
        async move {
            if let Some(server) = link.connect(port.inside).await {
                join(user, server).await;
            }
            drop(place);
        }
    }));
    Ok(())
}

/// Returns the connection that has asked us to close, if one has.
async fn serve_until_needless(
    control: UnixListener,
    link: &Link,
    proxy: &Arc<Proxy>,
    answer: &str,
) -> io::Result<Option<UnixStream>> {
    let mut leases = JoinSet::new();
    let idle = || async {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        while link.is_busy().await {
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    };
    loop {
        tokio::select! {
            biased;
            Ok((connection, _)) = control.accept() => {
                leases.spawn(serve_request(connection, proxy.clone(), answer.to_owned()));
            }
            Some(ended) = leases.join_next() => {
                if let Ok(Ok(closer @ Some(_))) = ended {
                    return Ok(closer);
                }
            }
            // With a lease we go on, since the proxy works without the relay.
            () = link.lost(), if leases.is_empty() => return Ok(None),
            () = idle(), if leases.is_empty() => return Ok(None),
        }
    }
}

/// Returns the connection if it asks us to close, and otherwise when its lease has ended.
async fn serve_request(
    connection: UnixStream,
    proxy: Arc<Proxy>,
    answer: String,
) -> io::Result<Option<UnixStream>> {
    let (mut connection, mut line) = (BufReader::new(connection), String::new());
    connection.read_line(&mut line).await?;
    let Request::Grant(grant) = serde_json::from_str(&line)? else {
        return Ok(Some(connection.into_inner()));
    };
    proxy.grant(grant.hosts, grant.keys);
    connection.write_all(answer.as_bytes()).await?;
    connection.read_line(&mut line).await.map(|_| None)
}
