use super::column;
use crate::support::World;

fn open(world: &World, name: &str, flags: &str, edit: &str) {
    world.sh(&format!(r#"cd "$(strawpot create --name {name} {flags})"; {edit}"#));
}

#[test]
fn the_forecast_is_a_real_merge_of_uncommitted_work() {
    let world = World::new();
    open(&world, "a", "", "set-line f 1 a; seq 3 > new");
    open(&world, "far", "", "set-line f 4 far; git commit -qam far");
    open(&world, "target", "", "set-line f 7 session");
    open(&world, "edits", "", "set-line f 10 session; echo x > .env; git add -f .env");
    open(&world, "idle", "", "true");
    world.sh("set-line f 7 committed; git commit -qam moved");
    open(&world, "b", "", "set-line f 1 b");
    world.sh("set-line f 10 mine; echo mine > .env");
    open(&world, "dirty", "--base dirty", "set-line f 10 again");

    let before = world.checkout();
    let sessions = world.run("strawpot sessions --json").exits(0).json();
    assert_eq!(column(&sessions, "lines_added"), "4 1 1 2 0 1 1");
    assert_eq!(column(&sessions, "conflicts_with"), r#"["b"] [] [] ["dirty"] [] ["a"] ["edits"]"#);
    assert_eq!(column(&sessions, "conflicts_with_target"), r#"[] [] ["f"] [] [] [] []"#);
    assert_eq!(column(&sessions, "conflicts_with_edits"), r#"[] [] [] [".env","f"] [] [] []"#);
    let table = world.sh("strawpot sessions | tr -s ' ' | cut -d ' ' -f 1,2,4-");
    assert!(table.contains("\na open 2 +4 -1 1 conflicts with b\nfar open 1 +1 -1 1 clean\ntarget open 1 +1 -1 1 conflicts with main\n"), "{table}");
    assert_eq!(world.checkout(), before);

    let landed = world.run("strawpot merge a far target edits b dirty --json").exits(3).json();
    assert_eq!(column(&landed, "state"), "landed landed kept kept kept landed");
}

#[test]
fn a_file_against_a_folder_and_a_deletion_against_an_edit_are_seen() {
    let world = World::new();
    open(&world, "file", "", "echo x > docs; rm f");
    open(&world, "folder", "", "mkdir docs; echo x > docs/index");
    open(&world, "edit", "", "set-line f 1 x");
    assert_eq!(
        column(&world.run("strawpot sessions --json").json(), "conflicts_with"),
        r#"["folder","edit"] ["file"] ["file"]"#
    );
}

/// D6
#[test]
fn polling_never_takes_the_agents_index_lock() {
    let world = World::new();
    let agent = "signal up; n=0; until [ -e $SIGNALS/enough ]; do n=$((n + 1)); echo $n > f; touch pkg/a/file; git commit -qam $n; done";
    let session = world.spawn("--name s --merge-strategy squash", agent);
    world.wait_for("up");
    world.sh(
        "for _ in $(seq 15); do strawpot sessions --json; strawpot diff s; done > /dev/null; signal enough",
    );
    session.finish().exits(0);
}

#[test]
fn it_merges_from_where_the_landing_would() {
    let world = World::new();
    world.keep("a", "set-line f 1 a");
    world.start("--name b --base strawpot/a --into main", "set-line f 1 b").exits(0);
    open(&world, "copy", "", "echo same > new; echo x > notes");
    world.sh("echo same > new; mkdir notes; touch notes/mine");
    let forecast = |field| column(&world.run("strawpot sessions --json").json(), field);
    assert_eq!(forecast("conflicts_with_target"), "[] [] []");
    assert_eq!(forecast("conflicts_with_edits"), r#"[] [] ["new","notes"]"#);
    world.sh("strawpot merge b");
    assert_eq!(forecast("conflicts_with_target"), "[] []");
}
