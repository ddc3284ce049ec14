//! Sessions that live while their target moves: `sync`, `merge --keep`, `merge --all`, and landings by hand.

use crate::pull_requests::add_remote;
use crate::support::{Tmux, Venue, World, column, poll};

/// Runs each line that is typed as a command, and is idle in between.
const TALKER: &str = r#"report '{"activity": "idle"}'
    while read -r line; do report '{"activity": "working"}'; eval "$line"; report '{"activity": "idle"}'; echo "did $((n += 1))"; done"#;

fn behind(world: &World) -> String {
    column(&world.run("strawpot sessions --json").json(), "behind")
}

/// Starts the session `s` with a [`TALKER`].
fn talk<'a>(world: &'a World, flags: &str) -> Option<(Tmux<'a>, impl Fn(&Tmux<'_>, usize, &str) + use<'a>)> {
    world.install("talker", TALKER);
    let terminal = Tmux::open(world)?;
    terminal.enter(&format!("strawpot start --name s {flags} -- talker; echo over-$?"));
    terminal.expect("Session s");
    world.wait_until("s", "activity", "idle");
    let turn = move |terminal: &Tmux<'_>, number: usize, line: &str| {
        terminal.enter(line);
        terminal.expect(&format!("did {number}"));
        world.wait_until("s", "activity", "idle");
    };
    Some((terminal, turn))
}

#[test]
fn sync_brings_the_target_in() {
    for venue in Venue::all() {
        venue.keep("s", "set-line f 1 agent; git commit -qam own; touch x");
        assert_eq!(behind(&venue), "0");
        venue.sh("set-line f 9 mine; git commit -qam one; git commit -q --allow-empty -m two");
        assert_eq!(behind(&venue), "2");
        assert!(venue.sh("strawpot sessions").contains("BEHIND"));
        venue.run("strawpot sync s").exits(0).says("Synced s");
        venue.run("strawpot sync s").exits(0).says("up to date");
        assert_eq!([behind(&venue), venue.state("s")], ["0", "kept/requested"]);
        assert_eq!(venue.sh("strawpot exec s -- sh -c 'sed -n 9p f; git status --short'"), "mine");
        assert_eq!(venue.sh("strawpot diff s | grep -c '^[+-][a-z0-9]'"), "2");
        assert_eq!(venue.sh("strawpot merge s; grep -e agent -e mine f; cat x"), "agent\nmine");
    }
}

#[test]
fn sync_serves_open_bare_and_dirty_sessions_too() {
    let world = World::new();
    world.sh("strawpot create --name open; echo idea > idea");
    world.start("--name bare --merge-strategy branch", "touch x").exits(0);
    world.start("--name dirty --base dirty", "touch y").exits(0);
    world.sh("touch later; git add later; git commit -qm later; strawpot sync open bare dirty");
    assert_eq!([behind(&world), world.state("open")], ["0 0 0", "open"]);
    assert_eq!(
        world.sh("git ls-tree --name-only strawpot/bare later x | xargs; strawpot diff dirty --name-only"),
        "later x\ny"
    );
    world.run("strawpot merge open").exits(0).says("changed nothing");
    world.run("strawpot sync open").exits(2);
    assert_eq!(world.sh("strawpot merge dirty; git status --short | xargs"), "?? idea ?? y");
}

#[test]
fn a_sync_that_conflicts_is_held_for_the_agent() {
    let world = World::new();
    world.keep("s", "set-line f 1 agent");
    let before = world.sh("set-line f 1 mine; git commit -qam mine; git rev-parse HEAD");
    world.run("strawpot sync s").exits(3).says("resume s --fix");
    assert_eq!(world.sh("strawpot exec s -- head -n 1 f"), "agent");
    world.sh("strawpot resume s --fix -- sh -ec 'grep -q ^======= f; seq 10 | sed 1s/1/both/ > f'");
    assert_eq!(
        [world.state("s"), behind(&world), world.sh("git rev-parse HEAD")],
        ["kept/requested", "0", &before]
    );
    assert_eq!(world.sh("strawpot merge s; head -n 1 f"), "both");
}

