//! What is on the screen, and what each key does to it.

use std::path::Path;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::widgets::TableState;
use strawpot_orchestrator::Session;

use crate::text::{lines, short_path};

const PAGE: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Preview {
    Log,
    Diff,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Merge,
    Pick,
    Stop,
    Discard,
}

pub(super) enum Request {
    Quit,
    Attach(Box<Session>),
    Act(Action, String),
}

pub(super) struct Board {
    pub(super) project: String,
    /// `None` until they have been read once.
    pub(super) sessions: Option<Vec<Session>>,
    pub(super) table: TableState,
    pub(super) preview: Preview,
    /// Whose preview, and which, `text` is.
    shown: Option<(String, Preview)>,
    text: Vec<String>,
    /// Lines down from a diff's start, or up from a log's end.
    pub(super) scroll: usize,
    pub(super) message: String,
    /// What the next key confirms, and for which uid.
    asking: Option<(Action, String)>,
}

impl Board {
    pub(super) fn new(project: &Path) -> Self {
        Self {
            project: short_path(project),
            sessions: None,
            table: TableState::new(),
            preview: Preview::Log,
            shown: None,
            text: Vec::new(),
            scroll: 0,
            message: String::new(),
            asking: None,
        }
    }

    pub(super) fn selected(&self) -> Option<&Session> {
        self.sessions.as_ref()?.get(self.table.selected()?)
    }

    /// The selection stays with its session, wherever that now is in the list.
    pub(super) fn set_sessions(&mut self, sessions: Vec<Session>) {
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

    pub(super) fn lacks_preview(&self) -> bool {
        self.selected().map(|session| (session.uid.clone(), self.preview)) != self.shown
    }

    pub(super) fn set_preview(&mut self, shown: (String, Preview), text: &str) {
        self.shown = Some(shown);
        self.text = lines(text).lines().map(|line| line.replace('\t', "    ")).collect();
    }

    /// `None` while it is being read.
    pub(super) fn text(&self) -> Option<&[String]> {
        (!self.lacks_preview()).then_some(&self.text)
    }

    /// A question stays on the screen until it is answered.
    pub(super) fn say(&mut self, text: &str) {
        if self.asking.is_none() {
            self.message = lines(text).lines().map(str::trim).collect::<Vec<_>>().join(". ");
        }
    }

    pub(super) fn follow_log(&mut self, session: &Session) {
        (self.preview, self.scroll) = (Preview::Log, 0);
        self.say(&format!("{} has no terminal to join; this is its log", session.id));
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.message.clear();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            self.asking = None;
            return (key.code == KeyCode::Char('c')).then_some(Request::Quit);
        }
        if let Some((action, uid)) = self.asking.take() {
            return matches!(key.code, KeyCode::Char('y' | 'Y')).then_some(Request::Act(action, uid));
        }
        let last = self.sessions.as_ref().map_or(0, Vec::len).saturating_sub(1);
        let position = self.table.selected().unwrap_or(0);
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Some(Request::Quit),
            KeyCode::Char('a') | KeyCode::Enter => {
                return self.selected().cloned().map(Box::new).map(Request::Attach);
            }
            KeyCode::Char('m' | 'd' | 'x') if self.selected()?.state.is_underway() => {
                self.say("It has not ended yet; s stops it")
            }
            KeyCode::Char('m') if self.selected()?.attempt => {
                self.ask(Action::Pick, "Land {} and discard the other attempts?")
            }
            KeyCode::Char('m') => return self.begin(Action::Merge, "Merging"),
            KeyCode::Char('s') => return self.begin(Action::Stop, "Stopping"),
            KeyCode::Char('d' | 'x') => self.ask(Action::Discard, "Discard {}?"),
            KeyCode::Down | KeyCode::Char('j') => self.select((position + 1).min(last)),
            KeyCode::Up | KeyCode::Char('k') => self.select(position.saturating_sub(1)),
            KeyCode::Tab | KeyCode::Left | KeyCode::Right => {
                self.preview = if self.preview == Preview::Log { Preview::Diff } else { Preview::Log };
                self.scroll = 0;
            }
            KeyCode::PageUp | KeyCode::PageDown => {
                let further = (key.code == KeyCode::PageDown) == (self.preview == Preview::Diff);
                self.scroll = if further { self.scroll + PAGE } else { self.scroll.saturating_sub(PAGE) };
            }
            _ => {}
        }
        None
    }

    fn select(&mut self, position: usize) {
        self.table.select(Some(position));
        self.scroll = 0;
    }

    fn ask(&mut self, action: Action, question: &str) {
        if let Some(Session { id, uid, .. }) = self.selected().cloned() {
            self.say(&format!("{} [y/N]", question.replace("{}", &id)));
            self.asking = Some((action, uid));
        }
    }

    fn begin(&mut self, action: Action, verb: &str) -> Option<Request> {
        let Session { id, uid, .. } = self.selected()?.clone();
        self.say(&format!("{verb} {id}..."));
        Some(Request::Act(action, uid))
    }
}
