//! Reuse of finished checkouts.

use crate::support::{World, poll};

/// All that an agent could tell about its files and its git, but for times.
const LOOK: &str = "ls -lAnR . | grep -v '^total' | awk '{ if (NF > 8) { $6 = $7 = $8 = \"\"; if ($9 == \".git\" || /^d/) $5 = \"\" } print }'
    git ls-files -z | xargs -0 cksum; git status --short --ignored; git ls-files -v; git bisect log 2> /dev/null || true";

fn world() -> World {
    let world = World::new();
    world.sh("echo idle > idle; mkdir z; for n in $(seq 200); do echo $n > z/$n; done; ln -s f link; git add -A; git commit -qm more");
    world
}

fn spares(world: &World) -> String {
    world.sh("ls ~/.strawpot/projects/*/store/worktree | xargs")
}

/// D8
#[test]
fn a_reused_checkout_cannot_be_told_from_a_fresh_one() {
    let messes = [
        "mkdir -p notes empty/deep; echo x > notes/x; echo x > .env; mkfifo pkg/pipe; echo x > pkg/a/untracked",
        "git update-index --skip-worktree f; cp -p f copy; set-line f 2 x; touch -r copy f; rm copy",
        "chmod 600 f; chmod +x pkg/a/file; chmod 700 pkg/b; ln pkg/a/file $SIGNALS/linked",
        "chmod 700 .",
        "mv pkg $SIGNALS/moved; ln -s $SIGNALS/moved pkg; rm link; mkdir link; rm f",
        "git bisect start; git bisect bad; git init -q pkg/a",
    ];
    let world = world();
    for (round, mess) in messes.iter().enumerate() {
        world.start("--name s --keep", &format!("{mess}; exit 1")).exits(4);
        world.sh("strawpot discard s --force");
        world.sh(&format!("git rm -qr --ignore-unmatch new; mkdir new; echo {round} > new/{round}; git rm -q z/1{round}; mkdir z/1{round}; echo x > z/1{round}/x; git add -A; git commit -qm moved"));
        let reused = world.start("", LOOK).exits(0).stdout;
        let fresh = world
            .spawn_with(r#"STRAWPOT_WORKTREE__SPARES=0 strawpot start -- sh -ec "$1""#, &[LOOK])
            .finish()
            .exits(0)
            .stdout;
        assert_eq!(reused, fresh, "{mess}");
    }
    assert_eq!(world.sh("cat $SIGNALS/moved/a/file; git worktree list | wc -l | tr -d ' '"), "a\n1");
}

#[test]
fn spares_are_used_bounded_and_freed() {
    let world = world();
    let checks_out_all =
        |world: &World| world.run("strawpot -v start -- true").exits(0).stderr.contains("git read-tree");
    assert_eq!([checks_out_all(&world), checks_out_all(&world)], [true, false]);
    world.sh("for name in a b c; do strawpot create --name $name; done; strawpot discard a b c");
    assert_eq!(spares(&world), "spare-0 spare-1");
    assert!(world.sh("strawpot gc --dry-run").contains("kept for reuse"));
    assert_eq!(spares(&world), "spare-0 spare-1");
    world.sh("strawpot gc");
    assert_eq!(spares(&world), "");
}

#[test]
fn a_checkout_that_someone_sits_in_is_not_reused() {
    let world = world();
    for sitting in ["cd \"$path/pkg\"", "exec 3>> \"$path/f\""] {
        world.sh("strawpot create --name s; rm -f $SIGNALS/*");
        let shell =
            world.spawn_with(&format!("path=$(strawpot path s); {sitting}; signal in; await out"), &[]);
        world.wait_for("in");
        world.sh("strawpot discard s");
        assert_eq!(spares(&world), "", "{sitting}");
        world.signal("out");
        shell.finish().exits(0);
    }
}

#[test]
fn new_attributes_or_settings_reach_every_file() {
    for change in [
        "echo '* text eol=crlf' > .gitattributes; git add .gitattributes; git commit -qm crlf",
        "git config core.autocrlf true",
    ] {
        let world = world();
        world.start("", "true").exits(0);
        world.sh(change);
        assert_eq!(world.start("", "cat idle").exits(0).stdout, "idle\r\n", "{change}");
    }
    let world = world();
    world.start("", "true").exits(0);
    assert!(world.sh("umask 077; strawpot start -- ls -l idle").starts_with("-rw-------"));
}

#[test]
fn a_copied_build_cache_is_older_than_the_files_that_it_was_not_built_from() {
    let world = world();
    world.configure("[worktree]\ninclude = ['notes']");
    world.start("", "true").exits(0);
    world.sh("set-line f 1 mine; mkdir notes; cp f notes/built");
    assert_eq!(world.start("", "find f idle -newer notes/built").exits(0).stdout, "f\n");
}

#[test]
fn a_large_folder_is_deleted_after_the_session_has_ended() {
    let world = World::new();
    world.start("", "mkdir node_modules; cd node_modules; seq 3000 | xargs touch").exits(0);
    poll("the files to go", || {
        world.sh("find ~/.strawpot -name '[0-9][0-9][0-9]' -o -name chores -o -path '*/trash/*' 2> /dev/null || true").is_empty()
    });
}

#[test]
fn capture_sees_changes_that_leave_a_folders_modification_time_as_it_was() {
    let world = world();
    for (agent, changed) in [
        ("touch -r pkg/a ~/time; touch pkg/a/new; touch -r ~/time pkg/a", "pkg/a/new"),
        ("mv pkg/a ~/a; mv pkg/b pkg/a; mv ~/a pkg/b", "pkg/a/file pkg/b/file"),
        ("cp -a pkg ~/copy; touch ~/copy/b/new; rm -r pkg; mv ~/copy pkg", "pkg/b/new"),
        ("mv pkg/a ~/moved; ln -s ~/moved pkg/a", "pkg/a pkg/a/file"),
        ("cp -p z/7 ~/time; echo 8 > z/7; touch -r ~/time z/7", "z/7"),
    ] {
        world.start("--name s --merge-strategy discard", agent).exits(0);
        let session = world.show("s");
        let paths = session["files_changed"].as_array().unwrap().iter().map(|path| path.as_str().unwrap());
        assert_eq!(paths.collect::<Vec<_>>().join(" "), changed, "{agent}");
    }
}
