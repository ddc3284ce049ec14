//! Only Linux has bubblewrap.

use std::path::Path;
use std::process::Command;

use super::policy::Policy;
use crate::model::{StrategyError, StrategyResult};

pub(in crate::host) struct Sandbox;

pub(in crate::host) fn probe() -> StrategyResult<()> {
    Err(StrategyError::Unavailable {
        problem: "Confinement needs Linux".to_owned(),
        remedy: "Set `confine = false`, or use `--isolation docker`.".to_owned(),
    })
}

impl Sandbox {
    pub(super) fn new(_policy: Policy, _private_mount: &Path) -> StrategyResult<Self> {
        probe().map(|()| Self)
    }

    pub(in crate::host) fn run_inside(self, _command: &mut Command, _directory: &Path) -> StrategyResult<()> {
        probe()
    }
}
