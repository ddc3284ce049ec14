//! Running a test as a program that uses the library.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use strawpot_orchestrator::{MergeStrategy, Orchestrator, StartOptions};
use strawpot_strategy_worktree::Worktree;

use crate::support::World;

/// Only turns a hang into a failure.
const LIMIT: Duration = Duration::from_secs(120);

/// Runs `test` in the project of a new world. The library reads this process's variables, so the test
/// binary is started again, with the world's. Returns the world, but only in the first process.
pub(super) fn as_program(test: impl AsyncFnOnce(Orchestrator)) -> Option<World> {
    as_program_within(LIMIT, test)
}

pub(super) fn as_program_within(limit: Duration, test: impl AsyncFnOnce(Orchestrator)) -> Option<World> {
    if std::env::var_os("AS_PROGRAM").is_none() {
        let world = World::new();
        let name = std::thread::current().name().unwrap().to_owned();
        let program = std::env::current_exe().unwrap();
        let script = r#"AS_PROGRAM=1 exec "$1" --exact "$2" --include-ignored --nocapture"#;
        let ran = world.spawn_with(script, &[program.to_str().unwrap(), &name]).finish().exits(0);
        assert!(ran.stdout.contains("1 passed"), "{}", ran.stdout);
        return Some(world);
    }
    // Operations must not depend on the pool, so it is as small as it can be.
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build();
    runtime.unwrap().block_on(async {
        let strawpot = Orchestrator::builder().strategy(Worktree::default()).open(".").await.unwrap();
        tokio::time::timeout(limit, test(strawpot)).await.expect("the test hangs");
    });
    None
}

/// Options for a session that runs the shell script `agent`, and lands by `merge`.
pub(super) fn session(name: &str, agent: &str) -> StartOptions {
    let mut options = StartOptions::default();
    options.name = Some(name.to_owned());
    options.merge_strategy = Some(MergeStrategy::Merge);
    options.agent.command = ["sh", "-ec", agent].map(Into::into).to_vec();
    options
}

/// Runs a script that must succeed, and returns its stdout without the last newline.
#[track_caller]
pub(super) fn sh(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

/// Where `signal NAME` leaves its file.
pub(super) fn signals() -> PathBuf {
    std::env::var_os("SIGNALS").unwrap().into()
}

/// Waits for an event, and lets the runtime go on meanwhile.
pub(super) async fn until(mut happened: impl FnMut() -> bool) {
    while !happened() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(super) async fn until_signalled(name: &str) {
    until(|| signals().join(name).exists()).await;
}
