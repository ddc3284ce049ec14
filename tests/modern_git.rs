//! git as it is today, and repositories as people configure them.

use std::os::unix::fs::MetadataExt;

use crate::support::{World, has, private_isolations, skip};

/// A world with git 2.54 or newer.
fn recent(prepare: impl FnOnce(&World)) -> Option<World> {
    let world = World::bare();
    world.with_recent_git().then(|| prepare(&world)).map(|()| world)
}

fn with_reftable() -> Option<World> {
    recent(|world| world.init("--ref-format=reftable"))
}

#[test]
fn a_detached_commit_is_saved_under_reftable() {
    let Some(world) = with_reftable() else { return };
    world
        .keep("s", "git switch -q --detach; echo x > x; git add x; git commit -qm detached; git switch -q -");
    assert_eq!(world.sh(&format!("git show {}:x", world.show("s")["saved_refs"][0])), "x");
}

#[test]
fn hooks_in_the_config_are_treated_as_hook_files_are() {
    let Some(world) = recent(|world| world.init("")) else { return };
    for event in ["reference-transaction", "post-index-change", "post-checkout"] {
        world.sh(&format!("git config hook.on-{event}.event {event}; git config hook.on-{event}.command 'echo {event} >> $SIGNALS/fired #'"));
    }
    world.start("--merge-strategy merge", "echo x > x").exits(0);
    world.sh("strawpot undo; strawpot start --sparse pkg/a -- true");
    assert_eq!(world.sh("cat $SIGNALS/fired"), "post-checkout\npost-checkout");
}

#[test]
fn other_refs_can_move_while_a_landing_writes_its_files_under_reftable() {
    let Some(world) = with_reftable() else { return };
    world.sh("git worktree add -q ../other");
    world.keep("s", "echo x > x");
    // Just after the files are in place, and before the index is.
    let git = world.sh("command -v git");
    world.install(
        "git",
        &format!(
            r#"if [ -e "{0}/x" ] && mkdir "$SIGNALS/midway" 2> /dev/null; then
                env -i HOME="$HOME" {git} -C "{0}/../other" commit -q --allow-empty -m meanwhile < /dev/null >&2
            fi; exec {git} "$@""#,
            world.project.display()
        ),
    );
    assert_eq!(world.sh("strawpot merge s; git log -1 --format=%s other"), "meanwhile");
}

