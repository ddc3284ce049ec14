//! Handing a conflict, a failed verify or a pull request's feedback back to the agent, and trying to land again.

use std::path::PathBuf;

use derive_new::new;
use strawpot_git::Prompting;

use super::delivery::Delivery;
use super::run_agent::{AgentSteps, Flow};
use super::view::Viewer;
use crate::agent::launch::Launch;
use crate::agent::launcher::{Launcher, Memory};
use crate::landing::catch_up::CatchUp;
use crate::landing::incoming::OnConflict;
use crate::landing::pull_request::tracker::Tracker;
use crate::landing::{choice, unresolved};
use crate::model::{
    AgentOptions, Blocker, Error, Event, LandingResult, MergeStrategy, Reason, Result, Task, Transition,
    some_of,
};
use crate::project::Project;
use crate::store::{LockedSession, Record, Waiter, deadline_in};
use crate::workspace::capture::Capturer;

/// The most of the first task that is repeated, which leaves room in one argument for the rest.
const TASK_QUOTED: usize = 20_000;
const FILES_NAMED: usize = 200;

/// The blocker that the session's agent could mend, or the error that there is none.
pub(crate) fn repairable_blocker(record: &Record) -> Result<&Blocker> {
    let nothing_to_fix = || Error::NothingToFix(record.id.clone());
    let blocker = record.status.blocker().ok_or_else(nothing_to_fix)?;
    match blocker.reason {
        // Resolving it in the session would put the user's uncommitted work in a commit.
        Reason::Conflict
            if blocker.is_with_checkout && record.repair.strategy != Some(MergeStrategy::Local) =>
        {
            Err(Error::ConflictsWithEdits(record.id.clone()))
        }
        Reason::Conflict | Reason::VerifyFailed => Ok(blocker),
        // An earlier repair of a conflict was cut short.
        _ if !record.repair.marked.is_empty() => Ok(blocker),
        _ => Err(nothing_to_fix()),
    }
}

/// Runs a parked session's agent again, on what blocks its landing.
#[derive(new)]
pub(crate) struct Repairer<'a> {
    project: &'a Project,
    launcher: &'a Launcher<'a>,
    waiter: &'a Waiter,
    capturer: &'a Capturer<'a>,
    catch_up: &'a CatchUp<'a>,
    tracker: &'a Tracker<'a>,
    agent_steps: &'a AgentSteps<'a>,
    delivery: &'a Delivery<'a>,
    viewer: &'a Viewer<'a>,
}

