//! The proxy. It serves three kinds of request: a `CONNECT`, a plain one with a whole URL, and one for the
//! proxy itself that carries a stand-in for a key.

mod dial;
mod failure;
mod forward;
mod key;
#[cfg(target_os = "linux")]
mod splice;
mod tunnel;
mod upstream;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use async_trait::async_trait;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::dial::{Connection, Dialer, Purpose};
use self::failure::Failure;
use self::forward::{Body, forward};
pub use self::key::{BaseUrl, Key};
pub(crate) use self::tunnel::join;
pub(crate) use self::upstream::Upstreams;
pub use self::upstream::can_use_upstream;
use crate::rules::{AllowList, Destination};

/// How many connections a listener serves at once. Further ones wait their turn.
const CONNECTIONS: usize = 512;
/// The most that is held of a request or an answer, and so the limit on its head.
const BUFFER: usize = 256 << 10;
/// How long a connection may take to bring its next request. An answer may take as long as it likes.
const HEAD_LIMIT: Duration = Duration::from_secs(60);

/// A connection's place among the [`CONNECTIONS`]. It is free once all that serve the connection have ended.
pub(crate) type Place = Arc<OwnedSemaphorePermit>;

/// The sandbox that a proxy serves.
#[async_trait]
pub(crate) trait Sandbox: Send + Sync {
    /// Connects to a server on the sandbox's own loopback.
    async fn connect(&self, port: u16) -> Option<TcpStream>;

    /// Hears of each decision, before the client does.
    async fn note(&self, destination: &Destination, is_allowed: bool);
}

pub(crate) struct Proxy {
    sandbox: Arc<dyn Sandbox>,
    dialer: Dialer,
    granted: RwLock<Arc<Granted>>,
}

#[derive(Clone, Default)]
struct Granted {
    hosts: AllowList,
    keys: Vec<Key>,
}

impl Proxy {
    /// One that lets nothing through yet.
    pub(crate) fn new(sandbox: Arc<dyn Sandbox>, upstreams: Upstreams) -> Self {
        Self { sandbox, dialer: Dialer::new(upstreams), granted: RwLock::default() }
    }

    pub(crate) fn grant(&self, hosts: AllowList, keys: Vec<Key>) {
        let mut granted = self.granted.write().unwrap_or_else(PoisonError::into_inner);
        let granted = Arc::make_mut(&mut granted);
        granted.hosts.add(hosts);
        granted.keys.extend(keys);
    }

    fn granted(&self) -> Arc<Granted> {
        self.granted.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) async fn serve(self: Arc<Self>, client: TcpStream, place: Place) {
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(
                self.answer(request, place.clone()).await.unwrap_or_else(Failure::into_response),
            )
        });
        let mut server = http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(HEAD_LIMIT).max_buf_size(BUFFER);
        server.half_close(true).preserve_header_case(true);
        // A client that breaks off is no news to anyone.
        let _ = server.serve_connection(TokioIo::new(client), service).with_upgrades().await;
    }

    async fn answer(&self, mut request: Request<Incoming>, place: Place) -> Result<Response<Body>, Failure> {
        let granted = self.granted();
        let is_tunnel = request.method() == Method::CONNECT;
        if request.uri().authority().is_none() && !is_tunnel {
            let provider = key::exchange(&granted.keys, &mut request)?;
            let connection = self
                .connect(&provider.hosts(&granted.hosts), provider.destination(), provider.purpose())
                .await?;
            return forward(request, connection, place).await;
        }

        let destination =
            Destination::of(request.uri()).ok_or(Failure::Malformed("it names no host and port"))?;
        let purpose = if is_tunnel { Purpose::Tunnel } else { Purpose::of(request.uri())? };
        let connection = match self.own_server(&granted.hosts, &destination).await {
            Some(stream) => self.dialer.prepare(stream, &destination, purpose).await?,
            None => self.connect(&granted.hosts, &destination, purpose).await?,
        };
        if !is_tunnel {
            return forward(request, connection, place).await;
        }
        tokio::spawn(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                tunnel::join_upgraded(client, connection.stream).await;
            }
            drop(place);
        });
        Ok(Response::new(forward::text("")))
    }

    /// A client asks us for the sandbox's own servers too, once a rule has taken loopback out of `NO_PROXY`.
    /// They come first, unless the rule names that very port.
    async fn own_server(&self, hosts: &AllowList, destination: &Destination) -> Option<TcpStream> {
        if destination.host.is_loopback() && !hosts.has_exactly(destination) {
            self.sandbox.connect(destination.port).await
        } else {
            None
        }
    }

    /// The only way to a server outside.
    async fn connect(
        &self,
        hosts: &AllowList,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<Connection, Failure> {
        if !hosts.has(destination) {
            self.sandbox.note(destination, false).await;
            return Err(Failure::NotListed(destination.clone()));
        }
        let (admitted, refused): (Vec<SocketAddr>, Vec<_>) =
            self.dialer.resolve(destination, purpose).await?.into_iter().partition(|it| hosts.admits(*it));
        if let (None, Some(&address)) = (admitted.first(), refused.iter().min()) {
            self.sandbox.note(destination, false).await;
            self.sandbox.note(&address.into(), false).await;
            return Err(Failure::NotPublic(destination.clone(), address));
        }
        // Not from `hosts`: that a key's provider is reached does not mean that it is listed.
        let listed = &self.granted().hosts;
        let reached = admitted.iter().map(|address| Destination::from(*address)).chain([destination.clone()]);
        for entry in reached.filter(|entry| listed.has(entry)) {
            self.sandbox.note(&entry, true).await;
        }
        self.dialer.connect(destination, &admitted, purpose).await
    }
}

/// Gives each connection to `listener` a task of its own, in which `serve` runs.
pub(crate) async fn accept_all<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream, Place) -> F,
) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((client, _)) => {
                let _ = client.set_nodelay(true);
                tokio::spawn(serve(client, Arc::new(place)));
            }
            // Such as for want of descriptors, which another try at once would not mend.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
