//! The `strawpot` command: arguments, prompts, rendering and exit codes.

mod args;
mod commands;
mod complete;
mod emulator;
mod examples;
mod failure;
mod foreground;
mod mcp;
mod outcome;
mod signals;
mod strategies;
mod supervisors;
mod text;
mod tmux;
mod transcript;
mod ui;
mod unseen;

use std::process::ExitCode;
use std::sync::Arc;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use crate::failure::Failure;
use crate::outcome::Code;
use crate::signals::Signals;
use crate::ui::Ui;

fn main() -> ExitCode {
    if let Some(ran) = strawpot_orchestrator::run_network_helper() {
        ran.as_ref().err().inspect(|error| ui::remark(&error.to_string()));
        return ran.map_or(Code::Failure, |()| Code::Done).into();
    }
    complete::answer_if_asked(args::public);
    let cli = match args::parse() {
        Ok(cli) => cli,
        Err(error) => return ui::usage::report(&error).into(),
    };
    if let args::Command::Maintenance | args::Command::AskForge { .. } = cli.command {
        // Out of reach of the terminal that started it, and of that terminal's end.
        let _ = nix::unistd::setsid();
    }
    start_logging(cli.verbose);
    let signals = Signals::default();
    let ui = Arc::new(Ui::new(cli.json, signals.interrupt.clone()));
    let result = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(Failure::from)
        .and_then(|runtime| {
            runtime.block_on(async {
                signals.listen_for(&cli.command)?;
                let builder = strategies::builder().frontend(ui.clone()).interrupt(signals.interrupt.clone());
                commands::run(cli, builder, &ui).await
            })
        });
    let code = result.unwrap_or_else(|failure| {
        ui.fail(&failure);
        failure.exit
    });
    signals.received().map_or(code, Code::Signal).into()
}

fn start_logging(verbosity: u8) {
    let filter = match verbosity {
        0 if std::env::var_os("RUST_LOG").is_none() => return,
        0 => EnvFilter::from_default_env(),
        1 => EnvFilter::new("strawpot=debug"),
        _ => EnvFilter::new("strawpot=trace"),
    };
    // Only ours, whatever is asked for: the Docker client logs requests, with a container's variables.
    let ours = filter_fn(|metadata| metadata.target().starts_with("strawpot"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_writer(std::io::stderr)
        // It would report a closed terminal to that terminal, and panic.
        .log_internal_errors(false)
        .finish()
        .with(ours)
        .init();
}
