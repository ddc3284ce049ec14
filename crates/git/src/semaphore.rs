//! A first-come-first-served semaphore for blocking threads.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub(crate) struct Semaphore(Mutex<State>);

struct State {
    /// Zero whenever anyone waits, so that a newcomer cannot overtake the queue.
    free: usize,
    /// Each waiter sleeps on a signal of its own, so that a release wakes only one thread.
    waiters: VecDeque<Arc<OnceLock<()>>>,
}

/// Dropping a permit hands it to the thread that has waited longest.
pub(crate) struct Permit<'a> {
    semaphore: &'a Semaphore,
    /// `None` if a permit was free at once.
    pub(crate) waited: Option<Duration>,
}

impl Semaphore {
    pub(crate) fn new(permits: usize) -> Self {
        Self(Mutex::new(State { free: permits, waiters: VecDeque::new() }))
    }

    /// Blocks until every earlier caller has had a permit, and one is free.
    pub(crate) fn acquire(&self) -> Permit<'_> {
        let mut state = self.state();
        if state.free > 0 {
            state.free -= 1;
            return Permit { semaphore: self, waited: None };
        }
        let granted = Arc::new(OnceLock::new());
        state.waiters.push_back(Arc::clone(&granted));
        drop(state);

        let queued_at = Instant::now();
        granted.wait();
        Permit { semaphore: self, waited: Some(queued_at.elapsed()) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.semaphore.state();
        match state.waiters.pop_front() {
            Some(granted) => _ = granted.set(()),
            None => state.free += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;

    #[test]
    fn holders_never_outnumber_the_permits() {
        let semaphore = Semaphore::new(3);
        let holders = AtomicUsize::new(0);
        thread::scope(|scope| {
            for _ in 0..32 {
                scope.spawn(|| {
                    for _ in 0..20 {
                        let _permit = semaphore.acquire();
                        assert!(holders.fetch_add(1, Ordering::SeqCst) < 3);
                        thread::yield_now();
                        holders.fetch_sub(1, Ordering::SeqCst);
                    }
                });
            }
        });
        assert_eq!(semaphore.state().free, 3);
    }

    #[test]
    fn waiters_are_served_in_order_and_cannot_be_overtaken() {
        const WAITERS: usize = 20;
        let semaphore = &Semaphore::new(1);
        let served = &Mutex::new(Vec::new());
        thread::scope(|scope| {
            let first = semaphore.acquire();
            assert_eq!(first.waited, None);
            for number in 0..WAITERS {
                scope.spawn(move || {
                    let permit = semaphore.acquire();
                    assert!(permit.waited.is_some());
                    served.lock().unwrap().push(number);
                });
                while semaphore.state().waiters.len() <= number {
                    thread::yield_now();
                }
            }
            drop(first);
            let _last = semaphore.acquire();
            assert_eq!(*served.lock().unwrap(), Vec::from_iter(0..WAITERS));
        });
    }
}
