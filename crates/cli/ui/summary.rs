//! What is said when a session starts and ends: what happened, where the work is, and what to run next.

use strawpot_orchestrator::{Activity, Attention, FileStat, MergeStrategy, Reason, Session, State};

use super::listing::{cost_of, dollars, rounded};
use super::style::{BOLD, CYAN, DIM, GREEN, YELLOW};
use super::{diff, network};
use crate::text::{counted, lines, one_line, paths, short_path};

/// How much of an answer a summary quotes.
const ANSWER_LINES: usize = 15;

fn name(text: Option<&String>) -> String {
    one_line(text.map_or("", String::as_str))
}

/// Its short name, or else its id.
fn title(session: &Session) -> String {
    one_line(session.name.as_ref().unwrap_or(&session.id))
}

/// The base, as in `main (1a2b3c4d) with your uncommitted work`.
pub(crate) fn base(session: &Session) -> Option<String> {
    let (commit, called) = (session.base?.short(), name(session.base_name.as_ref()));
    let base = if called.starts_with(&commit) { commit } else { format!("{called} ({commit})") };
    Some(if session.snapshot.is_some() { format!("{base} with your uncommitted work") } else { base })
}

pub(crate) fn isolation(session: &Session) -> String {
    let network = network::access(session).map(|access| format!(" with {access}")).unwrap_or_default();
    format!("{}{}{network}", if session.confined { "confined " } else { "" }, one_line(&session.isolation))
}

pub(crate) fn started(session: &Session) -> String {
    if session.state == State::Queued {
        return format!("{BOLD}Queued {}{BOLD:#}. {}", session.label(), name(session.detail.as_ref()));
    }
    let mut what = match base(session) {
        Some(base) => format!("{} from {base}", isolation(session)),
        None => format!("isolation {}: changes go straight to your files", session.isolation),
    };
    if session.target.is_some() && session.target != session.base_name {
        what += &format!(", into {}", name(session.target.as_ref()));
    }
    if !session.sparse_paths.is_empty() {
        what += &format!(", only {}", paths(&session.sparse_paths));
    }
    let verb = if session.state == State::Running && (session.work.is_some() || session.seconds > 0.0) {
        "Resuming"
    } else {
        "Session"
    };
    format!("{BOLD}{verb} {}{BOLD:#}: {what}\n{DIM}  {}{DIM:#}", title(session), short_path(&session.path))
}

/// The reason in brackets, unless it is only that someone asked.
fn why_kept(session: &Session) -> String {
    let reason = session.reason.filter(|reason| *reason != Reason::Requested);
    reason.map(|reason| format!(" ({reason})")).unwrap_or_default()
}

pub(crate) fn state(session: &Session) -> String {
    let style = match (session.state, session.reason) {
        (State::Running | State::Open, _) => CYAN,
        (State::Kept, _) | (_, Some(_)) => YELLOW,
        (State::Landed | State::Published, _) => GREEN,
        _ => DIM,
    };
    format!("{style}{}{}{style:#}", session.state, why_kept(session))
}

pub(crate) fn detail(session: &Session) -> Option<String> {
    // A failed `verify` that holds nothing back is not in the session's own detail.
    let failure = session.verify_failure.as_ref().filter(|_| session.reason == Some(Reason::Requested));
    session.detail.as_ref().or(failure).map(|detail| indented(detail))
}

fn indented(text: &str) -> String {
    format!("  {}", lines(text).replace('\n', "\n    "))
}

/// How it ended, and why.
pub(crate) fn outcome(session: &Session) -> String {
    [headline(session)].into_iter().chain(detail(session)).collect::<Vec<_>>().join("\n")
}

/// For one of a group, whose changes are in a table at the end.
pub(crate) fn ended_in_group(session: &Session) -> String {
    [outcome(session)].into_iter().chain(refusals(session)).collect::<Vec<_>>().join("\n")
}

fn refusals(session: &Session) -> impl Iterator<Item = String> {
    network::refusals(session).into_iter().map(|line| format!("  {line}"))
}

pub(crate) fn ended(session: &Session, changes: &[FileStat]) -> String {
    let mut text = vec![outcome(session)];
    text.extend(conversation(session, session.answer(), ANSWER_LINES));
    if !changes.is_empty() {
        text.push(diff::short_stat(changes));
    }
    text.extend(whereabouts(session).iter().map(|line| format!("  {line}")));
    text.extend(next_steps(session));
    text.join("\n")
}

