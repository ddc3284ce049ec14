use crate::support::{Tmux, World, has, poll};

const WAITS: &str = r#"report '{"activity": "waiting", "last_message": "May I?"}' '{"activity": "waiting"}'; await go; touch a"#;

#[test]
fn the_command_runs_once_when_a_session_waits_ends_or_is_held() {
    let world = World::new();
    world.configure("session.notify_command = ['note', 'two words']");
    world.install(
        "note",
        r#"jq -r --arg a "$1" '"\($a): \(.id) \(.state) \(.activity // .reason)"' >> "$SIGNALS/told""#,
    );
    if !has("jq") {
        return;
    }
    let told = |lines: usize| poll("a notification", || world.noted("told").lines().count() >= lines);
    world.start("--detach --name s --verify false", WAITS).exits(0);
    told(1);
    world.sh("signal go; strawpot wait s");
    told(2);
    world.run("strawpot merge s").exits(3);
    told(3);
    world.start("--name t --merge-strategy merge", "touch b").exits(0);
    told(4);
    let expected = ["s running waiting", "s kept requested", "s kept verify_failed", "t landed null"];
    assert_eq!(world.noted("told"), expected.map(|line| format!("two words: {line}\n")).concat());
}

#[test]
fn a_command_that_fails_or_hangs_harms_no_session_and_a_repositorys_needs_trust() {
    let world = World::new();
    for (command, complaint) in
        [("'false', 'secret'", "`false` exited"), ("'absent'", "cannot be run"), ("'await', 'never'", "")]
    {
        world.configure(&format!("session.notify_command = [{command}]"));
        let ran = world.start("--merge-strategy merge", "echo x >> f").exits(0).says(complaint);
        assert!(!ran.stderr.contains("secret"));
    }
    world.write(".strawpot/config.toml", "session.notify_command = ['true']");
    world.start("", "true").exits(2).says("notify_command");
}

#[test]
fn the_commands_arguments_are_not_stored_and_are_read_again_only_while_they_are_trusted() {
    let world = World::new();
    let configure =
        |word| world.write(".strawpot/config.toml", format!("session.notify_command = ['signal', '{word}']"));
    configure("s3cret");
    world.start("--name s --trust", "touch a").exits(0);
    world.wait_for("s3cret");
    world.run("grep -r s3cret ~/.strawpot/sessions").exits(1);
    configure("untrusted");
    world.run("strawpot resume s").exits(0).says("no longer in a trusted config");
    assert!(!world.signalled("untrusted"));
}

#[test]
fn wait_and_watch_notify_through_the_terminal() {
    for command in ["wait", "watch"] {
        let world = World::new();
        let Some(terminal) = Tmux::open(&world) else { return };
        let output = world.root.join("signals/output");
        terminal.tmux(&["pipe-pane", &format!("cat > {}", output.display())]);
        world.start("--detach --name s", &format!("await ask; {WAITS}")).exits(0);
        terminal.enter(&format!("TERM_PROGRAM=WezTerm strawpot {command}"));
        if command == "watch" {
            terminal.expect("1 running");
        }
        for (signal, notification) in [("ask", "waiting. May I?"), ("go", "ready.")] {
            world.signal(signal);
            poll(notification, || {
                world.noted("output").contains(&format!("\x1b]9;strawpot: s: {notification}"))
            });
        }
    }
}
