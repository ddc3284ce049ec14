//! Many sessions through a small quota, while strawpots are killed, pods are deleted and connections are cut.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::fixture::PodWorld;
use crate::support::Background;

/// It may run any number of times. Each run leaves a file of its own, and says so once that is written.
const AGENT: &str = r#"mkdir -p "done/$0"; run=$(cat /proc/sys/kernel/random/uuid); echo "$0" > "done/$0/$run"
    [ $((RANDOM % 2)) = 0 ] || { git add -A; git commit -qm "$0"; }; sleep $((RANDOM % 4)); echo "wrote $run""#;

#[test]
#[ignore = "takes up to twenty minutes"]
fn three_hundred_sessions_pass_through_thirty_pods() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    soak(number("SOAK_SESSIONS", 300), number("SOAK_PODS", 30), number("SOAK_SEED", 1) as u64);
}

/// The ids of the processes of this world that run a session.
fn strawpots(world: &PodWorld) -> Vec<Pid> {
    let own_home = format!("STRAWPOT_HOME={}", world.home.join(".strawpot").display());
    let is_ours = |folder: &std::path::PathBuf| {
        let has = |file, word: &str| {
            std::fs::read(folder.join(file))
                .unwrap_or_default()
                .split(|byte| *byte == 0)
                .any(|it| it == word.as_bytes())
        };
        has("cmdline", "supervise") && has("environ", &own_home)
    };
    let folders = strawpot_fs::children("/proc".as_ref()).unwrap().into_iter().filter(is_ours);
    folders.filter_map(|folder| folder.file_name()?.to_str()?.parse().ok().map(Pid::from_raw)).collect()
}

/// Returns how many strawpots it killed, pods it deleted, and times it cut all connections.
fn wreak_havoc(world: &PodWorld, seed: u64, is_over: &AtomicBool) -> [usize; 3] {
    let (mut random, mut counts) = (fastrand::Rng::with_seed(seed), [0; 3]);
    while !is_over.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(random.u64(1000..5000)));
        let pods = world.namespace.objects();
        // Those that wait for the quota are most, and have the least to lose.
        let working = world.sh("cd ~/.strawpot/worktrees/* 2> /dev/null && ls || true");
        let is_at_work = |pid: &Pid| {
            let command = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            working.lines().any(|name| command.split('\0').any(|word| word == name))
        };
        let mut victims = strawpots(world);
        if random.u8(..4) > 0 {
            victims.retain(is_at_work);
        }
        match random.u8(..10) {
            0..5 => {
                counts[0] +=
                    usize::from(random.choice(victims).is_some_and(|pid| kill(pid, Signal::SIGKILL).is_ok()))
            }
            5..9 => {
                let how = if random.bool() { "--force" } else { "--force=false" };
                let delete =
                    |pod: String| world.namespace.try_kubectl(&["delete", "--wait=false", how, &pod]).is_ok();
                counts[1] += usize::from(random.choice(pods).is_some_and(delete));
            }
            _ => {
                world.namespace.proxy.cut(false);
                counts[2] += 1;
            }
        }
    }
    counts
}

/// Does what a user would with each session that has not landed. Returns whether all have.
fn see_to_sessions(world: &PodWorld, waits: &mut Vec<Background>) -> bool {
    let sessions = world.run("strawpot sessions --all --json").exits(0).json();
    let open = Vec::from_iter(
        sessions
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["state"] != "landed" || it["has_environment"] == true),
    );
    for session in &open {
        let (name, has_succeeded) = (session["id"].as_str().unwrap(), session["exit_code"] == 0);
        let command = match session["state"].as_str().unwrap() {
            _ if session["unsupervised"] == true => "wait",
            "kept" if has_succeeded => "merge",
            "kept" => "resume --detach",
            "landed" => "discard",
            "queued" | "running" => continue,
            other => panic!("{name} is {other}: {session}"),
        };
        // They wait for room, and only one of them gets the session.
        waits.push(world.spawn_with(&format!("flock -n ../busy-{name} strawpot {command} {name}"), &[]));
    }
    open.is_empty()
}

fn soak(sessions: usize, pods: usize, seed: u64) {
    let Some(world) = PodWorld::new("session.verify = ['test -d done']\nsession.verify_jobs = 4") else {
        return;
    };
    world.namespace.limit_pods(pods);
    let (began, is_over, mut waits) = (Instant::now(), AtomicBool::new(false), Vec::new());
    let havoc = std::thread::scope(|scope| {
        let havoc = scope.spawn(|| wreak_havoc(&world, seed, &is_over));
        let work = scope.spawn(|| {
            for batch in Vec::from_iter(0..sessions).chunks(10) {
                let start = r#"strawpot start --detach --name "$1" -- sh -ec "$2" "$1""#;
                let starting = Vec::from_iter(
                    batch.iter().map(|number| world.spawn_with(start, &[&format!("s{number}"), AGENT])),
                );
                starting.into_iter().for_each(|start| drop(start.finish()));
            }
            while !see_to_sessions(&world, &mut waits) {
                assert!(
                    began.elapsed() < Duration::from_secs(60 + 10 * sessions as u64),
                    "{}",
                    world.sh("strawpot sessions")
                );
                std::thread::sleep(Duration::from_secs(15));
            }
        });
        let worked = work.join();
        is_over.store(true, Ordering::Relaxed);
        worked.and(havoc.join()).unwrap()
    });
    waits.into_iter().for_each(|command| drop(command.finish()));

    let landed =
        BTreeSet::from_iter(world.sh("git ls-tree -r --name-only main done").lines().map(str::to_owned));
    let all: Value = world.run("strawpot sessions --all --json").json();
    assert_eq!(all.as_array().unwrap().len(), sessions);
    for session in all.as_array().unwrap() {
        // What is promised: all that an agent had written when its exit was reported, and its log, once.
        let name = session["id"].as_str().unwrap();
        let log = world.sh(&format!("strawpot logs {name}"));
        let runs = Vec::from_iter(log.lines().filter_map(|line| line.strip_prefix("wrote ")));
        let last = runs.last().unwrap_or_else(|| panic!("{name} has no log: {session}"));
        assert!(landed.contains(&format!("done/{name}/{last}")), "{name} has lost {last}");
        assert_eq!(BTreeSet::from_iter(&runs).len(), runs.len(), "{name}: {log}");
    }
    world.sh("strawpot gc");
    world.assert_nothing_left();
    let [kills, deletions, cuts] = havoc;
    let _ = std::io::Write::write_fmt(
        &mut std::io::stderr(),
        format_args!(
            "{sessions} sessions in {:.0?}, with {kills} kills, {deletions} deleted pods and {cuts} cuts\n",
            began.elapsed()
        ),
    );
    assert!(kills > 0 && deletions > 0);
}