/// After `verify`; `None` if there was nothing to run.
pub(crate) fn verified(session: &Session) -> Option<String> {
    let (style, word) = if session.verified? { (GREEN, "Passed:") } else { (YELLOW, "Failed:") };
    let headline = format!("{}{word}{style:#} {}", style.bold(), title(session));
    let parts = [Some(headline), session.verify_failure.as_deref().map(indented)];
    Some(
        parts
            .into_iter()
            .flatten()
            .chain(refusals(session))
            .chain(next_steps(session))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

/// After a `sync` that nothing has held.
pub(crate) fn synced(before: &Session, session: &Session) -> String {
    let (id, target) = (title(session), name(session.target.as_ref()));
    if session.work == before.work || (before.forecast.behind == Some(0) && session.pushed_to.is_none()) {
        return format!("{id} is up to date with {target}");
    }
    let headline = format!("{}Synced{GREEN:#} {id} with {target}", GREEN.bold());
    [headline].into_iter().chain(next_steps(session)).collect::<Vec<_>>().join("\n")
}

/// After `merge --keep` with an agent that is still there.
pub(crate) fn landed_so_far(before: &Session, session: &Session) -> String {
    let (id, target) = (title(session), name(session.target.as_ref()));
    let (word, place) = match (&session.pushed_to, session.landed_commit) {
        (Some(branch), _) if session.landed_at == before.landed_at => {
            ("Published", format!("as {}", one_line(session.pull_request.as_ref().unwrap_or(branch))))
        }
        _ if session.landed_at == before.landed_at => {
            return format!("{id} has nothing new to land; its agent goes on");
        }
        (_, Some(commit)) => ("Landed", format!("on {target} as {}", commit.short())),
        (_, None) => ("Landed", "in your checkout".to_owned()),
    };
    format!("{}{word}{GREEN:#} work of {id} {place}; its agent goes on", GREEN.bold())
}

/// The last `most_lines` of what the agent has `said`, and its [`account`].
pub(crate) fn conversation(session: &Session, said: Option<&str>, most_lines: usize) -> Vec<String> {
    let said = lines(said.unwrap_or_default());
    if session.detail.as_ref().is_some_and(|detail| detail.ends_with(&said)) {
        // It is an error, which the detail has told already.
        return account(session);
    }
    let said: Vec<_> = said.lines().collect();
    let left_out = said.len().saturating_sub(most_lines);
    let more = (left_out > 0).then(|| format!("{DIM}({} before this){DIM:#}", counted(left_out, "line")));
    let quoted = more.iter().map(String::as_str).chain(said[left_out..].iter().copied());
    quoted.map(|line| format!("  {DIM}│{DIM:#} {line}")).chain(account(session)).collect()
}

/// What the agent was refused, what it has used, and what it has yet to read.
fn account(session: &Session) -> Vec<String> {
    let refusal = |what: &String| format!("  {YELLOW}Refused permission:{YELLOW:#} {}", one_line(what));
    let mut text: Vec<_> = session.refused_permissions.iter().map(refusal).collect();
    if let Some(usage) = session.usage {
        let tokens =
            |count: Option<u64>, way: &str| count.map(|count| format!("{} tokens {way}", rounded(count)));
        let figures = [
            usage.cost_usd.map(dollars),
            tokens(usage.input_tokens, "in"),
            tokens(usage.output_tokens, "out"),
        ];
        text.push(format!(
            "  {DIM}Used {}{DIM:#}",
            figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
        ));
    }
    text.extend(
        session.total_usage.map(|total| format!("  {DIM}With its delegates, {}{DIM:#}", cost_of(total))),
    );
    if session.pending_messages > 0 {
        let when = if session.state.is_underway() { "" } else { "; `resume` delivers what waits" };
        text.push(format!(
            "  {YELLOW}Its agent has yet to get {}{when}{YELLOW:#}",
            counted(session.pending_messages, "message")
        ));
    }
    text
}

fn headline(session: &Session) -> String {
    let (id, target) = (title(session), name(session.target.as_ref()));
    let (style, word, rest) = match (session.state, session.landed_by, session.landed_commit) {
        (State::Landed, Some(_), Some(_))
            if session.files_changed.is_empty() && session.answer().is_some() =>
        {
            (BOLD, "Replied:", format!("{id} has nothing more to land"))
        }
        (State::Landed, ..) if session.pushed_to.is_some() => {
            (GREEN, "Landed", format!("{id}: its pull request was merged"))
        }
        (State::Landed, Some(MergeStrategy::Local), _) => {
            (GREEN, "Landed", format!("{id} in your checkout, uncommitted"))
        }
        (State::Landed, Some(how), Some(commit)) => {
            (GREEN, "Landed", format!("{id} on {target} as {} ({how})", commit.short()))
        }
        (State::Landed, ..) => (GREEN, "Landed", format!("{id}: {target} already has its changes")),
        (State::Published, ..) => (
            GREEN,
            "Published",
            format!("{id} as {}", name(session.pushed_to.as_ref().or(session.branch.as_ref()))),
        ),
        (State::Unchanged, ..) if session.answer().is_some() => {
            (BOLD, "Replied:", format!("{id} has nothing to land"))
        }
        (State::Unchanged, ..) if session.ignored_saved.is_empty() && session.saved_refs.is_empty() => {
            (BOLD, "Unchanged:", format!("{id} changed nothing"))
        }
        (State::Unchanged, ..) => (BOLD, "Unchanged:", format!("{id} has nothing to land")),
        (State::Skipped, ..) => (YELLOW, "Skipped", id),
        (State::Discarded, ..) => (BOLD, "Discarded", id),
        (State::Kept, ..) if session.reason == Some(Reason::Undone) && session.detail.is_some() => {
            (YELLOW, "Undid", id)
        }
        (State::Kept, ..) if session.reason == Some(Reason::Undone) => {
            (YELLOW, "Undid", format!("{id}: these changes are reverted, and the session still has them"))
        }
        (State::Kept, ..) => (YELLOW, "Kept", format!("{id}{}", why_kept(session))),
        (State::Done, ..) => (BOLD, "Done:", format!("{id}{}", how_it_ended(session))),
        _ if session.attention == Some(Attention::Waiting) => (YELLOW, "Waiting:", format!("{id} needs you")),
        (state, ..) => (BOLD, "Session", format!("{id} is {state}")),
    };
    format!("{}{word}{style:#} {rest}", style.bold())
}

fn how_it_ended(session: &Session) -> String {
    match (session.reason, session.exit_code) {
        (Some(Reason::AgentFailed), Some(code)) => format!(", whose agent exited with code {code}"),
        (Some(reason), _) => format!(" ({reason})"),
        (None, _) => String::new(),
    }
}

/// Where everything that has not landed can be found.
fn whereabouts(session: &Session) -> Vec<String> {
    let mut found = Vec::new();
    if session.state == State::Kept
        && session.work.is_some()
        && !session.not_captured.iter().any(|gap| gap.taints_work())
    {
        found.push(format!("The work is on the branch {}", name(session.branch.as_ref())));
    }
    if session.has_environment && session.base.is_some() && session.state != State::Running {
        found.push(format!("The environment is at {}", short_path(&session.path)));
    }
    [found, side_effects(session)].concat()
}

/// What the session left beside its work.
pub(crate) fn side_effects(session: &Session) -> Vec<String> {
    let mut found = Vec::new();
    if session.reason != Some(Reason::IncompleteCapture) && session.has_environment {
        found.extend(
            session.not_captured.iter().map(|gap| format!("Not captured: {}", one_line(&gap.to_string()))),
        );
    }
    if !session.ignored_saved.is_empty() {
        let (count, folder) = (
            counted(session.ignored_saved.len(), "ignored file"),
            short_path(&session.record.join("ignored")),
        );
        found.push(format!("Saved {count} in {folder}: {}", paths(&session.ignored_saved)));
    }
    if !session.ignored_caches.is_empty() {
        found.push(format!("Ignored caches, not saved: {}", paths(&session.ignored_caches)));
    }
    found.extend(
        session.saved_refs.iter().map(|saved| format!("Other commits that the agent left are at {saved}")),
    );
    found.extend(network::refusals(session));
    found.extend(warnings(session));
    found
}

pub(super) fn warnings(session: &Session) -> impl Iterator<Item = String> {
    session.warnings.iter().map(|warning| format!("{YELLOW}{}{YELLOW:#}", one_line(warning)))
}

pub(crate) fn next_steps(session: &Session) -> Option<String> {
    let id = session.label();
    let target = name(session.target.as_ref());
    let run = |command: &str| format!("{CYAN}strawpot {}{CYAN:#}", command.replace("ID", id));
    let (merge, resume, diff, discard) =
        (run("merge ID"), run("resume ID"), run("diff ID"), run("discard ID"));
    let reply = run("send ID TEXT");
    let has_spoken = session.answer().is_some();
    let steps = match (session.state, session.reason) {
        _ if session.unsupervised => format!("{diff} shows it, {} sees it through", run("wait ID")),
        _ if session.activity == Some(Activity::Waiting) && session.interactive => {
            format!("{} lets you answer", run("attach ID"))
        }
        _ if session.attention == Some(Attention::Waiting) && session.pending_messages > 0 => {
            format!("{} shows what it is doing, {} ends it", run("logs ID"), run("stop ID"))
        }
        _ if session.attention == Some(Attention::Waiting) => {
            format!("{reply} replies, {} joins it", run("attach ID"))
        }
        (State::Unchanged | State::Done, _) if has_spoken => format!("{reply} replies"),
        (State::Landed, _) if session.landed_by.is_some() && session.pushed_to.is_none() => {
            format!("{} takes it back", run("undo ID"))
        }
        (State::Published, _) if session.attention == Some(Attention::Held) => {
            format!("{} hands its checks and comments to the agent", run("resume ID --fix"))
        }
        (State::Kept, Some(Reason::Requested)) | (State::Open, _) if session.verified == Some(false) => {
            format!("{} hands it to the agent, {diff} shows it", run("resume ID --fix"))
        }
        (State::Kept, Some(Reason::Requested)) if session.pushed_to.is_some() => {
            format!("{diff} shows it, {merge} pushes it to its pull request")
        }
        (State::Kept, Some(Reason::Requested)) if session.landed_by.is_some() => {
            format!("{diff} shows it, {merge} lands it, {} takes back what has landed", run("undo ID"))
        }
        (State::Discarded, _) if session.work.is_some() => format!("{merge} or {resume} brings it back"),
        (State::Running, _) => format!("{diff} shows its work so far, {} ends it", run("stop ID")),
        (State::Open, _) => {
            format!("work there or use {}, then {merge} or {discard}", run("exec ID -- COMMAND"))
        }
        (State::Kept, _) if session.read_only => format!("{diff} shows it, {discard} drops it"),
        (State::Kept, Some(Reason::Conflict)) if session.conflicts_with_checkout => {
            format!("commit or move your side of it, then {merge}")
        }
        (State::Kept, Some(Reason::Conflict | Reason::VerifyFailed))
            if !session.has_environment || session.merge_strategy == MergeStrategy::Pr =>
        {
            format!("{} hands it to the agent, {diff} shows it", run("resume ID --fix"))
        }
        (State::Kept, Some(Reason::TakesBackEdits)) => {
            format!("{diff} shows it, {merge} lands it all the same, {discard} drops it")
        }
        (State::Kept, Some(Reason::Conflict)) if session.repair_unfinished => {
            format!("{} tries again; or resolve it in its folder and {merge}", run("resume ID --fix"))
        }
        (State::Kept, Some(Reason::Conflict)) if session.private_repository => {
            format!(
                "{} hands it to the agent, {} to you",
                run("resume ID --fix"),
                run("resume ID --fix -- sh")
            )
        }
        (State::Kept, Some(Reason::Conflict)) => {
            format!(
                "{} hands it to the agent; or `git merge {target}` in its folder, resolve, and {merge}",
                run("resume ID --fix")
            )
        }
        (State::Kept, Some(Reason::VerifyFailed)) => {
            format!("{} hands it to the agent; or fix it in its folder and {merge}", run("resume ID --fix"))
        }
        (State::Kept, Some(Reason::Requested)) if session.attempt => {
            format!("{diff} shows it, {} lands it", run("pick ID"))
        }
        (State::Kept, Some(Reason::OutOfScope)) => {
            format!("{diff} shows it, {} lands it", run("merge ID --allow-out-of-scope"))
        }
        (State::Kept, Some(Reason::IncompleteCapture))
            if !session.not_captured.iter().any(|gap| gap.taints_work()) =>
        {
            format!("sort that out and {merge}, or land the rest with {}", run("merge ID --allow-incomplete"))
        }
        (State::Kept, Some(Reason::LandFailed)) => {
            format!("once that is sorted out, {merge}; `--into` or `--merge-strategy` lands it another way")
        }
        (State::Kept, Some(Reason::ChildOutstanding)) => {
            format!("merge or discard those, then {merge}; or {reply} lets its agent see to them")
        }
        (State::Kept, Some(Reason::IncompleteCapture | Reason::TargetBusy)) => {
            format!("once that is sorted out, {merge}")
        }
        (State::Kept, _) if session.work.is_none() => format!("{resume} runs it again, {discard} removes it"),
        (State::Kept, _) if session.target.is_none() && session.snapshot.is_none() => {
            let (local, into) = (run("merge ID --merge-strategy local"), run("merge ID --into BRANCH"));
            format!("{diff} shows it, {local} or {into} lands it")
        }
        (State::Kept, Some(Reason::Requested)) if has_spoken => {
            format!("{diff} shows it, {merge} lands it, {reply} replies")
        }
        (State::Kept, Some(Reason::Requested | Reason::Undone)) => {
            format!("{diff} shows it, {merge} lands it")
        }
        (State::Kept, _) => format!("{resume} goes on, {merge} lands it as it is"),
        _ => return None,
    };
    Some(format!("{DIM}Next:{DIM:#} {steps}"))
}
