//! Laying the board out, down to 80 by 24 and below.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table, Wrap};
use strawpot_orchestrator::{Reason, Session, State};

use super::board::{Board, Preview};
use crate::text::{display_width, lines, one_line};
use crate::ui::listing::{age, census, forecast_in_full, opponents, task};

const KEYS: &[(&str, &str)] = &[
    ("↑↓", "select"),
    ("tab", "log/diff"),
    ("a", "attach"),
    ("m", "merge"),
    ("s", "stop"),
    ("d", "discard"),
    ("q", "quit"),
];

fn rows(count: usize) -> u16 {
    count.try_into().unwrap_or(u16::MAX)
}

pub(super) fn screen(frame: &mut Frame<'_>, board: &mut Board) {
    let [top, middle, message, keys] =
        Layout::vertical([Length(1), Fill(1), Length(1), Length(1)]).areas(frame.area());
    let sessions = board.sessions.clone().unwrap_or_default();
    let count = census(&sessions);
    let [name, total] = Layout::horizontal([Fill(1), Length(rows(display_width(&count) + 2))]).areas(top);
    frame.render_widget(
        Line::from(vec![" strawpot ".bold().reversed(), format!(" {}", board.project).into()]),
        name,
    );
    frame.render_widget(Line::from(format!(" {count}")).dim(), total);
    frame.render_widget(Line::from(format!(" {}", board.message)).bold(), message);
    let shown = if sessions.is_empty() { &KEYS[KEYS.len() - 1..] } else { KEYS };
    frame.render_widget(
        Line::from_iter(
            shown.iter().flat_map(|(key, does)| [format!(" {key} ").cyan().bold(), format!("{does} ").dim()]),
        ),
        keys,
    );
    if sessions.is_empty() {
        return if board.sessions.is_some() {
            welcome(frame, middle)
        };
    }
    let listed = rows(sessions.len()).min(middle.height / 2).max(1).saturating_add(2);
    let [list, queue, lower] = Layout::vertical([Length(listed), Length(1), Fill(1)]).areas(middle);
    frame.render_stateful_widget(table(&sessions), list, &mut board.table);
    frame.render_widget(landing_queue(&sessions), queue);
    preview(frame, board, lower);
}

fn welcome(frame: &mut Frame<'_>, area: Rect) {
    let command = "strawpot start --detach --task \"Fix the flaky test\"";
    let text = vec![
        "No sessions yet".bold().into(),
        "".into(),
        "Start one in another terminal, and it appears here:".dim().into(),
        command.cyan().into(),
    ];
    let [_, centre, _] = Layout::vertical([Fill(1), Length(4), Fill(1)]).areas(area);
    frame.render_widget(Block::new().borders(Borders::TOP | Borders::BOTTOM).dim(), area);
    frame.render_widget(Paragraph::new(text).centered().not_dim(), centre);
}

fn state(session: &Session) -> Span<'static> {
    match (session.forecast.queue_position, session.state, session.reason) {
        (Some(0), ..) => "landing".green(),
        (Some(_), ..) => "in line".green(),
        (_, State::Kept, None | Some(Reason::Requested)) => "kept".yellow(),
        (_, State::Kept, Some(reason)) => reason.to_string().red(),
        (_, State::Queued, _) => "queued".dim(),
        (_, state, _) => state.to_string().cyan(),
    }
}

