//! Tables of sessions.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use strawpot_orchestrator::{Attention, Reason, Session, State, Usage};

use super::standing::Standing;
use super::style::{BOLD, DIM, GREEN, RED, YELLOW};
use super::{pull_requests, queue, tree};
use crate::text::{clipped, counted, display_width, lines, one_line, paths, short_path, table};

/// How much of each attempt's answer a comparison quotes.
const ANSWER_LINES: usize = 3;

fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub(crate) fn age(since: Timestamp) -> String {
    span(Timestamp::now().duration_since(since).as_secs())
}

/// Columns with nothing in them are left out.
pub(crate) fn titled<const N: usize>(titles: [&str; N], rows: Vec<[String; N]>) -> String {
    let used: Vec<_> = (0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    let all = [titles.map(|title| format!("{DIM}{title}{DIM:#}"))].into_iter().chain(rows);
    table(&all.map(|row| used.iter().map(|column| row[*column].clone()).collect()).collect::<Vec<_>>())
}

fn id(session: &Session) -> String {
    one_line(&if session.archived { format!("{} ({})", session.uid, session.id) } else { session.id.clone() })
}

fn files(session: &Session) -> String {
    if session.files_changed.is_empty() { "-".to_owned() } else { session.files_changed.len().to_string() }
}

fn lines_changed(session: &Session) -> String {
    match session.forecast.lines_added.zip(session.forecast.lines_removed) {
        Some((added, removed)) if !session.files_changed.is_empty() => {
            format!("{GREEN}+{added}{GREEN:#} {RED}-{removed}{RED:#}")
        }
        _ => "-".to_owned(),
    }
}

/// Has the forecasts call other sessions by their short names.
pub(crate) fn name_opponents(sessions: &mut [Session]) {
    let names: BTreeMap<_, _> =
        sessions.iter().filter_map(|it| Some((it.id.clone(), it.name.clone()?))).collect();
    for id in sessions.iter_mut().flat_map(|session| &mut session.forecast.conflicts_with) {
        names.get(id).inspect(|name| id.clone_from(name));
    }
}

/// What landing it now would conflict with.
pub(crate) fn opponents(session: &Session) -> Vec<String> {
    let forecast = &session.forecast;
    let target = session.target.as_deref().filter(|_| !forecast.conflicts_with_target.is_empty());
    let edits = (!forecast.conflicts_with_edits.is_empty()).then_some("your edits");
    target
        .into_iter()
        .chain(edits)
        .chain(forecast.conflicts_with.iter().map(String::as_str))
        .map(one_line)
        .collect()
}

fn forecast(session: &Session) -> String {
    if let Some(footing) = queue::footing(session) {
        return footing;
    }
    match &opponents(session)[..] {
        _ if session.state.is_finished() || session.read_only || session.files_changed.is_empty() => {
            String::new()
        }
        [] if session.forecast.already_landed => format!("{DIM}already landed{DIM:#}"),
        [] if session.attention == Some(Attention::Held) => String::new(),
        [] => format!("{DIM}clean{DIM:#}"),
        [first, second, third, _, ..] => {
            format!("{YELLOW}conflicts with {first}, {second}, {third} and more{YELLOW:#}")
        }
        few => format!("{YELLOW}conflicts with {}{YELLOW:#}", few.join(", ")),
    }
}

/// The conflicts that are forecast, with their paths where those are known.
pub(crate) fn forecast_in_full(session: &Session) -> Option<String> {
    let files = [&session.forecast.conflicts_with_target, &session.forecast.conflicts_with_edits];
    let mut places =
        files.into_iter().filter(|files| !files.is_empty()).map(|files| format!(" in {}", paths(files)));
    let all: Vec<_> = opponents(session)
        .into_iter()
        .map(|opponent| opponent + &places.next().unwrap_or_default())
        .collect();
    (!all.is_empty()).then(|| format!("Would conflict with {}", all.join("; ")))
}

pub(crate) fn task(session: &Session) -> String {
    one_line(session.task.as_deref().and_then(|task| task.trim().lines().next()).unwrap_or_default())
}

/// The line that tells most about a session now: why it is held, or what its agent last said, or its task.
pub(crate) fn gist(session: &Session) -> String {
    if let Some(footing) = queue::footing(session) {
        return footing;
    }
    let why_held = session.detail.as_deref().filter(|_| session.attention == Some(Attention::Held));
    // An exit code tells less than the agent's own last words.
    let why_held =
        why_held.filter(|_| session.reason != Some(Reason::AgentFailed) || session.answer().is_none());
    // A message that ends in a question is there for the question.
    let said = session.answer().and_then(|message| {
        message.lines().next_back().filter(|line| line.ends_with('?')).or(message.lines().next())
    });
    let review = pull_requests::in_brief(session).filter(|_| session.state.is_finished());
    let line = why_held.and_then(|why| why.lines().next()).or(said);
    match review {
        Some(review) => lines(&review),
        None => line.map_or_else(|| task(session), |line| one_line(line.trim())),
    }
}

/// Whether `verify` has passed on the work as it is, if it has run.
pub(crate) fn verdict(session: &Session) -> Option<String> {
    Some(if session.verified? { format!("{GREEN}passed{GREEN:#}") } else { format!("{RED}failed{RED:#}") })
}

/// The name of its agent, or of the program that ran instead.
pub(crate) fn agent(session: &Session) -> String {
    one_line(session.agent.as_deref().and_then(|agent| agent.rsplit('/').next()).unwrap_or_default())
}

/// Such as `$0.42`, or else `12k tok`. Empty if neither is known. A lead's includes its delegates'.
pub(crate) fn cost(session: &Session) -> String {
    match session.total_usage {
        Some(total) => format!("{} total", cost_of(total)),
        None => cost_of(session.usage.unwrap_or_default()),
    }
}

pub(super) fn cost_of(usage: Usage) -> String {
    match (
        usage.cost_usd,
        usage.input_tokens.into_iter().chain(usage.output_tokens).reduce(u64::saturating_add),
    ) {
        (Some(cost), _) => dollars(cost),
        (None, Some(tokens)) => format!("{} tok", rounded(tokens)),
        (None, None) => String::new(),
    }
}

pub(super) fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.01 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

pub(super) fn rounded(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..10_000_000 => format!("{}k", count / 1000),
        _ => format!("{}M", count / 1_000_000),
    }
}

