//! Laying the board out, down to 80 by 24 and below.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph};
use strawpot_orchestrator::{Attention, Reason, Session};
use unicode_truncate::UnicodeTruncateStr;

use super::board::Board;
use super::preview::{Kind, has_screen};
use super::question::Question;
use super::table::table;
use crate::text::{counted, display_width, lines, one_line};
use crate::ui::listing::{census, forecast_in_full, gist};

/// From this width on, the preview stands beside the list, with room for an agent's whole screen.
const WIDE: u16 = 160;
const SCREEN_WIDTH: u16 = 80;

fn rows(count: usize) -> u16 {
    count.try_into().unwrap_or(u16::MAX)
}

pub(super) fn screen(frame: &mut Frame<'_>, board: &mut Board) {
    let [top, middle, message, bottom] =
        Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]).areas(frame.area());
    let sessions = board.sessions.clone().unwrap_or_default();
    let count = census(&sessions);
    let [name, total] = Layout::horizontal([Fill(1), Length(rows(display_width(&count) + 2))]).areas(top);
    frame.render_widget(
        Line::from(vec![" strawpot ".bold().reversed(), format!(" {}", board.project).into()]),
        name,
    );
    frame.render_widget(Line::from(format!(" {count}")).dim(), total);
    match &board.question {
        Some(question) => ask(frame, question, message),
        None => frame.render_widget(Line::from(format!(" {}", board.message)).bold(), message),
    }
    let key = |(key, does)| [format!(" {key} ").cyan().bold(), format!("{does} ").dim()];
    frame.render_widget(Line::from_iter(keys(board).into_iter().flat_map(key)), bottom);
    if sessions.is_empty() {
        return if board.sessions.is_some() {
            welcome(frame, middle)
        };
    }
    let [upper, lower] = if middle.width >= WIDE {
        Layout::horizontal([Fill(1), Length(SCREEN_WIDTH.max(middle.width * 2 / 5))]).spacing(2).areas(middle)
    } else {
        let listed = rows(sessions.len()).min(middle.height / 2).max(1).saturating_add(3);
        Layout::vertical([Length(listed), Fill(1)]).areas(middle)
    };
    let [list, queue] = Layout::vertical([Fill(1), Length(1)]).areas(upper);
    frame.render_stateful_widget(table(&sessions, list.width), list, &mut board.table);
    frame.render_widget(landing_queue(&sessions), queue);
    preview(frame, board, lower);
}

/// The keys that are of use now. All of them would not fit in 80 columns.
fn keys(board: &Board) -> Vec<(&'static str, &'static str)> {
    let session = match (&board.question, board.selected()) {
        (Some(question), _) if question.takes_text() => return vec![("enter", "send"), ("esc", "cancel")],
        (Some(_), _) => return vec![("y", "yes"), ("n", "no")],
        (None, None) => return vec![("n", "new"), ("q", "quit")],
        (None, Some(session)) => session,
    };
    let is_underway = session.state.is_underway();
    let has_work = !is_underway && !session.state.is_finished();
    let can_be_fixed = matches!(session.reason, Some(Reason::Conflict | Reason::VerifyFailed))
        || (has_work
            && (session.verified == Some(false) || !session.forecast.conflicts_with_target.is_empty()));
    let keys = [
        ("↑↓", "move", board.sessions.as_ref().is_some_and(|all| all.len() > 1)),
        ("r", "reply", true),
        ("a", "attach", has_screen(session)),
        ("m", "merge", has_work),
        ("f", "fix", can_be_fixed),
        ("o", "shell", session.has_environment),
        ("s", "stop", is_underway),
        ("d", "discard", has_work),
        ("c", "clear", session.attention == Some(Attention::Finished)),
        ("n", "new", true),
        ("tab", if board.preview == Kind::Log { "diff" } else { "log" }, true),
        ("q", "quit", true),
    ];
    keys.into_iter().filter(|(.., is_of_use)| *is_of_use).map(|(key, does, _)| (key, does)).collect()
}

