//! Several agents in one environment, child sessions, and Claude Code's hooks.

use crate::support::World;

#[test]
fn create_exec_and_merge_work_from_a_script() {
    let world = World::new();
    world.configure("session.setup = 'echo chatter'");
    world.sh(r#"cd "$(strawpot create --name s)/pkg"; echo by hand > a/x; echo piped | strawpot exec -- sh -c 'cat >> a/x'"#);
    assert_eq!(world.state("s"), "open");
    world.run("strawpot exec s -- sh -c 'exit 42'").exits(42);
    assert_eq!(world.sh("strawpot show s | grep -c 'agent .*exited'"), "2");
    assert_eq!(world.sh(r#"(cd "$(strawpot path s)"; strawpot merge s); cat pkg/a/x"#), "by hand\npiped");
    world.run("strawpot exec s -- true").exits(2).says("no environment");
    world.assert_nothing_left();
}

#[test]
fn exec_joins_a_running_session_and_ends_with_it() {
    let world = World::new();
    let session = world.spawn("--name s --merge-strategy merge", "signal started; await joined");
    world.wait_for("started");
    world.run("strawpot exec s -- sh -c 'echo x > x; signal joined; exec sleep 600'").exits(143);
    session.finish().exits(0);
    world.sh("test -f x");
}

#[test]
fn a_child_lands_on_its_parents_branch_under_the_parents_config() {
    let world = World::new();
    world.configure("session.verify = 'echo $STRAWPOT_SESSION_ID >> ~/verified'");
    let parent =
        "echo p > p; git add p; git commit -qm parent; set-line f 1 uncommitted; rm ~/.strawpot/config.toml
        strawpot start --name child -- sh -ec 'cp p c; set-line f 9 child'
        test -f c; test ! -e $STRAWPOT_PROJECT_DIR/c; git status --short";
    assert_eq!(world.start("--name parent --merge-strategy merge", parent).exits(0).stdout, " M f\n");
    assert_eq!(
        world.sh("cat c ~/verified; sed -n '1p;9p' f; ls ~/.strawpot/sessions | wc -l | tr -d ' '"),
        "p\nchild\nparent\nuncommitted\nchild\n1"
    );
    world.assert_nothing_left();
}

#[test]
fn a_parent_waits_for_its_child() {
    let world = World::new();
    world
        .start(
            "--name parent --merge-strategy merge",
            "strawpot start --name child --merge-strategy branch -- touch c",
        )
        .exits(3)
        .says("child");
    assert_eq!(world.state("parent"), "kept/child_outstanding");
    world.run("strawpot discard parent").exits(3);
    world.sh("strawpot merge child parent; test -f c");
    world.assert_nothing_left();
}

#[test]
fn claude_codes_hooks_get_an_environment_and_never_land() {
    let world = World::new();
    world.configure("session.merge_strategy = 'merge'");
    let hook = |input: String| {
        world.sh(&format!(r#"input='{{"session_id": "1", "cwd": "'$PWD'", {input}}}'; cd /; echo "$input" | strawpot hook claude"#))
    };
    let create = || hook(r#""hook_event_name": "WorktreeCreate", "name": "Feature/Auth""#.to_owned());
    let (used, idle) = (create(), create());
    assert!(used.ends_with("/feature-auth") && idle.ends_with("/feature-auth-2"), "{used} {idle}");
    world.write(format!("{used}/x"), "x");
    for path in [&used, &idle, &used, &world.project.display().to_string()] {
        hook(format!(r#""hook_event_name": "WorktreeRemove", "worktree_path": "{path}""#));
    }
    assert_eq!([world.state("feature-auth"), world.state("feature-auth-2")], ["kept/requested", "unchanged"]);
    assert_eq!(world.sh("test ! -e x; ls ~/.strawpot/worktrees/*; git show strawpot/feature-auth:x"), "x");
    world.run("echo nonsense | strawpot hook claude").exits(2);
}

#[test]
fn a_child_goes_nowhere_but_to_its_own_parent_with_the_users_work() {
    let world = World::new();
    world.sh("git branch other; git remote add origin ../nowhere; echo secret > wip; strawpot create --name p --base dirty");
    world.sh("strawpot exec p -- sh -c 'git add -A; git commit -qm wip; strawpot start --name c --merge-strategy discard -- touch c'");
    for flags in ["--into other", "--merge-strategy pr"] {
        world.run(&format!("strawpot merge c {flags}")).exits(2).says("uncommitted work");
    }
    world
        .run("strawpot discard p; strawpot create --name p; strawpot merge c")
        .exits(3)
        .says("Its parent, p, has ended");
}
