//! The terminal of a detached interactive session: a tmux server of its own, which ends with it.

mod pane;

use std::path::Path;
use std::process::Stdio;

use strawpot_orchestrator::{Orchestrator, Session};
use tokio::process::Command;

pub(crate) use self::pane::Pane;

// tmux hands these to a shell, so everything that varies comes in by the environment.
const SUPERVISE: &str = r#"set -- "$TMUX_STRAWPOT" -C "$TMUX_PROJECT" supervise --terminal "$TMUX_SESSION"
    unset TMUX TMUX_PANE TMUX_STRAWPOT TMUX_PROJECT TMUX_SESSION; exec "$@""#;
const RECORD: &str =
    r#"exec "$TMUX_STRAWPOT" -C "$TMUX_PROJECT" record-output --tty #{q:pane_tty} "$TMUX_SESSION""#;

/// The socket is named from the record's folder, since its full path can be too long for one.
const SOCKET: &str = "./terminal";

/// A tmux command for the server at `socket`, as seen from `folder`.
fn client(folder: &Path, socket: &Path) -> std::process::Command {
    let mut command = std::process::Command::new("tmux");
    command.current_dir(folder).env_remove("TMUX").args(["-u", "-f", "/dev/null", "-S"]).arg(socket);
    command
}

fn tmux(session: &Session) -> Command {
    client(&session.record, SOCKET.as_ref()).into()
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

/// The server of an earlier run may still be ending. Without its socket, it is not taken for the next one's.
pub(crate) async fn forget(session: &Session) {
    let _ = tokio::fs::remove_file(session.record.join(SOCKET)).await;
}

/// The command that runs the queued `session` in a new terminal.
pub(crate) fn supervisor(
    session: &Session,
    program: &Path,
    strawpot: &Orchestrator,
) -> std::process::Command {
    let status = format!(" strawpot {}: Ctrl-Q leaves it running ", session.label());
    let steps: [&[&str]; _] = [
        &["new-session", "-d", "-s", "agent", "/bin/sh", "-c", SUPERVISE],
        &["pipe-pane", RECORD],
        &["set", "-g", "status-format[0]", &status],
        &["set", "-s", "escape-time", "10"],
        &["bind-key", "-n", "C-q", "detach-client"],
    ];
    let mut command = tmux(session);
    command.env("STRAWPOT_HOME", strawpot.home()).env("TMUX_PROJECT", strawpot.project().root());
    command.env("TMUX_STRAWPOT", program).env("TMUX_SESSION", session.handle());
    command.args(steps.join(&";"));
    command.into_std()
}

/// The command that joins the session's terminal, until the user leaves or the session ends.
pub(crate) fn attach(session: &Session) -> Command {
    let mut command = tmux(session);
    command.arg("attach-session");
    command
}
