//! Many sessions at once: the queue, the gate and the races.

use nix::sys::signal::Signal;

use crate::support::{Background, World};

fn all_at_once(world: &World, count: usize) -> Vec<Background> {
    let start = |number: usize| {
        let flags =
            format!("--name s{number} --merge-strategy {}", ["merge", "squash", "rebase"][number % 3]);
        world.spawn(
            &flags,
            &format!("echo {number} > file{number}; signal ready{number}; read _ < $SIGNALS/go || true"),
        )
    };
    // Everyone blocks on one pipe, and closing it releases them all at the same instant.
    world.sh("mkfifo $SIGNALS/go");
    let gate = std::fs::File::options().read(true).write(true).open(world.root.join("signals/go")).unwrap();
    let sessions: Vec<_> = (0..count).map(start).collect();
    (0..count).for_each(|number| world.wait_for(&format!("ready{number}")));
    std::io::Write::write_all(&mut &gate, &vec![b'\n'; count]).unwrap();
    std::mem::forget(gate);
    sessions
}

#[test]
fn sixteen_end_at_once_and_all_land() {
    let world = World::new();
    all_at_once(&world, 16).into_iter().for_each(|session| drop(session.finish().exits(0)));
    assert_eq!(world.sh("git status --short; git ls-files 'file*' | wc -l").trim(), "16");
    world.assert_nothing_left();
}

#[test]
fn sixty_four_land_on_a_dirty_checkout_while_the_user_commits() {
    let world = World::new();
    world.sh("set-line f 1 staged; git add f; set-line f 4 unstaged; echo u > untracked; echo 0 > mine; git add mine; git commit -qm mine mine");
    // As any two gits do, the user's commit can meet a lock; they try again a moment later.
    let user = world.spawn_with(
        "n=0; until [ -e $SIGNALS/over ]; do n=$((n + 1)); echo $n > mine
            until git commit -qm \"mine $n\" mine 2> /dev/null; do sleep 0.01; done; sleep 0.1; done; echo $n",
        &[],
    );
    all_at_once(&world, 64).into_iter().for_each(|session| drop(session.finish().exits(0)));
    world.signal("over");
    let commits = user.finish().exits(0).stdout;
    assert_eq!(world.sh("git log --format=%s | grep -c '^mine .'"), commits.trim());
    assert_eq!(
        world.sh("git ls-tree --name-only main | grep -c ^file; git status --short; sed -n '1p;4p' f"),
        "64\nMM f\n?? untracked\nstaged\nunstaged"
    );
    world.assert_nothing_left();
}

#[test]
fn starts_succeed_while_the_config_is_locked() {
    let world = World::new();
    world.sh("git config branch.autoSetupMerge always; : > .git/config.lock");
    let agent = "git branch > /dev/null; signal $STRAWPOT_SESSION_ID; await all";
    let sessions: Vec<_> = (0..12).map(|number| world.spawn(&format!("--name s{number}"), agent)).collect();
    (0..12).for_each(|number| world.wait_for(&format!("s{number}")));
    world.signal("all");
    sessions.into_iter().for_each(|session| drop(session.finish().exits(0)));
    world.sh("rm .git/config.lock");
    world.assert_nothing_left();
}

#[test]
fn of_two_starts_with_one_name_one_wins() {
    let world = World::new();
    let race = r#"for n in 1 2 3 4; do (code=0; strawpot start --name same -- sh -c 'echo x >> x; await lost' || code=$?; echo $code >> ~/codes) & done
        until [ "$(cat ~/codes 2> /dev/null | wc -l)" -ge 3 ]; do sleep 0.02; done; signal lost; wait; xargs < ~/codes; git show strawpot/same:x"#;
    assert_eq!(world.sh(race), "2 2 2 0\nx");
}

