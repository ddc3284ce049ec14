//! Spreading blocking work over threads.

use std::sync::{LazyLock, Mutex};
use std::thread;

/// How many cores this process may use. Cached, since the answer is read from several files.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// `items.map(work)`, on every core, for work that mostly asks the filesystem.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    on_threads(cores() + 1, items, work)
}

/// Uses at most `most` threads. The caller's is one of them, so the work gets done even if none can start.
pub(crate) fn on_threads<T: Sync, R: Send>(
    most: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = Mutex::new(items.iter().enumerate());
    let results = Mutex::new(Vec::new());
    let span = tracing::Span::current();
    let take_items = || {
        let _entered = span.enter();
        while let Some((index, item)) = next.lock().ok().and_then(|mut next| next.next()) {
            let result = work(item);
            let _ = results.lock().map(|mut results| results.push((index, result)));
        }
    };
    thread::scope(|scope| {
        for _ in 1..most.min(items.len()) {
            let _ = thread::Builder::new().spawn_scoped(scope, take_items);
        }
        take_items();
    });
    let mut results = results.into_inner().unwrap_or_default();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
