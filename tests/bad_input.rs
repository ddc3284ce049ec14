//! One clear message with a way out, and nothing left behind.

use crate::support::{World, poll};

#[track_caller]
fn refused(world: &World, flags: &str, code: i32, message: &str) {
    let ran = world.run(&format!("strawpot start {flags}")).exits(code).says(message);
    assert_eq!(ran.stderr.lines().filter(|line| line.starts_with("error:")).count(), 1, "{}", ran.stderr);
    assert_eq!(world.sh("ls -d ~/.strawpot/sessions/*/* ~/.strawpot/ports/* 2> /dev/null || true; git for-each-ref refs/strawpot 2> /dev/null || true"), "");
}

#[test]
fn outside_a_repository_or_before_the_first_commit() {
    let world = World::bare();
    refused(&world, "-- true", 2, "--isolation none");
    refused(&world, "-C nowhere -- true", 2, "not a folder");
    world.sh("git init -q");
    refused(&world, "-- true", 2, "Make a first commit");
    assert_eq!(world.sh("ls -A ~"), ".gitconfig");
}

#[test]
fn wrong_names_and_values() {
    let world = World::new();
    world.sh("git branch strawpot/taken; head -c 200000 /dev/zero | tr '\\0' x > ~/long");
    let cases = [
        ("--agent claud", "Did you mean `claude`?"),
        ("--role reviewr -- true", "Did you mean `reviewer`?"),
        ("--isolation worktre -- true", "Did you mean `worktree`?"),
        ("--merge-strategy sqash -- true", "squash"),
        ("--base nope -- true", "no revision named \"nope\""),
        ("--base=--all -- true", "no revision"),
        ("--base HEAD:f -- true", "no revision"),
        ("--into mian -- true", "Did you mean `main`?"),
        ("--name ../up -- true", "lower-case letters"),
        ("--name -x -- true", "lower-case letters"),
        ("--name latest -- true", "not `latest`"),
        ("--name taken -- true", "already a branch strawpot/taken"),
        ("--timeout soon -- true", "90s"),
        ("--task-file missing -- true", "no such file"),
        ("--task-file ~/long -- true", "200000 bytes"),
        ("--task ' ' -- true", "empty"),
        ("-- no-such-program", "no program named"),
        ("-- ./no-such-file", "no program named"),
    ];
    for (flags, message) in cases {
        refused(&world, flags, 2, message);
    }
    world.sh("git branch -d strawpot/taken");
    world.assert_nothing_left();
}

#[test]
fn a_git_that_is_too_old() {
    let world = World::new();
    world.install("git", "case $* in *--version) echo git version 2.37.9;; esac");
    refused(&world, "-- true", 1, "2.37.9 is too old: strawpot needs 2.38");
}

#[test]
fn a_home_that_cannot_be_written() {
    let world = World::new();
    world.sh("touch ~/.strawpot");
    refused(&world, "-- true", 1, "STRAWPOT_HOME");
    world.assert_nothing_left();
}

#[test]
fn an_environment_that_cannot_be_made_is_rolled_back() {
    let world = World::new();
    let path = world.start("--name s --json", "true").json()["path"].as_str().unwrap().to_owned();
    world.sh(&format!(
        "STRAWPOT_SESSION__CLEANUP_PERIOD_DAYS=0 strawpot gc; mkdir {path}; echo mine > {path}/file"
    ));
    refused(&world, "--name s -- signal ran", 1, "already exists");
    assert_eq!(world.sh(&format!("cat {path}/file; rm -r {path}")), "mine");

    world.sh("echo 'f filter=broken' > .gitattributes; git add .; git commit -qm filter; git config filter.broken.smudge false; git config filter.broken.required true");
    refused(&world, "--name s -- signal ran", 1, "broken");
    assert!(!world.signalled("ran"));
    world.assert_nothing_left();
}

