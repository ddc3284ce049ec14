//! `strawpot watch`: every session on one screen, with keys to steer them.

mod actions;
mod board;
mod draw;
mod preview;
mod question;
mod table;

use std::io::{self, IsTerminal, stdout};
use std::mem::ManuallyDrop;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyEventKind};
use ratatui::DefaultTerminal;
use ratatui::text::Line;
use strawpot_orchestrator::{Interrupt, Orchestrator, Session};
use tokio::process::Command;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use self::actions::{Done, act};
use self::board::{Board, Request};
use self::preview::Wanted;
use super::pull_requests;
use super::wait::next_in_need;
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::supervisors::own_command;
use crate::ui::alert::alert;
use crate::ui::relay::Collector;
use crate::ui::{Ui, complaint};
use crate::unseen::unfinished_or_unseen;
use crate::{foreground, tmux};

const FRAME: Duration = Duration::from_millis(50);
const REFRESH: Duration = Duration::from_millis(700);

pub(super) async fn run(strawpot: &Orchestrator, ui: &Ui) -> Outcome {
    if !ui.is_at_terminal() || !stdout().is_terminal() {
        return Err(Failure {
            hint: Some("`strawpot sessions` prints the same once.".to_owned()),
            ..Failure::usage("no_terminal", "`watch` needs a terminal")
        });
    }
    let notes = Arc::new(Collector::default());
    let (calls, calling) = follow_calls(strawpot.with_frontend(notes.clone())).await?;
    let mut watch = Watch {
        calls,
        board: Board::new(strawpot.project().root()),
        strawpot: strawpot.with_frontend(notes.clone()),
        notes,
        runtime: Handle::current(),
        listing: None,
        previewing: None,
        acting: Vec::new(),
        due: Instant::now(),
    };
    let interrupt = ui.interrupt();
    let shown = tokio::task::spawn_blocking(move || {
        let result = take_terminal().and_then(|terminal| {
            // Dropped after the real terminal has closed, it would complain there, and panic.
            let mut terminal = ManuallyDrop::new(terminal);
            let result = watch.show(&mut terminal, &interrupt);
            let _ = terminal.show_cursor();
            result
        });
        let _ = leave_terminal();
        (result, watch)
    });
    let (result, watch) = shown.await.map_err(io::Error::other)?;
    calling.abort();
    for action in watch.acting {
        ui.status("Finishing what you began...");
        ui.status(&action.await.unwrap_or_default().message);
    }
    // Even a look may be in the midst of recovering a session, or have temporary files.
    if let Some(listing) = watch.listing {
        let _ = listing.await;
    }
    if let Some(preview) = watch.previewing {
        let _ = preview.await;
    }
    Ok(result.map(|()| Code::Done)?)
}

/// Passes on each session as it comes to need the user.
async fn follow_calls(strawpot: Orchestrator) -> Result<(mpsc::Receiver<Session>, JoinHandle<()>), Failure> {
    let mut events = strawpot.events().await?;
    let (sender, calls) = mpsc::channel();
    let calling = tokio::spawn(async move {
        while let Some(session) = next_in_need(&strawpot, &mut events).await {
            if sender.send(session).is_err() {
                break;
            }
        }
    });
    Ok((calls, calling))
}

/// The sessions that are unfinished, unseen or under review.
async fn list(strawpot: &Orchestrator) -> strawpot_orchestrator::Result<Vec<Session>> {
    let mut under_review = pull_requests::from_cache(strawpot, pull_requests::FRESH_WHILE_WATCHING).await?;
    let mut sessions = unfinished_or_unseen(strawpot, strawpot.forecast(false).await?).await?;
    under_review.retain(|session| sessions.iter().all(|other| other.uid != session.uid));
    sessions.append(&mut under_review);
    Ok(sessions)
}

fn take_terminal() -> io::Result<DefaultTerminal> {
    let terminal = ratatui::try_init()?;
    crossterm::execute!(stdout(), EnableBracketedPaste)?;
    Ok(terminal)
}

fn leave_terminal() -> io::Result<()> {
    let _ = crossterm::execute!(stdout(), DisableBracketedPaste);
    ratatui::try_restore()
}

