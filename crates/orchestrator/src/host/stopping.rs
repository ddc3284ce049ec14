//! Finding and ending all of an environment's processes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::mark::Mark;
use super::sandbox::closed;
use super::table;
use crate::environment::{Environment, blocking};
use crate::model::{StrategyError, StrategyResult};

/// How long a process has between SIGTERM and SIGKILL.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
/// How long a script has to clean up by itself.
const WINDING_DOWN: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// Names the processes that [`stop`] would end, each as `name (pid N)`.
pub(crate) async fn processes(environment: &Environment) -> Vec<String> {
    let mark = Mark::of(environment);
    let describe = |pid| Some(format!("{} (pid {pid})", table::name(pid)?));
    blocking(move || Ok(mark.search().look().into_iter().filter_map(describe).collect()))
        .await
        .unwrap_or_default()
}

/// Ends every process that carries the environment's mark, whichever group or parent it has now.
pub async fn stop(environment: &Environment) -> StrategyResult<()> {
    let environment = environment.clone();
    blocking(move || {
        let stopped = stop_marked(&Mark::of(&environment));
        if environment.network.is_closed() {
            closed::end(&environment);
        }
        stopped
    })
    .await
}

/// Gives a script the chance to clean up before [`stop`]: ends only the commands that it is waiting for, and
/// lets it go on for a moment. A shell that is itself told to end skips its last lines, and often its EXIT trap.
pub(crate) fn wind_down(environment: &Environment) {
    let (mark, started) = (Mark::of(environment), Instant::now());
    let mut search = mark.search();
    let mut next_look = || {
        let alive = search.look();
        (!alive.is_empty() && started.elapsed() < WINDING_DOWN).then_some(alive)
    };
    let (mut commands, mut earlier) = (BTreeSet::new(), BTreeSet::new());
    let mut callers = BTreeSet::new();
    while commands.is_empty() {
        let Some(alive) = next_look() else { return };
        let childless = &alive - &parents_of(&alive);
        // Seen twice, so that a quick step, such as taking or freeing a lock, is not cut in two.
        commands = &childless & &earlier;
        earlier = childless;
        callers = parents_of(&commands);
        ask_to_end(commands.iter().copied());
        std::thread::sleep(BETWEEN_LOOKS);
    }
    while let Some(alive) = next_look() {
        if started.elapsed() > WINDING_DOWN / 2 {
            // Such as a test runner, which has only gone on to its next test.
            ask_to_end(callers.extract_if(.., |pid| alive.contains(pid)));
        }
        std::thread::sleep(BETWEEN_LOOKS);
    }
}

fn parents_of(processes: &BTreeSet<Pid>) -> BTreeSet<Pid> {
    processes.iter().filter_map(|pid| table::parent(*pid)).collect()
}

fn ask_to_end(processes: impl Iterator<Item = Pid>) {
    for pid in processes {
        let _ = kill(pid, Signal::SIGTERM);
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
