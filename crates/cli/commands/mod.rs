//! One function for each command.

mod background;
mod diff;
mod doctor;
mod group;
mod hook;
mod inbox;
mod init;
mod inspect;
mod lookup;
mod manage;
mod manual;
mod merges;
mod pull_requests;
mod report;
mod review;
mod send;
mod settings;
mod start;
mod wait;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use strawpot_orchestrator::{AgentOptions, Builder, Orchestrator};

use crate::args::{Cli, Command, Program, Tool};
use crate::failure::Outcome;
use crate::outcome::Code;
use crate::ui::{self, Ui};
use crate::{complete, mcp, supervisors};

pub(crate) async fn run(cli: Cli, builder: Builder, ui: &Arc<Ui>) -> Outcome {
    let directory = cli.directory.unwrap_or_else(|| PathBuf::from("."));
    // These commands need no project, or must work where none can be opened.
    match cli.command {
        Command::Hook { tool: Tool::Claude } => return hook::claude(builder, &directory, ui).await,
        Command::Inbox { clear } => return inbox::inbox(builder, &directory, ui, clear).await,
        Command::Doctor => return doctor::run(builder, &directory, ui).await,
        Command::Completions { shell } => {
            ui::print_bytes(&complete::script(shell)?);
            return Ok(Code::Done);
        }
        Command::Mcp => return mcp::run(builder, &directory, ui.interrupt()).await,
        Command::Man { folder } => return manual::write(directory.join(folder)).await,
        _ => {}
    }
    let strawpot = builder.open(&directory).await?;
    let may_need_maintenance = cli.command.must_finish_cleanly();
    let outcome = dispatch(&strawpot, ui, cli.command, &directory).await;
    if may_need_maintenance {
        supervisors::start_maintenance_if_due(&strawpot).await;
    }
    outcome
}

/// Runs a command that needs an open project.
async fn dispatch(strawpot: &Orchestrator, ui: &Arc<Ui>, command: Command, directory: &Path) -> Outcome {
    match command {
        Command::Start { session, agent, detach, attempts, program } => {
            let options = session.options(agent.options(program, directory));
            start::start(strawpot, ui, options, attempts.map(usize::from), detach).await
        }
        Command::Team { team, dry_run, detach, session, agent, timeout, hosts } => {
            let mut options = session.options(AgentOptions::default());
            options.agent.agent = agent;
            options.agent.timeout = timeout;
            options.agent.allow_hosts = hosts.allow_host;
            if dry_run {
                group::team_plan(strawpot, ui, &team, options).await
            } else {
                group::team(strawpot, ui, &team, options, detach).await
            }
        }
        Command::Create { session, agent } => {
            let options = session.options(agent.options(Program::default(), directory));
            start::create(strawpot, ui, options).await
        }
        Command::Exec { id, agent, program } => {
            start::exec(strawpot, ui, id.as_deref(), agent.options(program, directory)).await
        }
        Command::Resume { id, fix, fresh, detach, landing, agent, program } => {
            let mut options = landing.options(agent.options(program, directory));
            (options.fix, options.fresh) = (fix, fresh);
            start::resume(strawpot, ui, &id, options, detach).await
        }
        Command::Send { id, text } => send::send(strawpot, ui, &id, text).await,
        Command::Stop { ids } => manage::stop(strawpot, ui, &ids).await,
        Command::Attach { id } => background::attach(strawpot, ui, &id).await,
        Command::Logs { id, follow } => background::logs(strawpot, ui, &id, follow).await,
        Command::Wait { ids, any } => wait::wait(strawpot, ui, &ids, any).await,
        Command::Watch => watch::run(strawpot, ui).await,
        Command::Compare { group } => group::compare(strawpot, ui, &group).await,
        Command::Pick { id, options } => group::pick(strawpot, ui, &id, options.options()).await,
        Command::Maintenance => background::run_maintenance(strawpot).await,
        Command::Supervise { id, terminal } => background::supervise(strawpot, &id, terminal).await,
        Command::ServeLead { id } => mcp::serve(strawpot.clone(), Some(id), ui.interrupt()).await,
        Command::RecordOutput { id, tty } => background::record_output(strawpot, &id, tty).await,
        Command::Undo { id } => manage::undo(strawpot, ui, id.as_deref()).await,
        Command::Merge { ids, all, only, options } => {
            let mut options = options.options();
            options.only = only;
            let ids = if all { manage::ready_to_land(strawpot, ui).await? } else { ids };
            manage::merge(strawpot, ui, &ids, options).await
        }
        Command::Sync { ids } => manage::sync(strawpot, ui, &ids).await,
        Command::Verify { id, verify, fresh } => review::verify(strawpot, ui, &id, verify, fresh).await,
        Command::Shell { id } => review::shell(strawpot, ui, &id).await,
        Command::Open { id } => review::open(strawpot, ui, &id).await,
        Command::AskForge { seconds } => pull_requests::ask(strawpot, seconds).await,
        Command::Discard { ids, force } => manage::discard(strawpot, ui, &ids, force).await,
        Command::Gc { dry_run } => manage::gc(strawpot, ui, dry_run).await,
        Command::Sessions { all, refresh } => inspect::sessions(strawpot, ui, all, refresh).await,
        Command::Show { id } => inspect::show(strawpot, ui, &id).await,
        Command::Diff(args) => diff::diff(strawpot, ui, args).await,
        Command::Path { id } => inspect::path(strawpot, ui, &id).await,
        Command::Init => init::init(strawpot, ui).await,
        Command::Config { schema: true, .. } => settings::schema(strawpot),
        Command::Config { role, .. } => settings::config(strawpot, ui, role.as_deref()).await,
        Command::Trust { revoke } => settings::trust(strawpot, ui, !revoke).await,
        // `run` has handled these before opening the project.
        Command::Hook { .. }
        | Command::Inbox { .. }
        | Command::Doctor
        | Command::Mcp
        | Command::Completions { .. }
        | Command::Man { .. } => Ok(Code::Done),
    }
}
