//! Several sessions at once: `start --attempts`, `team`, `compare` and `pick`.

use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use strawpot_orchestrator::{MergeOptions, Orchestrator, Session, StartOptions, State};

use super::background;
use super::report::summarize;
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::text::{clipped, counted, display_width, one_line, what_it_does};
use crate::ui::relay::Member;
use crate::ui::{self, BOLD, CYAN, DIM, Ui, listing, summary};

/// Locks, logs and pipes, with room for a capture.
const FILES_PER_MEMBER: u64 = 64;

/// Agents inherit the limit, and some programs fail under a very high one, so it rises only as far as needed.
fn allow_open_files(count: u64) {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, count.min(hard).max(soft), hard);
    }
}

/// The names in `--agent a,b`.
pub(super) fn agents_in(options: &StartOptions) -> Vec<String> {
    let names = options.agent.agent.iter().flat_map(|list| list.split(','));
    names.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

pub(super) async fn attempts(
    strawpot: &Orchestrator,
    ui: &Ui,
    options: StartOptions,
    count: usize,
    agents: Vec<String>,
    detach: bool,
) -> Outcome {
    let agent = &options.agent;
    let has_nothing_to_do = agent.task.is_none() && agent.command.is_empty() && agent.role.is_none();
    if !detach && (has_nothing_to_do || agent.interactive) {
        return Err(Failure {
            hint: Some("Give them a `--task`, or add `--detach` and `attach` to each.".to_owned()),
            ..Failure::usage("bad_task", "Several agents cannot share one terminal")
        });
    }
    let terminal = detach && background::wants_terminal(ui, agent).await?;
    let queued = strawpot.enqueue_attempts(options, count, agents).await?;
    if detach {
        detach_group(strawpot, ui, &queued, terminal).await
    } else {
        run_group(strawpot, ui, queued).await
    }
}

pub(super) async fn team(
    strawpot: &Orchestrator,
    ui: &Ui,
    name: &str,
    options: StartOptions,
    detach: bool,
) -> Outcome {
    let queued = strawpot.enqueue_team(name, options).await?;
    if detach {
        detach_group(strawpot, ui, &queued, false).await
    } else {
        run_group(strawpot, ui, queued).await
    }
}

pub(super) async fn team_plan(
    strawpot: &Orchestrator,
    ui: &Ui,
    name: &str,
    options: StartOptions,
) -> Outcome {
    let tasks = strawpot.team(name, options).await?;
    if ui.json {
        ui::print_json(&tasks);
        return Ok(Code::Done);
    }
    let rows = tasks.iter().map(|task| {
        let does = one_line(&what_it_does(task));
        [
            &task.name,
            &task.after.join(", "),
            task.role.as_deref().unwrap_or_default(),
            task.agent.as_deref().unwrap_or_default(),
            &clipped(&does, 60),
        ]
        .map(one_line)
    });
    ui::answer(&listing::titled(["TASK", "AFTER", "ROLE", "AGENT", "DOES"], rows.collect()));
    Ok(Code::Done)
}

async fn detach_group(strawpot: &Orchestrator, ui: &Ui, queued: &[Session], terminal: bool) -> Outcome {
    let (begun, code) = background::detach(strawpot, ui, queued, terminal).await?;
    if ui.json {
        ui::print_json(&begun);
    }
    Ok(code)
}

/// Runs the whole group in this process, so that one signal stops every member.
async fn run_group(strawpot: &Orchestrator, ui: &Ui, queued: Vec<Session>) -> Outcome {
    let Some(first) = queued.first() else { return Ok(Code::Done) };
    let group = first.group.clone().unwrap_or_default();
    let handle = first.uid.clone();
    let members = counted(queued.len(), if first.attempt { "attempt" } else { "task" });
    let from = summary::base(first).unwrap_or_default();
    ui.status(&format!("{BOLD}{group}{BOLD:#}: {members}, {} from {from}", summary::isolation(first)));

    allow_open_files(FILES_PER_MEMBER * queued.len() as u64);
    let width = queued.iter().map(|session| display_width(&session.id)).max().unwrap_or(0);
    let run = |(position, session): (usize, Session)| {
        let member = Arc::new(Member::new(&session.id, position, width, ui.json));
        let strawpot = strawpot.with_frontend(member.clone());
        tokio::spawn(async move {
            let ended = strawpot.run_queued(session.handle()).await.map_err(Failure::from);
            member.finish(&ended.as_ref().map_or_else(ui::complaint, summary::ended_in_group));
            ended.map_or_else(|failure| failure.exit, |session| Code::of(&session))
        })
    };
    let mut worst = Code::Done;
    for running in queued.into_iter().enumerate().map(run).collect::<Vec<_>>() {
        worst = worst.max(running.await.unwrap_or(Code::Failure));
    }
    let ended = strawpot.compare(&handle).await?;
    ui.status(&format!("\n{}", listing::comparison(&ended)));
    suggest_for_group(ui, &ended);
    if ui.json {
        ui::print_json(&ended);
    }
    Ok(worst)
}

fn suggest_for_group(ui: &Ui, members: &[Session]) {
    let kept = || members.iter().filter(|session| session.state == State::Kept);
    let example = kept()
        .filter(|session| session.attempt && session.work.is_some())
        .min_by_key(|session| Code::of(session));
    match example.map(Session::label) {
        Some(id) => ui.status(&format!(
            "{DIM}Next:{DIM:#} {CYAN}strawpot diff {id}{CYAN:#} shows one, {CYAN}strawpot pick {id}{CYAN:#} lands it and discards the rest"
        )),
        None => kept().filter_map(summary::next_steps).for_each(|steps| ui.status(&steps)),
    }
}

pub(super) async fn compare(strawpot: &Orchestrator, ui: &Ui, group: &str) -> Outcome {
    let members = strawpot.compare(group).await?;
    if ui.json {
        ui::print_json(&members);
    } else {
        ui::answer(&listing::comparison(&members));
        suggest_for_group(ui, &members);
    }
    Ok(Code::Done)
}

pub(super) async fn pick(strawpot: &Orchestrator, ui: &Ui, name: &str, options: MergeOptions) -> Outcome {
    let sessions = strawpot.pick(name, options).await?;
    let Some((picked, rivals)) = sessions.split_first() else { return Ok(Code::Done) };
    summarize(strawpot, ui, picked).await;
    let discarded: Vec<_> =
        rivals.iter().filter(|rival| rival.state == State::Discarded).map(Session::handle).collect();
    if !discarded.is_empty() {
        ui.status(&format!(
            "{BOLD}Discarded{BOLD:#} {}; {CYAN}strawpot merge{CYAN:#} brings any of them back",
            discarded.join(", ")
        ));
    }
    if ui.json {
        ui::print_json(&sessions);
    }
    Ok(Code::of(picked))
}
