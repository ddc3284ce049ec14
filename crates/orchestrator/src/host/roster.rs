//! A file of the processes that are known to be an environment's, whatever they show of themselves.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use nix::unistd::Pid;

use crate::environment::Environment;

/// A process's id and its birth, which no later process shares.
pub(super) type Identity = (Pid, String);

#[derive(Clone)]
pub(super) struct Roster(PathBuf);

impl Roster {
    pub(super) fn of(environment: &Environment) -> Self {
        Self(environment.home.join("processes").join(&environment.name))
    }

    /// A failure is passed over: the roster is one of several ways to find a process.
    pub(super) fn add(&self, processes: impl IntoIterator<Item = Identity>) {
        let lines: String = processes.into_iter().map(|(pid, birth)| format!("{pid} {birth}\n")).collect();
        if !lines.is_empty() {
            let _ = self.0.parent().map(strawpot_fs::create_private_dir);
            let file = std::fs::File::options().append(true).create(true).open(&self.0);
            let _ = file.and_then(|mut file| file.write_all(lines.as_bytes()));
        }
    }

    pub(super) fn read(&self) -> BTreeSet<Identity> {
        std::fs::read_to_string(&self.0).unwrap_or_default().lines().filter_map(parse).collect()
    }

    pub(super) fn clear(&self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

/// From `PID BIRTH`.
pub(super) fn parse(text: &str) -> Option<Identity> {
    let (pid, birth) = text.split_once(' ')?;
    Some((Pid::from_raw(pid.parse().ok()?), birth.to_owned()))
}
