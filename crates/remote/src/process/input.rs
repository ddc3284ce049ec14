//! Giving a process our input and our terminal's size, each piece once, however often the connection breaks.

use std::convert::Infallible;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::signal::unix::Signal;
use tokio::sync::watch;

use super::stdin::{Stdin, forward_stdin};
use super::terminal::Terminal;
use crate::request::{Reply, Request};
use crate::{Channel, Fault, Remote};

pub(super) struct Feeder {
    remote: Remote,
    id: String,
    breaks: watch::Receiver<()>,
    reply: Option<Reply>,
}

fn size_order((rows, columns): (u16, u16)) -> Vec<u8> {
    format!("size {rows} {columns}\n").into()
}

async fn next_resize(resizes: &mut Option<Signal>) {
    match resizes {
        Some(resizes) => drop(resizes.recv().await),
        None => std::future::pending().await,
    }
}

impl Feeder {
    pub(super) fn new(remote: &Remote, id: &str, breaks: watch::Receiver<()>) -> Self {
        Self { remote: remote.clone(), id: id.to_owned(), breaks, reply: None }
    }

    /// `resizes` is set for a terminal. With `redraws`, the process is first made to draw its screen again.
    pub(super) async fn feed(mut self, mut resizes: Option<Signal>, redraws: bool) -> Infallible {
        let mut stdin = Stdin::start();
        let (rows, columns) = Terminal::size();
        let sizes = [redraws.then_some((rows, columns.saturating_sub(1))), Some((rows, columns))];
        for size in sizes.into_iter().flatten().filter(|_| resizes.is_some()).collect::<Vec<_>>() {
            self.order(&size_order(size)).await;
        }
        loop {
            let mut chunks = Vec::new();
            let order = tokio::select! {
                () = next_resize(&mut resizes) => size_order(Terminal::size()),
                count = stdin.chunks.recv_many(&mut chunks, 16) => match (count, chunks.concat()) {
                    (0, _) => break,
                    (_, bytes) => [format!("data {} {}\n", uuid::Uuid::new_v4(), bytes.len()).into(), bytes].concat(),
                },
            };
            self.order(&order).await;
        }
        // A terminal's input only ends when its window is closed, and the process is to outlive that.
        if resizes.is_none() {
            self.order(b"end\n").await;
        }
        drop(self);
        std::future::pending().await
    }

    async fn order(&mut self, order: &[u8]) {
        loop {
            let Self { remote, id, breaks, reply } = self;
            let answered = tokio::select! {
                biased;
                Ok(()) = breaks.changed() => None,
                answered = deliver(remote, id, reply.take(), order) => answered.ok(),
            };
            if answered.is_some() {
                return self.reply = answered;
            }
            self.reply = None;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

async fn deliver(remote: &Remote, id: &str, reply: Option<Reply>, order: &[u8]) -> Result<Reply, Fault> {
    let mut reply = match reply {
        Some(reply) => reply,
        None => {
            let request = Request::new(&[include_str!("../scripts/feed.sh")]).set("id", id);
            let mut reply = request.send(&*remote.link).await?;
            reply.next().await?;
            // The process may take any time to read its input.
            reply.silence_limit = Duration::MAX;
            reply
        }
    };
    reply.write(order).await?;
    reply.next().await.map(|_| reply)
}

/// For a terminal that the container's runtime provides: joins it to ours, until it ends or the connection does.
pub(super) async fn relay(
    Channel { mut input, mut output, mut resize }: Channel,
    mut terminal: Terminal,
    mut resizes: Signal,
) -> Terminal {
    let show = async {
        let (mut screen, mut buffer) = (tokio::io::stdout(), vec![0; 1 << 16]);
        while let Ok(count @ 1..) = output.read(&mut buffer).await {
            terminal.observe(&buffer[..count]);
            let _ = screen.write_all(&buffer[..count]).await.and(screen.flush().await);
        }
    };
    let follow_size = async {
        while resizes.recv().await.is_some() {
            let (rows, columns) = Terminal::size();
            resize(rows, columns);
        }
    };
    tokio::select! {
        () = show => {}
        _ = async { tokio::join!(forward_stdin(&mut input), follow_size) } => {}
    }
    terminal.restore_modes();
    terminal
}
