//! Each waiting session is verified on top of those ahead of it.

use std::collections::BTreeSet;

use nix::sys::signal::Signal;

use super::{assert_only_passed_trees_landed, keep_all, landed, merge, runs, wait_for_run, with_gate};
use crate::support::{Background, Venue, World, is_alive, poll};

/// Lines up one process for each of `expected` runs, whose gates wait.
fn line_up<const N: usize>(world: &World, flags: &str, expected: [&str; N]) -> [Background; N] {
    world.signal("hold");
    expected.map(|run| {
        let process = merge(world, &format!("{} {flags}", run.split(':').next().unwrap()));
        wait_for_run(world, run);
        process
    })
}

#[test]
fn all_are_verified_at_once_with_their_own_ports_and_land_in_order() {
    for strategy in ["merge", "squash", "rebase", "local"] {
        let world = with_gate(World::new(), 4, "echo $STRAWPOT_PORT >> $SIGNALS/ports");
        keep_all(&world, &["a", "b", "c"]);
        let own_ports = ["a", "b", "c"].map(|name| world.show(name)["port"].to_string());
        let merges = line_up(&world, &format!("--merge-strategy {strategy}"), ["a:a", "b:a b", "c:a b c"]);

        let listed = world.run("strawpot sessions --json").json();
        assert_eq!(listed[2]["queue_position"], 2);
        assert_eq!(listed[2]["queue_stage"], "verifying");
        assert_eq!(listed[2]["on_top_of"], serde_json::json!(["a", "b"]));
        world.sh("strawpot sessions | grep '^c  *#3 verifying .* on main + a + b'");
        world.signal("go-c");
        poll("c to pass", || world.sh("strawpot sessions").contains("#3 passed"));
        world.signal("go");
        merges.into_iter().for_each(|process| drop(process.finish().exits(0)));

        assert_eq!(
            (runs(&world).len(), world.sh("ls s-* | xargs").as_str()),
            (3, "s-a s-b s-c"),
            "{strategy}"
        );
        assert_eq!(landed(&world), if strategy == "local" { "" } else { "a b c" });
        let ports = world.noted("ports");
        assert_eq!(BTreeSet::from_iter(ports.lines().chain(own_ports.iter().map(String::as_str))).len(), 6);
        assert_only_passed_trees_landed(&world, strategy);
        world.assert_nothing_left();
    }
}

#[test]
fn every_isolation_verifies_on_top_of_those_ahead() {
    for venue in Venue::all() {
        let gate = "signal $STRAWPOT_SESSION_ID; await a; await b; test -f s-a; echo >> $SIGNALS/runs";
        venue.also_configure(&format!("session.verify = '{gate}'\nsession.verify_jobs = 2"));
        keep_all(&venue, &["a", "b"]);
        venue.run("strawpot merge a b").exits(0);
        assert_eq!((landed(&venue).as_str(), runs(&venue).len()), ("a b", 2));
    }
}

#[test]
fn merging_all_uses_the_jobs_that_are_set_by_then_and_no_more() {
    let world = with_gate(World::new(), 1, "");
    keep_all(&world, &["a", "b", "c", "d"]);
    world.signal("hold");
    let all = world.spawn_with("STRAWPOT_SESSION__VERIFY_JOBS=3 exec strawpot merge --all --json", &[]);
    wait_for_run(&world, "c:a b c");
    poll("d to wait", || world.sh("strawpot sessions").contains("#4 in line"));
    assert_eq!(runs(&world).len(), 3);
    world.signal("go");
    let merged = all.finish().exits(0).says("b | verify: gate").json();
    assert_eq!((landed(&world).as_str(), &merged[3]["id"]), ("a b c d", &"d".into()));
    world.run("STRAWPOT_SESSION__VERIFY_JOBS=0 strawpot start -- true").exits(2).says("whole number from 1");
}

