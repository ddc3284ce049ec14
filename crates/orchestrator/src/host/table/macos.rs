//! The process table, where there is no `/proc`.

use std::os::fd::RawFd;

use nix::unistd::{Pid, getpgid};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::Entry;

fn look_at<T>(pid: Pid, look: impl FnOnce(&Process) -> Option<T>) -> Option<T> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::Pid::from_u32(pid.as_raw().try_into().ok()?));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    look(system.process(pid)?)
}

/// Records hold this text, in the form that `ps -o lstart` has in UTC.
fn birth_of(process: &Process) -> Option<String> {
    let is_live = process.status() != ProcessStatus::Zombie && process.start_time() > 0;
    let started = jiff::Timestamp::from_second(process.start_time().try_into().ok()?).ok()?;
    is_live.then(|| started.strftime("%a %b %e %H:%M:%S %Y").to_string())
}

/// What tells a process from a later one with its id; `None` once it has ended.
pub(in crate::host) fn birth(pid: Pid) -> Option<String> {
    look_at(pid, birth_of)
}

pub(in crate::host) fn parent(pid: Pid) -> Option<Pid> {
    look_at(pid, |process| process.parent()?.as_u32().try_into().ok().map(Pid::from_raw))
}

/// Whether a signal has stopped the process.
pub(in crate::host) fn is_stopped(pid: Pid) -> bool {
    look_at(pid, |process| Some(process.status())) == Some(ProcessStatus::Stop)
}

/// Every live process. `assignment` is a variable to look for, as `NAME=value`.
pub(in crate::host) fn list(assignment: &str) -> Vec<Entry> {
    let Ok(mut system) = System::new() else { return Vec::new() };
    let wanted = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let raw = |pid: sysinfo::Pid| pid.as_u32().try_into().ok().map(Pid::from_raw);
    let entry = |process: &Process| {
        let pid = raw(process.pid())?;
        Some(Entry {
            pid,
            parent: raw(process.parent()?)?,
            group: getpgid(Some(pid)).ok()?,
            birth: birth_of(process)?,
            has_variable: process.environ().iter().any(|entry| entry == assignment),
        })
    };
    system.processes().values().filter_map(entry).collect()
}

pub(in crate::host) fn name(pid: Pid) -> Option<String> {
    look_at(pid, |process| Some(process.name().to_string_lossy().into_owned()))
}

/// How far into its file one of a process's descriptors is.
#[cfg(target_os = "macos")]
pub(in crate::host) fn file_offset(pid: Pid, descriptor: RawFd) -> Option<u64> {
    use nix::libc::{c_int, proc_pidfdinfo, vnode_info};

    // From <sys/proc_info.h>. The libc crate has the call, but not its flavour and its answer.
    const PROC_PIDFDVNODEINFO: c_int = 1;
    const SIZE: c_int = 176;
    #[repr(C)]
    struct VnodeFdInfo {
        flags_and_status: [u32; 2],
        offset: i64,
        type_and_guard: [u32; 2],
        vnode: vnode_info,
    }
    const _: () = assert!(size_of::<VnodeFdInfo>() == SIZE as usize);

    #[allow(unsafe_code)]
    // SAFETY: the struct holds only integers, so zeros are valid, and the call writes at most `SIZE` bytes to it.
    let (written, found) = unsafe {
        let mut found: VnodeFdInfo = std::mem::zeroed();
        (proc_pidfdinfo(pid.as_raw(), descriptor, PROC_PIDFDVNODEINFO, (&raw mut found).cast(), SIZE), found)
    };
    found.offset.try_into().ok().filter(|_| written == SIZE)
}

#[cfg(not(target_os = "macos"))]
pub(in crate::host) fn file_offset(_pid: Pid, _descriptor: RawFd) -> Option<u64> {
    None
}

pub(in crate::host) fn with_lock_limit(_limit: u64) -> Vec<Pid> {
    Vec::new()
}
