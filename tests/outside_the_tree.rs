//! Work and state that no commit of the session holds: git directories, hooks, config, copies and processes.

use crate::support::{World, has, private_isolations};

fn isolations() -> Vec<&'static str> {
    [vec!["worktree"], private_isolations()].concat()
}

#[test]
fn annexed_content_holds_the_session() {
    for isolation in private_isolations().into_iter().filter(|_| has("git-annex")) {
        let world = World::new();
        if world.uses_reftable() {
            // This git-annex reads refs as files.
            return;
        }
        world.sh("git annex init -q");
        let flags = format!("--isolation {isolation} --merge-strategy merge");
        world.start(&flags, "echo x > x").exits(0);
        world
            .start(
                &format!("--name s {flags}"),
                "git annex init -q; echo data > big; git annex add -q big; git commit -qm big",
            )
            .exits(3)
            .says(".git/annex");
        world.run("test ! -L big; strawpot discard s").exits(3);
        assert_eq!(world.sh("strawpot exec s -- cat big; strawpot discard --force s"), "data");
    }
}

#[test]
fn a_tools_data_holds_the_session_and_its_refs_come_home() {
    for isolation in isolations() {
        let world = World::new();
        let flags = format!("--isolation {isolation} --merge-strategy merge");
        world
            .start(&flags, "cd $(git rev-parse --git-dir); mkdir tool; echo data > tool/store")
            .exits(3)
            .says(".git/tool");
        world
            .start(
                &flags,
                "git notes add -m remark; git gc -q; git bisect start; git bisect reset; echo x > x",
            )
            .exits(0);
        assert!(world.sh("git log --all -p").contains("+remark"), "{isolation}");
        world.configure(
            "session.setup = 'cd $(git rev-parse --git-dir); mkdir tool; echo settings > tool/settings'",
        );
        world.start(&flags, "echo y > y").exits(0);
        world.start(&flags, "echo data > $(git rev-parse --git-dir)/tool/store").exits(3);
    }
}

#[test]
fn only_ciphertext_is_committed_under_git_crypt() {
    for isolation in isolations().into_iter().filter(|_| has("git-crypt")) {
        let world = World::new();
        world.sh("git crypt init; echo '*.key filter=git-crypt diff=git-crypt' > .gitattributes; echo plain > a.key; git add -A; git commit -qm key");
        let flags = format!("--isolation {isolation} --merge-strategy merge --verify 'grep plain b.key'");
        world.start(&flags, "grep plain a.key; echo plain-b > b.key; git add b.key; git commit -qm b; echo plain-more >> a.key").exits(0);
        world.start(&flags, "grep plain-more a.key; test -z \"$(git status --short)\"").exits(0);
        assert_eq!(world.sh("cat a.key b.key; git status --short"), "plain\nplain-more\nplain-b");
        assert_eq!(world.sh("git cat-file --batch-all-objects --batch | grep -ac plain || true"), "0");
        world.assert_nothing_left();
    }
}

#[test]
fn hooks_in_an_ignored_folder_run_and_missing_ones_are_announced() {
    for isolation in isolations() {
        let world = World::new();
        let install = |folder: &str| {
            world.sh(&format!(
                "mkdir -p {folder}; printf '#!/bin/sh\\necho refused >&2; exit 1' > {folder}/pre-commit; chmod +x {folder}/*; git config core.hooksPath {folder}"
            ))
        };
        let commit = || {
            world.start(
                &format!("--isolation {isolation} --merge-strategy merge"),
                "git commit -q --allow-empty -m x",
            )
        };
        install(".husky/_");
        world.write(".husky/_/.gitignore", "*\n");
        commit().exits(4).says("refused");
        install("untracked");
        commit().exits(0).says("hooks do not run on the session's own commits: pre-commit");
    }
}

