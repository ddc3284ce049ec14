//! The docker strategy, against the engine at the default socket. No test needs a public registry.

mod copying;
mod engines;
mod failures;
pub(crate) mod fixture;
mod images;
mod isolation;
mod project;
pub(crate) mod terminal;

use strawpot_orchestrator::Orchestrator;
use strawpot_strategy_docker::Docker;

use self::fixture::{Litter, test_image};

fn conforms_with(transfer: &'static str) {
    let Some(image) = test_image() else { return };
    // The suite runs in a second process, which is told its folder.
    let litter = std::env::var_os("CONFORMANCE_FOLDER").map(|folder| Litter(folder.into()));
    crate::conformance::conforms(28, move || {
        let config = format!("[docker]\nimage = '{image}'\nnetwork = 'none'\ntransfer = '{transfer}'");
        Orchestrator::builder().strategy(Docker::default()).defaults(config)
    });
    assert_eq!(litter.map(|litter| litter.left()).unwrap_or_default(), [""; 0]);
}

#[test]
fn conforms_with_a_bind_mount() {
    conforms_with("bind");
}

#[test]
fn conforms_with_a_copy() {
    conforms_with("copy");
}
