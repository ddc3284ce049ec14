//! In a real terminal: job control, prompts and colour.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Tmux, World, is_alive, poll};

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
fn a_warning_comes_before_the_question() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    terminal.enter("strawpot start -- truncate -s 51M core");
    terminal.expect("[m/K/v/d]");
    assert!(terminal.screen().contains("Larger than 50 MiB"), "{}", terminal.screen());
    terminal.enter("d");
    terminal.expect("Discarded");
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

/// A strawpot that runs in a terminal. It is killed if a test fails before it has ended.
struct InTerminal(String);

impl InTerminal {
    /// Returns once the screen has `shown`. `first` is a shell command that runs before it.
    fn start(world: &World, terminal: &Tmux<'_>, first: &str, arguments: &str, shown: &str) -> Self {
        world.install("launch", &format!("{first}; echo $$ > ~/pid; exec strawpot {arguments}"));
        terminal.enter("launch; echo code=$?");
        terminal.expect(shown);
        Self(world.sh("cat ~/pid"))
    }

    fn signal(&self, signal: Signal) {
        let _ = kill(Pid::from_raw(self.0.parse().unwrap()), signal);
    }
}

impl Drop for InTerminal {
    fn drop(&mut self) {
        if std::thread::panicking() && is_alive(&self.0) {
            self.signal(Signal::SIGKILL);
        }
    }
}

/// Commands that wait at a terminal, each with what it shows once it does.
const WAITERS: &[(&str, &str)] = &[
    ("watch", "Landing queue"),
    ("logs -f busy", "from busy"),
    ("wait ended busy", "Unchanged"),
    ("attach busy", "from busy"),
    ("attach chat", "Ctrl-Q leaves it running"),
    ("start -- touch x", "[m/K/v/d]"),
    ("-C ~/other start -- true", "[y/N]"),
];

