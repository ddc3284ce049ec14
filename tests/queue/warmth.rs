//! What the gate has built carries over to its next run, and nothing else does.

use crate::support::{Venue, World, has};

/// Builds what is newer than its copy in `target`, says what it built, and fails if a copy says `broken`.
const MAKE: &str = r#"mkdir -p target; for file in f pkg/a/file pkg/b/file; do [ -e $file ] || continue
    out=target/$(echo $file | tr / -); [ -e $out ] && [ ! $file -nt $out ] || { cat $file > $out; echo $file >> $SIGNALS/built; }
    done; [ ! -e extra ] || . ./extra; ! grep -l broken target/*"#;

fn prepare(world: &World) {
    world.install("build", MAKE);
    world.sh("echo target >> .gitignore; git commit -qam ignore");
}

fn warm_world(config: &str) -> World {
    let world = World::new();
    prepare(&world);
    world.configure(&format!("session.merge_strategy = 'merge'\nsession.verify = 'build'\n{config}"));
    world
}

/// What the gate has built since this was last asked.
fn built(world: &World) -> String {
    world.sh("touch $SIGNALS/built; xargs < $SIGNALS/built; rm $SIGNALS/built")
}

#[track_caller]
fn land(world: &World, agent: &str, code: i32) -> String {
    world.start("", agent).exits(code);
    built(world)
}

const ALL: &str = "f pkg/a/file pkg/b/file";

#[test]
fn only_what_has_changed_is_built_and_a_rejected_run_leaves_nothing() {
    for venue in Venue::all() {
        prepare(&venue);
        venue.also_configure("session.verify = 'build'");
        assert_eq!(land(&venue, "echo 1 > x", 0), ALL);
        assert_eq!(land(&venue, "echo 2 > pkg/a/file", 0), "pkg/a/file");
        let poison = "echo 'echo new > target/new; cp -p target/f old; echo broken | cat - old | head -c 21 > target/f; touch -r old target/f' > extra";
        assert_eq!(land(&venue, &format!("echo 3 > pkg/b/file; {poison}"), 3), "pkg/b/file");
        let check = "echo '! grep -vxf f target/f && grep b target/pkg-b-file && test ! -e target/new || exit 1' > extra";
        assert_eq!(land(&venue, check, 0), "pkg/b/file", "no file's time goes back");
        venue.start("", "rm extra; echo broken > f").exits(3).says("had the caches of earlier runs");
    }
}

#[test]
fn nothing_of_an_agents_or_of_undelivered_work_reaches_another_sessions_run() {
    let world = warm_world("");
    let needs_it = "echo 'test -e target/gift || exit 1' > extra";
    land(&world, "echo 1 > x", 0);
    land(&world, &format!("mkdir target; touch target/gift; {needs_it}"), 3);
    world.keep("giver", "echo 'touch target/gift' > extra");
    world.run("strawpot verify giver").exits(0);
    land(&world, needs_it, 3);
}

#[test]
fn a_session_builds_on_its_own_run_and_that_warms_others_once_it_has_landed() {
    let world = warm_world("");
    world.keep("s", "echo 1 > f");
    world.sh("strawpot verify s");
    assert_eq!(built(&world), ALL);
    world.sh("echo 2 > $(strawpot path s)/pkg/b/file; strawpot verify s; strawpot merge s");
    assert_eq!(built(&world), "pkg/b/file");
    assert_eq!(land(&world, "echo 3 > f", 0), "f");
    world.keep("t", "echo 4 > f");
    world.sh("strawpot verify t --fresh");
    assert_eq!(built(&world), ALL);
}

#[test]
fn pushed_work_warms_the_gate_too() {
    let world = warm_world("session.pr_command = ['true']");
    world.sh("git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q");
    world.start("--merge-strategy pr", "echo 1 > pkg/a/file").exits(0);
    assert_eq!(built(&world), ALL);
    world.start("--merge-strategy pr", "echo 2 > pkg/b/file").exits(0);
    assert_eq!(built(&world), "pkg/a/file pkg/b/file");
}

#[test]
fn a_file_that_a_run_has_changed_or_that_goes_back_is_built_again() {
    let world = warm_world("");
    land(&world, "echo 'cp -p f old; echo patched > f; cat f > target/f; cp -p old f' > extra", 0);
    assert_eq!(land(&world, "rm extra; echo 1 > pkg/a/file", 0), "f pkg/a/file");
    world.sh("git checkout -q HEAD~ pkg; git commit -qm back");
    assert_eq!(land(&world, "echo true > extra", 0), "pkg/a/file");
}

#[test]
fn the_gate_is_cold_when_it_is_told_to_or_its_conditions_change() {
    let world = warm_world("worktree.include = ['.env']");
    land(&world, "echo 1 > x", 0);
    world.sh("echo key > .env");
    assert_eq!(land(&world, "echo 2 > x", 0), ALL);
    assert_eq!(land(&world, "echo 3 > x", 0), "");
    world.sh("STRAWPOT_SESSION__VERIFY_CACHE=false strawpot start -- touch y");
    assert_eq!(built(&world), ALL);
    world.sh("strawpot gc | grep 'verify.*caches'");
    assert_eq!(land(&world, "echo 4 > x", 0), ALL);
    world.sh("for state in ~/.strawpot/projects/*/bays/*/state.json; do echo '{' > $state; done");
    assert_eq!(land(&world, "echo 5 > x", 0), ALL);
}

#[test]
fn a_sparse_session_is_warm_too() {
    let world = warm_world("worktree.sparse_paths = ['pkg/a']");
    assert_eq!(land(&world, "echo 1 > x", 0), "f pkg/a/file");
    assert_eq!(land(&world, "echo 2 > pkg/a/file", 0), "pkg/a/file");
}

#[test]
fn the_gates_own_build_replaces_the_users_but_dependencies_stay_the_users() {
    let world = warm_world("worktree.include = ['/target', 'node_modules']");
    world.sh("build; mkdir node_modules; echo 1 > node_modules/version");
    built(&world);
    assert_eq!(land(&world, "echo 1 > x", 0), ALL);
    world.sh("echo 2 > node_modules/version; echo broken > target/f");
    assert_eq!(land(&world, "echo 'grep 2 node_modules/version || exit 1' > extra", 0), "");
}

#[test]
fn a_setup_that_cannot_bear_the_caches_gets_a_cold_run() {
    let world = warm_world("session.setup = 'mkdir target'");
    land(&world, "echo 1 > x", 0);
    assert_eq!(land(&world, "echo 2 > x", 0), ALL);
}

#[test]
fn a_virtual_environment_still_works_and_python_sees_each_change() {
    if !has("python3") {
        return;
    }
    let world = World::new();
    world.sh("echo __pycache__ >> .gitignore; echo 'works = 1' > app.py; git add -A; git commit -qm app");
    world.install(
        "check",
        r#"[ -e .venv ] || { python3 -m venv --without-pip .venv; echo cold >> $SIGNALS/built
            printf '#!%s\nimport sys; sys.path.append("."); import app; assert app.works\n' $PWD/.venv/bin/python > .venv/run; }
        chmod +x .venv/run; .venv/run"#,
    );
    world.configure("session.merge_strategy = 'merge'\nsession.verify = 'check'");
    assert_eq!(land(&world, "echo 'works = 2' > app.py", 0), "cold");
    assert_eq!(land(&world, "echo 'works = 3' > app.py", 0), "");
    assert_eq!(land(&world, "echo 'works = 0' > app.py", 3), "");
}

#[test]
fn what_was_built_of_work_that_is_dropped_or_undone_helps_nobody() {
    let gate = "mkdir -p target; [ ! -e helper ] || cp helper target; [ ! -e user ] || test -e target/helper";
    let world = warm_world("");
    world.install("build", gate);
    world.keep("both", "touch helper user");
    world.run("strawpot verify both; strawpot merge both --only user").exits(3);
    land(&world, "touch helper", 0);
    world.sh("strawpot undo");
    land(&world, "touch user", 3);
}

#[test]
fn a_pass_that_was_owed_to_the_caches_ends_when_a_cold_run_shows_that() {
    for cold_run in ["strawpot verify s --fresh", "STRAWPOT_SESSION__VERIFY_CACHE=false strawpot verify s"] {
        let world = warm_world("");
        land(&world, "echo 'touch target/left' > extra", 0);
        world.keep("s", "echo 'test -e target/left || exit 1' > extra");
        world.sh("strawpot verify s");
        world.run(cold_run).exits(3);
        if cold_run.ends_with("--fresh") {
            world.run("strawpot merge s").exits(3);
        }
    }
}

#[test]
fn a_link_that_leads_elsewhere_and_a_shared_build_folder_make_every_file_look_new() {
    let world = warm_world("");
    world.sh("echo broken > old; mv f good; ln -s good f; git add -A; git commit -qm link");
    land(&world, "echo 1 > x", 0);
    assert_eq!(land(&world, "ln -sf old f", 3), ALL);

    let world = warm_world("worktree.symlink_directories = ['target']");
    world.sh("mkdir target");
    land(&world, "echo 'mkdir -p .cache' > extra", 0);
    world.start("--merge-strategy discard", "echo broken > f; build || true").exits(0);
    built(&world);
    assert_eq!(land(&world, "echo 1 > x", 0), ALL);
}

#[test]
fn a_folder_looks_new_only_when_something_in_it_has_changed() {
    let world = warm_world("");
    world.install(
        "build",
        "mkdir -p target; [ target/stamp -nt pkg/a ] || echo a >> $SIGNALS/built; touch target/stamp",
    );
    assert_eq!(land(&world, "touch pkg/a/other", 0), "a");
    assert_eq!(land(&world, "echo 1 > f", 0), "");
    assert_eq!(land(&world, "rm pkg/a/other", 0), "a");
}

#[test]
fn an_included_file_or_package_that_changes_meanwhile_counts() {
    let world = warm_world("worktree.include = ['.env', '.venv']");
    world.sh("echo 1 > .env; mkdir -p .venv/lib/python3/site-packages/needed");
    world.keep("s", "echo 'test -e .venv/lib/*/site-packages/needed || exit 1' > extra");
    world.run("strawpot verify s; rmdir .venv/lib/*/*/needed; strawpot merge s").exits(3);

    let first = world.spawn("", "echo 'signal running; await go' > extra");
    world.wait_for("running");
    let second = world.spawn("", "touch x");
    second.wait_until_it_says("Waiting to land");
    built(&world);
    world.sh("echo changed > .env; signal go");
    [first, second].into_iter().for_each(|session| drop(session.finish().exits(0)));
    assert_eq!(built(&world), ALL);
}
