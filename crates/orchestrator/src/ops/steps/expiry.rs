//! Freeing the environments and records of old sessions. Unlanded work is never among them.

use std::time::Duration;

use derive_new::new;
use jiff::Timestamp;
use strawpot_fs::disk_usage;

use super::finish::Finisher;
use crate::history::refs;
use crate::model::{Blocker, Collected, Freed, PullRequestState, Reason, Result, Spared, State, some_of};
use crate::project::Project;
use crate::store::{ForgeCache, Locks, Record, Store, Waiter};
use crate::workspace::capture::Capturer;
use crate::workspace::files;
use crate::workspace::isolation::Isolation;

pub(crate) const DAY: Duration = Duration::from_secs(86_400);

/// What can be freed of a session.
#[derive(Clone, Copy)]
enum Part {
    Environment,
    /// With its logs, saved files and refs.
    Record,
}

enum Verdict {
    Free(Part),
    /// The sentence says why.
    Spare(String),
}

/// Frees what is older than the retention period.
#[derive(new)]
pub(crate) struct Expiry<'a> {
    project: &'a Project,
    store: &'a Store,
    locks: &'a Locks<'a>,
    waiter: &'a Waiter,
    isolation: &'a Isolation<'a>,
    capturer: &'a Capturer<'a>,
    finisher: &'a Finisher<'a>,
}

impl Expiry<'_> {
    /// Goes through every session, and frees what has not been used for `days`.
    pub(crate) fn collect(&self, days: u64, dry_run: bool) -> Result<Collected> {
        let mut report = Collected { dry_run, ..Collected::default() };
        for key in self.store.keys()?.iter().take_while(|_| !self.waiter.is_interrupted()) {
            if let Err(error) = self.collect_one(key, days, &mut report) {
                report.kept.push(Spared::unaccounted(key, error.to_string()));
            }
        }
        Ok(report)
    }

    fn collect_one(&self, key: &str, days: u64, report: &mut Collected) -> Result<()> {
        let Some(record) = self.store.load(key)? else {
            report.kept.push(Spared::new(key, "it has no record"));
            return Ok(());
        };
        let why_spared = match self.judge(&record, days)? {
            Verdict::Spare(why) => why,
            Verdict::Free(part) => {
                let freed = describe(&record, part, days)?;
                let objection = if report.dry_run { None } else { self.free(&record, part)? };
                let Some(why) = objection else {
                    report.freed.push(freed);
                    return Ok(());
                };
                why.to_owned()
            }
        };
        report.kept.push(Spared::new(key, why_spared));
        Ok(())
    }

    fn judge(&self, record: &Record, days: u64) -> Result<Verdict> {
        let spare = |why: &str| Ok(Verdict::Spare(why.to_owned()));
        let state = record.state();
        let has_environment = !record.status.environment_is_gone();
        let unused_for =
            u64::try_from(Timestamp::now().duration_since(record.updated_at).as_secs()).unwrap_or(0);
        match state {
            State::Queued | State::Running | State::Open => return spare(&format!("it is {state}")),
            _ if !record.is_at_rest() => return spare("it is in use"),
            State::Kept if !has_environment => return spare("its work has not landed"),
            State::Kept if record.named => return spare("it is named, and its work has not landed"),
            _ if has_environment && record.named => {
                return spare("it is named, and its environment was kept");
            }
            _ if record.has_pull_request()
                && ForgeCache::of(record).state() == Some(PullRequestState::Open) =>
            {
                return spare("its pull request is open");
            }
            _ if unused_for / DAY.as_secs() < days => {
                return spare(&format!("{state} for less than {days} days"));
            }
            _ => {}
        }
        if !has_environment {
            for stray in &record.captured.strays {
                if !self.project.git()?.is_on_a_branch(*stray)? {
                    return spare(&format!(
                        "{} holds commits that have not landed",
                        record.stray_ref(*stray)
                    ));
                }
            }
            return Ok(Verdict::Free(Part::Record));
        }
        if !record.captured.gaps.is_empty() {
            return spare("its environment holds what no commit can");
        }
        if !self.store.outstanding_children(record)?.is_empty() || self.isolation.has_live_agent(record) {
            return spare("an agent or a child session is using it");
        }
        Ok(Verdict::Free(Part::Environment))
    }

    /// Returns why nothing was freed, if a closer look under the session's lock forbids it.
    fn free(&self, judged: &Record, part: Part) -> Result<Option<&'static str>> {
        let unchanged = self
            .locks
            .try_open(&judged.key)?
            .filter(|session| session.record.updated_at == judged.updated_at);
        let Some(mut session) = unchanged else { return Ok(Some("it is in use")) };
        let _span = judged.enter_span();
        if let Part::Record = part {
            refs::delete_all(self.project, &session.record)?;
            return session.forget().map(|()| None);
        }
        session.lock_out_exec()?;
        if self.isolation.has_live_agent(&session.record) {
            return Ok(Some("an agent is running in it"));
        }
        self.capturer.stop_and_capture(&mut session)?;
        if session.record.work()? != judged.work()? || !session.record.captured.gaps.is_empty() {
            let reason = judged.status.reason().unwrap_or(Reason::Requested);
            session.park(Blocker::new(reason, "It was changed after it was last captured"))?;
            return Ok(Some("it has been worked in since it was last captured"));
        }
        self.finisher.remove_environment(&mut session).map(|()| None)
    }
}

fn describe(record: &Record, part: Part, days: u64) -> Result<Freed> {
    let saved = &record.captured.ignored_saved;
    let consequence = match part {
        _ if record.state() == State::Kept => format!("; its work stays on {}", record.branch()?),
        Part::Record if !saved.is_empty() => format!("; with it go its ignored files {}", some_of(saved)),
        _ => String::new(),
    };
    let (what, bytes) = match part {
        Part::Environment => ("environment", files::size(record)),
        Part::Record => ("record", disk_usage(&record.folder)),
    };
    Ok(Freed::new(
        &record.key,
        what,
        bytes,
        format!("{} for {days} days or more{consequence}", record.state()),
    ))
}
