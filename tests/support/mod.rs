//! What the tests share.

mod process;
pub(crate) mod proxy;
mod release;
pub(crate) mod server;
mod tmux;
mod venue;
mod watchdog;
mod world;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub(crate) use process::{Background, Ran, is_alive};
pub(crate) use release::{Release, upgrade, upgrade_and_compare};
pub(crate) use tmux::Tmux;
pub(crate) use venue::Venue;
pub(crate) use world::{Tmpfs, World};

/// Waits for an event. The limit only turns a hang into a failure.
#[track_caller]
pub(crate) fn poll(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !happened() {
        assert!(Instant::now() < deadline, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Says that the test cannot run here, past the harness's capture. In CI that is a failure.
pub(crate) fn skip(lacking: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(std::env::var_os("CI").is_none(), "{test} needs {lacking}, which CI must provide");
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: it needs {lacking}");
}

/// Where the scripts in `.ci` put `name` for the tests.
pub(crate) fn provided(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("ci").join(name)
}

/// Whether `program` is installed; if not, the test is reported as skipped.
pub(crate) fn has(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(program).exists());
    if !found {
        skip(program);
    }
    found
}

/// The strategies with a private repository that run on this host without an image.
pub(crate) fn private_isolations() -> Vec<&'static str> {
    let world = World::new();
    if world.start("--isolation overlay", "true").status.success() {
        return vec!["overlay"];
    }
    skip("the right to mount an overlay");
    Vec::new()
}

/// One field of each session in a JSON array, as text.
pub(crate) fn column(sessions: &serde_json::Value, field: &str) -> String {
    let cell = |session: &serde_json::Value| {
        session[field].as_str().map_or_else(|| session[field].to_string(), str::to_owned)
    };
    sessions.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ")
}
