use nix::sys::signal::Signal;

use super::column;
use crate::support::World;

#[test]
fn attempts_are_compared_and_one_is_picked() {
    let world = World::new();
    let agent = "n=${STRAWPOT_SESSION_ID#fix-}; echo trying $n; seq $n > answer";
    let flags = "--attempts 3 --name fix --merge-strategy squash --verify '! grep -q 3 answer'";
    let ran = world.start(flags, agent).exits(3).says("strawpot pick fix-1");
    assert!(ran.stdout.contains("fix-2 | trying 2\n"), "{ran:?}");
    assert_eq!(world.sh("git log --format=%s"), "first");

    let compared = world.run("strawpot compare fix --json").exits(0).json();
    let columns = ["id", "verified", "lines_added", "files_changed", "conflicts_with"]
        .map(|field| column(&compared, field));
    assert_eq!(
        columns,
        ["fix-1 fix-2 fix-3", "true true false", "1 2 3", r#"["answer"] ["answer"] ["answer"]"#, "[] [] []"]
    );
    let table = world.sh("strawpot compare fix | tr -s ' '");
    assert!(
        table.starts_with("ID AGENT STATE VERIFY FILES LINES TIME\nfix-1 sh ready passed 1 +1 -0 "),
        "{table}"
    );

    // One that cannot land discards nothing.
    assert_eq!(column(&world.run("strawpot pick fix-3 --json").exits(3).json(), "state"), "kept");
    assert_eq!(
        column(&world.run("strawpot pick fix-2 --json").exits(0).json(), "state"),
        "landed discarded discarded"
    );
    assert_eq!(world.sh("cat answer"), "1\n2");
    world.run("strawpot pick fix-1").exits(2).says("fix-2, has already landed");
    world.assert_nothing_left();
    assert_eq!(world.sh("strawpot undo; strawpot merge fix-1; cat answer"), "1");
    world.run("strawpot compare fox").exits(2).says("`fix`");
}

#[test]
fn attempts_take_turns_among_agents_and_start_together_or_not_at_all() {
    let world = World::new();
    world.configure("[agents.a]\ntask_command = ['sh', '-c', 'echo a $0 > by', '{task}']\n[agents.b]\ntask_command = ['sh', '-c', 'echo b $0 > by', '{task}']");
    world.run("strawpot start --attempts 2 --agent a,c --name x --task go").exits(2).says("no agent named");
    world.keep("x-3", "touch taken");
    world.run("strawpot start --attempts 3 --agent a,b --name x --task go").exits(2).says("x-3");
    assert_eq!(column(&world.run("strawpot sessions --all --json").json(), "id"), "x-3");

    world.sh("echo go | strawpot start --attempts 3 --agent a,b --name y --task-file - --detach; strawpot wait y-1 y-2 y-3");
    assert_eq!(world.sh("git show strawpot/y-1:by strawpot/y-2:by strawpot/y-3:by"), "a go\nb go\na go");
}

#[test]
fn ctrl_c_stops_every_member_and_keeps_their_work() {
    let world = World::new();
    world.configure("[session]\nmax_parallel = 2");
    let group =
        world.spawn("--attempts 3 --name s", "echo x > work; mkdir $SIGNALS/one || signal two; await never");
    world.wait_for("two");
    group.signal(Signal::SIGINT);
    group.finish().exits(130);
    let sessions = world.run("strawpot sessions --json").json();
    assert_eq!(
        [column(&sessions, "reason"), column(&sessions, "files_changed")],
        ["interrupted interrupted", r#"["work"] ["work"]"#]
    );
}
