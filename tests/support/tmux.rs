use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::process::with_default_signals;
use super::{World, has, poll};

/// An interactive shell in a real terminal, 80 by 24, on a tmux server of the test's own.
pub(crate) struct Tmux<'a> {
    world: &'a World,
    /// New each time, because a server goes on for a moment after it is told to end.
    socket: PathBuf,
}

impl<'a> Tmux<'a> {
    pub(crate) fn open(world: &'a World) -> Option<Self> {
        static OPENED: AtomicUsize = AtomicUsize::new(0);
        let socket = world.root.join(format!("tmux-{}", OPENED.fetch_add(1, Ordering::Relaxed)));
        let tmux = (has("tmux") && has("bash")).then(|| Self { world, socket })?;
        tmux.tmux(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "env PS1='ready> ' bash --norc --noprofile",
        ]);
        tmux.expect("ready>");
        Some(tmux)
    }

    pub(crate) fn tmux(&self, arguments: &[&str]) -> String {
        let mut command = self.world.command("tmux");
        let output = with_default_signals(&mut command)
            .env("SHELL", "/bin/sh")
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(&self.socket)
            .args(arguments)
            .output()
            .unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub(crate) fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", "--", line]);
        self.press("Enter");
    }

    pub(crate) fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// All that has been shown, with wrapped lines joined.
    pub(crate) fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J", "-S", "-"])
    }

    #[track_caller]
    pub(crate) fn expect(&self, text: &str) {
        poll(text, || self.screen().contains(text));
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), self.screen().as_bytes());
        }
        self.tmux(&["kill-server"]);
    }
}
