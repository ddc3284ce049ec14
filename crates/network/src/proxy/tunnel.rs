//! Carrying bytes both ways between two connections, until both have ended.

use std::io;

use hyper::upgrade::{Parts, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};

/// The most that is held of each direction.
const CHUNK: usize = 32 << 10;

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
                let _ = copy_bidirectional_with_sizes(&mut io.into_inner(), &mut server, CHUNK, CHUNK).await;
            }
        }
    }
}

/// Either side sees for itself if the connection has broken.
pub(crate) async fn join(mut one: TcpStream, mut other: TcpStream) {
    let ((from_one, to_one), (from_other, to_other)) = (one.split(), other.split());
    let _ = tokio::try_join!(carry(from_one, to_other), carry(from_other, to_one));
}

async fn carry(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    loop {
        let count = from.read(&mut buffer).await?;
        if count == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..count]).await?;
        #[cfg(target_os = "linux")]
        if count == CHUNK {
            super::splice::while_flowing(from.as_ref(), to.as_ref()).await?;
        }
    }
}