/// Shows the end of what has been typed, and the cursor.
fn ask(frame: &mut Frame<'_>, question: &Question, area: Rect) {
    let label = format!(" {} ", one_line(&question.label));
    let typed = one_line(&question.typed);
    let room = usize::from(area.width).saturating_sub(display_width(&label) + 1);
    let line = Line::from(vec![label.bold(), typed.unicode_truncate_start(room).0.to_owned().into()]);
    frame.set_cursor_position((area.x + rows(line.width()).min(area.width.saturating_sub(1)), area.y));
    frame.render_widget(line, area);
}

fn welcome(frame: &mut Frame<'_>, area: Rect) {
    let command = "strawpot start --detach --task \"Fix the flaky test\"";
    let text = vec![
        "No sessions yet".bold().into(),
        "".into(),
        "Press n to start one, or in another terminal:".dim().into(),
        command.cyan().into(),
    ];
    let [_, centre, _] = Layout::vertical([Fill(1), Length(4), Fill(1)]).areas(area);
    frame.render_widget(Block::new().borders(Borders::TOP | Borders::BOTTOM).dim(), area);
    frame.render_widget(Paragraph::new(text).centered().not_dim(), centre);
}

fn landing_queue(sessions: &[Session]) -> Line<'static> {
    let mut waiting: Vec<_> =
        sessions.iter().filter(|session| session.forecast.queue_position.is_some()).collect();
    waiting.sort_by_key(|session| (&session.target, session.forecast.queue_position));
    let queues = waiting.chunk_by(|one, next| one.target == next.target).map(|queue| {
        let ids: Vec<_> = queue.iter().map(|session| session.label()).collect();
        one_line(&format!("{} ← {}  ", queue[0].target.as_deref().unwrap_or_default(), ids.join(", ")))
            .green()
    });
    Line::from_iter(
        [" Landing queue: ".dim()].into_iter().chain(queues).chain(waiting.is_empty().then(|| "empty".dim())),
    )
}

fn preview(frame: &mut Frame<'_>, board: &mut Board, area: Rect) {
    board.preview_width = area.width;
    let Some(session) = board.selected() else { return };
    let tab =
        |name: &'static str, kind| if board.preview == kind { name.bold().reversed() } else { name.dim() };
    let log = if has_screen(session) { " screen " } else { " log " };
    let title = vec![format!(" {} ", session.label()).bold(), tab(log, Kind::Log), tab(" diff ", Kind::Diff)];
    let block = Block::new()
        .borders(Borders::TOP | Borders::BOTTOM)
        .border_style(Style::new().dim())
        .title(Line::from(title).not_dim());
    let status: Vec<Line<'_>> = remarks(session).map(|line| format!(" {line}").yellow().into()).collect();
    let [above, body] = Layout::vertical([Length(rows(status.len())), Fill(1)]).areas(block.inner(area));
    frame.render_widget(block, area);
    frame.render_widget(Paragraph::new(status), above);

    let hidden = board.text().map_or(0, <[_]>::len).saturating_sub(body.height.into());
    board.scroll = board.scroll.min(hidden);
    let is_diff = board.preview == Kind::Diff;
    let Some(text) = board.text() else { return };
    if text.is_empty() {
        let nothing = if is_diff { " No changes yet" } else { " No output yet" };
        return frame.render_widget(Paragraph::new(nothing).dim(), body);
    }
    let visible =
        text.iter().skip(if is_diff { board.scroll } else { hidden - board.scroll }).take(body.height.into());
    frame.render_widget(Paragraph::new(visible.cloned().collect::<Vec<_>>()), body);
}

/// What the user should know before they act on the session, a line each.
fn remarks(session: &Session) -> impl Iterator<Item = String> {
    let detail = session.detail.as_deref().and_then(|detail| lines(detail).lines().next().map(str::to_owned));
    let refused = one_line(&session.refused_permissions.join("; "));
    let refused = (!refused.is_empty()).then(|| format!("Refused permission: {refused}"));
    let pending = (session.pending_messages > 0)
        .then(|| format!("Its agent has yet to get {}", counted(session.pending_messages, "message")));
    let said = session.answer().filter(|_| detail.is_none() && session.attention.is_some());
    [detail, said.map(|_| gist(session)), forecast_in_full(session), refused, pending].into_iter().flatten()
}
