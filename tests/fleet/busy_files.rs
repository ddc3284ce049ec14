//! Looking at files while their owner rewrites them.

use crate::support::{Background, World, private_isolations};

/// Until `enough`: shortens files that git reads and one that it maps, and turns others into anything.
const WRITER: &str = r#"
    big=$(seq 40000); signal writing
    until [ -e "$SIGNALS/enough" ]; do
        [ -d "$SIGNALS" ] || exit 1
        echo "$big" > big; echo longer > f; : > f; echo x > "pkg/a/file"
        echo x > shifty; rm shifty; mkdir shifty; echo x > shifty/in; rm -r shifty; ln -s f shifty; rm shifty
    done"#;

fn busy_world() -> World {
    let world = World::new();
    world.sh("seq 40000 > big; git add big; git commit -qm big");
    world
}

fn write_in(world: &World, folder: &str) -> Background {
    let writer = world.spawn_with(&format!("cd {folder}; echo still > still; {WRITER}"), &[]);
    world.wait_for("writing");
    writer
}

#[test]
fn a_diff_and_a_forecast_hold_while_the_agent_writes() {
    for isolation in [vec!["worktree"], private_isolations()].concat() {
        let world = busy_world();
        world.sh(&format!("strawpot create --name s --isolation {isolation}"));
        let writer = write_in(&world, r#""$(strawpot path s)""#);
        for _ in 0..10 {
            assert!(world.sh("strawpot diff s").contains("+++ b/still"));
            let listed = world.run("strawpot sessions --json").exits(0).json();
            assert!(listed[0]["files_changed"].as_array().unwrap().contains(&"still".into()), "{listed}");
        }
        world.signal("enough");
        writer.finish().exits(0);
        world.sh("strawpot discard s");
    }
}

#[test]
fn a_dirty_base_is_taken_while_the_user_writes() {
    let world = busy_world();
    let writer = write_in(&world, ".");
    for _ in 0..6 {
        assert_eq!(world.start("--base dirty", "cat still").exits(0).stdout, "still\n");
    }
    world.signal("enough");
    writer.finish().exits(0);
}

/// The same without chance: a git for which `f` never holds still.
#[test]
fn a_file_that_git_never_manages_to_read_is_recorded_with_its_filter_and_mode() {
    let world = World::new();
    world.sh("echo 'f filter=upper' > .gitattributes; git config filter.upper.clean 'tr a-z A-Z'; git add .; git commit -qm filter");
    world.sh(r#"cd "$(strawpot create --name s)"; echo busy > f; chmod +x f; echo e > e; echo g > g"#);
    let real = world.sh("command -v git");
    world.install(
        "git",
        &format!(
            r#"case "$*" in *"update-index --add"*) ;; *) exec {real} "$@";; esac
            list=$(mktemp); cat > "$list"
            if tr '\0' '\n' < "$list" | grep -qx f; then touch "$GIT_INDEX_FILE.lock"; kill -BUS $$; fi
            exec {real} "$@" < "$list""#
        ),
    );
    world.sh("ulimit -c 0; strawpot merge s");
    assert_eq!(
        world.sh("git show main:e main:f main:g | xargs; git ls-tree main f | cut -c -6"),
        "e BUSY g\n100755"
    );
}

#[test]
fn a_diff_holds_while_the_agent_repacks() {
    for isolation in private_isolations() {
        let world = World::new();
        let inside = world.sh(&format!("strawpot create --name s --isolation {isolation}"));
        world.sh("strawpot exec s -- sh -ec 'echo work > f; git commit -qam work'");
        world.around_git("*pack-objects*", &format!("env -u GIT_DIR git -C {inside} repack -adq"), "true");
        assert!(world.sh("strawpot diff s").ends_with("+work"));
        assert!(world.signalled("intercepted"));
        world.sh("strawpot discard s");
    }
}

#[test]
fn an_included_folder_is_copied_while_a_build_works_there() {
    for isolation in [vec!["worktree"], private_isolations()].concat() {
        let world = World::new();
        world.sh("echo notes > .worktreeinclude; mkdir notes; echo still > notes/still");
        let build = world.spawn_with(
            r#"until [ -e "$SIGNALS/enough" ]; do mkdir notes/out; (cd notes/out; touch $(seq 200)); rm -r notes/out; done"#,
            &[],
        );
        for _ in 0..6 {
            assert_eq!(
                world.start(&format!("--isolation {isolation}"), "cat notes/still").exits(0).stdout,
                "still\n"
            );
        }
        world.signal("enough");
        build.finish().exits(0);
    }
}
