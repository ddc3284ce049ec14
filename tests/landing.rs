//! Bringing work home without harming the user's.

use serde_json::json;

use crate::support::{World, has};

const COMMITTING: [&str; 3] = ["merge", "squash", "rebase"];
const LANDING: [&str; 4] = ["merge", "squash", "rebase", "local"];

fn merge(world: &World, name: &str, strategy: &str) -> crate::support::Ran {
    world.run(&format!("strawpot merge {name} --merge-strategy {strategy}"))
}

#[test]
fn each_strategy_writes_its_own_kind_of_history() {
    let histories = [
        ("merge", "Task|User\nTask|User\nown|Agent\nmoved|User\nfirst|User"),
        ("squash", "Task|User\nmoved|User\nfirst|User"),
        ("rebase", "Task|User\nown|Agent\nmoved|User\nfirst|User"),
        ("local", "moved|User\nfirst|User"),
    ];
    for (strategy, history) in histories {
        let world = World::new();
        world
            .start(
                "--name s --task Task",
                "set-line f 2 two; git commit -qam own --author 'Agent <agent@example.com>'; echo x > left",
            )
            .exits(0);
        world.sh("set-line f 8 eight; git commit -qam moved");
        merge(&world, "s", strategy).exits(0);
        assert_eq!(world.sh("git log --topo-order --format='%s|%an'"), history);
        assert_eq!(world.sh("sed -n '2p;8p' f; cat left"), "two\neight\nx");
        assert_eq!(world.sh("git status --short"), if strategy == "local" { " M f\n?? left" } else { "" });
        world.assert_nothing_left();
    }
}

#[test]
fn merge_fast_forwards_and_takes_its_message_from_the_flag() {
    let world = World::new();
    let landed = world
        .start("--merge-strategy merge --task Task --message Message --json", "echo x > x")
        .exits(0)
        .json();
    assert_eq!(world.sh("git log --format=%s"), "Message\nfirst");
    assert_eq!(landed["work"], world.sh("git rev-parse main"));
    world.keep("later", "echo y > y");
    world.sh("strawpot merge later --message Afterwards");
    assert_eq!(world.sh("git log -1 --format=%s"), "Afterwards");
}

#[test]
fn staged_unstaged_and_untracked_work_survives_in_the_same_file() {
    for strategy in LANDING {
        let world = World::new();
        world.sh("set-line f 1 staged; git add f; set-line f 4 unstaged; echo u > untracked; echo e > .env; chmod 640 f; echo i > intent; git add -N intent");
        world.start(&format!("--merge-strategy {strategy}"), "set-line f 9 agent").exits(0);
        let changes = |diff| world.sh(&format!("git diff {diff} -U0 -- f | grep '^+[a-z]' | xargs"));
        assert_eq!(changes("--cached"), "+staged");
        assert_eq!(changes(""), if strategy == "local" { "+unstaged +agent" } else { "+unstaged" });
        assert_eq!(
            world.sh(
                "sed -n 9p f; cat untracked .env; ls -l f | cut -c1-10; git status --short; git stash list"
            ),
            "agent\nu\ne\n-rw-r-----\nMM f\n A intent\n?? untracked"
        );
    }
}

#[test]
fn edits_follow_a_rename_from_either_side() {
    let world = World::new();
    world.sh("set-line f 1 mine");
    world.start("--merge-strategy merge", "git mv f g").exits(0);
    assert_eq!(world.sh("git status --short; head -n 1 g"), " M g\nmine");
    world.sh("git mv g h");
    world.start("--merge-strategy merge", "set-line g 9 agent").exits(0);
    assert_eq!(world.sh("git status --short; sed -n '1p;9p' h"), "RM g -> h\nmine\nagent");
}

#[test]
fn a_conflict_keeps_the_work_and_spares_the_checkout() {
    for strategy in LANDING {
        for users in [
            "git commit -qam mine",
            "git add f",
            ":",
            "git update-index --assume-unchanged f",
            "git update-index --skip-worktree f",
        ] {
            let world = World::new();
            world.keep("s", "set-line f 5 theirs; echo x > other");
            world.sh(&format!("set-line f 5 mine; {users}"));
            let before = world.checkout();
            merge(&world, "s", strategy).exits(3).says("conflicts with");
            assert_eq!(world.checkout(), before, "{strategy}, {users}");
            assert_eq!(
                (world.state("s").as_str(), &world.show("s")["conflicts"]),
                ("kept/conflict", &json!(["f"]))
            );
            world.start(&format!("--merge-strategy {strategy}"), "echo y > next").exits(0);
            assert_eq!(world.sh("cat next; git show strawpot/s:other"), "y\nx");
        }
    }
}

