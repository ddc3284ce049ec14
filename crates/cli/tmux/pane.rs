//! The pane that an interactive agent runs in: reading it, and typing into it. All of this blocks.

use std::io::{self, Write, stdin};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use rustix::process::{WaitId, WaitIdOptions, getpgrp, waitid};
use rustix::termios::{LocalModes, QueueSelector, tcflush, tcgetattr, tcgetpgrp, ttyname};
use strawpot_orchestrator::{Screen, Session, Terminal};

/// tmux answers before the paste has passed through the terminal.
const TIME_TO_ARRIVE: Duration = Duration::from_millis(30);
/// Enough for the longest message, at the kilobyte that the smallest terminal holds.
const MOST_FLUSHES: usize = 200;

#[derive(Clone)]
pub(crate) struct Pane {
    folder: PathBuf,
    socket: PathBuf,
    id: String,
    /// Whether it is the user's own, in which their shell can take our place.
    is_shared: bool,
}

impl Pane {
    /// The first pane of a background session's own server.
    pub(crate) fn of(session: &Session) -> Self {
        Self {
            folder: session.record.clone(),
            socket: super::SOCKET.into(),
            id: "%0".to_owned(),
            is_shared: false,
        }
    }

    /// The pane of the user's own tmux that this process has for its terminal, if it has.
    pub(crate) fn around_us() -> Option<Self> {
        let server = std::env::var("TMUX").ok()?;
        let socket = server.rsplitn(3, ',').last()?.into();
        let pane = Self { folder: "/".into(), socket, id: std::env::var("TMUX_PANE").ok()?, is_shared: true };
        // An editor's terminal inside tmux inherits the variables too.
        let ours = ttyname(stdin(), Vec::new()).ok()?;
        (pane.capture("#{pane_tty}", &[])?.0.as_bytes() == ours.as_bytes()).then_some(pane)
    }

    /// Its width, and its rows with their colours.
    pub(crate) fn picture(&self) -> Option<(usize, String)> {
        let (width, rows) = self.capture("#{pane_width}", &["-e"])?;
        Some((width.parse().ok()?, rows))
    }

    /// What tmux makes of `format`, and the pane's rows.
    fn capture(&self, format: &str, flags: &[&str]) -> Option<(String, String)> {
        let mut command = self.command();
        command.args(["display", "-p", "-t", &self.id, format, ";", "capture-pane", "-p", "-t", &self.id]);
        let output = command.args(flags).output().ok().filter(|output| output.status.success())?;
        let text = String::from_utf8_lossy(&output.stdout);
        text.split_once('\n').map(|(first, rows)| (first.to_owned(), rows.to_owned()))
    }

    fn command(&self) -> Command {
        super::client(&self.folder, &self.socket)
    }

    /// Whether keys reach this process or its child, the agent. After Ctrl-Z and `bg` they reach a shell.
    fn is_ours(&self) -> bool {
        let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !self.is_shared
            || tcgetpgrp(stdin())
                .is_ok_and(|group| group == getpgrp() || waitid(WaitId::Pid(group), only_look).is_ok())
    }
}

impl Terminal for Pane {
    fn screen(&self) -> Option<Screen> {
        let (title, text) = self.is_ours().then(|| self.capture("#{pane_title}", &[]))??;
        Some(Screen::new(title, text))
    }

    /// The text is one paste, so that its line breaks send nothing. Enter is pasted too, since a key
    /// would go to tmux's copy mode while the user is scrolling.
    fn enter(&self, text: &str) -> io::Result<()> {
        if !self.is_ours() {
            return Err(io::Error::other("another program has the terminal"));
        }
        let buffer = format!("strawpot-{}", std::process::id());
        let steps: [&[&str]; _] = [
            &["load-buffer", "-b", &buffer, "-"],
            &["paste-buffer", "-dpr", "-b", &buffer, "-t", &self.id],
            &["set-buffer", "-b", &buffer, "\r"],
            &["paste-buffer", "-d", "-b", &buffer, "-t", &self.id],
        ];
        let mut command = self.command();
        command.args(steps.join(&";")).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut tmux = command.spawn()?;
        let written = tmux.stdin.take().map_or(Ok(()), |mut input| input.write_all(text.as_bytes()));
        if !tmux.wait()?.success() {
            return Err(io::Error::other("tmux cannot paste"));
        }
        std::thread::sleep(TIME_TO_ARRIVE);
        written
    }

    fn reads_by_line(&self) -> bool {
        tcgetattr(stdin()).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
    }

    fn unread(&self) -> usize {
        rustix::io::ioctl_fionread(stdin()).map_or(0, |count| count.try_into().unwrap_or(usize::MAX))
    }

    fn drop_unread(&self) {
        // While the agent has the terminal, this would otherwise stop us with SIGTTOU.
        if self.is_ours()
            && let Ok(previous) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)
        {
            // tmux holds what did not fit into the terminal, and has sent more by the time that it answers.
            for _ in 0..MOST_FLUSHES {
                let _ = tcflush(stdin(), QueueSelector::IFlush);
                self.capture("", &[]);
                std::thread::sleep(TIME_TO_ARRIVE);
                if self.unread() == 0 {
                    break;
                }
            }
            let _ = previous.thread_set_mask();
        }
    }
}