#[test]
fn merging_many_keeps_few_files_open() {
    let world = with_gate(World::in_memory(), 2, "sleep 0.1");
    world.sh("for n in $(seq 30); do strawpot start -- touch s-$n; done; ulimit -n 80; strawpot merge --all");
    assert_eq!(world.sh("ls s-* | wc -l").trim(), "30");
}

#[test]
fn an_interrupted_merge_of_several_leaves_each_at_rest() {
    let world = with_gate(World::new(), 4, "");
    keep_all(&world, &["a", "b"]);
    world.signal("hold");
    let all = merge(&world, "a b");
    wait_for_run(&world, "b:a b");
    all.signal(Signal::SIGINT);
    all.finish().exits(130);
    assert_eq!(
        world.sh("ls ~/.strawpot/worktrees/*/ ~/.strawpot/projects/*/locks | grep -v : | xargs"),
        "a b"
    );
    assert_eq!([world.state("a"), world.state("b")], ["kept/requested"; 2]);
    world.sh("signal go; strawpot merge --all; ls s-a s-b");
}

#[test]
fn a_failure_cancels_what_was_built_on_it_and_holds_nobody_else() {
    let world = with_gate(World::new(), 4, "");
    world.install(
        "gate",
        &format!("echo $$ > $SIGNALS/pid-$STRAWPOT_SESSION_ID\n{}", world.sh("cat $(command -v gate)")),
    );
    keep_all(&world, &["a", "red", "c"]);
    let [a, red, c] = line_up(&world, "", ["a:a", "red:a red", "c:a c red"]);
    let doomed = world.noted("pid-c");

    world.signal("go-red");
    wait_for_run(&world, "c:a c");
    assert!(!is_alive(&doomed));
    world.sh("strawpot sessions | grep '^red .*failed on main + a, not yet confirmed'");
    world.signal("go-c");
    poll("c to pass", || world.sh("strawpot sessions").contains("#3 passed"));
    world.signal("go");

    a.finish().exits(0);
    red.finish().exits(3).says("run again alone").says("verify_failed");
    c.finish().exits(0);
    assert_eq!(runs(&world)[3..], ["c:a c", "red:a red"]);
    assert_eq!(landed(&world), "a c");
}

#[test]
fn one_that_fails_or_conflicts_only_because_of_one_that_is_dropped_lands() {
    let world = with_gate(World::new(), 4, "");
    world.keep("red", "echo x > s-red; set-line f 1 red");
    world.keep("rival", "echo x > s-rival; set-line f 1 rival");
    keep_all(&world, &["c"]);
    let [red] = line_up(&world, "", ["red:red"]);
    let rival = merge(&world, "rival");
    poll("the conflict", || world.sh("strawpot sessions").contains("conflicts with main + red"));
    let [c] = line_up(&world, "", ["c:c red"]);
    world.signal("go-c");
    poll("c to fail", || world.sh("strawpot sessions").contains("failed on main + red"));
    world.signal("go");

    red.finish().exits(3);
    [rival, c].into_iter().for_each(|process| drop(process.finish().exits(0)));
    assert_eq!((landed(&world).as_str(), &world.show("c")["verified"]), ("rival c", &true.into()));
    assert_only_passed_trees_landed(&world, "");
}

#[test]
fn runs_that_clash_are_repeated_alone_and_all_land_in_order() {
    // Each of two runs that overlap fails.
    let exclusive = r#"mine=$SIGNALS/running-$$; trap 'rm $mine' EXIT; trap 'exit 1' TERM; touch $mine; sleep 0.3
        [ "$(ls $SIGNALS/running-*)" = $mine ]"#;
    let world = with_gate(World::new(), 3, exclusive);
    keep_all(&world, &["a", "b", "c"]);
    let [a, b, c] = line_up(&world, "", ["a:a", "b:a b", "c:a b c"]);
    world.signal("go");
    let said = [a, b, c].map(|process| process.finish().exits(0).stderr).concat();
    assert!(said.contains("passed alone, so it is flaky or its runs clash"), "{said}");
    assert_eq!(landed(&world), "a b c");
    assert_only_passed_trees_landed(&world, "");
}

