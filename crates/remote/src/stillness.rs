//! Knowing that nothing has changed on the far side since the last fetch. A session's end would otherwise ask four
//! more times: for its processes, to stop them, to capture, and before the environment goes.
//!
//! A fetch that finds no process there is told how many have ended. Until another is started, that state holds.

use std::time::Duration;

use strawpot_fs::children;
use strawpot_orchestrator::blocking;

use crate::Remote;

const FILE: &str = "still";
/// Someone may get in by other means, such as kubectl. So it counts only briefly, and only in the process that saw it.
const LASTS: Duration = Duration::from_secs(2);

fn note_for(runs: &str) -> String {
    format!("{} {runs}", std::process::id())
}

impl Remote {
    /// `ended` is that count, if the fetch was told one. This blocks. Without a note the far side is only asked again.
    pub(crate) fn note_stillness(&self, ended: Option<&str>) {
        let _ = std::fs::write(self.folder.join(FILE), ended.map(note_for).unwrap_or_default());
    }

    pub(crate) async fn is_still(&self) -> bool {
        let (file, runs) = (self.folder.join(FILE), self.folder.join("runs"));
        let is_valid = move || {
            let is_recent = file.metadata().ok()?.modified().ok()?.elapsed().ok()? < LASTS;
            // Each run has its folder here before it is started there.
            let begun = children(&runs).ok()?.len();
            Some(is_recent && std::fs::read_to_string(&file).ok()? == note_for(&begun.to_string()))
        };
        blocking(move || Ok(is_valid())).await.ok().flatten().unwrap_or(false)
    }
}
