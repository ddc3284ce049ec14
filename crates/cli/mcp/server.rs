//! The protocol's side of a call: progress, cancelling, the time limit, and the form of a result.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anstream::adapter::strip_str;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, Value, json};
use strawpot_orchestrator::{Event, Frontend, Interrupt, Orchestrator};
use tokio::sync::RwLock;
use tokio::time::{Instant, interval_at, sleep};

use super::calls::Caller;
use super::catalog::{self, Call};
use super::paging::Page;
use crate::failure::Failure;
use crate::text::clipped;
use crate::{supervisors, ui};

/// Codex gives up on a call after 60 s. One that takes longer than this goes on after its answer.
const TIME_LIMIT: Duration = Duration::from_secs(44);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const MOST_NOTES: usize = 6;
const LONGEST_NOTE: usize = 500;

#[derive(Clone)]
pub(super) struct Server {
    strawpot: Orchestrator,
    lead: Option<String>,
    hung_up: Interrupt,
    /// Each call shares it for as long as it runs.
    busy: Arc<RwLock<()>>,
}

impl Server {
    pub(super) fn new(strawpot: Orchestrator, lead: Option<String>, hung_up: Interrupt) -> Self {
        Self { strawpot, lead, hung_up, busy: Arc::default() }
    }

    /// Waits for the calls that have gone on after their answers, or after the client has left.
    pub(super) async fn finish_calls(&self) {
        drop(self.busy.write().await);
    }

    async fn carry_out(
        &self,
        call: Call,
        notes: &Arc<Notes>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Page, Failure> {
        let cancelled = Interrupt::default();
        let caller = Caller {
            strawpot: self.strawpot.with_frontend(notes.clone()).with_interrupt(cancelled.clone()),
            lead: self.lead.clone(),
            notes: notes.clone(),
            hung_up: self.hung_up.clone(),
        };
        let busy = self.busy.clone().read_owned().await;
        let running = tokio::spawn(async move {
            let result = caller.call(call).await;
            supervisors::start_maintenance_if_due(&caller.strawpot).await;
            drop(busy);
            result
        });
        tokio::select! {
            result = running => result.map_err(std::io::Error::other)?,
            () = context.ct.cancelled() => {
                cancelled.raise();
                Err(strawpot_orchestrator::Error::Interrupted.into())
            }
            () = sleep(TIME_LIMIT) => {
                notes.add("This takes long, and goes on in the background. Do not ask again: `wait` with its id tells how it ends.");
                Ok(Page { value: json!({ "unfinished": true }), next_cursor: None })
            }
            never = report_progress(notes, context) => match never {},
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("strawpot", env!("CARGO_PKG_VERSION")))
            .with_instructions(catalog::instructions(self.lead.is_some()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalog::tools(self.lead.is_some())))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !catalog::has_tool(&request.name) {
            return Err(ErrorData::invalid_params(
                format!("There is no tool {:?}", clipped(&request.name, 64)),
                None,
            ));
        }
        let notes = Arc::new(Notes::default());
        let call = json!({ "name": request.name, "arguments": request.arguments.unwrap_or_default() });
        // As a result and not as an error of the protocol, so that the model gets to read it.
        let result = match serde_json::from_value(call) {
            Ok(call) => self.carry_out(call, &notes, &context).await,
            Err(error) => Err(Failure::usage("usage", clipped(&error.to_string(), LONGEST_NOTE))),
        };
        Ok(match result {
            Ok(page) => answer(page, &notes),
            Err(failure) => CallToolResult::structured_error(for_agent(failure).to_json()),
        }
        .into())
    }
}

/// Tells a client that has asked for it what the call is doing.
async fn report_progress(notes: &Notes, context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    let began = Instant::now();
    let mut ticks = interval_at(began + PROGRESS_EVERY, PROGRESS_EVERY);
    loop {
        let seconds = (ticks.tick().await - began).as_secs_f64().round();
        let mut progress = ProgressNotificationParam::new(token.clone(), seconds);
        progress.message = ui::lock(&notes.doing).clone();
        let _ = context.peer.notify_progress(progress).await;
    }
}

/// The command's JSON. An object also has the notes and the cursor; after a list, they are a second text.
fn answer(Page { mut value, next_cursor }: Page, notes: &Notes) -> CallToolResult {
    let notes = std::mem::take(&mut *ui::lock(&notes.said));
    let mut more = Map::new();
    more.extend((!notes.is_empty()).then(|| ("notes".to_owned(), notes.into())));
    more.extend(next_cursor.map(|cursor| ("next_cursor".to_owned(), cursor.into())));
    if let Some(fields) = value.as_object_mut() {
        fields.append(&mut more);
        return CallToolResult::structured(value);
    }
    let texts = [value].into_iter().chain((!more.is_empty()).then(|| Value::from(more)));
    CallToolResult::success(texts.map(|value| ContentBlock::text(value.to_string())).collect())
}

/// An agent that has a shell must not take it that trust or force are its own to give.
fn for_agent(mut failure: Failure) -> Failure {
    if ["untrusted", "incomplete_capture"].contains(&failure.code) {
        failure.hint = failure.hint.map(|hint| format!("Only the user may decide this. Tell them: {hint}"));
    }
    failure.details.truncate(MOST_NOTES);
    failure.details.iter_mut().for_each(|line| *line = clipped(&strip_str(line).to_string(), LONGEST_NOTE));
    failure
}

/// What a command would have said on stderr.
#[derive(Default)]
pub(super) struct Notes {
    said: Mutex<Vec<String>>,
    doing: Mutex<Option<String>>,
}

impl Notes {
    /// Only the latest are kept.
    pub(super) fn add(&self, text: &str) {
        let mut said = ui::lock(&self.said);
        said.push(clipped(text, LONGEST_NOTE));
        if said.len() > MOST_NOTES {
            said.remove(0);
        }
    }

    pub(super) fn set_doing(&self, text: &str) {
        *ui::lock(&self.doing) = Some(clipped(text, LONGEST_NOTE));
    }
}

impl Frontend for Notes {
    fn event(&self, event: &Event<'_>) {
        match (event, ui::describe(event)) {
            (Event::Notice(notice), _) => self.add(&notice.to_string()),
            (_, Some(text)) => self.set_doing(&strip_str(&text).to_string()),
            _ => {}
        }
    }
}
