//! `start` and `create`: a plan becomes a session, and a failure leaves nothing behind.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use strawpot_git::{Expect, RefUpdate, branch_ref};

use super::plan::{Plan, Worker};
use crate::context::Context;
use crate::session::{Held, Record, Stage};
use crate::{Environment, Error, Event, Notice, Result, Session, StartOptions};

/// Time enough to say what a small checkout has uncommitted before the agent's output begins.
const LOOK_AT_SMALL_CHECKOUT: Duration = Duration::from_millis(100);

impl Context {
    /// Runs a session from start to end. Without `with_agent`, it is left open instead.
    pub(crate) fn start(&self, options: &StartOptions, with_agent: bool) -> Result<Session> {
        let worker =
            if with_agent { Worker::Agent { attended: self.frontend.is_attended() } } else { Worker::Nobody };
        let plan = self.plan(options, worker, None)?;
        let held = self.admit(&plan)?;
        // Looking over the user's checkout takes as long as a `git status`, so it runs alongside.
        let (record, (started, on_started), (said, on_said)) =
            (held.record.clone(), channel(), channel::<()>());
        let is_unattended = plan.launch.as_ref().is_some_and(|launch| !launch.interactive);
        let began = Instant::now();
        std::thread::scope(|scope| {
            let (record, plan) = (&record, &plan);
            scope.spawn(move || {
                let _said = said;
                let unseen = self.unseen_by(record, plan);
                if on_started.recv().is_ok() {
                    unseen.into_iter().for_each(|notice| self.notice(notice));
                }
            });
            held.begin_work(plan, move || {
                let _ = started.send(());
                // An agent that takes the terminal must not be written over. Any other need not wait long.
                let patience = if is_unattended { LOOK_AT_SMALL_CHECKOUT } else { Duration::MAX };
                let _ = on_said.recv_timeout(patience.saturating_sub(began.elapsed()));
            })
        })
    }

    /// Takes the name, saves the record and pins the base. There is no environment yet.
    pub(super) fn admit(&self, plan: &Plan) -> Result<Held<'_>> {
        let mut record = plan.record.clone();
        self.home.ensure(&self.home.sessions())?;
        self.home.ensure(&self.home.project())?;
        self.note_first_boot()?;
        if let Some(days) = plan.cleanup_days {
            self.tolerate(|| "clear out old sessions".to_owned(), self.sweep(days));
        }
        let lock = self.claim(&record.id)?;
        if record.is_isolated() {
            self.require_free(&record.environment)?;
        }
        let parent_gate =
            plan.parent.as_ref().map(|parent| self.register_child(parent, &record.id)).transpose()?;
        record.port = Some(self.pick_port()?);
        let mut held = Held::begin(self, record, lock)?;
        drop(parent_gate);

        let dirty = plan.base.as_ref().is_some_and(|(_, base)| base.dirty);
        let excluded = plan.parent.as_ref().map_or(&[][..], |parent| &parent.manifest);
        match held.pin_base(dirty.then_some(excluded)) {
            Ok(()) => Ok(held),
            Err(error) => Err(held.abandon(error)),
        }
    }

    /// What the user should know that the session does not see.
    pub(super) fn unseen_by(&self, record: &Record, plan: &Plan) -> Vec<Notice> {
        let Some((asked, _)) = &plan.base else { return Vec::new() };
        let found = self.base_notices(record, asked.eq_ignore_ascii_case("fresh"));
        self.tolerate(|| "compare the base with your checkout".to_owned(), found).unwrap_or_default()
    }

    /// Anything that is already there is not ours, and a roll-back must not find it.
    pub(crate) fn require_free(&self, environment: &Environment) -> Result<()> {
        self.home.ensure(&self.home.worktrees())?;
        if strawpot_fs::lstat(&environment.path)?.is_some() {
            return Err(Error::PathInUse(environment.path.clone()));
        }
        let Some(wanted) = &environment.branch else { return Ok(()) };
        for existing in std::path::Path::new(wanted).ancestors().filter_map(|name| name.to_str()) {
            if self.project.git()?.branch_tip(existing)?.is_some() {
                return Err(Error::BranchInUse { wanted: wanted.clone(), existing: existing.to_owned() });
            }
        }
        Ok(())
    }

    /// The parent cannot close until the returned gate is dropped, by when the child has a record.
    fn register_child(&self, parent: &Record, child: &str) -> Result<strawpot_fs::FileLock> {
        let (_, gate) = self.enter_gate(parent)?;
        let folder = self.folder_of(parent).join("children");
        self.home.ensure(&folder)?;
        strawpot_fs::write_synced(&folder.join(child), b"")?;
        Ok(gate)
    }
}

impl Held<'_> {
    /// `announced` is called once the start has been reported, before anything runs.
    fn begin_work(mut self, plan: &Plan, announced: impl FnOnce()) -> Result<Session> {
        let context = self.context;
        let mut create = || {
            if plan.launch.is_none() || self.take_slot()? {
                self.create_environment()?;
            }
            if self.record.stage == Stage::Ready && !context.interrupt.is_raised() {
                Ok(())
            } else {
                Err(Error::Interrupted)
            }
        };
        if let Err(error) = create() {
            return Err(self.abandon(error));
        }
        context.frontend.event(&Event::Started(&self.view()));
        plan.notices.iter().for_each(|notice| context.frontend.event(&Event::Notice(notice)));
        announced();
        match self.run_to_end(plan.launch.as_ref(), self.record.config.session.merge_strategy) {
            Ok(()) => Ok(self.view()),
            Err(error) if self.never_ran() => Err(self.abandon(error)),
            Err(error) => Err(error),
        }
    }

    /// Makes the branch, and the refs that keep the base from `git gc`. With `dirty`, which holds
    /// the paths to leave out, it first records the user's uncommitted work.
    fn pin_base(&mut self, dirty: Option<&[std::path::PathBuf]>) -> Result<()> {
        let Some(base) = self.record.base else { return Ok(()) };
        let mut updates = vec![
            RefUpdate::set(self.record.ref_name("base"), base, Expect::Absent),
            RefUpdate::set(branch_ref(self.record.branch()?), base, Expect::Absent),
        ];
        if let Some(excluded) = dirty {
            let snapshot = self.context.snapshot_checkout(
                base,
                &self.record.environment.sparse,
                excluded,
                &self.scratch()?,
            )?;
            self.record.snapshot = Some(snapshot);
        }
        let pin = |snapshot| RefUpdate::set(self.record.ref_name("snapshot"), snapshot, Expect::Absent);
        updates.extend(self.record.snapshot.map(pin));
        match self.repository()?.update_refs(&updates, "strawpot: start") {
            Err(strawpot_git::Error::RefMoved { .. }) => {
                let taken = self.record.branch()?.to_owned();
                Err(Error::BranchInUse { wanted: taken.clone(), existing: taken })
            }
            result => Ok(result?),
        }
    }

    /// Rolls the session back, and passes on the `error` that is the reason.
    pub(super) fn abandon(self, error: Error) -> Error {
        let (context, id) = (self.context, self.record.id.clone());
        context.tolerate(|| format!("remove what was made for session {id}"), self.roll_back());
        error
    }
}
