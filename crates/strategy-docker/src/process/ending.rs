//! Why a process's streams have ended: it exited, or it, its container or the engine was lost.

use std::ffi::OsStr;
use std::time::Duration;

use strawpot_orchestrator::Exit;
use strawpot_remote::exit_from;

use crate::container::Container;
use crate::container::exec::{Ended, Exec, exit_code};

pub(crate) const STOPPED: &str = "Its container was stopped from outside, or the Docker engine was restarted";
pub(crate) const REMOVED: &str = "Its container was removed";
const KILLED: i32 = 128 + 9;
/// Prints how many processes the kernel has killed for want of memory, under either kind of cgroup.
const COUNT_KILLS: &str = r#"for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ -r $file ] && while read -r key count; do [ "$key" != oom_kill ] || echo "$count"; done < $file; done; :"#;

pub(super) struct Ending {
    /// The error says how it was lost.
    pub(super) exit: Result<Exit, String>,
    pub(super) cause: Option<String>,
}

pub(crate) fn out_of_memory(container: &Container) -> String {
    match container.blueprint.memory_limit() {
        Some(limit) => format!("the container ran out of memory (`docker.memory` is {} MiB)", limit >> 20),
        None => "the engine's host ran out of memory".to_owned(),
    }
}

impl Ending {
    pub(super) fn lost(how: impl Into<String>) -> Self {
        Self { exit: Err(how.into()), cause: None }
    }

    pub(super) async fn find_out(container: &Container, exec: &str) -> Self {
        let lost_connection = || {
            Self::lost(format!(
                "The connection to the Docker engine at {} was lost",
                container.blueprint.endpoint
            ))
        };
        let code = match exit_code(container, exec).await {
            Ok(Ended::With(code)) => Some(code),
            Ok(Ended::Forgotten) => None,
            Ok(Ended::NotYet) | Err(_) => return lost_connection(),
        };
        let exited = |cause| Self { exit: Ok(exit_from(code.unwrap_or(KILLED))), cause };
        // A build whose compiler was killed fails with a code of its own.
        let is_suspect = |code| code == KILLED || (code != 0 && container.blueprint.memory_limit().is_some());
        if !code.is_none_or(is_suspect) || container.was_stopped_by_us().await {
            return exited(None);
        }
        let out_of_memory = || out_of_memory(container);
        if code.is_some() {
            let counted = Exec::run(container, &["/bin/sh", "-c", COUNT_KILLS].map(OsStr::new)).await;
            if let Ok((kills, true)) = counted {
                return exited(kills.trim().parse().is_ok_and(|kills: u64| kills > 0).then(out_of_memory));
            }
            if !container.stops_within(Duration::from_secs(5)).await && container.inspect().await.is_ok() {
                return exited(None);
            }
        }
        match container.inspect().await.map(|found| found?.state) {
            Ok(Some(state)) if state.oom_killed == Some(true) => exited(Some(out_of_memory())),
            Ok(Some(_)) => Self::lost(STOPPED),
            Ok(None) => Self::lost(REMOVED),
            Err(_) => lost_connection(),
        }
    }
}