/// The screen's thread never waits for git: it starts tasks, and looks in on them at each frame.
struct Watch {
    board: Board,
    strawpot: Orchestrator,
    notes: Arc<Collector>,
    runtime: Handle,
    listing: Option<JoinHandle<(strawpot_orchestrator::Result<Vec<Session>>, Duration)>>,
    previewing: Option<JoinHandle<(Wanted, Vec<Line<'static>>)>>,
    acting: Vec<JoinHandle<Done>>,
    calls: mpsc::Receiver<Session>,
    due: Instant,
}

impl Watch {
    fn show(&mut self, terminal: &mut DefaultTerminal, interrupt: &Interrupt) -> io::Result<()> {
        while !interrupt.is_raised() {
            self.catch_up();
            terminal.draw(|frame| draw::screen(frame, &mut self.board))?;
            if !event::poll(FRAME)? {
                continue;
            }
            let request = match event::read()? {
                Event::Key(key) if key.kind == KeyEventKind::Press => self.board.press(key),
                Event::Paste(text) => {
                    self.board.paste(&text);
                    None
                }
                _ => None,
            };
            match request {
                Some(Request::Quit) => break,
                Some(Request::Act(action)) => {
                    self.acting.push(self.runtime.spawn(act(self.strawpot.clone(), action)))
                }
                Some(Request::Attach(session)) if self.runtime.block_on(tmux::is_open(&session)) => {
                    self.lend(terminal, tmux::attach(&session), interrupt)?;
                }
                Some(Request::Attach(session)) => self.board.follow_log(&session),
                Some(Request::Shell(session)) => {
                    let shell =
                        own_command(&std::env::current_exe()?, &self.strawpot, &["shell", session.handle()]);
                    self.lend(terminal, shell.into(), interrupt)?;
                }
                None => {}
            }
        }
        Ok(())
    }

    /// Gives `command` the terminal until it ends.
    fn lend(
        &self,
        terminal: &mut DefaultTerminal,
        command: Command,
        interrupt: &Interrupt,
    ) -> io::Result<()> {
        terminal.show_cursor()?;
        leave_terminal()?;
        let ran = self.runtime.block_on(foreground::run(command, interrupt));
        *terminal = take_terminal()?;
        ran
    }

    fn catch_up(&mut self) {
        if let Some(note) = self.notes.take_note() {
            self.board.say(&note);
        }
        for session in self.calls.try_iter() {
            alert(&session);
            self.due = Instant::now();
        }
        for action in self.acting.extract_if(.., |action| action.is_finished()) {
            let Done { message, session, unsent } = self.runtime.block_on(action).unwrap_or_default();
            self.board.say(&message);
            self.board.unsent.extend(unsent);
            session.into_iter().for_each(|session| self.board.update(session));
            // A listing that began earlier would bring the old state back.
            (self.listing, self.due) = (None, Instant::now());
        }
        if let Some(Ok((wanted, text))) =
            self.previewing.take_if(|task| task.is_finished()).map(|task| self.runtime.block_on(task))
        {
            self.board.set_preview(wanted, text);
        }
        let has_new_listing = self.refresh_listing();
        if (has_new_listing || self.board.text().is_none())
            && self.previewing.is_none()
            && let Some((session, wanted)) = self.board.selected().cloned().zip(self.board.wanted_preview())
        {
            let strawpot = self.strawpot.clone();
            self.previewing = Some(self.runtime.spawn(async move {
                let text = preview::read(&strawpot, session, &wanted).await;
                (wanted, text)
            }));
        }
    }

    /// Takes in a listing that has come, and begins the next when that is due. Returns whether one has come.
    fn refresh_listing(&mut self) -> bool {
        let ended =
            self.listing.take_if(|task| task.is_finished()).and_then(|task| self.runtime.block_on(task).ok());
        let has_come = ended.is_some();
        if let Some((listed, took)) = ended {
            match listed {
                Ok(sessions) => self.board.set_sessions(sessions),
                Err(error) => self.board.say(&complaint(&error.into())),
            }
            // On a large repository, most of the machine stays the agents'.
            self.due = Instant::now() + REFRESH.max(3 * took);
        }
        if self.listing.is_none() && Instant::now() >= self.due {
            let (strawpot, began) = (self.strawpot.clone(), Instant::now());
            self.listing = Some(self.runtime.spawn(async move { (list(&strawpot).await, began.elapsed()) }));
        }
        has_come
    }
}
