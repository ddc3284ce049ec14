use crate::support::{Tmux, World, poll};

#[test]
fn watch_shows_and_steers_sessions() {
    let world = World::new();
    world.run("strawpot watch").exits(2).says("needs a terminal");
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot watch; echo code=$?");
    terminal.expect("No sessions yet");

    world
        .start(
            "--name gated --verify 'await pass' --task 'Wait at the gate'",
            r"printf 'from \033]0;title\007gated\n'; set-line f 1 gated",
        )
        .exits(0);
    world.start("--detach --name busy", "echo from busy; set-line f 1 busy; await never").exits(0);
    terminal.expect("conflicts: busy");
    terminal.expect("from gated");
    terminal.press("Tab");
    terminal.expect("+gated");
    terminal.press("m");
    terminal.expect("Merge gated? [y/N]");
    assert_eq!(world.state("gated"), "kept/requested");
    terminal.press("y");
    terminal.expect("Landing queue: main ← gated");
    world.signal("pass");
    terminal.expect("Landed gated");
    terminal.expect("conflicts: main");
    assert_eq!(world.sh("head -n 1 f"), "gated");

    terminal.expect("+busy");
    terminal.press("s");
    terminal.expect("Kept busy (interrupted)");
    for answer in ["n", "y"] {
        assert_eq!(world.state("busy"), "kept/interrupted");
        terminal.press("d");
        terminal.expect("Discard busy? [y/N]");
        terminal.press(answer);
        poll("the question to go", || !terminal.screen().contains("[y/N]"));
    }
    terminal.expect("No sessions yet");
    assert_eq!(world.state("busy"), "discarded");

    world.configure("[agents.chat]\ncommand = ['sh', '-c', 'echo hello; read -r line']");
    world.sh("strawpot start --detach --name chat --agent chat");
    terminal.expect("> chat");
    terminal.press("a");
    terminal.expect("Ctrl-Q leaves it running");
    terminal.enter("bye");
    terminal.expect("c clear");
    terminal.press("c");
    terminal.expect("No sessions yet");
    terminal.press("q");
    terminal.expect("code=0");
}

#[test]
fn watch_starts_answers_and_mends_a_session_and_opens_a_shell_in_it() {
    let world = World::new();
    world.configure("agent = 'bot'\nagents.bot.task_command = ['bot']\nsession.verify = 'test -e fixed'\nsession.merge_strategy = 'merge'");
    let bot = r#"case $STRAWPOT_TASK in
        'Paint it') report '{"last_message": "Which colour?", "usage": {"cost_usd": 0.25}}';;
        *land*) touch fixed;;
        *) printf %s "$STRAWPOT_TASK" > colour;;
    esac"#;
    world.install("bot", bot);
    world.start("--detach --name busy", "await never").exits(0);
    let Some(terminal) = Tmux::open(&world) else { return };
    let first_row =
        || terminal.screen().lines().skip_while(|row| !row.contains("SESSION")).nth(1).map(str::to_owned);
    let expect_first = |cells: &str| {
        poll(cells, || {
            first_row()
                .is_some_and(|row| row.split_whitespace().collect::<Vec<_>>().join(" ").contains(cells))
        })
    };
    terminal.enter("strawpot watch");
    expect_first("busy running");
    terminal.press("n");
    terminal.enter("Paint it");
    expect_first("paint replied bot $0.25");
    expect_first("Which colour?");

    terminal.press("Up");
    terminal.press("r");
    terminal.tmux(&["set-buffer", "dark\nqq", ";", "paste-buffer", "-p"]);
    terminal.expect(r"Reply to paint: dark\nqq");
    terminal.press("Enter");
    expect_first("paint failed (verify)");

    terminal.press("o");
    poll("the shell", || world.show("paint")["agents"][2]["running"] == true);
    terminal.enter("touch by-hand; exit");
    terminal.expect("f fix");
    terminal.press("f");
    expect_first("paint landed");
    assert_eq!(
        world.sh("git diff --name-only HEAD~; cat colour; strawpot stop busy"),
        "by-hand\ncolour\nfixed\ndark\nqq"
    );
}

#[test]
fn a_reply_that_was_refused_is_offered_again_only_for_its_own_session() {
    let world = World::new();
    world.install("gone", "touch a");
    world.sh("strawpot start --name s -- gone; rm $(command -v gone)");
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot watch");
    terminal.expect("r reply");
    terminal.press("r");
    terminal.enter("my words");
    terminal.expect("There is no program named");
    terminal.press("n");
    terminal.expect("Task (none");
    assert!(!terminal.screen().contains("my words"));
    terminal.press("C-c");
    terminal.press("r");
    terminal.expect("Reply to s: my words");
}

#[test]
fn a_wide_terminal_shows_an_agents_screen_beside_the_list() {
    let world = World::new();
    world.install(
        "draw",
        r"printf 'gone\033[H\033[K\033[2;3HDo\033[Cyou\033[Cwant\033[Cto\033[Cproceed?'; await never",
    );
    let Some(terminal) = Tmux::open(&world) else { return };
    world.sh("strawpot start --detach --interactive --name s -- draw");
    terminal.tmux(&["resize-window", "-x", "180"]);
    terminal.enter("strawpot watch");
    poll("the screen", || {
        terminal.screen().lines().any(|row| row.contains("> s ") && row.contains("  Do you want to proceed?"))
    });
    assert!(!terminal.screen().contains("gone"));
    world.sh("strawpot stop s");
}

#[test]
fn a_forecast_conflict_names_its_rival_and_can_be_fixed_before_any_merge() {
    let world = World::new();
    let agent = r#"seq 10 > f; set-line f 1 "${STRAWPOT_FIX:-$STRAWPOT_TASK}""#;
    world.start("--task 'Paint red'", agent).exits(0);
    world.start("--task 'Paint blue'", agent).exits(0);
    world.run("strawpot sessions").says_on_stdout("conflicts with paint-blue");
    world.run("strawpot diff blue").exits(2).says("Did you mean `paint-blue`");
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot watch");
    terminal.expect("Would conflict with paint-blue");
    world.sh("strawpot land paint-blue");
    terminal.expect("f fix");
    terminal.press("f");
    terminal.expect("Handed paint-red back");
    assert!(world.sh("strawpot wait paint-red; strawpot diff paint-red").contains("-Paint blue\n+conflict"));
}
