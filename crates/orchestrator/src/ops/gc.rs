//! `gc`: freeing what old sessions, the strategies and the trash hold.

use std::sync::Arc;

use derive_new::new;
use strawpot_fs::{children, disk_usage};

use super::steps::expiry::Expiry;
use super::steps::maintenance;
use crate::config::{ConfigSources, Trust, files};
use crate::model::{Collected, Freed, Result, Spared};
use crate::project::{Home, Project};
use crate::store::{Store, Waiter, names_in, ports};
use crate::strategy::{IsolationStrategy, Strategies, Sweep};
use crate::workspace::bay;

#[derive(new)]
pub(crate) struct Gc<'a> {
    project: &'a Project,
    home: &'a Home,
    config_sources: ConfigSources<'a>,
    strategies: &'a Strategies,
    store: &'a Store,
    waiter: &'a Waiter,
    expiry: &'a Expiry<'a>,
}

impl Gc<'_> {
    pub(crate) fn run(&self, dry_run: bool) -> Result<Collected> {
        let layers = files::read(self.config_sources)?.with_variables()?;
        let days = Trust::of(self.config_sources, &layers).cleanup_period_days()?;
        if !dry_run {
            ports::drop_dead_claims(self.home)?;
        }
        let keys = self.store.keys()?;
        let mut report = self.expiry.collect(days, dry_run)?;
        self.report_unknown_folders(&keys, &mut report)?;
        for strategy in self.strategies.iter() {
            self.sweep(strategy, &mut report);
        }
        report.freed.extend(bay::free_all(self.home, dry_run)?);
        let trash = self.home.trash();
        if !children(&trash)?.is_empty() {
            report.freed.push(Freed::new(
                "trash",
                "files",
                disk_usage(&trash),
                "the rest of removed environments",
            ));
            if !dry_run {
                maintenance::empty_trash(self.home)?;
            }
        }
        Ok(report)
    }

    /// A working directory that no record accounts for is never deleted.
    fn report_unknown_folders(&self, keys: &[String], report: &mut Collected) -> Result<()> {
        for name in names_in(&self.home.worktrees())? {
            let key = self.home.owner_of(&name);
            // A session may have started since the keys were listed.
            if keys.binary_search(&key).is_err() && !self.home.sessions().join(&key).exists() {
                let why = format!(
                    "{} has no record, so it may hold anything",
                    self.home.worktrees().join(&name).display()
                );
                report.kept.push(Spared::unaccounted(name, why));
            }
        }
        Ok(())
    }

    fn sweep(&self, strategy: &dyn IsolationStrategy, report: &mut Collected) {
        let store = self.store.clone();
        let sweep = Sweep {
            store: self.home.store(strategy.name()),
            dry_run: report.dry_run,
            list_environments: Arc::new(move || store.environment_names()),
        };
        match self.waiter.block_on(strategy.collect(self.project, &sweep)) {
            Ok(theirs) => {
                report.freed.extend(theirs.freed);
                report.kept.extend(theirs.kept);
            }
            Err(error) => report.kept.push(Spared::new(strategy.name(), error.to_string())),
        }
    }
}
