//! Holding an environment's processes still.

use std::pin::Pin;

use crate::model::StrategyResult;

/// See [`pause`](crate::IsolationStrategy::pause). The default is for when nothing was paused.
#[derive(Default)]
#[must_use]
pub struct Pause(Option<Pin<Box<dyn Future<Output = StrategyResult<()>> + Send>>>);

impl Pause {
    /// `ending` lets the processes go on. It is first polled when that is due.
    pub fn new(ending: impl Future<Output = StrategyResult<()>> + Send + 'static) -> Self {
        Self(Some(Box::pin(ending)))
    }

    pub(crate) async fn end(self) -> StrategyResult<()> {
        let Some(ending) = self.0 else { return Ok(()) };
        ending.await
    }
}

impl std::fmt::Debug for Pause {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Pause")
    }
}
