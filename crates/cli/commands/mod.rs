//! One function for each command.

mod background;
mod doctor;
mod group;
mod hook;
mod init;
mod inspect;
mod manage;
mod settings;

use std::path::PathBuf;

use strawpot_orchestrator::{Builder, Executed, Exit, Orchestrator, Session, State};

use crate::args::{Cli, Command, Program, Tool};
use crate::failure::Failure;
use crate::outcome::Code;
use crate::ui::{self, Ui, print_path, summary};

pub(crate) type Outcome = Result<Code, Failure>;

/// What every command works with.
struct App<'a> {
    strawpot: Orchestrator,
    ui: &'a Ui,
}

pub(crate) async fn run(cli: Cli, builder: Builder, ui: &Ui) -> Outcome {
    let directory = cli.directory.unwrap_or_else(|| PathBuf::from("."));
    // These need no project, or must work where none can be opened.
    match cli.command {
        Command::Hook { tool: Tool::Claude } => return hook::claude(builder, &directory, ui).await,
        Command::Doctor => return doctor::run(builder, &directory, ui).await,
        Command::Completions { shell } => {
            ui::print_bytes(&crate::complete::script(shell)?);
            return Ok(Code::Done);
        }
        Command::Man { folder } => return write_manual(directory.join(folder)).await,
        _ => {}
    }
    let app = App { strawpot: builder.open(&directory).await?, ui };
    let may_leave_chores = cli.command.must_finish_cleanly();
    let outcome = dispatch(&app, cli.command, directory).await;
    if may_leave_chores && app.strawpot.has_chores().await {
        // What is left, the next command or `gc` finds.
        let _ = app.in_background(&["chores"]);
    }
    outcome
}

async fn dispatch(app: &App<'_>, command: Command, directory: PathBuf) -> Outcome {
    let (strawpot, ui) = (&app.strawpot, app.ui);
    match command {
        Command::Start { session, agent, detach, attempts, program } => {
            let options = session.options(agent.options(program, &directory));
            let agents = group::agents_in(&options);
            match attempts.map(usize::from).or((agents.len() > 1).then_some(agents.len())) {
                Some(count) => app.attempts(options, count, agents, detach).await,
                None if detach => app.start_detached(options).await,
                None => app.report(&strawpot.start(options).await?).await,
            }
        }
        Command::Team { team, dry_run, detach, session, agent, timeout } => {
            let mut options = session.options(Default::default());
            (options.agent.agent, options.agent.timeout) = (agent, timeout);
            if dry_run { app.team_plan(&team, options).await } else { app.team(&team, options, detach).await }
        }
        Command::Create { session, agent } => {
            app.created(
                &strawpot.create(session.options(agent.options(Program::default(), &directory))).await?,
            )
            .await
        }
        Command::Exec { id, agent, program } => {
            app.executed(strawpot.exec(id.as_deref(), agent.options(program, &directory)).await?).await
        }
        Command::Resume { id, fix, landing, agent, program } => {
            let mut options = landing.options(agent.options(program, &directory));
            options.fix = fix;
            app.report(&strawpot.resume(&id, options).await?).await
        }
        Command::Stop { ids } => app.stop(&ids).await,
        Command::Attach { id } => app.attach(&id).await,
        Command::Logs { id, follow } => app.logs(&id, follow).await,
        Command::Wait { ids } => app.wait(&ids).await,
        Command::Watch => crate::watch::run(strawpot, ui).await,
        Command::Compare { group } => app.compare(&group).await,
        Command::Pick { id, options } => app.pick(&id, options.options()).await,
        Command::Chores => {
            let _ = rustix::process::nice(10);
            Ok(strawpot.do_chores().await.map(|()| Code::Done)?)
        }
        Command::Supervise { id, terminal } => app.supervise(&id, terminal).await,
        Command::RecordOutput { id } => {
            Ok(strawpot.record_output(&id, std::io::stdin()).await.map(|()| Code::Done)?)
        }
        Command::Undo { id } => app.report(&strawpot.undo(id.as_deref()).await?).await,
        Command::Merge { ids, options } => app.merge(&ids, options.options()).await,
        Command::Discard { ids, force } => app.discard(&ids, force).await,
        Command::Gc { dry_run } => app.gc(dry_run).await,
        Command::Sessions { all } => app.sessions(all).await,
        Command::Show { id } => app.show(&id).await,
        Command::Diff { id, stat } => app.diff(&id, stat).await,
        Command::Path { id } => app.path(&id).await,
        Command::Init => app.init().await,
        Command::Config { schema: true, .. } => {
            ui::print_json(&strawpot.config_schema());
            Ok(Code::Done)
        }
        Command::Config { role, .. } => app.config(role.as_deref()).await,
        Command::Trust { revoke } => app.trust(!revoke).await,
        Command::Hook { .. } | Command::Doctor | Command::Completions { .. } | Command::Man { .. } => {
            Ok(Code::Done)
        }
    }
}

async fn write_manual(folder: PathBuf) -> Outcome {
    let write = move || {
        std::fs::create_dir_all(&folder)?;
        clap_mangen::generate_to(<Cli as clap::CommandFactory>::command(), &folder)
    };
    tokio::task::spawn_blocking(write).await.map_err(std::io::Error::other)??;
    Ok(Code::Done)
}

impl App<'_> {
    /// Tells a person how the session ended. The URL of a pull request is an answer, so it goes to stdout.
    async fn summarize(&self, session: &Session) {
        let wanted = session.work.is_some() && session.state != State::Discarded && !self.ui.json;
        let changes = if wanted {
            self.strawpot.diffstat(session.handle(), false).await.unwrap_or_default()
        } else {
            Vec::new()
        };
        self.ui.status(&summary::ended(session, &changes));
        if let Some(url) =
            session.pull_request.as_ref().filter(|_| session.state == State::Published && !self.ui.json)
        {
            ui::answer(&crate::text::one_line(url));
        }
    }

    async fn report(&self, session: &Session) -> Outcome {
        self.summarize(session).await;
        if self.ui.json {
            ui::print_json(session);
        }
        Ok(Code::of(session))
    }

    async fn created(&self, session: &Session) -> Outcome {
        if session.state != State::Open || self.ui.json {
            return self.report(session).await;
        }
        self.ui.status(&summary::next_steps(session).unwrap_or_default());
        print_path(&session.path);
        Ok(Code::Done)
    }

    async fn executed(&self, executed: Executed) -> Outcome {
        let (exit, timed_out) = match executed {
            Executed::Child(session) => return self.report(&session).await,
            Executed::Shared { exit, timed_out } => (exit, timed_out),
            _ => return Ok(Code::Done),
        };
        if self.ui.json {
            ui::print_json(
                &serde_json::json!({ "exit_code": exit.code(), "signal": exit.signal(), "timed_out": timed_out }),
            );
        }
        Ok(match exit {
            _ if timed_out => {
                self.ui.status("The command ran out of time, and was stopped");
                Code::AgentFailed
            }
            Exit::Code(code) => Code::Passed(code),
            Exit::Signal(signal) => Code::Signal(signal),
        })
    }
}
