//! Carrying bytes both ways between two connections, until both have ended.

use hyper::upgrade::{Parts, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;

use super::BUFFER;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub(super) enum Stream {
    Plain(TcpStream),
    /// Inside TLS or another tunnel.
    Layered(Box<dyn Duplex>),
}

impl Stream {
    pub(super) fn boxed(self) -> Box<dyn Duplex> {
        match self {
            Self::Plain(stream) => Box::new(stream),
            Self::Layered(stream) => stream,
        }
    }
}

impl From<TcpStream> for Stream {
    fn from(stream: TcpStream) -> Self {
        Self::Plain(stream)
    }
}

/// For a `client` that has spoken HTTP so far.
pub(super) async fn join_upgraded(client: Upgraded, server: Stream) {
    let Ok(Parts { io, read_buf, .. }) = client.downcast::<TokioIo<TcpStream>>() else { return };
    match server {
        Stream::Plain(mut server) => {
            if server.write_all(&read_buf).await.is_ok() {
                join(io.into_inner(), server).await;
            }
        }
        Stream::Layered(mut server) => {
            if server.write_all(&read_buf).await.is_ok() {
                copy(io.into_inner(), server).await;
            }
        }
    }
}

pub(crate) async fn join(one: TcpStream, other: TcpStream) {
    copy(one, other).await;
}

async fn copy(mut one: impl Duplex, mut other: impl Duplex) {
    // Either side sees for itself that the connection has broken.
    let _ = copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER, BUFFER).await;
}
