//! A mark that is an open file, for where a process's limits cannot be read and its variables may be hidden.
//!
//! The marked process has a certain descriptor open, far past the end of a file. That offset is the
//! mark. It is inherited through `fork`, `exec`, `setsid` and `env -i`, and no one gets it by
//! opening the same file.

use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::Pid;
use rustix::fs::{Mode, OFlags, SeekFrom, open, seek};

use super::table;

/// Below macOS's limit of 256 open files, and not one that shells or their users favour.
const DESCRIPTOR: RawFd = 237;
/// A mark's offset is between one and two TiB, where any filesystem lets us seek.
const FIRST_OFFSET: u64 = 1 << 40;

/// The mark that `number` stands for.
pub(super) fn mark(number: u64) -> u64 {
    FIRST_OFFSET + number % FIRST_OFFSET
}

/// Replaces any mark that `command` would inherit. If that fails, the process runs without one.
pub(super) fn give(command: &mut Command, mark: u64) {
    let open_at_mark = move || {
        // Any file that always exists would do.
        if let Ok(file) = open(c"/bin/sh", OFlags::RDONLY, Mode::empty())
            && seek(&file, SeekFrom::Start(mark)).is_ok()
        {
            if file.as_raw_fd() == DESCRIPTOR {
                std::mem::forget(file);
            } else {
                #[allow(unsafe_code)]
                // SAFETY: this is the forked child, which has no further use for what the call replaces.
                unsafe {
                    nix::libc::dup2(file.as_raw_fd(), DESCRIPTOR);
                }
            }
        }
        Ok(())
    };
    #[allow(unsafe_code)]
    // SAFETY: between fork and exec the closure only makes system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(open_at_mark);
    }
}

/// The mark that a process carries, whoever's it is.
pub(super) fn read(pid: Pid) -> Option<u64> {
    table::file_offset(pid, DESCRIPTOR).filter(|offset| mark(*offset) == *offset)
}