#[test]
fn the_queue_is_fair_says_what_it_waits_for_and_outlives_its_holder() {
    let world = World::new();
    let holder = world.spawn(
        "--name holder --merge-strategy squash --verify 'signal holding; await never'",
        "echo x > held",
    );
    world.wait_for("holding");
    let waiters = ["a", "b", "quitter", "c"].map(|name| {
        let waiter = world
            .spawn(&format!("--name {name} --merge-strategy squash -m {name}"), &format!("echo x > {name}"));
        waiter.wait_until_it_says("Waiting to land on main, behind holder");
        waiter
    });
    let [a, b, quitter, c] = waiters;
    quitter.signal(Signal::SIGTERM);
    quitter.finish().exits(143);
    holder.signal(Signal::SIGKILL);
    [a, b, c].into_iter().for_each(|waiter| drop(waiter.finish().exits(0)));
    assert_eq!(world.sh("git log --reverse --format=%s | xargs"), "first a b c");
    assert_eq!([world.state("holder"), world.state("quitter")], ["kept/crashed", "kept/interrupted"]);
    world.sh("strawpot discard holder quitter");
    world.assert_nothing_left();
}

#[test]
fn merging_several_parks_a_conflict_and_goes_on() {
    let world = World::new();
    [("a", "set-line f 1 a"), ("b", "set-line f 1 b"), ("c", "echo c > c")]
        .iter()
        .for_each(|(name, agent)| world.keep(name, agent));
    world.run("strawpot merge a typo").exits(2);
    let results = world.run("strawpot merge a b c --json").exits(3).json();
    assert_eq!(
        [0, 1, 2].map(|index| results[index]["state"].as_str().unwrap().to_owned()),
        ["landed", "kept", "landed"]
    );
}

#[test]
fn two_that_pass_alone_and_fail_together_land_only_one() {
    for strategy in ["merge", "local"] {
        let world = World::new();
        let flags = format!("--merge-strategy {strategy} --verify 'test ! -f a || test ! -f b'");
        let sessions = [("a", "b"), ("b", "a")]
            .map(|(own, other)| world.spawn(&flags, &format!("echo x > {own}; signal {own}; await {other}")));
        let mut codes = sessions.map(|session| session.finish().status.code().unwrap());
        codes.sort_unstable();
        assert_eq!((codes, world.sh("ls a b 2> /dev/null | wc -l").trim()), ([0, 3], "1"), "{strategy}");
    }
}

#[test]
fn a_target_that_moves_during_verify_is_verified_again_three_times_at_most() {
    let world = World::new();
    world.install(
        "user-commits",
        r#"cd "$STRAWPOT_PROJECT_DIR"; echo x >> counter; git add counter; git commit -qm user"#,
    );
    world.start("--merge-strategy merge --verify 'git rev-parse HEAD >> ~/verified; test -f counter || user-commits'", "echo a > a").exits(0);
    assert_eq!(
        world.sh("wc -l < ~/verified; tail -n 1 ~/verified").trim(),
        format!("2\n{}", world.sh("git rev-parse main"))
    );
    world.start("--name s --merge-strategy merge --verify user-commits", "echo b > b").exits(3);
    assert_eq!((world.state("s").as_str(), world.sh("wc -l < counter").trim()), ("kept/target_busy", "4"));
}

#[test]
fn an_agent_cannot_edit_its_own_gate() {
    let world = World::new();
    world.write(".strawpot/config.toml", "[session]\nmerge_strategy = 'merge'\nverify = ['seq 100; false']");
    world.sh("git add -A; git commit -qm gate; strawpot trust");
    let ran = world.start("--name s", ": > .strawpot/config.toml").exits(3).says("    100");
    assert!(!ran.stderr.contains("    50\n"), "only the end is shown: {}", ran.stderr);
    world.run(r#": > .strawpot/config.toml; cd "$(strawpot path s)"; strawpot merge s"#).exits(3);
    assert_eq!(world.state("s"), "kept/verify_failed");
}

#[test]
fn verify_has_a_time_limit() {
    let world = World::new();
    world.configure("session.verify_timeout = '300ms'");
    world.start("--merge-strategy merge --verify 'sleep 600'", "echo x > x").exits(3).says("ran out of time");
}

#[test]
fn looking_at_a_session_never_takes_its_index_lock() {
    let world = World::new();
    let session = world.spawn(
        "--name s",
        "signal started; for n in $(seq 40); do echo $n > x; git add x; git commit -qm $n; done; signal over",
    );
    world.wait_for("started");
    world.sh("until [ -e $SIGNALS/over ]; do strawpot sessions; strawpot diff s --stat; done");
    session.finish().exits(0);
}
