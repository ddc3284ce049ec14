use crate::support::{World, column};

fn inbox(world: &World, field: &str) -> String {
    column(&world.run("cd /; strawpot inbox --json").exits(0).json(), field)
}

/// Runs a session in the background to its end, without waiting for it in the user's way.
fn finish_unseen(world: &World, name: &str, agent: &str) {
    world.start(&format!("--detach --name {name} --merge-strategy merge"), agent).exits(0);
    world.sh(&format!("strawpot logs --follow {name}"));
}

#[test]
fn the_inbox_has_what_needs_the_user_in_all_projects_the_most_pressing_first() {
    let world = World::new();
    assert_eq!(inbox(&world, "id"), "");
    finish_unseen(&world, "asked", r#"report '{"last_message": "I see two ways.\nWhich one?"}'"#);
    world.keep("ready", "touch a");
    world.start("--name failed", "touch b; exit 1").exits(4);
    world.start("--name seen --merge-strategy merge", "touch c").exits(0);
    world.start("--detach --name busy", r#"report '{"activity": "idle"}'; await never"#).exits(0);
    world.sh(r#"strawpot create --name open; git clone -q . ../other; cd ../other
        strawpot start --detach --name waits -- sh -c 'report "{\"activity\": \"waiting\"}"; await never'
        strawpot wait --any"#);

    assert_eq!(inbox(&world, "id"), "waits failed ready asked");
    assert_eq!(inbox(&world, "attention"), "waiting held ready finished");
    let here = world.project.display();
    assert_eq!(
        inbox(&world, "project"),
        format!("{} {here} {here} {here}", world.root.join("disk/other").display())
    );
    let table = world.sh("strawpot inbox | tr -s ' ' | cut -d ' ' -f 2-");
    assert!(table.ends_with("ready ready\nasked replied Which one?"), "{table}");
    world.run("strawpot sessions").says("1 finished in the background");

    world.sh("strawpot stop busy; strawpot -C ../other stop waits; rm -rf ../other");
    world.run("strawpot inbox").exits(0).says("are left out");
    assert_eq!(inbox(&world, "id"), "failed busy ready asked");
}

#[test]
fn a_finished_session_stays_until_it_is_acted_on_awaited_or_cleared() {
    let world = World::new();
    world.keep("ready", "touch kept");
    for act in ["wait s", "wait", "wait --any", "inbox --clear", "resume s", "discard s", "merge s"] {
        finish_unseen(&world, "s", "date +%N >> log; echo $$ >> log");
        world.sh("strawpot show s; strawpot diff s; strawpot sessions --all");
        assert_eq!(inbox(&world, "id"), "ready s");
        world.sh(&format!("strawpot {act}"));
        assert_eq!(inbox(&world, "id"), "ready", "{act}");
    }
}

#[test]
fn wait_takes_all_that_run_and_any_returns_each_that_ends_once() {
    let world = World::new();
    world.keep("ready", "touch a");
    assert_eq!(world.sh("strawpot wait --json; strawpot wait --any --json"), "[]\n[]");
    for name in ["one", "two", "three"] {
        let agent = format!(r#"strawpot wait; await {name}; test {name} != three"#);
        world.start(&format!("--detach --name {name}"), &agent).exits(0);
    }
    world.signal("two");
    assert_eq!(column(&world.run("strawpot wait --any --json").exits(0).json(), "id"), "two");
    world.signal("three");
    world.sh("strawpot logs --follow three");
    let all = world.spawn_with("strawpot wait --json", &[]);
    world.signal("one");
    assert_eq!(column(&all.finish().exits(4).json(), "id"), "one three");
}

#[test]
fn tables_say_ready_or_failed_and_call_no_failed_work_clean() {
    let world = World::new();
    world.keep("good", "touch a");
    world.start("--name broken", "touch b; exit 1").exits(4);
    world.start("--name red --merge-strategy merge --verify false", "touch c").exits(3);
    let table = world.sh("strawpot sessions | sed -E 's/ +[0-9]+s .*-0//' | tr -s ' ' | tail -n +2");
    assert_eq!(table, "good ready clean\nbroken failed\nred failed (verify)");
    assert_eq!(column(&world.run("strawpot sessions --json").json(), "state"), "kept kept kept");
}

#[test]
fn the_inbox_follows_a_moved_project_and_can_be_told_to_pass_over_a_deleted_one() {
    let world = World::new();
    world.sh("git clone -q . ../old; cd ../old; strawpot start --name s -- touch a; mv ../old ../new");
    assert_eq!(inbox(&world, "id"), "");
    assert_eq!(column(&world.run("cd ../new; strawpot inbox --json").exits(0).json(), "id"), "s");
    world.run("mv ../new ../away; strawpot inbox").exits(0).says("inbox --clear");
    world.sh("strawpot inbox --clear");
    assert_eq!(world.run("strawpot inbox").stderr, "Nothing needs you.\n");
    world.sh("mv ../away ../new");
    assert_eq!(inbox(&world, "id"), "s");
}

#[test]
fn what_an_earlier_run_said_is_not_shown_as_the_answer_of_a_later_one() {
    let world = World::new();
    world.start("--name s", r#"report '{"last_message": "Red or blue?"}'"#).exits(0).says("Red or blue?");
    let failed = world.run("strawpot resume s -- false").exits(4);
    assert!(!failed.stderr.contains("Red or blue?"), "{}", failed.stderr);
    assert!(world.sh("strawpot inbox").ends_with("The agent exited with code 1"));
    assert_eq!(world.show("s")["last_message"], "Red or blue?");
}
