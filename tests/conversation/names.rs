use crate::support::{World, column};

#[test]
fn a_task_gives_a_session_a_name_of_its_own_that_commands_take() {
    let world = World::new();
    let starts =
        ["a", "b", "c"].map(|file| world.spawn("--task 'Fix the parser!'", &format!("touch {file}")));
    starts.into_iter().for_each(|start| drop(start.finish().exits(0).says("strawpot merge fix-parser")));
    let sessions = world.run("strawpot sessions --json").json();
    let names = column(&sessions, "name");
    let mut sorted: Vec<_> = names.split(' ').collect();
    sorted.sort();
    assert_eq!(sorted, ["fix-parser", "fix-parser-2", "fix-parser-3"]);
    for session in sessions.as_array().unwrap() {
        assert!(session["id"].as_str().unwrap().starts_with("20"));
        assert_eq!(world.show(session["name"].as_str().unwrap())["id"], session["id"]);
    }
    assert!(world.sh("strawpot sessions").contains("fix-parser-3"));
    world.run("strawpot show fix-parsr").exits(2).says("Did you mean `fix-parser`?");
    world.run("strawpot merge fix-parser-2").exits(0).says("Landed fix-parser-2");

    // An id comes first, and no list shows a name that leads elsewhere.
    world.start("--name fix-parser --task 'Fix the parser'", "touch d").exits(0);
    assert_eq!(world.show("fix-parser")["id"], "fix-parser");
    assert!(
        !column(&world.run("strawpot sessions --json").json(), "name")
            .split(' ')
            .any(|name| name == "fix-parser")
    );
}

#[test]
fn a_name_is_free_again_once_its_record_is_gone() {
    let world = World::new();
    world.start("--task Tidy", "true").exits(0);
    world.sh("STRAWPOT_SESSION__CLEANUP_PERIOD_DAYS=0 strawpot gc");
    assert_eq!(world.start("--task Tidy --json", "true").exits(0).json()["name"], "tidy");
}

#[test]
fn a_name_does_not_take_over_the_start_of_an_id() {
    let world = World::new();
    world.start("--name fix-login", "touch a").exits(0);
    assert_eq!(world.start("--task 'Fix it' --json", "touch b").exits(0).json()["name"], "fix-2");
    assert_eq!(world.show("fix")["id"], "fix-login");
}