#[test]
fn it_lands_on_the_recorded_target_after_a_switch() {
    for strategy in COMMITTING {
        let world = World::new();
        world.keep("s", "echo x > x");
        world.sh("git switch -qc elsewhere; set-line f 1 mine");
        let before = world.checkout();
        merge(&world, "s", "local").exits(3).says("no longer on main");
        merge(&world, "s", strategy).exits(0);
        assert_eq!((world.checkout(), world.sh("git show main:x")), (before, "x".to_owned()));
    }
}

#[test]
fn a_target_in_another_worktree_gets_the_change_there() {
    let world = World::new();
    world.sh("git worktree add -q -b side ../side; set-line ../side/f 1 mine");
    world.start("--base side --merge-strategy merge", "set-line f 9 agent").exits(0);
    assert_eq!(
        world.sh("git status --short; cd ../side; git status --short; sed -n '1p;9p' f"),
        " M f\nmine\nagent"
    );
}

#[test]
fn a_paused_operation_of_the_users_holds_the_session() {
    for (operation, abort) in
        [("cherry-pick side", "cherry-pick"), ("rebase side", "rebase"), ("merge side", "merge")]
    {
        let world = World::new();
        world.sh("git switch -qc side; set-line f 1 side; git commit -qam side; git switch -q main; set-line f 1 main; git commit -qam main");
        world.keep("s", "echo x > x");
        world.run(&format!("git {operation}")).exits(1);
        let before = (world.checkout(), world.sh("git rev-parse main; git status"));
        for strategy in LANDING {
            merge(&world, "s", strategy).exits(3).says(&format!("A {abort} is paused"));
        }
        assert_eq!((world.checkout(), world.sh("git rev-parse main; git status")), before);
        assert_eq!(world.state("s"), "kept/target_busy");
        world.sh(&format!("git {abort} --abort; strawpot merge s; test -f x"));
    }
}

#[test]
fn nothing_untracked_or_ignored_is_overwritten() {
    let cases = [
        ("echo mine > .env", "echo theirs > .env; git add -f .env"),
        (": > new", "echo theirs > new"),
        ("echo mine > new", "mkdir new; echo theirs > new/file"),
        ("mkdir new; echo mine > new/.env", "echo theirs > new"),
        ("echo mine > pkg/a/.env", "rm -r pkg/a; echo theirs > pkg/a"),
        ("mkdir ../outside; ln -s ../outside new", "mkdir new; echo theirs > new/file"),
    ];
    for (users, agents) in cases {
        let world = World::new();
        world.keep("s", agents);
        world.sh(users);
        let before = world.checkout();
        for strategy in ["merge", "local"] {
            merge(&world, "s", strategy).exits(3).says("would overwrite");
        }
        assert_eq!(
            (world.checkout(), world.sh("ls ../outside 2> /dev/null || true")),
            (before, String::new()),
            "{users}"
        );
    }
}

#[test]
fn a_foreign_index_lock_holds_the_session_and_is_left_alone() {
    let world = World::new();
    world.sh(": > .git/index.lock");
    world.start("--name s --merge-strategy merge", "echo x > x").exits(3).says("index.lock");
    world.sh("strawpot sessions; test ! -e x; rm .git/index.lock; strawpot merge s; test -f x");
}

#[test]
fn a_failing_signer_captures_but_does_not_land() {
    for strategy in COMMITTING {
        let world = World::new();
        world.sh("git config commit.gpgsign true; git config gpg.program false");
        world.start(&format!("--name s --merge-strategy {strategy}"), "echo x > x").exits(3).says("sign");
        assert_eq!(world.state("s"), "kept/land_failed");
        assert_eq!(world.sh("git show strawpot/s:x; git log --format=%s"), "x\nfirst");
    }
}