impl Repairer<'_> {
    /// The blocker to hand to the agent, unless the session is to stay as it is.
    pub(crate) fn next_to_repair(&self, record: &Record, given: Option<Blocker>) -> Option<Blocker> {
        let may_run = record.status.environment_is_ready() && !self.waiter.should_stop(record);
        given.or_else(|| repairable_blocker(record).ok().cloned()).filter(|_| may_run)
    }

    /// Runs the agent once on `blocker`, and tries to land again. This is run `number` of `limit`.
    pub(crate) fn repair(
        &self,
        session: &mut LockedSession,
        blocker: &Blocker,
        advice: Option<&str>,
        memory: Memory,
        number: u32,
        limit: u32,
    ) -> Result<Flow> {
        let strategy = session.record.repair.strategy.unwrap_or(MergeStrategy::Ask);
        let prepared = self.prepare(session, blocker, strategy, advice, memory);
        let Some(launch) = session.reporter.tolerate("hand the work back to the agent", prepared) else {
            session.save()?;
            return Ok(Flow::Ended);
        };
        let view = self.viewer.view(&session.record);
        session.reporter.event(&Event::Repairing { session: &view, attempt: number, of: limit });
        session.change_and_save(Transition::Run)?;
        session.allow_exec();
        let deadline = deadline_in(session.record.runs.last.timeout);
        if self.agent_steps.run_agent(session, &launch, deadline)? == Flow::Ended {
            return Ok(Flow::Ended);
        }
        self.delivery.after_run(session, strategy)?;
        Ok(Flow::GoOn)
    }

    /// Brings the target into the environment, and returns the agent with its new task.
    fn prepare(
        &self,
        session: &mut LockedSession,
        blocker: &Blocker,
        strategy: MergeStrategy,
        advice: Option<&str>,
        memory: Memory,
    ) -> Result<Launch> {
        self.capturer.stop_and_capture(session)?;
        if let Some(gap) = session.record.captured.gaps.iter().find(|gap| gap.taints_work()) {
            return Err(Error::WouldLoseWork { id: session.record.id.clone(), gaps: vec![gap.clone()] });
        }
        let mut merged_in = None;
        if session.record.repair.marked.is_empty() {
            merged_in = self
                .catch_up(session, blocker, strategy)
                .map_err(|halt| halt.into_error(&session.record.id))?;
            // A rebase can conflict in one of its commits although the whole does not.
            session.record.repair.resolved |= blocker.reason == Reason::Conflict;
        }

        let record = &session.record;
        let task = RepairTask {
            blocker,
            merged_in: merged_in.as_deref(),
            conflicts: &record.repair.marked,
            without_markers: &unresolved::untouched_without_markers(self.project.git()?, record)?,
            advice,
            first_task: record.runs.first_task.as_deref(),
        };
        let options = AgentOptions {
            task: Some(Task::Text(task.to_text())),
            interactive: false,
            ..record.runs.last.to_options()
        };
        let is_attended = session.reporter.frontend().is_attended();
        let (mut launch, _) = self.launcher.launch(record, &options, is_attended, memory)?;
        let to_fix = match blocker.reason {
            Reason::VerifyFailed => "verify_failed",
            Reason::Requested if record.repair.marked.is_empty() => "pull_request",
            _ => "conflict",
        };
        launch.set_variable("STRAWPOT_FIX", to_fix);
        Ok(launch)
    }

    /// Merges in what the work has to fit, with markers where that conflicts. Returns words for it, if it was new.
    fn catch_up(
        &self,
        session: &mut LockedSession,
        blocker: &Blocker,
        strategy: MergeStrategy,
    ) -> LandingResult<Option<String>> {
        let expected = choice::expected(self.project.git()?, &session.record);
        if (if strategy.lands() { strategy } else { expected }) != MergeStrategy::Pr {
            return self.catch_up.merge_target_in(session, strategy, OnConflict::Mark);
        }
        if blocker.reason != Reason::Conflict {
            // Its reviewers are shown no merge that is not needed.
            return Ok(None);
        }
        let before = session.record.work()?;
        self.tracker.follow(session, OnConflict::Mark, Prompting::Allowed)?;
        if session.record.repair.marked.is_empty() {
            return self.tracker.merge_base_in(session, OnConflict::Mark);
        }
        Ok((session.record.work()? != before).then(|| "the remote".to_owned()))
    }
}

/// What the agent is told.
struct RepairTask<'a> {
    blocker: &'a Blocker,
    /// Words for what has been merged into the environment.
    merged_in: Option<&'a str>,
    conflicts: &'a [PathBuf],
    /// Those of the conflicts that no marker shows.
    without_markers: &'a [PathBuf],
    advice: Option<&'a str>,
    first_task: Option<&'a str>,
}

impl RepairTask<'_> {
    fn to_text(&self) -> String {
        let is_for_review = self.blocker.reason == Reason::Requested;
        let start = if is_for_review { "is under review" } else { "could not land" };
        let mut paragraphs = vec![format!("Your work in this folder {start}.")];
        if let Some(source) = self.merged_in {
            paragraphs.push(format!("The latest of {source} has now been merged into it."));
        }
        if !self.conflicts.is_empty() {
            let files: String = self
                .conflicts
                .iter()
                .take(FILES_NAMED)
                .map(|path| format!("\n- {}", path.display()))
                .collect();
            paragraphs.push(format!(
                "These files conflict:{files}\n\nEdit them so that what both sides meant is kept, and remove every conflict \
                marker. Between the markers, your side comes first. You need not run git."
            ));
        }
        if !self.without_markers.is_empty() {
            paragraphs.push(format!(
                "These have no markers, being binary or deleted on one side: {}. Rewrite or delete each as is right.",
                some_of(self.without_markers)
            ));
        }
        if (self.conflicts.is_empty() && !is_for_review) || self.blocker.reason == Reason::VerifyFailed {
            paragraphs.extend(self.blocker.detail.clone());
            paragraphs.push("Find the cause and fix it. Do not weaken the check.".to_owned());
        }
        paragraphs.extend(self.advice.map(str::to_owned));
        if let Some(task) = self.first_task {
            paragraphs.push(format!("Your task was:\n{}", &task[..task.floor_char_boundary(TASK_QUOTED)]));
        }
        // No argument can hold a NUL, and a check's output may.
        paragraphs.join("\n\n").replace('\0', "")
    }
}
