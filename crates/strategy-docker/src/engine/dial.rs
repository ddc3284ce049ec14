//! Opening a connection to an engine: by socket, by TCP with or without TLS, or through ssh.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinHandle;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::endpoint::{Address, Certificates, Endpoint};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// An agent may be silent for hours, so only probes can tell that its connection is dead.
const PROBE_EVERY: Duration = Duration::from_secs(15);

pub(super) trait Channel: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Channel for T {}

pub(super) struct Dialled {
    pub(super) channel: Box<dyn Channel>,
    /// Ends with what ssh had to say, which explains a failure better than the closed channel does.
    pub(super) complaint: Option<JoinHandle<String>>,
}

pub(super) async fn dial(endpoint: &Endpoint) -> io::Result<Dialled> {
    let direct = |channel| Dialled { channel, complaint: None };
    let connect = async {
        match &endpoint.address {
            Address::Unix(socket) => Ok(direct(Box::new(UnixStream::connect(socket).await?))),
            Address::Tcp { host, port } => {
                tcp(host, endpoint.tcp_port(*port), endpoint.tls.clone()).await.map(direct)
            }
            Address::Ssh { destination, port, socket } => ssh(destination, *port, socket.as_deref()),
        }
    };
    tokio::time::timeout(CONNECT_LIMIT, connect).await?
}

async fn tcp(host: &str, port: u16, tls: Option<Certificates>) -> io::Result<Box<dyn Channel>> {
    let config = match tls {
        Some(Certificates(folder)) => Some(tokio::task::spawn_blocking(move || tls_config(&folder)).await??),
        None => None,
    };
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    let probes = socket2::TcpKeepalive::new().with_time(PROBE_EVERY).with_interval(PROBE_EVERY);
    socket2::SockRef::from(&stream).set_tcp_keepalive(&probes)?;
    let Some(config) = config else { return Ok(Box::new(stream)) };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?))
}

/// Only the engine's own authority is trusted.
fn tls_config(folder: &Path) -> io::Result<ClientConfig> {
    let unusable = |name: &str, why: &dyn std::fmt::Display| {
        io::Error::other(format!("{} cannot be used: {why}", folder.join(name).display()))
    };
    let open = |name| strawpot_fs::open_regular(&folder.join(name)).map_err(|error| unusable(name, &error));
    let certificates = |name| {
        let found = CertificateDer::pem_reader_iter(open(name)?).collect::<Result<Vec<_>, _>>();
        found.map_err(|error| unusable(name, &error))
    };
    let mut roots = RootCertStore::empty();
    if roots.add_parsable_certificates(certificates("ca.pem")?).0 == 0 {
        return Err(unusable("ca.pem", &"it holds no certificate"));
    }
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in a fraction of the time"
    )]
    let config = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let config = config.with_root_certificates(roots);
    if !folder.join("cert.pem").exists() {
        return Ok(config.with_no_client_auth());
    }
    let key =
        PrivateKeyDer::from_pem_reader(open("key.pem")?).map_err(|error| unusable("key.pem", &error))?;
    config.with_client_auth_cert(certificates("cert.pem")?, key).map_err(|error| unusable("cert.pem", &error))
}

/// The user's own ssh, so their config, keys and known hosts apply.
fn ssh(destination: &str, port: Option<u16>, socket: Option<&str>) -> io::Result<Dialled> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let mut ssh = tokio::process::Command::new("ssh");
    ssh.args(["-T", "-o", "BatchMode=yes"]);
    for (option, time) in [("ConnectTimeout", CONNECT_LIMIT), ("ServerAliveInterval", PROBE_EVERY)] {
        ssh.arg("-o").arg(format!("{option}={}", time.as_secs()));
    }
    ssh.args(port.map(|port| format!("-p{port}"))).args(["--", destination, "docker"]);
    ssh.args(socket.map(|socket| shell_words::quote(&format!("--host=unix://{socket}")).into_owned()));
    ssh.args(["system", "dial-stdio"]);
    ssh.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(Stdio::piped());
    // In a group of its own, or Ctrl-C would cut the connection that the work comes home by.
    let child = ssh.process_group(0).kill_on_drop(true).spawn();
    let child = child.map_err(|error| io::Error::other(format!("ssh cannot be run: {error}")))?;
    let complaint = tokio::spawn(async move {
        let stderr = child.wait_with_output().await.map(|output| output.stderr).unwrap_or_default();
        String::from_utf8_lossy(&stderr).trim().lines().last().unwrap_or_default().to_owned()
    });
    ours.set_nonblocking(true)?;
    Ok(Dialled { channel: Box::new(UnixStream::from_std(ours)?), complaint: Some(complaint) })
}
