//! Timing one command, and all that it leaves running.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};

/// What an agent prints first.
pub(crate) const STARTED: &str = "agent-started";

/// In seconds.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) until_agent: f64,
    pub(crate) whole: f64,
    /// Background work included.
    pub(crate) cpu: f64,
}

impl std::ops::Add for Sample {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { whole: self.whole + other.whole, cpu: self.cpu + other.cpu, ..self }
    }
}

/// Makes what a command leaves in the background our child, so that it can be waited for and counted.
pub(crate) fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true).expect("any process may ask for this");
}

fn cpu_of_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("the argument is valid");
    [usage.user_time(), usage.system_time()]
        .iter()
        .map(|time| time.tv_sec() as f64 + time.tv_usec() as f64 / 1e6)
        .sum()
}

pub(crate) fn timed(mut command: Command) -> Sample {
    let errors = tempfile::NamedTempFile::new().expect("there is a folder for temporary files");
    command.stdout(Stdio::piped()).stderr(errors.reopen().expect("it was just made"));
    let (cpu, began) = (cpu_of_children(), Instant::now());
    let mut child = command.spawn().expect("sh runs");
    let stdout = BufReader::new(child.stdout.take().expect("it is piped"));
    // On a thread, since something in the background may hold the pipe open.
    let reader = std::thread::spawn(move || {
        let marks = stdout
            .lines()
            .map_while(Result::ok)
            .filter(|line| line == STARTED)
            .map(|_| began.elapsed().as_secs_f64());
        marks.collect::<Vec<_>>()
    });
    let (status, whole) = (child.wait().expect("it is our child"), began.elapsed().as_secs_f64());
    let mut complaint = String::new();
    let _ = errors.as_file().read_to_string(&mut complaint);
    assert!(status.success(), "{command:?}: {complaint}");
    while nix::sys::wait::wait().is_ok() {}
    let marks = reader.join().unwrap_or_default();
    // Two marks bound the part of an agent's run that is asked about.
    let whole = if let [from, to] = marks[..] { to - from } else { whole };
    Sample {
        until_agent: marks.first().copied().unwrap_or(whole),
        whole,
        cpu: if marks.len() == 2 { f64::NAN } else { cpu_of_children() - cpu },
    }
}

/// The most memory, in megabytes, that the process itself held, as last seen before it ended.
pub(crate) fn peak_memory(mut command: Command) -> f64 {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh runs");
    let mut peak = 0.0;
    while let Ok(None) = child.try_wait() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
        peak = kibibytes.map_or(peak, |kibibytes| kibibytes * 1024.0 / 1e6);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert!(child.wait().is_ok_and(|status| status.success()));
    while nix::sys::wait::wait().is_ok() {}
    peak
}

/// The share of a core that our live children use during `period`, adopted ones included.
pub(crate) fn load_of_children(period: Duration) -> f64 {
    let before = nanoseconds_run_by_children();
    std::thread::sleep(period);
    (nanoseconds_run_by_children() - before) / period.as_nanos() as f64
}

/// The megabytes that our live children hold. Pages that they share count once.
pub(crate) fn memory_of_children() -> f64 {
    let kibibytes = |pid: String| {
        let memory = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        memory
            .lines()
            .find_map(|line| line.strip_prefix("Pss:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok())
    };
    children().into_iter().filter_map(kibibytes).sum::<f64>() * 1024.0 / 1e6
}

/// From each thread's `schedstat`, since `stat` counts in ticks, which are too coarse for an idle process.
fn nanoseconds_run_by_children() -> f64 {
    let statistics = children().into_iter().flat_map(|pid| read_for_threads(&pid, "schedstat"));
    statistics.filter_map(|line| line.split(' ').next()?.parse::<f64>().ok()).sum()
}

fn children() -> Vec<String> {
    read_for_threads("self", "children").join(" ").split_whitespace().map(str::to_owned).collect()
}

fn read_for_threads(pid: &str, file: &str) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.filter_map(|thread| std::fs::read_to_string(thread.path().join(file)).ok()).collect()
}

pub(crate) fn rounds(usual: usize) -> usize {
    std::env::var("BENCH_ROUNDS").ok().and_then(|rounds| rounds.parse().ok()).unwrap_or(usual)
}

/// Runs each contender once a round, a different one first each time, after a round to warm up.
pub(crate) fn alternate(rounds: usize, contenders: &[&dyn Fn() -> Sample]) -> Vec<Vec<Sample>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for index in (0..contenders.len()).map(|offset| (round + offset) % contenders.len()) {
            let sample = contenders[index]();
            samples[index].extend((round > 0).then_some(sample));
        }
    }
    samples
}
