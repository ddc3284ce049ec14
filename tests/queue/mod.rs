//! The landing queue and its gate: verifying several sessions at once, warm, and without stalling.

mod costs;
mod crash;
mod property;
mod speculation;
mod stalls;
mod warmth;

use std::collections::BTreeSet;

use crate::support::{Background, World, poll};

/// A session adds the file `s-NAME`. The gate notes each run as `NAME:FILES`, runs `during`, fails on `s-red*`,
/// and notes the trees that pass. While the signal `hold` is set, a run waits for `go` or `go-NAME`.
fn with_gate(world: World, jobs: usize, during: &str) -> World {
    world.install(
        "gate",
        &format!(
            r#"set -e; name=$STRAWPOT_SESSION_ID
            echo "$name:$(ls | sed -n 's/^s-//p' | xargs)" >> $SIGNALS/runs
            while [ -e $SIGNALS/hold ] && [ ! -e $SIGNALS/go ] && [ ! -e $SIGNALS/go-$name ]; do sleep 0.02; done
            {during}
            if ls s-red* 2> /dev/null; then exit 1; fi
            git rev-parse 'HEAD^{{tree}}' >> $SIGNALS/passed"#
        ),
    );
    world.configure(&format!("session.verify = 'gate'\nsession.verify_jobs = {jobs}"));
    world
}

fn keep_all(world: &World, names: &[&str]) {
    names.iter().for_each(|name| world.keep(name, &format!("echo x > s-{name}")));
}

fn merge(world: &World, arguments: &str) -> Background {
    world.spawn_with(&format!("exec strawpot merge {arguments}"), &[])
}

fn runs(world: &World) -> Vec<String> {
    world.noted("runs").lines().map(str::to_owned).collect()
}

#[track_caller]
fn wait_for_run(world: &World, run: &str) {
    poll(run, || runs(world).iter().any(|other| other == run));
}

/// The sessions whose work main has got, in order.
fn landed(world: &World) -> String {
    world
        .sh("git reflog main --format=%gs | sed -n 's/^strawpot: land //p'")
        .lines()
        .rev()
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn assert_only_passed_trees_landed(world: &World, context: &str) {
    let passed = world.noted("passed");
    let passed = BTreeSet::from_iter(passed.lines());
    for tree in world.sh("git reflog main --format='%T %gs' | sed -n 's/ strawpot: land .*//p'").lines() {
        assert!(passed.contains(tree), "{context}: {tree} never passed");
    }
}
