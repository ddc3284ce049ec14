//! A plan becomes a session: its name is taken, its record saved and its base pinned.
//! Waiting under `max_parallel` comes later, in `run_session`.

use derive_new::new;
use strawpot_fs::{FileLock, write_synced};

use super::leads::Leads;
use super::maintenance::Maintenance;
use super::plan::Plan;
use crate::history::{base, refs, uncommitted};
use crate::model::{Notice, Result, name};
use crate::project::{Home, Project};
use crate::store::{LockedSession, Locks, Record, delegates, ports, short_names};
use crate::workspace::boot;
use crate::workspace::provider::Provider;

/// Admits planned sessions. A failure leaves nothing behind.
#[derive(new)]
pub(crate) struct Admission<'a> {
    project: &'a Project,
    home: &'a Home,
    locks: &'a Locks<'a>,
    provider: &'a Provider<'a>,
    maintenance: &'a Maintenance<'a>,
    leads: &'a Leads<'a>,
}

impl Admission<'_> {
    /// The session has no environment yet.
    pub(crate) fn admit(&self, plan: &Plan) -> Result<LockedSession> {
        let mut record = plan.record.clone();
        self.home.ensure(&self.home.sessions())?;
        self.home.ensure(&self.home.project())?;
        boot::note_first(self.project, self.home)?;
        if let Some(days) = plan.cleanup_days {
            self.project.reporter.tolerate("clear out old sessions", self.maintenance.sweep_daily(days));
        }
        let lead = plan.parent.as_ref().filter(|_| record.is_delegate());
        let place = lead.map(|lead| self.leads.reserve_place(lead)).transpose()?;
        let lock = self.locks.claim_name(&record.id)?;
        if record.is_isolated() {
            self.provider.require_free_path(&record.environment.path)?;
            refs::require_free_branch(self.project.git()?, record.branch()?)?;
        }
        let parent_lock =
            plan.parent.as_ref().map(|parent| self.register_child(parent, &record)).transpose()?;
        record.port = ports::pick(self.home);
        record.name = short_name_for(&record).and_then(|name| short_names::claim(self.home, &record, &name));
        let mut session = self.locks.create(record, lock)?;
        drop((parent_lock, place));

        match self.pin_base(&mut session, plan) {
            Ok(()) => Ok(session),
            Err(error) => Err(self.provider.abandon(session, error)),
        }
    }

    /// The parent cannot close until the returned lock is dropped, by when the child has a record.
    fn register_child(&self, parent: &Record, child: &Record) -> Result<FileLock> {
        let (_, exec_lock) = self.locks.acquire_exec_lock(parent)?;
        if child.is_delegate() {
            self.leads.require_at_work(parent)?;
            delegates::register(parent, child)?;
        }
        self.home.ensure(&parent.children_folder())?;
        write_synced(&parent.children_folder().join(&child.id), b"")?;
        Ok(exec_lock)
    }

    /// For a `dirty` base, this is when the user's uncommitted work is recorded.
    fn pin_base(&self, session: &mut LockedSession, plan: &Plan) -> Result<()> {
        let Some(base) = session.record.start.base else { return Ok(()) };
        if plan.base.as_ref().is_some_and(|(_, base)| base.is_dirty) {
            let excluded = plan.parent.as_ref().map_or(&[][..], |parent| &parent.files.never_land);
            let cone = &session.record.environment.sparse;
            session.record.start.snapshot =
                Some(uncommitted::snapshot(self.project, base, cone, excluded, session)?);
        }
        refs::create(self.project.git()?, &session.record)
    }
}

/// A session whose id says nothing gets a name from its task. A team's have their tasks' names for ids.
fn short_name_for(record: &Record) -> Option<String> {
    let has_telling_id =
        record.named || record.review_of.is_some() || (record.group.is_some() && !record.is_attempt());
    let name = name::from_task(record.runs.first_task.as_deref().filter(|_| !has_telling_id)?)?;
    let attempt = record.id.rsplit('-').next().filter(|_| record.is_attempt());
    Some(attempt.map_or(name.clone(), |number| format!("{name}-{number}")))
}

/// What the user has that an admitted session does not see, and what its landing would bring along.
pub(crate) fn base_notices(project: &Project, plan: &Plan, record: &Record) -> Vec<Notice> {
    let Some((asked, _)) = plan.base.as_ref().filter(|_| !record.is_delegate()) else { return Vec::new() };
    let compare = || {
        let left_behind = base::left_behind(project, record, asked.eq_ignore_ascii_case("fresh"))?;
        Ok(left_behind.into_iter().chain(base::brought_along(project.git()?, record)?).collect())
    };
    project
        .reporter
        .about(record)
        .tolerate("compare the base with your checkout", compare())
        .unwrap_or_default()
}
