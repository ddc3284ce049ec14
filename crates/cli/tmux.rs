//! The terminal of a detached interactive session: a tmux server of its own, which ends with it.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use strawpot_orchestrator::{Interrupt, Orchestrator, Session};
use tokio::process::Command;
use tokio::time::timeout;

const INTERRUPT_CHECK: Duration = Duration::from_millis(100);
/// How long a client has to leave.
const PATIENCE: Duration = Duration::from_secs(2);

// tmux hands these to a shell, so everything that varies comes in by the environment.
const SUPERVISE: &str =
    r#"unset TMUX TMUX_PANE; exec "$TMUX_STRAWPOT" -C "$TMUX_PROJECT" supervise --terminal "$TMUX_SESSION""#;
const RECORD: &str = r#"exec "$TMUX_STRAWPOT" -C "$TMUX_PROJECT" record-output "$TMUX_SESSION""#;

/// The socket is named from the record's folder, since its full path can be too long for one.
fn tmux(session: &Session) -> Command {
    let mut command = Command::new("tmux");
    command.current_dir(&session.record).env_remove("TMUX").args([
        "-u",
        "-f",
        "/dev/null",
        "-S",
        "./terminal",
    ]);
    command
}

async fn succeeds(command: &mut Command) -> bool {
    command.stdin(Stdio::null()).output().await.is_ok_and(|output| output.status.success())
}

pub(crate) async fn is_installed() -> bool {
    succeeds(Command::new("tmux").arg("-V")).await
}

pub(crate) async fn is_open(session: &Session) -> bool {
    succeeds(tmux(session).arg("has-session")).await
}

/// The command that runs the queued `session` in a new terminal.
pub(crate) fn supervisor(
    session: &Session,
    program: &Path,
    strawpot: &Orchestrator,
) -> std::process::Command {
    let status = format!(" strawpot {}: Ctrl-Q leaves it running ", session.id);
    let steps: [&[&str]; _] = [
        &["new-session", "-d", "-s", "agent", "/bin/sh", "-c", SUPERVISE],
        &["pipe-pane", RECORD],
        &["set", "-g", "status-format[0]", &status],
        &["set", "-s", "escape-time", "10"],
        &["bind-key", "-n", "C-q", "detach-client"],
    ];
    let mut command = tmux(session);
    command.env("STRAWPOT_HOME", strawpot.home()).env("TMUX_PROJECT", strawpot.project().root());
    command.env("TMUX_STRAWPOT", program).env("TMUX_SESSION", &session.id);
    command.args(steps.join(&";"));
    command.into_std()
}

/// Returns when the user leaves, the session ends, or `interrupt` is raised.
pub(crate) async fn attach(session: &Session, interrupt: &Interrupt) -> io::Result<()> {
    let mut client = tmux(session).arg("attach-session").spawn()?;
    while !interrupt.is_raised() {
        if let Ok(ended) = timeout(INTERRUPT_CHECK, client.wait()).await {
            return ended.map(drop);
        }
    }
    // Asked politely, it restores the terminal. The session's server goes on either way.
    if let Some(pid) = client.id().and_then(|pid| pid.try_into().ok()) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGTERM);
    }
    match timeout(PATIENCE, client.wait()).await {
        Ok(ended) => ended.map(drop),
        Err(_) => client.kill().await,
    }
}
