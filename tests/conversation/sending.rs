use super::{chat_world, set_up_chat};
use crate::support::{Tmux, World, has, poll};

fn send(world: &World, text: &str) -> String {
    let sent = world.spawn_with(r#"strawpot send s --json -- "$1""#, &[text]).finish().exits(0).json();
    sent["delivery"].as_str().unwrap().to_owned()
}

#[test]
fn a_busy_agent_gets_each_message_as_a_turn_before_anything_lands() {
    let world = chat_world("");
    world.sh("strawpot start --detach --name s --task 'await go; touch a'");
    let untouched = "test $(git rev-list --count main) = 1 && touch c";
    assert_eq!([send(&world, "touch b"), send(&world, untouched)], ["queued", "queued"]);
    assert_eq!(world.show("s")["pending_messages"], 2);
    world.sh("signal go; strawpot wait s");
    assert_eq!(world.noted("turns"), format!("new: await go; touch a\nc1: touch b\nc1: {untouched}\n"));
    assert_eq!(
        world.sh("git log --format=%s; git diff --name-only HEAD~"),
        "await go; touch a\nfirst\na\nb\nc"
    );
}

#[test]
fn a_message_that_comes_during_verify_calls_the_landing_off() {
    let world = chat_world("");
    world.sh("strawpot start --detach --name s --task 'touch wrong' --verify 'signal verifying; await go'");
    world.wait_for("verifying");
    assert_eq!(send(&world, "mv wrong right"), "queued");
    world.sh("signal go; strawpot wait s");
    assert_eq!(world.sh("git log --format= --name-only -- wrong right"), "right");
}

#[test]
fn an_ended_session_is_resumed_in_the_background_whatever_became_of_it() {
    for (start, state) in [
        ("strawpot start --name s --task true", "unchanged"),
        ("strawpot start --name s --task 'touch a'", "landed"),
        ("strawpot start --name s --task 'touch a; exit 1' || true", "kept/agent_failed"),
        ("strawpot start --name s --task true --isolation none", "done"),
        ("strawpot create --name s", "open"),
    ] {
        let world = chat_world("");
        world.sh(start);
        assert_eq!(world.state("s"), state);
        assert_eq!(send(&world, "await go; touch reply"), "resumed");
        world.sh("signal go; strawpot wait s; test -e reply");
        let conversation = if state == "open" { "new" } else { "c1" };
        assert_eq!(
            world.noted("turns").lines().last().unwrap(),
            format!("{conversation}: await go; touch reply")
        );
        world.assert_nothing_left();
    }
}

#[test]
fn messages_from_many_senders_at_any_moment_each_arrive_once() {
    let world = chat_world("");
    world.sh("strawpot start --detach --name s --task true");
    let script = r#"for n in 1 2 3 4; do strawpot send s "touch $1-$n"; sleep "0.$1$n"; done"#;
    let senders = ["0", "2", "5"].map(|sender| world.spawn_with(script, &[sender]));
    senders.into_iter().for_each(|sender| drop(sender.finish().exits(0)));
    world.sh("strawpot wait s");
    let turns = world.noted("turns");
    for sender in ["0", "2", "5"] {
        let own: Vec<_> =
            turns.lines().filter_map(|line| line.strip_prefix(&format!("c1: touch {sender}-"))).collect();
        assert_eq!(own, ["1", "2", "3", "4"]);
    }
    assert_eq!(world.sh("git ls-files '?-?' | wc -l").trim(), "12");
}

#[test]
fn a_message_outlasts_a_stop_or_a_crash_and_is_not_repeated_by_a_later_resume() {
    for end in ["strawpot stop s", r#"kill -9 $(cat "$SIGNALS/pids"); strawpot wait s || true"#] {
        let world = chat_world("");
        let task = r#"[ -e "$SIGNALS/pids" ] || { echo $PPID $$ > "$SIGNALS/new"; mv "$SIGNALS/new" "$SIGNALS/pids"; await never; }"#;
        world.spawn_with(r#"strawpot start --detach --name s --task "$1""#, &[task]).finish().exits(0);
        world.wait_for("pids");
        world.wait_until("s", "conversation", "c1");
        assert_eq!(send(&world, "touch a"), "queued");
        world.run(end).exits(0).says("yet to get 1 message");
        world.sh("strawpot resume s; strawpot resume s || true");
        assert_eq!(
            world.noted("turns"),
            format!("new: {task}\nc1: touch a\nc1: Go on from where you left off.\n")
        );
    }
}

#[test]
fn a_kill_at_any_step_of_a_send_neither_loses_nor_repeats_its_message() {
    for point in 1.. {
        let world = World::in_memory();
        set_up_chat(&world, "");
        world.sh("strawpot start --name s --task 'touch a'");
        // Its supervisor is killed at its own step of that number.
        let sent = world.run(&format!("exec env STRAWPOT_KILL_AT={point} strawpot send s 'echo x >> b'"));
        let has_landed = sent.status.success() && world.run("strawpot wait s").status.success();
        world.sh("strawpot stop s; strawpot send s true; strawpot wait s");
        let delivered = world.noted("turns").matches("echo x").count();
        let fewest = usize::from(sent.status.success());
        assert!((fewest..=1).contains(&delivered), "{point}: {}", world.noted("turns"));
        assert_eq!(world.sh("test -e a; cat b 2> /dev/null || true"), "x".repeat(delivered), "{point}");
        world.assert_nothing_left();
        if has_landed {
            return assert!(point > 15, "only {point} steps were found");
        }
    }
}

#[test]
fn a_message_that_cannot_be_sent_is_refused_and_not_kept() {
    let world = chat_world("");
    world.sh("strawpot start --name s --task 'touch a' --merge-strategy ask");
    for bad in [
        "strawpot send s ' '",
        r"printf '\033' | strawpot send s -",
        r"printf 'a\0b' | strawpot send s -",
        "yes | strawpot send s -",
    ] {
        world.run(bad).exits(2).says("The message was not sent");
    }
    world.run("rm $(command -v chat); strawpot send s hello").exits(2).says("chat");
    assert_eq!(
        (world.state("s"), &world.show("s")["pending_messages"]),
        ("kept/requested".to_owned(), &0.into())
    );
}

#[test]
fn a_question_lands_nothing_that_the_user_has_turned_down_or_not_seen_fail() {
    for before in [
        "strawpot start --name s --task 'touch a'; strawpot undo s",
        "strawpot start --name s --task 'touch a'; git reset -q --hard HEAD~",
        "strawpot start --name s --task 'touch a; exit 1' || strawpot merge s --merge-strategy branch",
        "strawpot start --name s --task 'touch a; exit 1' || strawpot discard s",
        "strawpot start --name s --task 'touch a; exit 1' || strawpot resume s --task true --merge-strategy branch",
        "strawpot start --name s --detach --task 'touch a; await asked; exit 1'",
        "strawpot start --name s --role looker --task 'touch a'",
    ] {
        let world = chat_world("roles.looker.read_only = true");
        world.sh(before);
        world.sh("strawpot send s ': why?'; signal asked; strawpot wait s; strawpot send s ': and?'; strawpot wait s; test ! -e a");
        assert_eq!(
            (world.state("s").as_str(), world.noted("turns").ends_with("c1: : and?\n")),
            ("kept/requested", true),
            "{before}"
        );
    }
}

#[test]
fn a_question_does_not_bring_back_what_the_user_has_removed_from_an_uncommitted_landing() {
    for (removed, left) in [("a", "?? b"), ("a b", "")] {
        let world = chat_world("");
        world.sh(&format!("strawpot start --name s --task 'touch a b' --merge-strategy local; rm {removed}"));
        world.sh("strawpot send s ': why?'; strawpot wait s");
        assert_eq!((world.state("s").as_str(), world.sh("git status --short").as_str()), ("landed", left));
        world.sh("strawpot send s 'touch c'; strawpot wait s; test -e c");
    }
}

#[test]
fn a_message_during_a_repair_does_not_land_a_conflict_that_no_marker_shows() {
    let world = World::new();
    world.configure("session.merge_strategy = 'merge'\nsession.fix_attempts = 1");
    world.sh(r"printf 'base\0' > b; git add b; git commit -qm b");
    let agent = r#"[ "$STRAWPOT_TASK" != Edit ] || { await edited; printf 'agent\0' > b; }
        [ -z "$STRAWPOT_FIX" ] || { signal fixing; await asked; }"#;
    world.start("--detach --name s --task Edit", agent).exits(0);
    world.sh(r"printf 'user\0' > b; git commit -qam mine; signal edited; await fixing");
    world.run("strawpot send s 'How is it going?'; signal asked; strawpot wait s").exits(3).says("No marker");
    assert_eq!(world.sh(r"tr -d '\0' < b"), "user");
}

#[test]
fn a_message_that_does_not_fit_beside_the_roles_prompt_is_refused() {
    let world = chat_world(&format!("roles.wordy.prompt = ': {}'", "p".repeat(40_000)));
    world.start("--detach --name s --role wordy", "await go").exits(0);
    world.run("yes | head -c 95000 | strawpot send s -").exits(2).says("the limit is 89998");
    world.sh("signal go; strawpot wait s");
}

#[test]
fn a_session_that_waits_for_another_refuses_a_message_at_once() {
    let world = chat_world(
        "teams.t.tasks = [{ name = 'a', task = 'await never' }, { name = 'b', task = 'true', after = ['a'] }]",
    );
    world
        .run("strawpot team t --detach; strawpot stop t-b; strawpot send t-b hello")
        .exits(3)
        .says("has not ended yet");
    world.sh("strawpot stop t-a");
}

#[test]
fn a_message_that_is_not_read_reaches_neither_a_prompt_nor_the_users_shell() {
    let world = World::new();
    let agent = r#"[ -t 0 ] || { echo "$STRAWPOT_TASK" >> "$SIGNALS/turns"; exit; }
        report '{"activity": "working"}'; await ask
        report '{"activity": "waiting"}'; read -r answer; echo "$answer" > "$SIGNALS/answer"
        report '{"activity": "idle"}'; await quit"#;
    world.install("deaf", agent);
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot start --name s -- deaf; echo over-$?");
    terminal.expect("Session s");
    world.wait_until("s", "activity", "working");
    assert_eq!(send(&world, "signal ran"), "queued");
    world.signal("ask");
    world.wait_until("s", "activity", "waiting");
    terminal.enter("no");
    poll("it to be typed again", || terminal.screen().matches("signal ran").count() == 2);
    world.signal("quit");
    terminal.expect("over-0");
    terminal.enter("signal shell");
    world.wait_for("shell");
    assert_eq!([world.noted("answer"), world.noted("turns")], ["no\n", "signal ran\n"]);
    assert!(!world.signalled("ran"));
}

#[test]
fn an_agent_that_needs_a_terminal_is_given_one_again_for_a_message() {
    let world = World::new();
    world.configure("agent = 'tui'\nagents.tui.command = ['tui']");
    world.install("tui", r#"read -r line; echo "$line" >> "$SIGNALS/typed""#);
    if has("tmux") {
        world.sh(
            "strawpot start --detach --name s; for n in 1 2; do strawpot send s $n; strawpot wait s; done",
        );
        assert_eq!(world.noted("typed"), "1\n2\n");
    }
}

#[test]
fn no_part_of_a_long_message_that_is_not_read_reaches_the_users_shell() {
    for mode in ["icanon", "-icanon"] {
        let world = World::new();
        let agent = r#"[ -t 0 ] || { echo "$STRAWPOT_TASK" > "$SIGNALS/turn"; exit; }
            stty "$1"; signal ready; await quit"#;
        world.install("deaf", agent);
        let Some(terminal) = Tmux::open(&world) else { return };
        terminal.enter(&format!("strawpot start --name s -- deaf {mode}; signal over"));
        world.wait_for("ready");
        let text = "signal ran\n".repeat(9000);
        assert_eq!(send(&world, &text), "queued");
        terminal.expect("signal ran");
        world.sh("signal quit; await over");
        terminal.enter("signal shell");
        world.wait_for("shell");
        assert!(!world.signalled("ran"), "{mode}");
        assert!(world.noted("turn").trim() == text.trim(), "{mode}");
    }
}

#[test]
fn the_rest_of_a_message_waits_while_its_first_line_leads_to_a_prompt() {
    let world = World::new();
    let agent = r#"report '{"activity": "idle"}'; read -r line; echo "$line" > "$SIGNALS/typed"
        report '{"activity": "waiting"}'; await asked; read -r answer; echo "$answer" > "$SIGNALS/answer"
        report '{"activity": "idle"}'; while read -r line; do echo "$line" >> "$SIGNALS/typed"; done"#;
    world.install("asker", agent);
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot start --name s -- asker");
    terminal.expect("Session s");
    let text: String = (0..300).map(|number| format!("yes, line {number}\n")).collect();
    send(&world, &text);
    world.wait_until("s", "activity", "waiting");
    world.signal("asked");
    terminal.enter("no");
    poll("the rest", || world.noted("typed").ends_with("line 299\n"));
    assert_eq!([world.noted("answer"), world.noted("typed")], ["no\n", &text]);
    world.sh("strawpot stop s");
}

#[test]
fn a_message_that_could_not_be_typed_waits_for_the_next_terminal_and_nothing_lands() {
    let world = World::new();
    world.configure("session.merge_strategy = 'merge'\nagent = 'tui'\nagents.tui.command = ['tui']");
    let agent = r#"[ ! -e a ] || { read -r line; echo "$line" > "$SIGNALS/typed"; exit; }
        touch a; report '{"activity": "waiting"}'; await quit"#;
    world.install("tui", agent);
    if has("tmux") {
        world.sh("strawpot start --detach --name s");
        world.wait_until("s", "activity", "waiting");
        world.run("strawpot send s Wait; signal quit; strawpot wait s").says("yet to get 1 message");
        world.sh("test ! -e a; strawpot resume s --detach; strawpot wait s; test -e a");
        assert_eq!(world.noted("typed"), "Wait\n");
    }
}

#[test]
fn send_says_that_it_waits_for_a_merge_and_then_resumes_the_session() {
    let world = chat_world("");
    world
        .sh("strawpot start --name s --task 'touch a; exit 1' --verify 'signal verifying; await go' || true");
    let merge = world.spawn_with("strawpot merge s", &[]);
    world.wait_for("verifying");
    let send = world.spawn_with("strawpot send s 'touch b'", &[]);
    send.wait_until_it_says("Waiting until");
    world.signal("go");
    merge.finish().exits(0);
    send.finish().exits(0).says("Resumed");
    world.sh("strawpot wait s; test -e a; test -e b");
}

/// Notes each line that is typed. It starts at a prompt of its own.
const READER: &str = r#"report '{"activity": "waiting"}'; await answered; report '{"activity": "idle"}'
    while IFS= read -r line; do printf '%s\n' "$line" >> "$SIGNALS/typed"; done"#;

fn is_typed_after_the_prompt(world: &World) {
    world.wait_until("s", "activity", "waiting");
    let text = "-t 'it''s' $HOME; Enter \u{1b}[201~é;";
    assert_eq!(send(world, text), "queued");
    assert_eq!(world.show("s")["pending_messages"], 1);
    world.signal("answered");
    send(world, "two\nlines");
    poll("both to be typed", || world.noted("typed").ends_with("lines\n"));
    assert_eq!(world.noted("typed"), format!("{}\ntwo\nlines\n", text.replace('\u{1b}', "")));
    world.sh("strawpot stop s");
    assert_eq!(world.show("s")["agents"].as_array().unwrap().len(), 1);
}

#[test]
fn a_message_is_typed_into_a_background_terminal_but_not_into_a_prompt() {
    let world = World::new();
    world.install("reader", READER);
    if has("tmux") {
        world.sh("strawpot start --detach --interactive --name s -- reader");
        is_typed_after_the_prompt(&world);
    }
}

#[test]
fn a_message_is_typed_into_a_pane_of_the_users_own_tmux() {
    let world = World::new();
    world.install("reader", READER);
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot start --name s -- reader");
    terminal.expect("Session s");
    is_typed_after_the_prompt(&world);
}

#[test]
fn the_log_of_a_terminal_is_text_with_its_last_words() {
    let world = World::new();
    world.install("draw", r"printf 'Do\033[4Gyou\033[Cwant\033[1m it?\033[0m\n'; seq 100");
    if has("tmux") {
        let log = world.sh("strawpot start --detach --interactive --name s -- draw > /dev/null; strawpot wait s; strawpot logs s");
        assert_eq!(log, format!("Do you want it?\n{}", world.sh("seq 100")));
    }
}
