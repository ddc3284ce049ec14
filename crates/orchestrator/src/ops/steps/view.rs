//! From a record to the [`Session`] that callers see.

use std::collections::BTreeMap;

use derive_new::new;
use strawpot_fs::in_parallel;
use strawpot_network::gateway::blocked_hosts;

use crate::config::{ConfigSources, frozen};
use crate::history::message::Messages;
use crate::landing::forecast::{self, Forecaster, Measure};
use crate::landing::{choice, places};
use crate::model::{
    AgentRun, Attention, Exit, Forecast, NetworkAccess, Protection, PullRequestStatus, Reason, Session,
    State, Usage,
};
use crate::project::Project;
use crate::store::agent_runs::{self, AgentEntry};
use crate::store::{ForgeCache, Mailbox, Queues, Record, Store, delegates};
use crate::workspace::isolation::Isolation;

/// Describes sessions. It changes nothing.
#[derive(new)]
pub(crate) struct Viewer<'a> {
    project: &'a Project,
    config_sources: ConfigSources<'a>,
    store: &'a Store,
    queues: &'a Queues<'a>,
    isolation: &'a Isolation<'a>,
}

impl Viewer<'_> {
    pub(crate) fn view(&self, record: &Record) -> Session {
        let Record { status, start, captured, landings, runs, environment, .. } = record;
        let blocker = status.blocker();
        let (allowed_hosts, blocked_hosts) = self.hosts(record);
        let entries: Vec<_> = agent_runs::list(record).collect();
        let agents: Vec<_> = entries.iter().map(|entry| self.view_run(record, entry)).collect();
        let running = entries.iter().zip(&agents).filter(|(_, run)| run.running).map(|(entry, _)| entry);
        // Of several agents, one that needs the user speaks for the session.
        let speaker = running.max_by_key(|entry| (entry.awaits_user(), entry.report.activity.is_some()));
        let last_own = entries.iter().rfind(|entry| !entry.is_guest);
        let may_speak = |entry: &&AgentEntry| !entry.is_guest || last_own.is_none();
        let mut latest_first = speaker.into_iter().chain(entries.iter().rev().filter(may_speak)).peekable();
        let spoke_in_last_run = latest_first.peek().is_some_and(|entry| entry.report.last_message.is_some());
        let cache = ForgeCache::of(record);
        let pull_request_status = cache.status(record);
        let repository = self.project.repository();
        let usage = agent_runs::total_usage(&entries);
        let is_seen_to = delegates::above(self.store, record).iter().any(can_see_to_delegates);
        Session {
            id: record.id.clone(),
            // A later session may have been given the name for its id, and is then the one that it finds.
            name: record.name.clone().filter(|name| !record.folder.with_file_name(name).exists()),
            uid: record.uid.clone(),
            archived: record.key != record.id,
            state: status.state(),
            reason: status.reason(),
            detail: status.detail().map(str::to_owned),
            attention: attention(record, speaker, pull_request_status.as_ref()).filter(|_| !is_seen_to),
            unseen: record.unseen_file().exists(),
            unsupervised: agent_runs::lacks_supervisor(record),
            agent: last_own.map(|entry| entry.name.clone()),
            activity: speaker.and_then(|entry| entry.report.activity),
            last_message: latest_first.find_map(|entry| entry.report.last_message.clone()),
            spoke_in_last_run,
            conversation: agent_runs::conversations(&entries).next().map(|(_, id)| id.to_owned()),
            usage: usage.known(),
            total_usage: record
                .has_delegated()
                .then(|| usage.plus(self.usage_below(record)))
                .and_then(Usage::known),
            refused_permissions: last_own.map(|entry| entry.report.refused.clone()).unwrap_or_default(),
            pending_messages: Mailbox::of(record).count(),
            interactive: match status.state() {
                State::Queued => runs.last.interactive,
                _ => last_own.is_some_and(|entry| entry.is_interactive),
            },
            project: record.origin.project_root.clone(),
            isolation: record.config.isolation.clone(),
            path: environment.path.clone(),
            has_environment: !status.environment_is_gone(),
            confined: environment.confine,
            private_repository: self.isolation.protection(record).ok() > Some(Protection::Files),
            network: environment.network,
            allowed_hosts,
            blocked_hosts,
            environment: BTreeMap::new(),
            branch: environment.branch.clone(),
            base: start.base,
            base_name: start.base_name.clone(),
            snapshot: start.snapshot,
            target: record.target.clone(),
            work: record.own_work(),
            exit_code: runs.exit.and_then(Exit::code),
            signal: runs.exit.and_then(Exit::signal),
            files_changed: captured.files_changed.clone(),
            conflicts: blocker.map(|blocker| blocker.conflicts.clone()).unwrap_or_default(),
            conflicts_with_checkout: blocker.is_some_and(|blocker| blocker.is_with_checkout),
            repair_unfinished: !record.repair.marked.is_empty(),
            sparse_paths: environment.sparse.clone(),
            out_of_scope: record.out_of_scope(),
            merge_strategy: choice::own(record),
            landed_by: landings.last().map(|landing| landing.strategy),
            landed_commit: landings.last().and_then(|landing| landing.commit),
            pull_request: landings.pull_request.clone().filter(|url| !url.is_empty()),
            pushed_to: landings.route().map(|route| route.branch.clone()),
            pull_request_status,
            forge_trouble: cache.trouble,
            commit_message: Messages::proposal(&entries),
            not_captured: captured.gaps.clone(),
            ignored_saved: captured.ignored_saved.clone(),
            ignored_caches: captured.ignored_caches.clone(),
            saved_refs: captured.strays.iter().map(|commit| record.stray_ref(*commit)).collect(),
            warnings: record.warnings.iter().map(ToString::to_string).collect(),
            task: runs.first_task.clone(),
            role: runs.last.role.clone(),
            read_only: record.read_only,
            parent: record.parent.as_ref().map(|parent| parent.uid.clone()),
            lead: record.lead().map(|lead| lead.id.clone()),
            group: record.group.as_ref().map(|group| group.name.clone()),
            attempt: record.is_attempt(),
            after: record.after.iter().map(|(id, _)| id.clone()).collect(),
            verified: repository.and_then(|repository| record.verdict(repository)),
            verify_failure: repository.and_then(|repository| record.verify_failure(repository)),
            seconds: (runs.total_time.as_secs_f64() * 1000.0).round() / 1000.0,
            forecast: Forecast::default(),
            port: record.port,
            agents,
            record: record.folder.clone(),
            landed_at: landings.last().map(|landing| landing.at),
            created_at: record.created_at,
            updated_at: record.updated_at,
        }
    }

    /// With what the strategy tells about the environment, and how far it is behind. That can take a moment.
    pub(crate) fn view_in_detail(&self, record: &Record) -> Session {
        let behind =
            self.project.repository().and_then(|repository| forecast::behind(repository, record).ok()?);
        let forecast = Forecast { behind, ..Forecast::default() };
        let mut session =
            Session { environment: self.isolation.describe(record), forecast, ..self.view(record) };
        self.note_places(std::slice::from_ref(record), std::slice::from_mut(&mut session));
        session
    }

    /// Each session, with its place in a landing queue.
    pub(crate) fn view_all(&self, records: &[Record]) -> Vec<Session> {
        let mut sessions = in_parallel(records, |record| self.view(record));
        self.note_places(records, &mut sessions);
        sessions
    }

    /// A session that is in line needs nothing of its user, whatever its record last said.
    fn note_places(&self, records: &[Record], sessions: &mut [Session]) {
        let mut places = places::find(self.queues, records);
        for (record, session) in records.iter().zip(sessions) {
            let Some(place) = places.remove(&record.key).filter(|_| !record.status.is_finished()) else {
                continue;
            };
            let forecast = &mut session.forecast;
            (forecast.queue_position, forecast.queue_stage) = (place.position, Some(place.stage));
            forecast.on_top_of = place.on_top_of;
            session.attention = None;
        }
    }

    /// Each session, with its changes as they are now and what landing them would meet.
    pub(crate) fn view_with_forecast(
        &self,
        forecaster: &Forecaster<'_>,
        records: &[Record],
        measure: Measure,
    ) -> Vec<Session> {
        let mut sessions = in_parallel(records, |record| self.view(record));
        for (session, outlook) in sessions.iter_mut().zip(forecaster.forecast(records, measure)) {
            session.forecast = outlook.forecast;
            if outlook.is_verdict_stale {
                (session.verified, session.verify_failure) = (None, None);
            }
            if let Some(files_changed) = outlook.files_changed {
                session.files_changed = files_changed;
            }
        }
        self.note_places(records, &mut sessions);
        sessions
    }

    fn usage_below(&self, lead: &Record) -> Usage {
        let below = delegates::below(self.store, lead);
        agent_runs::total_usage(&Vec::from_iter(below.iter().flat_map(agent_runs::list)))
    }

    /// The hosts that are allowed, and those that were refused.
    fn hosts(&self, record: &Record) -> (Vec<String>, Vec<String>) {
        let at_start = record.config.network.allow.clone();
        if record.environment.network != NetworkAccess::Allowlist {
            return (at_start, Vec::new());
        }
        let blocked = blocked_hosts(&record.blocked_hosts_file());
        // So that a long history does not read the config for each session.
        if record.status.is_finished() && blocked.is_empty() {
            return (at_start, blocked);
        }
        let allowed = frozen::allowed_hosts(self.config_sources, record.frozen_config());
        (allowed.map_or(at_start, |it| it.hosts), blocked)
    }

    fn view_run(&self, record: &Record, entry: &AgentEntry) -> AgentRun {
        AgentRun {
            running: self.isolation.is_running(record, entry),
            exit_code: entry.exit.and_then(Exit::code),
            signal: entry.exit.and_then(Exit::signal),
            name: entry.name.clone(),
            role: entry.role.clone(),
            started_at: entry.started_at,
        }
    }
}

/// A lead whose strawpot was killed may run on, but has lost its tools.
fn can_see_to_delegates(lead: &Record) -> bool {
    lead.state() == State::Queued || (lead.state() == State::Running && Mailbox::of(lead).has_reception())
}

/// `speaker` is the running agent that speaks for the session.
fn attention(
    record: &Record,
    speaker: Option<&AgentEntry>,
    pull_request: Option<&PullRequestStatus>,
) -> Option<Attention> {
    let pull_request = pull_request.filter(|_| record.has_pull_request());
    match (record.state(), record.status.reason()) {
        _ if speaker.is_some_and(AgentEntry::awaits_user) => Some(Attention::Waiting),
        (State::Kept, Some(Reason::Requested | Reason::Undone)) => Some(Attention::Ready),
        (State::Kept, _) => Some(Attention::Held),
        (State::Published, _) if pull_request.is_some_and(PullRequestStatus::needs_work) => {
            Some(Attention::Held)
        }
        (State::Published, _) if pull_request.is_some_and(PullRequestStatus::is_ready) => {
            Some(Attention::Ready)
        }
        (state, _) if state.is_finished() && record.unseen_file().exists() => Some(Attention::Finished),
        _ => None,
    }
}
