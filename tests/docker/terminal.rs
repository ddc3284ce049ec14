//! An interactive agent in a container, at a real terminal.

use super::fixture::{DockerWorld, docker};
use crate::support::{Tmux, World, poll};

/// Runs `strawpot ARGUMENTS` under a shell that would not mend the terminal, and reports on both.
pub(crate) fn enter_checked(terminal: &Tmux, arguments: &str) {
    terminal.enter(&format!(
        r#"clear; sh -c 'modes=$(stty -g); strawpot "$@"; code=$?; [ $modes = $(stty -g) ] && echo "restored $code"' sh {arguments}"#
    ));
}

#[test]
fn keys_size_and_exit_code_pass_through() {
    for transfer in ["bind", "copy"] {
        let Some(world) = DockerWorld::new(&format!("transfer = '{transfer}'")) else { return };
        keys_size_and_exit_code_pass_through_in(&world);
    }
}

pub(crate) fn keys_size_and_exit_code_pass_through_in(world: &World) {
    let Some(terminal) = Tmux::open(world) else { return };
    world.write(
        "agent",
        r#"echo "size $(stty size) $TERM"; trap 'echo got-INT' INT; trap 'echo "size $(stty size)"' WINCH; echo listening
        until [ "$line" = raw ]; do read line; done
        stty raw -echo; printf '\001\002'; printf 'go\r\n'; head -c 3 | od -An -tx1 > keys; stty sane; exit $1"#,
    );
    world.sh("git add agent; git commit -qm agent");
    enter_checked(&terminal, "start --name s --merge-strategy ask -- sh agent 0");
    terminal.expect("size 24 80 xterm-256color");
    terminal.expect("listening");
    terminal.press("C-c");
    terminal.expect("got-INT");
    terminal.tmux(&["resize-window", "-x", "100", "-y", "30"]);
    terminal.expect("size 30 100");
    terminal.enter("raw");
    terminal.expect("go\n");
    ["C-p", "C-q", "C-c"].iter().for_each(|key| terminal.press(key));
    // The answer must reach the question, and not a reader that was left over from the agent.
    terminal.expect("[m/K/v/d]");
    terminal.enter("m");
    terminal.expect("restored 0");
    assert_eq!(world.sh("cat keys"), " 10 11 03");

    world.sh("strawpot create --name s");
    enter_checked(&terminal, "exec s -- sh -c 'exit 7'");
    terminal.expect("restored 7");
    enter_checked(&terminal, "exec s -- missing");
    terminal.expect("restored 1");
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let Some(world) = DockerWorld::new("") else { return };
    let Some(terminal) = Tmux::open(&world) else { return };
    let ways: [(&dyn Fn(), _); 3] = [
        (&|| terminal.press("C-c"), "kept/interrupted"),
        (&|| drop(world.sh("strawpot stop s")), "kept/interrupted"),
        (&|| drop(docker(&["kill", &world.container()])), "kept/crashed"),
    ];
    let is_on_alternate_screen = || terminal.tmux(&["display", "-p", "#{alternate_on}"]).trim() == "1";
    for (end, state) in ways {
        enter_checked(
            &terminal,
            r#"start --name s -- sh -c 'touch work; printf "\033[?1049h"; exec sleep 600'"#,
        );
        poll("the agent", is_on_alternate_screen);
        end();
        poll("the shell", || terminal.screen().lines().any(|line| line.starts_with("restored ")));
        assert!(!is_on_alternate_screen());
        assert_eq!(world.state("s"), state);
        world.sh("strawpot discard s");
    }
}
