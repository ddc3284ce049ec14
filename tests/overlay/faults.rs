//! The ways in which an overlay could show or capture the wrong tree.

use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::lab::{Lab, unmount, without_root};
use crate::support::{is_alive, poll};

#[test]
fn git_feels_normal_inside_and_nothing_but_the_work_comes_back() {
    for lab in Lab::on_each_driver() {
        lab.sh(
            "git tag v1; git branch other; git config user.name Local; git commit -qm second --allow-empty",
        );
        let refs = "git for-each-ref refs/tags refs/heads/other refs/stash; cat .git/config";
        let before = lab.sh(refs);
        let agent =
            "git log --format=%s main; git describe --tags --abbrev=0; git branch --format='%(refname:short)'
            git status --short; echo x > work; git add work; git commit -qm work
            git branch -qD main other; git tag -d v1 > /dev/null; git config user.name Agent";
        let ran = lab.start("--name s", agent).exits(0);
        assert_eq!(ran.stdout, "second\nfirst\nv1\nmain\nother\nstrawpot/s\n");
        assert_eq!(lab.sh("git log --format='%s %an' main"), "work Local\nsecond Local\nfirst User");
        assert_eq!(lab.sh(refs), before);
        lab.assert_all_gone();
    }
}

#[test]
fn pruning_the_project_leaves_every_branch_that_a_session_sees_whole() {
    let Some(lab) = Lab::new() else { return };
    lab.sh("for name in base other; do git switch -qc $name main; echo $name > $name; git add .; git commit -qm $name; done
        git switch -q main; strawpot create --name s --base base --into main");
    lab.exec("s", "echo 1 > one; git add one; git commit -qm one");
    lab.sh("git branch -qD base other; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(
        lab.exec("s", "git fsck --no-dangling 2>&1; git merge -q --no-edit other; cat base other"),
        "base\nother"
    );
    assert_eq!(lab.sh("strawpot merge s; cat base other one"), "base\nother\n1");
    lab.assert_all_gone();
}

#[test]
fn a_session_sees_nothing_of_what_the_user_does_meanwhile() {
    for lab in Lab::on_each_driver() {
        lab.also_configure("worktree.include = ['node_modules']");
        lab.sh("mkdir node_modules; echo old > node_modules/lib.js; strawpot create --name s");
        lab.sh("seq 1000 > f; rm -r pkg/a; echo u > untracked; git commit -qam moved; echo longer > node_modules/lib.js");
        lab.start("", "test ! -e pkg/a; grep longer node_modules/lib.js; echo later > pkg/b/file").exits(0);
        lab.sh("strawpot gc");
        let seen = lab.exec("s", "git status --short; wc -l < f; cat pkg/*/file node_modules/lib.js; ls");
        assert_eq!(seen, "10\na\nb\nold\nf\nnode_modules\npkg");
    }
}

fn replaces_as_a_plain_folder_does(lab: &Lab) {
    let agent = "rm f; touch a; mv a f; rm -r pkg/a; mkdir pkg/a; echo new > pkg/a/other
        mv pkg/b moved; mkdir pkg/b; rmdir pkg/b; mkdir -p kept/in; echo k > kept/in/file; chmod 555 kept/in";
    lab.start("", agent).exits(0);
    assert_eq!(
        lab.sh("git ls-files | xargs; wc -c < f"),
        ".gitignore f kept/in/file moved/file pkg/a/other\n0"
    );
    lab.start("", "mv pkg/a aside; mv moved pkg/a; mv aside moved").exits(0);
    assert_eq!(lab.sh("git ls-files moved pkg | xargs"), "moved/other pkg/a/file");
    // In this order, fuse-overlayfs finds the old folder's file by its name.
    lab.start(
        "",
        "mv moved aside; rm -r aside; mkdir -p moved/a; ls -R; rm -r moved/a; mkdir moved/a; ls -R",
    )
    .exits(0);
    assert_eq!(lab.sh("git ls-files moved"), "");
    lab.assert_all_gone();
}

#[test]
fn replaced_files_and_folders_come_out_as_in_a_plain_folder() {
    Lab::on_each_driver().for_each(|lab| replaces_as_a_plain_folder_does(&lab));
}

#[test]
fn they_do_so_for_a_user_who_is_not_root_and_what_is_unreadable_is_held() {
    without_root(|| {
        let Some(lab) = Lab::on("fuse") else { return };
        replaces_as_a_plain_folder_does(&lab);
        lab.start("--name s", "echo x > pkg/new; chmod 0 pkg").exits(3);
        assert_eq!(lab.state("s"), "kept/incomplete_capture");
        lab.sh("strawpot discard --force s");
        lab.assert_all_gone();
    });
}

#[test]
fn what_lands_from_fuse_is_what_the_session_saw_and_its_flaws_are_announced_once() {
    let Some(lab) = Lab::on("fuse") else { return };
    let ran = lab.start("", "sed -i s/1/one/ f; git mv f g; ls").exits(0).says("comes back");
    assert_eq!(lab.sh("git status --short; ls"), ran.stdout.trim_end());
    let again = lab.start("", "sed -i s/2/two/ g; rm g; rm -f g").exits(0);
    assert!(!again.stderr.contains("comes back") && !lab.project.join("g").exists());
}

#[test]
fn the_kernel_renames_tracked_folders_and_deletes_replaced_files() {
    let Some(lab) = Lab::on("kernel") else { return };
    lab.start("", "sed -i s/1/one/ f; rm f; git mv pkg/a moved; git mv pkg/b pkg/a").exits(0);
    assert_eq!(
        lab.sh("git ls-files | xargs; cat moved/file pkg/a/file"),
        ".gitignore moved/file pkg/a/file\na\nb"
    );
}

#[test]
fn a_session_follows_a_project_that_is_moved() {
    for lab in Lab::on_each_driver() {
        lab.sh("git config user.name Local");
        lab.keep("mounted", "echo m > mounted");
        let path = lab.sh("strawpot create --name rebooted");
        lab.exec("rebooted", "echo r > rebooted");
        unmount(path.as_ref());
        let found = lab.sh("mv ../project ../moved; mkdir ../project; cd ../moved
            for name in mounted rebooted; do
                strawpot exec $name -- sh -ec 'git add .; git commit -qm $STRAWPOT_SESSION_ID'; strawpot merge $name
            done; cat mounted rebooted; git log --no-merges --format=%an main | sort | xargs");
        assert_eq!(found, "m\nr\nLocal Local User");
        assert!(lab.mounts().is_empty());
    }
}

#[test]
fn git_notices_a_file_that_is_moved_onto_one_just_like_it() {
    for lab in Lab::on_each_driver() {
        let agent = "touch -d 2020-01-01 pkg/*/file; git status --short; mv pkg/a/file pkg/b/file; git status --short";
        assert_eq!(lab.start("", agent).exits(0).stdout, " D pkg/a/file\n M pkg/b/file\n");
    }
}

#[test]
fn a_lost_mount_is_made_again_by_whatever_needs_it() {
    for lab in Lab::on_each_driver() {
        let path = lab.sh("strawpot create --name s");
        lab.exec("s", "echo x > work; rm pkg/a/file");
        for (command, expected) in [
            (
                "strawpot diff s | grep '^diff'",
                "diff --git a/pkg/a/file b/pkg/a/file\ndiff --git a/work b/work",
            ),
            ("cd pkg/b; strawpot exec s -- cat file", "b"),
            (r#"cat "$(strawpot path s)/work""#, "x"),
            ("for n in 1 2 3 4; do strawpot exec s -- cat work & done; wait", "x\nx\nx\nx"),
            ("strawpot resume s --merge-strategy ask -- cat work", "x"),
        ] {
            unmount(path.as_ref());
            assert!(lab.mounts().is_empty());
            assert_eq!(lab.sh(command), expected);
            assert_eq!(lab.mounts(), [Path::new(&path)], "{command}");
        }
        unmount(path.as_ref());
        assert_eq!(lab.sh("strawpot merge s; git ls-files | xargs"), ".gitignore f pkg/b/file work");
        lab.assert_all_gone();
    }
}

#[test]
fn what_an_agent_writes_through_a_mount_that_was_replaced_is_captured() {
    for lab in Lab::on_each_driver() {
        let session =
            lab.spawn("--name s", "echo 1 > before; signal up; await go; echo 2 > after; echo 11 >> f");
        lab.wait_for("up");
        unmount(&lab.mounts()[0]);
        lab.sh(r#"ls -l "$(strawpot path s)""#);
        lab.signal("go");
        session.finish().exits(0);
        assert_eq!(lab.sh("cat before after; tail -n 1 f"), "1\n2\n11");
        lab.assert_all_gone();
    }
}

#[test]
fn a_mount_whose_fuse_process_died_is_made_again_and_stops_no_other_session() {
    let Some(lab) = Lab::on("fuse") else { return };
    lab.sh("strawpot create --name s");
    lab.exec("s", "echo x > work");
    let [daemon] = &lab.daemons()[..] else { panic!("{:?}", lab.daemons()) };
    kill(Pid::from_raw(daemon.parse().unwrap()), Signal::SIGKILL).unwrap();
    poll("it to die", || !is_alive(daemon));
    lab.start("", "echo y > other").exits(0);
    assert_eq!(lab.sh("strawpot merge s; cat work other"), "x\ny");
    lab.assert_all_gone();
}

#[test]
fn the_fuse_process_holds_no_pipe_and_outlives_the_session_that_started_it() {
    let Some(lab) = Lab::on("fuse") else { return };
    lab.sh("strawpot create --name s 2>&1 7>&1 | cat");
    unmount(&lab.mounts()[0]);
    lab.start("--isolation worktree", r#"strawpot -C "$STRAWPOT_PROJECT_DIR" exec s -- true"#).exits(0);
    assert_eq!(lab.sh("cat ~/.strawpot/worktrees/*/s/pkg/a/file"), "a");
}

#[test]
fn neither_files_under_a_lost_mount_nor_a_lost_layer_cost_any_work() {
    let Some(lab) = Lab::new() else { return };
    let path = lab.sh("strawpot create --name s");
    lab.exec("s", "echo x > work");
    unmount(path.as_ref());
    lab.write(Path::new(&path).join("stray"), "typed");
    lab.run("strawpot merge s").exits(3).says("Move them away");
    lab.sh("mv ~/.strawpot/worktrees/*/s/stray ..; mv ~/.strawpot/projects/*/store/overlay/layers ..");
    lab.run("strawpot merge s").exits(3).says("What the session wrote is in");
    lab.sh("mv ../layers ~/.strawpot/projects/*/store/overlay; strawpot merge s");
    assert_eq!(lab.sh("git diff --name-status HEAD~"), "A\twork");
}

#[test]
fn a_rewritten_git_link_or_config_misleads_nothing_and_never_runs_here() {
    for lab in Lab::on_each_driver() {
        lab.also_configure("confine = false");
        let agent = r#"echo '* filter=x' > .gitattributes; echo 1 > one; git add .; git commit -qm one; echo 2 > two
            git config core.fsmonitor 'signal ran'; git config filter.x.clean 'signal ran'; git config core.worktree /
            echo "gitdir: $STRAWPOT_PROJECT_DIR/.git" > .git"#;
        let index = lab.sh("cksum < .git/index");
        lab.keep("s", agent);
        assert_eq!(lab.sh("strawpot diff s > /dev/null; cksum < .git/index"), index);
        assert_eq!(
            lab.sh("strawpot merge s; git status --short; cat one two; git log -1 --format=%s main~"),
            "1\n2\none"
        );
        assert!(!lab.signalled("ran"));
    }
}

#[test]
fn a_shell_that_stands_in_a_session_does_not_keep_it_mounted() {
    for lab in Lab::on_each_driver() {
        lab.sh("strawpot create --name s");
        let shell =
            lab.spawn_with("cd ~/.strawpot/worktrees/*/s; echo x > work; signal there; await over", &[]);
        lab.wait_for("there");
        assert_eq!(lab.sh("strawpot merge s; cat work"), "x");
        assert!(lab.mounts().is_empty());
        lab.signal("over");
        shell.finish().exits(0);
        lab.assert_all_gone();
    }
}

#[test]
fn commas_colons_and_other_bytes_in_the_home_are_no_mount_options() {
    for (driver, name, code) in [("kernel", "a,b:c", 0), ("fuse", "a,b", 0), ("fuse", "a:b", 1)] {
        let Some(lab) = Lab::on(driver) else { continue };
        let script = r#"export STRAWPOT_HOME="$HOME/$1 $(printf '\377')\\e"; mkdir "$STRAWPOT_HOME"
            cp ~/.strawpot/config.toml "$STRAWPOT_HOME"; strawpot start -- sh -ec 'git mv f g; git commit -qm moved'"#;
        let ran = lab.spawn_with(script, &[name]).finish().exits(code);
        assert_eq!(lab.sh("git ls-files f g"), if code == 0 { "g" } else { "f" });
        assert_eq!(ran.stderr.contains("colon"), code != 0);
        assert!(lab.mounts().is_empty());
    }
}

#[test]
fn a_change_to_more_files_than_can_be_listed_is_captured_whole() {
    let Some(lab) = Lab::on("fuse") else { return };
    lab.start("", "for n in $(seq 300); do echo $n > pkg/a/$n; done; echo x > pkg/b/file; rm f").exits(0);
    assert_eq!(lab.sh("git diff --name-status HEAD~ | cut -c1 | sort | uniq -c | xargs"), "300 A 1 D 1 M");
}

#[test]
fn deleting_or_moving_the_users_untracked_file_is_captured() {
    for lab in Lab::on_each_driver() {
        lab.sh("mkdir new; touch new/file deleted moved stays");
        lab.start("--base dirty", "rm -r deleted new; mv moved there").exits(0);
        assert_eq!(lab.sh("git status --short"), "?? stays\n?? there");
    }
}