/// The `table` whose last column has what room a terminal has left, or else `usual`.
fn fitted(usual: usize, table: impl Fn(usize) -> String) -> String {
    let used = table(0).lines().map(|line| display_width(line) + 2).max().unwrap_or(0);
    table(terminal_width().map_or(usual, |columns| columns.saturating_sub(used)))
}

fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    Some(usize::from(size.ws_col)).filter(|columns| *columns > 0)
}

fn fits(table: &str) -> bool {
    terminal_width().is_none_or(|columns| table.lines().all(|line| display_width(line) <= columns))
}

/// A table of sessions. Where a terminal has no room for both, a session's name takes the place of its id.
fn with_ids_if_they_fit(all: &[Session], table: impl Fn(&[Session]) -> String) -> String {
    let whole = table(all);
    if fits(&whole) {
        return whole;
    }
    let mut renamed = all.to_vec();
    for session in &mut renamed {
        session.id = session.name.take().unwrap_or_else(|| session.id.clone());
    }
    table(&renamed)
}

/// Sessions of any projects. Where a terminal has no room for their paths, projects go by their folders' names.
pub(crate) fn inbox(all: &[Session]) -> String {
    let whole = inbox_with(all, short_path);
    if fits(&whole) {
        whole
    } else {
        inbox_with(all, |root| short_path(root.file_name().map_or(root, Path::new)))
    }
}

fn inbox_with(all: &[Session], project: fn(&Path) -> String) -> String {
    fitted(200, |width| {
        let row = |session: &Session| {
            let gist = if width == 0 { String::new() } else { clipped(&gist(session), width.max(20)) };
            [project(&session.project), one_line(session.label()), Standing::of(session).to_string(), gist]
        };
        titled(["PROJECT", "SESSION", "STATE", "MESSAGE"], all.iter().map(row).collect())
    })
}

pub(crate) fn sessions(all: &[Session]) -> String {
    let mut all = all.to_vec();
    tree::arrange(&mut all);
    name_opponents(&mut all);
    with_ids_if_they_fit(&all, |all| fitted(40, |task_width| sessions_with(all, task_width)))
}

