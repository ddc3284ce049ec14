//! An interactive agent in a pod, at a real terminal.

use super::fixture::{IMAGE, PodWorld};
use crate::docker::terminal::{enter_checked, keys_size_and_exit_code_pass_through_in};
use crate::support::Tmux;

const WITH_SCRIPT: &str = "kubernetes.image = 'localhost/terminal:1'";
const ECHO: &str =
    r#"start --name s -- sh -c 'while echo listening && read line; do echo "$line" >> heard; done'"#;

#[test]
fn keys_size_and_exit_code_pass_through_either_kind_of_terminal() {
    for image in [&format!("kubernetes.image = '{IMAGE}'"), WITH_SCRIPT] {
        let Some(world) = PodWorld::new(image) else { return };
        keys_size_and_exit_code_pass_through_in(&world);
    }
}

#[test]
fn a_terminal_outlasts_its_connection_and_its_strawpot() {
    let Some(world) = PodWorld::new(WITH_SCRIPT) else { return };
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter(&format!(r#"sh -c 'echo $$ > ../pid; exec strawpot "$@"' sh {ECHO}"#));
    terminal.expect("listening\n");
    world.wait_for_agent_of("s");
    world.namespace.proxy.cut(false);
    terminal.enter("one");
    terminal.expect("one\nlistening");

    world.sh("kill -KILL $(cat ../pid)");
    terminal.expect("Killed");
    enter_checked(&terminal, "attach s");
    terminal.expect("Ctrl-Q leaves it running");
    world.wait_until("s", "unsupervised", false);
    terminal.enter("two");
    terminal.expect("two\nlistening");
    terminal.press("C-d");
    terminal.expect("restored 0");
    assert_eq!(world.sh("cat heard"), "one\ntwo");
}

#[test]
fn a_terminal_that_cannot_be_kept_says_so_and_its_agent_runs_on() {
    let Some(world) = PodWorld::new("") else { return };
    let Some(terminal) = Tmux::open(&world) else { return };
    enter_checked(
        &terminal,
        "start --name s -- sh -c 'echo listening; until [ -e ~/end ]; do sleep 0.1; done; touch work'",
    );
    terminal.expect("listening\n");
    world.namespace.proxy.cut(false);
    terminal.expect("its terminal has been lost");
    world.allow("end");
    terminal.expect("restored 0");
    assert_eq!(world.state("s"), "landed");
}
