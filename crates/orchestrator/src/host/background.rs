//! Starting processes that may outlive this one.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use tokio::task::JoinSet;

use super::mark::Mark;
use crate::environment::Pipes;

/// Prepares a helper that may outlive us: it gets none of our open files, no signal from the
/// terminal, and not the mark of a session that we ourselves run in.
pub fn set_apart(command: &mut std::process::Command) -> &mut std::process::Command {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure makes one system call, which closes nothing before
    // the exec. Where the kernel lacks it, the helper only holds the caller's files for longer.
    unsafe {
        use nix::libc::{CLOSE_RANGE_CLOEXEC, SYS_close_range, c_uint, syscall};
        command.pre_exec(|| {
            syscall(SYS_close_range, 3, c_uint::MAX, CLOSE_RANGE_CLOEXEC);
            Ok(())
        });
    }
    Mark::withhold(command);
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
}

/// Starts `command` out of reach of our terminal and of that terminal's end. Unlike a helper that is
/// [`set_apart`], it keeps the mark of a session that we run in, and so is stopped with that session.
pub(crate) fn spawn_detached(
    command: std::process::Command,
    stderr: File,
) -> io::Result<tokio::process::Child> {
    let mut command = tokio::process::Command::from(command);
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            // It only fails if the caller has given the process a group of its own.
            let _ = rustix::process::setsid();
            Ok(())
        });
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr).spawn()
}

/// Starts a helper that is [`set_apart`], and that goes on until it sees the end of its input.
pub(crate) fn spawn_with_pipes(mut command: std::process::Command) -> io::Result<Pipes> {
    set_apart(&mut command).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = tokio::process::Command::from(command).spawn()?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    Ok(Pipes::new(input, output, JoinSet::new()))
}
