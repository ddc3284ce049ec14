//! Which trees have passed which gate. Each pass is an empty file, and losing one only costs a run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use strawpot_fs::{Context as _, children, remove_within};
use strawpot_git::Oid;

use crate::model::Result;
use crate::project::Home;

/// A gate also depends on what no digest shows, such as the compiler that is installed.
const VALID_FOR: Duration = Duration::from_secs(86_400);

/// That `tree` passes the gate whose digest is `gate`.
pub(crate) struct Pass {
    home: Home,
    file: PathBuf,
}

impl Pass {
    pub(crate) fn new(home: &Home, gate: &str, tree: Oid) -> Self {
        Self { home: home.clone(), file: home.passes().join(format!("{gate}-{tree}")) }
    }

    pub(crate) fn is_known(&self) -> bool {
        is_valid(&self.file)
    }

    pub(crate) fn note(&self) -> Result<()> {
        self.home.ensure(&self.home.passes())?;
        for expired in children(&self.home.passes())?.iter().filter(|file| !is_valid(file)) {
            let _ = std::fs::remove_file(expired);
        }
        Ok(std::fs::write(&self.file, b"").doing("write", &self.file)?)
    }

    pub(crate) fn forget(&self) {
        let _ = std::fs::remove_file(&self.file);
    }
}

pub(crate) fn forget_all(home: &Home) -> Result<()> {
    Ok(remove_within(&home.project(), &home.passes())?)
}

fn is_valid(file: &Path) -> bool {
    let age = file.metadata().and_then(|found| found.modified()).map(|time| time.elapsed());
    matches!(age, Ok(Ok(age)) if age < VALID_FOR)
}
