//! The gateway's end of the connection to its relay. Nothing that comes from there is trusted.

use std::io;
use std::os::fd::OwnedFd;

use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{mpsc, oneshot};

use crate::wire::{Answer, IS_BUSY};

type Question = (u16, oneshot::Sender<Answer>);

/// Asks one question at a time, in a task of its own, so that an asker who gives up confuses no other.
#[derive(Clone)]
pub(super) struct Link(mpsc::Sender<Question>);

impl Link {
    /// Also returns the socket that listens on the proxy's port, in the sandbox.
    pub(super) async fn open(relay: std::os::unix::net::UnixStream) -> io::Result<(Self, TcpListener)> {
        relay.set_nonblocking(true)?;
        let relay = UnixStream::from_std(relay)?;
        let listener = TcpListener::from_std(socket_in(receive(&relay).await?)?.into())?;
        let (sender, questions) = mpsc::channel(1);
        tokio::spawn(ask_all(relay, questions));
        Ok((Self(sender), listener))
    }

    pub(super) async fn connect(&self, port: u16) -> Option<TcpStream> {
        let stream = TcpStream::from_std(socket_in(self.ask(port).await?).ok()?.into()).ok()?;
        stream.set_nodelay(true).ok().map(|()| stream)
    }

    pub(super) async fn is_busy(&self) -> bool {
        self.ask(IS_BUSY).await.is_some_and(|answer| answer.is_yes)
    }

    /// Returns once the relay has ended.
    pub(super) async fn lost(&self) {
        self.0.closed().await;
    }

    async fn ask(&self, port: u16) -> Option<Answer> {
        let (sender, answer) = oneshot::channel();
        self.0.send((port, sender)).await.ok()?;
        answer.await.ok()
    }
}

async fn ask_all(mut relay: UnixStream, mut questions: mpsc::Receiver<Question>) -> io::Result<()> {
    loop {
        let question = tokio::select! {
            question = questions.recv() => question,
            // Unasked, it can only have ended.
            _ = receive(&relay) => None,
        };
        let Some((port, asker)) = question else { return Ok(()) };
        relay.write_u16(port).await?;
        let _ = asker.send(receive(&relay).await?);
    }
}

async fn receive(relay: &UnixStream) -> io::Result<Answer> {
    relay.async_io(Interest::READABLE, || Answer::receive(relay)).await
}

fn socket_in(answer: Answer) -> io::Result<OwnedFd> {
    let socket = answer.socket.ok_or(io::ErrorKind::ConnectionRefused)?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    Ok(socket)
}
