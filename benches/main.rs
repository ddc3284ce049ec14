//! `cargo bench [-- WORD...]`: strawpot against plain git and, if it is on PATH, worktrunk.
//! docs/performance.md has the method. Words choose suites: linux, small, docker, crowd, waiting, listing, records.

mod contenders;
mod inputs;
mod measure;
mod report;

use std::path::PathBuf;

use self::contenders::{Plain, Strawpot, Worktrunk};
use self::inputs::Project;
use self::measure::{Sample, timed};
use self::report::Report;

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let folder = std::env::var_os("BENCH_DIR")
        .map_or_else(|| PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("bench"), PathBuf::from);
    measure::adopt_orphans();
    type Suite = fn(&std::path::Path, &mut Report);
    let suites: [(&str, Suite); _] = [
        ("small", small),
        ("docker", docker),
        ("crowd", crowd),
        ("waiting", waiting),
        ("listing", listing),
        ("records", records),
        ("linux", linux),
    ];
    let mut report = Report::default();
    for (_, suite) in
        suites.iter().filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name))
    {
        suite(&folder, &mut report);
    }
    report.print();
}

fn rounds(usual: usize) -> usize {
    std::env::var("BENCH_ROUNDS").ok().and_then(|rounds| rounds.parse().ok()).unwrap_or(usual)
}

/// Runs each contender once a round, a different one first each time, after a round to warm up.
fn alternate(rounds: usize, contenders: &[&dyn Fn() -> Sample]) -> Vec<Vec<Sample>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for index in (0..contenders.len()).map(|offset| (round + offset) % contenders.len()) {
            let sample = contenders[index]();
            samples[index].extend((round > 0).then_some(sample));
        }
    }
    samples
}

fn linux(folder: &std::path::Path, report: &mut Report) {
    let project = Project::linux(folder);
    let with = |home: &str, flags: &str, config: &str| Strawpot::new(&project, home, flags, config);
    let (worktree, first) = (with("worktree", "", ""), with("first", "", "worktree.spares = 0"));
    let sparse = with("sparse", "--sparse drivers/iio --sparse kernel", "");
    let overlays = ["kernel", "fuse"]
        .map(|driver| (driver, with(driver, "--isolation overlay", &format!("overlay.driver = '{driver}'"))));
    let overlays: Vec<_> =
        overlays.into_iter().filter(|(driver, overlay)| report.can_run(driver, overlay.works())).collect();
    let worktrunk = Worktrunk::find(&project);
    let mut runs: Vec<Box<dyn Fn() -> Sample>> = vec![
        Box::new(|| Plain(&project).session()),
        Box::new(|| worktree.session()),
        Box::new(|| first.session()),
        Box::new(|| sparse.session()),
    ];
    runs.extend(overlays.iter().map(|(_, overlay)| Box::new(|| overlay.session()) as _));
    runs.extend(worktrunk.iter().map(|worktrunk| Box::new(|| worktrunk.session()) as _));
    let samples = alternate(rounds(5), &runs.iter().map(Box::as_ref).collect::<Vec<_>>());

    let plain = &samples[0];
    report.whole("Linux, worktree, after the first session", &samples[1], plain, Some(0.10));
    report.start("Linux, first session, worktree: until the agent starts", &samples[2], plain, 0.9);
    report.whole("Linux, sparse (two folders), first session", &samples[3], plain, Some(0.06));
    for ((driver, overlay), samples) in overlays.iter().zip(&samples[4..]) {
        report.whole(
            &format!("Linux, overlay ({driver}), after the first session"),
            samples,
            plain,
            Some(0.06),
        );
        report.start(&format!("Linux, overlay ({driver}): until the agent starts"), samples, plain, 0.05);
        for (what, script) in [
            ("read 5,000 files", "git ls-files | head -n 5000 | xargs cat"),
            ("first `git status`", "git status"),
        ] {
            let samples = alternate(3, &[&|| overlay.inside(script), &|| worktree.inside(script)]);
            report.whole(
                &format!("An agent's cost on overlay ({driver}) against worktree: {what}"),
                &samples[0],
                &samples[1],
                None,
            );
        }
    }
    if let Some(samples) = samples.last().filter(|_| worktrunk.is_some()) {
        report.whole("Linux, worktrunk", samples, plain, None);
    }
    report.memory("Linux", worktree.peak_memory(), 100);
}

