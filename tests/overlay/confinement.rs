//! What a confined agent cannot write, and all that it can still do.

use nix::sys::signal::Signal;

use super::lab::{Lab, without_root};
use crate::support::{Tmux, is_alive, poll};

const CONFINED: [&str; 2] = ["--isolation overlay", "--isolation worktree --confine"];

/// Installs `writable PATH...`, which prints those that it could append to.
fn lab() -> Option<Lab> {
    let lab = Lab::new()?;
    lab.install("writable", r#"for path; do if (: >> "$path") 2> /dev/null; then echo "$path"; fi; done"#);
    Some(lab)
}

fn only_the_session_home_and_tmp_are_writable() {
    for flags in CONFINED {
        let Some(lab) = lab() else { return };
        lab.also_configure("worktree.symlink_directories = ['node_modules']");
        lab.sh("mkdir ../modules; ln -s ../modules node_modules; git worktree add -q ../second
            strawpot create --name other; strawpot create --name plain --isolation worktree");
        let before = lab.checkout();
        let agent = r#"project=$STRAWPOT_PROJECT_DIR; signal started; await changed
            writable $project/f $project/new $project/../second/f node_modules/new ~/.gitconfig \
                $project/.git/config $project/.git/config.worktree $project/.git/commondir $project/.git/index \
                $project/.git/HEAD $project/.git/packed-refs $project/.git/hooks/pre-commit $project/.git/info/attributes \
                $project/.git/worktrees/second/HEAD ../other/f ../plain/f ../later/f ~/.strawpot/config.toml \
                ~/.strawpot/sessions/*/s/session.json ~/.strawpot/projects/*/store/overlay/layers/*/files/f
            rm -rf $project/pkg 2> /dev/null || true; cat $project/pkg/a/file ../other/pkg/b/file
            writable ~/note $TMPDIR/note /dev/null new | wc -l; grep CapEff /proc/self/status"#;
        let session = lab.spawn(&format!("{flags} --name s --merge-strategy ask"), agent);
        lab.wait_for("started");
        // Files that are replaced, and sessions that are mounted, after the agent has started.
        lab.sh("git config some.key value; git pack-refs --all; strawpot create --name later");
        lab.signal("changed");
        assert_eq!(session.finish().exits(0).stdout, "a\nb\n4\nCapEff:\t0000000000000000\n", "{flags}");
        assert_eq!(lab.checkout(), before);
    }
}

#[test]
fn a_write_by_absolute_path_is_blocked() {
    only_the_session_home_and_tmp_are_writable();
}

#[test]
fn it_is_blocked_for_a_user_who_is_not_root_too() {
    without_root(only_the_session_home_and_tmp_are_writable);
}

#[test]
fn under_an_overlay_the_projects_refs_and_objects_are_read_only_too() {
    let Some(lab) = lab() else { return };
    let agent = r#"cd "$STRAWPOT_PROJECT_DIR"; writable .git/refs/heads/main .git/reftable/tables.list .git/objects/new; git branch new || git log --format=%s"#;
    assert_eq!(lab.start("", agent).exits(0).stdout, "first\n");
}

#[test]
fn a_confined_worktree_can_commit_and_rebase_but_not_redirect_the_hosts_git() {
    let Some(lab) = lab() else { return };
    lab.sh(r#"git switch -qc side; echo s > side; git add side; git commit -qm side; git switch -q main
        printf '#!/bin/sh\nsignal hook-ran' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"#);
    let config = lab.sh("cat .git/config");
    let agent = r#"exec 2>&1; own=$(git rev-parse --git-dir); signal started; await packed
        writable .git $own/commondir $own/gitdir $own/config.worktree
        git config core.fsmonitor x 2> /dev/null || echo refused; git pack-refs --all 2> /dev/null || echo unpacked
        echo x > work; git add work; git commit -qm work; git cherry-pick side > /dev/null; git rebase -q main
        git branch brief; git update-ref -d refs/heads/brief; echo y >> work; git stash -q; git stash pop -q; git commit -qam again
        git status --short; git -C "$STRAWPOT_PROJECT_DIR" log --format=%s"#;
    let session = lab.spawn("--isolation worktree --confine", agent);
    lab.wait_for("started");
    lab.sh("git commit -qm moved --allow-empty --no-verify; git gc -q");
    lab.signal("packed");
    // A reftable is packed in place. `packed-refs` would be replaced, which only the sandbox would see.
    let packing = if lab.uses_reftable() { "" } else { "unpacked\n" };
    assert_eq!(session.finish().exits(0).stdout, format!("refused\n{packing}moved\nfirst\n"));
    assert_eq!(lab.sh("git log --format=%s main | xargs"), "again side work moved first");
    assert!(lab.signalled("hook-ran"));
    assert_eq!(lab.sh("cat .git/config"), config);
    lab.assert_all_gone();
}

#[test]
fn exec_setup_verify_and_teardown_are_confined_too() {
    for flags in CONFINED {
        let Some(lab) = lab() else { return };
        lab.install("try", r#"echo $1 $(writable "$STRAWPOT_PROJECT_DIR/f" f) >> ~/tried"#);
        lab.also_configure("session.setup = ['try setup']\nsession.verify = ['try verify']\nsession.teardown = ['try teardown']");
        lab.sh(&format!("strawpot create --name s {flags}"));
        lab.exec("s", "try exec; echo x > work");
        let tried = lab.sh("strawpot merge s; xargs < ~/tried");
        assert_eq!(tried, "setup f exec f setup f verify f teardown f teardown f");
        lab.assert_all_gone();
    }
}

#[test]
fn tracked_folders_outside_the_cone_are_empty_and_read_only() {
    for flags in CONFINED {
        let Some(lab) = lab() else { return };
        lab.sh("mkdir docs; echo d > docs/file; git add .; git commit -qm docs");
        let agent = "exec 2>&1; writable docs/file pkg/b/file pkg/b/new pkg/a/file f; find docs pkg/b -mindepth 1
            rmdir docs 2> /dev/null || echo stays; echo in >> pkg/a/file; git status --short; git commit -qam in; git show HEAD:docs/file";
        let ran = lab.start(&format!("{flags} --sparse pkg/a"), agent).exits(0);
        assert_eq!(ran.stdout, "pkg/a/file\nf\nstays\n M pkg/a/file\nd\n", "{flags}");
        assert_eq!(lab.sh("git diff --name-only HEAD~"), "pkg/a/file");
    }
}

#[test]
fn inside_a_session_start_is_refused_and_exec_just_runs() {
    for flags in CONFINED {
        let Some(lab) = lab() else { return };
        let agent = r#"strawpot start -- true 2> ~/refusal || echo refused $?; cd pkg
            strawpot exec -- sh -c 'echo x > work; writable "$STRAWPOT_PROJECT_DIR/f"; echo $STRAWPOT_SESSION_ID; exit 7' 2>&1 || echo code $?
            strawpot sessions 2>&1 > /dev/null"#;
        let ran = lab.start(&format!("{flags} --name s"), agent).exits(0);
        assert_eq!(ran.stdout, "refused 2\ns\ncode 7\n", "{flags}");
        assert_eq!(lab.sh("cat pkg/work; grep -c 'strawpot exec' ~/refusal"), "x\n1");
    }
    let Some(lab) = lab() else { return };
    lab.also_configure("confine = false");
    lab.start("", "strawpot exec -- touch work; strawpot start -- true || test $? = 2")
        .exits(0)
        .says("strawpot exec");
    assert_eq!(lab.sh("git ls-files work"), "work");
}

#[test]
fn a_signal_is_told_from_an_exit_code() {
    let Some(lab) = lab() else { return };
    lab.start("--name code", "exit 143").exits(4);
    lab.start("--name signal", "kill $$").exits(4);
    let end = |name| (lab.show(name)["exit_code"].as_i64(), lab.show(name)["signal"].as_i64());
    assert_eq!([end("code"), end("signal")], [(Some(143), None), (None, Some(15))]);
}

#[test]
fn the_agent_outlives_a_killed_strawpot_and_is_still_stopped_politely() {
    for lab in Lab::on_each_driver() {
        let agent = r#"trap 'echo polite > last; exit' TERM; setsid sleep 600 & echo $! > ~/stray
            signal started; await killed; echo after > work; echo still here; signal wrote; sleep 600 & wait"#;
        let session = lab.spawn("--name s", agent);
        lab.wait_for("started");
        lab.wait_for_agent_of("s");
        session.signal(Signal::SIGKILL);
        assert!(session.finish().was_killed());
        lab.signal("killed");
        lab.wait_for("wrote");
        assert_eq!(lab.state("s"), "running");
        assert_eq!(lab.sh("strawpot stop s; strawpot merge s; cat work last"), "after\npolite");
        assert!(!is_alive(&lab.sh("cat ~/stray")));
        lab.assert_all_gone();
    }
}

#[test]
fn the_terminal_is_the_confined_agents_own() {
    let Some(lab) = lab() else { return };
    let Some(terminal) = Tmux::open(&lab) else { return };
    lab.install(
        "agent",
        r#"trap 'echo got-INT' INT; trap 'echo "size $(stty size < /dev/tty)"' WINCH; echo listening
        until [ "$line" = quit ]; do read line && echo "heard $line" | tee -a heard; done"#,
    );
    terminal.enter("strawpot start --confine -- agent");
    terminal.expect("listening");
    terminal.press("C-c");
    terminal.expect("got-INT");
    terminal.tmux(&["resize-window", "-x", "100", "-y", "30"]);
    terminal.expect("size 30 100");
    terminal.press("C-z");
    poll("the job to stop", || terminal.screen().contains("Stopped"));
    terminal.enter("echo shell-$((100 + 1)); fg; echo code=$?");
    terminal.expect("shell-101");
    terminal.enter("quit");
    terminal.expect("code=0");
    assert_eq!(lab.sh("cat heard"), "heard quit");
}