#[test]
fn changes_to_shared_hooks_and_config_are_named() {
    let world = World::new();
    let quiet = world.start("", "git config branch.other.remote origin; echo x > x").exits(0);
    assert!(!quiet.stderr.contains("hooks"), "{}", quiet.stderr);
    world.configure(r##"session.setup = 'printf "#!/bin/sh\nexec $PWD/lint" > $(git rev-parse --git-path hooks)/pre-commit'"##);
    let ran = world.start(
        "--name s",
        "git config user.email agent@example.com; git config url.https://me:secret@host.example/.insteadOf x",
    );
    ran.exits(0)
        .says("will fail without it: .git/hooks/pre-commit")
        .says("changed during the session: url.*.insteadof, user.email");
    world.sh("! grep -r me:secret ~/.strawpot/sessions/*/s --include '*shared*' --include 'events*'");
}

#[test]
fn an_included_link_becomes_the_sessions_own_copy() {
    for isolation in isolations() {
        let world = World::new();
        world.sh("echo beside > ../env; ln -s ../env .env; mkdir notes; ln -s ../../env notes/far; ln -s $PWD/../env notes/full; ln -s ../f notes/near
            mkdir -p ../kit; ln -s ../env ../kit/env; ln -s ../kit ../kit/loop; ln -s ../../kit notes/kit
            printf '.env\\nnotes\\n' > .worktreeinclude");
        let agent = "cat .env notes/far notes/full; grep -q beside notes/kit/env || exit 1; test -L notes/near; echo changed | tee .env notes/full > /dev/null";
        assert_eq!(
            world.start(&format!("--isolation {isolation}"), agent).exits(0).stdout,
            "beside\nbeside\nbeside\n"
        );
        assert_eq!(world.sh("cat ../env"), "beside");
    }
}

#[test]
fn other_worktrees_in_an_included_folder_are_skipped() {
    for isolation in isolations() {
        let world = World::new();
        world.sh("echo .claude/ | tee -a .gitignore > .worktreeinclude; git add -A; git commit -qm claude
            git worktree add -q .claude/worktrees/other; echo '{}' > .claude/settings.json; echo n > .claude/worktrees/note");
        let ran = world.start(&format!("--isolation {isolation}"), "find .claude -type f | sort").exits(0);
        assert_eq!(
            ran.says(".claude/worktrees/other is not copied").stdout,
            ".claude/settings.json\n.claude/worktrees/note\n"
        );
    }
}

#[test]
fn an_agent_gets_its_own_local_files() {
    let world = World::new();
    world.sh("printf '%s\\n' '*.local.md' AGENTS.override.md .claude/ >> .gitignore; git commit -qam ignore; mkdir .claude node_modules
        for file in CLAUDE.local.md pkg/a/CLAUDE.local.md node_modules/CLAUDE.local.md AGENTS.override.md .claude/other; do echo mine > $file; done
        echo '{}' > .claude/settings.local.json");
    let list = "git add -Af; git commit -qm all; git diff --name-only HEAD~ | xargs";
    for (agent, files) in [
        ("claude", ".claude/settings.local.json CLAUDE.local.md pkg/a/CLAUDE.local.md\n"),
        ("codex", "AGENTS.override.md\n"),
    ] {
        world.install(agent, list);
        let ran = world.run(&format!("strawpot start --agent {agent} --task Look --merge-strategy merge"));
        assert_eq!(ran.exits(0).says("changed nothing").stdout, files);
    }
    world.sh("cd $(strawpot create); test -e CLAUDE.local.md; test -e AGENTS.override.md");
}

#[test]
fn the_summary_names_the_processes_that_had_to_be_stopped() {
    let world = World::new();
    assert!(!world.start("", "echo x > x").exits(0).stderr.contains("stopped"));
    world
        .start(
            "--name s --merge-strategy merge",
            "sleep 600 & until ps -o comm= -p $! | grep -q sleep; do :; done",
        )
        .exits(0)
        .says("Still running, and stopped: sleep (pid");
    assert_eq!(world.show("s")["warnings"].as_array().unwrap().len(), 1);
}

#[test]
fn a_sparse_session_leaves_the_projects_config_as_it_was() {
    let world = World::new();
    let config = || world.sh("git config --local --list | sort");
    let before = config();
    world.sh("strawpot create --name one --sparse pkg/a; strawpot create --name two --sparse pkg/b; strawpot discard one");
    world.sh("strawpot exec two -- git sparse-checkout list | grep pkg/b; strawpot discard two");
    assert_eq!(config(), before);
    world.assert_nothing_left();

    world.sh("git clone -q --bare . ../bare; cd ../bare; git config --local --list | sort > ../before
        strawpot start --sparse pkg/a -- true; git config --local --list | sort | cmp - ../before; test $(git rev-parse --is-bare-repository) = true");
    world.sh(
        "strawpot create --name s --sparse pkg/a; git config --worktree user.name Mine; strawpot discard s",
    );
    assert_eq!(world.sh("git config user.name"), "Mine");
}

#[test]
fn a_landing_that_moves_a_submodule_says_how_to_follow() {
    let world = World::new();
    world.sh("git init -q ../lib; cd ../lib; git commit -q --allow-empty -m one; git commit -q --allow-empty -m two; cd -
        git submodule add -q ../lib lib; git commit -qm lib");
    assert!(!world.start("--merge-strategy merge", "echo x > x").exits(0).stderr.contains("submodule"));
    world
        .start("--merge-strategy merge", "git -C lib checkout -q HEAD~")
        .exits(0)
        .says("git submodule update");
    assert_eq!(world.sh("git submodule update -q; git status --short"), "");
    world.run("strawpot undo").exits(0).says("git submodule update");
}

#[test]
fn work_that_crossed_over_through_the_stash_is_named_on_both_sides() {
    let world = World::new();
    let first = world.spawn("--name a", "echo a > a; git stash -qu; signal a; await b; git stash pop -q");
    let second = world
        .spawn("--name b", "await a; echo b > b; git stash -qu; signal b; await ended; git stash pop -q");
    first
        .finish()
        .exits(0)
        .says("someone else put in the stash, which all worktrees share: b")
        .says("not part of its own: a");
    world.signal("ended");
    second.finish().exits(0).says("someone else put in the stash, which all worktrees share: a");

    let alone = world.start("", "git switch -qc own; echo c > c; git stash -qu; git stash pop -q").exits(0);
    assert!(!alone.stderr.contains("stash"), "{}", alone.stderr);
    world.sh("set-line f 1 mine; git stash -q");
    world.start("", "git stash -q; git stash pop -q").exits(0).says("someone else put in the stash");
}
