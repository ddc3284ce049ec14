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
    terminal.expect("No sessions yet");
    terminal.press("q");
    terminal.expect("code=0");
}