fn small(folder: &std::path::Path, report: &mut Report) {
    let project = Project::small(folder, "small");
    let (strawpot, worktrunk) = (Strawpot::new(&project, "home", "", ""), Worktrunk::find(&project));
    let (plain, ours) = (|| Plain(&project).session(), || strawpot.session());
    let theirs = worktrunk.as_ref().map(|worktrunk| || worktrunk.session());
    let mut runs: Vec<&dyn Fn() -> Sample> = vec![&plain, &ours];
    runs.extend(theirs.iter().map(|theirs| theirs as &dyn Fn() -> Sample));
    let samples = alternate(rounds(21), &runs);
    report.whole("700 files, worktree", &samples[1], &samples[0], Some(1.0));
    samples
        .get(2)
        .into_iter()
        .for_each(|theirs| report.whole("700 files, worktrunk", theirs, &samples[0], None));
    report.memory("700 files", strawpot.peak_memory(), 30);
}

fn docker(folder: &std::path::Path, report: &mut Report) {
    let project = Project::small(folder, "docker");
    let image = inputs::image(&project);
    if !report.can_run("docker", image.is_some()) {
        return;
    }
    let image = image.unwrap_or_default();
    let strawpot =
        Strawpot::new(&project, "home", "--isolation docker", &format!("docker.image = '{image}'"));
    let plain = || Plain(&project).session() + timed(project.shell(&format!("docker run --rm {image} true")));
    let samples = alternate(rounds(11), &[&|| strawpot.session(), &plain]);
    report.whole(
        "700 files, docker, against plain git and `docker run`",
        &samples[0],
        &samples[1],
        Some(1.2),
    );
    project.run(&format!("docker rmi {image}"));
}

fn crowd(folder: &std::path::Path, report: &mut Report) {
    let project = Project::small(folder, "crowd");
    let strawpot = Strawpot::new(&project, "home", "", "");
    let samples = alternate(rounds(5), &[&|| strawpot.at_once(100), &|| strawpot.at_once(10)]);
    report.whole("700 files, 100 sessions at once against 10", &samples[0], &samples[1], Some(12.0));
}

fn waiting(folder: &std::path::Path, report: &mut Report) {
    let project = Project::small(folder, "waiting");
    if !report.can_run("/proc", std::path::Path::new("/proc/self").exists()) {
        return;
    }
    let strawpot = Strawpot::new(&project, "home", "", "session.max_parallel = 1");
    report.load("100 detached sessions that wait for `max_parallel`", strawpot.load_of_waiting(100), 5);
}

fn listing(folder: &std::path::Path, report: &mut Report) {
    let project = Project::small(folder, "listing");
    let worktrunk = Worktrunk::find(&project);
    if !report.can_run("worktrunk", worktrunk.is_some()) {
        return;
    }
    let strawpot = Strawpot::new(&project, "home", "", "");
    strawpot.open_sessions(30);
    let samples = alternate(
        rounds(11),
        &[&|| timed(strawpot.shell("strawpot sessions")), &|| timed(project.shell("wt list"))],
    );
    report.whole("`sessions` with 30 open, against `wt list`", &samples[0], &samples[1], Some(1.0));
}

fn records(folder: &std::path::Path, report: &mut Report) {
    let (old, new) = (Project::small(folder, "records"), Project::small(folder, "no-records"));
    let (old, new) = (Strawpot::new(&old, "home", "", ""), Strawpot::new(&new, "home", "", ""));
    old.fill_with_records(10_000);
    let samples = alternate(rounds(21), &[&|| old.session(), &|| new.session()]);
    report.whole("`start` with 10,000 finished records against none", &samples[0], &samples[1], Some(1.2));
}
