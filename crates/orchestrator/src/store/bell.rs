//! Waking those who wait for a session, across processes and without a daemon.
//!
//! A listener keeps a named pipe open in the session's folder below `listeners/`. Ringing writes a
//! byte to each such pipe. A ring only says "look again", so nothing here fails: see [`Listener::wake`].

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::libc::{ENXIO, O_NONBLOCK};
use nix::sys::stat::Mode;
use strawpot_fs::create_private_dir;
use tokio::net::unix::pipe;

use crate::model::name;
use crate::project::Home;

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// One kind of news that can be waited for.
#[derive(Clone)]
pub(crate) struct Bell {
    folder: PathBuf,
    /// The start of the name of each listener's pipe.
    topic: &'static str,
}

impl Bell {
    /// For whoever has the session `key` locked: someone asks it to stop, or its turn may have come.
    pub(crate) fn supervisor(home: &Home, key: &str) -> Self {
        Self { folder: home.listeners().join(key), topic: "supervisor" }
    }

    /// The session was saved or unlocked, or one of its agents has started or ended.
    pub(crate) fn changes(home: &Home, key: &str) -> Self {
        Self { folder: home.listeners().join(key), topic: "changes" }
    }

    /// The session's log has grown. Its listeners hear [`Self::changes`] too, by their names.
    pub(crate) fn output(home: &Home, key: &str) -> Self {
        Self { folder: home.listeners().join(key), topic: "changes-and-output" }
    }

    /// The project's event log has grown.
    pub(super) fn events(home: &Home) -> Self {
        // No session's key starts with `@`.
        Self { folder: home.listeners().join("@events"), topic: "events" }
    }

    pub(crate) fn ring(&self) {
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let is_for_topic = entry.file_name().as_encoded_bytes().starts_with(self.topic.as_bytes());
            match File::options().write(true).custom_flags(O_NONBLOCK).open(entry.path()) {
                // If the pipe is full, its listener has been woken already.
                Ok(mut pipe) if is_for_topic => drop(pipe.write(b"!")),
                // Nobody has the pipe open: its listener was killed.
                Err(error) if error.raw_os_error() == Some(ENXIO) => remove_pipe(&entry.path()),
                _ => {}
            }
        }
    }

    /// The thread must be inside a tokio runtime.
    pub(super) fn listen(&self) -> Listener {
        let path = self.folder.join(format!("{}.{}", self.topic, name::new_uid()));
        let open = || {
            create_private_dir(&self.folder).ok()?;
            nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR).ok()?;
            // Open for writing too, or the pipe would read as ended between two rings.
            let file = File::options().read(true).write(true).open(&path).ok()?;
            pipe::Receiver::from_file(file).ok()
        };
        // Twice, since someone may clear the folder or the pipe away just before it is open.
        let pipe = open().or_else(open);
        Listener { path, pipe, pause: SHORTEST_PAUSE }
    }
}

pub(crate) struct Listener {
    path: PathBuf,
    /// `None` where no pipe can be made, as in a confined session.
    pipe: Option<pipe::Receiver>,
    pause: Duration,
}

impl Listener {
    /// Completes when it is time to look again: at once on a ring, and otherwise after a pause that
    /// grows to two seconds, because a process that is killed rings no bell.
    pub(crate) async fn wake(&mut self) {
        match tokio::time::timeout(self.pause, self.ring_heard()).await {
            Ok(()) => self.pause = SHORTEST_PAUSE,
            Err(_) => self.pause = LONGEST_PAUSE.min(self.pause * 4),
        }
    }

    async fn ring_heard(&self) {
        while let Some(pipe) = &self.pipe
            && pipe.readable().await.is_ok()
        {
            if pipe.try_read(&mut [0; 4096]).is_ok() {
                return;
            }
        }
        std::future::pending().await
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        remove_pipe(&self.path);
    }
}

/// Also removes the pipe's folder, if that was its last.
fn remove_pipe(path: &Path) {
    let _ = std::fs::remove_file(path);
    let _ = path.parent().map(std::fs::remove_dir);
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn has_heard(listener: &Listener) -> bool {
        tokio::time::timeout(Duration::from_millis(200), listener.ring_heard()).await.is_ok()
    }

    #[tokio::test]
    async fn a_ring_reaches_the_listeners_of_its_session_and_topic_once() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::new(folder.path().to_owned(), "hash");
        let [changes, output, other] =
            [Bell::changes(&home, "s"), Bell::output(&home, "s"), Bell::changes(&home, "t")]
                .map(|bell| bell.listen());

        Bell::changes(&home, "s").ring();
        changes.ring_heard().await;
        output.ring_heard().await;
        Bell::output(&home, "s").ring();
        output.ring_heard().await;
        assert!(!has_heard(&changes).await && !has_heard(&other).await);

        drop((changes, output, other));
        assert_eq!(std::fs::read_dir(home.listeners()).unwrap().count(), 0);
    }
}
