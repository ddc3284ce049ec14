//! Places where the crash tests kill the process. They compile to nothing without `kill-points`.

/// Marks the instant before a write.
#[cfg(not(feature = "kill-points"))]
#[inline(always)]
pub fn kill_point(_label: &str) {}

/// Marks the instant before a write.
///
/// `STRAWPOT_KILL_AT` is `N` for the Nth point, or `LABEL:N` for the Nth with that label. Counting
/// starts at the label `STRAWPOT_KILL_AFTER`, if that is set. With
/// `STRAWPOT_KILL_CHILDREN` set, child processes die too, as they would in a power cut.
#[cfg(feature = "kill-points")]
pub fn kill_point(label: &str) {
    use rustix::process::{Pid, Signal, getpid, kill_process};
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

    static PASSED: AtomicUsize = AtomicUsize::new(0);
    let Ok(wanted) = std::env::var("STRAWPOT_KILL_AT") else { return };
    static BEGUN: AtomicBool = AtomicBool::new(false);
    let begins = std::env::var("STRAWPOT_KILL_AFTER").ok().is_none_or(|first| first == label);
    if !(BEGUN.fetch_or(begins, Ordering::SeqCst) || begins) {
        return;
    }
    let (wanted_label, count) = wanted.split_once(':').unwrap_or((label, &wanted));
    if wanted_label != label || count.parse() != Ok(PASSED.fetch_add(1, Ordering::SeqCst) + 1) {
        return;
    }
    if std::env::var_os("STRAWPOT_KILL_CHILDREN").is_some() {
        for thread in crate::children("/proc/self/task".as_ref()).unwrap_or_default() {
            let children = std::fs::read_to_string(thread.join("children")).unwrap_or_default();
            for child in children.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
                let _ = kill_process(child, Signal::KILL);
            }
        }
    }
    let _ = kill_process(getpid(), Signal::KILL);
}