#[test]
fn a_run_that_is_cancelled_gets_to_clean_up() {
    for tests in ["sleep 600", "sh -c 'while :; do sleep 600; done'"] {
        let world = World::new();
        let script = format!(
            "if [ ! -e s-b ]; then await locked; exit 1; fi
            mkdir $SIGNALS/lock || exit 1; signal locked; if [ -e s-red ]; then {tests}; fi; rmdir $SIGNALS/lock"
        );
        world.install("gate", &script);
        world.configure("session = { verify = 'gate', verify_jobs = 2 }");
        keep_all(&world, &["red", "b"]);
        world.run("strawpot merge red b").exits(3);
        assert_eq!(landed(&world), "b", "{tests}");
    }
}

#[test]
fn a_failure_with_nobody_else_in_line_is_not_repeated() {
    let world = with_gate(World::new(), 4, "");
    keep_all(&world, &["red"]);
    world.run("strawpot merge red").exits(3);
    assert_eq!(runs(&world), ["red:red"]);
}

#[test]
fn a_session_with_one_job_runs_alone_among_others() {
    let world = with_gate(World::new(), 4, "");
    keep_all(&world, &["a", "shy", "c"]);
    let [a] = line_up(&world, "", ["a:a"]);
    let shy = world.spawn_with("STRAWPOT_SESSION__VERIFY_JOBS=1 exec strawpot merge shy", &[]);
    shy.wait_until_it_says("Waiting to land");
    let c = merge(&world, "c");
    c.wait_until_it_says("Waiting to land");
    world.signal("go-a");
    wait_for_run(&world, "shy:a shy");
    a.finish().exits(0);
    assert_eq!(runs(&world).len(), 2);
    world.signal("go");
    [shy, c].into_iter().for_each(|process| drop(process.finish().exits(0)));
}

#[test]
fn hooks_run_beside_the_others_and_their_messages_land() {
    let world = with_gate(World::new(), 4, "");
    world.configure("session = { verify = 'gate', verify_jobs = 4, commit_hooks = true }");
    world.install("hook", r#"echo >> $SIGNALS/hooks; printf '\nChecked: yes\n' >> "$1""#);
    world.sh("mkdir -p .git/hooks; cp $(command -v hook) .git/hooks/commit-msg");
    keep_all(&world, &["a", "b"]);
    let merges = line_up(&world, "--merge-strategy squash", ["a:a", "b:a b"]);
    world.signal("go");
    merges.into_iter().for_each(|process| drop(process.finish().exits(0)));
    assert_eq!(world.sh("git log --format=%B | grep -c Checked; git rev-list --count main"), "2\n3");
    assert_eq!((runs(&world).len(), world.noted("hooks").len()), (2, 2));
}

#[test]
fn a_tree_that_has_passed_the_same_gate_is_not_verified_again() {
    let world = with_gate(World::new(), 1, "test ! -e $SIGNALS/broken");
    world.sh("echo .env > .worktreeinclude; echo one > .env");
    keep_all(&world, &["a", "b"]);
    let count_after = |script: &str, code| {
        world.run(script).exits(code);
        runs(&world).len()
    };
    assert_eq!(count_after("strawpot verify a; strawpot verify a", 0), 1);
    assert_eq!(count_after("strawpot verify a --verify 'gate; true'", 0), 2, "other commands");
    assert_eq!(count_after("echo other > .env; strawpot verify a", 0), 3, "another included file");
    assert_eq!(count_after("signal broken; strawpot verify a --fresh", 3), 4);
    assert_eq!(count_after("strawpot merge a", 3), 5, "a failure takes the pass back");
    assert_eq!(
        count_after("rm $SIGNALS/broken; strawpot verify a; git commit -q --allow-empty -m empty", 0),
        6
    );
    world.run("strawpot merge a").exits(0).says("passed verify before");
    assert_eq!(count_after("strawpot merge b", 0), 7);
}