/// Runs `check` for each of [`WAITERS`], in a new terminal. The sessions must outlast them all.
fn with_each_waiter(first: &str, check: impl Fn(&str, Tmux<'_>, &InTerminal)) {
    let world = World::new();
    if Tmux::open(&world).is_none() {
        return;
    }
    world.configure("agents.chat.command = ['await', 'never']");
    world.sh(r#"git clone -q . ~/other; mkdir ~/other/.strawpot; echo "session.setup = 'true'" > ~/other/.strawpot/config.toml
        strawpot start --name ended -- true; strawpot start --detach --name chat --agent chat
        strawpot start --detach --name busy -- sh -c 'echo from busy; await never'"#);
    for (arguments, shown) in WAITERS {
        let terminal = Tmux::open(&world).unwrap();
        let waiter = InTerminal::start(&world, &terminal, first, arguments, shown);
        check(arguments, terminal, &waiter);
    }
    assert_eq!([world.state("busy"), world.state("chat")], ["running"; 2]);
    world.sh("strawpot stop busy chat");
}

fn closing_ends_it(arguments: &str, terminal: Tmux<'_>, waiter: &InTerminal) {
    drop(terminal);
    poll(&format!("`{arguments}` to end"), || !is_alive(&waiter.0));
}

#[test]
fn whatever_waits_at_a_terminal_ends_when_it_closes() {
    with_each_waiter(":", closing_ends_it);
}

#[test]
fn whatever_waits_at_a_terminal_ends_when_it_closes_without_a_signal() {
    with_each_waiter("trap '' HUP", closing_ends_it);
}

#[test]
fn whatever_waits_at_a_terminal_obeys_sigterm_and_gives_it_back() {
    with_each_waiter(":", |_, terminal, waiter| {
        waiter.signal(Signal::SIGTERM);
        terminal.expect("code=143");
        assert!(!terminal.screen().contains("Ctrl-Q"));
    });
}

#[test]
fn watch_obeys_sigterm_while_it_is_attached_to_an_agent() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    world.configure("agents.chat.command = ['await', 'never']");
    world.sh("strawpot start --detach --name chat --agent chat");
    let watch = InTerminal::start(&world, &terminal, ":", "watch", "> chat");
    terminal.press("a");
    terminal.expect("Ctrl-Q leaves it running");
    watch.signal(Signal::SIGTERM);
    terminal.expect("code=143");
    assert_eq!(world.state("chat"), "running");
    world.sh("strawpot stop chat");
}

/// The bytes that the shell `script` sends to a terminal, which must be text without C1 controls.
#[track_caller]
fn sent_without_c1(world: &World, terminal: &Tmux<'_>, script: &str) -> String {
    let file = world.home.join("sent");
    world.sh("rm -f ~/sent");
    world.install("script-to-watch", script);
    terminal.tmux(&["pipe-pane", "cat > ~/sent"]);
    terminal.enter("script-to-watch; echo over-$((1 + 1))");
    let sent = || std::fs::read(&file).unwrap_or_default();
    poll(script, || String::from_utf8_lossy(&sent()).contains("over-2"));
    let text = String::from_utf8(sent()).unwrap_or_else(|_| panic!("`{script}` sent a raw byte"));
    assert!(!text.contains(|c| matches!(c, '\u{80}'..='\u{9f}')), "`{script}` sent {text:?}");
    text
}

#[test]
fn c1_controls_never_reach_the_terminal() {
    let world = World::new();
    let Some(terminal) = Tmux::open(&world) else { return };
    // A log is read 65,536 bytes at a time, so the first control and the first CJK letter are split.
    let filler = |length| "x".repeat(length);
    let output = format!("{}\u{9b}{}日本\u{9d}語 ", filler(65_535), filler(65_534));
    world.write(world.home.join("output"), [output.as_bytes(), b"raw\x9b.\n"].concat());
    world.install(
        "agent",
        "cat ~/output; echo x > 'file\u{9b}'; git checkout -qb 'side\u{9b}'; git commit -qm side --allow-empty; git checkout -q -",
    );
    let shows = |script: &str, expected: &str| {
        let sent = sent_without_c1(&world, &terminal, script);
        assert!(sent.contains(expected), "`{script}` did not send {expected:?}");
    };
    shows("strawpot start --name s --task 'task\u{9b}' -- agent < /dev/null", "x日本語 raw");
    shows("strawpot logs s", "x日本語 raw");
    shows("strawpot logs s --json", r"日本\u009d語");
    shows("strawpot show s --json", r"task\u009b");
    shows("strawpot show s; strawpot sessions; strawpot diff s; strawpot wait s", r"file\u{9b}");
    shows("strawpot 'typo\u{9b}'", "typo");
    assert_eq!(world.run("strawpot show s --json").json()["task"], "task\u{9b}");
    world.sh("strawpot logs s | cmp - ~/output");
}

#[test]
fn columns_are_aligned_and_cut_by_display_width() {
    let world = World::new();
    world.keep(
        "s",
        "echo x > abcdefgh; echo x > 日本語; echo x > 'e\u{301}'; echo x > $(printf '語%.0s' $(seq 40))",
    );
    let long = format!("{}…{}", "語".repeat(11), "語".repeat(11));
    let shown = world.sh("strawpot show s");
    for (name, padding) in [("abcdefgh", 37), ("日本語", 39), ("e\u{301}", 44), (&long, 0)] {
        assert!(shown.contains(&format!("  {name}{}  | 1", " ".repeat(padding))), "{shown}");
    }

    world.start(&format!("--name t --task {}", "語".repeat(30)), "touch x").exits(0);
    assert!(world.sh("strawpot sessions").contains(&format!(" {}…", "語".repeat(19))));

    world.configure("teams.t.tasks = [{ name = 'a', role = '日本語', task = 'x' }, { name = 'b', role = 'reviewer', task = 'y' }]\nroles.'日本語'.prompt = 'p'");
    let plan = world.sh("strawpot team t --dry-run");
    assert!(plan.contains("日本語    x") && plan.contains("reviewer  y"), "{plan}");
    assert!(
        world.sh("strawpot config").contains(&format!("roles.日本語.prompt = \"p\"{}# ", " ".repeat(29)))
    );
}
