//! The processes that we start in the background: one to supervise each detached session, and those for upkeep.

use std::path::Path;
use std::process::{Command, Stdio};

use strawpot_orchestrator::{Dispatch, Orchestrator, Sent, Session};

use crate::failure::Failure;
use crate::tmux;
use crate::ui::relay::Journal;

/// Gives each queued session a supervisor in the background, and returns them once they have begun.
pub(crate) async fn hand_over(
    strawpot: &Orchestrator,
    queued: &[Session],
    terminal: bool,
) -> Result<Vec<Session>, Failure> {
    let program = std::env::current_exe()?;
    for session in queued {
        // What an earlier supervisor had to say is about a run that is over.
        let _ = tokio::fs::remove_file(Journal::path(session)).await;
        tmux::forget(session).await;
    }
    let caller = strawpot.clone();
    let supervisor = move |session: &Session| {
        if terminal {
            tmux::supervisor(session, &program, &caller)
        } else {
            own_command(&program, &caller, &["supervise", session.handle()])
        }
    };
    Ok(strawpot.detach(queued, supervisor).await?)
}

/// If the session's agent has gone on elsewhere since its strawpot died, gives it a new supervisor.
pub(crate) async fn adopt(strawpot: &Orchestrator, session: &Session) -> Result<(), Failure> {
    if session.unsupervised {
        let terminal = session.interactive && session.state.is_underway() && tmux::is_installed().await;
        hand_over(strawpot, std::slice::from_ref(session), terminal).await?;
    }
    Ok(())
}

/// Waits for the session's end, or with `until_needed` for its agent to need the user, whoever dies meanwhile.
pub(crate) async fn see_through(
    strawpot: &Orchestrator,
    name: &str,
    until_needed: bool,
) -> Result<Session, Failure> {
    loop {
        let session =
            if until_needed { strawpot.wait_until_needed(name).await? } else { strawpot.wait(name).await? };
        if !session.unsupervised {
            return Ok(session);
        }
        adopt(strawpot, &session).await?;
    }
}

/// Sends `text`, and starts a supervisor if the session had ended.
pub(crate) async fn deliver(strawpot: &Orchestrator, name: &str, text: &str) -> Result<Sent, Failure> {
    let session = strawpot.session(name).await?;
    if session.state.is_underway() {
        adopt(strawpot, &session).await?;
    }
    hand_over_if_resumed(strawpot, strawpot.send(name, text).await?).await
}

pub(crate) async fn hand_over_if_resumed(strawpot: &Orchestrator, mut sent: Sent) -> Result<Sent, Failure> {
    if sent.delivery == Dispatch::Resumed {
        let hint =
            format!("The message is kept, and `strawpot resume {}` delivers it.", sent.session.label());
        let begun = hand_over(strawpot, std::slice::from_ref(&sent.session), sent.session.interactive).await;
        sent.session =
            begun.map_err(|failure| Failure { hint: Some(hint), ..failure })?.pop().unwrap_or(sent.session);
    }
    Ok(sent)
}

/// If it cannot start now, the next command or `gc` does it.
pub(crate) async fn start_maintenance_if_due(strawpot: &Orchestrator) {
    if strawpot.has_chores().await {
        let _ = in_background(strawpot, &["chores"]);
    }
}

/// One of our own commands, for the same project and home, wherever it is run from.
pub(crate) fn own_command(program: &Path, strawpot: &Orchestrator, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.arg("-C").arg(strawpot.project().root()).args(arguments).current_dir("/");
    command.env("STRAWPOT_HOME", strawpot.home());
    command
}

/// Runs one of our own commands, holding none of the caller's streams open.
pub(crate) fn in_background(strawpot: &Orchestrator, arguments: &[&str]) -> std::io::Result<()> {
    let mut command =
        tokio::process::Command::from(own_command(&std::env::current_exe()?, strawpot, arguments));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}
