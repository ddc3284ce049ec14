//! Finding and ending all of an environment's processes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};

use super::mark::Mark;
use super::table;
use crate::environment::{Environment, blocking};
use crate::model::{StrategyError, StrategyResult};

/// How long a process has between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
/// How long a script has to clean up by itself.
const WINDING_DOWN: Duration = Duration::from_secs(2);

/// Names the processes that [`stop`] would end, each as `name (pid N)`.
pub async fn processes(environment: &Environment) -> Vec<String> {
    let mark = Mark::of(environment);
    let describe = |pid| Some(format!("{} (pid {pid})", table::name(pid)?));
    blocking(move || Ok(mark.search().look().into_iter().filter_map(describe).collect()))
        .await
        .unwrap_or_default()
}

/// Ends every process that carries the environment's mark, whichever group or parent it has now.
pub async fn stop(environment: &Environment) -> StrategyResult<()> {
    let mark = Mark::of(environment);
    blocking(move || stop_marked(&mark)).await
}

/// Gives a script the chance to clean up before [`stop`]: ends only the commands that it is waiting for, and
/// lets it go on for a moment. A shell that is itself told to end skips its last lines, and often its EXIT trap.
pub(crate) fn wind_down(environment: &Environment) {
    let (mark, started) = (Mark::of(environment), Instant::now());
    let mut search = mark.search();
    let (mut earlier, mut parents, mut has_asked) = (BTreeSet::new(), BTreeSet::new(), false);
    while started.elapsed() < WINDING_DOWN {
        let alive = search.look();
        if alive.is_empty() {
            return;
        }
        let childless = &alive - &alive.iter().filter_map(|pid| table::parent(*pid)).collect();
        // Seen twice, so that a quick step, such as taking or freeing a lock, is not cut in two.
        let lasting = &childless & &std::mem::replace(&mut earlier, childless.clone());
        let to_end = if !has_asked {
            has_asked = !lasting.is_empty();
            parents.extend(lasting.iter().filter_map(|pid| table::parent(*pid)));
            lasting
        } else if started.elapsed() > WINDING_DOWN / 2 {
            // Such as a test runner, which has only gone on to its next test.
            parents.extract_if(.., |pid| alive.contains(pid)).collect()
        } else {
            BTreeSet::new()
        };
        for pid in to_end {
            let _ = kill(pid, Signal::SIGTERM);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn stop_marked(mark: &Mark) -> StrategyResult<()> {
    let started = Instant::now();
    let mut asked = BTreeSet::new();
    let mut next_round = started;
    let mut search = mark.search();
    loop {
        // Looked for twice, since a process can fork and exit while the first list is being read.
        let mut alive = search.look();
        if alive.is_empty() {
            alive = search.look();
        }
        if alive.is_empty() {
            mark.forget();
            return Ok(());
        }
        if started.elapsed() > 2 * GRACE {
            return Err(StrategyError::Unstoppable(alive.iter().map(|pid| pid.as_raw()).collect()));
        }
        if started.elapsed() > GRACE {
            for pid in alive {
                let _ = kill(pid, Signal::SIGKILL);
            }
        } else if Instant::now() >= next_round {
            // In rounds, so that what a process starts in order to clean up gets a moment to do so.
            next_round = Instant::now() + Duration::from_secs(2);
            for pid in alive.into_iter().filter(|pid| asked.insert(*pid)) {
                let _ = kill(pid, Signal::SIGTERM);
                let _ = kill(pid, Signal::SIGCONT);
            }
        }
        std::thread::sleep(
            (started.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
}
