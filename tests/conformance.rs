//! The library's conformance suite, on every strategy.

use strawpot_orchestrator::{Builder, Orchestrator, conformance};
use strawpot_strategy_none::NoIsolation;
use strawpot_strategy_worktree::Worktree;

use crate::support::World;

/// The suite runs in this process, so the test first starts itself again with a HOME of its own.
pub(crate) fn conforms(cases: usize, builder: impl Fn() -> Builder + Send + 'static) {
    let Some(folder) = std::env::var_os("CONFORMANCE_FOLDER") else {
        let (world, test) = (World::bare(), std::thread::current().name().unwrap().to_owned());
        let output = world
            .command(std::env::current_exe().unwrap())
            .args(["--exact", &test])
            .env("CONFORMANCE_FOLDER", &world.project)
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        return assert!(stdout.contains("1 passed"), "{stdout}");
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let report = runtime.block_on(conformance::run(builder, folder.as_ref()));
    assert!(report.failed.is_empty(), "{:#?}", report.failed);
    assert!(report.passed.len() >= cases, "only these ran: {:?}", report.passed);
}

#[test]
fn none() {
    conforms(4, || Orchestrator::builder().strategy(NoIsolation::default()));
}

#[test]
fn worktree() {
    conforms(27, || Orchestrator::builder().strategy(Worktree::default()));
}
