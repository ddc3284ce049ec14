//! The process table, from `/proc`.

use std::fs;
use std::os::fd::RawFd;

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

use super::Entry;

/// What tells a process from a later one with its id; `None` once it has ended.
pub(in crate::host) fn birth(pid: Pid) -> Option<String> {
    entry(pid).map(|entry| entry.birth)
}

pub(in crate::host) fn parent(pid: Pid) -> Option<Pid> {
    entry(pid).map(|entry| entry.parent)
}

/// Whether a signal has stopped the process.
pub(in crate::host) fn is_stopped(pid: Pid) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    String::from_utf8_lossy(&stat).rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('T'))
}

/// Leaves the process's variables unread.
fn entry(pid: Pid) -> Option<Entry> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (state, threads, started) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
    // A zombie leader can still have running threads.
    if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
        return None;
    }
    Some(Entry {
        pid,
        parent: Pid::from_raw(fields[1].parse().ok()?),
        group: Pid::from_raw(fields[2].parse().ok()?),
        birth: format!("{started} {}", strawpot_fs::boot_id().trim_ascii().escape_ascii()),
        has_variable: false,
    })
}

/// Every live process. `assignment` is a variable to look for, as `NAME=value`.
pub(in crate::host) fn list(assignment: &str) -> Vec<Entry> {
    let has_it = |text: Vec<u8>| text.split(|byte| *byte == 0).any(|entry| entry == assignment.as_bytes());
    let with_variable = |entry: Entry| Entry {
        has_variable: fs::read(format!("/proc/{}/environ", entry.pid)).is_ok_and(has_it),
        ..entry
    };
    processes().filter_map(entry).map(with_variable).collect()
}

pub(in crate::host) fn name(pid: Pid) -> Option<String> {
    Some(String::from_utf8_lossy(fs::read(format!("/proc/{pid}/comm")).ok()?.trim_ascii()).into_owned())
}

/// How far into its file one of a process's descriptors is.
pub(in crate::host) fn file_offset(pid: Pid, descriptor: RawFd) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix("pos:"))?.trim().parse().ok()
}

pub(in crate::host) fn with_lock_limit(limit: u64) -> Vec<Pid> {
    processes().filter(|pid| lock_limit(*pid) == Some(limit) && birth(*pid).is_some()).collect()
}

/// Asking is far cheaper than reading the file, but only allowed about processes of our own.
fn lock_limit(pid: Pid) -> Option<u64> {
    let mut found = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    #[allow(unsafe_code)]
    // SAFETY: with no new limit the call changes nothing, and only writes to `found`.
    let result =
        unsafe { libc::prlimit64(pid.as_raw(), libc::RLIMIT_LOCKS, std::ptr::null(), &raw mut found) };
    match Errno::result(result) {
        Ok(_) => Some(found.rlim_cur),
        Err(Errno::ESRCH) => None,
        Err(_) => {
            let text = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
            let line = text.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
            line.split_whitespace().next()?.parse().ok()
        }
    }
}

fn processes() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}
