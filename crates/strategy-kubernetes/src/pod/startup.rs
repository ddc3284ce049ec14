//! Learning that a pod has started, or why it has not.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use kube::api::{WatchEvent, WatchParams};
use serde_json::Value;
use strawpot_orchestrator::{StrategyError, StrategyResult};
use strawpot_remote::Link;
use tokio::io::AsyncReadExt;

use super::Pod;
use super::status::{self, Progress};
use crate::cluster::Kind;

/// How long a pod may take to start, or to find a node, before the session shows that it waits.
const QUIET_START: Duration = Duration::from_secs(15);
const QUIET_PLACING: Duration = Duration::from_secs(3);
/// For [`Pod::knock`]. A pod whose image is on its node starts within this span.
const FIRST_KNOCK: Duration = Duration::from_millis(450);
const BETWEEN_KNOCKS: Duration = Duration::from_millis(120);
const KNOCKS: usize = 6;

impl Pod {
    /// The new pod, if a command soon runs in it. Its node looks only once a second, and so says that later.
    pub(super) async fn knock(&self) -> Option<Value> {
        tokio::time::sleep(FIRST_KNOCK).await;
        for _ in 0..KNOCKS {
            let command = ["/bin/sh", "-c", "echo; read -r _"].map(str::to_owned);
            if let Ok(mut channel) = self.open(&command, false).await
                && channel.output.read_u8().await.is_ok_and(|byte| byte == b'\n')
            {
                return self.cluster.pod(&self.plan.name).await.ok()?;
            }
            tokio::time::sleep(BETWEEN_KNOCKS).await;
        }
        None
    }

    /// The pod once it runs or has failed, or else as it is when the wait should be shown.
    pub(super) async fn watch_start(&self) -> StrategyResult<Option<Value>> {
        let options =
            WatchParams::default().fields(&format!("metadata.name={}", self.plan.name)).disable_bookmarks();
        let request = kube::core::Request::new(Kind::Pod.path(&self.plan.address.namespace));
        let request = request.watch(&options, "").map_err(StrategyError::other)?;
        let watch = |client: kube::Client| {
            let request = request.clone();
            async move {
                let (began, mut latest) = (tokio::time::Instant::now(), None);
                let mut events = client.request_events::<Value>(request).await?.boxed();
                loop {
                    let limit = match status::progress_of(latest.as_ref()) {
                        Progress::Starting => QUIET_START,
                        Progress::Unplaced(_) => QUIET_PLACING,
                        _ => return Ok(latest),
                    };
                    match tokio::time::timeout_at(began + limit, events.try_next())
                        .await
                        .unwrap_or(Ok(None))?
                    {
                        Some(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => latest = Some(pod),
                        Some(WatchEvent::Deleted(_)) => return Ok(None),
                        _ => return Ok(latest),
                    }
                }
            }
        };
        let watched =
            self.cluster.contact().persist(|| self.cluster.call_once("watch the pod", |_| false, watch));
        Ok(watched.await?.unwrap_or_default())
    }
}