#[test]
fn the_work_so_far_lands_while_the_conversation_goes_on() {
    let worktrees =
        ["squash", "rebase", "local"].into_iter().filter_map(|strategy| Some((Venue::worktree()?, strategy)));
    for (venue, strategy) in Venue::all().map(|venue| (venue, "merge")).chain(worktrees) {
        let Some((terminal, turn)) =
            talk(&venue, &format!("--merge-strategy {strategy} --verify 'test ! -e bad'"))
        else {
            return;
        };
        turn(&terminal, 1, "echo 1 > x; git add x; git commit -qm one; echo 2 >> x; touch bad");
        venue.run("strawpot merge s").exits(2).says("in use");
        venue.run("strawpot merge s --keep").exits(3).says("test ! -e bad");
        turn(&terminal, 2, "rm bad");
        venue.run("strawpot merge s --keep").exits(0).says("its agent goes on");
        assert_eq!(
            (venue.sh("cat x | xargs").as_str(), venue.state("s").as_str()),
            ("1 2", "running"),
            "{strategy}"
        );
        assert_eq!(venue.sh("strawpot diff s; git log --oneline -- bad"), "");

        terminal.enter("await go");
        venue.wait_until("s", "activity", "working");
        venue.run("strawpot merge s --keep").exits(2);
        venue.signal("go");
        turn(&terminal, 4, "echo 3 >> x; git commit -qam three; touch y");
        terminal.press("C-d");
        terminal.expect("over-0");
        assert_eq!(
            (venue.sh("cat x y | xargs").as_str(), venue.state("s").as_str()),
            ("1 2 3", "landed"),
            "{strategy}"
        );
        assert_eq!(venue.sh("strawpot undo s; test ! -e y; cat x | xargs"), "1 2");
    }
}

#[test]
fn an_idle_agent_can_be_synced_verified_and_published() {
    let world = World::new();
    add_remote(&world);
    let Some((terminal, turn)) = talk(&world, "") else { return };
    turn(&terminal, 1, "touch x");
    world.sh(
        "change later; git push -q origin main; strawpot sync s; strawpot verify s --verify 'cat x later'",
    );
    world.run("strawpot merge s --keep --merge-strategy pr").exits(0).says("forge.example/pull/1");
    turn(&terminal, 2, "cp later y");
    world.sh("strawpot merge s --keep; test ! -e x; git -C ../remote cat-file -e strawpot/s:y");
}

