//! Shell completion. The shell's script calls strawpot back, which is how session ids get in.

use std::collections::BTreeSet;

use clap::ValueEnum;
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};
use strawpot_orchestrator::{Orchestrator, Result, SessionName};

use crate::strategies;
use crate::text::one_line;

const VARIABLE: &str = "STRAWPOT_COMPLETE";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Shell {
    Bash,
    Zsh,
    Fish,
}

/// If a shell is asking for completions, prints those of `command_line` and exits.
pub(crate) fn answer_if_asked(command_line: fn() -> clap::Command) {
    CompleteEnv::with_factory(command_line).var(VARIABLE).complete();
}

pub(crate) fn script(shell: Shell) -> std::io::Result<Vec<u8>> {
    let completer: &dyn EnvCompleter = match shell {
        Shell::Bash => &Bash,
        Shell::Zsh => &Zsh,
        Shell::Fish => &Fish,
    };
    let mut script = Vec::new();
    completer.write_registration(VARIABLE, "strawpot", "strawpot", "strawpot", &mut script)?;
    Ok(script)
}

/// A failure completes nothing: there is nowhere to report it.
fn ask<T: Default>(question: impl AsyncFnOnce(Orchestrator) -> Result<T>) -> T {
    // The words of the line that is being completed are among our own arguments.
    let directory = std::env::args_os().skip_while(|word| word != "-C").nth(1).unwrap_or_else(|| ".".into());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
    runtime
        .and_then(|runtime| {
            runtime.block_on(async { question(strategies::builder().open(directory).await?).await }).ok()
        })
        .unwrap_or_default()
}

fn plain(names: impl Iterator<Item = String>) -> Vec<CompletionCandidate> {
    names
        .map(|name| one_line(&name))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(CompletionCandidate::new)
        .collect()
}

fn all_sessions() -> Vec<SessionName> {
    ask(async |strawpot| strawpot.session_names().await)
}

/// A finished session is only offered when no other matches.
pub(crate) fn sessions() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let candidate = |session: &SessionName, name: &str| {
            CompletionCandidate::new(one_line(name))
                .help(Some(session.state.to_string().into()))
                .hide(session.state.is_finished())
        };
        let names = |session: &SessionName| {
            session.name.iter().chain([&session.id]).map(|name| candidate(session, name)).collect::<Vec<_>>()
        };
        all_sessions().iter().flat_map(names).collect()
    })
}

pub(crate) fn groups() -> ArgValueCandidates {
    ArgValueCandidates::new(|| plain(all_sessions().into_iter().filter_map(|session| session.group)))
}

/// The names in a config table, such as `roles`.
pub(crate) fn named_in(table: &'static str) -> ArgValueCandidates {
    ArgValueCandidates::new(move || {
        let values = ask(async |strawpot| strawpot.config(None).await);
        plain(
            values
                .iter()
                .filter_map(|value| Some(value.key.strip_prefix(table)?.split('.').nth(1)?.to_owned())),
        )
    })
}

pub(crate) fn isolations() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let schema = ask(async |strawpot| Ok(strawpot.config_schema()));
        plain(
            schema["properties"]["isolation"]["enum"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|name| Some(name.as_str()?.to_owned())),
        )
    })
}
