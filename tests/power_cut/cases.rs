//! What is restored, what is held, and what must still count as an edit.

use nix::sys::signal::Signal;

use super::machine::{Cut, Machine, each};
use crate::support::{World, has};

const SIZES: &str = "git ls-tree -r -l HEAD -- f g work | awk '{print $5, $4}' | xargs";

#[test]
fn kept_work_lands_whole_from_an_environment_that_came_back_empty() {
    for machine in each() {
        let path = machine.start("--name s --json", "echo x > work").exits(0).json()["path"].clone();
        machine.cut(Cut::AfterJournal);
        assert_eq!(machine.sh(&format!("cat {path}/f {path}/g 2> /dev/null || true")), "");
        assert_eq!(machine.sh("strawpot diff s | grep '^[+-]'"), "--- /dev/null\n+++ b/work\n+x");
        machine.sh("strawpot exec s -- sh -ec 'test -s work; test -z \"$(git status --short -- f g)\"'; strawpot merge s");
        assert_eq!(machine.sh(SIZES), "f 21 g 33 work 2");
        machine.assert_nothing_left();
    }
}

#[test]
fn what_an_open_session_may_have_lost_is_held_until_someone_has_looked() {
    for machine in each() {
        machine.sh("strawpot create --name s; strawpot exec s -- sh -c 'echo x > work; echo y > more; echo z > safe; sync safe'");
        machine.cut(Cut::AfterJournal);
        machine.run("strawpot merge s").exits(3).says("a power cut may have damaged").says("more, work");
        assert_eq!(machine.sh(SIZES), "f 21 g 33");
        machine.run("strawpot discard s").exits(3);
        machine.sh("strawpot merge s --allow-incomplete; test ! -e work; grep z safe");
        machine.sh("cd $(strawpot path s); echo x > work; rm more; cd -; strawpot merge s; test ! -e more");
        assert_eq!(machine.sh(SIZES), "f 21 g 33 work 2");
    }
}

#[test]
fn a_running_agents_commits_survive_and_its_other_files_are_held() {
    for machine in each() {
        let agent =
            "echo x > work; git add work; git commit -qm work; echo y > later; signal done; await never";
        let running = machine.spawn("--name s --merge-strategy merge", agent);
        machine.wait_for("done");
        machine.wait_for_agent_of("s");
        running.signal(Signal::SIGKILL);
        machine.cut(Cut::AfterJournal);
        machine.assert_sound("before any command");
        machine.run("strawpot merge s").exits(3).says("may have damaged").says(": later");
        machine.sh("strawpot merge s --allow-incomplete; test ! -e later");
        assert_eq!(machine.sh(SIZES), "f 21 g 33 work 2");
    }
}

#[test]
fn no_ref_of_ours_names_an_object_that_is_not_on_the_disk() {
    // Neither this agent's git nor the user's is told to sync.
    let agent = "echo x > work; git add work; git -c core.fsync=none commit -qm work; git -c core.fsync=none commit -q --allow-empty -m more";
    for (strategy, branch) in [("merge", "main"), ("branch", "strawpot/s")] {
        for machine in each() {
            machine.sh(
                "echo mine > mine; git add mine; git commit -qm mine; sync .git/index .git/refs/heads/main",
            );
            machine.start(&format!("--name s --merge-strategy {strategy}"), agent).exits(0);
            machine.cut(Cut::AfterJournal);
            machine.assert_sound(strategy);
            assert_eq!(machine.sh(&format!("git show {branch}:work {branch}:mine")), "x\nmine");
        }
    }
}

#[test]
fn a_commit_that_the_user_made_in_a_session_and_lost_poisons_nothing() {
    let Some(machine) = Machine::new("worktree") else { return };
    machine.sh("cd $(strawpot create --name s); echo x > work; sync work; git add work; git commit -qm work");
    machine.cut(Cut::AfterJournal);
    machine.run("git fsck").says("is empty");
    machine
        .run("strawpot sessions")
        .exits(0)
        .says("unreadable in the repository")
        .says("destroyed commits of session s");
    machine.assert_sound("after the next command");
    machine.sh("strawpot merge s");
    assert_eq!(machine.sh(SIZES), "f 21 g 33 work 2");
    machine.assert_nothing_left();
}

#[test]
fn a_clean_restart_takes_no_edit_for_damage() {
    for machine in each() {
        machine.keep("s", "echo x > work; touch empty");
        machine.sh("cd $(strawpot path s); echo other > g; rm pkg/a/file; mv pkg/b pkg/c; echo y >> work");
        machine.shut_down_and_restart();
        let merged = machine.run("strawpot merge s").exits(0);
        assert!(!merged.stderr.contains("power cut"), "{}", merged.stderr);
        assert_eq!(
            machine.sh("git ls-files | xargs; cat g work"),
            ".gitignore empty f g pkg/c/file work\nother\nx\ny"
        );
    }
}

