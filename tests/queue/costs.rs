//! What grows with the number of sessions, records or commits, counted and never timed.

use crate::support::World;

/// How many gits `command` runs.
fn gits(world: &World, command: &str) -> usize {
    world.run(&format!("strawpot -v {command}")).exits(0).stderr.matches(": git ").count()
}

#[test]
fn a_forecast_runs_no_git_for_a_pair_and_leaves_no_object() {
    let world = World::new();
    let open = |numbers: std::ops::Range<usize>| {
        for number in numbers {
            let line = [1, 5, 9][number % 3];
            world.sh(&format!(
                "echo {number} > moved; git add moved; git commit -qm moved
                cd $(strawpot create --name s{number}); set-line f {line} {number}"
            ));
        }
        gits(&world, "sessions")
    };
    let (few, many) = (open(0..6), open(6..18));
    assert!(few > 6 && many <= 3 * few, "{few} {many}");
    world
        .sh("for session in ~/.strawpot/worktrees/*/*; do echo $session > $session/new-${session##*/}; done");
    let objects = world.sh("git count-objects -v");
    let listed = world.run("strawpot sessions --json").json();
    assert_eq!(listed[0]["conflicts_with"], serde_json::json!(["s3", "s6", "s9", "s12", "s15"]));
    assert_eq!(world.sh("git count-objects -v; ls $TMPDIR"), objects);
}

#[test]
fn pairs_that_lines_cannot_decide_are_merged() {
    for (one, other, conflicts) in [
        ("echo 1 >> union", "echo 2 >> union", false),
        ("git mv f g", "set-line f 1 x", false),
        ("git mv f g", "git mv f h", true),
        ("rm f", "rm f", false),
        ("rm f", "set-line f 1 x", true),
        ("chmod +x f", "set-line f 1 x", false),
        ("echo 1 > new", "echo 2 > new", true),
        ("echo 1 > new", "mkdir new; echo 2 > new/file", true),
        ("printf '\\0a' > f", "set-line f 9 x", true),
        ("set-line f 1 x; set-line f 5 y", "set-line f 1 x", false),
    ] {
        let world = World::in_memory();
        world.sh(
            "echo 0 > union; echo 'union merge=union' > .gitattributes; git add -A; git commit -qm union",
        );
        world.keep("one", one);
        world.keep("other", other);
        let listed = world.run("strawpot sessions --json").json();
        assert_eq!(listed[0]["conflicts_with"] == serde_json::json!(["other"]), conflicts, "{one}, {other}");
    }
}

#[test]
fn listings_read_no_finished_record_twice_and_miss_no_change() {
    let world = World::new();
    for name in ["old", "new"] {
        world.start(&format!("--name {name} --merge-strategy merge"), &format!("touch {name}")).exits(0);
    }
    let listed = || {
        world.sh("sleep 0.03; strawpot sessions --json | sed -n 's/^ *\"id\": \"\\(.*\\)\",/\\1/p' | xargs")
    };
    assert_eq!(listed(), "");
    // Damage in place shows only to whoever reads the file.
    world.sh("cd ~/.strawpot/sessions/*/old; cp session.json ~/saved; echo '{' > session.json");
    let quiet = world.run("strawpot sessions; strawpot show latest; strawpot inbox; STRAWPOT_COMPLETE=fish strawpot -- strawpot show ol");
    assert!(!quiet.stderr.contains("damaged") && quiet.stdout.ends_with("old\tlanded\n"), "{quiet:?}");
    world.run("strawpot sessions --all").says("is damaged");

    world.sh("cat ~/saved > $(echo ~/.strawpot/sessions/*/old)/session.json; strawpot undo old");
    assert_eq!(listed(), "old");
    world.sh("cd ~/.strawpot/sessions/*; cp -R old copy; rm -r new");
    assert_eq!((listed().as_str(), &world.show("latest")["id"]), ("old old", &"old".into()));
    world.sh("rm -r ~/.strawpot/sessions/*/copy; echo nonsense > $(echo ~/.strawpot/projects/*)/index.jsonl");
    assert_eq!(listed(), "old");
}

#[test]
fn a_long_rebase_runs_as_few_gits_as_a_short_one_and_ends_as_gits_own() {
    let gits_for = |commits: usize| {
        let world = World::in_memory();
        let agent = format!(
            "for n in $(seq {commits}); do echo $n >> f; git commit -qam \"step $n\" --author \"A$n <a$n@example.com>\"; done
            git commit -q --allow-empty -m empty; git branch original"
        );
        world.keep("s", &agent);
        world.sh("set-line f 1 user; git commit -qam user; git worktree add -q ../by-git original; git -C ../by-git rebase -q main");
        let count = gits(&world, "merge s --merge-strategy rebase");
        let log = |branch| world.sh(&format!("git log --format='%T %an %ae %ad %cn %B' {branch}"));
        assert_eq!(log("main"), log("original"));
        world.assert_nothing_left();
        count
    };
    let (short, long) = (gits_for(3), gits_for(120));
    assert!(long < 2 * short, "{short} {long}");
}

#[test]
fn a_commit_that_the_target_has_goes_and_its_revert_stays() {
    let world = World::new();
    world.keep("s", "set-line f 1 x; git commit -qam change; git revert --no-edit HEAD; touch y; git add y; git commit -qm last");
    world.sh("set-line f 1 x; git commit -qam user; strawpot merge s --merge-strategy rebase");
    let subjects = world.sh("git log --reverse --format=%s");
    assert!(subjects.starts_with("first\nuser\nRevert \"change\"\nlast"), "{subjects}");
}

#[test]
fn many_new_files_go_into_a_pack_and_a_partial_clone_fetches_nothing_for_them() {
    let agent = "mkdir new; for n in $(seq 1100); do echo $n > new/$n; done";
    let world = World::in_memory();
    world.keep("s", agent);
    world.sh("test $(git count-objects | cut -d ' ' -f 1) -lt 100; strawpot merge s; test $(cat new/1100) = 1100; git fsck");
    world.sh(&format!(
        "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../partial; cd ../partial
        git config remote.origin.uploadpack 'signal fetched; git-upload-pack'; strawpot start -- sh -c '{}'",
        agent.replace("new", "more").replace("echo", "echo more")
    ));
    assert!(!world.signalled("fetched"));
}

#[test]
fn the_forecast_and_a_long_rebase_bear_relative_alternates() {
    let world = World::new();
    world.sh("mv .git/objects ../lent; mkdir -p .git/objects/info .git/objects/pack; echo ../../../lent > .git/objects/info/alternates");
    world.keep("a", "for n in $(seq 25); do set-line f 1 $n$n; git commit -qam $n; done");
    world.keep("b", "set-line f 1 b");
    assert_eq!(world.run("strawpot sessions --json").json()[0]["conflicts_with"][0], "b");
    world.sh("set-line f 9 user; git commit -qam user; strawpot merge a --merge-strategy rebase; git fsck");
}

#[test]
fn a_replayed_commit_takes_back_what_the_target_had_too() {
    let world = World::new();
    world.keep("s", "set-line f 1 x; touch b; git add -A; git commit -qm one; set-line f 1 1; touch c; git add -A; git commit -qm two");
    world.sh("set-line f 1 x; git commit -qam user; strawpot merge s --merge-strategy rebase");
    assert_eq!(world.sh("git log --grep '^two' --format= --name-only | xargs"), "c f");
}
