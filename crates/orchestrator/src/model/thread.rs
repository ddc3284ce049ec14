//! Running blocking work from async code.

use std::io;

use tokio::runtime::Handle;

/// Runs `work` on a new thread, inside the caller's runtime and tracing span. Once begun, the work
/// goes on if the future is dropped.
///
/// Not on tokio's blocking pool: our work waits for locks and for other work, and a full pool would deadlock.
pub(crate) async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let runtime = Handle::try_current().map_err(io::Error::other)?;
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let span = tracing::Span::current();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("strawpot".to_owned()).spawn(move || {
        let _in_runtime = runtime.enter();
        let result = tracing::dispatcher::with_default(&subscriber, move || span.in_scope(work));
        // The caller may no longer be waiting.
        let _ = sender.send(result);
    })?;
    receiver.await.map_err(|_| io::Error::other("a thread panicked"))
}
