//! Random queues of good and bad sessions, under kills, suspensions and the user's commits.

use std::time::Duration;

use nix::sys::signal::Signal;

use super::{assert_only_passed_trees_landed, merge, with_gate};
use crate::support::World;

const SESSIONS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Green,
    Red,
    /// All of these change one line.
    Conflicting,
    /// Each of these passes alone, and fails with another.
    Jealous,
}

/// Runs end at different times, and each leaves a cache.
const DURING: &str = "sleep 0.0$(($$ % 10)); mkdir -p target; touch target/$name
    [ $(ls | grep -c s-jealous) -le 1 ]";

fn try_seed(seed: u64) {
    use Kind::{Conflicting, Green, Jealous, Red};
    let mut random = fastrand::Rng::with_seed(seed);
    let world = with_gate(World::in_memory(), random.usize(2..=SESSIONS), DURING);
    let kinds =
        [(); SESSIONS].map(|()| random.choice([Green, Green, Green, Red, Conflicting, Jealous]).unwrap());
    let names: Vec<_> =
        kinds.iter().zip(0..).map(|(kind, at)| format!("{kind:?}{at}").to_lowercase()).collect();
    for (name, kind) in names.iter().zip(kinds) {
        let edit = if kind == Conflicting { format!("set-line f 1 {name}") } else { String::new() };
        world.keep(name, &format!("echo x > s-{name}; {edit}"));
    }
    let flags = |name: &String| {
        format!("{name} --merge-strategy {}", random.choice(["merge", "squash", "rebase"]).unwrap())
    };
    let arguments: Vec<_> = names.iter().map(flags).collect();
    let merges: Vec<_> = arguments.iter().map(|arguments| merge(&world, arguments)).collect();

    // Two commits at most, since a third can rightly hold a session as `target_busy`.
    let mut events = ["commit", "commit", "kill", "kill", "suspend"];
    random.shuffle(&mut events);
    let mut killed = Vec::new();
    for event in events {
        std::thread::sleep(Duration::from_millis(random.u64(..400)));
        let victim = random.usize(..SESSIONS);
        match event {
            "commit" => drop(world.sh("echo x >> mine; until git add mine && git commit -qm mine mine; do sleep 0.02; strawpot sessions; done")),
            "kill" => {
                merges[victim].signal(Signal::SIGKILL);
                killed.push(victim);
            }
            _ => {
                merges[victim].signal(Signal::SIGSTOP);
                std::thread::sleep(Duration::from_millis(300));
                merges[victim].signal(Signal::SIGCONT);
            }
        }
    }
    let said: Vec<_> = merges.into_iter().map(|process| process.finish().stderr).collect();
    // Only those that were killed get a second chance.
    killed.iter().for_each(|victim| drop(merge(&world, &arguments[*victim]).finish()));

    let states: Vec<_> = names.iter().map(|name| world.state(name)).collect();
    let context = format!("seed {seed}: {names:?} {states:?}, killed {killed:?}\n{}", said.concat());
    for (kind, most, held) in [
        (Green, SESSIONS, ""),
        (Red, 0, "kept/verify_failed"),
        (Conflicting, 1, "kept/conflict"),
        (Jealous, 1, "kept/verify_failed"),
    ] {
        let of_kind =
            || states.iter().zip(kinds).filter(move |(_, other)| *other == kind).map(|(state, _)| state);
        assert_eq!(
            of_kind().filter(|state| *state == "landed").count(),
            of_kind().count().min(most),
            "{context}"
        );
        assert!(of_kind().all(|state| state == "landed" || state == held), "{context}");
    }
    assert_only_passed_trees_landed(&world, &context);
    let on_main = states.iter().filter(|state| *state == "landed").count();
    assert_eq!(
        world.sh("git status --short; ls | grep -c ^s-; xargs < mine"),
        format!("{on_main}\nx x"),
        "{context}"
    );
    world.sh(&format!("for name in {}; do strawpot discard $name || true; done", names.join(" ")));
    world.assert_nothing_left();
}

#[test]
fn only_verified_trees_land_and_no_good_session_is_left_behind() {
    let seeds = std::env::var("QUEUE_SEEDS").map_or(8, |count| count.parse().unwrap());
    (0..seeds).for_each(try_seed);
}