#[test]
fn a_shared_repository_stays_open_to_its_group() {
    let world = World::bare();
    world.init("--shared=group");
    let closed =
        "find .git ! -type l \\( -type d ! -perm -2070 -o -type f ! -perm -040 \\) ! -name '*.sample'";
    let before = world.sh(closed);
    world.sh("umask 077; strawpot create --name open; strawpot create --name narrow --sparse pkg/a
        strawpot start --name s -- sh -c 'set-line f 1 agent'; set-line f 9 mine; git commit -qam mine; strawpot sessions");
    assert!(world.run("umask 077; exec env STRAWPOT_KILL_AT=swap:1 strawpot merge s").was_killed());
    assert_eq!(
        world.sh(&format!(
            "{closed} | grep -v -e /strawpot-landing/ -e COMMIT_EDITMSG -e strawpot-folders -e /info/sparse || true"
        )),
        before
    );
    assert_eq!(world.project.join(".git/strawpot-landing.owner").metadata().unwrap().mode() & 0o060, 0o060);
}

#[test]
fn the_agent_commits_with_the_identity_that_the_project_has_by_its_place() {
    for isolation in [vec!["worktree"], private_isolations()].concat() {
        for condition in ["worktree:$PWD", "worktree:$PWD/", "gitdir:$PWD/.git", "onbranch:main"] {
            let Some(world) = recent(|world| world.init("")) else { return };
            world.sh(&format!("git config -f ~/work user.email work@example.com; git config --global \"includeIf.{condition}.path\" ~/work"));
            let expected = world.sh("git config user.email");
            let agent = "git commit -q --allow-empty -m own; echo x > x; git init -q $TMPDIR/other; git -C $TMPDIR/other switch -qc other; git -C $TMPDIR/other config user.email";
            let ran = world.start(&format!("--isolation {isolation} --merge-strategy merge"), agent).exits(0);
            assert_eq!(ran.stdout, "user@example.com\n", "another repository has its own");
            assert_eq!(
                world.sh("git log -2 --format='%ae%n%ce' | uniq"),
                expected,
                "{isolation}, {condition}"
            );
        }
    }
}

#[test]
fn fresh_is_the_present_default_branch_of_the_remote_that_the_user_follows() {
    for clone in ["", "--single-branch"] {
        let world = World::new();
        world.sh(&format!(
            "git clone -q {clone} . ../clone; git branch -m trunk; echo new > new; git add new; git commit -qm new
            cd ../clone; strawpot start --base fresh -- test -e new"
        ));
        world.sh("git clone -q --bare . ../fork; echo newer > new; git commit -qam newer
            cd ../clone; git remote rename origin upstream; git remote add origin ../fork; git switch -qc topic; git push -qu origin topic
            strawpot start --base fresh -- grep newer new");
    }
}

#[test]
fn local_needs_no_branch() {
    let world = World::new();
    world.sh("git switch -q --detach");
    let ran = world.start("--merge-strategy local", "echo x > x").exits(0);
    assert!(!ran.stderr.contains("no branch"), "{}", ran.stderr);
    world.keep("s", "set-line f 1 agent");
    world.start("--name dirty --base dirty", "cat x > y").exits(0);
    // Beside Jujutsu, HEAD also moves all the time.
    world.sh("set-line f 9 mine; git commit -qam mine");
    world.run("strawpot merge s").exits(2);
    assert_eq!(world.sh("strawpot merge s --merge-strategy local --verify 'grep mine f'; strawpot merge dirty; git status --short"), " M f\n?? x\n?? y");
    assert_eq!(world.sh("strawpot undo s; git status --short; git branch --show-current"), "?? x\n?? y");
}

/// Unmounts the project when dropped.
struct CaseBlind(World);

impl Drop for CaseBlind {
    fn drop(&mut self) {
        let _ = self.0.command("umount").current_dir("/").arg("-l").arg(&self.0.project).status();
    }
}

#[test]
fn a_rename_that_changes_only_case_lands_on_a_disk_that_ignores_case() {
    if !has("mkfs.exfat") || !has("mount.exfat-fuse") {
        return;
    }
    let CaseBlind(world) = &CaseBlind(World::bare());
    // The git directory stays on a disk that has all that git needs.
    let mount = "cd ..; truncate -s 16M image; mkfs.exfat image; mount -t exfat-fuse -o loop image project";
    if !world.run(mount).status.success() {
        return skip("the right to mount a disk image");
    }
    world.sh("git init -q --separate-git-dir ../git; git config core.ignoreCase true; git config core.fileMode false
        mkdir Docs; seq 10 > Readme.md; echo d > Docs/page; git add -A; git commit -qm first");
    world.keep("s", "git mv Readme.md README.md; git mv Docs docs");
    world.sh("set-line Readme.md 1 mine");
    assert_eq!(world.run("strawpot sessions --json").json()[0]["conflicts_with_edits"].to_string(), "[]");
    let state = "ls | xargs; git ls-files | xargs; head -n 1 readme.md";
    assert_eq!(world.sh(&format!("strawpot merge s; {state}")), "README.md docs\nREADME.md docs/page\nmine");
    assert_eq!(world.sh(&format!("strawpot undo s; {state}")), "Docs Readme.md\nDocs/page Readme.md\nmine");

    // The session's own folder may ignore case too, and still answer to the old name.
    world
        .start("--merge-strategy merge", "git mv Readme.md README.md; ln README.md Readme.md; ln .git .GIT")
        .exits(0);
    assert_eq!(world.sh("git ls-files | xargs"), "Docs/page README.md");
}

#[test]
fn refs_can_be_stored_outside_the_git_directory() {
    for format in ["files", "reftable"] {
        let Some(world) = recent(|_| {}) else { return };
        world.sh(&format!(
            "mkdir ../refs; GIT_REFERENCE_BACKEND={format}://$HOME/../refs git init -q
            mkdir pkg; seq 10 | tee f > pkg/file; git add -A; git commit -qm first"
        ));
        let agent = "set-line f 1 own; git commit -qam own; git switch -q --detach; git commit -q --allow-empty -m stray; git switch -q -; echo x > x";
        world
            .start("--name s --merge-strategy merge --verify 'git status'", agent)
            .exits(0)
            .says("Other commits");
        assert_eq!(world.sh("head -n 1 f; strawpot undo; git status --short; test ! -e x"), "own");
        for flags in ["--sparse pkg".to_owned()]
            .into_iter()
            .chain(private_isolations().iter().map(|name| format!("--isolation {name}")))
        {
            world
                .start(&format!("{flags} --merge-strategy merge"), "echo more >> f; git commit -qam more")
                .exits(0)
                .says("Landed");
        }
        world.sh("strawpot discard s; test ! -e ../refs/worktrees");
        world.assert_nothing_left();
    }
}

#[test]
fn files_that_the_agent_renormalized_stay_so() {
    let world = World::new();
    world.sh(r"printf '%s\r\n' 1 2 3 4 5 6 | tee f > g; git add -A; git commit -qm crlf; git config merge.renormalize true");
    world.keep(
        "s",
        "echo '* text=auto' > .gitattributes; git add --renormalize .; git add -A; git commit -qm normal",
    );
    world.sh("sed s/6/x/ g > new; mv new g; git commit -qam mine; strawpot merge s");
    assert_eq!(world.sh(r"git show HEAD:f HEAD:g | tr '\r\n' 'R '"), "1 2 3 4 5 6 1 2 3 4 5 x");
}

#[test]
fn an_agents_commit_starts_no_maintenance_that_would_be_stopped_halfway() {
    let Some(world) = recent(|world| world.init("")) else { return };
    world.sh("git config --global maintenance.autoDetach true");
    let ran = world.start("", "GIT_TRACE=1 git commit -q --allow-empty -m own 2>&1").exits(0);
    assert!(ran.stdout.contains("git commit") && !ran.stdout.contains("maintenance"), "{}", ran.stdout);
}

#[test]
fn the_agents_git_keeps_the_users_settings_and_needs_no_variable_that_looks_like_a_secret() {
    let world = World::bare();
    let agent = "env | grep -i -e key -e token -e secret; git config core.fsync; git config my.setting";
    let script = r#"mkdir "it's [a] *"; cd it*; git init -q; git commit -q --allow-empty -m first
        git -c my.setting=kept -c 'alias.run=!strawpot start -- sh -c' run "$1""#;
    assert_eq!(
        world.spawn_with(script, &[agent]).finish().exits(0).stdout,
        "loose-object,reference,index\nkept\n"
    );
}
