//! Lending the terminal to another program.

use std::io;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use strawpot_orchestrator::Interrupt;
use tokio::process::Command;
use tokio::time::timeout;

const INTERRUPT_CHECK: Duration = Duration::from_millis(100);
/// How long the program has to leave.
const PATIENCE: Duration = Duration::from_secs(2);

/// Returns when the program ends, or `interrupt` is raised.
pub(crate) async fn run(mut command: Command, interrupt: &Interrupt) -> io::Result<()> {
    let mut program = command.spawn()?;
    while !interrupt.is_raised() {
        if let Ok(ended) = timeout(INTERRUPT_CHECK, program.wait()).await {
            return ended.map(drop);
        }
    }
    // Asked politely, it restores the terminal.
    if let Some(pid) = program.id().and_then(|pid| pid.try_into().ok()) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGTERM);
    }
    match timeout(PATIENCE, program.wait()).await {
        Ok(ended) => ended.map(drop),
        Err(_) => program.kill().await,
    }
}
