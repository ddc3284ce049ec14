//! Handing a conflict or a failed verify back to the agent, and queueing again.

use super::Hold;
use super::run::deadline_in;
use crate::frontend::some_of;
use crate::session::{Held, Stage};
use crate::{AgentOptions, Error, Event, Gap, MergeStrategy, Reason, Result, State, Task};

/// The most of the first task that is repeated, which leaves room in one argument for the rest.
const TASK_QUOTED: usize = 20_000;
const FILES_NAMED: usize = 200;

impl Held<'_> {
    pub(super) fn require_repairable(&self) -> Result<()> {
        let record = &self.record;
        match record.reason.filter(|_| record.state == State::Kept) {
            // Resolving it in the session would put the user's uncommitted work in a commit.
            Some(Reason::Conflict)
                if record.conflicts_with_checkout && record.repair.strategy != Some(MergeStrategy::Local) =>
            {
                Err(Error::ConflictsWithEdits(record.id.clone()))
            }
            Some(Reason::Conflict | Reason::VerifyFailed) => Ok(()),
            Some(_) if !record.repair.marked.is_empty() => Ok(()),
            _ => Err(Error::NothingToFix(record.id.clone())),
        }
    }

    /// Gives the agent up to `attempts` more runs, for as long as the work is held for something it can mend.
    pub(super) fn repair_while_needed(&mut self, attempts: u32, advice: Option<&str>) -> Result<()> {
        for attempt in 1..=attempts {
            if self.require_repairable().is_err()
                || self.record.stage != Stage::Ready
                || self.context.should_stop(&self.record)
            {
                break;
            }
            let strategy = self.record.repair.strategy.unwrap_or(MergeStrategy::Ask);
            let prepared = self.describe_trouble(strategy, advice).and_then(|task| {
                let agent = AgentOptions { task: Some(Task::Text(task)), ..self.record.launched.options() };
                Ok(self.context.launch_in(&self.record, &agent)?.0)
            });
            let Some(mut launch) =
                self.context.tolerate(|| "hand the work back to the agent".to_owned(), prepared)
            else {
                return self.save();
            };
            let reason = self
                .record
                .reason
                .filter(|reason| *reason == Reason::VerifyFailed)
                .unwrap_or(Reason::Conflict);
            launch.variables.push(("STRAWPOT_FIX".into(), reason.to_string().into()));
            self.context.frontend.event(&Event::Repairing { session: &self.view(), attempt, of: attempts });
            self.record.set_state(State::Running, None);
            self.save()?;
            self.open_gate();
            if !self.run_agent(&launch, deadline_in(self.record.launched.timeout))? {
                break;
            }
            match self.passed_over()? {
                none if none.is_empty() => self.settle(strategy)?,
                conflicts => {
                    let detail = format!(
                        "It left the conflict in {} as it was. No marker shows it; `merge` would accept that version",
                        some_of(&conflicts)
                    );
                    self.keep(Hold { conflicts, ..Hold::new(Reason::Conflict, detail) })?;
                }
            }
        }
        Ok(())
    }

    /// Brings the target into the environment, and returns the agent's task.
    fn describe_trouble(&mut self, strategy: MergeStrategy, advice: Option<&str>) -> Result<String> {
        self.stop_and_capture()?;
        let gaps = &self.record.captured.gaps;
        if let Some(gap) = gaps.iter().find(|gap| Gap::taints_work(gap)) {
            return Err(Error::WouldLoseWork { id: self.record.id.clone(), gaps: vec![gap.clone()] });
        }
        let (record, mut merged_in) = (self.record.clone(), None);
        if record.repair.marked.is_empty() {
            merged_in = self.catch_up(strategy)?;
            // A rebase can conflict in one of its commits although the whole does not.
            self.record.repair.resolved |= record.reason == Some(Reason::Conflict);
        }
        let mut parts = vec!["Your work in this folder could not land.".to_owned()];
        parts.extend(merged_in.map(|source| format!("The latest of {source} has now been merged into it.")));
        let marked = &self.record.repair.marked;
        if !marked.is_empty() {
            let files: String =
                marked.iter().take(FILES_NAMED).map(|path| format!("\n- {}", path.display())).collect();
            parts.push(format!(
                "These files conflict:{files}\n\nEdit them so that what both sides meant is kept, and remove every conflict \
                marker. Between the markers, your side comes first. You need not run git."
            ));
        }
        let unmarked = self.passed_over()?;
        parts.extend((!unmarked.is_empty()).then(|| {
            format!(
                "These have no markers, being binary or deleted on one side: {}. Rewrite or delete each as is right.",
                some_of(&unmarked)
            )
        }));
        if marked.is_empty() || record.reason == Some(Reason::VerifyFailed) {
            parts.extend(record.detail);
            parts.push("Find the cause and fix it. Do not weaken the check.".to_owned());
        }
        parts.extend(advice.map(str::to_owned));
        parts.extend(
            record
                .task
                .map(|task| format!("Your task was:\n{}", &task[..task.floor_char_boundary(TASK_QUOTED)])),
        );
        Ok(parts.join("\n\n").replace('\0', ""))
    }
}
