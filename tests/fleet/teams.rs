use super::column;
use crate::support::World;

const TEAM: &str = r#"
[teams.t]
tasks = [
  { name = "both", command = "cat left right > both", after = ["left", "right"] },
  { name = "left", command = "signal left; await right; echo said left; echo l > left" },
  { name = "right", command = ["sh", "-c", "signal right; await left; echo r > right"] },
]
"#;

#[test]
fn a_task_starts_from_its_predecessors_work_landed_or_not() {
    for strategy in ["merge", "squash", "rebase", "local", "ask", "local --base dirty"] {
        let world = World::new();
        world.configure(TEAM);
        world.sh("set-line f 1 mine");
        let ran = world.run(&format!("strawpot team t --merge-strategy {strategy}")).exits(0);
        assert_eq!(ran.stdout, "t-left  | said left\n");
        assert_eq!(world.show("t-both")["files_changed"], serde_json::json!(["both"]), "{strategy}");
        if strategy == "ask" {
            world.sh("strawpot merge t-left t-right t-both");
        }
        assert_eq!(
            world.sh("cat left right both; head -n 1 f; git show main:f | head -n 1"),
            "l\nr\nl\nr\nmine\n1",
            "{strategy}"
        );
        if matches!(strategy, "squash" | "rebase") {
            assert_eq!(world.sh("git rev-list --count main"), "4");
        }
        world.assert_nothing_left();
    }
}

#[test]
fn a_failure_skips_its_dependants_only() {
    let world = World::new();
    world.configure(
        r#"session.merge_strategy = "merge"
        teams.t.tasks = [
          { name = "bad", command = "touch bad; exit 1" },
          { name = "child", command = "touch child", after = "bad" },
          { name = "grandchild", command = "touch grandchild", after = "child" },
          { name = "other", command = "touch other" },
        ]"#,
    );
    let ended = world.run("strawpot team t --json").exits(4).says("comes after t-bad").json();
    assert_eq!(column(&ended, "state"), "kept skipped skipped landed");
    world.run("strawpot team t").exits(2).says("already a session named t-bad");
    world.sh("strawpot team t --name again --detach");
    world.run("strawpot wait again-grandchild again-other").exits(3).says("Skipped again-grandchild");
    world.sh("strawpot discard t-bad again-bad");
    world.assert_nothing_left();
}

#[test]
fn a_team_that_cannot_run_starts_nothing() {
    let world = World::new();
    let fine = r#"{ name = "fine", command = "signal ran" }"#;
    let cases = [
        (
            r#"{ name = "a", task = "x", after = "b" }, { name = "b", task = "x", after = "a" }"#,
            "cycle: a after b after a",
        ),
        (r#"{ name = "a", task = "x", after = "fnie" }"#, "Did you mean `fine`"),
        (r#"{ name = "a", command = "true", role = "nobody" }"#, "no role named"),
        (r#"{ name = "a", command = ["no-such-program"] }"#, "no-such-program"),
        (r#"{ name = "a", comand = "true" }"#, "Did you mean `command`"),
        (r#"{ name = "a" }"#, "neither"),
        (fine, "two tasks named"),
    ];
    for (tasks, complaint) in cases {
        world.configure(&format!("[teams.t]\ntasks = [{fine}, {tasks}]"));
        world.run("strawpot team t").exits(2).says(complaint);
    }
    world.run("strawpot doctor").exits(2);
    world.configure(TEAM);
    world.run("strawpot team tt").exits(2).says("Did you mean `t`");
    assert_eq!(
        world.sh("strawpot team t --dry-run | tr -s ' ' | tail -n 1"),
        "both left, right $ cat left right > both"
    );
    assert_eq!(world.sh("strawpot sessions --all --json; ls $SIGNALS"), "[]");
}

#[test]
fn a_repositorys_team_commands_need_trust() {
    let world = World::new();
    world.write(".strawpot/config.toml", "[[teams.t.tasks]]\nname = 'a'\ncommand = 'signal ran'\n");
    world.run("strawpot team t").exits(2).says("signal ran");
    assert!(!world.signalled("ran"));
    world.sh("strawpot team t --trust");
    assert!(world.signalled("ran"));
}

#[test]
fn a_task_that_lands_before_its_predecessors_says_what_became_of_their_work() {
    for (strategy, said, files) in
        [("merge", "came along", "both left right"), ("squash", "did not come along", "both")]
    {
        let world = World::new();
        world.configure(TEAM);
        world.sh("strawpot team t");
        world
            .run(&format!("strawpot merge t-both --merge-strategy {strategy}"))
            .exits(0)
            .says(&format!("3 commits from its base, t-left + t-right, {said}"));
        assert_eq!(world.sh("git ls-files both left right | xargs"), files);
    }
}

#[test]
fn a_skipped_task_is_resumed_from_its_predecessors_work() {
    let world = World::new();
    world.configure(
        r#"session.merge_strategy = "merge"
        teams.t.tasks = [
          { name = "a", command = "echo a > a; test -e $SIGNALS/mended" },
          { name = "b", command = "cat a > b", after = "a" },
        ]"#,
    );
    world.run("strawpot team t").exits(4);
    world.run("strawpot resume t-b").exits(3).says("comes after t-a");
    // A branch of its name that has other commits is not overwritten.
    world.sh(
        "signal mended; strawpot resume t-a; git branch strawpot/t-b $(git commit-tree -m mine HEAD^{tree})",
    );
    world.run("strawpot resume t-b").exits(1);
    assert_eq!(world.sh("git log -1 --format=%s strawpot/t-b; git branch -qD strawpot/t-b"), "mine");
    assert_eq!(world.sh("strawpot resume t-b; cat b"), "a");
    world.assert_nothing_left();
}

#[test]
fn a_team_has_the_open_files_that_it_needs() {
    let world = World::new();
    let task =
        |number| format!("{{ name = 't{number}', command = 'signal {number}; await all; touch {number}' }},");
    world.configure(&format!("teams.t.tasks = [{}]", (0..8).map(task).collect::<String>()));
    let team = world.spawn_with("ulimit -Sn 48; exec strawpot team t --merge-strategy merge", &[]);
    (0..8).for_each(|number| world.wait_for(&number.to_string()));
    world.signal("all");
    team.finish().exits(0);
    assert_eq!(world.sh("ls ? | xargs"), "0 1 2 3 4 5 6 7 f");
}
