//! What is on the screen, and what each key does to it.

use std::path::Path;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::text::Line;
use ratatui::widgets::TableState;
use strawpot_orchestrator::{Attention, Reason, Session};

use super::actions::{Action, Unsent};
use super::preview::{Kind, Wanted};
use super::question::{Answer, Purpose, Question};
use crate::text::{lines, short_path};
use crate::ui::{listing, tree};

const PAGE: usize = 10;

pub(super) enum Request {
    Quit,
    Attach(Box<Session>),
    Shell(Box<Session>),
    Act(Action),
}

pub(super) struct Board {
    pub(super) project: String,
    /// `None` until they have been read once. Those that need the user come first.
    pub(super) sessions: Option<Vec<Session>>,
    pub(super) table: TableState,
    pub(super) preview: Kind,
    /// How wide the preview was last drawn.
    pub(super) preview_width: u16,
    /// The lines of a preview, and which that is.
    shown: Option<(Wanted, Vec<Line<'static>>)>,
    /// Lines down from a diff's start, or up from a log's end.
    pub(super) scroll: usize,
    pub(super) message: String,
    /// While there is one, it gets all keys.
    pub(super) question: Option<Question>,
    /// Each is offered again when the user next writes to the same session, or starts a new one.
    pub(super) unsent: Vec<Unsent>,
}

impl Board {
    pub(super) fn new(project: &Path) -> Self {
        Self {
            project: short_path(project),
            sessions: None,
            table: TableState::new(),
            preview: Kind::Log,
            preview_width: 80,
            shown: None,
            scroll: 0,
            message: String::new(),
            question: None,
            unsent: Vec::new(),
        }
    }

    pub(super) fn selected(&self) -> Option<&Session> {
        self.sessions.as_ref()?.get(self.table.selected()?)
    }

    /// The selection stays with its session, wherever that now is in the list.
    pub(super) fn set_sessions(&mut self, mut sessions: Vec<Session>) {
        sessions.sort_by_key(|session| (session.attention.is_none(), session.attention, session.created_at));
        tree::arrange(&mut sessions);
        listing::name_opponents(&mut sessions);
        let same = self.selected().and_then(|old| sessions.iter().position(|new| new.uid == old.uid));
        let nearest = sessions.len().checked_sub(1).map(|last| self.table.selected().unwrap_or(0).min(last));
        self.table.select(same.or(nearest));
        self.sessions = Some(sessions);
    }

    pub(super) fn update(&mut self, session: Session) {
        if let Some(row) = self.sessions.iter_mut().flatten().find(|row| row.uid == session.uid) {
            *row = session;
        }
    }

    pub(super) fn wanted_preview(&self) -> Option<Wanted> {
        Some(Wanted { uid: self.selected()?.uid.clone(), kind: self.preview, width: self.preview_width })
    }

    pub(super) fn set_preview(&mut self, wanted: Wanted, text: Vec<Line<'static>>) {
        self.shown = Some((wanted, text));
    }

    /// `None` while it is being read.
    pub(super) fn text(&self) -> Option<&[Line<'static>]> {
        let (shown, text) = self.shown.as_ref()?;
        (self.wanted_preview().as_ref() == Some(shown)).then_some(text)
    }

    pub(super) fn say(&mut self, text: &str) {
        let text = lines(text);
        self.message =
            text.lines().map(|line| line.trim().trim_end_matches('.')).collect::<Vec<_>>().join(". ");
    }

    pub(super) fn follow_log(&mut self, session: &Session) {
        (self.preview, self.scroll) = (Kind::Log, 0);
        self.say(&format!("{} has no terminal to join; this is its log", session.label()));
    }

