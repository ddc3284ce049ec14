//! Asking operations to stop.

use std::sync::Arc;
use std::task::Poll;

use tokio::sync::watch;

/// A request to stop, usually raised on a signal. Agents are stopped, and their work is captured and kept.
#[derive(Clone, Debug, Default)]
pub struct Interrupt {
    is_raised: Arc<watch::Sender<bool>>,
    /// Raising any of these counts as raising this one.
    causes: Vec<Interrupt>,
}

impl Interrupt {
    /// Asks every operation that obeys this interrupt to stop. It stays raised.
    pub fn raise(&self) {
        self.is_raised.send_replace(true);
    }

    /// Whether a stop has been asked for.
    pub fn is_raised(&self) -> bool {
        *self.is_raised.borrow() || self.causes.iter().any(Self::is_raised)
    }

    /// A new interrupt that is raised along with any of `causes`. Raising it leaves them as they are.
    pub(crate) fn following(causes: impl IntoIterator<Item = Self>) -> Self {
        Self { is_raised: Arc::default(), causes: Vec::from_iter(causes) }
    }

    /// Completes once the interrupt is raised.
    pub async fn raised(&self) {
        let mut own = self.is_raised.subscribe();
        let mut own = std::pin::pin!(own.wait_for(|is_raised| *is_raised));
        let mut causes: Vec<_> = self.causes.iter().map(|cause| Box::pin(cause.raised())).collect();
        std::future::poll_fn(|task| {
            let is_raised = own.as_mut().poll(task).is_ready()
                || causes.iter_mut().any(|cause| cause.as_mut().poll(task).is_ready());
            if is_raised { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

/// Raises its interrupt when it is dropped, as it is with a future that holds it.
pub(crate) struct RaiseOnDrop(pub(crate) Interrupt);

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.raise();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_interrupt_follows_its_causes_and_does_not_raise_them() {
        let all = Interrupt::default();
        let one = Interrupt::following([all.clone()]);
        let other = Interrupt::following([Interrupt::default(), all.clone()]);
        one.raise();
        assert!(one.is_raised() && !all.is_raised() && !other.is_raised());
        tokio::join!(biased; other.raised(), async { all.raise() });
        assert!(other.is_raised());
    }
}
