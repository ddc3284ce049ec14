//! Moving a large transfer from one socket to another inside the kernel, which saves copying it twice.

use std::io;
use std::time::Duration;

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const PIPE_SIZE: usize = 256 << 10;
/// All of a user's pipes share one allowance, past which each new one is tiny. So we have only a few.
static PIPES: Semaphore = Semaphore::const_new(16);
/// After this long without data, the pipe is left to another transfer.
const PAUSE: Duration = Duration::from_millis(100);

/// Returns when `from` pauses or ends, or at once if no pipe is to be had. Nothing is then left on the way.
pub(super) async fn while_flowing(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let Ok(_turn) = PIPES.try_acquire() else { return Ok(()) };
    let Ok((reader, writer)) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) else { return Ok(()) };
    let _ = fcntl_setpipe_size(&writer, PIPE_SIZE);
    let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
    loop {
        let fill =
            from.async_io(Interest::READABLE, || Ok(splice(from, None, &writer, None, PIPE_SIZE, flags)?));
        let mut in_pipe = timeout(PAUSE, fill).await.unwrap_or(Ok(0))?;
        if in_pipe == 0 {
            return Ok(());
        }
        while in_pipe > 0 {
            in_pipe -= to
                .async_io(Interest::WRITABLE, || Ok(splice(&reader, None, to, None, in_pipe, flags)?))
                .await?;
        }
    }
}
