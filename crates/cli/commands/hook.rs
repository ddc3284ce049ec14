//! Claude Code's WorktreeCreate and WorktreeRemove hooks.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use strawpot_orchestrator::{Builder, Error, MergeOptions, MergeStrategy, Orchestrator, StartOptions, State};

use super::report::{report, summarize};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text;
use crate::ui::{Ui, print_path};

const MAX_INPUT: u64 = 1 << 20;

#[derive(Deserialize)]
struct Input {
    cwd: Option<PathBuf>,
    #[serde(flatten)]
    event: HookEvent,
}

#[derive(Deserialize)]
#[serde(tag = "hook_event_name")]
enum HookEvent {
    WorktreeCreate { name: Option<String> },
    WorktreeRemove { worktree_path: PathBuf },
}

pub(super) async fn claude(builder: Builder, directory: &Path, ui: &Ui) -> Outcome {
    let read = tokio::task::spawn_blocking(|| {
        serde_json::from_reader::<_, Input>(std::io::stdin().lock().take(MAX_INPUT))
    });
    let input = read.await.map_err(std::io::Error::other)?;
    let input = input.map_err(|error| {
        Failure::usage(
            "bad_hook_input",
            format!("stdin is not the input of a WorktreeCreate or WorktreeRemove hook: {error}"),
        )
    })?;
    let cwd = directory.join(input.cwd.unwrap_or_default());
    match input.event {
        HookEvent::WorktreeCreate { name } => {
            let strawpot = builder.open(cwd).await?;
            create_for_claude(&strawpot, ui, name.as_deref()).await
        }
        HookEvent::WorktreeRemove { worktree_path } => {
            let path = cwd.join(worktree_path);
            // The worktree knows its project, wherever Claude Code now stands.
            let strawpot = builder.open(if path.join(".git").exists() { &path } else { &cwd }).await?;
            release(&strawpot, ui, &path).await
        }
    }
}

/// Claude Code allows more in a name than a session id does.
fn session_id(name: &str) -> Option<String> {
    let words = name
        .to_lowercase()
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    let id: String = words.trim_start_matches(['_', '-']).chars().take(60).collect();
    Some(id).filter(|id| !id.is_empty() && id != "latest")
}

/// A name that is in use gets a number: two conversations must never share an environment unasked.
async fn create_for_claude(strawpot: &Orchestrator, ui: &Ui, name: Option<&str>) -> Outcome {
    let id = name.and_then(session_id);
    let mut options = StartOptions::default();
    options.name = id.clone();
    let mut numbers = 2..1000;
    let session = loop {
        match (strawpot.create(options.clone()).await, id.as_ref().zip(numbers.next())) {
            (Err(Error::NameInUse(_)), Some((id, number))) => options.name = Some(format!("{id}-{number}")),
            (result, _) => break result?,
        }
    };
    if session.state != State::Open {
        return report(strawpot, ui, &session).await;
    }
    strawpot.fill_in(session.handle()).await?;
    print_path(&session.path);
    Ok(Code::Done)
}

/// The hook also fires when the user throws the work away, so it never lands any.
async fn release(strawpot: &Orchestrator, ui: &Ui, path: &Path) -> Outcome {
    let Some(session) = strawpot.session_at(path).await? else {
        ui.status(&format!("{} is no environment of strawpot's, and is left alone", text::path(path)));
        return Ok(Code::Done);
    };
    let mut options = MergeOptions::default();
    options.merge_strategy = Some(MergeStrategy::Branch);
    options.allow_out_of_scope = true;
    let kept = strawpot.merge(session.handle(), options).await?;
    summarize(strawpot, ui, &kept).await;
    Ok(Code::Done)
}
