//! Passing our input on, and ceasing to read it the moment that the process ends.
//!
//! A plain blocking read could not be called off, and would take the user's answer to the next question.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

/// Our input, which is read until this is dropped.
pub(super) struct Stdin {
    pub(super) chunks: mpsc::Receiver<Vec<u8>>,
    _until_dropped: io::Result<PipeWriter>,
}

impl Stdin {
    pub(super) fn start() -> Self {
        let (sender, chunks) = mpsc::channel(16);
        let _until_dropped = io::pipe().and_then(|(called_off, until_dropped)| {
            std::thread::Builder::new().spawn(move || read(&called_off, &sender)).map(|_| until_dropped)
        });
        Self { chunks, _until_dropped }
    }
}

/// Returns at the end of the input. Dropping the future stops the reading.
pub async fn forward_stdin(input: &mut (impl AsyncWrite + Unpin)) {
    let mut stdin = Stdin::start();
    while let Some(chunk) = stdin.chunks.recv().await {
        if input.write_all(&chunk).await.is_err() || input.flush().await.is_err() {
            return;
        }
    }
    let _ = input.shutdown().await;
}

fn read(called_off: &PipeReader, chunks: &mpsc::Sender<Vec<u8>>) {
    let (stdin, mut buffer) = (io::stdin(), vec![0; 1 << 16]);
    loop {
        let mut watched =
            [called_off.as_fd(), stdin.as_fd()].map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN));
        let read = poll(&mut watched, PollTimeout::NONE).and_then(|_| match watched[0].any() {
            Some(false) => nix::unistd::read(&stdin, &mut buffer),
            _ => Ok(0),
        });
        match read {
            Err(Errno::EINTR | Errno::EAGAIN) => {}
            Ok(count @ 1..) if chunks.blocking_send(buffer[..count].to_vec()).is_ok() => {}
            _ => return,
        }
    }
}
