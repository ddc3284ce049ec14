//! Reading the process table.

pub(super) use platform::{birth, with_lock_limit, with_variable};

#[cfg(target_os = "linux")]
mod platform {
    use std::fs;

    use nix::unistd::Pid;

    /// What tells a process from a later one with its id; `None` once it has ended.
    pub(in crate::host) fn birth(pid: Pid) -> Option<String> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, started) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
        // A zombie leader can still have running threads.
        let ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        (!ended).then(|| format!("{started} {}", boot.trim()))
    }

    pub(in crate::host) fn with_lock_limit(limit: u64) -> Vec<Pid> {
        let limit = limit.to_string();
        whose("limits", |text| {
            let text = String::from_utf8_lossy(text);
            let line = text.lines().find_map(|line| line.strip_prefix("Max file locks"));
            line.and_then(|line| line.split_whitespace().next()) == Some(&limit)
        })
    }

    pub(in crate::host) fn with_variable(assignment: &str) -> Vec<Pid> {
        whose("environ", |text| text.split(|byte| *byte == 0).any(|entry| entry == assignment.as_bytes()))
    }

    fn whose(file: &str, matches: impl Fn(&[u8]) -> bool) -> Vec<Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
        let mut text = Vec::with_capacity(4096);
        pids.filter(|pid| {
            text.clear();
            let read = fs::File::open(format!("/proc/{pid}/{file}"))
                .and_then(|mut file| std::io::Read::read_to_end(&mut file, &mut text));
            read.is_ok() && matches(&text)
        })
        .collect()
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

    pub(in crate::host) fn with_lock_limit(_limit: u64) -> Vec<Pid> {
        Vec::new()
    }

    pub(in crate::host) fn with_variable(assignment: &str) -> Vec<Pid> {
        let table = ps(&["-xEww", "-o", "pid=,command="]);
        let marked = table.lines().filter(|line| line.split(' ').any(|word| word == assignment));
        marked.filter_map(|line| line.split_whitespace().next()?.parse().ok()).map(Pid::from_raw).collect()
    }
}
