//! Landing in a repository whose `.gitattributes` name filters, line endings and merge drivers.

use crate::support::World;

#[test]
fn line_endings_and_filters_apply_as_in_a_checkout() {
    let world = World::new();
    world.sh(r#"git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
        printf 'f text eol=crlf\n*.rot filter=rot\n' > .gitattributes; git add .; git commit -qm attributes; rm f; git checkout f; set-line f 1 'mine\r'"#);
    world.start("--merge-strategy squash", r"set-line f 9 'agent\r'; echo hello > a.rot").exits(0);
    assert_eq!(world.sh("sed -n '1p;9p' f; cat a.rot; git show main:a.rot; git show main:f | sed -n 9p; git status --short"), "mine\r\nagent\r\nhello\nuryyb\nagent\n M f");
}

#[test]
fn what_a_clean_filter_hides_from_git_stays_in_the_users_file() {
    for strategy in ["merge", "local"] {
        let world = World::new();
        world.sh("git config filter.strip.clean 'grep -v secret'; echo 'f filter=strip' > .gitattributes
            git add .; git commit -qm attributes; sed '2a\\\nsecret' f > g; mv g f");
        let flags = format!("--merge-strategy {strategy}");
        world.start(&flags, "set-line f 9 agent").exits(0);
        assert_eq!(world.sh("sed -n '3p;10p' f"), "secret\nagent");
        assert_eq!(world.sh("strawpot undo; sed -n '3p;10p' f"), "secret\n9");
        let before = world.checkout();
        for agent in ["set-line f 2 beside", "rm f"] {
            world.start(&flags, agent).exits(3).says("conflicts with your checkout in f");
            assert_eq!(world.checkout(), before);
        }
    }
}

#[test]
fn a_merge_driver_never_decides_over_uncommitted_edits() {
    let world = World::new();
    world.sh("git config merge.theirs.driver 'cp %B %A'; echo 'f merge=theirs' > .gitattributes
        git add .; git commit -qm attributes; set-line f 1 mine");
    world.start("--merge-strategy merge", "set-line f 9 agent").exits(0);
    assert_eq!(world.sh("sed -n '1p;9p' f"), "mine\nagent");
    let before = world.checkout();
    world.start("--merge-strategy merge", "set-line f 1 theirs").exits(3).says("your checkout");
    assert_eq!(world.checkout(), before);
}

#[test]
fn new_attributes_apply_to_the_files_that_land_with_them() {
    let world = World::new();
    let agent = r"echo '*.bat text eol=crlf' >> .gitattributes; printf 'run\r\n' > go.bat";
    world.start("--merge-strategy merge", agent).exits(0);
    assert_eq!(world.sh("cat go.bat; echo .; git status --short"), "run\r\n.");

    let agent = r"echo '*.cmd text eol=crlf' >> .gitattributes; printf 'run\r\n' > go.cmd";
    world.start("--merge-strategy merge", agent).exits(0);
    // An older git cannot be told which attributes to use; docs/safety.md has this limit.
    let can_be_told = world.run("git --attr-source=HEAD status").status.success();
    let expected = if can_be_told { "run\r\n." } else { "run\n." };
    assert_eq!(world.sh("cat go.cmd; echo .; git diff --name-only"), expected);
}

#[test]
fn the_users_uncommitted_attributes_still_apply_when_others_land() {
    let world = World::new();
    world.sh("echo 'file eol=crlf' > pkg/a/.gitattributes");
    world
        .start("--merge-strategy merge", "echo '*.png binary' > .gitattributes; echo new > pkg/a/file")
        .exits(0);
    assert_eq!(world.sh("cat pkg/a/file; echo ."), "new\r\n.");
}

#[test]
fn config_that_only_the_projects_path_includes_holds_in_sessions() {
    for isolation in ["worktree"].into_iter().chain(crate::support::private_isolations()) {
        let world = World::new();
        world.write(world.home.join("ignore"), "*.secret");
        world.sh(r#"git config --global "includeIf.gitdir:$PWD/.path" '~/work'
            git config --global "includeIf.gitdir:/elsewhere/.path" '~/other'
            git config -f ~/other core.excludesFile /dev/null; git config -f ~/work core.excludesFile '~/ignore'
            for way in clean smudge; do git config -f ~/work filter.rot.$way 'tr a-z n-za-m'; done
            echo 'conf filter=rot' > .gitattributes; echo hello > conf; git add .; git commit -qm conf"#);
        let agent = "echo world >> conf; git commit -qam world; touch pkg/a/key.secret";
        world.start(&format!("--isolation {isolation} --merge-strategy merge"), agent).exits(0);
        assert_eq!(
            world.sh("cat conf; git show main:conf; ls pkg/a"),
            "hello\nworld\nuryyb\njbeyq\nfile",
            "{isolation}"
        );
    }
}
