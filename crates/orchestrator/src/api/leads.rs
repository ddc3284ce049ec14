//! The operations that a lead's tool server needs, beside the others.

use std::path::PathBuf;

use super::orchestrator::Orchestrator;
use crate::agent::tools;
use crate::landing::forecast::Measure;
use crate::model::{Result, Session};
use crate::ops::send::Sent;
use crate::store::delegates;

/// Leads and their delegates. [`StartOptions::lead`](crate::StartOptions::lead) starts one of those.
impl Orchestrator {
    /// The sessions that the lead `name` has started, finished or not, oldest first.
    pub async fn delegates(&self, name: &str) -> Result<Vec<Session>> {
        self.run_on("delegates", name, |services, lead| {
            Ok(services.viewer.view_all(&delegates::of(services.store, lead)))
        })
        .await
    }

    /// As [`Self::forecast`], for those alone.
    pub async fn forecast_of_delegates(&self, name: &str, all: bool) -> Result<Vec<Session>> {
        self.run_on("forecast_of_delegates", name, move |services, lead| {
            let mut records = delegates::of(services.store, lead);
            records.retain(|record| all || !record.status.is_finished());
            Ok(services.viewer.view_with_forecast(services.forecaster, &records, Measure::Unfinished))
        })
        .await
    }

    /// As [`Self::send`], from the session's lead. A finished delegate only goes on if there is room for it.
    pub async fn send_as_lead(&self, name: &str, text: &str) -> Result<Sent> {
        let text = text.to_owned();
        self.run_on("send", name, move |services, record| {
            let lead = delegates::lead_of(services.store, record).filter(|_| record.status.is_finished());
            let _place = lead.map(|lead| services.leads.reserve_place(&lead)).transpose()?;
            services.sender.send(record, &text)
        })
        .await
    }

    /// The script that `STRAWPOT_MCP` names for the agent of a lead on this machine, while that runs.
    pub async fn tool_server_of(&self, name: &str) -> Result<Option<PathBuf>> {
        self.run_on("tool_server_of", name, |_, record| Ok(tools::script_on_host(record))).await
    }
}
