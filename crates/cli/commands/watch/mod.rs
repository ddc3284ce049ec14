//! `strawpot watch`: every session on one screen, with keys to steer them.

mod board;
mod draw;

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{self, Event, KeyEvent, KeyEventKind};
use ratatui::DefaultTerminal;
use strawpot_orchestrator::{Interrupt, Orchestrator, Session};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use self::board::{Action, Board, Preview, Request};
use crate::failure::{Failure, Outcome};
use crate::outcome::Code;
use crate::tmux;
use crate::ui::relay::Collector;
use crate::ui::{Ui, complaint, diff, summary};

const FRAME: Duration = Duration::from_millis(50);
const REFRESH: Duration = Duration::from_millis(700);
/// How much of a log's end, or of a diff's start, the preview holds.
const PREVIEW_BYTES: usize = 256 << 10;

pub(super) async fn run(strawpot: &Orchestrator, ui: &Ui) -> Outcome {
    if !ui.is_at_terminal() || !std::io::IsTerminal::is_terminal(&std::io::stdout()) {
        return Err(Failure {
            hint: Some("`strawpot sessions` prints the same once.".to_owned()),
            ..Failure::usage("no_terminal", "`watch` needs a terminal")
        });
    }
    let notes = Arc::new(Collector::default());
    let mut watch = Watch {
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
        let result = ratatui::try_init().and_then(|terminal| {
            // Dropped after the real terminal has closed, it would complain there, and panic.
            let mut terminal = ManuallyDrop::new(terminal);
            let result = watch.show(&mut terminal, &interrupt);
            let _ = terminal.show_cursor();
            result
        });
        let _ = ratatui::try_restore();
        (result, watch)
    });
    let (result, watch) = shown.await.map_err(std::io::Error::other)?;
    for action in watch.acting {
        ui.status("Finishing what you began...");
        ui.status(&action.await.unwrap_or_default().0);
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

/// The screen's thread never waits for git: it starts tasks, and looks in on them at each frame.
struct Watch {
    board: Board,
    strawpot: Orchestrator,
    notes: Arc<Collector>,
    runtime: Handle,
    listing: Option<JoinHandle<(strawpot_orchestrator::Result<Vec<Session>>, Duration)>>,
    previewing: Option<JoinHandle<((String, Preview), String)>>,
    /// Each ends with what to say, and the session as it then is.
    acting: Vec<JoinHandle<(String, Option<Session>)>>,
    due: Instant,
}

impl Watch {
    fn show(&mut self, terminal: &mut DefaultTerminal, interrupt: &Interrupt) -> std::io::Result<()> {
        while !interrupt.is_raised() {
            self.catch_up();
            terminal.draw(|frame| draw::screen(frame, &mut self.board))?;
            if !event::poll(FRAME)? {
                continue;
            }
            let Event::Key(key @ KeyEvent { kind: KeyEventKind::Press, .. }) = event::read()? else {
                continue;
            };
            match self.board.press(key) {
                Some(Request::Quit) => break,
                Some(Request::Act(action, id)) => {
                    self.acting.push(self.runtime.spawn(act(self.strawpot.clone(), action, id)))
                }
                Some(Request::Attach(session)) if self.runtime.block_on(tmux::is_open(&session)) => {
                    terminal.show_cursor()?;
                    ratatui::try_restore()?;
                    let attached = self.runtime.block_on(tmux::attach(&session, interrupt));
                    *terminal = ratatui::try_init()?;
                    attached?;
                }
                Some(Request::Attach(session)) => self.board.follow_log(&session),
                None => {}
            }
        }
        Ok(())
    }

    fn catch_up(&mut self) {
        if let Some(note) = self.notes.take_note() {
            self.board.say(&note);
        }
        for action in self.acting.extract_if(.., |action| action.is_finished()) {
            let (outcome, session) = self.runtime.block_on(action).unwrap_or_default();
            self.board.say(&outcome);
            session.into_iter().for_each(|session| self.board.update(session));
            // A listing that began earlier would bring the old state back.
            (self.listing, self.due) = (None, Instant::now());
        }
        if let Some(Ok((shown, text))) =
            self.previewing.take_if(|task| task.is_finished()).map(|task| self.runtime.block_on(task))
        {
            self.board.set_preview(shown, &text);
        }
        let mut is_stale = self.board.lacks_preview();
        if let Some(Ok((listed, took))) =
            self.listing.take_if(|task| task.is_finished()).map(|task| self.runtime.block_on(task))
        {
            match listed {
                Ok(sessions) => self.board.set_sessions(sessions),
                Err(error) => self.board.say(&complaint(&error.into())),
            }
            // On a large repository, most of the machine stays the agents'.
            (self.due, is_stale) = (Instant::now() + REFRESH.max(3 * took), true);
        }
        if self.listing.is_none() && Instant::now() >= self.due {
            let (strawpot, began) = (self.strawpot.clone(), Instant::now());
            self.listing =
                Some(self.runtime.spawn(async move { (strawpot.forecast(false).await, began.elapsed()) }));
        }
        if let Some(session) = self.board.selected().filter(|_| is_stale && self.previewing.is_none()) {
            self.previewing =
                Some(self.runtime.spawn(preview(self.strawpot.clone(), session.clone(), self.board.preview)));
        }
    }
}

async fn act(strawpot: Orchestrator, action: Action, id: String) -> (String, Option<Session>) {
    let result = match action {
        Action::Merge => strawpot.merge(&id, Default::default()).await,
        Action::Pick => strawpot
            .pick(&id, Default::default())
            .await
            .and_then(|all| all.into_iter().next().ok_or(strawpot_orchestrator::Error::SessionNeeded)),
        Action::Stop => strawpot.stop(&id).await,
        Action::Discard => strawpot.discard(&id, false).await,
    };
    match result {
        Ok(session) => (summary::outcome(&session), Some(session)),
        Err(error) => (complaint(&error.into()), None),
    }
}

async fn preview(strawpot: Orchestrator, session: Session, kind: Preview) -> ((String, Preview), String) {
    let text = match kind {
        Preview::Diff => match strawpot.patch(session.handle()).await {
            Ok(patch) => diff::patch(&patch[..patch.len().min(PREVIEW_BYTES)]),
            Err(error) => error.to_string(),
        },
        Preview::Log => end_of(&session.record.join("output.log")).await.unwrap_or_default(),
    };
    ((session.uid, kind), text)
}

async fn end_of(log: &std::path::Path) -> std::io::Result<String> {
    use tokio::io::{AsyncReadExt, AsyncSeekExt};
    let (mut file, mut bytes) = (tokio::fs::File::open(log).await?, Vec::new());
    let start = file.metadata().await?.len().saturating_sub(PREVIEW_BYTES as u64);
    file.seek(std::io::SeekFrom::Start(start)).await?;
    file.take(PREVIEW_BYTES as u64).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
