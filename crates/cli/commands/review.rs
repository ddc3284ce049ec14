//! Trying a session's work before it lands: `verify`, `shell` and `open`.

use std::ffi::OsString;

use strawpot_git::programs;
use strawpot_orchestrator::{AgentOptions, Orchestrator};
use tokio::process::Command;

use super::inspect::with_folder;
use super::start;
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text::short_path;
use crate::ui::{self, DIM, Ui, summary};

/// Only the environment knows which shell it has. A container may lack the user's.
const SHELL: [&str; 3] = ["sh", "-c", r#"command -v "$SHELL" > /dev/null && exec "$SHELL"; exec sh"#];

pub(super) async fn verify(
    strawpot: &Orchestrator,
    ui: &Ui,
    name: &str,
    commands: Vec<String>,
    fresh: bool,
) -> Outcome {
    let session = match fresh {
        true => strawpot.verify_afresh(name, commands).await?,
        false => strawpot.verify(name, commands).await?,
    };
    summary::verified(&session).inspect(|text| ui.status(text));
    if ui.json {
        ui::print_json(&session);
    }
    Ok(if session.verified == Some(false) { Code::HeldBack } else { Code::Done })
}

pub(super) async fn shell(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let session = with_folder(strawpot, name).await?;
    if ui.is_at_terminal() {
        ui.status(&format!(
            "{DIM}In {}. What you change is part of its work; `exit` leaves.{DIM:#}",
            session.label()
        ));
    }
    let mut options = AgentOptions::default();
    options.command = SHELL.map(OsString::from).to_vec();
    start::exec(strawpot, ui, Some(session.handle()), options).await
}

pub(super) async fn open(strawpot: &Orchestrator, ui: &Ui, name: &str) -> Outcome {
    let session = with_folder(strawpot, name).await?;
    let repository = strawpot.project().repository().cloned();
    let find = move || {
        let mut own = ["VISUAL", "EDITOR"].into_iter().filter_map(std::env::var_os);
        own.find(|editor| !editor.is_empty()).or_else(|| programs::editor(&repository?))
    };
    let Some(mut line) = tokio::task::spawn_blocking(find).await.map_err(std::io::Error::other)? else {
        return Err(Failure {
            hint: Some(format!("Set VISUAL or EDITOR, or open {} yourself.", short_path(&session.path))),
            ..Failure::usage("no_editor", "No editor is set")
        });
    };
    // As for git, the setting is a piece of a shell line, and the path is an argument to that.
    line.push(r#" "$@""#);
    let mut editor = Command::new("sh");
    editor.arg("-c").arg(line).arg("editor").arg(&session.path).current_dir(&session.path);
    if ui.json {
        editor.stdout(std::io::stderr());
    }
    // Ctrl-C is the editor's to deal with.
    let _interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let status = editor.status().await?;
    if !status.success() {
        return Err(std::io::Error::other(format!("The editor ended with {status}")).into());
    }
    if ui.json {
        ui::print_json(&session);
    }
    Ok(Code::Done)
}
