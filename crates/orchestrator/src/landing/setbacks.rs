//! What the front of a landing queue does when someone else keeps moving the target.
//!
//! Only a tree that has passed may land, and the user is never locked out of their branch. So the target
//! must stay as it is for one run of the gate, and all that we can do is to aim for such a pause.

use std::time::{Duration, Instant};

use strawpot_git::Oid;

use crate::model::{Blocker, LandingResult, Notice, Reason, Reporter, Result};
use crate::store::{LockedSession, Waiter, deadline_in};

/// How often a run is cut short as soon as the target has moved.
const RESTARTS: u32 = 5;
/// How many whole runs may be in vain.
const WHOLE_RUNS: u32 = 3;
/// How long the last of those waits for a pause.
const PATIENCE: Duration = Duration::from_secs(30);
/// A target that has been still for this long is not being worked on.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A run of the gate that began at the front of the queue.
pub(super) struct FrontRun {
    pub(super) tip: Oid,
    /// `None` if it was cut short.
    pub(super) took: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Setbacks {
    pub(super) last_run: Option<FrontRun>,
    restarts: u32,
    whole_runs: u32,
}

impl Setbacks {
    pub(super) fn allow_restart(&self) -> bool {
        self.restarts < RESTARTS
    }

    /// Before another run on `branch`, which is at `tip`. If that is the last, and should first
    /// [`wait_for_pause`], returns how long a run takes.
    pub(super) fn before_run(
        &mut self,
        reporter: &Reporter,
        branch: &str,
        tip: Oid,
    ) -> LandingResult<Option<Duration>> {
        let Some(FrontRun { took, .. }) = self.last_run.take().filter(|run| run.tip != tip) else {
            return Ok(None);
        };
        self.restarts += u32::from(took.is_none());
        self.whole_runs += u32::from(took.is_some());
        if self.restarts + self.whole_runs == 1 {
            reporter.notice(Notice::TargetMoved(branch.to_owned()));
        }
        let Some(took) = took.filter(|_| self.whole_runs + 1 >= WHOLE_RUNS) else { return Ok(None) };
        let seconds = took.as_secs() + 1;
        if self.whole_runs == WHOLE_RUNS {
            let detail = format!(
                "{branch} kept changing while it tried to land, and only what has passed verify may land. \
                 It needs {branch} to stay as it is for one run, about {seconds} s"
            );
            return Err(Blocker::new(Reason::TargetBusy, detail).into());
        }
        reporter.notice(Notice::AwaitingPause { branch: branch.to_owned(), seconds });
        Ok(Some(took))
    }
}

/// Waits for the best moment to start a run that takes `run`: when the commits have stopped, or right after
/// one that came after a gap which was long enough.
pub(super) fn wait_for_pause(
    waiter: &Waiter,
    session: &LockedSession,
    run: Duration,
    read_tip: impl Fn() -> Result<Option<Oid>>,
) -> Result<()> {
    let began = Instant::now();
    let (mut tip, mut moved_at) = (read_tip()?, began);
    while began.elapsed() < PATIENCE && moved_at.elapsed() < LONGEST_PAUSE.min(run * 3) {
        waiter.wait_for(deadline_in(Some(LOOK_EVERY)), std::future::pending::<()>());
        waiter.fail_if_stopped(&session.record)?;
        if std::mem::replace(&mut tip, read_tip()?) != tip {
            if moved_at.elapsed() > run + LOOK_EVERY {
                break;
            }
            moved_at = Instant::now();
        }
    }
    Ok(())
}
