//! `init`, `doctor`, completions and manual pages.

use crate::support::{Tmux, World, has};

#[test]
fn init_fits_the_projects_tools() {
    let package = r#"echo '{"scripts": {"test": "jest"}}' > package.json"#;
    let cases = [
        (
            "touch Cargo.toml Cargo.lock".to_owned(),
            r#"["cargo fetch --locked"] ["cargo test --workspace"] [".env",".env.*","/target"]"#,
        ),
        (format!("{package}; touch package-lock.json"), r#"["npm ci"] ["npm test"] [".env",".env.*"]"#),
        (
            format!("{package}; touch pnpm-lock.yaml"),
            r#"["pnpm install --frozen-lockfile"] ["pnpm test"] [".env",".env.*"]"#,
        ),
        ("echo '{}' > package.json".to_owned(), r#"["npm install --no-package-lock"] [] [".env",".env.*"]"#),
        (
            "echo pytest > pyproject.toml; touch uv.lock go.mod".to_owned(),
            r#"["uv sync --locked","go mod download"] ["uv run pytest","go test ./..."] [".env",".env.*"]"#,
        ),
        ("true".to_owned(), r#"[] [] [".env",".env.*"]"#),
    ];
    for (files, expected) in cases {
        let world = World::new();
        world.sh(&format!("{files}; cd pkg/a; strawpot init"));
        let config = world.run("strawpot config --json").exits(0).json();
        let found = ["session.setup", "session.verify", "worktree.include"]
            .map(|key| config[key]["value"].to_string());
        assert_eq!(found.join(" "), expected);
    }
}

#[test]
fn init_overwrites_nothing_and_trusts_only_what_it_wrote() {
    let world = World::new();
    world.install("go", "echo ran go $1");
    world.sh("touch go.mod; strawpot init; echo '# mine' >> .strawpot/config.toml");
    world.run("strawpot init").exits(2).says("already exists");
    assert_eq!(
        world.sh("tail -n 1 .strawpot/config.toml; git check-ignore .strawpot/config.local.toml"),
        "# mine\n.strawpot/config.local.toml"
    );
    world.start("", "true").exits(0).says("ran go mod");

    world.sh(r#"rm .strawpot/config.toml; echo 'session.teardown = "signal ran"' > .strawpot/config.local.toml; git add -f .strawpot; strawpot init"#);
    world.start("", "true").exits(2).says("trust");
}

#[test]
fn doctor_fails_only_for_what_is_configured() {
    let world = World::new();
    let doctor = |variables: &str| {
        world.run(&format!("DOCKER_HOST=unix://$HOME/no-engine {variables} strawpot doctor | tr -s ' '"))
    };
    world.keep("waiting", "touch work");
    world.write(".strawpot/config.toml", "session.setup = 'make'");
    world.sh("cd ~/.strawpot/worktrees/*; mkdir orphan");
    let report = doctor("").stdout;
    for line in [
        "ok worktree ready, and configured",
        "note docker ",
        "note trust not trusted yet: session.setup",
        "1 session with work waiting",
        "orphan has no record",
    ] {
        assert!(report.contains(line), "{line}: {report}");
    }
    world.run("DOCKER_HOST=unix://$HOME/no-engine strawpot doctor").exits(0);
    let failed = world
        .run("DOCKER_HOST=unix://$HOME/no-engine STRAWPOT_ISOLATION=docker strawpot doctor --json")
        .exits(1)
        .json();
    let docker = failed["checks"].as_array().unwrap().iter().find(|check| check["name"] == "docker").unwrap();
    assert!(failed["ok"] == false && docker["status"] == "fail" && docker["fix"].is_string(), "{failed}");

    world.write(".strawpot/config.toml", "isolatoin = 'none'");
    assert!(world.run("strawpot doctor").exits(2).stdout.contains("Did you mean `isolation`?"));
    assert!(
        world
            .run("cd; DOCKER_HOST=unix://$HOME/no-engine strawpot doctor")
            .exits(1)
            .stdout
            .contains("--isolation none")
    );
}

#[test]
fn each_shell_completes_session_ids() {
    let world = World::new();
    world.keep("alpha-one", "touch work");
    if has("fish") {
        let found = world.sh("fish -c 'strawpot completions fish | source; complete -C \"strawpot merge al\"; complete -C \"strawpot start --role rev\"'");
        assert_eq!(found, "alpha-one\tkept\nreviewer");
        let elsewhere = "cd; fish -c 'strawpot completions fish | source; complete -C \"strawpot -C ../project show al\"'";
        assert_eq!(world.sh(elsewhere), "alpha-one\tkept");
    }
    let setups = [
        ("bash", "source <(strawpot completions bash)"),
        ("zsh", "autoload compinit; compinit -u; source <(strawpot completions zsh)"),
    ];
    let Some(terminal) = Tmux::open(&world) else { return };
    for (shell, setup) in setups.into_iter().filter(|(shell, _)| has(shell)) {
        if shell == "zsh" {
            terminal.enter("exec zsh -f");
        }
        terminal.enter(&format!("{setup}; echo {shell}-$((6 * 7))"));
        terminal.expect(&format!("{shell}-42"));
        terminal.enter(&format!("strawpot path al\t > $SIGNALS/{shell}; signal {shell}-done"));
        world.wait_for(&format!("{shell}-done"));
        assert!(world.sh(&format!("cat $SIGNALS/{shell}")).ends_with("/alpha-one"));
    }
    assert_eq!(terminal.screen().matches("strawpot path alpha-one").count(), 2, "{}", terminal.screen());
}

#[test]
fn there_is_a_manual_page_for_each_command() {
    let world = World::bare();
    world.sh("strawpot man pages; grep -q 'Best of three' pages/strawpot-start.1; test -s pages/strawpot.1 -a ! -e pages/strawpot-supervise.1");
}

#[test]
fn likely_first_mistakes_get_a_way_out() {
    let world = World::new();
    world.run("strawpot start 'fix it'").exits(2).says("--task");
    let first = world.start("--json --name red --merge-strategy merge", "touch red").exits(0).json();
    world.start("--name red", "true").exits(0);
    let undo = format!("strawpot undo {}", first["uid"].as_str().unwrap());
    world.run("strawpot undo red").exits(2).says(&undo);
    world.run(&undo).exits(0).says("Undid red");
    world.run(&undo).exits(2).says("already undone");

    let id = world.start("--json", "touch work").json()["id"].take();
    assert_eq!(world.show(id.as_str().unwrap().rsplit('-').next().unwrap())["id"], id);
    world.configure("[session]\n[session]");
    world.run("strawpot status; strawpot config").exits(2).says("`[session]` is also further up");
}

#[test]
fn init_adds_to_ignore_rules_and_needs_a_checkout() {
    let world = World::new();
    world.write(".strawpot/.gitignore", "scratch");
    assert_eq!(world.sh("strawpot init; cat .strawpot/.gitignore"), "scratch\nconfig.local.toml");
    world.run("git clone -q --bare . ~/bare; strawpot -C ~/bare init").exits(2).says("no checkout");
}

#[test]
fn a_wrong_guess_is_pointed_the_right_way_and_never_at_a_hidden_command() {
    let world = World::new();
    world.run("strawpot send s make it blue").exits(2).says("goes in quotes");
    world.run("strawpot sesions").exits(2).says("'sessions'");
    for (typed, hidden) in [("supervis", "supervise"), ("chore", "chores"), ("serve-lea", "serve-lead")] {
        let refused = world.run(&format!("strawpot {typed}")).exits(2).stderr;
        let completed = world.sh(&format!("STRAWPOT_COMPLETE=fish strawpot -- strawpot {typed}"));
        assert!(!refused.contains(hidden) && completed.is_empty(), "{refused}{completed}");
    }
    assert!(world.sh("STRAWPOT_COMPLETE=fish strawpot -- strawpot sess").starts_with("sessions"));
    world.run("strawpot init").exits(0).says("work lands unchecked");
}

#[test]
fn a_shell_that_stands_in_for_a_missing_agent_says_so() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    world.sh(r#"ln -s "$(command -v git)" "$(dirname "$(command -v await)")""#);
    terminal.enter(r#"PATH=$(dirname "$(command -v await)") strawpot start"#);
    terminal.expect("this is your shell in the session");
    terminal.enter("exit");
    terminal.expect("changed nothing");
}