/// Runs a command that must be refused in a few words. A hang becomes a failure.
#[track_caller]
pub(crate) fn refused_briefly(world: &World, command: &str, message: &str) {
    let _ = std::fs::remove_file(world.home.join("ended"));
    let running = world.spawn_with(
        &format!("strawpot {command} & trap 'kill -s KILL $!' TERM; code=0; wait $! || code=$?; touch ~/ended; exit $code"),
        &[],
    );
    poll(&format!("`{command}` to end"), || world.home.join("ended").exists());
    let ran = running.finish();
    let size = ran.stdout.len() + ran.stderr.len();
    assert!(size < 3000, "`{command}` printed {size} bytes");
    ran.exits(2).says(message);
}

#[test]
fn a_settings_file_that_is_a_pipe_or_a_device_is_refused() {
    let world = World::new();
    world.sh("mkdir -p .strawpot/agents .claude/agents ~/.strawpot ~/.claude");
    let files = [
        "~/.strawpot/config.toml",
        "~/.claude/settings.json",
        ".strawpot/config.toml",
        ".strawpot/config.local.toml",
        ".claude/settings.json",
        ".strawpot/agents/reviewer.md",
        ".claude/agents/reviewer.md",
        ".worktreeinclude",
    ];
    for file in files {
        for make in ["mkfifo", "ln -s /dev/zero"] {
            world.sh(&format!("{make} {file}"));
            refused_briefly(&world, "start --role reviewer -- true", "not a regular file");
            world.sh(&format!("rm {file}"));
        }
    }
    world.sh("ln -s /dev/null .claude/settings.json; strawpot config");
    world.sh("mkfifo pyproject.toml package.json; strawpot init");
}

#[test]
fn a_task_can_come_from_a_pipe() {
    let world = World::new();
    let start = "strawpot start --task-file";
    for script in [
        format!("echo piped | {start} - -- echo {{task}}"),
        format!("echo piped | {start} /dev/fd/3 -- echo {{task}} 3<&0"),
        format!("mkfifo ~/fifo; echo piped > ~/fifo & {start} ~/fifo -- echo {{task}}"),
    ] {
        assert_eq!(world.sh(&script), "piped");
    }
}

#[test]
fn a_huge_key_value_or_name_is_refused_without_being_repeated() {
    let world = World::new();
    let cases = [
        (".strawpot/config.toml", "@ = 1", "config.toml:1: a key is longer"),
        (".strawpot/config.toml", "\n[roles.@]\nprompt = 'x'", "config.toml:2: a key is longer"),
        (".strawpot/config.toml", "teams.t.tasks = [{ @ = 1 }]", "a key is longer"),
        (".strawpot/config.toml", "worktree.base_ref = '@'", "a value is longer"),
        (".strawpot/config.toml", "session.setup = ['@']", "a value is longer"),
        (".claude/settings.json", r#"{"@": {"a": 1}}"#, "a key is longer"),
        (".claude/settings.json", r#"{"cleanupPeriodDays": "@"}"#, "a value is longer"),
        (".claude/agents/reviewer.md", "---\nname: @\n---\n", "larger than 256 KiB"),
        (".worktreeinclude", ".env\n@", ".worktreeinclude:2: a value is longer"),
    ];
    for (file, text, message) in cases {
        world.write(file, text.replace('@', &"k".repeat(3_000_000)));
        refused_briefly(&world, "start --role reviewer -- true", message);
        world.sh(&format!("rm {file}"));
    }
    // Within the limits, and still too long to repeat.
    for (text, message) in
        [("isolation = '@'", "must be one of"), ("agent = '@'", "agent"), ("@ = 1\n@ = 2", "TOML")]
    {
        world.configure(&text.replace('@', &"k".repeat(100_000)));
        refused_briefly(&world, "start --json", message);
    }
    world.configure(
        &(0..4000).map(|number| format!("roles.role-{number}.prompt = 'x'\n")).collect::<String>(),
    );
    refused_briefly(&world, "start --role role-17x -- true", "Did you mean `role-17`?");
}
