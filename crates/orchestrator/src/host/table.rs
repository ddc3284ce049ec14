//! Reading the process table.

pub(super) use platform::{birth, name, with_lock_limit, with_variable};

#[cfg(target_os = "linux")]
mod platform {
    use std::fs;

    use nix::errno::Errno;
    use nix::libc;
    use nix::unistd::Pid;

    /// What tells a process from a later one with its id; `None` once it has ended.
    pub(in crate::host) fn birth(pid: Pid) -> Option<String> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, started) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
        // A zombie leader can still have running threads.
        let ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
        (!ended).then(|| format!("{started} {}", strawpot_fs::boot_id().trim_ascii().escape_ascii()))
    }

    pub(in crate::host) fn name(pid: Pid) -> Option<String> {
        Some(String::from_utf8_lossy(fs::read(format!("/proc/{pid}/comm")).ok()?.trim_ascii()).into_owned())
    }

    pub(in crate::host) fn with_lock_limit(limit: u64) -> Vec<Pid> {
        processes().filter(|pid| lock_limit(*pid) == Some(limit)).collect()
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

    pub(in crate::host) fn with_variable(assignment: &str) -> Vec<Pid> {
        let has_it =
            |text: Vec<u8>| text.split(|byte| *byte == 0).any(|entry| entry == assignment.as_bytes());
        processes().filter(|pid| fs::read(format!("/proc/{pid}/environ")).is_ok_and(has_it)).collect()
    }

    fn processes() -> impl Iterator<Item = Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use nix::unistd::Pid;

    fn ps(arguments: &[&str]) -> String {
        let output =
            std::process::Command::new("ps").args(arguments).env("LC_ALL", "C").env("TZ", "UTC").output();
        output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
    }

    /// What tells a process from a later one with its id; `None` once it has ended.
    pub(in crate::host) fn birth(pid: Pid) -> Option<String> {
        let line = ps(&["-o", "state=,lstart=", "-p", &pid.to_string()]);
        let (state, started) = line.trim().split_once(' ')?;
        (!state.starts_with('Z')).then(|| started.trim().to_owned())
    }

    pub(in crate::host) fn name(pid: Pid) -> Option<String> {
        Some(ps(&["-o", "ucomm=", "-p", &pid.to_string()]).trim().to_owned()).filter(|name| !name.is_empty())
    }

    pub(in crate::host) fn with_lock_limit(_limit: u64) -> Vec<Pid> {
        Vec::new()
    }

    pub(in crate::host) fn with_variable(assignment: &str) -> Vec<Pid> {
        let table = ps(&["-xEww", "-o", "pid=,command="]);
        let marked = table.lines().filter(|line| line.split(' ').any(|word| word == assignment));
        marked.filter_map(|line| line.split_whitespace().next()?.parse().ok()).map(Pid::from_raw).collect()
    }
}
