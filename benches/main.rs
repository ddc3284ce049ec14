//! `cargo bench [-- WORD...]`: strawpot against plain git and, if it is on PATH, worktrunk.
//! docs/performance.md has the method. Words choose among the suites that `main` lists.

mod contenders;
#[expect(dead_code, reason = "the tests also cut connections with it")]
#[path = "../tests/support/proxy.rs"]
mod counter;
mod gates;
mod inputs;
mod kubernetes;
mod large;
mod measure;
mod proxy;
mod report;

use std::path::PathBuf;

use self::contenders::{Plain, Strawpot, Worktrunk};
use self::inputs::Project;
use self::measure::{Sample, alternate, rounds, timed};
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
        ("overlap", overlap),
        ("records", records),
        ("queue", gates::queue),
        ("warm", gates::warm),
        ("rebase", large::rebase),
        ("capture", large::capture),
        ("proxy", proxy::download),
        ("linux", linux),
        ("kubernetes", kubernetes::small),
        ("kubernetes-linux", kubernetes::linux),
    ];
    let mut report = Report::default();
    for (_, suite) in
        suites.iter().filter(|(name, _)| words.is_empty() || words.iter().any(|word| word == name))
    {
        suite(&folder, &mut report);
    }
    report.print();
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
    report.whole("Linux, worktree, after the first session", &samples[1], plain, Some(0.06));
    report.start("Linux, first session, worktree: until the agent starts", &samples[2], plain, 0.9);
    report.whole("Linux, sparse (two folders), first session", &samples[3], plain, Some(0.06));
    for ((driver, overlay), samples) in overlays.iter().zip(&samples[4..]) {
        report.whole(
            &format!("Linux, overlay ({driver}), after the first session"),
            samples,
            plain,
            Some(0.035),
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
    report.whole("700 files, worktree", &samples[1], &samples[0], Some(0.9));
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
    let (strawpot, plain) = (Strawpot::new(&project, "home", "", ""), Plain(&project));
    let samples = alternate(
        rounds(3),
        &[&|| strawpot.at_once(256), &|| strawpot.at_once(32), &|| plain.clones(256), &|| plain.clones(32)],
    );
    report.whole("700 files, 256 sessions at once against 32", &samples[0], &samples[1], Some(9.0));
    report.whole("The same for `git clone` and `rm`, without strawpot", &samples[2], &samples[3], None);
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

fn overlap(folder: &std::path::Path, report: &mut Report) {
    let projects = ["overlap-200", "overlap-20"].map(|name| Project::small(folder, name));
    let [many, few] = projects.each_ref().map(|project| Strawpot::new(project, "home", "", ""));
    many.open_overlapping_sessions(200);
    few.open_overlapping_sessions(20);
    let list = |strawpot: &Strawpot<'_>| timed(strawpot.shell("strawpot sessions"));
    let samples = alternate(rounds(5), &[&|| list(&many), &|| list(&few)]);
    report.whole("`sessions` with 200 that overlap against 20", &samples[0], &samples[1], Some(15.0));
}

fn records(folder: &std::path::Path, report: &mut Report) {
    let (old, new) = (Project::small(folder, "records"), Project::small(folder, "no-records"));
    let (old, new) = (Strawpot::new(&old, "home", "", ""), Strawpot::new(&new, "home", "", ""));
    old.fill_with_records(10_000);
    let samples = alternate(rounds(21), &[&|| old.session(), &|| new.session()]);
    report.whole("`start` with 10,000 finished records against none", &samples[0], &samples[1], Some(1.2));
    for (what, script, goal) in [
        ("`sessions`", "strawpot sessions", Some(1.5)),
        ("`show latest`", "strawpot show latest", Some(1.5)),
        ("Completing a finished session's name", "STRAWPOT_COMPLETE=fish strawpot -- strawpot show 2", None),
    ] {
        let samples = alternate(rounds(21), &[&|| timed(old.shell(script)), &|| timed(new.shell(script))]);
        report.whole(
            &format!("{what} with 10,000 finished records against a few"),
            &samples[0],
            &samples[1],
            goal,
        );
    }
    let after_a_change = |strawpot: &Strawpot<'_>| {
        strawpot.session();
        timed(strawpot.shell("strawpot sessions"))
    };
    let samples = alternate(rounds(11), &[&|| after_a_change(&old), &|| after_a_change(&new)]);
    report.whole(
        "The first `sessions` after a change, with 10,000 against a few",
        &samples[0],
        &samples[1],
        None,
    );
}
