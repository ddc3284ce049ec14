//! The `copy` transfer: the folder here and the volume there.

use super::fixture::{DockerWorld, docker, proxy};
use crate::support::proxy::Way;

#[test]
fn edits_on_either_side_survive_and_a_clash_is_held() {
    for world in DockerWorld::copying() {
        world.sh("strawpot create --name s");
        let here = |script: &str| world.sh(&format!(r#"cd "$(strawpot path s)"; {script}"#));
        world.exec("echo there > there; ln there twin; ln -s ./pkg//a link; mkfifo pipe; mkdir locked; echo x > locked/x; chmod 0 locked/x");
        here("echo here > here; rm -r pkg/b; chmod +x f");
        assert_eq!(world.exec("cat here; ls pkg; test -x f"), "here\na");
        assert_eq!(here("cat there twin locked/x; readlink link"), "there\nthere\nx\n./pkg//a");

        world.exec("echo theirs > pkg/a/file");
        here("echo mine > pkg/a/file");
        world.run("strawpot merge s").exits(3).says("pkg/a/file was changed both here and in the container");
        here("mv pkg/a/file mine");
        world.sh("strawpot merge s");
        assert_eq!(world.sh("cat here there mine pkg/a/file | xargs; ls pkg"), "here there mine theirs\na");
        world.assert_nothing_left();
    }
}

#[test]
fn commits_on_both_sides_survive() {
    for world in DockerWorld::copying() {
        world.sh("strawpot create --name s");
        world.exec("echo there > there; git add there; git commit -qm there");
        world.sh(r#"cd "$(strawpot path s)"; echo here > here; git add here; git commit -qm 'made here'"#);
        assert_eq!(world.exec("git log -1 --format=%s; git status --short"), "there\n?? here");
        world.sh("strawpot merge s");
        assert_eq!(world.sh("cat here there | xargs"), "here there");
        let saved = world.show("s")["saved_refs"][0].as_str().unwrap().to_owned();
        assert_eq!(world.sh(&format!("git log -1 --format=%s {saved}")), "made here");
    }
}

#[test]
fn the_work_outlives_the_container_the_folder_and_the_volume() {
    for world in DockerWorld::copying() {
        world.sh("strawpot create --name s");
        let container = world.container();
        world.exec("echo 1 > one; echo state > ~/state");
        docker(&["rm", "--force", &container]).unwrap();
        world.sh(r#"rm -r "$(strawpot path s)""#);
        assert!(world.run("strawpot diff s").exits(0).says("is made anew").stdout.contains("+++ b/one"));
        assert_eq!(world.exec("cat one ~/state"), "1\nstate");

        docker(&["rm", "--force", &container]).unwrap();
        docker(&["volume", "rm", &container]).unwrap();
        let resumed = world.run("strawpot resume s -- sh -c 'cp one two'");
        resumed.exits(0).says("Its volume is gone too");
        assert_eq!(world.sh("git diff --name-status main~ main | xargs"), "A one A two");
        world.assert_nothing_left();
    }
}

#[test]
fn several_can_watch_a_running_agent() {
    for world in DockerWorld::copying() {
        let session = world.spawn_sleeper();
        let watchers: Vec<_> = (0..3).map(|_| world.spawn_with("strawpot diff s", &[])).collect();
        for watcher in watchers {
            assert!(watcher.finish().exits(0).stdout.ends_with("+half\n"));
        }
        world.sh("strawpot stop s");
        session.finish();
        assert_eq!(
            (world.state("s"), world.sh("git show strawpot/s:work")),
            ("kept/interrupted".into(), "half".into())
        );
    }
}

#[test]
fn a_conflict_goes_back_to_the_agent() {
    let Some(world) = DockerWorld::new("") else { return };
    for transfer in ["bind", "copy"] {
        world.set(&format!("transfer = '{transfer}'"));
        world.sh(&format!("git branch -f old; echo {transfer} > f; git rm -q pkg/*/file --ignore-unmatch; git commit -qam moved"));
        let agent = "if grep -q '<<<<' f; then test ! -e pkg/a/file; echo both > f; else echo mine > f; fi";
        let start =
            r#"STRAWPOT_SESSION__FIX_ATTEMPTS=1 strawpot start --base old --into main -- sh -ec "$1""#;
        world.spawn_with(start, &[agent]).finish().exits(0);
        assert_eq!(
            world.sh("cat f; mkdir -p pkg/a; echo a > pkg/a/file; git add .; git commit -qm again"),
            "both"
        );
    }
    world.assert_nothing_left();
}

#[test]
fn with_git_only_the_change_is_kept_here_and_comes_home() {
    let (proxy, address) = proxy();
    let Some(world) = DockerWorld::new(&format!("host = '{address}'")) else { return };
    world.sh(
        "head -c 3000000 /dev/urandom > large; git add large; git commit -qm large; strawpot create --name s",
    );
    proxy.take_count(Way::ToClient);
    world.exec("echo more >> large; echo x > work");
    assert_eq!(world.sh("strawpot diff s --name-only"), "large\nwork");
    assert!(proxy.take_count(Way::ToClient) < 100_000);
    assert_eq!(world.sh("ls ~/.strawpot/worktrees/*/s | xargs"), "large work");
    assert_eq!(world.sh(r#"ls "$(strawpot path s)" | xargs"#), "f large pkg work");
}