#[test]
fn what_lands_is_signed_as_the_user_signs() {
    if !has("ssh-keygen") {
        return;
    }
    let world = World::new();
    world.sh(r#"ssh-keygen -q -t ed25519 -N '' -f ~/key; echo "user@example.com $(cat ~/key.pub)" > ~/signers
        git config gpg.format ssh; git config user.signingkey ~/key; git config gpg.ssh.allowedSignersFile ~/signers; git config commit.gpgsign true"#);
    for strategy in COMMITTING {
        world.keep(strategy, &format!("echo x > {strategy}"));
    }
    for strategy in COMMITTING {
        merge(&world, strategy, strategy).exits(0);
    }
    assert_eq!(world.sh("git log --format=%G? | xargs"), "G G G N");
    world.assert_nothing_left();
}

#[test]
fn capture_needs_no_identity() {
    let world = World::new();
    world.sh("rm ~/.gitconfig; git config user.useConfigOnly true");
    world.start("--name s --merge-strategy merge", "echo x > x").exits(3);
    assert_eq!(world.sh("git show strawpot/s:x"), "x");
    world.sh("git config user.name Later; git config user.email later@example.com; strawpot merge s");
    assert_eq!(world.sh("git log -1 --format='%an %cn'"), "Later Later");
}

#[test]
fn a_rebase_keeps_what_a_merge_commit_added() {
    let world = World::new();
    world.keep("s", "git switch -qc side; echo s > s; git add s; git commit -qm side; git switch -q -; git merge -q --no-ff --no-commit side; echo e > evil; git add evil; git commit -qm merged");
    world.sh("set-line f 1 moved; git commit -qam moved; strawpot merge s --merge-strategy rebase");
    assert_eq!(world.sh("cat s evil; git log --merges --oneline"), "s\ne");
}

#[test]
fn a_kept_environment_lands_again_without_false_conflicts() {
    for strategy in LANDING {
        let world = World::new();
        world.start(&format!("--name s --keep --merge-strategy {strategy}"), "set-line f 5 first").exits(0);
        world.sh(r#"echo m > moved; git add moved; git commit -qm moved; set-line "$(strawpot path s)/f" 5 second; strawpot merge s"#);
        assert_eq!(world.sh("sed -n 5p f"), "second", "{strategy}");
        world.assert_nothing_left();
    }
}

#[test]
fn branch_keeps_only_the_branch_and_later_commits_on_it_land_too() {
    let world = World::new();
    let kept = world.start("--name s --merge-strategy branch --json", "echo x > x").exits(0).json();
    assert_eq!(
        (&kept["state"], &kept["reason"], &kept["has_environment"]),
        (&json!("kept"), &json!("requested"), &json!(false))
    );
    world.sh("git switch -q strawpot/s; echo y > y; git add y; git commit -qm more; git switch -q main; strawpot merge s; cat x y");
    world.assert_nothing_left();
}

#[test]
fn on_a_detached_head_the_work_stays_on_its_branch() {
    let world = World::new();
    world.sh("git switch -q --detach");
    world.start("--name s --merge-strategy merge", "echo x > x").exits(0).says("no branch to land on");
    world.run("strawpot merge s").exits(2).says("--into");
    assert_eq!(world.sh("strawpot merge s --into main; git show main:x"), "x");
}

#[test]
fn latest_follows_the_work_unless_it_is_the_users() {
    let world = World::new();
    world.keep("a", "echo a > x");
    world.keep("b", "echo b > x");
    assert_eq!(world.sh("git show strawpot/latest:x; git switch -q strawpot/latest"), "b");
    world.start("--base main", "echo c > x").exits(0);
    assert_eq!(world.sh("git show strawpot/latest:x; git status --short; git switch -q main; git branch -qf strawpot/latest main"), "b");
    world.keep("d", "echo d > x");
    assert_eq!(world.sh("git rev-parse strawpot/latest"), world.sh("git rev-parse main"));
}

#[test]
fn the_branch_follows_its_template() {
    let world = World::new();
    world.configure("[session]\nbranch_template = 'ai/{base}/{role}-{session_id}'");
    world
        .start(
            "--name s --role implementer",
            r#"test "$(git branch --show-current)" = "$STRAWPOT_BRANCH"; echo x > x"#,
        )
        .exits(0);
    assert_eq!(world.sh("git show ai/main/implementer-s:x"), "x");
}

#[test]
fn config_hooks_and_stash_are_untouched() {
    let world = World::new();
    world.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main; echo s >> f; git stash -q");
    world.configure("[session]\npr_command = 'true'");
    let state = "cat .git/config; ls -l .git/hooks .git/info; git stash list; git rev-parse refs/stash";
    let before = world.sh(state);
    for strategy in ["ask", "merge", "squash", "rebase", "local", "pr", "auto", "branch", "discard"] {
        world
            .start(
                &format!("--base origin/main --merge-strategy {strategy}"),
                &format!("echo x > {strategy}"),
            )
            .exits(0);
    }
    assert_eq!(world.sh(state), before);
}

#[test]
fn a_hooks_variables_do_not_lead_the_agent_to_the_project() {
    let world = World::new();
    let before = world.checkout();
    world.sh("GIT_DIR=$PWD/.git GIT_WORK_TREE=$PWD GIT_INDEX_FILE=$PWD/.git/index strawpot start --name s -- sh -ec 'echo x > x; git add x; git commit -qm own'");
    assert_eq!((world.checkout(), world.sh("git log -1 --format=%s strawpot/s")), (before, "own".to_owned()));
}

#[test]
fn modes_and_flags_that_only_the_index_knows_survive() {
    let world = World::new();
    world.sh("git config core.fileMode false; git update-index --assume-unchanged f; set-line f 1 mine");
    world
        .start(
            "--merge-strategy merge",
            "set-line f 9 agent; git add --chmod=+x f; git commit -qm executable",
        )
        .exits(0);
    assert_eq!(
        world.sh("git ls-tree main f | cut -c1-6; git ls-files -v f; sed -n '1p;9p' f"),
        "100755\nh f\nmine\nagent"
    );
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_captured() {
    let world = World::new();
    for round in 0..6 {
        let agent = format!(
            "cp -p f $SIGNALS/was; printf {round} | dd of=f bs=1 seek=12 conv=notrunc 2> /dev/null; touch -r $SIGNALS/was f"
        );
        world.start("--merge-strategy merge", &agent).exits(0);
        assert_eq!(world.sh("git show main:f | sed -n 7p; git diff-files --name-only"), round.to_string());
    }
}

#[test]
fn an_agent_that_rewrites_the_base_or_works_on_the_target_is_reported() {
    let world = World::new();
    world.sh("echo x > x; git add x; git commit -qm x");
    world
        .start("--merge-strategy merge", "git rm -q x; echo y > y; git add y; git commit -q --amend -m y")
        .exits(0)
        .says("rewrote or dropped 1 commit of its base");
    world.sh("git branch other");
    world
        .start("--into other --merge-strategy merge", "git switch -q other; git commit -q --allow-empty -m z")
        .exits(0)
        .says("switched to other itself");
}

#[test]
fn merging_a_landed_session_does_as_asked_or_says_why_not() {
    let world = World::new();
    world.start("--name reset --merge-strategy squash", "echo x > x").exits(0);
    world.run("strawpot merge reset").exits(0).says("already landed");
    assert_eq!(world.sh("git reset -q --hard HEAD^; strawpot merge reset; git show main:x"), "x");
    world.assert_nothing_left();

    world.start("--name local --merge-strategy local", "echo y > y").exits(0);
    for flags in ["--merge-strategy squash", "--into other"] {
        world.run(&format!("git branch -f other; strawpot merge local {flags}")).exits(2).says("undo local");
    }
}

#[test]
fn markers_of_a_paused_merge_do_not_land_from_a_new_environment() {
    for loses_it in ["strawpot discard s --force", r#"rm -rf "$(strawpot path s)""#] {
        let world = World::new();
        world.sh("git switch -qc side; set-line f 5 side; git commit -qam side; git switch -q main");
        let agent = "set-line f 5 agent; git commit -qam agent; git merge side || true";
        world.start("--name s --merge-strategy merge", agent).exits(3);
        world.run(&format!("{loses_it}; strawpot resume s -- true")).exits(3).says("conflict markers in f");
        world.sh("strawpot resume s -- sh -c 'seq 11 > f'");
        assert_eq!(world.sh("git log -p main | grep -c '<<<<<<<' || true; tail -n 1 f"), "0\n11");
    }
}
