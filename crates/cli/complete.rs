//! Shell completion. The shell's script calls strawpot back, which is how session ids get in.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use clap::ValueEnum;
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use clap_complete::{ArgValueCandidates, ArgValueCompleter, CompleteEnv, CompletionCandidate};
use strawpot_orchestrator::{Orchestrator, Result, State};

use crate::strategies;
use crate::text::one_line;

const VARIABLE: &str = "STRAWPOT_COMPLETE";
const FINISHED_OFFERED: usize = 200;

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

/// Finished sessions are only offered when no other matches, and then only the newest.
pub(crate) fn sessions() -> ArgValueCompleter {
    ArgValueCompleter::new(|typed: &OsStr| {
        let candidates =
            |id: &str, name: &Option<String>, state: State| {
                let names = name.as_deref().into_iter().chain([id]);
                let matching = names.filter(|name| name.as_bytes().starts_with(typed.as_encoded_bytes()));
                Vec::from_iter(matching.map(|name| {
                    CompletionCandidate::new(one_line(name)).help(Some(state.to_string().into()))
                }))
            };
        ask(async |strawpot| {
            let unfinished = strawpot.sessions(false).await?.into_iter().filter(|it| !it.archived);
            let found = Vec::from_iter(unfinished.flat_map(|it| candidates(&it.id, &it.name, it.state)));
            if !found.is_empty() {
                return Ok(found);
            }
            let newest_first = strawpot.session_names().await?.into_iter().rev();
            Ok(newest_first
                .flat_map(|it| candidates(&it.id, &it.name, it.state))
                .take(FINISHED_OFFERED)
                .collect())
        })
    })
}

pub(crate) fn groups() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        plain(
            ask(async |strawpot| strawpot.session_names().await)
                .into_iter()
                .filter_map(|session| session.group),
        )
    })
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
