//! Keeping one process's calls to a cluster at a pace that it can bear.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::lock;

/// Twenty calls a second, after a burst of fifty.
const BETWEEN_CALLS: Duration = Duration::from_millis(50);
const BURST: u32 = 50;

/// Holds the time by which all calls so far would have been made at the steady pace.
#[derive(Default)]
pub(super) struct Pace(Mutex<Option<Instant>>);

impl Pace {
    pub(super) async fn wait(&self) {
        tokio::time::sleep(self.book(Instant::now())).await;
    }

    /// How long a call that comes `now` has to wait.
    fn book(&self, now: Instant) -> Duration {
        let mut caught_up = lock(&self.0);
        let due = caught_up.map_or(now, |at| at.max(now)) + BETWEEN_CALLS;
        *caught_up = Some(due);
        (due - now).saturating_sub(BETWEEN_CALLS * BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_in_step() {
        let (pace, now) = (Pace::default(), Instant::now());
        let waits = Vec::from_iter((0..BURST + 2).map(|_| pace.book(now)));
        assert_eq!(waits[BURST as usize - 1..], [Duration::ZERO, BETWEEN_CALLS, BETWEEN_CALLS * 2]);
        assert_eq!(pace.book(now + Duration::from_secs(3)), Duration::ZERO);
    }
}
