//! A session's passage through the queue and the gate, up to the moment at which it may change the target.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use strawpot_git::Oid;

use super::attempt::{Attempt, Order};
use super::destination::Destination;
use super::hooks::Hooks;
use super::line::{Line, Standing, have_same_files};
use super::setbacks::{self, FrontRun, Setbacks};
use super::verdicts::{Failure, Verdicts};
use super::verify::{Gate, Run, Verifier};
use crate::history::rewrite;
use crate::model::{Blocker, Halt, LandingResult, MergeOptions, Notice, QueueStage, Reason, Result};
use crate::project::Project;
use crate::store::{Build, LockedSession, Waiter, interruption_blocks};

/// A target that has moved gets this long to move back, as it may in an amend or a rebase.
const SETTLING: Duration = Duration::from_secs(1);

/// Gets the gate's verdict on each attempt of one landing.
pub(super) struct Passage<'a> {
    pub(super) project: &'a Project,
    pub(super) verifier: &'a Verifier<'a>,
    pub(super) waiter: &'a Waiter,
    pub(super) order: &'a Order<'a>,
    pub(super) options: &'a MergeOptions,
    /// `None` if there are no checks, and no hooks are wanted.
    pub(super) gate: Option<Gate>,
    pub(super) line: Line<'a>,
    pub(super) verdicts: Verdicts,
    pub(super) setbacks: Setbacks,
}

/// What the gate has yet to do for an attempt.
struct Needs {
    checks: bool,
    hooks: Hooks,
    /// The commits that those hooks are for.
    commits: Vec<Oid>,
}

impl Passage<'_> {
    /// Behind others: verifies the work on the `base` that they are expected to land. No verdict holds the
    /// session yet, since any may be another's fault.
    pub(super) fn speculate(
        &mut self,
        session: &mut LockedSession,
        base: Oid,
    ) -> LandingResult<Option<Attempt>> {
        let Ok(attempt) = self.order.on_expected(&session.record, base) else {
            let build = Build { base, result: base, is_uncommitted: self.order.is_uncommitted() };
            self.line.post(QueueStage::Conflicting, build)?;
            return Ok(None);
        };
        if self.verdicts.failures.contains_key(&attempt.tree) {
            self.line.post(QueueStage::Failed, attempt.build)?;
        } else if let Some(needs) = self.needs(session, &attempt)? {
            self.run(session, &attempt, needs, QueueStage::Verifying, false)?;
        } else {
            self.line.post(QueueStage::Passed, attempt.build)?;
        }
        Ok(Some(attempt))
    }

    /// Whether the gate has had nothing to run, and is unlikely to.
    pub(super) fn is_idle(&self) -> bool {
        self.gate.as_ref().is_none_or(|gate| !gate.has_checks() && !self.verdicts.has_hooks())
    }

    /// At the front: returns the commit that may land, with the messages that the
    /// hooks gave. Or else it takes one step towards that, after which the target must be looked at again.
    pub(super) fn clear(
        &mut self,
        session: &mut LockedSession,
        attempt: &Attempt,
        destination: &mut Destination,
    ) -> LandingResult<Option<Oid>> {
        let (repository, tip) = (self.order.repository, destination.tip);
        let Some(needs) = self.needs(session, attempt)? else {
            self.line.post(QueueStage::Passed, attempt.build)?;
            let candidate = &attempt.candidate;
            let (_, messages) = self.verdicts.sort(repository, &candidate.ours)?;
            if let Some(gate) = self.gate.as_ref().filter(|_| !self.is_idle()) {
                self.verifier.note_verdict(session, gate, None)?;
            }
            return Ok(Some(rewrite::with_messages(repository, candidate.to, &[candidate.from], &messages)?));
        };
        destination.reservation = None;
        let stage =
            match self.verdicts.failures.remove(&attempt.tree) {
                Some(Failure { halt, was_alone: true, .. }) => {
                    if let (Halt::Blocked(blocker), Some(gate)) = (&halt, &self.gate) {
                        self.verifier.note_verdict(session, gate, Some(blocker))?;
                    }
                    return Err(halt);
                }
                Some(failure) => {
                    session.reporter.notice(Notice::RetryingAlone);
                    let grace = failure.grace_for_others();
                    if !self.line.clear_the_way(session, attempt.build, grace).map_err(interruption_blocks)? {
                        return Ok(None);
                    }
                    QueueStage::VerifyingAlone
                }
                None => {
                    let branch = self.order.branch;
                    if let Some(run) = self.setbacks.before_run(&session.reporter, branch, tip)? {
                        self.line.post(QueueStage::Waiting, attempt.build)?;
                        setbacks::wait_for_pause(self.waiter, session, run, || {
                            Ok(repository.branch_tip(branch)?)
                        })
                        .map_err(interruption_blocks)?;
                        return Ok(None);
                    }
                    QueueStage::Verifying
                }
            };
        let took = self.run(session, attempt, needs, stage, true)?;
        self.setbacks.last_run = Some(FrontRun { tip, took });
        Ok(None)
    }

    /// `None` if the attempt has passed.
    fn needs(&self, session: &LockedSession, attempt: &Attempt) -> Result<Option<Needs>> {
        let candidate = &attempt.candidate;
        let Some(gate) = self.gate.as_ref().filter(|_| candidate.from != candidate.to) else {
            return Ok(None);
        };
        let (commits, _) = self.verdicts.sort(self.order.repository, &candidate.ours)?;
        let hooks = Hooks::for_commits(self.project, &session.record, &commits, self.options)?;
        let checks = self.verifier.must_check(session, gate, attempt.tree);
        Ok((checks || !hooks.is_empty()).then_some(Needs { checks, hooks, commits }))
    }

    /// Runs the gate and notes its verdict. Returns how long that took, unless the run was cut short.
    fn run(
        &mut self,
        session: &mut LockedSession,
        attempt: &Attempt,
        needs: Needs,
        stage: QueueStage,
        is_at_front: bool,
    ) -> LandingResult<Option<Duration>> {
        let Some(gate) = &self.gate else { return Ok(None) };
        let (order, build, began) = (self.order, attempt.build, Instant::now());
        let began_alone = self.line.begin_run(session, stage, build)?;
        let watch = Watch {
            order,
            line: RefCell::new(&mut self.line),
            build,
            patience: if is_at_front {
                self.setbacks.allow_restart().then_some(SETTLING)
            } else {
                Some(Duration::ZERO)
            },
            moved_at: Cell::new(None),
            is_called_off: Cell::new(false),
        };
        let run = Run {
            commit: attempt.commit,
            with_checks: needs.checks,
            hooks: &needs.hooks,
            is_own: is_at_front,
            is_called_off: &|| watch.is_called_off(),
        };
        let verdict = self.verifier.run(session, gate, &run);
        if self.waiter.should_stop(&session.record) {
            return Err(Blocker::interrupted().into());
        }
        let took = began.elapsed();
        match verdict {
            Err(Halt::Blocked(Blocker { reason: Reason::Interrupted, .. })) => return Ok(None),
            Ok(messages) => {
                if !needs.hooks.is_empty() {
                    self.verdicts.accept(order.repository, &needs.commits, &messages)?;
                }
                session
                    .reporter
                    .notices((stage == QueueStage::VerifyingAlone).then_some(Notice::PassedAlone));
                self.line.post(QueueStage::Passed, build)?;
            }
            Err(halt) => {
                let was_alone = began_alone && self.line.has_stayed_alone();
                self.verdicts
                    .failures
                    .insert(attempt.tree, Failure { halt, was_alone, took, ended: Instant::now() });
                self.line.post(QueueStage::Failed, build)?;
            }
        }
        Ok(Some(took))
    }
}