fn sessions_with(all: &[Session], task_width: usize) -> String {
    // Where a delegate lands shows from its place in the tree.
    let mut tops = all.iter().filter(|session| tree::branches(all, session).is_empty());
    let targets_differ = tops.any(|session| session.target != all[0].target);
    let has_leads = all.iter().any(|session| session.total_usage.is_some());
    let row = |session: &Session| {
        let target =
            if targets_differ { one_line(session.target.as_deref().unwrap_or("-")) } else { String::new() };
        let state_tells_verdict = session.state.is_finished() || session.reason == Some(Reason::VerifyFailed);
        let task = if task_width < 10 { String::new() } else { clipped(&task(session), task_width) };
        [
            tree::branches(all, session) + &id(session),
            session.name.as_deref().map(one_line).unwrap_or_default(),
            Standing::of(session).to_string(),
            age(session.created_at),
            if has_leads { cost(session) } else { String::new() },
            files(session),
            lines_changed(session),
            target,
            session
                .forecast
                .behind
                .filter(|count| *count > 0)
                .map(|count| count.to_string())
                .unwrap_or_default(),
            verdict(session).filter(|_| !state_tells_verdict).unwrap_or_default(),
            forecast(session),
            task,
        ]
    };
    titled(
        [
            "ID", "NAME", "STATE", "AGE", "COST", "FILES", "LINES", "TARGET", "BEHIND", "VERIFY", "FORECAST",
            "TASK",
        ],
        all.iter().map(row).collect(),
    )
}

pub(crate) fn comparison(members: &[Session]) -> String {
    let answer = |session: &Session| {
        let said: Vec<_> =
            session.answer().map(lines)?.lines().filter(|it| !it.trim().is_empty()).map(one_line).collect();
        let width = terminal_width().map_or(200, |columns| columns.saturating_sub(4).max(20));
        let quote = |line: &String| format!("\n  {DIM}│{DIM:#} {}", clipped(line, width));
        let mut text: String = said.iter().take(ANSWER_LINES).map(quote).collect();
        if said.len() > ANSWER_LINES {
            text += &format!(" {DIM}(`show` has the rest){DIM:#}");
        }
        Some(format!("\n\n{BOLD}{}{BOLD:#}{text}", one_line(session.label())))
    };
    with_ids_if_they_fit(members, comparison_of) + &members.iter().filter_map(answer).collect::<String>()
}

fn comparison_of(members: &[Session]) -> String {
    let row = |session: &Session| {
        let time = match (session.state, session.seconds) {
            (State::Running, _) => age(session.created_at),
            _ if session.agents.is_empty() => "-".to_owned(),
            (_, seconds @ ..60.0) => format!("{seconds:.1}s"),
            (_, seconds) => format!("{}m {:02}s", seconds as u64 / 60, seconds as u64 % 60),
        };
        let forecast = if opponents(session).is_empty() { String::new() } else { forecast(session) };
        [
            id(session),
            session.name.as_deref().map(one_line).unwrap_or_default(),
            agent(session),
            Standing::of(session).to_string(),
            verdict(session).unwrap_or_else(|| "-".to_owned()),
            files(session),
            lines_changed(session),
            time,
            cost(session),
            forecast,
        ]
    };
    titled(
        ["ID", "NAME", "AGENT", "STATE", "VERIFY", "FILES", "LINES", "TIME", "COST", "FORECAST"],
        members.iter().map(row).collect(),
    )
}

/// As in `1 needs you, 3 running`.
pub(crate) fn census(all: &[Session]) -> String {
    let needing = all.iter().filter(|session| session.attention.is_some()).count();
    let mut parts = vec![(needing, if needing == 1 { "needs you" } else { "need you" }.to_owned())];
    let is_in_line = |session: &&Session| session.forecast.queue_stage.is_some();
    parts.push((all.iter().filter(is_in_line).count(), "landing".to_owned()));
    for state in [State::Running, State::Queued, State::Open] {
        let count = all
            .iter()
            .filter(|session| session.state == state && session.attention.is_none() && !is_in_line(session))
            .count();
        parts.push((count, state.to_string()));
    }
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    if parts.is_empty() { counted(0, "session") } else { parts.join(", ") }
}
