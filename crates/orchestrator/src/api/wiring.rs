//! Putting the services together for one operation. Read downwards, this is the map of what uses what.

use super::installation::Installation;
use crate::agent::commands::Commands;
use crate::agent::launcher::Launcher;
use crate::agent::network::NetworkPolicy;
use crate::agent::rejoiner::Rejoiner;
use crate::agent::runner::Runner;
use crate::agent::tools::ToolProvider;
use crate::config::ConfigSources;
use crate::history::refs::WorkRefs;
use crate::landing::catch_up::CatchUp;
use crate::landing::forecast::Forecaster;
use crate::landing::land::Lander;
use crate::landing::leftovers::Leftovers;
use crate::landing::pull_request::ask::Asker;
use crate::landing::pull_request::publish::Publisher;
use crate::landing::pull_request::tracker::Tracker;
use crate::landing::target::Targets;
use crate::landing::verify::Verifier;
use crate::ops::detach::Detacher;
use crate::ops::discard::Discarder;
use crate::ops::enqueue::Enqueuer;
use crate::ops::exec::Executor;
use crate::ops::gc::Gc;
use crate::ops::merge::Merger;
use crate::ops::pick::Picker;
use crate::ops::pull_requests::PullRequests;
use crate::ops::resume::Resumer;
use crate::ops::review::Reviewer;
use crate::ops::run_queued::QueuedRunner;
use crate::ops::send::Sender;
use crate::ops::start::Starter;
use crate::ops::steps::admit::Admission;
use crate::ops::steps::delivery::Delivery;
use crate::ops::steps::expiry::Expiry;
use crate::ops::steps::finish::Finisher;
use crate::ops::steps::idle::IdleSessions;
use crate::ops::steps::leads::Leads;
use crate::ops::steps::maintenance::Maintenance;
use crate::ops::steps::notify::Notifier;
use crate::ops::steps::plan::Planner;
use crate::ops::steps::recovery::Recovery;
use crate::ops::steps::reopen::Reopener;
use crate::ops::steps::repair::Repairer;
use crate::ops::steps::run_agent::AgentSteps;
use crate::ops::steps::run_session::SessionRunner;
use crate::ops::steps::turns::Turns;
use crate::ops::steps::view::Viewer;
use crate::ops::steps::watch::Watcher;
use crate::ops::stop::Stopper;
use crate::ops::sync::Syncer;
use crate::ops::undo::Undoer;
use crate::ops::verify::Checker;
use crate::project::{Home, Project};
use crate::store::{Locks, Queues, Store, Waiter};
use crate::strategy::Strategies;
use crate::workspace::capture::Capturer;
use crate::workspace::changes::LiveChanges;
use crate::workspace::gate_provider::GateProvider;
use crate::workspace::isolation::Isolation;
use crate::workspace::provider::Provider;

/// What the methods of [`Orchestrator`](super::Orchestrator) choose from. It never leaves this folder:
/// each operation and service is given only the parts that it needs, and keeps them private.
pub(super) struct Services<'a> {
    pub(super) project: &'a Project,
    pub(super) home: &'a Home,
    pub(super) strategies: &'a Strategies,
    pub(super) config_sources: ConfigSources<'a>,
    pub(super) waiter: &'a Waiter,
    /// For operations that only watch: it also gives up when the caller drops the operation's future.
    pub(super) until_dropped: &'a Waiter,
    pub(super) store: &'a Store,
    pub(super) locks: &'a Locks<'a>,
    pub(super) isolation: &'a Isolation<'a>,
    pub(super) changes: &'a LiveChanges<'a>,
    pub(super) forecaster: &'a Forecaster<'a>,
    pub(super) viewer: &'a Viewer<'a>,
    pub(super) recovery: &'a Recovery<'a>,
    pub(super) idle_sessions: &'a IdleSessions<'a>,
    pub(super) watcher: &'a Watcher<'a>,
    pub(super) leads: &'a Leads<'a>,
    pub(super) maintenance: &'a Maintenance<'a>,
    pub(super) planner: &'a Planner<'a>,

    pub(super) starter: &'a Starter<'a>,
    pub(super) enqueuer: &'a Enqueuer<'a>,
    pub(super) queued_runner: &'a QueuedRunner<'a>,
    pub(super) detacher: &'a Detacher<'a>,
    pub(super) executor: &'a Executor<'a>,
    pub(super) resumer: &'a Resumer<'a>,
    pub(super) sender: &'a Sender<'a>,
    pub(super) stopper: &'a Stopper<'a>,
    pub(super) merger: &'a Merger<'a>,
    pub(super) discarder: &'a Discarder<'a>,
    pub(super) picker: &'a Picker<'a>,
    pub(super) undoer: &'a Undoer<'a>,
    pub(super) checker: &'a Checker<'a>,
    pub(super) syncer: &'a Syncer<'a>,
    pub(super) pull_requests: &'a PullRequests<'a>,
    pub(super) gc: &'a Gc<'a>,
}

