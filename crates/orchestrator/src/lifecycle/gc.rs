//! Freeing what is old and no longer needed. Unlanded work is never among it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::config::Layers;
use crate::context::Context;
use crate::frontend::some_of;
use crate::session::store::names_in;
use crate::session::{Held, Record, Stage, any_alive};
use crate::{Result, State, Sweep};

pub(super) const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Collected {
    pub dry_run: bool,
    pub freed: Vec<Freed>,
    pub kept: Vec<Spared>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Freed {
    pub id: String,
    /// `environment`; `record`, with its logs, saved files and refs; or a strategy's own word.
    pub what: &'static str,
    pub bytes: u64,
    pub why: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Spared {
    pub id: String,
    pub why: String,
    /// Whether strawpot cannot account for it, so that only a person can decide.
    pub needs_attention: bool,
}

impl Freed {
    pub fn new(id: impl Into<String>, what: &'static str, bytes: u64, why: impl Into<String>) -> Self {
        Self { id: id.into(), what, bytes, why: why.into() }
    }
}

impl Spared {
    pub fn new(id: impl Into<String>, why: impl Into<String>) -> Self {
        Self { id: id.into(), why: why.into(), needs_attention: false }
    }

    pub fn unaccounted(id: impl Into<String>, why: impl Into<String>) -> Self {
        Self { needs_attention: true, ..Self::new(id, why) }
    }
}

enum Verdict {
    Spare(String),
    FreeEnvironment,
    FreeRecord,
}

fn spare(why: impl Into<String>) -> Result<Verdict> {
    Ok(Verdict::Spare(why.into()))
}

impl Context {
    pub(crate) fn gc(&self, dry_run: bool) -> Result<Collected> {
        let layers = Layers::from_files(self, &self.config_top())?.with_variables()?;
        let days = layers.cleanup_period_days()?;
        if !dry_run {
            self.drop_dead_port_claims()?;
        }
        let mut report = self.collect(days, dry_run)?;
        for strategy in &self.strategies {
            let sweep = Sweep { store: self.home.store(strategy.name()), dry_run, context: self.clone() };
            match self.block_on(strategy.collect(&self.project, &sweep)) {
                Ok(theirs) => {
                    report.freed.extend(theirs.freed);
                    report.kept.extend(theirs.kept);
                }
                Err(error) => report.kept.push(Spared::new(strategy.name(), error.to_string())),
            }
        }
        let trash = self.home.trash();
        if !strawpot_fs::children(&trash)?.is_empty() {
            report.freed.push(Freed::new(
                "trash",
                "files",
                strawpot_fs::disk_usage(&trash),
                "the rest of removed environments",
            ));
            if !dry_run {
                self.empty_trash()?;
            }
        }
        Ok(report)
    }

    pub(super) fn collect(&self, days: u64, dry_run: bool) -> Result<Collected> {
        let mut report = Collected { dry_run, ..Collected::default() };
        let keys = names_in(&self.home.sessions())?;
        for key in keys.iter().take_while(|_| !self.interrupt.is_raised()) {
            match self.collect_one(key, days, dry_run) {
                Ok(Ok(freed)) => report.freed.push(freed),
                Ok(Err(why)) => report.kept.push(Spared::new(key, why)),
                Err(error) => report.kept.push(Spared::unaccounted(key, error.to_string())),
            }
        }
        for name in names_in(&self.home.worktrees())? {
            if keys.binary_search(&name.trim_end_matches(".verify").to_owned()).is_err()
                && !self.home.sessions().join(&name).exists()
            {
                let why = format!(
                    "{} has no record, so it may hold anything",
                    self.home.worktrees().join(&name).display()
                );
                report.kept.push(Spared::unaccounted(name, why));
            }
        }
        Ok(report)
    }

    /// What was freed, or why nothing was.
    fn collect_one(&self, key: &str, days: u64, dry_run: bool) -> Result<std::result::Result<Freed, String>> {
        let Some(record) = self.load(key)? else { return Ok(Err("it has no record".to_owned())) };
        let (what, folder) = match self.judge(&record, days)? {
            Verdict::Spare(why) => return Ok(Err(why)),
            Verdict::FreeEnvironment => ("environment", record.environment.path.clone()),
            Verdict::FreeRecord => ("record", self.folder_of(&record)),
        };
        let work = if record.state == State::Kept {
            format!("; its work stays on {}", record.branch()?)
        } else if what == "record" && !record.captured.ignored_saved.is_empty() {
            format!("; with it go its ignored files {}", some_of(&record.captured.ignored_saved))
        } else {
            String::new()
        };
        let freed = Freed {
            id: key.to_owned(),
            what,
            bytes: strawpot_fs::disk_usage(&folder),
            why: format!("{} for {days} days or more{work}", record.state),
        };
        if dry_run {
            return Ok(Ok(freed));
        }
        let held = self.try_lock(key)?.map(|lock| Held::resume(self, key, lock)).transpose()?.flatten();
        let Some(mut held) = held.filter(|held| held.record.updated_at == record.updated_at) else {
            return Ok(Err("it is in use".to_owned()));
        };
        if record.stage == Stage::Gone {
            held.delete_refs()?;
            held.forget()?;
            return Ok(Ok(freed));
        }
        held.close_gate()?;
        if any_alive(self, &held.record) {
            return Ok(Err("an agent is running in it".to_owned()));
        }
        held.stop_and_capture()?;
        if held.record.work()? != record.work()? || !held.record.captured.gaps.is_empty() {
            let reason = record.reason.unwrap_or(crate::Reason::Requested);
            held.keep(super::Hold::new(reason, "It was changed after it was last captured"))?;
            return Ok(Err("it has been worked in since it was last captured".to_owned()));
        }
        held.remove_environment()?;
        Ok(Ok(freed))
    }

    fn judge(&self, record: &Record, days: u64) -> Result<Verdict> {
        let has_environment = record.stage != Stage::Gone;
        let age = u64::try_from(Timestamp::now().duration_since(record.updated_at).as_secs()).unwrap_or(0)
            / DAY.as_secs();
        match record.state {
            State::Queued | State::Running | State::Open => return spare(format!("it is {}", record.state)),
            _ if !record.is_at_rest() => return spare("it is in use"),
            State::Kept if !has_environment => return spare("its work has not landed"),
            State::Kept if record.named => return spare("it is named, and its work has not landed"),
            _ if has_environment && record.named => {
                return spare("it is named, and its environment was kept");
            }
            _ if age < days => return spare(format!("{} for less than {days} days", record.state)),
            _ => {}
        }
        if !has_environment {
            for stray in &record.captured.strays {
                if !self.project.git()?.is_on_a_branch(*stray)? {
                    return spare(format!("{} holds commits that have not landed", record.stray_ref(*stray)));
                }
            }
            return Ok(Verdict::FreeRecord);
        }
        if !record.captured.gaps.is_empty() {
            return spare("its environment holds what no commit can");
        }
        if !self.outstanding_children(record)?.is_empty() || any_alive(self, record) {
            return spare("an agent or a child session is using it");
        }
        Ok(Verdict::FreeEnvironment)
    }
}
