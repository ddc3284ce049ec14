//! The list of sessions. Columns give way as the terminal narrows, so that the last message keeps its room.

use anstyle::{AnsiColor, Effects};
use ratatui::layout::Constraint;
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Row, Table};
use strawpot_orchestrator::{Reason, Session};

use crate::text::one_line;
use crate::ui::listing::{age, agent, cost, gist, opponents};
use crate::ui::standing::Standing;
use crate::ui::tree;

const TITLES: [&str; 8] = ["SESSION", "STATE", "AGENT", "COST", "AGE", "LINES", "VERIFY", "LAST MESSAGE"];
/// The position of each column that can go, and the room for the message below which it does.
const EXPENDABLE: [(usize, usize); 5] = [(4, 30), (5, 24), (6, 24), (3, 12), (2, 12)];
const MESSAGE: usize = 7;
const WIDEST: usize = 28;
const MARKER: &str = " > ";
const GAP: u16 = 2;

pub(super) fn table(sessions: &[Session], width: u16) -> Table<'static> {
    let rows: Vec<_> =
        sessions.iter().map(|session| cells(session, tree::branches(sessions, session))).collect();
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let width_of = |column: usize| widest(column).clamp(TITLES[column].len(), WIDEST);
    let mut columns: Vec<_> = (0..MESSAGE).filter(|column| widest(*column) > 0).collect();
    for (expendable, room) in EXPENDABLE {
        let used: usize = columns.iter().map(|column| width_of(*column) + usize::from(GAP)).sum();
        if MARKER.len() + used + room > width.into() {
            columns.retain(|column| *column != expendable);
        }
    }
    let fixed = columns.iter().map(|column| Constraint::Length(width_of(*column).try_into().unwrap_or(0)));
    let widths: Vec<_> = fixed.chain([Constraint::Fill(1)]).collect();
    columns.push(MESSAGE);
    Table::new(rows.iter().map(|row| Row::new(columns.iter().map(|column| row[*column].clone()))), widths)
        .header(Row::new(columns.iter().map(|column| TITLES[*column])).dim())
        .block(Block::new().borders(Borders::TOP).border_style(Style::new().dim()))
        .column_spacing(GAP)
        .highlight_symbol(MARKER)
        .row_highlight_style(Style::new().bold())
}

fn cells(session: &Session, branches: String) -> [Line<'static>; 8] {
    let changes = match session.forecast.lines_added.zip(session.forecast.lines_removed) {
        Some((added, removed)) if !session.files_changed.is_empty() => {
            vec![format!("+{added} ").green(), format!("-{removed}").red()]
        }
        _ => Vec::new(),
    };
    let verdict = session.verified.filter(|_| session.reason == Some(Reason::Requested));
    let verdict = verdict.map(|has_passed| if has_passed { "passed".green() } else { "failed".red() });
    let against = opponents(session).join(", ");
    let conflicts = (!against.is_empty()).then(|| format!("conflicts: {against}  ").yellow());
    let said = if session.attention.is_some() { gist(session).into() } else { gist(session).dim() };
    [
        (branches + &one_line(session.label())).into(),
        state(session).into(),
        agent(session).into(),
        cost(session).into(),
        age(session.created_at).into(),
        changes.into(),
        verdict.into_iter().collect(),
        conflicts.into_iter().chain([said]).collect(),
    ]
}

fn state(session: &Session) -> Span<'static> {
    let Standing { words, style } = Standing::of(session);
    let colour = match style.get_fg_color() {
        Some(anstyle::Color::Ansi(AnsiColor::Red)) => Color::Red,
        Some(anstyle::Color::Ansi(AnsiColor::Green)) => Color::Green,
        Some(anstyle::Color::Ansi(AnsiColor::Yellow)) => Color::Yellow,
        Some(anstyle::Color::Ansi(AnsiColor::Cyan)) => Color::Cyan,
        _ => Color::Reset,
    };
    if style.get_effects().contains(Effects::DIMMED) { words.dim() } else { words.fg(colour) }
}