    /// Pasted text is never taken for keys.
    pub(super) fn paste(&mut self, text: &str) {
        self.question.iter_mut().for_each(|question| question.paste(text));
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.message.clear();
        if let Some(question) = self.question.take() {
            return self.answer(question, key);
        }
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c')).then_some(Request::Quit);
        }
        let last = self.sessions.as_ref().map_or(0, Vec::len).saturating_sub(1);
        let position = self.table.selected().unwrap_or(0);
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Some(Request::Quit),
            KeyCode::Char('n') => self.ask_for_text("Task (none, to talk to the agent):".to_owned(), None),
            KeyCode::Down | KeyCode::Char('j') => self.select((position + 1).min(last)),
            KeyCode::Up | KeyCode::Char('k') => self.select(position.saturating_sub(1)),
            KeyCode::Tab | KeyCode::Left | KeyCode::Right => {
                self.preview = if self.preview == Kind::Log { Kind::Diff } else { Kind::Log };
                self.scroll = 0;
            }
            KeyCode::PageUp | KeyCode::PageDown => {
                let further = (key.code == KeyCode::PageDown) == (self.preview == Kind::Diff);
                self.scroll = if further { self.scroll + PAGE } else { self.scroll.saturating_sub(PAGE) };
            }
            code => return self.press_on(self.selected()?.clone(), code),
        }
        None
    }

    /// The keys that act on the selected session.
    fn press_on(&mut self, session: Session, code: KeyCode) -> Option<Request> {
        let (name, uid) = (session.label(), session.uid.clone());
        match code {
            KeyCode::Char('a') | KeyCode::Enter => return Some(Request::Attach(Box::new(session))),
            KeyCode::Char('o') if session.has_environment => return Some(Request::Shell(Box::new(session))),
            KeyCode::Char('o') => self.say(&format!("{name} has no environment to open a shell in")),
            KeyCode::Char('r') => self.ask_for_text(format!("Reply to {name}:"), Some(uid)),
            KeyCode::Char('m' | 'd' | 'x' | 'f') if session.state.is_underway() => {
                self.say("It has not ended yet; s stops it");
            }
            KeyCode::Char('m') if session.attempt => {
                self.confirm(format!("Land {name} and discard the other attempts?"), Action::Pick(uid));
            }
            KeyCode::Char('m') => self.confirm(format!("Merge {name}?"), Action::Merge(uid)),
            KeyCode::Char('c' | 'd' | 'x') if session.attention == Some(Attention::Finished) => {
                return self.begin(Action::Clear(uid));
            }
            KeyCode::Char('d' | 'x') => self.confirm(format!("Discard {name}?"), Action::Discard(uid)),
            KeyCode::Char('f') => {
                let is_foreseen = session.reason != Some(Reason::Conflict)
                    && !session.forecast.conflicts_with_target.is_empty();
                return self.begin(Action::Fix { uid, is_foreseen });
            }
            KeyCode::Char('s') => return self.begin(Action::Stop(uid)),
            _ => {}
        }
        None
    }

    fn select(&mut self, position: usize) {
        self.table.select(Some(position));
        self.scroll = 0;
    }

    fn confirm(&mut self, question: String, action: Action) {
        self.question =
            Some(Question::new(format!("{question} [y/N]"), Purpose::Confirm(action), String::new()));
    }

    /// Asks for a reply `to` the session with that uid, or else for a new task.
    fn ask_for_text(&mut self, label: String, to: Option<String>) {
        let unsent = self.unsent.extract_if(.., |unsent| unsent.to == to).next();
        let typed = unsent.map(|unsent| unsent.text).unwrap_or_default();
        self.question = Some(Question::new(label, to.map_or(Purpose::Task, Purpose::Reply), typed));
    }

    fn answer(&mut self, question: Question, key: KeyEvent) -> Option<Request> {
        match question.press(key) {
            Answer::Open(question) => self.question = Some(question),
            Answer::Given(action) => return self.begin(action),
            Answer::Cancelled => {}
        }
        None
    }

    fn begin(&mut self, action: Action) -> Option<Request> {
        self.message = match action {
            Action::Merge(_) | Action::Pick(_) => "Merging...",
            Action::Stop(_) => "Stopping...",
            Action::Discard(_) => "Discarding...",
            Action::Reply { .. } => "Sending...",
            Action::Fix { .. } | Action::Start { .. } => "Starting...",
            Action::Clear(_) => "",
        }
        .to_owned();
        Some(Request::Act(action))
    }
}