/// Looks out, during a run, for whatever makes it pointless.
struct Watch<'a, 'line> {
    order: &'a Order<'a>,
    line: RefCell<&'a mut Line<'line>>,
    build: Build,
    /// How long the target may differ from the run's base once nobody is ahead; `None` for the whole run.
    patience: Option<Duration>,
    moved_at: Cell<Option<Instant>>,
    is_called_off: Cell<bool>,
}

impl Watch<'_, '_> {
    /// A look that fails calls nothing off: the front of the queue checks everything again.
    fn is_called_off(&self) -> bool {
        let mut line = self.line.borrow_mut();
        let is_pointless = |standing| match standing {
            Standing::AtFront => self.has_target_moved(),
            standing => standing == Standing::Pointless,
        };
        if !self.is_called_off.get() && line.standing(self.build.base).is_ok_and(is_pointless) {
            self.is_called_off.set(true);
            // At once, so that all who built on this run stop at the same time.
            let _ = line.post(QueueStage::Restarting, self.build);
        }
        self.is_called_off.get()
    }

    fn has_target_moved(&self) -> bool {
        let Order { repository, branch, .. } = self.order;
        let tip = repository.branch_tip(branch).ok().flatten().filter(|_| !self.build.is_uncommitted);
        let differs = tip.is_some_and(|tip| !have_same_files(repository, tip, self.build.base));
        self.moved_at.set(differs.then(|| self.moved_at.get().unwrap_or_else(Instant::now)));
        self.moved_at
            .get()
            .zip(self.patience)
            .is_some_and(|(moved_at, patience)| moved_at.elapsed() >= patience)
    }
}
