//! In a real terminal: job control, prompts and colour.

use crate::support::{Tmux, World, poll};

#[test]
fn ctrl_c_ctrl_z_and_resizing_reach_the_agent_alone() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    world.install(
        "agent",
        r#"trap 'echo got-INT' INT; trap 'echo "size $(stty size)"' WINCH; echo listening
        until [ "$line" = quit ]; do read line && echo "heard $line" | tee -a heard; [ "$line" != suspend ] || { line=; kill -STOP $$; }; done"#,
    );
    terminal.enter("strawpot start --merge-strategy merge -- agent");
    terminal.expect("listening");
    terminal.press("C-c");
    terminal.expect("got-INT");
    terminal.tmux(&["resize-window", "-x", "100", "-y", "30"]);
    terminal.expect("size 30 100");
    for (round, suspend) in
        [(1, &(|| terminal.press("C-z")) as &dyn Fn()), (2, &|| terminal.enter("suspend"))]
    {
        suspend();
        poll("the job to stop", || terminal.screen().matches("Stopped").count() == round);
        terminal.enter(&format!("echo shell-$((100 + {round})); fg; echo code=$?"));
        terminal.expect(&format!("shell-10{round}"));
        terminal.enter(&format!("round-{round}"));
        terminal.expect(&format!("heard round-{round}"));
    }
    terminal.enter("quit");
    terminal.expect("code=0");
    assert_eq!(world.sh("xargs < heard"), "heard round-1 heard suspend heard round-2 heard quit");
}

#[test]
fn an_agent_that_dies_of_ctrl_c_is_kept_and_the_terminal_restored() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("sh -c 'strawpot start --name s --merge-strategy merge -- sh -c \"stty -echo; touch x; signal started; exec sleep 600\"; echo code=$?; stty -a'");
    world.wait_for("started");
    terminal.press("C-c");
    terminal.expect("code=130");
    terminal.expect(" echo ");
    assert_eq!(world.state("s"), "kept/interrupted");
}

#[test]
fn ask_shows_the_changes_and_does_what_it_is_told() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    let mut asked = 0;
    for (name, keys, state) in [
        ("m", &["v", "m"][..], "landed"),
        ("k", &["what", ""], "kept/requested"),
        ("d", &["d"], "discarded"),
        ("c", &["C-c"], "kept/requested"),
    ] {
        terminal.enter(&format!("strawpot start --name {name} -- sh -c 'echo new-line > {name}'"));
        for key in keys {
            asked += 1;
            poll("the question", || terminal.screen().matches("[m/K/v/d]").count() == asked);
            if *key == "C-c" { terminal.press(key) } else { terminal.enter(key) }
        }
        poll("the prompt", || terminal.screen().trim_end().ends_with("ready>"));
        assert_eq!(world.state(name), state);
    }
    assert!(terminal.screen().contains("+new-line") && terminal.screen().contains("m  | 1 +"));
}

#[test]
fn trust_is_asked_for_at_a_terminal_and_remembered() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    world.write(".strawpot/config.toml", "session.setup = ['signal set-up']");
    for (round, answer, code) in [(1, "", 2), (2, "y", 0)] {
        assert!(!world.signalled("set-up"));
        terminal.enter("strawpot start -- true; echo code=$?");
        poll("the question", || terminal.screen().matches("[y/N]").count() == round);
        terminal.enter(answer);
        terminal.expect(&format!("code={code}"));
    }
    world.start("", "true").exits(0);
}

#[test]
fn colour_is_for_terminals_that_want_it_and_slow_steps_show_progress() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    world.sh("echo 'f filter=slow' > .gitattributes; git add .; git commit -qm slow; git config filter.slow.smudge 'await seen; cat'");
    let styled = || terminal.tmux(&["capture-pane", "-p", "-e"]).contains('\x1b');
    terminal.enter("NO_COLOR=1 strawpot start --merge-strategy merge -- touch x; echo code=$?");
    terminal.expect("Checking out files (");
    world.signal("seen");
    terminal.expect("code=0");
    assert!(!styled() && !terminal.screen().contains("Checking out"));
    terminal.enter("strawpot sessions --all");
    terminal.expect("landed");
    assert!(styled());
    assert!(!world.sh("strawpot sessions --all").contains('\x1b'));
}
