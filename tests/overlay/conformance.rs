//! The conformance suite, on each driver and confined.

use strawpot_orchestrator::Orchestrator;
use strawpot_strategy_overlay::Overlay;
use strawpot_strategy_worktree::Worktree;

use super::lab::{Unmounter, can_confine, can_mount, without_root};
use crate::conformance::conforms;

fn overlay_conforms(driver: &str, confine: bool) {
    if can_mount(driver) && (!confine || can_confine()) {
        let _mounts = std::env::var_os("CONFORMANCE_FOLDER").map(|folder| Unmounter(folder.into()));
        let config = format!("confine = {confine}\noverlay.driver = '{driver}'");
        conforms(28, move || Orchestrator::builder().strategy(Overlay::default()).defaults(&config));
    }
}

#[test]
fn kernel_overlay() {
    overlay_conforms("kernel", false);
}

#[test]
fn confined_fuse_overlay_without_root() {
    without_root(|| overlay_conforms("fuse", true));
}

#[test]
fn confined_worktree() {
    if can_confine() {
        conforms(27, || Orchestrator::builder().strategy(Worktree::default()).defaults("confine = true"));
    }
}
