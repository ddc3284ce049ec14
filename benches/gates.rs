//! Landings that wait for a gate.

use std::cell::Cell;
use std::path::Path;

use crate::contenders::Strawpot;
use crate::inputs::Project;
use crate::measure::{Sample, alternate, rounds, timed};
use crate::report::Report;

const SESSIONS: usize = 16;

/// Sixteen finished sessions are merged at once, against one run of their gate.
pub(crate) fn queue(folder: &Path, report: &mut Report) {
    let project = Project::small(folder, "queue");
    let (late, early) = ("sleep 3; test ! -e red", "test ! -e red && sleep 3");
    let batch = Cell::new(0);
    let merge_all =
        |gate: &str, red: &[usize]| {
            let config = format!("session.verify = '{gate}'\nsession.verify_jobs = {SESSIONS}");
            let strawpot =
                Strawpot::new(&project, &format!("home-{}", batch.replace(batch.get() + 1)), "", &config);
            for number in 1..=SESSIONS {
                let mark = if red.contains(&number) { "touch red" } else { "true" };
                timed(strawpot.shell(&format!("strawpot start -- sh -ec '{}; {mark}'", project.edit_of(5))));
            }
            project.run("sync");
            let sample = timed(strawpot.shell("strawpot merge --all || test $? = 3"));
            let left = format!(
                "test $(strawpot sessions --json | grep -c '\"reason\": \"verify_failed') = {}",
                red.len()
            );
            timed(strawpot.shell(&format!(
                "{left}; test $(strawpot sessions --json | grep -c '\"uid\"') = {}",
                red.len()
            )));
            sample
        };
    let samples = alternate(
        rounds(3),
        &[&|| timed(project.shell(late)), &|| merge_all(late, &[]), &|| merge_all(late, &[5, 11]), &|| {
            merge_all(early, &[5, 11])
        }],
    );
    let gate: Vec<_> = samples[0].iter().map(|&sample| Sample { cpu: f64::NAN, ..sample }).collect();
    report.whole(
        "16 green sessions with 16 jobs, against their gate, which sleeps 3 s",
        &samples[1],
        &gate,
        Some(2.0),
    );
    report.whole("The same with two red, which fail at the gate's end", &samples[2], &gate, Some(5.0));
    report.whole("The same with two red, which fail at its start", &samples[3], &gate, Some(5.0));
}

/// A session changes one file of a real crate.
pub(crate) fn warm(folder: &Path, report: &mut Report) {
    const GATE: &str = "cargo test -q --offline -p strawpot-orchestrator --lib";
    let project = Project::own_sources(folder);
    let edits = Cell::new(0);
    let edit = || format!("echo // {} >> crates/orchestrator/src/ops/gc.rs", edits.replace(edits.get() + 1));
    let strawpot = Strawpot::new(&project, "home", "", &format!("session.verify = '{GATE}'"));
    let by_hand = || timed(project.shell(&format!("{}; {GATE}; git commit -qam user", edit())));
    let landing = || {
        timed(strawpot.shell(&format!("strawpot start --name s -- sh -ec '{}'", edit())));
        timed(strawpot.shell("strawpot merge s"))
    };
    // The landing after the first makes the one whole copy of the caches.
    landing();
    let samples = alternate(rounds(7), &[&landing, &by_hand]);
    report.whole(
        "A gated landing on a real crate, against an incremental `cargo test`",
        &samples[0],
        &samples[1],
        Some(1.3),
    );
}