fn table(sessions: &[Session]) -> Table<'static> {
    let cells = |session: &Session| -> [Line<'static>; 5] {
        let changes = match session.forecast.lines_added.zip(session.forecast.lines_removed) {
            Some((added, removed)) if !session.files_changed.is_empty() => {
                vec![format!("+{added} ").green(), format!("-{removed}").red()]
            }
            _ => vec!["-".dim()],
        };
        let against = opponents(session).join(", ");
        let outlook = match task(session) {
            _ if !against.is_empty() => format!("conflicts: {against}").yellow(),
            task if task.is_empty() && !session.files_changed.is_empty() => "clean".dim(),
            task => task.dim(),
        };
        [
            one_line(&session.id).into(),
            state(session).into(),
            age(session.created_at).into(),
            changes.into(),
            outlook.into(),
        ]
    };
    let (titles, cells) =
        (["ID", "STATE", "AGE", "LINES", "FORECAST OR TASK"], sessions.iter().map(cells).collect::<Vec<_>>());
    let width = |column: usize| {
        Length(rows(
            cells
                .iter()
                .map(|row| row[column].width())
                .fold(display_width(titles[column]), usize::max)
                .min(28),
        ))
    };
    let widths = [width(0), width(1), width(2), width(3), Fill(1)];
    Table::new(cells.into_iter().map(Row::new), widths)
        .header(Row::new(titles).dim())
        .block(Block::new().borders(Borders::TOP).border_style(Style::new().dim()))
        .column_spacing(2)
        .highlight_symbol(" > ")
        .row_highlight_style(Style::new().bold())
}

fn landing_queue(sessions: &[Session]) -> Line<'static> {
    let mut waiting: Vec<_> =
        sessions.iter().filter(|session| session.forecast.queue_position.is_some()).collect();
    waiting.sort_by_key(|session| (&session.target, session.forecast.queue_position));
    let queues = waiting.chunk_by(|one, next| one.target == next.target).map(|queue| {
        let ids: Vec<_> = queue.iter().map(|session| session.id.as_str()).collect();
        one_line(&format!("{} ← {}  ", queue[0].target.as_deref().unwrap_or_default(), ids.join(", ")))
            .green()
    });
    Line::from_iter(
        [" Landing queue: ".dim()].into_iter().chain(queues).chain(waiting.is_empty().then(|| "empty".dim())),
    )
}

fn preview(frame: &mut Frame<'_>, board: &mut Board, area: Rect) {
    let Some(session) = board.selected() else { return };
    let tab =
        |name: &'static str, kind| if board.preview == kind { name.bold().reversed() } else { name.dim() };
    let title =
        vec![format!(" {} ", session.id).bold(), tab(" log ", Preview::Log), tab(" diff ", Preview::Diff)];
    let block = Block::new()
        .borders(Borders::TOP | Borders::BOTTOM)
        .border_style(Style::new().dim())
        .title(Line::from(title).not_dim());
    let detail = session.detail.as_deref().and_then(|detail| lines(detail).lines().next().map(str::to_owned));
    let status: Vec<Line<'_>> = detail
        .into_iter()
        .chain(forecast_in_full(session))
        .map(|line| format!(" {line}").yellow().into())
        .collect();
    let [above, body] = Layout::vertical([Length(rows(status.len())), Fill(1)]).areas(block.inner(area));
    frame.render_widget(block, area);
    frame.render_widget(Paragraph::new(status), above);

    let hidden = board.text().map_or(0, <[_]>::len).saturating_sub(body.height.into());
    board.scroll = board.scroll.min(hidden);
    let is_diff = board.preview == Preview::Diff;
    let Some(text) = board.text() else { return };
    if text.is_empty() {
        let nothing = if is_diff { " No changes yet" } else { " No output yet" };
        return frame.render_widget(Paragraph::new(nothing).dim().wrap(Wrap { trim: false }), body);
    }
    let styled = |line: &String| {
        let style = match line.chars().next().filter(|_| is_diff) {
            Some('+') => Color::Green.into(),
            Some('-') => Color::Red.into(),
            Some('@') => Color::Cyan.into(),
            Some('d') => Style::new().bold(),
            _ => Style::new(),
        };
        Line::styled(format!(" {line}"), style)
    };
    let visible =
        text.iter().skip(if is_diff { board.scroll } else { hidden - board.scroll }).take(body.height.into());
    frame.render_widget(Paragraph::new(visible.map(styled).collect::<Vec<_>>()), body);
}
