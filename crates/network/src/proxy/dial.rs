//! Connecting to a server that has been allowed: directly, or through the user's own proxy.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::failure::Failure;
use super::forward::{self, text};
use super::tunnel::Stream;
use super::upstream::Upstreams;
use crate::rules::{Destination, Host};

/// For looking a name up, and again for connecting.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// Behind a proxy, a lookup of a name on the internet may never be answered.
const LOOKUP_LIMIT_BEHIND_PROXY: Duration = Duration::from_secs(2);
/// How long one address has to itself, before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(250);

/// What a connection is to carry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The client's own bytes.
    Tunnel,
    Http,
    Https,
}

impl Purpose {
    pub(super) fn of(url: &Uri) -> Result<Self, Failure> {
        match url.scheme_str() {
            Some("http") => Ok(Self::Http),
            Some("https") => Ok(Self::Https),
            _ => Err(Failure::Malformed("its URL is neither http nor https")),
        }
    }
}

pub(super) struct Connection {
    pub(super) stream: Stream,
    /// Set if it leads only as far as the user's proxy, which wants whole URLs. It holds that one's login.
    pub(super) upstream: Option<Option<HeaderValue>>,
}

pub(super) struct Dialer {
    upstreams: Upstreams,
    tls: OnceCell<TlsConnector>,
}

impl Dialer {
    /// It trusts the system's certificates, or those of `SSL_CERT_FILE`.
    pub(super) fn new(upstreams: Upstreams) -> Self {
        Self { upstreams, tls: OnceCell::new() }
    }

    /// It finds no address only for a name that is left to the user's proxy.
    pub(super) async fn resolve(
        &self,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<Vec<SocketAddr>, Failure> {
        match self.upstreams.choose(destination, purpose)? {
            Some(_) => Ok(look_up(destination, LOOKUP_LIMIT_BEHIND_PROXY).await.unwrap_or_default()),
            None => look_up(destination, CONNECT_LIMIT)
                .await
                .map_err(|why| Failure::unreachable(destination, why)),
        }
    }

    /// Connects to one of the checked `addresses`. The user's proxy gets the name, which its own rules go by.
    pub(super) async fn connect(
        &self,
        destination: &Destination,
        addresses: &[SocketAddr],
        purpose: Purpose,
    ) -> Result<Connection, Failure> {
        let connecting = async {
            let Some(upstream) = self.upstreams.choose(destination, purpose)? else {
                let stream = first_to_answer(addresses).await;
                let stream = stream.map_err(|why| Failure::unreachable(destination, why))?;
                return self.prepare(stream, destination, purpose).await;
            };
            let failed =
                |why| Failure::unreachable(format!("{destination}, by way of {},", upstream.uri()), why);
            let stream = self.connect_to_upstream(upstream.uri()).await.map_err(failed)?;
            let login = upstream.basic_auth().cloned();
            if purpose == Purpose::Http {
                return Ok(Connection { stream, upstream: Some(login) });
            }
            self.prepare(
                ask_for_tunnel(stream, destination, login).await.map_err(failed)?,
                destination,
                purpose,
            )
            .await
        };
        timeout(CONNECT_LIMIT, connecting).await.map_err(|why| Failure::unreachable(destination, why))?
    }

    /// Makes a `stream` that leads to the server ready for its `purpose`.
    pub(super) async fn prepare(
        &self,
        stream: impl Into<Stream>,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<Connection, Failure> {
        let mut stream = stream.into();
        if purpose == Purpose::Https {
            let secured = self.secure(stream, &destination.host).await;
            stream = secured.map_err(|why| Failure::unreachable(destination, why))?;
        }
        Ok(Connection { stream, upstream: None })
    }

    async fn connect_to_upstream(&self, url: &Uri) -> io::Result<Stream> {
        let (Ok(purpose), Some(place)) = (Purpose::of(url), Destination::of(url)) else {
            return Err(io::Error::other("only a proxy that speaks HTTP can be used"));
        };
        let stream = first_to_answer(&look_up(&place, CONNECT_LIMIT).await?).await?.into();
        if purpose == Purpose::Https { self.secure(stream, &place.host).await } else { Ok(stream) }
    }

    async fn secure(&self, stream: Stream, host: &Host) -> io::Result<Stream> {
        let name = match host {
            Host::Name(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
            Host::Address(address) => ServerName::from(*address),
        };
        let tls =
            self.tls.get_or_try_init(|| async { tokio::task::spawn_blocking(tls_connector).await? }).await?;
        Ok(Stream::Layered(Box::new(tls.connect(name, stream.boxed()).await?)))
    }
}

/// One that trusts what the system does. This blocks.
fn tls_connector() -> io::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
    let config = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()));
    let config = config.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
}

async fn look_up(destination: &Destination, limit: Duration) -> io::Result<Vec<SocketAddr>> {
    match &destination.host {
        Host::Address(address) => Ok(vec![SocketAddr::new(*address, destination.port)]),
        Host::Name(name) => {
            Ok(timeout(limit, lookup_host((name.as_str(), destination.port))).await??.collect())
        }
    }
}

/// An address that never answers, as where IPv6 is broken, must not hold up the others.
async fn first_to_answer(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (mut untried, mut attempts) = (addresses.iter().copied(), JoinSet::new());
    let mut failure = io::Error::other("it has no address");
    loop {
        if let Some(address) = untried.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        tokio::select! {
            ended = attempts.join_next() => match ended.transpose()? {
                Some(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
                Some(Err(error)) => failure = error,
                None => return Err(failure),
            },
            () = sleep(HEAD_START) => {}
        }
    }
}

async fn ask_for_tunnel(
    upstream: Stream,
    destination: &Destination,
    login: Option<HeaderValue>,
) -> io::Result<Stream> {
    let mut request = Request::connect(destination.to_string()).header(HOST, destination.to_string());
    if let Some(login) = login {
        request = request.header(PROXY_AUTHORIZATION, login);
    }
    let request = request.body(text("")).map_err(io::Error::other)?;
    let response = forward::send(request, upstream).await.map_err(io::Error::other)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("it answers {}", response.status())));
    }
    let tunnel = hyper::upgrade::on(response).await.map_err(io::Error::other)?;
    Ok(Stream::Layered(Box::new(TokioIo::new(tunnel))))
}
