//! `strawpot mcp`: the commands that an agent may use, as the tools of an MCP server on stdio.
//!
//! `wire` reads and writes the lines, `server` speaks the protocol, `catalog` describes the tools, `calls`
//! carries them out, and `paging` cuts their results to size.

mod calls;
mod catalog;
mod paging;
mod server;
mod wire;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use strawpot_orchestrator::{Builder, Interrupt, Orchestrator};

use self::server::Server;
use self::wire::Wire;
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;

/// Inside a session, only a lead has tools, and its server runs outside.
pub(crate) async fn run(builder: Builder, directory: &Path, interrupt: Interrupt) -> Outcome {
    if let Some(script) = std::env::var_os("STRAWPOT_MCP") {
        return become_client(script.into());
    }
    let strawpot = builder.open(directory).await?;
    let around = match strawpot.session_at(directory).await? {
        Some(session) => session,
        None => return serve(strawpot, None, interrupt).await,
    };
    // A client may pass on none of its variables.
    match strawpot.tool_server_of(around.handle()).await? {
        Some(script) => become_client(script),
        None => Err(Failure {
            hint: Some(
                "A role with `delegate = true`, such as `lead`, gives an agent these tools.".to_owned(),
            ),
            ..Failure::usage("cannot_nest", format!("Session {} has no agent that may delegate", around.id))
        }),
    }
}

fn become_client(script: PathBuf) -> Outcome {
    Err(Command::new("/bin/sh").arg(script).exec().into())
}

/// Serves until stdin ends. For a `lead`, the tools reach only its delegates.
pub(crate) async fn serve(strawpot: Orchestrator, lead: Option<String>, interrupt: Interrupt) -> Outcome {
    let hung_up = Interrupt::default();
    let server = Server::new(strawpot, lead, hung_up.clone());
    let serving = async {
        match server.clone().serve(Wire::on_stdio(hung_up)).await {
            Ok(running) => running.waiting().await.map(drop).map_err(std::io::Error::other),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(std::io::Error::other(error)),
        }
    };
    let served = tokio::select! {
        served = serving => served,
        () = interrupt.raised() => Ok(()),
    };
    server.finish_calls().await;
    Ok(served.map(|()| Code::Done)?)
}