#[test]
fn an_agent_that_ends_during_a_landing_waits_for_it_even_if_that_is_killed() {
    for is_killed in [false, true] {
        let world = World::new();
        let Some((terminal, turn)) = talk(&world, "--merge-strategy squash") else { return };
        turn(&terminal, 1, "touch x");
        let merging = world.spawn_with(
            r#"echo $$ > "$SIGNALS/pid"; exec strawpot merge s --keep --verify 'signal verifying; await go'"#,
            &[],
        );
        world.wait_for("verifying");
        terminal.enter("touch y; exit");
        poll("the agent to end", || world.show("s")["agents"][0]["running"] == false);
        world.sh(if is_killed { r#"kill -9 $(cat "$SIGNALS/pid")"# } else { "signal go" });
        assert_eq!(merging.finish().was_killed(), is_killed);
        terminal.expect("over-0");
        assert_eq!(world.sh("cat x y; git rev-list --count HEAD"), if is_killed { "2" } else { "3" });
        world.assert_nothing_left();
    }
}

#[test]
fn merge_all_lands_what_is_ready_and_nothing_that_needs_a_decision() {
    let world = World::new();
    world.run("strawpot merge --all").exits(0).says("No session is ready");
    world.sh("strawpot start --name try --attempts 2 -- touch try; strawpot create --name open; strawpot exec open -- touch open
        strawpot start --name undone --merge-strategy merge -- touch undone; strawpot undo");
    world.start("--name failed", "touch failed; false").exits(4);
    for (name, agent) in [("one", "echo 1 > x"), ("two", "echo 2 > x"), ("three", "touch y")] {
        world.keep(name, agent);
    }
    let merged = world.run("strawpot merge --all --json").exits(3).says("Leaving undone").json();
    assert_eq!([column(&merged, "id"), column(&merged, "state")], ["one two three", "landed kept landed"]);
    assert_eq!(world.sh("ls | xargs"), "f pkg x y");
}

#[test]
fn work_that_was_squashed_by_hand_is_seen_to_have_landed() {
    for by_hand in
        ["git merge -q --squash strawpot/s; git commit -qm Squashed", "git cherry-pick main..strawpot/s"]
    {
        for (go_on, result) in
            [("true", ""), ("strawpot resume s -- touch y", "y"), ("strawpot exec s -- touch y", "y")]
        {
            let world = World::new();
            world.keep("s", "set-line f 1 agent; git commit -qam own; touch x");
            world.sh(&format!("set-line f 9 before; git commit -qam before; {by_hand}; set-line f 1 after; git commit -qam after"));
            let listed = world.sh("strawpot sessions");
            assert!(listed.contains("already landed") && !listed.contains("conflicts"), "{listed}");
            let changed = world.sh(&format!(
                "old=$(git rev-parse HEAD); {go_on}; strawpot merge s; git diff --name-only $old"
            ));
            assert_eq!((changed.as_str(), world.state("s").as_str()), (result, "landed"), "{go_on}");
            world.assert_nothing_left();
        }
    }
}

#[test]
fn work_that_has_not_all_landed_or_was_taken_back_still_conflicts() {
    for history in [
        "git checkout strawpot/s -- f; git commit -qm Part",
        "git merge -q --squash strawpot/s; git commit -qm Squashed; git revert --no-edit HEAD",
        "strawpot merge s --merge-strategy squash; set-line f 9 between; git commit -qam between; strawpot undo s",
    ] {
        let world = World::new();
        world.start("--name s --merge-strategy branch", "set-line f 1 agent; touch x").exits(0);
        world.sh(&format!("{history}; set-line f 1 after; git commit -qam after"));
        world.run("strawpot merge s").exits(3).says("conflicts with main");
    }
}

#[test]
fn a_version_that_was_never_committed_stays_out_of_history_across_a_sync() {
    for own_commit in ["true", "touch x; git add x; git commit -qm own"] {
        let world = World::new();
        world.keep("s", &format!("{own_commit}; set-line f 1 TOKEN"));
        world.sh("set-line f 9 mine; git commit -qam mine; strawpot sync s");
        world.sh("strawpot exec s -- set-line f 1 clean; strawpot merge s");
        let log = world.sh("git log -p -m");
        assert!(log.contains("+clean") && !log.contains("TOKEN"), "{log}");
    }
}

#[test]
fn a_sync_that_is_killed_makes_nothing_of_the_targets_the_sessions_own() {
    for point in 1.. {
        let world = World::in_memory();
        world.keep("s", "touch x");
        world.sh("touch mine; git add mine; git commit -qm mine");
        let was_killed =
            world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot sync s")).was_killed();
        world.sh("git rm -q mine; git commit -qm gone; strawpot merge s");
        assert_eq!(world.sh("ls | xargs"), "f pkg x", "at {point}");
        if !was_killed {
            return assert!(point > 5);
        }
    }
}

#[test]
fn sync_notices_that_the_target_is_gone() {
    let world = World::new();
    world.keep("s", "touch x");
    world.run("git switch -qc other; git branch -qD main; strawpot sync s").exits(3).says("target is gone");
}

#[test]
fn merge_all_leaves_a_failed_run_whatever_has_been_done_with_it() {
    let world = World::new();
    world.start("--name s", "touch x y; false").exits(4);
    world.run("strawpot merge s --only x; strawpot merge --all; test ! -e y").exits(0).says("did not finish");
}

#[test]
fn a_sync_that_cannot_write_its_files_leaves_a_session_that_can_land() {
    let world = World::new();
    world.keep("s", "touch x");
    world.sh(
        "git config filter.f.clean cat; git config filter.f.smudge false; git config filter.f.required true
        echo 'big filter=f' > .git/info/attributes; echo big > big; git add big; git commit -qm big",
    );
    world.run("strawpot sync s").exits(1);
    world.sh("strawpot merge s; cat x big");
}