/// The services only hold references, so making all of them costs next to nothing.
pub(super) fn with_services<T>(
    installation: &Installation,
    project: &Project,
    home: &Home,
    waiter: &Waiter,
    until_dropped: &Waiter,
    work: impl FnOnce(&Services<'_>) -> T,
) -> T {
    let Installation { strategies, drivers, forges, config_inputs, .. } = installation;
    let reporter = &project.reporter;
    let config_sources = ConfigSources::new(config_inputs, project, home);

    // store and history
    let store = &Store::new(home.clone(), waiter.clone(), reporter.clone());
    let locks = &Locks::new(home, store, waiter, reporter);
    let queues = &Queues::new(home, waiter, reporter);
    let work_refs = &WorkRefs::new(project, home);

    // workspace
    let isolation = &Isolation::new(strategies, project, config_sources, waiter);
    let provider = &Provider::new(project, home, isolation);
    let gate_provider = &GateProvider::new(project, home, store, isolation, provider);
    let capturer = &Capturer::new(project, isolation, store, queues, work_refs);
    let changes = &LiveChanges::new(project, isolation, store, locks);

    // agent
    let network = &NetworkPolicy::new(project, config_sources);
    let launcher = &Launcher::new(project, config_sources, drivers, isolation, network);
    let tool_provider = &ToolProvider::new(project, home, config_sources, isolation, waiter);
    let runner = &Runner::new(project, home, isolation, launcher, network, tool_provider, waiter);
    let rejoiner = &Rejoiner::new(reporter, isolation, launcher, runner, waiter);
    let commands = &Commands::new(project, isolation, runner);

    // landing
    let leftovers = &Leftovers::new(home, waiter, store, locks, isolation, gate_provider, commands);
    let verifier =
        &Verifier::new(project, home, config_sources, isolation, gate_provider, leftovers, runner, commands);
    let targets = &Targets::new(project, home, store, isolation);
    let catch_up = &CatchUp::new(project, home, store, isolation, capturer, work_refs);
    let lander = &Lander::new(project, work_refs, queues, leftovers, verifier, targets, waiter);
    let asker = &Asker::new(project, forges);
    let tracker = &Tracker::new(project, catch_up, asker);
    let publisher = &Publisher::new(project, forges, work_refs, tracker, verifier, waiter);
    let forecaster = &Forecaster::new(project, changes);

    // ops/steps
    let viewer = &Viewer::new(project, config_sources, store, queues, isolation);
    let notifier = &Notifier::new(project, config_sources, waiter, viewer);
    let finisher = &Finisher::new(project, store, isolation, provider, capturer, commands);
    let recovery = &Recovery::new(
        project, isolation, provider, rejoiner, leftovers, capturer, catch_up, finisher, notifier,
    );
    let idle_sessions = &IdleSessions::new(project, store, locks, isolation, recovery);
    let watcher = &Watcher::new(home, store, locks, isolation, recovery);
    let leads = &Leads::new(store, locks, isolation, changes, capturer, recovery);
    let expiry = &Expiry::new(project, store, locks, waiter, isolation, capturer, finisher);
    let maintenance = &Maintenance::new(home, expiry);
    let planner = &Planner::new(project, home, config_sources, store, isolation, changes, leads, forges);
    let admission = &Admission::new(project, home, locks, provider, maintenance, leads);
    let reopener = &Reopener::new(
        project, isolation, waiter, watcher, work_refs, provider, capturer, catch_up, tracker, finisher,
    );
    let agent_steps = &AgentSteps::new(
        project, isolation, runner, rejoiner, commands, capturer, finisher, notifier, recovery, leads,
    );
    let delivery = &Delivery::new(
        project, store, work_refs, capturer, catch_up, leads, lander, publisher, finisher, notifier, viewer,
    );
    let repairer =
        &Repairer::new(project, launcher, waiter, capturer, catch_up, tracker, agent_steps, delivery, viewer);
    let session_runner = &SessionRunner::new(queues, agent_steps, delivery, repairer, viewer);
    let turns = &Turns::new(waiter, launcher, reopener, session_runner, notifier);

    // ops
    let resumer =
        &Resumer::new(project, isolation, launcher, idle_sessions, asker, reopener, session_runner, turns);
    let reviewer =
        &Reviewer::new(project, store, planner, admission, provider, agent_steps, finisher, viewer);
    let stopper = &Stopper::new(reporter, store, locks, isolation, capturer, finisher, leads, viewer);
    let merger = &Merger::new(project, waiter, idle_sessions, capturer, delivery, notifier, viewer);
    let discarder = &Discarder::new(project, store, idle_sessions, capturer, finisher, viewer);
    work(&Services {
        project,
        home,
        strategies,
        config_sources,
        waiter,
        until_dropped,
        store,
        locks,
        isolation,
        changes,
        forecaster,
        viewer,
        recovery,
        idle_sessions,
        watcher,
        leads,
        maintenance,
        planner,
        starter: &Starter::new(project, waiter, planner, admission, provider, session_runner, turns, viewer),
        enqueuer: &Enqueuer::new(project, waiter, planner, admission, provider, viewer),
        queued_runner: &QueuedRunner::new(
            project,
            launcher,
            locks,
            waiter,
            watcher,
            provider,
            session_runner,
            finisher,
            turns,
            resumer,
            notifier,
        ),
        detacher: &Detacher::new(home, store, locks, waiter, watcher, finisher, viewer),
        executor: &Executor::new(
            project,
            config_sources,
            locks,
            isolation,
            launcher,
            runner,
            notifier,
            idle_sessions,
            reviewer,
        ),
        resumer,
        sender: &Sender::new(home, store, locks, waiter, isolation, idle_sessions, resumer, viewer),
        stopper,
        merger,
        discarder,
        picker: &Picker::new(reporter, store, merger, stopper, discarder, viewer),
        undoer: &Undoer::new(project, store, queues, targets, catch_up, idle_sessions, leads, viewer),
        checker: &Checker::new(project, store, work_refs, idle_sessions, capturer, leads, lander, viewer),
        syncer: &Syncer::new(
            project,
            work_refs,
            idle_sessions,
            capturer,
            leads,
            catch_up,
            tracker,
            delivery,
            finisher,
            viewer,
        ),
        pull_requests: &PullRequests::new(project, store, locks, asker, notifier, viewer),
        gc: &Gc::new(project, home, config_sources, strategies, store, waiter, expiry),
    })
}