#[test]
fn an_addition_to_an_emptied_file_is_no_edit_but_a_new_file_is() {
    let Some(machine) = Machine::new("worktree") else { return };
    let path = machine.sh("strawpot create --name s");
    machine.cut(Cut::AfterJournal);
    machine.sh(&format!("cd {path}; echo more >> f; echo x > work"));
    machine.run("strawpot merge s").exits(3).says("delete it: f\n");
    machine.sh("strawpot merge s --allow-incomplete");
    assert_eq!(machine.sh(SIZES), "f 21 g 33 work 2");
}

#[test]
fn ignored_files_and_copies_come_back_and_an_emptied_gitignore_lets_nothing_in() {
    for machine in each() {
        machine.sh("echo secret > .env; echo .env > .worktreeinclude; sync -f .");
        machine.keep(
            "s",
            "mkdir notes node_modules; echo plan > notes/plan; echo m > node_modules/m; echo x > work",
        );
        machine.cut(Cut::AfterJournal);
        assert_eq!(machine.sh("strawpot exec s -- cat .env notes/plan"), "secret\nplan");
        machine.sh("strawpot merge s");
        assert_eq!(machine.sh("git diff --name-only HEAD~; cd ~/.strawpot/sessions/*/s/ignored; find . -type f -exec cat {} +"), "work\nplan");
    }
}

#[test]
fn what_keeps_an_environment_is_on_the_disk() {
    let Some(machine) = Machine::new("worktree") else { return };
    machine
        .start(
            "--name s",
            "git init -q inner; cd inner; echo x > file; git add file; git commit -qm inner; echo y > loose",
        )
        .exits(3);
    machine.cut(Cut::AfterJournal);
    assert_eq!(machine.sh("cd $(strawpot path s)/inner; git show HEAD:file; cat loose"), "x\ny");
}

#[test]
fn submodules_and_the_users_own_edits_are_as_they_were() {
    let Some(machine) = Machine::new("worktree") else { return };
    machine.sh("git init -q ../lib; (cd ../lib; echo l > l; git add l; git commit -qm l); git submodule add -q ../lib lib; git commit -qm lib
        set-line f 1 mine; sync -f .");
    machine.start("--name s --base dirty", "set-line f 9 agent").exits(0);
    machine.start("--name narrow --sparse pkg/a", "echo more >> pkg/a/file").exits(0);
    machine.cut(Cut::AfterJournal);
    machine.sh("strawpot merge narrow s");
    assert_eq!(
        machine.sh("sed -n '1p;9p' f; cat pkg/a/file; git status --short"),
        "mine\nagent\na\nmore\n M f"
    );
}

#[test]
fn a_session_does_not_flush_what_is_not_its_own() {
    let Some(machine) = Machine::new("overlay") else { return };
    machine.sh("mkdir many; cd many; seq 2100 | split -l 1 -a 3; git add .; git commit -qm many; git repack -adq; sync -f .; echo x > ~/unrelated");
    machine.start("--name s", "echo x > work").exits(0);
    machine.cut(Cut::Sudden);
    assert_eq!(machine.sh("cat ~/unrelated; strawpot exec s -- sh -c 'cat many/* work | wc -l'"), "2101");
}

#[test]
fn a_captured_edit_that_kept_the_files_length_does_not_fall_back() {
    for machine in each() {
        machine.sh("strawpot create --name s; strawpot exec s -- sync f");
        machine.sh("strawpot resume s -- sh -c 'printf X | dd of=f conv=notrunc status=none'");
        machine.cut(Cut::AfterJournal);
        assert_eq!(machine.sh("strawpot merge s; head -n 1 f"), "X");
    }
}

#[test]
fn a_reftable_can_be_read_after_a_landing_and_an_agents_commit() {
    let init = |world: &World| world.with_recent_git().then(|| world.init("--ref-format=reftable"));
    let Some(machine) = Machine::with("worktree", init) else { return };
    machine.start("--merge-strategy merge", "echo x > work").exits(0);
    machine.sh("strawpot create --name s; strawpot exec s -- sh -c 'echo y > more; git add more; git commit -qm more'");
    machine.cut(Cut::AfterJournal);
    assert_eq!(machine.sh("git show main:work strawpot/s:more; strawpot merge s; cat more"), "x\ny\ny");
}

#[test]
fn what_git_lfs_stored_for_a_landing_is_on_the_disk() {
    let Some(machine) = Machine::new("worktree").filter(|_| has("git-lfs")) else { return };
    machine.sh("git lfs install --local; git lfs track '*.bin'; git add .gitattributes; git commit -qm lfs; sync -f .");
    machine.start("--merge-strategy merge", "seq 5000 > data.bin").exits(0);
    machine.cut(Cut::AfterJournal);
    assert_eq!(machine.sh("cat .git/lfs/objects/*/*/* | wc -l"), "5000");
}
